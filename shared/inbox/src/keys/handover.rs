//! A key that a sender has handed over in a handshake. The receiver cannot write to the vault, so
//! the key waits in the store, sealed, until the operator moves it there.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::{KeyRing, SEALING, seal};
use crate::{Fault, Keyed, Ledger, Time, record::RecordKind};

#[derive(Serialize, Deserialize)]
struct Handed {
    sealed: String,
    /// The `expect_until` under which the key was taken. Each `pokea secret expect` admits one key.
    expected_until: Time,
}

/// What became of a key that was offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Offer {
    Kept,
    /// The source has a key, or has just been handed another.
    Refused,
    NotExpected,
}

impl Ledger {
    /// The key that a source's sender has handed over, if a live sealing key opens it.
    pub async fn handed_key(
        &self,
        source: &str,
        ring: &KeyRing,
    ) -> Result<Option<SecretString>, Fault> {
        Ok(self
            .read_handed(source)
            .await?
            .value
            .and_then(|handed| self.open(&handed, source, ring)))
    }

    /// Removes a source's handed key from the store, once the key is in the vault.
    pub async fn forget_handed_key(&self, source: &str) -> Result<(), Fault> {
        self.try_write(vec![self.read_handed(source).await?.delete()]).await.map(drop)
    }

    /// Keeps the first key that is offered while the operator expects a key and the source has no
    /// live key.
    pub(crate) async fn offer_key(
        &self,
        source: &str,
        key: &SecretString,
        ring: &KeyRing,
    ) -> Result<Offer, Fault> {
        let now = self.timestamp();
        if !ring.live(source, now).is_empty() {
            return Ok(Offer::Refused);
        }
        let seen = self.read_handed(source).await?;
        let until = ring.get(source).ok().and_then(|set| set.expect_until).filter(|end| now < *end);
        let (Some(until), Some(sealing)) =
            (until.map(Time::from), ring.live(SEALING, now).into_iter().next())
        else {
            return Ok(if seen.value.is_some() { Offer::Refused } else { Offer::NotExpected });
        };
        if let Some(handed) = seen.value.as_ref().filter(|handed| handed.expected_until == until) {
            // The sender may repeat a handshake whose answer it missed. Comparing digests leaks no timing.
            let digest = |key: &SecretString| crate::digest(&[key.expose_secret()]);
            let is_same =
                self.open(handed, source, ring).is_some_and(|kept| digest(&kept) == digest(key));
            return Ok(if is_same { Offer::Kept } else { Offer::Refused });
        }
        let sealed = seal::seal(key, &label(source), &sealing, &**self.host());
        let write = self.put(&seen, &Handed { sealed, expected_until: until });
        Ok(if self.try_write(vec![write]).await? { Offer::Kept } else { Offer::Refused })
    }

    async fn read_handed(&self, source: &str) -> Result<Keyed<Handed>, Fault> {
        self.read(self.keyed(RecordKind::HandedKey, &[source])).await
    }

    fn open(&self, handed: &Handed, source: &str, ring: &KeyRing) -> Option<SecretString> {
        seal::open(&handed.sealed, &label(source), &ring.live(SEALING, self.timestamp()))
    }
}

/// The label that a handed key is sealed under. It cannot equal a callback's label, since no
/// reference has a space.
fn label(source: &str) -> String {
    format!("handed to {source}")
}
