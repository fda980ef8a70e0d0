//! A route that reconciles delivers with the authoritative state, or not at all.

use pokea_inbox::record::State;
use serde_json::{Value, json};

use crate::world::*;

const RECONCILING: &str = r#"
    destinations.app.url = "https://app.example.com/hooks"
    [[routes]]
    source = "returns"
    to = "app"
    reconcile.url = "https://api.example.com/returns/{/data/id}?for={/data/id}"
    reconcile.headers.authorization = { secret = "api", prefix = "Bearer " }
"#;

async fn deliver(world: &World, return_id: Value) -> Option<String> {
    world.deliver(&world.alkax("e1", "return.received", json!({ "id": return_id }))).await;
    world.event("returns", "e1").await.deliveries["app"].history[0].error.clone().map(String::from)
}

#[tokio::test(start_paused = true)]
async fn the_state_is_fetched_anew_for_each_attempt_and_handed_over_with_the_event() {
    let world = World::new(RECONCILING);
    world.outside.answer("api", Answer::text(r#"{"status":1}"#));
    world.outside.answer("app", Answer::status(500));
    deliver(&world, 7.into()).await;
    world.outside.answer("api", Answer::text(r#"{"status":12345678901234567890123}"#));
    world.outside.answer("app", Answer::status(200));
    world.run_for(MINUTE).await;

    assert_eq!(world.outside.all("api", "authorization"), ["Bearer api token"; 2]);
    let seen = world.outside.seen("app");
    let event: Value =
        serde_json::from_slice(&world.operator.body(&world.key("returns", "e1")).await.unwrap())
            .unwrap();
    let expected =
        json!({ "event": event, "state": { "status": 1 }, "fetched_at": "2027-01-15T08:00:00Z" });
    assert_eq!(seen[0].json(), expected);
    assert!(
        String::from_utf8_lossy(&seen[1].body).contains(r#"{"status":12345678901234567890123}"#)
    );
    assert!(!seen[1].headers.contains_key("authorization"));
}

#[tokio::test(start_paused = true)]
async fn a_payload_value_stays_one_path_segment_or_query_value() {
    let world = World::new(RECONCILING);
    deliver(&world, "../a?b=c&d#e é%2F".into()).await;
    let value = "..%2Fa%3Fb%3Dc%26d%23e%20%C3%A9%252F";
    assert_eq!(
        world.outside.seen("api")[0].url,
        format!("https://api.example.com/returns/{value}?for={value}")
    );
}

#[tokio::test(start_paused = true)]
async fn a_value_that_would_name_another_resource_is_never_fetched() {
    for value in [json!(""), json!("."), json!(".."), json!(null), json!({})] {
        let world = World::new(RECONCILING);
        assert_eq!(deliver(&world, value).await.as_deref(), Some("reconcile_field"));
        assert!(world.outside.seen("api").is_empty() && world.outside.seen("app").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_fetch_is_retried_and_never_becomes_a_delivery_without_the_state() {
    let failures = [
        (Answer::status(404), "reconcile_status"),
        (Answer::status(302).with("location", "https://audit.example.com"), "reconcile_redirect"),
        (Answer::text("<html>"), "reconcile_not_json"),
        (Answer::text(json!(noise(200_000))), "reconcile_too_large"),
        (Answer::text("{}").after(HOUR), "timeout"),
    ];
    for (answer, class) in failures {
        let world = World::new(RECONCILING);
        world.outside.answer("api", answer);
        assert_eq!(deliver(&world, 7.into()).await.as_deref(), Some(class));
        assert!(world.outside.seen("app").is_empty());
        world.outside.answer("api", Answer::text("{}"));
        world.run_for(MINUTE).await;
        assert_eq!(world.state("returns", "e1").await, State::Done);
    }
}
