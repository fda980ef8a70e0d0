//! What Myaza's guidance asks of a receiver. Ordering and reconciliation have modules of their own.

use bytes::Bytes;
use pokea_inbox::record::State;
use serde_json::json;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn the_event_is_stored_before_the_answer_and_worked_after_it() {
    let world = World::new(TO_APP);
    let post = world.myaza("evt_1");
    let (response, follow_up) = world.receiver.handle(post.call()).await;
    assert_eq!(verdict(&response), "accepted");
    assert!(response.body().is_empty());
    assert_eq!(world.state("kyc", "evt_1").await, State::Pending);
    assert!(world.memory.queue.is_empty());

    world.receiver.follow_up(follow_up).await;
    world.work().await;
    assert_eq!(world.outside.seen("app")[0].body, post.body);
    assert_eq!(world.state("kyc", "evt_1").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn one_changed_byte_is_refused_and_stores_nothing() {
    let world = World::new(TO_APP);
    let mut post = world.myaza("evt_1");
    post.body = Bytes::from([&post.body[..], b" "].concat());
    assert_eq!(world.post(&post).await, "401");
    assert!(world.has_only_counts());
    assert_eq!(world.notes.count(r#"reason: "signature""#), 1);
}

#[tokio::test(start_paused = true)]
async fn during_a_rotation_any_signature_may_match_any_key() {
    let world = World::new(TO_APP);
    world.memory.source_keys.set(r#"{ "kyc": [{ "key": "new" }, { "key": "old" }] }"#);
    let pairs = [&["old"][..], &["new"], &["other", "old"], &["new", "other"]];
    for (number, keys) in pairs.into_iter().enumerate() {
        let post = world.myaza(&format!("evt_{number}")).signed_as_myaza(keys, world.seconds());
        assert_eq!(world.post(&post).await, "accepted", "{keys:?}");
    }
    let stranger = world.myaza("evt_9").signed_as_myaza(&["one", "two"], world.seconds());
    assert_eq!(world.post(&stranger).await, "401");
}

#[tokio::test(start_paused = true)]
async fn a_bad_timestamp_is_refused_even_for_a_known_event() {
    let world = World::new(TO_APP);
    let at = |offset| world.myaza("evt_1").signed_as_myaza(&[MYAZA_KEY], world.seconds() + offset);
    assert_eq!(world.post(&at(-300)).await, "accepted");
    assert_eq!(world.post(&at(300)).await, "duplicate");
    assert_eq!(world.post(&at(-301)).await, "401");
    assert_eq!(world.post(&at(301)).await, "401");
    for (stamp, signed) in [("", "."), ("t=soon,", "soon.")] {
        let header = format!("{stamp}v1={}", mac(MYAZA_KEY, signed, &at(0).body));
        assert_eq!(world.post(&at(0).with("x-myaza-signature-v2", header)).await, "401");
    }
}

#[tokio::test(start_paused = true)]
async fn the_unsigned_window_header_narrows_and_never_widens() {
    let world = World::new(TO_APP);
    let post = |age: i64, window: &str| {
        let post = world.myaza("evt_1").signed_as_myaza(&[MYAZA_KEY], world.seconds() - age);
        post.with("x-myaza-replay-window", window)
    };
    assert_eq!(world.post(&post(100, "60")).await, "401");
    assert_eq!(world.post(&post(400, "86400")).await, "401");
    assert_eq!(world.post(&post(100, "nonsense")).await, "accepted");
    assert_eq!(world.post(&post(100, "-5")).await, "duplicate");
}

#[tokio::test(start_paused = true)]
async fn the_legacy_signature_counts_only_where_a_source_has_chosen_it() {
    let world = World::new(r#"sources.other.scheme = "myaza-legacy""#);
    let legacy = |key| {
        let post = world.myaza("evt_1").without("x-myaza-signature-v2");
        let signature = format!("sha256={}", mac(key, "", &post.body));
        post.with("x-myaza-signature", signature)
    };
    assert_eq!(world.post(&legacy(MYAZA_KEY)).await, "401");
    assert_eq!(world.post(&legacy("key").to("/webhooks/other")).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn resend_with_a_new_delivery_id_runs_once() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza("evt_1").with("x-myaza-delivery", "del_1")).await;
    world.wait(HOUR).await;
    assert_eq!(
        world.post(&world.myaza("evt_1").with("x-myaza-delivery", "del_2")).await,
        "duplicate"
    );
    world.run_for(5 * MINUTE).await;
    assert_eq!(world.outside.seen("app").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn both_shapes_and_unknown_types_are_stored() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza_with("evt_1", "never.heard.of", json!(null))).await;
    world.deliver(&world.status_update("evt_2", "ver_1", "approved", "2027-01-01T00:00:00Z")).await;
    let types = world.outside.all("app", "pokea-event-type");
    assert_eq!(types, ["never.heard.of", "verification.status_updated"]);
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["evt_1", "evt_2"]);
}

#[tokio::test(start_paused = true)]
async fn the_signed_type_outranks_the_header() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza("evt_1").with("x-myaza-event", "verification.failed")).await;
    assert_eq!(world.event("kyc", "evt_1").await.event_type, "verification.completed");
}

#[tokio::test(start_paused = true)]
async fn a_captured_status_update_under_a_new_id_is_held_until_released() {
    let world = World::new(TO_APP);
    let captured = world.status_update("evt_1", "ver_1", "approved", "2027-01-01T00:00:00Z");
    world.deliver(&captured).await;
    world.deliver(&captured.with("x-myaza-event-id", "evt_2").with("x-myaza-event", "other")).await;
    assert_eq!(world.state("kyc", "evt_2").await, State::Held);
    assert_eq!(world.notes.count("RepeatedContent"), 1);
    assert_eq!(world.outside.seen("app").len(), 1);

    world.operator.release(&world.key("kyc", "evt_2")).await.unwrap();
    world.work().await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["evt_1", "evt_2"]);
}

#[tokio::test(start_paused = true)]
async fn a_temporary_failure_is_followed_by_a_retry_that_succeeds() {
    let world = World::new(TO_APP);
    world.store.always(Trouble::Refused);
    assert_eq!(world.post(&world.myaza("evt_1")).await, "503");
    assert_eq!(world.notes.count("status: 503"), 1);
    world.store.always(None);
    world.deliver(&world.myaza("evt_1")).await;
    assert_eq!(world.outside.seen("app").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_burst_after_an_outage_arrives_once_each() {
    let world = World::new(TO_APP);
    let posts: Vec<_> =
        (0..1200).map(|number| world.myaza(&format!("evt_{}", number / 2))).collect();
    let verdicts = futures_util::future::join_all(posts.iter().map(|post| world.post(post))).await;
    assert_eq!(verdicts.iter().filter(|verdict| *verdict == "accepted").count(), 600);
    world.run_for(3 * MINUTE).await;
    assert_eq!(world.outside.seen("app").len(), 600);
    assert_eq!(world.ids_in(State::Done).await.len(), 600);
}
