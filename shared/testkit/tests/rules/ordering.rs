//! One entity's events never go backwards, and never run at once.

use futures_util::future::join_all;
use pokea_inbox::record::State;
use pokea_operator::Replay;
use serde_json::{Value, json};

use crate::world::*;

const WITH_HANDLER: &str = r#"
    destinations.app.url = "https://app.example.com/hooks"
    destinations.latest.handler = "myaza-status"
    routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "latest" }]
"#;

/// Oldest first, though as text they sort the other way.
const HISTORY: [(&str, &str); 4] = [
    ("submitted", "2027-01-01T12:59:00+03:00"),
    ("in_review", "2027-01-01T10:00:00Z"),
    ("resubmit", "2027-01-01T10:00:00.5Z"),
    ("approved", "2027-01-01T05:00:01-05:00"),
];

fn step(world: &World, number: usize) -> Post {
    let (status, changed_at) = HISTORY[number];
    world.status_update(status, "ver_1", status, changed_at)
}

fn steps_seen(world: &World) -> Vec<usize> {
    let position = |id: &String| HISTORY.iter().position(|(status, _)| status == id).unwrap();
    world.outside.all("app", "pokea-event-id").iter().map(position).collect()
}

fn all_orders() -> impl Iterator<Item = [usize; 4]> {
    let digits = |n: usize| [n % 4, n / 4 % 4, n / 16 % 4, n / 64];
    (0..256).map(digits).filter(|order| (0..4).all(|step| order.contains(&step)))
}

#[tokio::test(start_paused = true)]
async fn every_order_of_arrival_raced_over_several_workers_ends_in_the_newest_state() {
    assert_eq!(all_orders().count(), 24);
    for (order, spacing) in all_orders().flat_map(|order| [0, 300, 2000].map(|ms| (order, ms))) {
        let world = World::new(WITH_HANDLER);
        world.outside.answer("app", Answer::status(200).after(SECOND));
        let arrive = async |(turn, number): (usize, usize)| {
            world.wait(SECOND / 1000 * spacing * turn as u32).await;
            assert_eq!(world.post(&step(&world, number)).await, "accepted");
            let message = pokea_inbox::QueueMessage::to_event(world.key("kyc", HISTORY[number].0));
            world.worker_on(&world.ledger).work(&message, TURN).await.unwrap();
        };
        join_all(order.into_iter().enumerate().map(arrive)).await;
        world.run_for(30 * SECOND).await;

        let seen = steps_seen(&world);
        assert!(seen.is_sorted() && seen.last() == Some(&3), "{order:?} went out as {seen:?}");
        let starts = world.outside.seen("app");
        assert!(starts.windows(2).all(|pair| pair[1].at - pair[0].at >= SECOND), "two ran at once");
        assert_eq!(world.record("verification:ver_1").await["status"], "approved");
        for (id, _) in HISTORY {
            assert!(world.state("kyc", id).await.is_at_rest());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_older_event_is_superseded_once_a_newer_has_started_even_if_that_failed() {
    let world = World::new(TO_APP);
    world.outside.answer("app", Answer::status(500));
    world.deliver(&step(&world, 0)).await;
    world.deliver(&step(&world, 3)).await;
    world.outside.answer("app", Answer::status(200));
    world.run_for(MINUTE).await;
    assert_eq!(steps_seen(&world), [0, 3, 3]);
    assert_eq!(world.ids_in(State::Superseded).await, ["submitted"]);
    assert_eq!(world.outside.all("app", "pokea-version")[1], HISTORY[3].1);
}

#[tokio::test(start_paused = true)]
async fn a_replay_cannot_take_an_entity_backwards_even_after_the_newer_event_has_expired() {
    let world = World::new(TO_APP);
    world.deliver(&step(&world, 0)).await;
    world.deliver(&step(&world, 3)).await;
    world.replay("kyc", "submitted", Replay { again: true, ..Replay::default() }).await;
    assert_eq!(world.state("kyc", "submitted").await, State::Superseded);
    world.age(100 * DAY).await;
    world.deliver(&step(&world, 1)).await;
    assert_eq!(steps_seen(&world), [0, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_status_update_costs_a_worker_seven_calls_to_the_store() {
    let world = World::new(TO_APP);
    world.deliver(&step(&world, 0)).await;
    world.post(&step(&world, 1)).await;
    world.store.after(7, Trouble::Refused);
    world.work().await;
    assert!(world.store.disarm(), "there was an eighth call");
    assert_eq!(steps_seen(&world), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn equal_versions_and_other_entities_are_all_delivered() {
    let world = World::new(TO_APP);
    world.deliver(&world.status_update("a", "ver_1", "one", "2027-01-01T10:00:00Z")).await;
    world.deliver(&world.status_update("b", "ver_1", "two", "2027-01-01T11:00:00.000+01:00")).await;
    world.deliver(&world.status_update("c", "ver_2", "one", "2020-01-01T00:00:00Z")).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_lacks_the_fields_is_delivered_and_alarmed_about() {
    let world = World::new(TO_APP);
    world.deliver(&step(&world, 3)).await;
    world.deliver(&world.myaza("has_an_id")).await;
    assert_eq!(world.notes.count("Unordered"), 0);
    world.deliver(&world.myaza_raw("no_key", r#"{"changedAt":"2020-01-01T00:00:00Z"}"#)).await;
    world.deliver(&world.status_update("no_zone", "ver_1", "x", "2020-01-01T00:00:00")).await;
    world.deliver(&world.status_update("other_kind", "ver_1", "x", "7")).await;
    world.deliver(&world.myaza_raw("not_json", "{")).await;
    assert_eq!((world.notes.count("Unordered"), world.outside.seen("app").len()), (4, 6));
}

#[tokio::test(start_paused = true)]
async fn a_route_can_order_by_a_number_for_its_own_destination() {
    let world = World::new(
        r#"
        destinations.app.url = "https://app.example.com/hooks"
        destinations.audit.url = "https://audit.example.com/hooks"
        routes = [
            { source = "returns", to = "app", order = { key = "/data/id", version = "/data/n" } },
            { source = "returns", to = "audit" },
        ]
        "#,
    );
    let versions: [Value; 5] =
        [9.into(), "10".into(), 9.5.into(), (u64::MAX).into(), (u64::MAX - 1).into()];
    for (id, n) in ["a", "b", "c", "d", "e"].into_iter().zip(versions) {
        world.deliver(&world.alkax(id, "t", json!({ "id": 1, "n": n }))).await;
    }
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["a", "b", "d"]);
    assert_eq!(world.outside.seen("audit").len(), 5);
}

#[tokio::test(start_paused = true)]
async fn the_status_handler_keeps_the_newest_even_without_ordering() {
    let world = World::new(&format!("sources.kyc.order = false\n{WITH_HANDLER}"));
    for number in [1, 3, 0, 2] {
        world.deliver(&step(&world, number)).await;
    }
    world.deliver(&world.myaza("has_an_id")).await;
    let latest =
        json!({ "status": "approved", "changed_at": HISTORY[3].1, "event_id": "approved" });
    assert_eq!(world.record("verification:ver_1").await, latest);
    assert_eq!(world.ids_in(State::Done).await.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn an_older_event_does_not_go_out_unordered_once_its_route_is_removed() {
    let world = World::new(TO_APP);
    world.outside.answer("app", Answer::status(500));
    world.deliver(&step(&world, 0)).await;
    world.outside.answer("app", Answer::status(200));
    world.deliver(&step(&world, 3)).await;

    let without = world.deploy(&TO_APP.replace(r#"{ source = "kyc", to = "app" },"#, ""));
    without.run_for(5 * MINUTE).await;
    assert_eq!(without.state("kyc", "submitted").await, State::Dead);
    assert!(without.replay("kyc", "submitted", Replay::default()).await.is_empty());

    let restored = world.deploy(TO_APP);
    restored.replay("kyc", "submitted", Replay::default()).await;
    assert_eq!(restored.state("kyc", "submitted").await, State::Superseded);
    assert_eq!(steps_seen(&world), [0, 3]);
}
