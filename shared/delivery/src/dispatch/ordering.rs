//! Keeps one entity's events in order, and one at a time, for each destination.

use std::cmp::Ordering::Less;

use pokea_inbox::{
    Fault, Keyed,
    record::{Lease, RecordKind, Version},
};
use serde::{Deserialize, Serialize};

use super::{Dispatch, claim::Claim, send::Job};
use crate::plan::{self, Placing, Position};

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

impl Dispatch {
    /// Advances the mark and takes the lock, in one write and before anything is sent.
    pub(super) async fn take_turn(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<Turn, Fault> {
        let Some(ordering) = claim.route.ordering else { return Ok(Turn::Free) };
        let Position { entity, version } =
            match plan::position(ordering, job.body.as_deref().unwrap_or_default()) {
                Placing::Exempt => return Ok(Turn::Free),
                Placing::Unusable => return Ok(Turn::Unordered),
                Placing::At(position) => position,
            };
        let lease = claim.lease;

        // The pointer is part of the name: an order 7 must not supersede a customer 7.
        let address = self.ledger.keyed(
            RecordKind::OrderMark,
            &[&job.event.source, &claim.name, &ordering.key, &entity],
        );
        let take = |mark: &mut Mark| {
            match mark.version.as_ref().map(|newest| version.compare(newest)) {
                Some(None) => return Some(Turn::Unordered),
                Some(Some(Less)) => return Some(Turn::Superseded),
                Some(Some(_)) | None => {}
            }
            if mark.lock.is_some_and(|lock| lock.owner != lease.owner && self.leases.is_live(lock))
            {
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
