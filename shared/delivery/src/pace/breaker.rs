//! The circuit breaker: tells an outage of a destination from a run of events that it cannot take.

use std::{collections::BTreeSet, time::Duration};

use pokea_inbox::{Time, status::Health};

/// This many events that fail for the first time, with no success between, open the breaker.
const FIRST_FAILURES: u32 = 5;
/// An event that has failed before may be at fault itself, so this many count as one.
const RETRIES_FOR_ONE: u32 = 10;
/// Each false alarm doubles the failures needed to open the breaker, up to this many times.
const MAX_DOUBLINGS: u32 = 6;
/// If the first probe succeeds within this time, the events were at fault, not the destination.
const FALSE_ALARM: Duration = Duration::from_secs(2);
const SHORTEST_PROBE_GAP: Duration = Duration::from_secs(1);
const LONGEST_PROBE_GAP: Duration = Duration::from_secs(6);

/// What an attempt says about its destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence<'a> {
    /// The destination took an event.
    Success,
    /// The destination failed, or did not answer.
    Failure {
        /// Identifies the event.
        event: &'a str,
        /// No earlier attempt of this delivery has failed.
        is_first: bool,
        /// No answer came in time.
        timed_out: bool,
    },
    /// No attempt can be made, because a key is missing.
    NoKey,
}

/// What a piece of evidence has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Only probes are sent from now on, or the destination fails in another way than before.
    Opened(Health),
    /// A probe has succeeded.
    Closed {
        /// The destination really was down, so deliveries that failed meanwhile are retried early.
        after_outage: bool,
    },
}

/// One destination's breaker, as one worker or dispatcher sees it.
#[derive(Clone, Debug, Default)]
pub struct Breaker {
    open: Option<Open>,
    first_failures: u32,
    failed_again: BTreeSet<String>,
    /// Some failure of the streak was not a timeout.
    has_answered: bool,
    false_alarms: u32,
}

#[derive(Clone, Copy, Debug)]
struct Open {
    health: Health,
    since: Time,
    next_probe: Time,
    has_failed_a_probe: bool,
}

impl Breaker {
    /// A closed breaker, after this many first failures in a row.
    pub fn after(first_failures: u32) -> Self {
        Self { first_failures, has_answered: first_failures > 0, ..Self::default() }
    }

    /// How many events in a row have failed for the first time.
    pub fn first_failures(&self) -> u32 {
        self.first_failures
    }

    /// When the next probe may start, if the breaker is open.
    pub fn next_probe(&self) -> Option<Time> {
        self.open.map(|open| open.next_probe)
    }

    /// Adopts the health that the destination's status records, which has held since `since`.
    pub fn follow(&mut self, health: Health, since: Time) {
        match (health, self.open) {
            (Health::Healthy, None) | (Health::Failing | Health::TimingOut, Some(_)) => {}
            (Health::Healthy, Some(_)) => self.reset(),
            (Health::Failing | Health::TimingOut, None) => self.open_at(health, since),
        }
    }

    /// Takes the evidence of an attempt that began at `started`.
    pub fn observe(&mut self, evidence: Evidence<'_>, started: Time, now: Time) -> Option<Change> {
        let Some(open) = &mut self.open else { return self.count(evidence, now) };
        // An attempt that started before the breaker opened is no probe.
        if started < open.since {
            return None;
        }
        let health = match evidence {
            Evidence::Success => {
                let after_outage = open.has_failed_a_probe || now.since(open.since) > FALSE_ALARM;
                self.false_alarms = if after_outage { 0 } else { self.false_alarms + 1 };
                self.reset();
                return Some(Change::Closed { after_outage });
            }
            Evidence::Failure { timed_out: true, .. } => Health::TimingOut,
            Evidence::Failure { .. } | Evidence::NoKey => Health::Failing,
        };
        let gap = (now.since(open.since) / 4).clamp(SHORTEST_PROBE_GAP, LONGEST_PROBE_GAP);
        (open.next_probe, open.has_failed_a_probe) = (now + gap, true);
        (std::mem::replace(&mut open.health, health) != health).then_some(Change::Opened(health))
    }

    fn count(&mut self, evidence: Evidence<'_>, now: Time) -> Option<Change> {
        match evidence {
            Evidence::Success => {
                self.reset();
                return None;
            }
            Evidence::NoKey => self.has_answered = true,
            Evidence::Failure { event, is_first, timed_out } => {
                self.has_answered |= !timed_out;
                if is_first {
                    self.first_failures += 1;
                } else {
                    self.failed_again.insert(event.to_owned());
                }
                let weight = self.first_failures + self.failed_again.len() as u32 / RETRIES_FOR_ONE;
                if weight < FIRST_FAILURES << self.false_alarms.min(MAX_DOUBLINGS) {
                    return None;
                }
            }
        }
        let health = if self.has_answered { Health::Failing } else { Health::TimingOut };
        self.open_at(health, now);
        Some(Change::Opened(health))
    }

    fn open_at(&mut self, health: Health, since: Time) {
        self.open = Some(Open { health, since, next_probe: since, has_failed_a_probe: false });
    }

    fn reset(&mut self) {
        *self = Self { false_alarms: self.false_alarms, ..Self::default() };
    }
}
