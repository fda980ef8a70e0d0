//! A refused request is kept sealed and within bounds, and becomes an event once, if ever.

use pokea_inbox::{
    Recovery,
    quarantine::{MAX_BYTES, MAX_REQUESTS, Quarantine},
};
use serde_json::json;

use crate::world::*;

const SEALING_KEY: &str = "a sealing key of at least 32 characters";

fn set_key(world: &World, key: &str) {
    world
        .memory
        .source_keys
        .set(&json!({ "returns": key, "callback-sealing": SEALING_KEY }).to_string());
}

async fn with_the_wrong_key() -> World {
    let world = World::new(&format!("{TO_APP}sources.returns.quarantine = \"24h\""));
    set_key(&world, "mistyped");
    world.sweep().await;
    world
}

fn about(world: &World, id: &str, person: &str) -> Post {
    world.alkax(id, "return.received", json!({ "person": person }))
}

async fn recover(world: &World) -> Recovery {
    set_key(world, ALKAX_KEY);
    world.wait(3 * SECOND).await;
    let recovery = world.receiver.recover("returns").await.unwrap();
    world.work().await;
    recovery
}

async fn kept(world: &World) -> usize {
    Quarantine::of(&world.ledger, "returns").entries().await.unwrap().len()
}

#[tokio::test(start_paused = true)]
async fn an_hour_with_the_wrong_key_ends_with_every_event_delivered_once() {
    let world = with_the_wrong_key().await;
    for minute in 0..60 {
        assert_eq!(world.post(&about(&world, &format!("e{minute}"), "PERSON")).await, "401");
        world.run_for(MINUTE).await;
    }
    world.post(&about(&world, "e0", "PERSON")).await;
    world.post(&about(&world, "forged", "PERSON").signed_as_alkax("guess", world.seconds())).await;
    // It was too old when it came, and no key can mend that.
    world
        .post(&about(&world, "old", "PERSON").signed_as_alkax(ALKAX_KEY, world.seconds() - 3600))
        .await;
    assert!(!world.holds("PERSON") && !world.holds("x-alkax"));
    assert_eq!(world.notes.count("PERSON"), 0);

    let expected =
        Recovery { recovered: 60, duplicates: 1, still_refused: 2, ..Recovery::default() };
    assert_eq!(recover(&world).await, expected);
    assert_eq!(recover(&world).await, Recovery { still_refused: 2, ..Recovery::default() });
    assert_eq!(world.outside.seen("app").len(), 60);
    assert_eq!(world.post(&about(&world, "e7", "PERSON")).await, "duplicate");
}

#[tokio::test(start_paused = true)]
async fn it_is_off_by_default() {
    let world = World::new(TO_APP);
    set_key(&world, "mistyped");
    assert_eq!(world.post(&about(&world, "e1", "")).await, "401");
    assert!(world.memory.objects.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_recovery_that_is_cut_off_anywhere_can_be_run_again() {
    for calls in 0.. {
        let world = with_the_wrong_key().await;
        for id in ["e1", "e2"] {
            world.post(&about(&world, id, "")).await;
        }
        world.store.after(calls, Trouble::HangAfter);
        let _ = tokio::time::timeout(MINUTE, recover(&world)).await;
        let was_whole = world.store.disarm();
        let restarted = world.deploy(&format!("{TO_APP}sources.returns.quarantine = \"24h\""));
        recover(&restarted).await;
        restarted.run_for(HOUR).await;
        recover(&restarted).await;
        let keys =
            std::collections::BTreeSet::from_iter(world.outside.all("app", "idempotency-key"));
        assert_eq!((keys.len(), kept(&world).await), (2, 0), "after {calls} calls");
        if was_whole {
            break;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_bounded_in_count_and_in_bytes_and_says_what_it_left_out() {
    for (size, room) in [(0, MAX_REQUESTS), (3_000_000, MAX_BYTES / 3_000_000)] {
        let world = with_the_wrong_key().await;
        let junk = Post::new("/webhooks/returns", vec![b'x'; size]);
        for _ in 0..room + 5 {
            assert_eq!(world.post(&junk).await, "401");
        }
        assert_eq!(world.memory.objects.all().len(), room);
        assert_eq!(
            recover(&world).await,
            Recovery { still_refused: room, not_kept: 5, ..Recovery::default() }
        );
    }
}

#[tokio::test(start_paused = true)]
async fn requests_are_removed_on_expiry_and_when_the_quarantine_is_switched_off() {
    for (settings, time) in [("sources.returns.quarantine = \"24h\"", DAY), ("", 5 * MINUTE)] {
        let first = with_the_wrong_key().await;
        first.post(&about(&first, "e1", "")).await;
        let world = first.deploy(&format!("{TO_APP}{settings}"));
        world.run_for(time - MINUTE).await;
        assert_eq!(world.memory.objects.all().len(), 1);
        world.run_for(2 * MINUTE).await;
        assert_eq!((kept(&world).await, world.memory.objects.all().len()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_erasure_takes_the_requests_that_mention_the_person() {
    let world = with_the_wrong_key().await;
    for (id, person) in [("e1", "user-1"), ("e2", "user-10"), ("e3", "user-1")] {
        world.post(&about(&world, id, person)).await;
    }
    let ring = world.source_keys().current().await.unwrap();
    let found = world.operator.search_quarantines(None, &["user-1"], &ring).await.unwrap();
    world.operator.erase_quarantined(&found, &ring).await.unwrap();
    assert_eq!(recover(&world).await.recovered, 1);
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["e2"]);
}

#[tokio::test(start_paused = true)]
async fn the_retries_of_a_sender_that_gives_no_id_are_one_event() {
    let world = World::new(&other_to_app("woocommerce", "sources.other.quarantine = \"24h\""));
    set_key(&world, "");
    for body in ["{}", "{}", "[]"] {
        assert_eq!(world.post(&world.signed("other", "1", body)).await, "503");
    }
    let keys = json!({ "other": "key", "callback-sealing": SEALING_KEY });
    world.memory.source_keys.set(&keys.to_string());
    world.wait(3 * SECOND).await;
    let expected = Recovery { recovered: 2, duplicates: 1, ..Recovery::default() };
    assert_eq!(world.receiver.recover("other").await.unwrap(), expected);
}
