//! Keeps one entity's events in order, and one at a time, for each destination.

use std::cmp::Ordering::Less;

use pokea_inbox::{Fault, Keyed, config::Ordering, record::Lease};
use pokea_json as json;
use serde::{Deserialize, Serialize};

use super::Worker;
use crate::version::Version;

/// The newest version of which an attempt has started, and who is attempting one now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    version: Option<Version>,
    lock: Option<Lease>,
}

/// Whether an event may go now.
pub(super) enum Turn {
    /// Ordering does not apply.
    Free,
    /// It should apply, but the event's key or version is unusable.
    Unordered,
    Superseded,
    Busy,
    Ours(Lock),
}

pub(super) struct Lock {
    pub version: Version,
    pub mark: Keyed<Mark>,
    owner: u64,
}

impl Worker {
    /// Advances the mark and takes the lock, in one write and before anything is sent.
    pub(super) async fn take_turn(
        &self,
        ordering: Option<&Ordering>,
        [source, destination]: [&str; 2],
        body: &[u8],
        lease: Lease,
    ) -> Result<Turn, Fault> {
        let Some(Ordering { key, version, unless }) = ordering else { return Ok(Turn::Free) };
        let field = |pointer: &str| json::first(body, pointer);
        if unless.as_deref().and_then(field).is_some_and(|value| value != b"null") {
            return Ok(Turn::Free);
        }
        let entity = field(key).and_then(json::text).filter(|entity| !entity.is_empty());
        let version = field(version).and_then(json::text).and_then(|text| Version::parse(&text));
        let (Some(entity), Some(version)) = (entity, version) else { return Ok(Turn::Unordered) };

        // The pointer is part of the name: an order 7 must not supersede a customer 7.
        let address = self.ledger.keyed("order", &[source, destination, key, &entity]);
        let take = |mark: &mut Mark| {
            match mark.version.as_ref().map(|newest| version.compare(newest)) {
                Some(None) => return Some(Turn::Unordered),
                Some(Some(Less)) => return Some(Turn::Superseded),
                Some(Some(_)) | None => {}
            }
            let now = self.ledger.now();
            if mark.lock.is_some_and(|lock| lock.owner != lease.owner && self.is_live(lock, now)) {
                return Some(Turn::Busy);
            }
            *mark = Mark { version: Some(version.clone()), lock: Some(lease) };
            None
        };
        let (refusal, mark) = self.ledger.change(address, take).await?;
        Ok(refusal.unwrap_or(Turn::Ours(Lock { version, mark, owner: lease.owner })))
    }

    /// If this fails, the lock runs out with the lease.
    pub(super) async fn unlock(&self, lock: Lock) {
        let release = |mark: &mut Mark| mark.lock.take_if(|held| held.owner == lock.owner);
        if let Err(fault) = self.ledger.change_from(lock.mark, release).await {
            self.ledger.report("unlock", &fault);
        }
    }
}
