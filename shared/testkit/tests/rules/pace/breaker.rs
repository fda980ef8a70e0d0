//! The circuit breaker alone.

use pokea_delivery::pace::{Breaker, Change, Evidence};
use pokea_inbox::{Time, status::Health};

fn first(event: &str) -> Evidence<'_> {
    Evidence::Failure { event, is_first: true, timed_out: false }
}

fn again(event: &str) -> Evidence<'_> {
    Evidence::Failure { event, is_first: false, timed_out: false }
}

/// Fails one new event after another, and says how many it took to open the breaker.
fn failures_to_open(breaker: &mut Breaker, failure: fn(&str) -> Evidence<'_>, now: Time) -> usize {
    (1..).find(|n| breaker.observe(failure(&n.to_string()), now, now).is_some()).unwrap()
}

#[test]
fn five_new_events_open_it_or_fifty_that_have_failed_before() {
    assert_eq!(failures_to_open(&mut Breaker::default(), first, Time(0)), 5);
    assert_eq!(failures_to_open(&mut Breaker::default(), again, Time(0)), 50);
    assert_eq!(failures_to_open(&mut Breaker::after(3), first, Time(0)), 2);
}

#[test]
fn a_few_events_never_open_it_however_often_they_fail() {
    let (mut breaker, now) = (Breaker::default(), Time(0));
    for round in 0..200 {
        for event in ["a", "b", "c", "d"] {
            let failure = Evidence::Failure { event, is_first: round == 0, timed_out: true };
            assert_eq!(breaker.observe(failure, now, now), None);
        }
    }
}

#[test]
fn a_success_ends_the_streak() {
    let (mut breaker, now) = (Breaker::after(4), Time(0));
    assert_eq!(breaker.observe(Evidence::Success, now, now), None);
    assert_eq!(failures_to_open(&mut breaker, first, now), 5);
}

#[test]
fn it_says_whether_the_destination_times_out_or_fails() {
    let (mut breaker, now) = (Breaker::default(), Time(0));
    let timeout = Evidence::Failure { event: "", is_first: true, timed_out: true };
    let changes: Vec<_> = (0..6).filter_map(|_| breaker.observe(timeout, now, now)).collect();
    assert_eq!(changes, [Change::Opened(Health::TimingOut)]);
    assert_eq!(breaker.observe(first("a"), now, now), Some(Change::Opened(Health::Failing)));
    let without_key = Breaker::default().observe(Evidence::NoKey, now, now);
    assert_eq!(without_key, Some(Change::Opened(Health::Failing)));
}

#[test]
fn probes_slow_down_to_ten_a_minute_and_the_first_success_ends_the_outage() {
    let mut breaker = Breaker::default();
    breaker.follow(Health::Failing, Time(0));
    let mut probes = Vec::new();
    while let Some(now) = breaker.next_probe().filter(|at| at.0 < 120_000) {
        probes.push(now.0);
        assert_eq!(breaker.observe(first("a"), now, now), None);
    }
    assert_eq!(probes[..3], [0, 1000, 2000]);
    assert_eq!(probes.iter().filter(|at| **at >= 60_000).count(), 10);
    let closed = breaker.observe(Evidence::Success, Time(120_000), Time(120_000));
    assert_eq!((closed, breaker.next_probe()), (Some(Change::Closed { after_outage: true }), None));
}

#[test]
fn an_attempt_from_before_the_opening_does_not_close_it() {
    let mut breaker = Breaker::default();
    failures_to_open(&mut breaker, first, Time(1000));
    assert_eq!(breaker.observe(Evidence::Success, Time(900), Time(1100)), None);
}

#[test]
fn each_false_alarm_doubles_its_patience_with_a_run_of_bad_events() {
    let (mut breaker, now) = (Breaker::default(), Time(0));
    for expected in [5, 10, 20, 40, 80, 160, 320, 320] {
        assert_eq!(failures_to_open(&mut breaker, first, now), expected);
        let closed = breaker.observe(Evidence::Success, now, now);
        assert_eq!(closed, Some(Change::Closed { after_outage: false }));
    }
}
