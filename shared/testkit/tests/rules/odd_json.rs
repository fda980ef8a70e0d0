//! Signed JSON that parsers disagree about: a stray byte, a repeated key, a missing end.

use base64::{Engine, engine::general_purpose::STANDARD};
use pokea_delivery::{Context, Failure, Handler, Handlers, Incoming, async_trait};
use pokea_inbox::record::State;
use pokea_operator::{Filter, formatted};
use serde_json::{Value, json};

use crate::world::*;

/// The text in Latin-1, in which `é` is not valid UTF-8.
fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn an_erasure_finds_a_person_however_odd_the_body() {
    let world = World::new(TO_APP);
    let deep =
        format!(r#"{{"a":{}{},"data":{{"who":"MARKER"}}}}"#, "[".repeat(200), "]".repeat(200));
    let theirs = [
        r#"{"name":"José","data":{"who":"MARKER"}}"#,
        r#"{"data":{"who":"MARKER","who":"other"}}"#,
        r#"{"data":{"who":"other"},"data":{"who":"MARKER"},"data":7}"#,
        r#"{"data":{"who":"MARKER"},"cut":"sho"#,
        "payload=%7B%22data%22%3A%7B%22who%22%3A%22MARKER%22%7D%7D",
        &deep,
    ];
    for (number, body) in theirs.into_iter().enumerate() {
        world.deliver(&world.myaza_raw(&number.to_string(), latin1(body))).await;
    }
    let lookalike = latin1(r#"{"note":"é&data/who=MARKER&"}"#);
    world.deliver(&world.myaza_raw("another's", lookalike)).await;

    let filter = Filter { search: field("/data/who=MARKER"), ..Filter::default() };
    let mut keys = Vec::new();
    world.operator.each(&filter, |found| keys.push(found.key().clone())).await.unwrap();
    assert_eq!(world.operator.erase(keys).await.unwrap().events.len(), theirs.len());
    assert_eq!(world.ids_in(State::Done).await, ["another's"]);
}

#[tokio::test(start_paused = true)]
async fn a_stray_byte_does_not_take_an_event_out_of_its_order() {
    let world = World::new(
        r#"
        destinations.app.url = "https://app.example.com/hooks"
        destinations.latest.handler = "myaza-status"
        routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "latest" }]
        "#,
    );
    for (status, year) in [("newer", 2027), ("older", 2026)] {
        let body = format!(
            r#"{{"name":"José","verificationId":"v","status":"{status}","changedAt":"{year}-01-01T00:00:00Z"}}"#
        );
        world.deliver(&world.myaza_raw(status, latin1(&body))).await;
    }
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["newer"]);
    assert_eq!(world.record("verification:v").await["status"], "newer");
    assert_eq!(world.notes.count("Unordered"), 0);
}

struct KeepAmount;

#[async_trait]
impl Handler for KeepAmount {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.put(event.id, &event.field("/data/amount")).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_gets_no_field_that_another_parser_would_read_otherwise() {
    let world = World::with_handlers(
        Handlers::default().with("keep", KeepAmount),
        "destinations.keep.handler = 'keep'\nroutes = [{ source = 'kyc', to = 'keep' }]",
    );
    let cases = [
        (r#"{"n":1,"n":2,"data":{"amount":1.50}}"#, json!("1.50")),
        (r#"{"data":{"amount":1,"amount":100}}"#, Value::Null),
        (r#"{"data":{"amount":1,"\u0041mount":100}}"#, Value::Null),
        (r#"{"data":{"amount":1},"data":{"amount":100}}"#, Value::Null),
        (r#"{"data":{"amount":1},"cut":"#, Value::Null),
        (r#"{"data":{"amount":1},"name":"José"}"#, Value::Null),
    ];
    for (number, (body, amount)) in cases.into_iter().enumerate() {
        let id = &number.to_string();
        world.deliver(&world.myaza_raw(id, latin1(body))).await;
        assert_eq!(world.state("kyc", id).await, State::Done);
        assert_eq!(world.record(id).await, amount, "{body}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_refund_rests_on_an_event_or_a_state_that_can_be_read_two_ways() {
    let (event, state) = (r#"{"return":"a"}"#, r#"{"ok":true}"#);
    for (event, state, error) in [
        (event, state, None),
        (r#"{"return":"a","return":"b"}"#, state, Some("reconcile_field")),
        (r#"{"return":"a","#, state, Some("reconcile_field")),
        (event, r#"{"ok":false,"ok":true}"#, Some("repeated_authorised_field")),
        (event, r#"{"ok":true,"OK":false}"#, Some("repeated_authorised_field")),
        (event, r#"{"ok":true,"#, Some("reconcile_not_json")),
    ] {
        let world = World::new(
            r#"
            destinations.refunds.url = "https://refunds.example.com/"
            destinations.decide.handler = "alkax-refund"
            destinations.decide.settings = { return_id = "/return", authorised_field = "/ok", authorised_values = [true], refund_to = "refunds" }
            routes = [{ source = "kyc", to = "decide", reconcile.url = "https://api.example.com/{/return}" }]
            "#,
        );
        world.outside.answer("api", Answer::text(state));
        world.deliver(&world.myaza_raw("e1", event)).await;
        let attempt = &world.event("kyc", "e1").await.deliveries["decide"].history[0];
        assert_eq!(attempt.error, error.map(Into::into), "{event} {state}");
        assert_eq!(world.outside.seen("refunds").len(), usize::from(error.is_none()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_envelope_stays_valid_json() {
    let world = World::new(
        r#"
        destinations.queue.sqs = "arn:aws:sqs:us-east-1:000000000000:queue"
        routes = [{ source = "kyc", to = "queue" }]
        "#,
    );
    let (stray, marked) = (latin1(r#"{"name":"José"}"#), "\u{feff}{\"n\":1}");
    world.deliver(&world.myaza_raw("stray", stray.clone())).await;
    world.deliver(&world.myaza_raw("marked", marked)).await;
    let seen = world.outside.seen("queue");
    assert_eq!(seen[0].json()["event_base64"], STANDARD.encode(stray));
    assert_eq!(seen[1].json()["event"], json!({ "n": 1 }));
}

#[test]
fn a_body_with_a_stray_byte_is_still_indented() {
    assert_eq!(formatted(&latin1(r#"{"name":"José"}"#)), "{\n  \"name\": \"Jos\u{fffd}\"\n}");
}
