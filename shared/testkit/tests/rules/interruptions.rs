//! Work that is overtaken, repeated or left with half a record.

use std::pin::pin;

use futures_util::FutureExt;
use pokea_inbox::{
    QueueMessage,
    ports::{Store, Write},
    record::{DeliveryKey, State},
};
use pokea_operator::Filter;

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_slow_worker_does_not_hold_again_what_has_been_released() {
    for calls in 0..8 {
        let world = World::new(TO_APP);
        let update = |id| world.status_update(id, "ver_1", "approved", "2027-01-01T00:00:00Z");
        world.deliver(&update("evt_1")).await;
        world.post(&update("evt_2")).await;

        let message = QueueMessage::to_event(world.key("kyc", "evt_2"));
        let mut slow = pin!(world.worker.work(&message, TURN).fuse());
        let ended = (0..calls).any(|_| slow.as_mut().now_or_never().is_some());
        world.work().await;
        world.operator.release(&message.event).await.unwrap();
        if !ended {
            slow.await.unwrap();
        }
        world.work().await;
        assert_eq!(world.state("kyc", "evt_2").await, State::Done, "after {calls} calls");
    }
}

#[tokio::test(start_paused = true)]
async fn items_without_ids_are_delivered_once_however_often_their_batch_is_split() {
    let world = World::new(
        r#"
        sources.other.scheme = "twins"
        destinations.app.url = "https://app.example.com/hooks"
        routes = [{ source = "other", to = "app" }]
        schemes.twins = { extends = "paystack", items = "/items", twins = "routine" }
        "#,
    );
    let batch = world.signed("other", "", r#"{"items":[{"n":1},{"n":1}]}"#);
    for sent in 1..=2 {
        world.post(&batch).await;
        let message = world.memory.queue.take_due().remove(0);
        let split = || world.worker.work(&message, TURN);
        assert_eq!(tokio::join!(split(), split()), (Ok(()), Ok(())));
        world.work().await;
        assert_eq!(world.outside.seen("app").len(), 2 * sent);
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_has_lost_a_delivery_is_unreadable_and_hides_no_other() {
    let world = World::new(TO_APP);
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.myaza("evt_1")).await;
    let items = world.memory.store.items();
    let apart = items.into_iter().find(|item| DeliveryKey::parse(&item.key).is_some()).unwrap();
    world.store.write(vec![Write::Delete(apart.key, apart.revision)]).await.unwrap();
    world.deliver(&world.myaza("evt_2")).await;

    let listing = world.operator.list(&Filter::default(), None, 10).await.unwrap();
    assert_eq!(listing.unreadable, [world.key("kyc", "evt_1")]);
    assert_eq!(listing.events.len(), 1);
}
