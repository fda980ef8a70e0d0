//! Ordering compares only like with like, and whatever it holds back has a way out.

use pokea_inbox::record::State;
use pokea_operator::Replay;
use serde_json::{Value, json};

use crate::world::*;

fn ordered_by(more: &str) -> String {
    format!("{TO_APP}\nsources.returns.order = {{ key = \"/data/id\", {more} }}")
}

const BY_V: &str = r#"version = "/data/v""#;

/// Sends events of entity 7, and says of each whether it was delivered.
async fn send<const N: usize>(world: &World, events: [(&str, Value); N]) -> [bool; N] {
    let mut delivered = Vec::new();
    for (event_type, v) in events {
        let id = format!("{event_type} {v}");
        world.deliver(&world.alkax(&id, event_type, json!({ "id": 7, "v": v, "rev": v }))).await;
        delivered.push(world.state("returns", &id).await == State::Done);
    }
    delivered.try_into().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_newer_event_supersedes_only_its_own_kind_unless_kinds_are_joined() {
    let events = || {
        [("order.updated", 9), ("customer.updated", 2), ("order/paid", 8), ("customer:gone", 1)]
            .map(|(event_type, v)| (event_type, json!(v)))
    };
    assert_eq!(send(&World::new(&ordered_by(BY_V)), events()).await, [true, true, false, false]);
    let joined = World::new(&ordered_by(r#"version = "/data/v", kind = "all""#));
    assert_eq!(send(&joined, events()).await, [true, false, false, false]);
}

#[tokio::test(start_paused = true)]
async fn types_of_one_word_are_one_kind_for_each_route() {
    let world = World::new(
        r#"
        sources.returns.order = { key = "/data/id", version = "/data/v" }
        destinations.app.url = "https://app.example.com/hooks"
        routes = [
            { source = "returns", types = ["opened", "closed"], to = "app" },
            { source = "returns", types = ["joined"], to = "app" },
        ]
        "#,
    );
    let events = [("closed", json!(9)), ("joined", json!(1)), ("opened", json!(8))];
    assert_eq!(send(&world, events).await, [true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn another_version_pointer_starts_afresh_and_is_in_order() {
    for earlier in [json!(1_800_000_000), json!("2027-01-01T00:00:00Z")] {
        let world = World::new(&ordered_by(BY_V));
        send(&world, [("a.b", earlier)]).await;
        let world = world.deploy(&ordered_by(r#"version = "/data/rev""#));
        assert_eq!(send(&world, [("a.b", json!(3)), ("a.b", json!(2))]).await, [true, false]);
        assert_eq!(world.notes.count("Unordered"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_in_the_future_blocks_nothing() {
    let times =
        ["2099-01-01T00:00:00Z", "2027-01-02T00:00:00Z", "2027-01-01T00:00:00Z"].map(Value::from);
    let seconds = [4_070_908_800_u64, 1_799_000_000, 1_798_000_000];
    for [future, newer, older] in
        [times, seconds.map(Value::from), seconds.map(|s| json!(s * 1000))]
    {
        let world = World::new(&ordered_by(BY_V));
        let events = [("a.b", future.clone()), ("a.b", newer), ("a.c", future), ("a.b", older)];
        assert_eq!(send(&world, events).await, [true, true, true, false]);
        assert!(world.notes.count("Unordered") > 0);
    }
    // A large counter is no time.
    let world = World::new(&ordered_by(BY_V));
    let counters = [4_070_908_800_u64, 4_070_908_799].map(|v| ("a.b", json!(v)));
    assert_eq!(send(&world, counters).await, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_superseded_event_names_the_newer_one_and_can_be_released_without_moving_the_mark() {
    let world = World::new(&ordered_by(BY_V));
    send(&world, [("a.b", json!(9)), ("a.b", json!(2))]).await;
    let older = world.key("returns", "a.b 2");
    let details = world.operator.details(&older).await.unwrap();
    assert_eq!(details.deliveries[0].superseded_by.as_ref().unwrap().id.as_deref(), Some("a.b 9"));

    let run = world.operator.run(Replay { again: true, ..Replay::default() }).unwrap();
    assert_eq!(world.operator.replay(&run, &older).await.unwrap().overtaken, ["app"]);
    world.work().await;
    assert_eq!(world.state("returns", "a.b 2").await, State::Superseded);

    world.outside.answer("app", Answer::status(500));
    world.operator.release(&older).await.unwrap();
    world.work().await;
    world.outside.answer("app", Answer::status(200));
    world.run_for(MINUTE).await;
    assert_eq!(world.state("returns", "a.b 2").await, State::Done);
    assert_eq!(send(&world, [("a.b", json!(5))]).await, [false]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_forgets_every_kind_of_one_entity() {
    let world = World::new(&ordered_by(BY_V));
    send(&world, [("a.b", json!(9)), ("c.d", json!(9))]).await;
    assert!(world.operator.reset_order("returns", "8").await.unwrap().is_empty());
    assert_eq!(world.operator.reset_order("returns", "7").await.unwrap(), ["app".into()].into());
    let events = [("a.b", json!(2)), ("c.d", json!(2)), ("a.b", json!(1))];
    assert_eq!(send(&world, events).await, [true, true, false]);
}
