//! Judges a run by what the applications saw.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use pokea_delivery::pace;
use pokea_inbox::{Time, config::Destination};
use pokea_operator::Status;

use super::cloud::{Cloud, QUICK};
use crate::lock;

/// Lambda drops a message whose chain is about this long.
const LOOP: u32 = 16;
/// In milliseconds, for nine in ten of the quick destination's events.
const QUICK_DELAY: i64 = 100;
/// In milliseconds. The audit adds three intervals of the `rate`, and more after a crash.
const NEW_EVENT_DELAY: i64 = 30_000;
const CRASH_DELAY: i64 = 180_000;

/// What must hold in every scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// No application gets more than its `rate` and `concurrency` allow.
    Limits,
    /// The other destinations do not delay the quick one.
    Isolation,
    /// A backlog does not keep new events waiting, unless those alone are too many.
    NoStarvation,
    /// No chain of invocations is long enough for Lambda to take it for a loop.
    NoLoop,
}

/// One request, in milliseconds from the resume.
#[derive(Clone, Copy)]
pub struct Visit {
    pub event: usize,
    pub start: i64,
    pub end: i64,
    pub outcome: pace::Outcome,
}

#[derive(Default)]
pub struct Log {
    pub began: Time,
    /// Each event's destination and arrival, by its id.
    events: Vec<(String, Time)>,
    pub visits: Vec<Visit>,
    pub invocations: Vec<(Time, Option<Time>)>,
    longest_chain: u32,
    /// The workers' calls to the table.
    pub reads: usize,
    pub writes: usize,
}

impl Log {
    /// Returns the event's id.
    pub fn arrives(&mut self, to: &str, now: Time) -> usize {
        self.events.push((to.to_owned(), now));
        self.events.len() - 1
    }

    /// Returns the invocation's number.
    pub fn invokes(&mut self, chain: u32, now: Time) -> usize {
        self.longest_chain = self.longest_chain.max(chain);
        self.invocations.push((now, None));
        self.invocations.len() - 1
    }

    fn visits_to(&self, name: &str) -> Vec<Visit> {
        self.visits.iter().filter(|visit| self.events[visit.event].0 == name).copied().collect()
    }

    /// How long each event that came after the resume waited for its first request, shortest first.
    fn delays(&self, name: &str, now: Time) -> Vec<i64> {
        let firsts: BTreeMap<_, _> =
            self.visits.iter().rev().map(|it| (it.event, it.start)).collect();
        let is_new = |(_, (to, at)): &(usize, &(String, Time))| to == name && *at >= self.began;
        let delay = |(id, (_, at)): (usize, &(String, Time))| {
            firsts.get(&id).map_or(now.0, |start| self.began.0 + start) - at.0
        };
        let mut delays: Vec<_> = self.events.iter().enumerate().filter(is_new).map(delay).collect();
        delays.sort_unstable();
        delays
    }
}

/// A run's result. The figures are those of the first destination under test.
pub struct Outcome {
    /// The invariants that did not hold.
    pub violations: Vec<Invariant>,
    /// What `pokea status` says at the end.
    pub status: Status,
    /// The median wait of the quick destination's events, in milliseconds.
    pub quick_delay: i64,
    /// The time for which workers were billed.
    pub lambda_time: Duration,
    /// The workers' reads of the table.
    pub reads: usize,
    /// The items that workers wrote.
    pub writes: usize,
    /// Requests to all destinations, the quick one included.
    pub all_requests: usize,
    visits: Vec<Visit>,
}

impl Outcome {
    pub(super) fn of(cloud: &Cloud, status: Status) -> Self {
        let (log, now, scenario) = (lock(&cloud.log), cloud.truth.now(), &cloud.scenario);
        let destination = &cloud.truth.config.destinations[&cloud.names[0]];
        let quick = log.delays(QUICK, now);

        let interval = destination.rate.map_or(0, |rate| rate.interval().as_millis() as i64);
        let patience = NEW_EVENT_DELAY + 3 * interval + i64::from(scenario.crashes) * CRASH_DELAY;
        // A destination that fails, or cannot take its new events, must keep them waiting.
        let is_fed = |name: &String| {
            let (visits, delays) = (log.visits_to(name), log.delays(name, now));
            visits.iter().any(|visit| visit.outcome == pace::Outcome::Unavailable)
                || (!visits.is_empty() && delays.len() * 3 > visits.len())
                || delays.last().is_none_or(|longest| *longest <= patience)
        };
        let checks = [
            (
                Invariant::Limits,
                cloud.names.iter().all(|it| is_within(&log.visits_to(it), destination)),
            ),
            (Invariant::Isolation, quick[quick.len() * 9 / 10] <= QUICK_DELAY),
            (Invariant::NoStarvation, cloud.names.iter().all(is_fed)),
            (Invariant::NoLoop, log.longest_chain < LOOP),
        ];
        let billed = |(start, end): &(Time, Option<Time>)| end.unwrap_or(now).since(*start);
        Self {
            violations: checks.into_iter().filter(|(_, holds)| !holds).map(|it| it.0).collect(),
            status,
            quick_delay: quick[quick.len() / 2],
            lambda_time: log.invocations.iter().map(billed).sum(),
            reads: log.reads,
            writes: log.writes,
            all_requests: log.visits.len(),
            visits: log.visits_to(&cloud.names[0]),
        }
    }

    /// The requests that started within these seconds.
    pub fn requests(&self, seconds: Range<i64>) -> usize {
        self.visits.iter().filter(|visit| seconds.contains(&(visit.start / 1000))).count()
    }

    /// Successes a second, within these seconds.
    pub fn rate(&self, seconds: Range<i64>) -> f64 {
        let counts = |visit: &&Visit| {
            visit.outcome == pace::Outcome::Success && seconds.contains(&(visit.end / 1000))
        };
        self.visits.iter().filter(counts).count() as f64 / (seconds.end - seconds.start) as f64
    }

    /// The share of requests that did not succeed.
    pub fn failed_share(&self) -> f64 {
        let failed = self.visits.iter().filter(|visit| visit.outcome != pace::Outcome::Success);
        failed.count() as f64 / self.visits.len() as f64
    }

    /// The most requests that started in any second.
    pub fn peak_rate(&self) -> usize {
        most_within(&self.visits, 1000)
    }

    /// The most requests that were ever in flight.
    pub fn peak_concurrency(&self) -> usize {
        most_at_once(&self.visits)
    }
}

/// A rate's spacing may be out by one request, and by one in a hundred.
fn is_within(visits: &[Visit], destination: &Destination) -> bool {
    let keeps_rate = destination.rate.is_none_or(|rate| {
        let span = rate.interval().max(Duration::from_secs(1));
        let allowed = span.div_duration_f64(rate.interval()) * 1.01;
        let slack = usize::from(rate.interval() < span);
        most_within(visits, span.as_millis() as i64) <= allowed as usize + slack
    });
    keeps_rate && destination.concurrency.is_none_or(|most| most_at_once(visits) <= most as usize)
}

fn most_within(visits: &[Visit], millis: i64) -> usize {
    let from = |(index, first): (usize, &Visit)| {
        visits.partition_point(|visit| visit.start < first.start + millis) - index
    };
    visits.iter().enumerate().map(from).max().unwrap_or_default()
}

fn most_at_once(visits: &[Visit]) -> usize {
    let mut ends: Vec<_> = visits.iter().map(|visit| visit.end).collect();
    ends.sort_unstable();
    let in_flight = |(index, visit): (usize, &Visit)| {
        (index + 1).saturating_sub(ends.partition_point(|end| *end <= visit.start))
    };
    visits.iter().enumerate().map(in_flight).max().unwrap_or_default()
}
