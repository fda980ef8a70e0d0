//! What Alkax's guidance asks of a receiver. Callbacks and refunds have modules of their own.

use http::Method;
use pokea_inbox::{MAX_BODY, record::State};
use serde_json::json;
use tokio::time::Instant;

use crate::world::*;

fn received(world: &World, id: &str) -> Post {
    world.alkax(id, "return.received", json!({ "merchantReference": "MARKER" }))
}

#[tokio::test(start_paused = true)]
async fn a_key_that_looks_like_hex_is_text_and_the_window_is_five_minutes() {
    let world = World::new(TO_APP);
    world.memory.source_keys.set(r#"{ "returns": "6b6579" }"#);
    let post = |key, offset| received(&world, "e1").signed_as_alkax(key, world.seconds() + offset);
    assert_eq!(world.post(&post("key", 0)).await, "401");
    assert_eq!(world.post(&post("6b6579", -301)).await, "401");
    assert_eq!(world.post(&post("6b6579", 301)).await, "401");
    assert_eq!(world.post(&post("6b6579", 300)).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_malformed_signature_is_401_and_a_mismatched_id_400() {
    let world = World::new(TO_APP);
    for signature in ["", "v1=", "v1=zz", "v2=00"] {
        assert_eq!(
            world.post(&received(&world, "e1").with("x-alkax-signature", signature)).await,
            "401"
        );
    }
    assert_eq!(world.post(&received(&world, "e1").without("x-alkax-event-id")).await, "401");
    assert_eq!(world.post(&received(&world, "e1").with("x-alkax-event-id", "e2")).await, "400");
    assert!(world.has_only_counts());
}

#[tokio::test(start_paused = true)]
async fn one_write_holds_the_id_the_hash_and_the_work() {
    let world = World::new(TO_APP);
    world.store.after(1, Trouble::Hang);
    let post = received(&world, "e1");
    let (response, _never_queued) = world.receiver.handle(post.call()).await;
    assert_eq!(verdict(&response), "accepted");
    assert!(world.store.disarm(), "there was a second call");

    let hash = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&post.body));
    assert_eq!(world.event("returns", "e1").await.hash, hash);
    world.run_for(MINUTE).await;
    assert_eq!(world.outside.seen("app").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn other_bytes_under_a_known_id_are_409_held_and_without_effect() {
    let world = World::new(TO_APP);
    let first = received(&world, "e1");
    world.deliver(&first).await;
    let other = world.alkax("e1", "return.received", json!({}));
    assert_eq!(world.post(&other).await, "409");
    assert_eq!(world.post(&other).await, "409");
    assert_eq!(world.post(&first).await, "duplicate");
    world.run_for(5 * MINUTE).await;

    assert_eq!(world.outside.seen("app").len(), 1);
    assert_eq!(world.operator.body(&world.key("returns", "e1")).await.unwrap(), first.body);
    assert_eq!(world.ids_in(State::Held).await, ["e1"]);
    assert_eq!(world.notes.count("outcome: Variant"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_replay_is_a_duplicate_for_as_long_as_the_source_retains() {
    let world = World::new(&format!("sources.returns.retention = \"forever\"\n{TO_APP}"));
    world.deliver(&received(&world, "e1")).await;
    world.deliver(&world.myaza("evt_1")).await;
    world.age(89 * DAY).await;
    assert_eq!(world.post(&world.myaza("evt_1")).await, "duplicate");
    world.age(600 * DAY).await;
    assert_eq!(world.post(&received(&world, "e1")).await, "duplicate");
    assert_eq!(world.post(&world.myaza("evt_1")).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn storage_trouble_is_503_within_the_senders_patience() {
    for trouble in [Trouble::Refused, Trouble::LostAnswer, Trouble::Hang, Trouble::HangAfter] {
        let world = World::new(TO_APP);
        world.store.after(0, trouble);
        let start = Instant::now();
        let response = world.answer_to(&received(&world, "e1")).await;
        assert_eq!(response.status(), 503);
        assert!(response.headers().contains_key("retry-after"));
        assert!(start.elapsed() < SECOND * 5 / 2);

        // The retry is queued even where the first request's write went through.
        assert_ne!(world.post(&received(&world, "e1")).await, "503");
        world.work().await;
        assert_eq!(world.outside.seen("app").len(), 1, "{trouble:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_endpoint_never_redirects_and_names_each_wrong_request() {
    let world = World::new(TO_APP);
    let post = received(&world, "e1");
    assert_eq!(world.post(&post.clone().to("/webhooks/returns/")).await, "accepted");
    for path in
        ["/", "/webhooks/", "/webhooks/nobody", "/webhooks/kyc/ref", "/webhooks/returns/a/b"]
    {
        assert_eq!(world.post(&post.clone().to(path)).await, "404", "{path}");
    }
    let get = world.answer_to(&Post { method: Method::GET, ..post.clone() }).await;
    assert_eq!((get.status().as_u16(), get.headers()["allow"].to_str().unwrap()), (405, "POST"));
    assert_eq!(world.post(&Post { body: vec![b' '; MAX_BODY + 1].into(), ..post }).await, "413");
}

#[tokio::test(start_paused = true)]
async fn no_note_holds_a_body_a_signature_or_a_key() {
    let world = World::new(TO_APP);
    world.outside.answer("app", Answer::text("MARKER").with("x", "MARKER").after(MINUTE));
    let post = received(&world, "e1");
    world.deliver(&post).await;
    world.post(&post.clone().with("x-alkax-signature", "v1=MARKER")).await;
    world.post(&world.alkax("e1", "return.received", json!("MARKER"))).await;
    world.post(&post.clone().to("/webhooks/MARKER")).await;
    world.memory.source_keys.set(r#"{ "returns": { "MARKER": "MARKER" } }"#);
    world.wait(10 * MINUTE).await;
    assert_eq!(world.post(&received(&world, "e2")).await, "503");
    world.memory.source_keys.set(r#""MARKER""#);
    world.wait(2 * HOUR).await;
    assert_eq!(world.post(&received(&world, "e2")).await, "503");

    assert!(world.notes.count("") >= 8);
    for secret in ["MARKER", ALKAX_KEY, post.headers["x-alkax-signature"].to_str().unwrap()] {
        assert_eq!(world.notes.count(secret), 0);
    }
    assert!(!world.holds(post.headers["x-alkax-signature"].to_str().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn sandbox_and_production_share_no_id_and_no_idempotency_key() {
    let production = World::new(TO_APP);
    let sandbox =
        production.deploy_file(&format!("{SOURCES}{TO_APP}").replace("\"test\"", "\"sandbox\""));
    production.deliver(&received(&production, "e1")).await;
    sandbox.deliver(&received(&sandbox, "e1")).await;
    assert_eq!(production.outside.all("app", "pokea-environment"), ["test", "sandbox"]);
    let keys = production.outside.all("app", "idempotency-key");
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test(start_paused = true)]
async fn an_allow_list_refuses_other_addresses_and_fails_safe_without_one() {
    let world = World::new(r#"sources.returns.allow_ips = ["192.0.2.0/24"]"#);
    let from = |peer: &str| Post { peer: peer.parse().ok(), ..received(&world, "e1") };
    assert_eq!(world.post(&from("198.51.100.7")).await, "401");
    assert_eq!(world.post(&from("unknown")).await, "503");
    assert_eq!(world.post(&from("::ffff:192.0.2.9")).await, "accepted");
}
