//! Bodies are bytes, wherever they are kept, for exactly as long as their event.

use bytes::Bytes;
use pokea_inbox::{MAX_BODY, record::State};
use pokea_operator::Replay;
use serde_json::json;

use crate::world::*;

fn large(world: &World, id: &str) -> Post {
    world.myaza_with(id, "t", json!(noise(100_000)))
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_body_arrives_byte_for_byte() {
    let world = World::new(TO_APP);
    let bodies: [Bytes; 10] = [
        "".into(),
        "\u{feff}{\"a\":\r\n\"ሰላም 👋\"}\r\n".into(),
        b"\xff\xfe\0 not text"[..].into(),
        "[".repeat(200_000).into(),
        "a".repeat(32 * 1024).into(),
        "a".repeat(32 * 1024 + 1).into(),
        noise(500).into(),
        noise(9_000).into(),
        noise(20_000).into(),
        noise(MAX_BODY).into(),
    ];
    for (number, body) in bodies.iter().enumerate() {
        let post = world.myaza_raw(&format!("evt_{number}"), body.clone());
        world.deliver(&post.with("content-type", "text/plain; charset=ISO-8859-1")).await;
        let seen = world.outside.seen("app").remove(number);
        assert!(seen.body == body, "body {number}");
        assert_eq!(seen.header("content-type"), "text/plain; charset=ISO-8859-1");
    }
    assert!(world.memory.store.items().iter().all(|item| item.body.len() <= 4 * 1024));
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_leaves_no_object_and_takes_none() {
    let world = World::new(TO_APP);
    assert_eq!(world.post(&large(&world, "evt_1")).await, "accepted");
    assert_eq!(world.post(&large(&world, "evt_1")).await, "duplicate");
    assert_eq!(world.memory.objects.all().len(), 1);
    world.work().await;
    assert_eq!(world.outside.seen("app")[0].body, large(&world, "evt_1").body);
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_of_an_expiring_event_leaves_its_object_for_a_write_that_may_yet_land() {
    let world = World::new(TO_APP);
    world.deliver(&large(&world, "evt_1")).await;
    world.wait(90 * DAY - MINUTE).await;
    assert_eq!(world.post(&large(&world, "evt_1")).await, "duplicate");
    assert_eq!(world.memory.objects.all().len(), 2);
    world.wait(2 * HOUR).await;
    assert_eq!(world.sweep().await.purged, 2);
}

#[tokio::test(start_paused = true)]
async fn a_variant_of_an_expiring_event_shares_no_object_with_a_write_that_may_yet_land() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza_with("evt_1", "t", json!("small"))).await;
    world.wait(90 * DAY - MINUTE).await;
    let variant = large(&world, "evt_1");
    assert_eq!(world.post(&variant).await, "duplicate");
    assert_eq!(world.memory.objects.all().len(), 2);

    world.wait(2 * HOUR).await;
    assert_eq!(world.sweep().await.purged, 1);
    let family = world.operator.family(&world.key("kyc", "evt_1")).await.unwrap();
    assert_eq!(world.operator.body(family.last().unwrap()).await.unwrap(), variant.body);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_is_purged_and_the_retrys_object_is_not() {
    let world = World::new(TO_APP);
    world.store.after(0, Trouble::Refused);
    assert_eq!(world.post(&large(&world, "evt_1")).await, "503");
    world.deliver(&large(&world, "evt_1")).await;
    assert_eq!(world.sweep().await.purged, 0);
    world.wait(2 * HOUR).await;
    assert_eq!(world.sweep().await.purged, 1);
    let body = world.operator.body(&world.key("kyc", "evt_1")).await.unwrap();
    assert_eq!(body, large(&world, "evt_1").body);
}

#[tokio::test(start_paused = true)]
async fn an_object_goes_when_its_event_expires_and_never_while_it_is_unfinished() {
    let world = World::new(&format!("destinations.app.retries = []\n{TO_APP}"));
    world.deliver(&large(&world, "done")).await;
    world.outside.answer("app", Answer::status(500));
    world.deliver(&large(&world, "dead")).await;
    for (days, objects) in [(1, 2), (88, 2), (2, 1), (400, 1)] {
        world.age(days * DAY).await;
        world.sweep().await;
        assert_eq!(world.memory.objects.all().len(), objects);
    }
    assert_eq!(world.state("kyc", "dead").await, State::Dead);

    world.outside.answer("app", Answer::status(200));
    world.replay("kyc", "dead", Replay::default()).await;
    assert_eq!(world.outside.seen("app")[2].body, large(&world, "dead").body);
    world.age(91 * DAY).await;
    world.sweep().await;
    assert!(world.memory.objects.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_expired_event_that_the_store_has_kept_goes_before_its_object() {
    let world = World::new(TO_APP);
    world.deliver(&large(&world, "evt_1")).await;
    world.wait(91 * DAY).await;
    assert_eq!(world.sweep().await.purged, 1);
    assert!(world.operator.find("evt_1", None).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_events_details_outlast_the_loss_of_its_variants_body() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza("evt_1")).await;
    world.post(&large(&world, "evt_1")).await;
    let (object, _) = world.memory.objects.all().pop_first().unwrap();
    world.ledger.delete_object(&object).await.unwrap();
    let details = world.operator.details(&world.key("kyc", "evt_1")).await.unwrap();
    assert_eq!(details.variants[0].changed, [""]);
}
