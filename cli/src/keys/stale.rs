//! Secrets Manager can answer with the value from before the last write. An edit of that value would
//! drop the last edit's key, so the table remembers which values have been replaced.

use std::time::Duration;

use anyhow::{Result, bail};
use pokea_inbox::{
    Time,
    keys::{KeyRing, fingerprint},
    ports::Key,
    record::RecordKind,
};
use serde::{Deserialize, Serialize};

use super::Side;
use crate::{error::problem, target::Target};

/// After this long, a replaced value is assumed to have been restored on purpose.
const STALE_FOR: Duration = Duration::from_secs(60);
/// The longest wait for a fresh value. It must stay well below the lock's `LOCK_TIME`.
const LONGEST_WAIT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(200);

/// The fingerprints of recently replaced values, each with the time of its replacement.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Replaced(Vec<(String, Time)>);

impl Target {
    /// The keys as the last edit left them.
    pub(super) async fn newest_ring(&self, side: Side) -> Result<KeyRing> {
        let Replaced(replaced) =
            self.ledger().read(self.replaced_key(side)).await?.value.unwrap_or_default();
        for _ in 0..LONGEST_WAIT.div_duration_f32(POLL) as usize {
            let ring = self.ring(side).await?;
            let (read, now) = (fingerprint(&ring.to_secret()), self.ledger().now());
            if !replaced.iter().any(|(old, at)| *old == read && now.since(*at) < STALE_FOR) {
                return Ok(ring);
            }
            tokio::time::sleep(POLL).await;
        }
        bail!(problem(
            "the keys still read as they did before their last change",
            "try again in a minute"
        ))
    }

    pub(super) async fn note_replaced(
        &self,
        side: Side,
        old: &KeyRing,
        new: &KeyRing,
    ) -> Result<()> {
        let ([old, new], now) =
            ([old, new].map(|ring| fingerprint(&ring.to_secret())), self.ledger().now());
        let note = |Replaced(replaced): &mut Replaced| {
            replaced.push((old.clone(), now));
            replaced.retain(|(value, at)| *value != new && now.since(*at) < STALE_FOR);
        };
        self.ledger().change(self.replaced_key(side), note).await?;
        Ok(())
    }

    fn replaced_key(&self, side: Side) -> Key {
        self.ledger().keyed(RecordKind::ReplacedSecrets, &[&side.to_string()])
    }
}
