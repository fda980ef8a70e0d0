//! Takes, renews and gives up a dispatcher's lease.
//!
//! A dispatcher starts requests for only a few seconds after each renewal, and nobody replaces it
//! until the last of those must have ended. A dispatcher that gives shards up records how many
//! requests it still has in flight for them, so its successor need not wait for the slowest request.

use std::time::Duration;

use pokea_inbox::{
    Fault, Keyed, QueueMessage, Time,
    config::Destination,
    dispatcher::{DispatchState, DispatcherLease, Shards, Throughput},
    status::DestinationStatus,
};
use tokio::time::{Instant, timeout_at};

use super::{
    Dispatcher, Turn,
    snapshot::{Snapshot, follow_status, save_status},
    wake,
};
use crate::{
    dispatch::{
        Dispatch,
        gate::{Pace, Stop, Unsaved},
        timing::CLOCK_MARGIN,
    },
    pace::{Breaker, Limiter, Limits},
    requeue,
};

const RENEW_EVERY: Duration = Duration::from_secs(1);
const STARTS_FOR: Duration = Duration::from_secs(6);
/// How long a stopped dispatcher waits for its requests before it hands over with some still in flight.
const DRAIN: Duration = Duration::from_secs(1);
/// A worker that parks a delivery just as the dispatcher leaves wakes no successor. So the
/// dispatcher schedules a wake after this long, when the index will show the delivery.
const LAST_LOOK: Duration = Duration::from_secs(2);
/// What was learned this long ago says little of the destination now.
const FORGET_AFTER: Duration = Duration::from_mins(10);

/// Successes a second above which the worker's CPU may be the bottleneck.
const BUSY: u32 = 200;
/// A limit is divided no further than this, or rounding would waste much of it.
const SMALLEST_SHARE: u32 = 16;
/// Shards that no new dispatcher has taken within this time go back to a running dispatcher.
const OFFER_LASTS: Duration = Duration::from_secs(5);

pub(super) struct Holder {
    owner: u64,
    seen: Keyed<DispatchState>,
    former_shards: Shards,
    renewed: Time,
    next_offer: Time,
}

/// What one renewal writes about the dispatcher.
struct Renewal {
    lease: DispatcherLease,
    /// When to wake a successor for the shards that are given up.
    wake_at: Option<Time>,
    has_ended: bool,
}

impl Holder {
    /// Takes all the shards that are free, if any are.
    pub async fn take(
        dispatch: &Dispatch,
        turn: Turn<'_>,
        seen: Keyed<DispatchState>,
        status: &DestinationStatus,
    ) -> Result<Option<(Self, Pace)>, Fault> {
        let (ledger, owner) = (&dispatch.ledger, dispatch.leases.new_owner());
        let now = ledger.now();
        let take = |state: &mut DispatchState| {
            if let Some(ours) = state.leases.iter().find(|it| it.owner == owner) {
                return ours.shards;
            }
            let shards = state.free_shards(|it| dispatch.leases.holds(it.owner, it.until));
            if shards.is_empty() {
                return shards;
            }
            remove_dead(state, dispatch, now);
            if !state.is_active(turn.destination, now) {
                state.throughput = Throughput::starting_at(now);
            }
            if now > state.updated.max(state.not_before(turn.destination)) + FORGET_AFTER {
                state.learned = None;
            }
            state.leases.push(lease(owner, shards, turn.destination, now));
            state.updated = now;
            shards
        };
        let (shards, seen) = ledger.change_from(seen, take).await?;
        let Some(state) = seen.value.as_ref().filter(|_| !shards.is_empty()) else {
            return Ok(None);
        };

        let learned = state.learned.map(|it| it.scaled(Shards::COUNT, shards.len()));
        let limits = share(turn.destination, shards);
        let limiter = Limiter::new(limits, learned, state.not_before(turn.destination), now);
        // Continue the count of failures in a row only if all attempts are paced, because a direct
        // attempt's success does not reset the count.
        let streak = if status.is_paced(turn.destination) { state.first_failures } else { 0 };
        let mut pace = Pace {
            limiter,
            limiter_shards: shards.len(),
            breaker: Breaker::after(streak),
            shards,
            starts_until: now + STARTS_FOR,
            stop: None,
            admitted: 0,
            preparing: 0,
            choices: state.choices,
            last_start: Time(0),
            last_end: now,
            expects_work: None,
            has_backlog: false,
            recovery: None,
            drained: None,
            unsaved: Unsaved::default(),
        };
        follow_status(&mut pace, status);
        follow_record(&mut pace, state, owner);
        let next_offer = now + RENEW_EVERY;
        Ok(Some((
            Self { owner, seen, former_shards: Shards::NONE, renewed: now, next_offer },
            pace,
        )))
    }

    /// Renews the lease until the dispatcher has stopped and its attempts have ended.
    pub async fn keep(mut self, dispatcher: &Dispatcher<'_>) {
        let (gate, mut stopped) = (&dispatcher.gate, None);
        let mut next = Instant::now() + RENEW_EVERY;
        loop {
            let changed = gate.changed();
            let (has_ended, has_breaker_change, is_learning) = {
                let pace = gate.pace();
                stopped = stopped.or(pace.stop.map(|_| Instant::now()));
                let has_ended = pace.stop.is_some() && pace.admitted == 0;
                (has_ended, pace.has_breaker_change(), pace.limiter.awaits_first_round())
            };
            if !has_ended && !has_breaker_change && timeout_at(next, changed).await.is_ok() {
                continue;
            }
            next = Instant::now() + RENEW_EVERY;
            // Requests that outlast a whole turn would otherwise never raise the limit.
            let hands_over = stopped.is_some_and(|at| at.elapsed() >= DRAIN) && !is_learning;
            if let Err(fault) = self.renew(dispatcher, hands_over, has_ended).await {
                dispatcher.dispatch.ledger.report("dispatch", &fault);
                if !has_ended {
                    tokio::time::sleep_until(next).await;
                }
            }
            if has_ended {
                return;
            }
        }
    }

    async fn renew(
        &mut self,
        dispatcher: &Dispatcher<'_>,
        hands_over: bool,
        has_ended: bool,
    ) -> Result<(), Fault> {
        let Dispatcher { dispatch, turn, gate, .. } = dispatcher;
        let (ledger, owner) = (&dispatch.ledger, self.owner);
        let given_up = match hands_over || has_ended {
            true => Shards::ALL,
            false => self.shards_to_offer(dispatcher).await,
        };

        let now = ledger.now();
        let (renewal, snapshot) = gate.change(|pace| {
            let snapshot = Snapshot::of(pace);
            (self.give_up(pace, given_up, has_ended, turn.destination, now), snapshot)
        });
        let may_absorb = given_up.is_empty() && gate.pace().stop.is_none();
        let save = |state: &mut DispatchState| {
            let at = state.leases.iter().position(|it| it.owner == owner)?;
            let mut lease = renewal.lease;
            state.leases[at] = lease;
            if may_absorb && now > state.offered + OFFER_LASTS {
                let free = state.free_shards(|it| dispatch.leases.holds(it.owner, it.until));
                lease.shards = lease.shards.with(free);
                state.leases[at] = lease;
                remove_dead(state, dispatch, now);
            }
            state.leases.retain(|it| it.owner != owner || !renewal.has_ended);
            snapshot.save(state, now);
            let wake_at = renewal.wake_at.map(|at| at.max(state.not_before(turn.destination)));
            state.offered = if wake_at.is_some() { now } else { state.offered };
            Some((lease.shards, wake_at.filter(|at| wake::schedule(state, turn.cause, *at, now))))
        };
        let (saved, seen) = ledger.change_from(self.seen.clone(), save).await?;
        (self.seen, self.renewed) = (seen, now);
        let (Some((shards, wake_at)), Some(state)) = (saved, &self.seen.value) else {
            // Another dispatcher has taken over after a long stall.
            gate.change(|pace| {
                (pace.shards, pace.unsaved) = Default::default();
                pace.stop.get_or_insert(Stop::Idle);
            });
            return Ok(());
        };
        gate.change(|pace| {
            set_shards(pace, shards, turn.destination);
            pace.starts_until = now + STARTS_FOR;
            pace.unsaved.successes -= snapshot.unsaved.successes;
            pace.unsaved.outage_ended.take_if(|at| Some(*at) == snapshot.unsaved.outage_ended);
            follow_record(pace, state, owner);
        });
        let status = save_status(dispatcher, &snapshot).await;
        if let Some(at) = wake_at {
            let wake = QueueMessage::to_dispatcher(turn.name, None);
            requeue::send(ledger, turn.cause, vec![wake], at.since(now)).await;
        }
        status
    }

    /// Half the dispatcher's shards, if it has more work than one worker can do and another is free.
    async fn shards_to_offer(&mut self, dispatcher: &Dispatcher<'_>) -> Shards {
        let Dispatcher { dispatch, turn, gate, .. } = dispatcher;
        let now = dispatch.ledger.now();
        let (half, is_stretched) = {
            let pace = gate.pace();
            let seconds = now.since(self.renewed).max(RENEW_EVERY).as_secs_f64();
            let is_busy = f64::from(pace.unsaved.successes) >= f64::from(BUSY) * seconds;
            let is_calm = now >= pace.limiter.learned().steady_until && pace.stop.is_none();
            let is_stretched = pace.has_backlog && is_calm && (is_busy || pace.limiter.is_full());
            (pace.shards.upper_half(), is_stretched && pace.limiter.limit() >= 2 * SMALLEST_SHARE)
        };
        let is_worth_it = is_stretched
            && now >= self.next_offer
            && dispatch.ledger.shard_count(half) > 0
            && requeue::is_worth_sending(turn.cause, Duration::ZERO);
        let Some(pool) = dispatch.pool.as_ref().filter(|_| is_worth_it) else {
            return Shards::NONE;
        };
        self.next_offer = now + 2 * RENEW_EVERY;
        if pool.has_room().await { half } else { Shards::NONE }
    }

    /// Stops using shards before the store says that they are free.
    fn give_up(
        &mut self,
        pace: &mut Pace,
        shards: Shards,
        has_ended: bool,
        destination: &Destination,
        now: Time,
    ) -> Renewal {
        let kept = pace.shards.without(shards);
        let wake_at = match pace.stop {
            _ if kept == pace.shards => has_ended.then_some(now + LAST_LOOK),
            None | Some(Stop::TurnOver | Stop::Waiting) => Some(now),
            Some(Stop::Idle) => Some(now + LAST_LOOK),
        };
        self.former_shards = self.former_shards.with(pace.shards).without(kept);
        set_shards(pace, kept, destination);
        let limit = if kept.is_empty() { 0 } else { pace.limiter.limit() };
        let lease = DispatcherLease {
            former_shards: self.former_shards,
            excess: pace.limiter.in_flight().saturating_sub(limit),
            limit,
            ..lease(self.owner, kept, destination, now)
        };
        Renewal { lease, wake_at, has_ended }
    }
}

fn follow_record(pace: &mut Pace, state: &DispatchState, owner: u64) {
    let predecessors = state
        .leases
        .iter()
        .filter(|it| it.owner != owner && it.former_shards.overlaps(pace.shards));
    pace.limiter.inherit(predecessors.map(|it| it.excess).sum());
    pace.recovery = state.recovery.filter(|_| pace.shards.overlaps(Shards::FIRST));
}

fn set_shards(pace: &mut Pace, shards: Shards, destination: &Destination) {
    if std::mem::replace(&mut pace.shards, shards) != shards && !shards.is_empty() {
        let old = std::mem::replace(&mut pace.limiter_shards, shards.len());
        pace.limiter.rescale(share(destination, shards), old, shards.len());
    }
}

/// The part of the destination's limits that goes with some shards.
fn share(destination: &Destination, shards: Shards) -> Limits {
    Limits {
        interval: destination.rate.map(|rate| rate.interval() * Shards::COUNT / shards.len()),
        concurrency: destination.concurrency.map(|most| most * shards.len() / Shards::COUNT),
        timeout: destination.timeout,
    }
}

fn lease(owner: u64, shards: Shards, destination: &Destination, now: Time) -> DispatcherLease {
    let starts_until = now + STARTS_FOR;
    let until = starts_until + destination.timeout + CLOCK_MARGIN;
    let (former_shards, excess, limit) = (Shards::NONE, 0, 0);
    DispatcherLease { owner, starts_until, until, shards, former_shards, excess, limit }
}

/// A dispatcher that died may have started a request at the last moment that its lease allowed.
fn remove_dead(state: &mut DispatchState, dispatch: &Dispatch, now: Time) {
    for dead in state.leases.extract_if(.., |it| !dispatch.leases.holds(it.owner, it.until)) {
        state.last_start = state.last_start.max(dead.starts_until.min(now));
    }
}
