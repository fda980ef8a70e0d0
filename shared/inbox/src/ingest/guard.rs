//! A signature that covers only a part of a request could be reused for any number of forged
//! events. A guard record ties each such signature to the first event that had it.

use crate::{
    Fault, Keyed, Ledger, Time, digest,
    ports::Key,
    record::{Event, RecordKind},
};

/// An event's claim to be the only event with its signature.
#[derive(Debug)]
pub struct SignatureClaim {
    guard: Key,
    claimant: String,
    expires: Option<Time>,
}

impl SignatureClaim {
    /// `None` if the event's signature covers its whole body.
    pub fn new(ledger: &Ledger, key: &Key, event: &Event) -> Option<Self> {
        let signed = event.single_use.as_ref()?;
        // The guard may expire only if the signature has a timestamp. Such a signature is refused
        // as too old before the retention ends.
        let source = ledger.config.sources.get(&event.source);
        let retention = source.and_then(|source| source.scheme.window().and(source.retention));
        Some(Self {
            guard: ledger.keyed(RecordKind::SignatureGuard, &[&event.source, signed]),
            claimant: digest(&[&key.group, &event.identity()]),
            expires: retention.map(|retention| ledger.now() + retention),
        })
    }

    /// Makes the claim, and says whether no other event had made it before.
    pub async fn make(&self, ledger: &Ledger) -> Result<bool, Fault> {
        let absent = Keyed::<String>::absent(self.guard.clone());
        let put = ledger.put_until(&absent, &self.claimant, self.expires);
        if ledger.try_write(vec![put]).await? {
            return Ok(true);
        }
        Ok(ledger
            .read::<String>(absent.key)
            .await?
            .value
            .is_none_or(|first| first == self.claimant))
    }
}
