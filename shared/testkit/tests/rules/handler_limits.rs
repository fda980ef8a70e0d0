//! One run of a handler may use all that its limits allow. A run that goes past one writes nothing.

use pokea_delivery::{Context, Effect, Failure, Handler, Handlers, Incoming, async_trait};
use pokea_inbox::{MAX_BODY, record::State};
use serde_json::json;

use crate::world::*;

const TO_GREEDY: &str = r#"
    destinations.greedy = { handler = "greedy", retries = [] }
    destinations.app.url = "https://app.example.com/hooks"
    routes = [{ source = "kyc", to = "greedy" }]
"#;

/// What one run writes. Each size is that of the JSON.
#[derive(Clone, Copy)]
struct Greedy {
    records: usize,
    record_size: usize,
    effects: usize,
    effect_size: usize,
}

const LITTLE: Greedy = Greedy { records: 1, record_size: 2, effects: 1, effect_size: 2 };

#[async_trait]
impl Handler for Greedy {
    async fn handle(&self, _: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        let text = |size: usize| "x".repeat(size - 2);
        for number in 0..self.records {
            cx.put(&number.to_string(), &text(self.record_size)).await?;
        }
        for number in 0..self.effects {
            let (name, body) = (&number.to_string(), text(self.effect_size));
            cx.emit(Effect { name, to: "app", event_type: "made", body }).await?;
        }
        Ok(())
    }
}

async fn run(handler: Greedy) -> World {
    let world = World::with_handlers(Handlers::default().with("greedy", handler), TO_GREEDY);
    world.deliver(&world.myaza("evt_1")).await;
    world.run_for(MINUTE).await;
    world
}

#[tokio::test(start_paused = true)]
async fn the_most_records_of_the_largest_size_commit_with_the_most_effects() {
    let world = run(Greedy { records: 32, record_size: 100 * 1024, effects: 32, ..LITTLE }).await;
    assert_eq!(world.state("kyc", "evt_1").await, State::Done);
    assert_eq!(world.record("31").await.as_str().map(str::len), Some(100 * 1024 - 2));
    assert_eq!(world.outside.seen("app").len(), 32);
}

#[tokio::test(start_paused = true)]
async fn the_largest_effect_is_delivered() {
    let world = run(Greedy { effect_size: MAX_BODY, ..LITTLE }).await;
    assert_eq!(world.state("outbox", "0").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn a_run_past_a_limit_fails_with_that_limits_class_and_writes_nothing() {
    for past in [|limit: usize| limit + 1, |limit: usize| limit * 10] {
        for (handler, class) in [
            (Greedy { records: past(32), ..LITTLE }, "too_many_records"),
            (Greedy { record_size: past(100 * 1024), ..LITTLE }, "record_too_large"),
            (Greedy { effects: past(32), ..LITTLE }, "too_many_effects"),
            (Greedy { effect_size: past(MAX_BODY), ..LITTLE }, "effect_too_large"),
        ] {
            let world = run(handler).await;
            let event = world.event("kyc", "evt_1").await;
            assert_eq!(event.deliveries["greedy"].history[0].error, Some(class.into()));
            assert_eq!(world.record("0").await, json!(null));
            assert!(world.outside.seen("app").is_empty());
        }
    }
}
