//! Keeps one entity's events in order, and one at a time, for each destination.
//!
//! Only an attempt of a newer event supersedes an event. A newer event that is merely waiting can
//! still be dismissed or erased, and then the older event must be delivered.

use std::time::Duration;

use pokea_inbox::{
    Fault, Keyed, Time,
    ports::Key,
    record::{Comparison, DeliveryState, Marks, Version},
};

use super::{Dispatch, claim::Claim, job::Job, timing};
use crate::{
    order::marks_key,
    plan::{Placing, Position},
};

/// Whether an event may be attempted now.
pub(super) enum Turn {
    /// Ordering does not apply.
    Free,
    /// Ordering should apply, but the event's key or version is unusable.
    Unordered,
    /// A newer event has been attempted. Holds that event's key, if known.
    Superseded(Option<Key>),
    /// A newer event has yet to be attempted, so wait this long for its attempt.
    Deferred(Duration),
    /// Another event of the entity is being attempted.
    Busy,
    Ours(Lock),
}

pub(super) struct Lock {
    pub version: Version,
    pub mark: Keyed<Marks>,
    owner: u64,
    before: Box<Marks>,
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
        let (lease, delivery) = (claim.lease, &job.event.deliveries[&claim.name]);
        let address = marks_key(&self.ledger, [&job.event.source, &claim.name], key, &entity);
        let seen: Keyed<Marks> = self.ledger.read(address).await?;
        let compare =
            |marks: &Marks| marks.compare(&series, &version, job.event.received, self.ledger.now());

        let is_operators = delivery.replay.is_some() || delivery.out_of_order;
        if let Some(marks) = seen.value.as_ref().filter(|_| !is_operators)
            && compare(marks) == Comparison::Newest
            && let Some(newer) = marks.newer_in_burst(&series, &version)
            && *newer != job.message.event
            && let Some(due) = self.due_if_pending(newer, &claim.name).await?
        {
            return Ok(Turn::Deferred(timing::deferral(due, self.ledger.now())));
        }

        let mut before = Box::<Marks>::default();
        let take = |marks: &mut Marks| {
            // The lock's holder may yet send nothing and restore the previous mark, so even an
            // older event waits.
            let is_busy =
                marks.lock.is_some_and(|it| it.owner != lease.owner && self.leases.is_live(it));
            (*before).clone_from(marks);
            match compare(marks) {
                Comparison::Unusable => return Some(Turn::Unordered),
                Comparison::Newest | Comparison::Older(_) if is_busy => return Some(Turn::Busy),
                Comparison::Older(_) if delivery.out_of_order => {}
                Comparison::Older(newer) => return Some(Turn::Superseded(newer)),
                Comparison::Newest => {
                    marks.advance(series.clone(), version.clone(), job.message.event.clone());
                }
            }
            marks.lock = Some(lease);
            None
        };
        let (refusal, mark) = self.ledger.change_from(seen, take).await?;
        Ok(refusal.unwrap_or(Turn::Ours(Lock { version, mark, owner: lease.owner, before })))
    }

    /// When an event's delivery is due, if no attempt of it has ended and nobody has given it up.
    pub(super) async fn due_if_pending(
        &self,
        event: &Key,
        to: &str,
    ) -> Result<Option<Time>, Fault> {
        let loaded = self.ledger.load_readable(event).await?;
        let delivery = loaded.as_ref().and_then(|loaded| loaded.event().deliveries.get(to));
        Ok(delivery.filter(|it| it.state == DeliveryState::Pending).map(|it| it.due))
    }

    /// Releases the lock, and restores the previous mark unless the event was attempted. If this
    /// fails, the lock runs out with the lease.
    pub(super) async fn unlock(&self, lock: Lock, was_attempted: bool) {
        let written = lock.mark.value.as_ref().map(|it| it.marks.clone()).unwrap_or_default();
        let release = |marks: &mut Marks| {
            let was_ours = marks.lock.take_if(|held| held.owner == lock.owner).is_some();
            // `pokea order reset` may have changed the marks meanwhile.
            if was_ours && !was_attempted && marks.marks == written {
                marks.restore(&lock.before);
            }
        };
        if let Err(fault) = self.ledger.change_from(lock.mark, release).await {
            self.ledger.report("unlock", &fault);
        }
    }
}
