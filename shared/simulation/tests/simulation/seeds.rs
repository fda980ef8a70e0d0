use pokea_simulation::{Counts, Invariant, Options, Sabotage, Violation, run};

const QUICK: std::ops::Range<u64> = 0..300;

/// What the quick seeds must bring about, or their passing would say little.
const EXERCISED: &str = include_str!("exercised.txt");

#[test]
fn every_invariant_holds_whatever_fails() {
    let mut totals = Counts::new();
    for seed in QUICK {
        let report = run(seed, Options::default());
        assert_eq!(report.violation, None, "see `pokea-simulation trace {seed}`");
        totals.extend(report.counts);
    }
    let missed: Vec<_> = EXERCISED.lines().filter(|what| !totals.contains_key(what)).collect();
    assert!(missed.is_empty(), "no seed reached {missed:?}");
}

#[test]
fn a_seed_does_the_same_on_every_run() {
    let trace = |seed| run(seed, Options { trace: true, sabotage: None });
    for seed in 0..5 {
        let (first, second) = (trace(seed), trace(seed));
        assert!(first.trace.len() > 20);
        assert_eq!(first, second);
        assert_ne!(first.trace, trace(seed + 1).trace);
        assert_eq!(first.counts, run(seed, Options::default()).counts, "tracing changed the run");
    }
}

/// The first quick seed that fails must do so for the right reason, and again in the same way.
#[track_caller]
fn assert_caught(sabotage: Sabotage, by: Invariant) {
    // The state machine's own assertion can stop a sabotaged run before the audit sees the harm.
    let is_audited = |it: &Violation| it.invariant != Invariant::NoPanic;
    let violation = |seed| {
        run(seed, Options { trace: false, sabotage: Some(sabotage) }).violation.filter(is_audited)
    };
    let (seed, caught) =
        { QUICK }.find_map(|seed| Some((seed, violation(seed)?))).expect("a seed fails");
    assert_eq!(caught.invariant, by, "seed {seed}: {caught}");
    assert_eq!(violation(seed), Some(caught));
}

#[test]
fn without_the_sweeper_work_is_left_undone() {
    assert_caught(Sabotage::Sweeper, Invariant::Settles);
}

#[test]
fn without_the_owner_check_a_replaced_worker_commits() {
    assert_caught(Sabotage::OwnerCheck, Invariant::Lease);
}

#[test]
fn without_the_hash_comparison_a_variant_is_answered_and_lost() {
    assert_caught(Sabotage::HashComparison, Invariant::Stored);
}

#[test]
fn without_the_ordering_lock_two_events_of_an_entity_run_at_once() {
    assert_caught(Sabotage::OrderingLock, Invariant::OneAtATime);
}

#[test]
fn without_the_ordering_mark_an_entity_goes_backwards() {
    assert_caught(Sabotage::OrderingMark, Invariant::NeverBackwards);
}

#[test]
fn without_kinds_an_event_is_superseded_by_an_unrelated_one() {
    assert_caught(Sabotage::OrderingKind, Invariant::RightlySuperseded);
}

#[test]
fn with_keys_made_from_the_id_alone_two_events_share_one() {
    assert_caught(Sabotage::KeyOfItsOwn, Invariant::StableKey);
}

#[test]
fn without_its_context_an_event_arrives_incomplete() {
    assert_caught(Sabotage::Context, Invariant::ContextKept);
}

#[test]
fn with_a_gap_between_comparisons_an_event_that_was_given_up_is_lost() {
    assert_caught(Sabotage::CatchUpProgress, Invariant::CaughtUp);
}

#[test]
fn without_its_delay_a_delivery_starts_early() {
    assert_caught(Sabotage::Delay, Invariant::Delayed);
}

#[test]
fn an_event_that_only_waits_must_not_supersede_an_older_one() {
    assert_caught(Sabotage::Burst, Invariant::RightlySuperseded);
}

#[test]
fn without_the_removal_of_its_object_an_event_is_not_erased() {
    assert_caught(Sabotage::Erasure, Invariant::Erased);
}
