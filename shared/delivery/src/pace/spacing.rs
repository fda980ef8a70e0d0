//! Spaces starts evenly, by the generic cell rate algorithm.

use std::time::Duration;

use pokea_inbox::Time;

/// A start that is this late does not delay the next, or coarse timers would lower a high rate.
const TOLERANCE: Duration = Duration::from_millis(10);

/// When the next start may be. No span of time holds more starts than fit into that span plus
/// 10 ms, so a quiet spell saves up no burst.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spacing {
    /// Since the Unix epoch. [`Time`] is too coarse for a thousand starts a second.
    next: Duration,
}

impl Spacing {
    /// Allows the first start at `first`.
    pub fn starting_at(first: Time) -> Self {
        Self { next: first.since(Time(0)) }
    }

    /// The earliest time for the next start, after `ahead` others that are `interval` apart.
    pub fn next(&self, ahead: u32, interval: Duration, now: Time) -> Time {
        Time(0) + (self.slot(now) + interval * ahead + Duration::from_nanos(999_999))
    }

    /// Counts a start, which the next may follow after `interval`.
    pub fn start(&mut self, interval: Duration, now: Time) {
        // Timers are precise enough for a long interval, so it needs no tolerance.
        let slot = if interval > TOLERANCE * 10 { now.since(Time(0)) } else { self.slot(now) };
        self.next = slot + interval;
    }

    fn slot(&self, now: Time) -> Duration {
        self.next.max((now - TOLERANCE).since(Time(0)))
    }
}
