//! Erases quarantined requests, and keeps catch-up from fetching their events again.

use std::time::Duration;

use pokea_verify::{Id, Request};

use super::{Entry, Opened, Quarantine, RefusedRequest};
use crate::{Fault, Time, keys::KeyRing, ports::Key, record::RecordKind};

/// How far a sender's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

impl Quarantine<'_> {
    /// Erases these requests, and records a digest of the event id that each one claims. `ring`
    /// holds the sealing keys. It is safe to interrupt and run again.
    pub async fn erase(&self, entries: &[Entry], ring: &KeyRing) -> Result<(), Fault> {
        for entry in entries {
            if let Opened::Request(request) = self.open(entry, ring).await?
                && let Some(id) = self.claimed_id(&request)
            {
                self.record_erasure(&id, entry.arrived).await?;
            }
        }
        self.remove(entries).await
    }

    /// Whether a request for this event, which the sender created at `created`, has been erased.
    ///
    /// An erased request was never verified, so a stranger may have chosen its id. For that reason
    /// only catch-up asks this, and a request cannot block an event that was created after it.
    pub async fn has_erased(&self, id: &str, created: Time) -> Result<bool, Fault> {
        let arrived = self.ledger.read::<Time>(self.erasure_key(id)).await?.value;
        Ok(arrived.is_some_and(|arrived| created <= arrived + CLOCK_SKEW))
    }

    /// Whether the request claims this event id. If no one id can be read from it, as from a batch,
    /// any mention of the id counts.
    pub fn is_for(&self, request: &RefusedRequest, id: &str) -> bool {
        self.claimed_id(request).map_or_else(|| request.mentions(id), |claimed| claimed == id)
    }

    fn claimed_id(&self, request: &RefusedRequest) -> Option<String> {
        let source = self.ledger.config.sources.get(self.source)?;
        let RefusedRequest { method, query, headers, body, .. } = request;
        match source.scheme.claimed_id(&Request { method, url: None, query, headers, body })? {
            Id::Given(id) => Some(id),
            Id::Content | Id::Fresh => None,
        }
    }

    async fn record_erasure(&self, id: &str, arrived: Time) -> Result<(), Fault> {
        let ledger = self.ledger;
        // Catch-up looks no further back than the retention.
        let expires = ledger.config.retention(self.source).map(|kept| ledger.now() + kept);
        ledger.raise(self.erasure_key(id), arrived, expires).await
    }

    fn erasure_key(&self, id: &str) -> Key {
        self.ledger.keyed(RecordKind::ErasedRequest, &[self.source, id])
    }
}
