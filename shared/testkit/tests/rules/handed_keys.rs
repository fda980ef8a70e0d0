//! Handshakes in which the sender hands over its key.

use serde_json::json;

use crate::world::*;

const TASKS: &str = r#"sources.tasks.scheme = "asana""#;

fn handshake(key: &str) -> Post {
    Post::new("/webhooks/tasks", "").with("x-hook-secret", key)
}

fn event(key: &str) -> Post {
    let body = r#"{"events":[]}"#;
    Post::new("/webhooks/tasks", body).with("x-hook-signature", mac(key, "", body.as_bytes()))
}

async fn expect_key(world: &World, keys: &[&str]) {
    let mut lines: Vec<_> = keys.iter().map(|key| json!(key)).collect();
    lines.push(json!({ "expect_until": world.ledger.timestamp() + HOUR }));
    world
        .memory
        .source_keys
        .set(&json!({ "tasks": lines, "callback-sealing": "sealing key" }).to_string());
    world.wait(SECOND * 2).await;
}

#[tokio::test(start_paused = true)]
async fn a_key_is_taken_only_while_one_is_expected() {
    let world = World::new(TASKS);
    assert_eq!(world.post(&handshake("early-key")).await, "503");
    expect_key(&world, &[]).await;
    world.wait(HOUR).await;
    assert_eq!(world.post(&handshake("late-key")).await, "503");
    assert_eq!(world.post(&event("late-key")).await, "503");
    assert!(world.has_only_counts());
}

#[tokio::test(start_paused = true)]
async fn the_first_key_is_sealed_and_verifies_events_at_once() {
    let world = World::new(TASKS);
    expect_key(&world, &[]).await;
    for (key, status) in [("first-key", "200"), ("second-key", "401"), ("first-key", "200")] {
        assert_eq!(world.post(&handshake(key)).await, status);
    }
    assert!(!world.holds("first-key") && world.notes.count("first-key") == 0);
    world.wait(DAY).await;
    let cold = world.deploy(TASKS);
    assert_eq!(cold.post(&event("second-key")).await, "401");
    assert_eq!(cold.post(&event("first-key")).await, "accepted");

    // An operator who expects a key again has a way out of a wrong one.
    expect_key(&world, &[]).await;
    assert_eq!(world.post(&handshake("third-key")).await, "200");
    assert_eq!(world.post(&event("first-key")).await, "401");
}

#[tokio::test(start_paused = true)]
async fn a_source_with_a_key_takes_no_other_though_its_cache_is_old() {
    let world = World::new(TASKS);
    expect_key(&world, &[]).await;
    assert_eq!(world.post(&event("stored-key")).await, "503");
    expect_key(&world, &["stored-key"]).await;
    assert_eq!(world.post(&handshake("other-key")).await, "401");
    assert!(world.has_only_counts());
}
