//! A handler's writes happen exactly once.

use pokea_delivery::{
    Context, Effect, Failure, Handler, Handlers, Incoming, async_trait,
    views::{Alkax, AlkaxShape, Myaza},
};
use pokea_inbox::{QueueMessage, record::State};
use serde_json::json;

use crate::world::*;

const TO_COUNTER: &str = r#"
    destinations.counter.handler = "count"
    destinations.app.url = "https://app.example.com/hooks"
    routes = [{ source = "kyc", to = "counter" }]
"#;

/// Counts events, and then does what their type says.
struct Count;

#[async_trait]
impl Handler for Count {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let count = cx.get::<u64>("count").await?.unwrap_or(0) + 1;
        cx.put("count", &count).await?;
        match event.event_type {
            "panic" => panic!("a handler's own mistake"),
            "fail" => return Err(Failure::new("declined")),
            "emit" => {
                let effect =
                    Effect { name: "welcome", to: "app", event_type: "hello", body: count };
                cx.emit(effect).await?;
                assert!(!cx.emit(effect).await?);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Sets the record that the event names, unless the other one exists.
struct Exclusive;

#[async_trait]
impl Handler for Exclusive {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let other = if event.id == "a" { "b" } else { "a" };
        if cx.get::<bool>(other).await?.is_none() {
            cx.put(event.id, &true).await?;
        }
        Ok(())
    }
}

fn world() -> World {
    World::with_handlers(Handlers::default().with("count", Count), TO_COUNTER)
}

#[tokio::test(start_paused = true)]
async fn racing_events_each_count_once() {
    let world = world();
    for number in 0..20 {
        world.post(&world.myaza(&format!("evt_{number}"))).await;
    }
    world.run_for(10 * MINUTE).await;
    assert_eq!(world.record("count").await, 20);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_was_found_absent_must_still_be_absent_at_the_commit() {
    let world = World::with_handlers(Handlers::default().with("count", Exclusive), TO_COUNTER);
    world.post(&world.myaza("a")).await;
    world.post(&world.myaza("b")).await;
    world.work().await;
    assert_eq!(world.ids_in(State::Done).await.len(), 2);
    assert_ne!(world.record("a").await, world.record("b").await);
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_panic_writes_nothing_and_harms_no_other_event() {
    let world = world();
    for event_type in ["panic", "fail", "fine"] {
        world.post(&world.myaza_with(event_type, event_type, json!({}))).await;
    }
    world.work().await;
    assert_eq!(world.record("count").await, 1);
    for (id, class) in [("panic", "panic"), ("fail", "declined")] {
        let event = world.event("kyc", id).await;
        assert_eq!(event.deliveries["counter"].history[0].error, Some(class.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_wakes_after_its_lease_commits_nothing() {
    for polls in 1..12 {
        let world = world();
        world.post(&world.myaza("evt_1")).await;
        let message = QueueMessage::to_event(world.key("kyc", "evt_1"));
        let sleeper = world.worker_on(&world.ledger);
        let mut frozen = Box::pin(sleeper.work(&message, HOUR));
        let mut finished = false;
        for _ in 0..polls {
            finished = finished || futures_util::poll!(&mut frozen).is_ready();
        }
        world.run_for(2 * MINUTE).await;
        if !finished {
            let _ = frozen.await;
        }
        assert_eq!(world.record("count").await, 1, "frozen after {polls} calls");
        assert_eq!(world.state("kyc", "evt_1").await, State::Done);
    }
}

#[tokio::test(start_paused = true)]
async fn an_effects_name_is_accepted_once_even_after_its_event_has_expired() {
    let world = world();
    world.deliver(&world.myaza_with("evt_1", "emit", json!({}))).await;
    assert_eq!(world.state("outbox", "welcome").await, State::Done);
    world.age(100 * DAY).await;
    world.deliver(&world.myaza_with("evt_2", "emit", json!({}))).await;

    let seen = world.outside.seen("app");
    assert_eq!((seen.len(), seen[0].json()), (1, json!(1)));
    assert_eq!(
        (seen[0].header("pokea-source"), seen[0].header("pokea-event-type")),
        ("outbox", "hello")
    );
    assert_eq!(world.record("count").await, 2);
}

#[test]
fn the_views_tell_myazas_two_shapes_apart() {
    let time = "2027-01-01T00:00:00Z";
    let envelope = json!({ "id": "e", "event": "t", "createdAt": time, "data": { "n": 1 } });
    let view: Myaza = serde_json::from_value(envelope).unwrap();
    assert!(matches!(view, Myaza::Envelope { id, data, .. } if id == "e" && data["n"] == 1));
    let view: Myaza =
        serde_json::from_value(json!({ "changedAt": time, "status": "approved" })).unwrap();
    assert!(matches!(view, Myaza::StatusUpdated { fields, .. } if fields["status"] == "approved"));
}

#[test]
fn the_views_tell_alkaxs_three_shapes_apart_and_keep_numeric_statuses() {
    let shape = |rest: &str| {
        let text =
            format!(r#"{{"eventId":"e","type":"t","occurredAt":"2027-01-01T00:00:00Z",{rest}}}"#);
        serde_json::from_str::<Alkax>(&text).unwrap().shape
    };
    assert!(
        matches!(shape(r#""data":{"status":2}"#), AlkaxShape::Subscription { data } if data["status"] == 2)
    );
    assert!(
        matches!(shape(r#""request":{"Status":2}"#), AlkaxShape::CallbackV1 { request } if request["Status"] == 2)
    );
    assert!(matches!(shape(r#""schemaVersion":2,"request":{}"#), AlkaxShape::CallbackV2 { .. }));
}
