//! The state machine of a delivery. `docs/architecture.md` has its diagram.

use super::{Attempt, Delivery, DeliveryState, FailureClass, Lease, Wait};
use crate::{Time, ports::Key};

/// The first attempt and the latest nine, which keeps a delivery's record under a kilobyte.
const MAX_HISTORY: usize = 10;

/// Where a delivery is in the state machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Open, and no worker holds its lease.
    Queued,
    /// Open, and a worker holds its lease, though that worker may have died.
    Leased,
    /// An attempt succeeded.
    Done,
    /// A newer event of its entity has been attempted.
    Superseded,
    /// Pokea will not try again until an operator says so.
    Dead,
    /// An operator has given it up.
    Dismissed,
    /// Its event was erased first.
    Cancelled,
}

/// Every way in which a delivery changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transition {
    /// A worker takes the lease, which counts an attempt.
    Claim(Lease),
    /// It is due, but cannot be attempted. Its due time stays, so a long wait shows as overdue.
    Wait(Wait),
    /// It cannot be attempted at all.
    GiveUp,
    /// Its route's `when` failed in this way, at this time, which counts as its last attempt.
    Reject(FailureClass, Time),
    /// Its route's `delay` makes it due at this time.
    Delay(Time),
    /// An outage has ended, so the delivery is due at this time. The extra attempt is free.
    Expedite(Time),

    /// The attempt succeeded.
    Succeed(Attempt),
    /// The attempt failed, and the next one is due at this time.
    Retry(Attempt, Time),
    /// Like [`Self::Retry`], but the delivery was not at fault, so the attempt does not count.
    Excuse(Attempt, Time),
    /// The attempt failed, and was the last.
    Fail(Attempt),
    /// The lease ran out before its holder recorded a result. The attempt stays counted.
    Interrupt,
    /// The worker gives the lease back without having made the attempt.
    Unclaim,
    /// Like [`Self::Unclaim`], and the delivery waits until this time.
    Postpone(Wait, Time),
    /// Like [`Self::Unclaim`], and the delivery's delay goes on until this time, since a newer event
    /// of its entity is still waiting.
    Defer(Time),
    /// The worker found that a newer event of the entity has been attempted. This holds its key, if
    /// known.
    Supersede(Option<Key>),

    /// An operator's replay ends its back-off.
    Hasten {
        /// Names the replay.
        replay: u64,
        /// The time now.
        now: Time,
    },
    /// An operator's replay starts it afresh, with a full budget of attempts.
    Restart {
        /// Names the replay.
        replay: u64,
        /// The time now.
        now: Time,
        /// Whether it also gets a new idempotency key.
        new_key: bool,
    },
    /// An operator makes it due at this time, although a newer event has been attempted.
    Release(Time),
    /// An operator gives it up, and keeps its event.
    Dismiss,
    /// An operator erases its event.
    Cancel,
}

impl Transition {
    /// The phases in which it may be applied.
    pub fn starts_from(&self) -> &'static [Phase] {
        match self {
            Self::Claim(_)
            | Self::Wait(_)
            | Self::GiveUp
            | Self::Reject(..)
            | Self::Delay(_)
            | Self::Expedite(_) => &[Phase::Queued],
            Self::Succeed(_)
            | Self::Retry(..)
            | Self::Excuse(..)
            | Self::Fail(_)
            | Self::Interrupt
            | Self::Unclaim
            | Self::Postpone(..)
            | Self::Defer(_)
            | Self::Supersede(_) => &[Phase::Leased],
            Self::Hasten { .. } => &[Phase::Queued, Phase::Leased],
            Self::Restart { .. } => {
                &[Phase::Done, Phase::Superseded, Phase::Dead, Phase::Dismissed]
            }
            Self::Release(_) => &[Phase::Superseded],
            Self::Dismiss => &[Phase::Queued, Phase::Leased, Phase::Dead],
            Self::Cancel => &[Phase::Queued, Phase::Leased, Phase::Dead, Phase::Dismissed],
        }
    }
}

impl Delivery {
    /// Where it is in the state machine.
    pub fn phase(&self) -> Phase {
        match (self.state, self.lease) {
            (DeliveryState::Pending | DeliveryState::Retrying, None) => Phase::Queued,
            (DeliveryState::Pending | DeliveryState::Retrying, Some(_)) => Phase::Leased,
            (DeliveryState::Done, _) => Phase::Done,
            (DeliveryState::Superseded, _) => Phase::Superseded,
            (DeliveryState::Dead, _) => Phase::Dead,
            (DeliveryState::Dismissed, _) => Phase::Dismissed,
            (DeliveryState::Cancelled, _) => Phase::Cancelled,
        }
    }

    /// Whether the transition may be applied now.
    pub fn allows(&self, transition: &Transition) -> bool {
        transition.starts_from().contains(&self.phase())
    }

    /// Makes the transition.
    ///
    /// # Panics
    ///
    /// If the delivery does not [allow](Self::allows) it. Nothing has been saved by then.
    pub fn apply(&mut self, transition: Transition) {
        assert!(self.allows(&transition), "{transition:?} in phase {:?}", self.phase());
        match transition {
            Transition::Claim(lease) => {
                (self.lease, self.wait, self.delayed) = (Some(lease), None, false);
                self.attempts = self.attempts.saturating_add(1);
            }
            Transition::Wait(wait) => self.wait = Some(wait),
            Transition::GiveUp => (self.state, self.wait) = (DeliveryState::Dead, None),
            Transition::Reject(class, at) => {
                (self.attempts, self.wait) = (self.attempts.saturating_add(1), None);
                let (number, error) = (self.attempts, Some(class));
                let attempt = Attempt { number, at, millis: 0, status: None, error };
                self.end_attempt(attempt, DeliveryState::Dead);
            }
            Transition::Delay(due) => (self.due, self.delayed) = (due, true),
            Transition::Expedite(now) => {
                (self.due, self.forgiven) = (now, self.forgiven.saturating_add(1));
            }

            Transition::Succeed(attempt) => self.end_attempt(attempt, DeliveryState::Done),
            Transition::Retry(attempt, due) => {
                self.end_attempt(attempt, DeliveryState::Retrying);
                self.due = due;
            }
            Transition::Excuse(attempt, due) => {
                self.end_attempt(attempt, DeliveryState::Retrying);
                (self.due, self.forgiven) = (due, self.forgiven.saturating_add(1));
            }
            Transition::Fail(attempt) => self.end_attempt(attempt, DeliveryState::Dead),
            Transition::Interrupt => self.interrupt(),
            Transition::Unclaim => self.unclaim(),
            Transition::Postpone(wait, due) => {
                self.unclaim();
                (self.wait, self.due) = (Some(wait), due);
            }
            Transition::Defer(due) => {
                self.unclaim();
                (self.due, self.delayed) = (due, true);
            }
            Transition::Supersede(by) => {
                self.unclaim();
                (self.state, self.superseded_by) = (DeliveryState::Superseded, by);
            }

            Transition::Hasten { replay, now } => (self.due, self.replay) = (now, Some(replay)),
            Transition::Restart { replay, now, new_key } => {
                // A release holds until the delivery has been made once.
                self.out_of_order &= matches!(self.phase(), Phase::Dead | Phase::Dismissed);
                self.reopen(now);
                self.replay = Some(replay);
                if new_key {
                    self.salt = replay;
                }
            }
            Transition::Release(now) => {
                self.reopen(now);
                self.out_of_order = true;
            }
            Transition::Dismiss => {
                self.interrupt();
                (self.state, self.wait) = (DeliveryState::Dismissed, None);
            }
            Transition::Cancel => {
                self.interrupt();
                (self.state, self.wait) = (DeliveryState::Cancelled, None);
            }
        }
    }

    fn reopen(&mut self, now: Time) {
        (self.state, self.lease, self.superseded_by) = (DeliveryState::Pending, None, None);
        (self.due, self.forgiven) = (now, self.attempts);
    }

    fn end_attempt(&mut self, attempt: Attempt, state: DeliveryState) {
        (self.state, self.lease) = (state, None);
        if self.history.len() >= MAX_HISTORY {
            self.history.remove(1);
        }
        self.history.push(attempt);
    }

    fn interrupt(&mut self) {
        if let Some(Lease { taken, .. }) = self.lease {
            let (number, error) = (self.attempts, Some(FailureClass::Interrupted));
            let attempt = Attempt { number, at: taken, millis: 0, status: None, error };
            self.end_attempt(attempt, self.state);
        }
    }

    fn unclaim(&mut self) {
        self.lease = None;
        self.attempts = self.attempts.saturating_sub(1);
    }
}
