//! The limiter alone, with an endless backlog, against modelled applications.

use std::{collections::BTreeMap, time::Duration};

use pokea_delivery::pace::{Limiter, Limits, MAX_IN_FLIGHT, Outcome, Start, Ticket};
use pokea_inbox::Time;
use pokea_testkit::applications::{Application, queueing, refusing, tenfold, windowed};

const NO_LIMITS: Limits =
    Limits { interval: None, concurrency: None, timeout: Duration::from_secs(15) };
const A_SECOND: Option<Duration> = Some(Duration::from_secs(1));
/// Milliseconds to read an event and claim its delivery.
const PREPARATION: std::ops::Range<i64> = 5..40;

#[derive(Default)]
struct Run {
    starts: Vec<i64>,
    ends: Vec<(i64, Outcome)>,
    most_in_flight: u32,
}

impl Run {
    fn of(limits: Limits, seconds: i64, mut application: impl Application) -> Self {
        let mut limiter = Limiter::new(limits, None, Time(0), Time(0));
        let (mut run, mut dice) = (Self::default(), fastrand::Rng::with_seed(1));
        let mut ready_at = Vec::new();
        let mut in_flight = BTreeMap::<(i64, usize), (Ticket, Outcome)>::new();
        for now in 0..seconds * 1000 {
            while let Some(first) = in_flight.first_entry().filter(|first| first.key().0 <= now) {
                let (ticket, outcome) = first.remove();
                limiter.end(ticket, outcome, Time(now));
                run.ends.push((now, outcome));
            }
            while limiter.admits(ready_at.len() as u32, Time(now)) == Start::Now {
                ready_at.push(now + dice.i64(PREPARATION));
            }
            while let Some(ready) = ready_at.iter().position(|at| *at <= now)
                && let Ok(ticket) = limiter.start(Time(now))
            {
                ready_at.swap_remove(ready);
                let timeout = now + limits.timeout.as_millis() as i64;
                let (end, outcome) = match application(now) {
                    (end, _) if end > timeout => (timeout, Outcome::TimedOut),
                    answer => answer,
                };
                in_flight.insert((end, run.starts.len()), (ticket, outcome));
                run.starts.push(now);
                run.most_in_flight = run.most_in_flight.max(in_flight.len() as u32);
            }
        }
        run
    }

    /// Successes a second, within these seconds.
    fn rate(&self, seconds: std::ops::Range<i64>) -> f64 {
        let counts = |(at, outcome): &&(i64, Outcome)| {
            *outcome == Outcome::Success && seconds.contains(&(at / 1000))
        };
        self.ends.iter().filter(counts).count() as f64 / (seconds.end - seconds.start) as f64
    }

    fn failed_share(&self) -> f64 {
        let failed = self.ends.iter().filter(|(_, outcome)| *outcome != Outcome::Success);
        failed.count() as f64 / self.ends.len() as f64
    }

    fn most_starts_within(&self, millis: i64) -> usize {
        let from = |(index, at)| self.starts.partition_point(|later| *later < at + millis) - index;
        self.starts.iter().enumerate().map(from).max().unwrap()
    }

    #[track_caller]
    fn assert(&self, seconds: std::ops::Range<i64>, least_rate: f64, most_failed: f64) {
        let (rate, failed) = (self.rate(seconds), self.failed_share());
        println!("{rate:.1} a second, {:.1}% failed", failed * 100.0);
        assert!(rate >= least_rate && failed <= most_failed);
    }
}

#[test]
fn a_set_rate_is_kept_and_used() {
    for (count, latency) in [(5, 1), (5, 10_000), (50, 100), (2000, 20)] {
        let limits = Limits { interval: Some(Duration::from_secs(1) / count), ..NO_LIMITS };
        let run = Run::of(limits, 30, |now| (now + latency, Outcome::Success));
        assert!(run.most_starts_within(1000) <= (count + count.div_ceil(100)) as usize);
        run.assert(11..30, 0.97 * f64::from(count), 0.0);
    }
}

#[test]
fn a_rate_of_one_a_minute_is_kept() {
    let limits = Limits { interval: Some(Duration::from_mins(1)), ..NO_LIMITS };
    let run = Run::of(limits, 600, |now| (now + 50, Outcome::Success));
    assert_eq!((run.starts.len(), run.most_starts_within(60_000)), (10, 1));
}

#[test]
fn a_set_concurrency_is_kept_and_used() {
    let limits = Limits { concurrency: Some(10), ..NO_LIMITS };
    for latency in [50, 100, 600, 5000] {
        let run = Run::of(limits, 60, |now| (now + latency, Outcome::Success));
        assert_eq!(run.most_in_flight, 10);
        run.assert(0..60, 0.9 * 10_000.0 / latency as f64, 0.0);
    }
    Run::of(limits, 60, queueing(|_| 1000, tenfold())).assert(0..60, 0.9 * 10.0 / 0.55, 0.0);
}

#[test]
fn refusals_lower_even_a_set_concurrency() {
    let limits = Limits { concurrency: Some(50), ..NO_LIMITS };
    let run = Run::of(limits, 60, refusing(|_| 10, 100, Outcome::Throttled(None)));
    run.assert(0..60, 80.0, 0.02);
}

#[test]
fn it_finds_the_capacity_of_an_application_that_refuses_the_rest() {
    for refusal in [Outcome::Throttled(None), Outcome::Throttled(A_SECOND), Outcome::Unavailable] {
        for capacity in [|_| 1, |_| 10, |_| 100] as [fn(i64) -> usize; 3] {
            let run = Run::of(NO_LIMITS, 60, refusing(capacity, 100, refusal));
            let most_failed = if capacity(0) == 1 { 0.1 } else { 0.03 };
            run.assert(0..60, 7.5 * capacity(0) as f64, most_failed);
        }
    }
}

#[test]
fn it_finds_the_rate_of_an_application_that_counts_requests() {
    Run::of(NO_LIMITS, 120, windowed(5, 1000, 2, A_SECOND)).assert(0..120, 4.0, 0.05);
    Run::of(NO_LIMITS, 120, windowed(5, 1000, 2, None)).assert(0..120, 4.0, 0.15);
    Run::of(NO_LIMITS, 120, windowed(100, 1000, 100, A_SECOND)).assert(0..120, 70.0, 0.05);
    Run::of(NO_LIMITS, 120, windowed(100, 1000, 100, None)).assert(0..120, 70.0, 0.05);
    let a_minute = Some(Duration::from_mins(1));
    Run::of(NO_LIMITS, 1800, windowed(1, 60_000, 50, a_minute)).assert(0..1800, 0.8 / 60.0, 0.3);
}

#[test]
fn it_keeps_workers_behind_a_queue_busy_without_timeouts() {
    Run::of(NO_LIMITS, 40, queueing(|_| 10, |_| 1000)).assert(0..40, 8.5, 0.0);
    for (workers, latency) in [((|_| 1) as fn(i64) -> usize, 1000), (|_| 10, 5000), (|_| 50, 100)] {
        let run = Run::of(NO_LIMITS, 600, queueing(workers, |_| latency));
        run.assert(0..600, 900.0 * workers(0) as f64 / latency as f64, 0.0);
        assert!(run.most_in_flight <= 5 + 3 * workers(0) as u32);
    }
}

#[test]
fn it_gets_out_of_timeouts_that_its_own_load_causes() {
    Run::of(NO_LIMITS, 1800, queueing(|_| 1, |_| 10_000)).assert(0..1800, 0.06, 0.3);
    Run::of(NO_LIMITS, 1800, queueing(|_| 10, |_| 10_000)).assert(0..1800, 0.7, 0.15);
}

#[test]
fn it_follows_a_capacity_that_halves_and_comes_back() {
    let capacity = |now| if (60_000..120_000).contains(&now) { 10 } else { 20 };
    let refused = Run::of(NO_LIMITS, 180, refusing(capacity, 100, Outcome::Throttled(None)));
    for run in [refused, Run::of(NO_LIMITS, 180, queueing(capacity, |_| 100))] {
        run.assert(60..120, 85.0, 0.01);
        run.assert(125..180, 170.0, 0.01);
    }
}

#[test]
fn latency_that_varies_tenfold_by_event_is_not_taken_for_queueing() {
    let most = f64::from(MAX_IN_FLIGHT) / 0.55;
    Run::of(NO_LIMITS, 120, queueing(|_| 1000, tenfold())).assert(60..120, 0.8 * most, 0.0);
    Run::of(NO_LIMITS, 120, queueing(|_| 20, tenfold())).assert(0..120, 0.8 * 20.0 / 0.55, 0.0);
}

#[test]
fn it_follows_an_application_that_is_cold_at_first_or_slower_for_good() {
    let cold = |now| if now < 5000 { 3000 } else { 100 };
    Run::of(NO_LIMITS, 30, queueing(|_| 20, cold)).assert(10..30, 180.0, 0.0);
    let slower = |now| if now < 20_000 { 100 } else { 500 };
    Run::of(NO_LIMITS, 60, queueing(|_| 50, slower)).assert(30..60, 90.0, 0.0);
}

#[test]
fn events_that_always_fail_or_hang_do_not_slow_the_others() {
    for (latency, outcome) in
        [(5, Outcome::Failed), (5, Outcome::Unavailable), (i64::MAX / 2, Outcome::TimedOut)]
    {
        let (mut dice, mut healthy) = (fastrand::Rng::with_seed(3), queueing(|_| 10, |_| 100));
        let application =
            |now| if dice.u8(..50) == 0 { (now + latency, outcome) } else { healthy(now) };
        Run::of(NO_LIMITS, 120, application).assert(0..120, 60.0, 0.03);
    }
}

#[test]
fn one_stray_refusal_is_soon_forgotten() {
    let mut requests = 0;
    let application = |now| {
        requests += 1;
        (now + 20, if requests == 6 { Outcome::Throttled(A_SECOND) } else { Outcome::Success })
    };
    Run::of(NO_LIMITS, 40, application).assert(30..40, 2000.0, 0.01);
}

#[test]
fn a_slow_application_with_room_reaches_the_highest_limit_in_three_rounds() {
    let run = Run::of(NO_LIMITS, 35, |now| (now + 10_000, Outcome::Success));
    assert_eq!(run.most_in_flight, MAX_IN_FLIGHT);
    // The step too far costs one round of timeouts, and the limit then settles.
    Run::of(NO_LIMITS, 1800, queueing(|_| 20, |_| 10_000)).assert(0..1800, 1.4, 0.15);
}
