//! Finds the callback that a request names, and bounds the reads that invented names can cause.

use std::sync::{Mutex, PoisonError};

use super::{Receiver, answer::Refused};
use crate::{
    callbacks::{Callback, Likelihood, judge_reference},
    keys::SEALING,
};

/// For references that do not show themselves to be ours.
const LOOKUPS_A_SECOND: u32 = 10;

/// A second, and how many such lookups this process has made in it.
pub(super) type Lookups = Mutex<(i64, u32)>;

impl Receiver {
    pub(super) async fn find_callback(
        &self,
        source: &str,
        reference: &str,
    ) -> Result<Callback, Refused> {
        let keys = self.with_keys(|ring| Ok(ring.live(SEALING, self.ledger.timestamp()))).await?;
        let likelihood = judge_reference(reference, &keys);
        match likelihood {
            Likelihood::Invented => return Err(Refused::NO_CALLBACK),
            Likelihood::Possible if !self.may_look_up() => {
                return Err(Refused::unavailable("busy"));
            }
            Likelihood::Possible | Likelihood::Ours => {}
        }
        let callback = self.ledger.callback(source, reference).await;
        // A callback is stored before anyone learns its URL. So one of ours is unknown only if the
        // table has lost it.
        let unknown = match likelihood {
            Likelihood::Ours => Refused::unavailable(Refused::NO_CALLBACK.reason),
            Likelihood::Possible | Likelihood::Invented => Refused::NO_CALLBACK,
        };
        callback.map_err(|fault| self.fault("store", &fault))?.ok_or(unknown)
    }

    fn may_look_up(&self) -> bool {
        let second = self.ledger.now().0 / 1000;
        let mut lookups = self.callback_lookups.lock().unwrap_or_else(PoisonError::into_inner);
        *lookups = (second, if lookups.0 == second { lookups.1.saturating_add(1) } else { 1 });
        lookups.1 <= LOOKUPS_A_SECOND
    }
}
