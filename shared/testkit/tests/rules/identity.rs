//! What counts as the same event: races, variants, twins and batches.

use futures_util::future::join_all;
use pokea_inbox::record::{Stage, State};
use serde_json::json;

use crate::world::*;

fn world_with(scheme: &str) -> World {
    World::new(&format!(
        r#"
        sources.other = {{ scheme = "{scheme}" }}
        destinations.app.url = "https://app.example.com/hooks"
        routes = [{{ source = "other", to = "app" }}]
        schemes.batches = {{ extends = "paystack", items = "/items", id = "/id", type = "/kind" }}
        "#
    ))
}

#[tokio::test(start_paused = true)]
async fn racing_copies_are_accepted_once_and_delivered_once() {
    let world = World::new(TO_APP);
    let post = world.myaza("evt_1");
    let verdicts = join_all((0..32).map(|_| world.post(&post))).await;
    assert_eq!(verdicts.iter().filter(|verdict| *verdict == "accepted").count(), 1);
    assert_eq!(verdicts.iter().filter(|verdict| *verdict == "duplicate").count(), 31);
    world.run_for(5 * MINUTE).await;
    assert_eq!(world.outside.seen("app").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_retried_write_that_meets_itself_is_no_duplicate_and_no_second_attempt() {
    let world = World::new(TO_APP);
    world.store.always(Trouble::Repeated);
    world.deliver(&world.myaza("evt_1")).await;
    assert_eq!(world.outside.all("app", "pokea-attempt"), ["1"]);
    assert_eq!(world.state("kyc", "evt_1").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn a_variant_is_answered_200_held_and_delivered_under_its_own_key_once_released() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza_with("evt_1", "t", json!({ "amount": 1, "same": 0 }))).await;
    let variant = world.myaza_with("evt_1", "t", json!({ "amount": 2, "same": 0 }));
    assert_eq!(world.post(&variant).await, "duplicate");
    world.run_for(2 * MINUTE).await;
    assert_eq!((world.outside.seen("app").len(), world.sweep().await.held), (1, 1));

    let details = world.operator.details(&world.key("kyc", "evt_1")).await.unwrap();
    assert_eq!(details.variants[0].changed, ["/data/amount"]);
    world.operator.release(&details.variants[0].summary.key).await.unwrap();
    world.work().await;
    let seen = world.outside.seen("app");
    assert_eq!(seen[1].body, variant.body);
    assert_ne!(seen[0].header("idempotency-key"), seen[1].header("idempotency-key"));
}

#[tokio::test(start_paused = true)]
async fn ids_of_any_length_and_script_stay_distinct_and_safe_in_headers() {
    let world = world_with("stripe");
    let long = "é".repeat(50_000);
    let ids = [format!("{long}a"), format!("{long}b"), "a\r\nb: c/\u{ffff}%".to_owned()];
    for id in &ids {
        let post = world.signed("other", id, json!({ "id": id, "type": id }).to_string());
        world.deliver(&post).await;
        assert_eq!(world.post(&post).await, "duplicate");
        assert_eq!(world.operator.find(id, None).await.unwrap()[0].state, State::Done);
    }
    let sent = world.outside.all("app", "pokea-event-id");
    assert!(sent[0].len() < 1024 && sent[0] != sent[1]);
    assert_eq!(sent[2], "a%0D%0Ab:%20c/%EF%BF%BF%25");
}

#[tokio::test(start_paused = true)]
async fn an_item_sent_again_in_another_batch_is_delivered_once() {
    let world = world_with("batches");
    let batch = |ids: &[&str]| {
        let items: Vec<_> = ids.iter().map(|id| json!({ "id": id, "kind": "opened" })).collect();
        world.signed("other", "", json!({ "live": true, "items": items }).to_string())
    };
    world.deliver(&batch(&["a", "b"])).await;
    world.deliver(&batch(&["b", "c", "c"])).await;
    assert_eq!(world.post(&batch(&["a", "b"])).await, "duplicate");

    assert_eq!(world.outside.all("app", "pokea-event-id"), ["a", "b", "c"]);
    assert_eq!(world.outside.seen("app")[0].json(), json!({ "id": "a", "kind": "opened" }));
    let batch = world.operator.details(&world.key("other", "a")).await.unwrap().batch.unwrap();
    assert_eq!(world.operator.body(&batch).await.unwrap(), r#"{"items":[],"live":true}"#);
}

#[tokio::test(start_paused = true)]
async fn a_huge_batch_is_split_across_crashes_and_leaves_no_second_copy() {
    let world = world_with("batches");
    let items: Vec<_> = (0..3000).map(|id| json!({ "id": id, "note": noise(20) })).collect();
    let post = world.signed("other", "", json!({ "items": items }).to_string());
    assert_eq!(world.post(&post).await, "accepted");
    let message = world.memory.queue.take_due().remove(0);

    world.store.after(1500, Trouble::Hang);
    world.worker.work(&message, TURN).await.unwrap_err();
    let stage = async || world.ledger.load(&message.event).await.unwrap().unwrap().event().stage;
    assert_eq!(stage().await, Stage::Batch(1024));
    world.run_for(5 * MINUTE).await;
    assert_eq!(stage().await, Stage::Split(3000));
    assert_eq!(world.outside.seen("app").len(), 3000);
    assert!(world.memory.objects.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn erasing_an_item_leaves_no_copy_in_its_batch_however_large_the_rest() {
    let world = world_with("batches");
    let (items, rest) = (json!([{ "id": "a", "person": "MARKER" }]), noise(100_000));
    world
        .deliver(&world.signed("other", "", json!({ "items": items, "rest": rest }).to_string()))
        .await;
    world.operator.erase(vec![world.key("other", "a")]).await.unwrap();
    assert!(!world.holds("MARKER") && world.holds(&rest));
}

#[tokio::test(start_paused = true)]
async fn a_split_that_is_interrupted_at_any_call_leaves_no_copy_once_its_message_comes_again() {
    for step in 0.. {
        let world = world_with("batches");
        let items: Vec<_> =
            (0..2).map(|id| json!({ "id": id, "note": noise(3000 + id) })).collect();
        world.post(&world.signed("other", "", json!({ "items": items }).to_string())).await;
        assert_eq!(world.memory.objects.all().len(), 1);
        let message = world.memory.queue.take_due().remove(0);
        world.store.after(step, Trouble::LostAnswer);
        if world.worker.work(&message, TURN).await.is_ok() {
            assert!(step > 3);
            break;
        }
        world.worker.work(&message, TURN).await.unwrap();
        assert!(world.memory.objects.all().is_empty(), "interrupted at call {step}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_cannot_be_split_is_delivered_whole() {
    let world = world_with("batches");
    world.deliver(&world.signed("other", "", "not json")).await;
    assert_eq!(world.outside.seen("app")[0].body, "not json");
}
