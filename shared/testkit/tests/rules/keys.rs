//! Rotation without a redeploy, and without a 401 that a fresher key would have prevented.

use jiff::Timestamp;
use pokea_inbox::keys::KeyRing;
use serde_json::json;
use standardwebhooks::Webhook;

use crate::world::*;

fn signed_with(world: &World, id: &str, key: &str) -> Post {
    world.alkax(id, "return.received", json!({})).signed_as_alkax(key, world.seconds())
}

#[tokio::test(start_paused = true)]
async fn a_key_added_two_seconds_ago_is_accepted() {
    let world = World::new(TO_APP);
    assert_eq!(world.post(&signed_with(&world, "e1", ALKAX_KEY)).await, "accepted");
    world.memory.source_keys.set(&json!({ "returns": ["new", ALKAX_KEY] }).to_string());
    world.wait(2 * SECOND).await;
    assert_eq!(world.post(&signed_with(&world, "e2", "new")).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_second_subscription_overlaps_the_first_until_its_key_expires() {
    let world = World::new(TO_APP);
    let expires = Timestamp::from(world.ledger.now() + MINUTE);
    let keys = json!({ "returns": [{ "key": "new" }, { "key": "old", "expires": expires }] });
    world.memory.source_keys.set(&keys.to_string());
    assert_eq!(world.post(&signed_with(&world, "e1", "old")).await, "accepted");
    assert_eq!(world.post(&signed_with(&world, "e1", "new")).await, "duplicate");
    world.wait(MINUTE).await;
    assert_eq!(world.post(&signed_with(&world, "e2", "old")).await, "401");
    assert_eq!(world.post(&signed_with(&world, "e2", "new")).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_removed_key_stops_working_within_five_minutes() {
    let world = World::new(TO_APP);
    assert_eq!(world.post(&signed_with(&world, "e1", ALKAX_KEY)).await, "accepted");
    world.memory.source_keys.set(r#"{ "returns": "new" }"#);
    world.wait(5 * MINUTE + SECOND).await;
    assert_eq!(world.post(&signed_with(&world, "e2", ALKAX_KEY)).await, "401");
}

#[tokio::test(start_paused = true)]
async fn while_the_vault_is_down_known_keys_accept_and_nothing_is_refused() {
    for trouble in [Trouble::Refused, Trouble::Hang] {
        let world = World::new(TO_APP);
        assert_eq!(world.post(&signed_with(&world, "e1", ALKAX_KEY)).await, "accepted");
        world.vault.always(trouble);
        world.wait(10 * MINUTE).await;
        assert_eq!(world.post(&signed_with(&world, "e2", ALKAX_KEY)).await, "accepted");
        assert_eq!(world.post(&signed_with(&world, "e3", "new")).await, "503");
    }
}

#[tokio::test(start_paused = true)]
async fn no_usable_key_is_503_and_an_empty_key_never_verifies() {
    let documents =
        ["", "{}", r#"{"returns":""}"#, r#"{"returns":[]}"#, r#"{"returns":7}"#, "{oops"];
    for document in documents {
        let world = World::new(TO_APP);
        world.memory.source_keys.set(document);
        assert_eq!(world.post(&signed_with(&world, "e1", "")).await, "503", "{document}");
    }
}

#[tokio::test(start_paused = true)]
async fn one_sources_mistyped_keys_do_not_affect_another() {
    let world = World::new(TO_APP);
    let keys =
        json!({ "kyc": MYAZA_KEY, "returns": [{ "key": "k", "expirs": "2020-01-01T00:00:00Z" }] });
    world.memory.source_keys.set(&keys.to_string());
    assert_eq!(world.post(&signed_with(&world, "e1", "k")).await, "503");
    assert_eq!(world.post(&world.myaza("evt_1")).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn while_one_key_cannot_be_decoded_the_others_accept_and_nothing_is_refused() {
    let world = World::new(r#"sources.other.scheme = "standard-webhooks""#);
    world.memory.source_keys.set(&json!({ "other": ["whsec_cut off!", APP_KEY] }).to_string());
    let signed_with = |key: &str| {
        let signature = Webhook::new(key).unwrap().sign("msg_1", world.seconds(), b"{}").unwrap();
        let post = Post::new("/webhooks/other", "{}").with("webhook-id", "msg_1");
        post.with("webhook-timestamp", world.seconds()).with("webhook-signature", signature)
    };
    assert_eq!(world.post(&signed_with("whsec_bmV3")).await, "503");
    assert_eq!(world.post(&signed_with(APP_KEY)).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_source_that_expects_a_new_key_answers_503_for_a_bounded_time() {
    let world = World::new(TO_APP);
    let until = Timestamp::from(world.ledger.now() + HOUR);
    let keys = json!({ "returns": [ALKAX_KEY, { "expect_until": until }] });
    world.memory.source_keys.set(&keys.to_string());
    assert_eq!(world.post(&signed_with(&world, "e1", ALKAX_KEY)).await, "accepted");
    assert_eq!(world.post(&signed_with(&world, "e2", "new")).await, "503");
    world.wait(HOUR).await;
    assert_eq!(world.post(&signed_with(&world, "e2", "new")).await, "401");
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_forgeries_stores_only_counts_and_fetches_at_most_once_a_second() {
    let world = World::new(TO_APP);
    for _ in 0..1000 {
        assert_eq!(world.post(&signed_with(&world, "e1", "guess")).await, "401");
        world.wait(SECOND / 100).await;
    }
    assert!(world.memory.source_keys.reads() <= 10);
    assert!(world.has_only_counts() && world.memory.queue.is_empty());
}

#[test]
fn the_document_reads_the_same_however_it_was_typed() {
    let ways = [
        r#"{"kyc":"k"}"#,
        "\u{feff}{\r\n  \"kyc\": [\"k\"]\r\n}\r\n",
        r#"{"kyc":{"key":"k"}}"#,
        r#"{"kyc":" k\u00a0\r\n"}"#,
        r#"{"kyc":"[{\"key\": \"k\", \"expires\": \"2100-01-01T01:00:00+01:00\"}]"}"#,
    ];
    for text in ways {
        let keys = KeyRing::parse(Some(&text.into())).unwrap().live("kyc", Timestamp::UNIX_EPOCH);
        let keys: Vec<_> = keys.iter().map(secrecy::ExposeSecret::expose_secret).collect();
        assert_eq!(keys, ["k"], "{text}");
    }
}
