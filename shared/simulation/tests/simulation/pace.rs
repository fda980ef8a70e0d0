//! The pace of deliveries under Lambda's constraints. All times are simulated.

use pokea_delivery::pace::Outcome::Success;
use pokea_inbox::dispatcher::Reason;
use pokea_simulation::pace::{Bug, Invariant, Outcome, Scenario, scenarios::*};

#[track_caller]
fn sound(scenario: Scenario) -> Outcome {
    let outcome = scenario.run(1);
    assert_eq!(outcome.violations, [], "{}", scenario.name);
    outcome
}

#[track_caller]
fn at_least(figure: f64, least: f64) {
    assert!(figure >= least, "{figure} is under {least}");
}

#[test]
fn a_healthy_destination_costs_one_read_and_two_writes_for_each_event() {
    let outcome = sound(Scenario { workers: 5, ..HEALTHY });
    // Each worker also reads the statuses once a second, and the last events are under way.
    assert!(outcome.reads <= outcome.all_requests + 5 * 31 + 5, "{}", outcome.reads);
    assert!(outcome.writes <= 2 * outcome.all_requests + 5, "{}", outcome.writes);
    assert_eq!(outcome.status.destinations["app0"].pace.reason, None);
}

#[test]
fn a_set_rate_is_kept_and_used_across_hand_overs() {
    let outcome = sound(RATE);
    at_least(outcome.rate(0..200), 4.8);
    let pace = outcome.status.destinations["app0"].pace;
    assert_eq!((pace.reason, pace.per_second.map(f64::round)), (Some(Reason::Rate), Some(5.0)));
    assert!(pace.seconds_left.unwrap().abs_diff(pace.due / 5) <= 3, "{pace:?}");

    let outcome = sound(ONE_A_MINUTE);
    assert!((19..=20).contains(&outcome.requests(0..1200)));
}

#[test]
fn a_set_concurrency_is_kept_and_used_across_hand_overs() {
    at_least(sound(CONCURRENCY).rate(10..260), 0.85 * 10.0 / 5.5);
    at_least(sound(Scenario { backlog: 1_000, seconds: 9, ..QUICK_CONCURRENCY }).rate(1..9), 90.0);
}

#[test]
fn set_limits_hold_while_workers_crash() {
    for seed in 0..2 {
        for scenario in [Scenario { settings: "rate = '2/s'", backlog: 400, ..RATE }, CONCURRENCY] {
            let outcome = Scenario { crashes: true, ..scenario }.run(seed);
            assert_eq!(outcome.violations, [], "{}, seed {seed}", scenario.name);
            at_least(outcome.rate(0..200), 0.4);
        }
    }
}

#[test]
fn the_limit_adapts_to_the_application() {
    let outcome = sound(Scenario { backlog: 1_500, seconds: 15, ..REFUSING });
    at_least(outcome.rate(0..15), 70.0);
    at_least(0.05, outcome.failed_share());
    assert_eq!(outcome.status.destinations["app0"].pace.reason, Some(Reason::Throttled));

    at_least(sound(COUNTING).rate(0..100), 3.5);
    at_least(sound(QUEUEING).rate(0..40), 8.0);
}

#[test]
fn an_outage_costs_few_requests_and_the_backlog_follows_the_first_success() {
    let outcome = sound(Scenario { backlog: 1_000, ..OUTAGE });
    assert!(outcome.requests(0..30) < 40, "{}", outcome.requests(0..30));
    assert_eq!(outcome.rate(30..42) * 12.0, 1000.0);
    assert_eq!(outcome.status.total.dead.count, 0);
}

#[test]
fn slow_and_many_destinations_leave_workers_for_the_quick_one() {
    at_least(sound(SLOW).rate(100..200), 9.0);
    at_least(sound(CROWD).rate(0..150), 0.9);
}

#[test]
fn a_backlog_too_large_for_one_dispatcher_is_divided_with_its_limit() {
    let outcome = sound(Scenario {
        settings: "concurrency = 600",
        application: || Box::new(|now| (now + 4000, Success)),
        backlog: 3_000,
        arrivals: None,
        seconds: 20,
        ..HEALTHY
    });
    assert!(outcome.peak_concurrency() > 550, "{}", outcome.peak_concurrency());
}

#[track_caller]
fn assert_caught(bug: Bug, scenario: Scenario, by: Invariant) {
    let violations = Scenario { bug: Some(bug), ..scenario }.run(1).violations;
    assert!(violations.contains(&by), "{violations:?}");
}

#[test]
fn without_the_dispatchers_lease_or_its_count_at_a_hand_over_a_limit_is_exceeded() {
    assert_caught(Bug::DispatcherLease, Scenario { seconds: 70, ..RATE }, Invariant::Limits);
    assert_caught(Bug::HandOver, Scenario { seconds: 80, ..CONCURRENCY }, Invariant::Limits);
}

#[test]
fn without_the_slowdown_or_the_pool_the_quick_destination_waits() {
    assert_caught(Bug::Slowdown, Scenario { seconds: 60, ..SLOW }, Invariant::Isolation);
    assert_caught(Bug::Pool, Scenario { seconds: 60, ..CROWD }, Invariant::Isolation);
}

#[test]
fn without_the_search_for_new_events_they_starve() {
    assert_caught(Bug::NewEvents, Scenario { seconds: 60, ..RATE }, Invariant::NoStarvation);
}

#[test]
fn only_the_count_of_hops_keeps_a_long_backlog_from_looking_like_a_loop() {
    let long = Scenario {
        settings: "concurrency = 1\ntimeout = '60s'",
        application: || Box::new(|now| (now + 700, Success)),
        backlog: 500,
        seconds: 330,
        ..CONCURRENCY
    };
    at_least(sound(long).rate(0..330), 0.85 / 0.7);
    assert_caught(Bug::Hops, long, Invariant::NoLoop);
}
