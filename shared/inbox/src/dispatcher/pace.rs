//! How fast a destination gets its deliveries, and why, as people see it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::DispatchState;
use crate::{
    Time,
    config::Destination,
    status::{DestinationStatus, Health, SlowdownCause},
};

/// A measurement lasts at least this long, and counts at least this many deliveries.
const SPAN: Duration = Duration::from_secs(5);
const SMALLEST_COUNT: u32 = 3;
/// A dispatcher that is this late has run out of work, or died.
const IDLE_AFTER: Duration = Duration::from_secs(15);

/// Measures successes a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    since: Time,
    count: u32,
    per_second: Option<f64>,
}

impl Throughput {
    /// No measurement yet, with the first one starting now.
    pub fn starting_at(since: Time) -> Self {
        Self { since, ..Self::default() }
    }

    /// Counts the successes since the last call.
    pub fn add(&mut self, successes: u32, now: Time) {
        self.count += successes;
        let span = now.since(self.since);
        let is_enough = self.count >= SMALLEST_COUNT || span >= SPAN * 60;
        if span >= SPAN && is_enough {
            let per_second = Some(f64::from(self.count) / span.as_secs_f64());
            *self = Self { per_second, ..Self::starting_at(now) };
        }
    }
}

/// Why a destination's deliveries are not all sent at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Its circuit breaker is open, so it gets only probes.
    Failing,
    /// It has asked for fewer requests.
    Throttled,
    /// Its `rate` is set.
    Rate,
    /// Its `concurrency` is set.
    Concurrency,
    /// It is slow to answer.
    Slow,
    /// It has a backlog, for which the limit adapts.
    Backlog,
}

/// A destination's present pace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pace {
    /// `None` while its deliveries are sent without waiting.
    pub reason: Option<Reason>,
    /// The most requests at once, if that is known.
    pub limit: Option<u32>,
    /// Successes a second, as measured lately.
    pub per_second: Option<f64>,
    /// How many deliveries are due. Above a thousand it is an estimate.
    pub due: u64,
    /// How long those will take at the present rate.
    pub seconds_left: Option<u64>,
}

impl DispatchState {
    /// Whether dispatchers have been at work lately, or are waiting for the next start.
    pub fn is_active(&self, destination: &Destination, now: Time) -> bool {
        now <= self.updated.max(self.not_before(destination)) + IDLE_AFTER
    }

    /// Sums up the record, for a destination with `due` deliveries waiting.
    pub fn pace(
        &self,
        destination: &Destination,
        status: &DestinationStatus,
        due: u64,
        now: Time,
    ) -> Pace {
        let is_active = self.is_active(destination, now) && status.paused.is_none();
        let slowdown = status.slowdown.filter(|it| is_active || now <= it.until + IDLE_AFTER);
        let reason = match slowdown.map(|it| it.cause) {
            _ if status.health != Health::Healthy => Some(Reason::Failing),
            Some(SlowdownCause::Throttled) => Some(Reason::Throttled),
            _ if destination.rate.is_some() => Some(Reason::Rate),
            _ if destination.concurrency.is_some() => Some(Reason::Concurrency),
            Some(SlowdownCause::Slow) => Some(Reason::Slow),
            None => (is_active && due > 0).then_some(Reason::Backlog),
        };
        let at_work = self.leases.iter().filter(|lease| now <= lease.starts_until);
        let in_use = Some(at_work.map(|lease| lease.limit).sum()).filter(|limit| *limit > 0);
        let limit = match reason {
            None => None,
            Some(Reason::Failing) => Some(1),
            Some(Reason::Rate | Reason::Concurrency) => destination.concurrency,
            Some(Reason::Throttled | Reason::Slow | Reason::Backlog) => {
                in_use.or(self.learned.map(|learned| learned.limit))
            }
        };
        let is_flowing = is_active && reason.is_some_and(|reason| reason != Reason::Failing);
        let per_second = self.throughput.per_second.filter(|_| is_flowing);
        let seconds_left = per_second.filter(|rate| *rate > 0.0 && due > 0);
        let seconds_left = seconds_left.map(|rate| (due as f64 / rate).ceil() as u64);
        Pace { reason, limit, per_second, due, seconds_left }
    }

    /// The sweeper's estimate of a large backlog, less what has been delivered since.
    pub fn estimated_backlog(&self, now: Time) -> u64 {
        let Some((count, at)) = self.backlog else { return 0 };
        let seconds = self.updated.min(now).since(at).as_secs_f64();
        count.saturating_sub((self.throughput.per_second.unwrap_or_default() * seconds) as u64)
    }
}
