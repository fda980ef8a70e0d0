//! The delivery's state machine, alone.

use std::panic::catch_unwind;

use pokea_inbox::{
    Time,
    record::{Attempt, Delivery, FailureClass, Lease, Phase, Transition, Wait},
};

const NOW: Time = Time(1);

fn attempt(error: Option<FailureClass>) -> Attempt {
    Attempt { number: 1, at: NOW, millis: 1, status: None, error }
}

/// Each transition, with the phase that it leads to; `None` if it leaves the phase as it is.
fn transitions() -> Vec<(Transition, Option<Phase>)> {
    let failed = attempt(Some(FailureClass::Timeout));
    vec![
        (Transition::Claim(Lease { owner: 7, taken: NOW, until: NOW }), Some(Phase::Leased)),
        (Transition::Wait(Wait::Paused), None),
        (Transition::GiveUp, Some(Phase::Dead)),
        (Transition::Succeed(attempt(None)), Some(Phase::Done)),
        (Transition::Retry(failed.clone(), NOW), Some(Phase::Queued)),
        (Transition::Fail(failed), Some(Phase::Dead)),
        (Transition::Interrupt, Some(Phase::Queued)),
        (Transition::Unclaim, Some(Phase::Queued)),
        (Transition::Postpone(Wait::BusyEntity, NOW), Some(Phase::Queued)),
        (Transition::Defer(NOW), Some(Phase::Queued)),
        (Transition::Supersede(None), Some(Phase::Superseded)),
        (Transition::Hasten { replay: 1, now: NOW }, None),
        (Transition::Restart { replay: 1, now: NOW, new_key: false }, Some(Phase::Queued)),
        (Transition::Release(NOW), Some(Phase::Queued)),
        (Transition::Dismiss, Some(Phase::Dismissed)),
        (Transition::Cancel, Some(Phase::Cancelled)),
    ]
}

/// Every delivery that up to five transitions lead to.
fn reachable() -> Vec<Delivery> {
    let mut all = vec![Delivery::new(None, NOW)];
    for _ in 0..5 {
        for before in all.clone() {
            for (transition, _) in transitions().into_iter().filter(|(it, _)| before.allows(it)) {
                let mut after = before.clone();
                after.apply(transition);
                if !all.contains(&after) {
                    all.push(after);
                }
            }
        }
    }
    all
}

#[test]
fn each_transition_leads_where_the_diagram_says_and_only_an_open_delivery_waits_or_is_leased() {
    for before in reachable() {
        assert!(before.is_open() || (before.lease, before.wait) == (None, None), "{before:?}");
        for (transition, phase) in transitions().into_iter().filter(|(it, _)| before.allows(it)) {
            let mut after = before.clone();
            after.apply(transition);
            assert_eq!(after.phase(), phase.unwrap_or(before.phase()), "{before:?}");
        }
    }
}

#[test]
fn only_an_erasure_leaves_no_way_out() {
    for delivery in reachable() {
        let mut exits = transitions().into_iter().filter(|(it, _)| *it != Transition::Cancel);
        let has_exit = exits.any(|(transition, to)| to.is_some() && delivery.allows(&transition));
        assert_eq!(has_exit, delivery.phase() != Phase::Cancelled, "{delivery:?}");
    }
}

#[test]
fn an_attempt_cannot_end_without_its_lease() {
    let succeed = || Delivery::new(None, NOW).apply(Transition::Succeed(attempt(None)));
    assert!(catch_unwind(succeed).is_err());
}

#[test]
fn a_class_is_stored_under_the_name_that_the_docs_give() {
    let reconcile = FailureClass::Reconcile(FailureClass::NotJson.into());
    let other = FailureClass::Other("no_amount".into());
    for (class, name) in [
        (FailureClass::Timeout, "timeout"),
        (reconcile, "reconcile_not_json"),
        (other, "no_amount"),
    ] {
        assert_eq!(serde_json::to_value(&class).unwrap(), name);
        assert_eq!(FailureClass::from(name), class);
    }
}
