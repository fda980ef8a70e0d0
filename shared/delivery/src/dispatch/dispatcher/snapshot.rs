//! Saves what a dispatcher has learned: for its successor, and in the destination's status.

use std::time::Duration;

use pokea_inbox::{
    Fault, Time,
    dispatcher::{Choices, DispatchState, Learned, Recovery, SetAside, Shards},
    status::{DestinationStatus, Health, SlowdownCause},
};

use super::Dispatcher;
use crate::{
    dispatch::{
        gate::{Drained, Pace, Unsaved},
        timing::SLOW,
    },
    pace::Change,
};

/// New events go direct again once the destination has not been overloaded for this long.
const CALM: Duration = Duration::from_secs(30);
/// Unreadable deliveries are read again this often, which keeps a five-minute alarm raised.
const RECHECK_UNREADABLE: Duration = Duration::from_mins(3);

/// What a dispatcher knows at one moment.
pub(super) struct Snapshot {
    shards: Shards,
    /// For all shards together.
    learned: Learned,
    last_start: Time,
    next_probe: Option<Time>,
    first_failures: u32,
    choices: Choices,
    has_backlog: bool,
    drained: Option<Drained>,
    pub unsaved: Unsaved,
}

impl Snapshot {
    pub fn of(pace: &Pace) -> Self {
        Self {
            shards: pace.shards,
            learned: pace.limiter.learned().scaled(pace.limiter_shards, Shards::COUNT),
            last_start: pace.last_start,
            next_probe: pace.breaker.next_probe(),
            first_failures: pace.breaker.first_failures(),
            choices: pace.choices,
            has_backlog: pace.has_backlog,
            drained: pace.drained,
            unsaved: pace.unsaved,
        }
    }

    pub fn save(&self, state: &mut DispatchState, now: Time) {
        state.updated = now;
        state.last_start = state.last_start.max(self.last_start);
        state.throughput.add(self.unsaved.successes, now);
        // After a hand-over, the successor's values are newer, so keep those.
        if !self.shards.is_empty() || state.free_shards(|_| true) == Shards::ALL {
            state.learned = Some(self.learned);
            state.next_probe = self.next_probe.unwrap_or_default();
            (state.first_failures, state.choices) = (self.first_failures, self.choices);
        }
        if let Some(drained) = self.drained.filter(|_| self.shards == Shards::ALL) {
            let until = now + RECHECK_UNREADABLE;
            state.set_aside = drained.unreadable_through.map(|through| SetAside { through, until });
        }
        if let Some((ours, has_ended)) = self.unsaved.recovery
            && state.recovery.is_some_and(|it| it.began == ours.began)
        {
            state.recovery = (!has_ended).then_some(ours);
        }
        if let Some(began) = self.unsaved.outage_ended {
            state.recovery = Some(Recovery { began, reached: began });
        }
    }
}

/// Tells the workers what the circuit breaker has found, and whether new events may go direct.
pub(super) async fn save_status(
    dispatcher: &Dispatcher<'_>,
    snapshot: &Snapshot,
) -> Result<(), Fault> {
    let Dispatcher { dispatch, turn, gate, .. } = dispatcher;
    let (now, learned) = (dispatch.ledger.now(), snapshot.learned);
    if snapshot.unsaved.was_throttled {
        gate.pace().unsaved.was_throttled = false;
        let hold = learned.held_until.since(now);
        dispatch.slow_down(turn.name, SlowdownCause::Throttled, hold).await;
    }
    let health = snapshot.unsaved.breaker.map(|change| match change {
        Change::Opened(health) => health,
        Change::Closed { .. } => Health::Healthy,
    });
    // Only successes update the latency, so a destination that hangs would still look quick.
    let is_quick = snapshot.unsaved.successes > 0 && learned.latency.is_some_and(|it| it < SLOW);
    let has_recovered = is_quick && !snapshot.has_backlog && learned.refusals == 0;
    let change = |status: &mut DestinationStatus| {
        health.inspect(|health| status.set_health(*health, now));
        status.slowdown.take_if(|slowdown| {
            let calm = if slowdown.cause == SlowdownCause::Slow { Duration::ZERO } else { CALM };
            has_recovered && now > slowdown.until.max(learned.held_until) + calm
        });
    };
    dispatch.statuses.change(turn.name, change).await?;
    let status = dispatch.statuses.get(turn.name).await?;
    gate.change(|pace| {
        pace.unsaved.breaker.take_if(|change| Some(*change) == snapshot.unsaved.breaker);
        follow_status(pace, &status);
    });
    Ok(())
}

pub(super) fn follow_status(pace: &mut Pace, status: &DestinationStatus) {
    if pace.unsaved.breaker.is_none() {
        pace.breaker.follow(status.health, status.failing_since.unwrap_or_default());
    }
    if let Some(slowdown) = status.slowdown.filter(|it| it.cause == SlowdownCause::Throttled) {
        pace.limiter.hold_until(slowdown.until);
    }
}
