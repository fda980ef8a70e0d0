//! Keeps one entity's events in order, and one at a time, for each destination.

use pokea_inbox::{
    Fault, Keyed,
    ports::Key,
    record::{Comparison, Marks, Version},
};

use super::{Dispatch, claim::Claim, send::Job};
use crate::{
    order::marks_key,
    plan::{Placing, Position},
};

/// Whether an event may go now.
pub(super) enum Turn {
    /// Ordering does not apply.
    Free,
    /// It should apply, but the event's key or version is unusable.
    Unordered,
    /// By this event, if that is known.
    Superseded(Option<Key>),
    Busy,
    Ours(Lock),
}

pub(super) struct Lock {
    pub version: Version,
    pub mark: Keyed<Marks>,
    owner: u64,
}

impl Dispatch {
    /// Advances the mark and takes the lock, in one write and before anything is sent.
    pub(super) async fn take_turn(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<Turn, Fault> {
        let body = job.payload.as_ref().map_or(&[][..], |payload| &payload.content.body);
        let Position { key, entity, series, version } = match claim.route.place(&job.event, body) {
            Placing::Exempt => return Ok(Turn::Free),
            Placing::Unusable => return Ok(Turn::Unordered),
            Placing::At(position) => position,
        };
        let (lease, is_released) = (claim.lease, job.event.deliveries[&claim.name].out_of_order);
        let take = |marks: &mut Marks| {
            let is_newest =
                match marks.compare(&series, &version, job.event.received, self.ledger.now()) {
                    Comparison::Newest => true,
                    Comparison::Older(_) if is_released => false,
                    Comparison::Older(newer) => return Some(Turn::Superseded(newer)),
                    Comparison::Unusable => return Some(Turn::Unordered),
                };
            if marks.lock.is_some_and(|lock| lock.owner != lease.owner && self.leases.is_live(lock))
            {
                return Some(Turn::Busy);
            }
            if is_newest {
                marks.advance(series.clone(), version.clone(), job.message.event.clone());
            }
            marks.lock = Some(lease);
            None
        };
        let address = marks_key(&self.ledger, [&job.event.source, &claim.name], key, &entity);
        let (refusal, mark) = self.ledger.change(address, take).await?;
        Ok(refusal.unwrap_or(Turn::Ours(Lock { version, mark, owner: lease.owner })))
    }

    /// If this fails, the lock runs out with the lease.
    pub(super) async fn unlock(&self, lock: Lock) {
        let release = |marks: &mut Marks| marks.lock.take_if(|held| held.owner == lock.owner);
        if let Err(fault) = self.ledger.change_from(lock.mark, release).await {
            self.ledger.report("unlock", &fault);
        }
    }
}
