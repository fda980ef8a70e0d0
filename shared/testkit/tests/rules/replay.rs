//! What an operator's replay does, and what it leaves alone.

use pokea_inbox::record::State;
use pokea_operator::{Error, Filter, Replay};
use serde_json::json;

use crate::world::*;

const SETTINGS: &str = r#"
    destinations.app = { url = "https://app.example.com/hooks", retries = [] }
    destinations.audit = { url = "https://audit.example.com/hooks", retries = ["1h"] }
    [[routes]]
    source = "kyc"
    types = ["both", "app"]
    to = "app"
    [[routes]]
    source = "kyc"
    types = ["both", "audit"]
    to = "audit"
"#;

async fn deliver(world: &World, id: &str, event_type: &str) {
    world.deliver(&world.myaza_with(id, event_type, json!({}))).await;
    world.wait(SECOND).await;
}

/// Replays up to `limit` of what the filter finds, as the command does, and returns their ids.
async fn replay_some(world: &World, replay: Replay, limit: usize) -> Vec<String> {
    let run = world.operator.resumable_run(replay, "the same arguments").await.unwrap();
    let plan = world.operator.plan(&run, &Filter::default()).await.unwrap().events;
    world.operator.begin(&run).await.unwrap();
    for planned in plan.iter().take(limit) {
        world.operator.replay(&run, &planned.summary.key).await.unwrap();
    }
    if plan.len() <= limit {
        world.operator.end(&run).await.unwrap();
    }
    world.work().await;
    plan.into_iter().take(limit).map(|planned| planned.summary.id).collect()
}

#[tokio::test(start_paused = true)]
async fn by_default_it_takes_the_dead_the_retrying_and_the_newly_routed_and_nothing_else() {
    let world = World::new(SETTINGS);
    deliver(&world, "done", "both").await;
    world.outside.answer("app", Answer::status(500));
    deliver(&world, "dead", "both").await;
    world.outside.answer("audit", Answer::status(500));
    deliver(&world, "retrying", "audit").await;
    deliver(&world, "unrouted", "new").await;
    deliver(&world, "unwanted", "other").await;

    let world = world.deploy(&SETTINGS.replace(r#""both", "app""#, r#""both", "new""#));
    world.outside.answer("app", Answer::status(200));
    world.outside.answer("audit", Answer::status(200));
    assert_eq!(replay_some(&world, Replay::default(), 9).await, ["dead", "retrying", "unrouted"]);
    let mut to_app = world.outside.all("app", "pokea-event-id");
    to_app.sort();
    assert_eq!(to_app, ["dead", "dead", "done", "unrouted"]);
    assert_eq!(
        world.outside.all("audit", "pokea-event-id"),
        ["done", "dead", "retrying", "retrying"]
    );
    assert_eq!(world.ids_in(State::Done).await.len(), 4);
    assert!(replay_some(&world, Replay::default(), 9).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_explicit_and_keeps_its_key_unless_told_otherwise() {
    let world = World::new(SETTINGS);
    deliver(&world, "evt_1", "both").await;
    assert!(world.replay("kyc", "evt_1", Replay::default()).await.is_empty());
    let again = Replay { to: Some("app".into()), again: true, new_key: false };
    assert_eq!(world.replay("kyc", "evt_1", again.clone()).await, ["app"]);
    world.replay("kyc", "evt_1", Replay { new_key: true, ..again }).await;

    let keys = world.outside.all("app", "idempotency-key");
    assert!(keys[0] == keys[1] && keys[1] != keys[2]);
    assert_eq!(world.outside.all("app", "pokea-attempt"), ["1", "2", "3"]);
    assert_eq!(world.outside.seen("audit").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_repeat_goes_on_where_it_stopped() {
    let world = World::new(SETTINGS);
    for id in ["a", "b", "c"] {
        deliver(&world, id, "app").await;
    }
    let again = Replay { again: true, new_key: true, to: None };
    assert_eq!(replay_some(&world, again.clone(), 1).await, ["a"]);
    assert_eq!(replay_some(&world, again.clone(), 9).await, ["b", "c"]);
    assert_eq!(replay_some(&world, again, 9).await, ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_clears_retention_gives_a_full_budget_and_survives_a_lost_message() {
    let world = World::new(SETTINGS);
    deliver(&world, "evt_1", "audit").await;
    world.wait(89 * DAY).await;
    world.queue.after(0, Trouble::Refused);
    world.outside.answer("audit", Answer::status(500));
    world.replay("kyc", "evt_1", Replay { again: true, ..Replay::default() }).await;
    world.age(10 * DAY).await;
    world.run_for(2 * HOUR).await;
    assert_eq!(world.outside.seen("audit").len(), 3);
    assert_eq!(world.state("kyc", "evt_1").await, State::Dead);
}

#[tokio::test(start_paused = true)]
async fn naming_a_newly_routed_destination_fills_it_in() {
    let world = World::new(SETTINGS);
    deliver(&world, "evt_1", "app").await;
    let to = |name: &str| Replay { to: Some(name.into()), ..Replay::default() };
    assert!(world.replay("kyc", "evt_1", to("audit")).await.is_empty());
    let world = world.deploy(&SETTINGS.replace(r#""both", "audit""#, r#""*""#));
    assert_eq!(world.replay("kyc", "evt_1", to("audit")).await, ["audit"]);
    assert_eq!((world.outside.seen("app").len(), world.outside.seen("audit").len()), (1, 1));

    assert!(matches!(world.operator.run(to("typo")), Err(Error::NoSuchDestination(_))));
    assert_eq!(world.operator.release(&world.key("kyc", "evt_1")).await, Err(Error::NotHeld));
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_repeat_does_not_repeat_a_retry_that_it_brought_forward() {
    let world = World::new(SETTINGS);
    world.outside.answer("audit", Answer::status(500));
    for id in ["a", "b"] {
        deliver(&world, id, "audit").await;
    }
    world.outside.answer("audit", Answer::status(200));
    let again = Replay { again: true, new_key: true, to: None };
    assert_eq!(replay_some(&world, again.clone(), 1).await, ["a"]);
    assert_eq!(replay_some(&world, again, 9).await, ["b"]);
}
