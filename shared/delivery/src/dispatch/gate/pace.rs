//! The state that a dispatcher's loops share.

use pokea_inbox::{
    Time,
    dispatcher::{Choices, Recovery, Shards},
};

use crate::pace::{Breaker, Change, Limiter, Start};

/// Why a dispatcher admits nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::dispatch) enum Stop {
    /// The dispatcher's time is up, and a successor should start at once.
    TurnOver,
    /// The next start is too far off to keep a worker waiting.
    Waiting,
    /// The dispatcher has nothing that it may send.
    Idle,
}

/// What a dispatcher's three loops share.
pub(in crate::dispatch) struct Pace {
    pub limiter: Limiter,
    /// How many shards the limiter's limits are for.
    pub limiter_shards: u32,
    pub breaker: Breaker,
    pub shards: Shards,
    pub starts_until: Time,
    pub stop: Option<Stop>,
    /// Deliveries between their admission and their last write.
    pub admitted: u32,
    /// Admitted deliveries whose request has yet to start.
    pub preparing: u32,
    pub choices: Choices,
    pub last_start: Time,
    /// When an attempt was last recorded, or else when the dispatcher began.
    pub last_end: Time,
    /// The due time of a retry that is so near that the dispatcher keeps running for it.
    pub expects_work: Option<Time>,
    pub has_backlog: bool,
    /// The search for deliveries that failed in an outage, if this dispatcher is to make it.
    pub recovery: Option<Recovery>,
    /// Set once the dispatcher has been through its whole lane.
    pub drained: Option<Drained>,
    pub unsaved: Unsaved,
}

/// What was left in a lane when its dispatcher had nothing more to do.
#[derive(Clone, Copy)]
pub(in crate::dispatch) struct Drained {
    /// Every remaining delivery that is due by this time is unreadable.
    pub unreadable_through: Option<Time>,
}

/// What has happened since the lease was last renewed.
#[derive(Clone, Copy, Default)]
pub(in crate::dispatch) struct Unsaved {
    pub successes: u32,
    pub was_throttled: bool,
    pub breaker: Option<Change>,
    pub outage_ended: Option<Time>,
    /// How far the search after an outage has come, and whether it has ended.
    pub recovery: Option<(Recovery, bool)>,
}

impl Pace {
    /// Whether to admit another delivery, and whether that would be a probe.
    pub fn admits(&mut self, now: Time) -> (Start, bool) {
        let start = match self.breaker.next_probe() {
            None => return (self.limiter.admits(self.preparing, now), false),
            Some(_) if self.admitted > 0 => Start::AfterAnEnd,
            Some(at) if at > now => Start::At(at),
            Some(_) => self.limiter.admits(0, now),
        };
        (start, true)
    }

    /// Notes the state of the backlog, for the next renewal of the lease to save.
    pub fn report(&mut self, has_backlog: bool, recovery: Option<(Recovery, bool)>) {
        (self.has_backlog, self.unsaved.recovery) = (has_backlog, recovery);
    }

    /// Whether the circuit breaker has changed, which other workers must learn at once.
    pub fn has_breaker_change(&self) -> bool {
        self.unsaved.breaker.is_some() || self.unsaved.outage_ended.is_some()
    }
}
