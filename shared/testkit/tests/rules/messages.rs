//! The copy of a new event's record that its queue message carries.

use pokea_inbox::{QueueMessage, record::State};
use serde_json::json;

use crate::world::*;

async fn message_for(world: &World, post: &Post) -> QueueMessage {
    world.post(post).await;
    world.memory.queue.take_due().pop().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_new_event_is_delivered_without_a_read_and_its_message_holds_no_content() {
    let world = World::new(TO_APP);
    world.deliver(&world.myaza("evt_0")).await;
    let post = world.myaza_with("evt_1", "verification.completed", json!("in-the-body"));
    let message = message_for(&world, &post.clone().with("x-note", "in-a-header")).await;
    assert!(!serde_json::to_string(&message).unwrap().contains("in-"));

    world.store.take_reads();
    world.worker.work(&message, TURN).await.unwrap();
    assert_eq!(world.store.take_reads(), 0);
    assert_eq!(world.outside.seen("app")[1].body, post.body);
    let stored = world.ledger.load(&message.event).await.unwrap().unwrap();
    assert_eq!(world.ledger.body(&stored).await.unwrap(), post.body);
}

#[tokio::test(start_paused = true)]
async fn an_outdated_copy_neither_repeats_a_delivery_nor_brings_back_an_erased_event() {
    let world = World::new(TO_APP);
    let twice = message_for(&world, &world.myaza("twice")).await;
    let erased = message_for(&world, &world.myaza("erased")).await;
    assert!(twice.record.is_some() && erased.record.is_some());
    world.operator.erase(vec![erased.event.clone()]).await.unwrap();

    for message in [&twice, &twice, &erased] {
        world.worker.work(message, TURN).await.unwrap();
    }
    assert_eq!(world.outside.seen("app").len(), 1);
    assert_eq!(world.state("kyc", "twice").await, State::Done);
    assert_eq!(world.state("kyc", "erased").await, State::Erased);
}

#[tokio::test(start_paused = true)]
async fn an_event_keeps_its_body_when_its_first_write_parks_it_or_finds_no_route() {
    let delayed = r#"
        destinations.app.url = "https://app.example.com/hooks"
        routes = [{ source = "kyc", to = "app", delay = "1m" }]
    "#;
    for settings in [delayed, ""] {
        let world = World::new(settings);
        let post = world.myaza("evt_1");
        world.deliver(&post).await;
        let stored = world.ledger.load(&world.key("kyc", "evt_1")).await.unwrap().unwrap();
        assert!(!stored.event().is_untouched());
        assert_eq!(world.ledger.body(&stored).await.unwrap(), post.body);
    }
}

#[tokio::test(start_paused = true)]
async fn a_character_that_sqs_refuses_stays_out_of_the_message() {
    let world = World::new(&other_to_app("stripe", ""));
    let body = json!({ "id": "evt_\u{ffff}", "type": "paid" }).to_string();
    let message = message_for(&world, &world.signed("other", "", body)).await;
    assert!(serde_json::to_string(&message).unwrap().is_ascii());
}
