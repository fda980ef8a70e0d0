//! Tells from latency whether requests are queueing at a destination.
//!
//! A round is a group of requests that started one after another under one limit. Grouping by
//! start, and not by end, keeps the quick requests from hiding the slow requests.

use std::time::Duration;

use pokea_inbox::Time;

use super::Outcome;

/// Below this, a difference in latency is the network's or our own.
const NOISE: Duration = Duration::from_millis(25);
/// Fewer requests than this say little where latency varies from event to event.
const SMALLEST_SAMPLE: u32 = 8;
/// A round of requests this slow takes no more members once one of them has ended.
const SLOW: Duration = Duration::from_secs(2);
/// A round does not wait for a request that takes this many times as long as the others.
const HANGS: u32 = 15;

/// What a round says of the limit that it ran under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trend {
    Flat,
    Rising,
    Queueing,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub number: u32,
    size: u32,
    started: u32,
    ended: u32,
    timeouts: u32,
    successes: u32,
    /// The sum of the successes' latencies.
    total: Duration,
    quickest: Option<Duration>,
    last_start: Time,
}

impl Round {
    pub fn new(number: u32, limit: u32) -> Self {
        Self { number, size: limit.max(SMALLEST_SAMPLE.min(2 * limit)), ..Self::default() }
    }

    /// The round's number, if it has room for another request.
    pub fn join(&mut self, now: Time) -> Option<u32> {
        (self.started < self.size).then(|| {
            (self.started, self.last_start) = (self.started + 1, now);
            self.number
        })
    }

    pub fn end(&mut self, outcome: Outcome, latency: Duration) {
        self.ended += 1;
        self.timeouts += u32::from(outcome == Outcome::TimedOut);
        if outcome == Outcome::Success {
            self.successes += 1;
            self.total += latency;
            self.quickest = Some(self.quickest.map_or(latency, |quickest| quickest.min(latency)));
        }
        if latency >= SLOW {
            self.size = self.started;
        }
    }

    /// Whether all its members have ended, but for the last eighth and those that hang.
    pub fn is_over(&self, now: Time) -> bool {
        let rest_hangs = |mean| now.since(self.last_start) > mean * HANGS + NOISE;
        self.ended >= self.size - self.size / 8
            || (self.started == self.size && self.mean().is_some_and(rest_hangs))
    }

    /// How many requests were answered, if more timed out than a few bad events would explain, or if
    /// even the successes came close to the timeout.
    pub fn overload(&self, timeout: Duration) -> Option<u32> {
        let is_close = self.timeouts > 0 && self.mean().is_some_and(|mean| mean * 3 > timeout);
        (is_close || self.timeouts * 4 > self.ended).then_some(self.ended - self.timeouts)
    }

    /// Whether the round's requests are slow even without queueing. In a queue, the first request
    /// would be much quicker than the mean.
    pub fn is_evenly_slow(&self) -> bool {
        self.quickest
            .is_some_and(|quickest| quickest >= SLOW && self.mean() <= Some(quickest * 4 / 3))
    }

    pub fn mean(&self) -> Option<Duration> {
        self.total.checked_div(self.successes)
    }
}

/// The latency that the destination has when nothing queues.
#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    pub latency: Option<Duration>,
    /// The mean of the last round, if that was taken for queueing.
    suspected: Option<Duration>,
}

impl Baseline {
    pub fn new(latency: Option<Duration>) -> Self {
        Self { latency, suspected: None }
    }

    /// Judges a round's mean. The caller halves its limit after [`Trend::Queueing`].
    pub fn judge(&mut self, mean: Duration, timeout: Duration) -> Trend {
        // If half the load is no quicker, the destination has become slower for its own reasons.
        let is_not_ours = self.suspected.take().is_some_and(|before| mean > before * 7 / 8);
        let base = self.latency.filter(|_| !is_not_ours).map_or(mean, |known| known.min(mean));
        self.latency = Some(base);
        if mean > (base * 2).min((base + timeout) / 2) + NOISE {
            self.suspected = Some(mean);
            Trend::Queueing
        } else if mean > base * 5 / 4 + NOISE {
            Trend::Rising
        } else {
            Trend::Flat
        }
    }
}
