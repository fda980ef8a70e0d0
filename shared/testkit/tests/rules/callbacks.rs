//! Alkax's callbacks that have a secret of their own.

use pokea_inbox::{
    callbacks::{CallbackError, Callbacks, Issued, Secret},
    ports::Item,
    record::{RecordKind, State},
};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::world::*;

fn sealing_with(world: &World, keys: &[&str]) {
    world
        .memory
        .source_keys
        .set(&json!({ "returns": ALKAX_KEY, "callback-sealing": keys }).to_string());
}

fn world() -> World {
    let world = World::new(TO_APP);
    sealing_with(&world, &["first"]);
    world
}

fn callbacks(world: &World) -> Callbacks {
    Callbacks::new(world.ledger.clone(), world.source_keys())
}

async fn issue(world: &World, subject: &str, attempt: &str, secret: Secret) -> Issued {
    callbacks(world).issue("returns", subject, attempt, secret).await.unwrap()
}

fn secret(issued: &Issued) -> &str {
    issued.secret.as_ref().unwrap().expose_secret()
}

fn call(world: &World, id: &str, issued: &Issued, key: &str) -> Post {
    world
        .alkax(id, "verification.completed", json!({}))
        .signed_as_alkax(key, world.seconds())
        .to(&issued.path)
}

#[tokio::test(start_paused = true)]
async fn a_callback_takes_only_its_own_secret_and_the_subscription_only_its_own() {
    let world = world();
    let ours = issue(&world, "order-1", "try-1", Secret::Generate).await;
    let other = issue(&world, "order-2", "try-1", Secret::Generate).await;
    assert_eq!(world.post(&call(&world, "e1", &ours, ALKAX_KEY)).await, "401");
    assert_eq!(world.post(&call(&world, "e1", &ours, secret(&other))).await, "401");
    let post = call(&world, "e1", &ours, secret(&ours));
    assert_eq!(world.post(&post.clone().to("/webhooks/returns")).await, "401");
    assert_eq!(world.post(&post.clone().with("x-alkax-event-id", "e2")).await, "400");

    world.deliver(&post).await;
    assert_eq!(world.post(&post).await, "duplicate");
    assert_eq!(world.outside.all("app", "pokea-reference"), [ours.reference]);
}

#[tokio::test(start_paused = true)]
async fn the_secret_is_64_hex_characters_stored_encrypted_before_it_is_shown() {
    let world = world();
    world.store.after(2, Trouble::LostAnswer);
    callbacks(&world).issue("returns", "order-1", "try-1", Secret::Generate).await.unwrap_err();
    let stored = world.memory.store.items();

    let issued = issue(&world, "order-1", "try-1", Secret::Generate).await;
    assert_eq!(world.memory.store.items(), stored, "the retry returns what the lost answer held");
    assert!(
        secret(&issued).len() == 64
            && secret(&issued).bytes().all(|b| b"0123456789abcdef".contains(&b))
    );
    assert!(!world.holds(secret(&issued)) && !world.holds("order-1"));
    assert!(!format!("{issued:?}").contains(secret(&issued)));
}

#[tokio::test(start_paused = true)]
async fn racing_requests_with_one_attempt_key_get_one_attempt() {
    let world = world();
    let one = || issue(&world, "order-1", "try-1", Secret::Generate);
    let (first, second) = tokio::join!(one(), one());
    assert_eq!((&first.reference, secret(&first)), (&second.reference, secret(&second)));
    assert!(!first.replaced && !second.replaced);
}

#[tokio::test(start_paused = true)]
async fn a_new_attempt_supersedes_the_earlier_ones_callbacks() {
    let world = world();
    let old = issue(&world, "order-1", "try-1", Secret::Generate).await;
    assert_eq!(world.post(&call(&world, "queued", &old, secret(&old))).await, "accepted");
    let new = issue(&world, "order-1", "try-2", Secret::Generate).await;
    assert_ne!(old.reference, new.reference);
    assert!(issue(&world, "order-1", "try-1", Secret::Generate).await.replaced);

    world.deliver(&call(&world, "late", &old, secret(&old))).await;
    world.deliver(&call(&world, "current", &new, secret(&new))).await;
    assert_eq!(world.ids_in(State::Superseded).await.len(), 2);
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["current"]);

    for id in ["queued", "late"] {
        world.operator.release(&world.key("returns", id)).await.unwrap();
        world.work().await;
    }
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["current", "queued", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_callback_that_arrives_before_the_import_gets_503_and_its_retry_200() {
    let world = world();
    let issued = issue(&world, "order-1", "try-1", Secret::Later).await;
    let post = call(&world, "e1", &issued, "made by alkax");
    assert_eq!(world.post(&post).await, "503");
    assert_eq!(world.post(&post.clone().to("/webhooks/returns/unknown")).await, "404");

    for _ in 0..2 {
        issue(&world, "order-1", "try-1", Secret::Import("made by alkax".into())).await;
    }
    assert_eq!(world.post(&post).await, "accepted");
    let other =
        callbacks(&world).issue("returns", "order-1", "try-1", Secret::Import("x".into())).await;
    assert!(matches!(other, Err(CallbackError::OtherSecret)));
}

#[tokio::test(start_paused = true)]
async fn a_completed_verification_counts_however_long_ago_its_link_expired() {
    let world = world();
    let issued = issue(&world, "order-1", "try-1", Secret::Generate).await;
    world.age(400 * DAY).await;
    let late =
        world.alkax("e1", "verification.completed", json!({ "expiresAt": "2020-01-01T00:00:00Z" }));
    world.deliver(&late.signed_as_alkax(secret(&issued), world.seconds()).to(&issued.path)).await;
    assert_eq!(world.state("returns", "e1").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn the_sealing_key_rotates_without_stranding_old_attempts() {
    let world = world();
    let issued = issue(&world, "order-1", "try-1", Secret::Generate).await;
    let post = |id| call(&world, id, &issued, secret(&issued));
    sealing_with(&world, &["second"]);
    assert_eq!(world.post(&post("e1")).await, "503");

    sealing_with(&world, &["second", "first"]);
    world.wait(2 * SECOND).await;
    assert_eq!(world.post(&post("e1")).await, "accepted");
    assert_eq!(callbacks(&world).reseal().await.unwrap(), 1);
    sealing_with(&world, &["second"]);
    world.wait(10 * MINUTE).await;
    assert_eq!(world.post(&post("e2")).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_sealed_secret_opens_only_under_its_own_reference() {
    let world = world();
    let ours = issue(&world, "order-1", "try-1", Secret::Generate).await;
    let other = issue(&world, "order-2", "try-1", Secret::Generate).await;
    let record = |issued: &Issued| {
        let key = world.ledger.keyed(RecordKind::Callback, &["returns", &issued.reference]);
        world.memory.store.items().into_iter().find(|item| item.key == key).unwrap()
    };
    let data = record(&other).data.replace(&other.reference, &ours.reference);
    world.memory.store.plant(Item { data, ..record(&ours) });
    assert_eq!(world.post(&call(&world, "e1", &ours, secret(&other))).await, "503");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_cannot_work_names_the_reason_and_stores_nothing() {
    let world = World::new(TO_APP);
    let issue = async |source, subject| {
        callbacks(&world).issue(source, subject, "try", Secret::Later).await
    };
    assert!(matches!(issue("kyc", "order-1").await, Err(CallbackError::Source)));
    assert!(matches!(issue("returns", " ").await, Err(CallbackError::Input)));
    assert!(matches!(issue("returns", "order-1").await, Err(CallbackError::NoSealingKey)));
    assert!(world.memory.store.items().is_empty());
}
