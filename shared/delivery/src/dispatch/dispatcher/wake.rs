//! Starts a dispatcher when there is work for one, and no sooner.

use std::time::Duration;

use pokea_inbox::{
    Fault, Keyed, QueueMessage, Scan, Time,
    dispatcher::{DispatchState, Shards},
    ports::Order,
    record::Lane,
    status::Health,
};
use tokio::time::Instant;

use super::Turn;
use crate::{
    Unfinished,
    dispatch::{BOOKKEEPING, Dispatch, lock},
    requeue,
};

/// A wake this early is on time: clocks differ a little.
pub(super) const EARLY: Duration = Duration::from_millis(500);
/// A worker sends a destination's dispatcher at most one wake in this time.
const BETWEEN_WAKES: Duration = Duration::from_secs(1);

/// How long a dispatcher waits for its next start, before it leaves that start to a successor.
/// Each wake lengthens a chain of messages, and a break in that chain would lower a set rate.
pub(super) fn longest_wait(is_probing: bool) -> Duration {
    if is_probing { EARLY } else { Duration::from_secs(7) }
}

/// Notes a wake for `at`, and says whether to send it. No wake is needed if an earlier wake is
/// scheduled.
pub(super) fn schedule(
    state: &mut DispatchState,
    cause: &QueueMessage,
    at: Time,
    now: Time,
) -> bool {
    let is_needed = !is_coming(state, at, now) && requeue::is_worth_sending(cause, at.since(now));
    if is_needed {
        state.wake_at = at;
    }
    is_needed
}

fn is_coming(state: &DispatchState, by: Time, now: Time) -> bool {
    now + EARLY < state.wake_at && state.wake_at <= by
}

impl Dispatch {
    /// Makes sure that a dispatcher will see the delivery that `cause` has just parked.
    pub(in crate::dispatch) async fn wake_for(&self, cause: &QueueMessage, name: &str) {
        let now = self.ledger.now();
        {
            let mut woke = lock(&self.direct[name].woke);
            if woke.is_some_and(|at| now.is_within(BETWEEN_WAKES, at)) {
                return;
            }
            *woke = Some(now);
        }
        // If the record cannot be read, a needless wake does no harm.
        let state = self.ledger.dispatch_state(name).await.ok().and_then(|seen| seen.value);
        let is_covered = state.is_some_and(|state| {
            let not_before = state.not_before(&self.ledger.config.destinations[name]);
            self.free_shards(&state).is_empty() || is_coming(&state, not_before, now)
        });
        if !is_covered {
            let wake = QueueMessage::to_dispatcher(name, Some(cause.event.clone()));
            requeue::send(&self.ledger, cause, vec![wake], Duration::ZERO).await;
        }
    }

    /// Runs the dispatcher that the message wakes, unless that is needless.
    pub async fn wake(&self, message: &QueueMessage, deadline: Instant) -> Result<(), Unfinished> {
        // The sweeper handles the deliveries of a destination that has been removed.
        let Some(turn) =
            message.destination.as_ref().and_then(|it| self.turn(it, message, deadline))
        else {
            return Ok(());
        };
        if turn.stop <= Instant::now() {
            return Err(Unfinished::OutOfTime);
        }
        // The wake may follow a resume.
        if self.statuses.get(turn.name).await?.paused.is_some() {
            self.statuses.forget().await;
        }
        let result = match (
            self.state_if_work_is_due(turn, message.named_event().is_some()).await?,
            &self.pool,
        ) {
            (None, _) => Ok(()),
            (Some(seen), None) => self.run_dispatcher(turn, seen, message.named_event()).await,
            (Some(seen), Some(pool)) => pool.run(self, turn, seen).await,
        };
        *lock(&self.direct[turn.name].woke) = None;
        Ok(result?)
    }

    pub(super) fn turn<'a>(
        &'a self,
        name: &str,
        cause: &'a QueueMessage,
        deadline: Instant,
    ) -> Option<Turn<'a>> {
        let (name, destination) = self.ledger.config.destinations.get_key_value(name)?;
        let stop = deadline.checked_sub(destination.timeout + BOOKKEEPING)?;
        Some(Turn { name, destination, cause, stop, deadline })
    }

    /// The destination's record, if a new dispatcher would have something to start now. If the
    /// first start is later, another wake is sent for that time.
    pub(super) async fn state_if_work_is_due(
        &self,
        Turn { name, destination, cause, .. }: Turn<'_>,
        has_parked_work: bool,
    ) -> Result<Option<Keyed<DispatchState>>, Fault> {
        let status = self.statuses.get(name).await?;
        if status.paused.is_some() {
            return Ok(None);
        }
        let seen = self.ledger.dispatch_state(name).await?;
        let state = seen.value.clone().unwrap_or_default();
        let (free, is_probing) = (self.free_shards(&state), status.health != Health::Healthy);
        if free.is_empty() {
            return Ok(None);
        }
        let is_recovering = state.recovery.is_some() && !is_probing && free.overlaps(Shards::FIRST);
        let due = match has_parked_work || is_recovering {
            true => Some(Time(0)),
            false => self.first_due(name, free, state.wakes_from(self.ledger.now())).await?,
        };
        let (Some(due), now) = (due, self.ledger.now()) else { return Ok(None) };
        let not_before = state.not_before(destination);
        if due <= now + EARLY && not_before <= now + longest_wait(is_probing) {
            tokio::time::sleep(due.since(now)).await;
            return Ok(Some(seen));
        }

        let at = due.max(not_before);
        if self.ledger.change_from(seen, |state| schedule(state, cause, at, now)).await?.0 {
            let wake = QueueMessage::to_dispatcher(name, None);
            requeue::send(&self.ledger, cause, vec![wake], at.since(now)).await;
        }
        Ok(None)
    }

    fn free_shards(&self, state: &DispatchState) -> Shards {
        state.free_shards(|lease| self.leases.holds(lease.owner, lease.until))
    }

    async fn first_due(
        &self,
        name: &str,
        shards: Shards,
        from: Time,
    ) -> Result<Option<Time>, Fault> {
        let mut scan = Scan::new(Order::OldestFirst).lane(&Lane::Destination(name.to_owned()), "");
        (scan.shards, scan.within) = (shards, from.0..=i64::MAX);
        let page = self.ledger.take(scan, 1).await?;
        Ok(page.entries.first().map(|entry| Time(entry.position.at)))
    }
}
