use pokea_inbox::{Sweep, Time, record::Attempt};
use serde_json::{Value, json};

use super::*;

const EVENT: About<'_> = About { source: "kyc", id: "evt_1", event_type: "paid" };

fn logged(telemetry: Telemetry<'_>) -> Value {
    serde_json::from_slice(&describe(telemetry).finish("prod", 7)).unwrap()
}

/// The declared metrics, each with its value.
fn metrics(telemetry: Telemetry<'_>) -> Value {
    let line = logged(telemetry);
    let declared = line["_aws"]["CloudWatchMetrics"][0]["Metrics"].as_array().unwrap();
    let names = declared.iter().map(|metric| metric["Name"].as_str().unwrap());
    names.map(|name| (name, line[name].clone())).collect()
}

#[test]
fn one_line_is_both_the_log_and_the_metric() {
    let declaration = json!({ "Namespace": "Pokea", "Dimensions": [["Stack"]], "Metrics": [{ "Name": "Accepted" }] });
    assert_eq!(
        logged(Telemetry::Received { event: EVENT, outcome: Outcome::Accepted }),
        json!({
            "Accepted": 1, "source": "kyc", "id": "evt_1", "type": "paid", "Stack": "prod",
            "_aws": { "Timestamp": 7, "CloudWatchMetrics": [declaration] },
        })
    );
}

#[test]
fn a_line_that_counts_nothing_declares_nothing() {
    assert_eq!(
        logged(Telemetry::Handshake { source: "kyc" }),
        json!({ "Greeted": 1, "source": "kyc" })
    );
}

#[test]
fn refusals_count_by_reason_and_our_own_faults_apart() {
    let refused = |status| Telemetry::Refused { source: None, status, reason: "why" };
    let line = logged(refused(401));
    let dimensions = &line["_aws"]["CloudWatchMetrics"][0]["Dimensions"];
    assert_eq!(*dimensions, json!([["Stack"], ["Stack", "Reason"]]));
    assert_eq!(line["Reason"], "why");
    assert_eq!(metrics(refused(401)), json!({ "Refused": 1 }));
    assert_eq!(metrics(refused(503)), json!({ "Unavailable": 1 }));
}

#[test]
fn a_last_failed_attempt_counts_as_a_failure_and_a_death() {
    let error = Some("status".into());
    let attempt = Attempt { number: 9, at: Time(0), millis: 3, status: Some(500), error };
    let ended = |attempt, state| {
        metrics(Telemetry::Attempted {
            event: EVENT,
            destination: "app",
            attempt,
            state,
            retry_in: None,
        })
    };
    assert_eq!(
        ended(Some(&attempt), DeliveryState::Dead),
        json!({ "AttemptFailed": 1, "Dead": 1 })
    );
    assert_eq!(ended(Some(&attempt), DeliveryState::Retrying), json!({ "AttemptFailed": 1 }));
    assert_eq!(ended(None, DeliveryState::Dead), json!({ "Dead": 1 }));
}

#[test]
fn a_sweep_reports_every_gauge_even_at_zero() {
    assert_eq!(
        metrics(Telemetry::Swept(Sweep { dead: 2, overdue_seconds: 61, ..Sweep::default() })),
        json!({
            "Swept": 1, "OverdueSeconds": 61, "DeadDeliveries": 2, "HeldEvents": 0,
            "FailingDestinations": 0,
        })
    );
}

#[test]
fn outside_text_stays_text_on_one_printable_line() {
    let id = "a\"}\n{\"Dead\":1}\x1b[2J\x7f\u{9b}\u{202e}é😀";
    let telemetry = Telemetry::Unrouted(About { id, ..EVENT });
    let line = describe(telemetry).finish("prod", 7);
    assert!(line.strip_suffix(b"\n").unwrap().iter().all(|byte| (b' '..=b'~').contains(byte)));
    assert_eq!(logged(telemetry)["id"], id);
}
