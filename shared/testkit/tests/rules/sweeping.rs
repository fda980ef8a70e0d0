//! The sweeper makes up for every lost message, and multiplies none.

use pokea_delivery::Sweeper;
use pokea_inbox::record::State;

use crate::world::*;

async fn receive_unqueued(world: &World, count: usize) {
    world.queue.always(Trouble::Refused);
    for number in 0..count {
        assert_eq!(world.post(&world.myaza(&format!("evt_{number}"))).await, "accepted");
    }
    world.queue.always(None);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_was_stored_but_never_queued_is_picked_up() {
    let world = World::new(TO_APP);
    receive_unqueued(&world, 1).await;
    assert_eq!(world.sweep().await.enqueued, 0, "its own message gets a chance first");
    world.run_for(MINUTE).await;
    assert_eq!(world.state("kyc", "evt_0").await, State::Done);
    assert_eq!(world.sweep().await.enqueued, 0);
}

#[tokio::test(start_paused = true)]
async fn work_that_is_already_in_a_long_queue_is_not_queued_again() {
    let world = World::new(TO_APP);
    receive_unqueued(&world, 1500).await;
    for expected in [1500, 0, 0] {
        world.wait(MINUTE).await;
        assert_eq!(world.sweep().await.enqueued, expected);
    }
    world.memory.queue.clear();
    assert_eq!(world.sweep().await.enqueued, 1500);
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_gets_one_wake_a_round_once_the_workers_have_stopped() {
    let world = World::new(TO_APP);
    world.outside.answer("app", Answer::status(500));
    for number in 0..50 {
        world.deliver(&world.myaza(&format!("waiting_{number}"))).await;
    }
    world.run_for(MINUTE).await;

    for number in 0..150 {
        assert_eq!(world.post(&world.myaza(&format!("evt_{number}"))).await, "accepted");
    }
    world.wait(20 * SECOND).await;
    assert_eq!(world.sweep().await.enqueued, 6, "a dispatcher has run lately");
    for expected in [150 + 1, 1, 1] {
        world.wait(MINUTE).await;
        assert_eq!(world.sweep().await.enqueued, expected);
    }

    world.outside.answer("app", Answer::status(200));
    world.run_for(15 * SECOND).await;
    assert_eq!(world.ids_in(State::Done).await.len(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_gets_wakes_that_outlast_a_crashed_dispatcher_s_lease() {
    let settings = "destinations.app.timeout = \"60s\"\ndestinations.app.concurrency = 1";
    let world = World::new(&format!("{settings}\n{TO_APP}"));
    world.outside.answer("app", Answer::status(200).after(HOUR));
    for number in 0..5 {
        assert_eq!(world.post(&world.myaza(&format!("waiting_{number}"))).await, "accepted");
    }
    tokio::time::timeout(SECOND, world.work()).await.unwrap_err();
    assert_eq!(world.outside.seen("app").len(), 1, "the dispatcher had begun");

    world.wait(65 * SECOND).await;
    for number in 0..150 {
        assert_eq!(world.post(&world.myaza(&format!("evt_{number}"))).await, "accepted");
    }
    assert_eq!(world.sweep().await.enqueued, 6, "the first wake comes while the lease holds");
}

#[tokio::test(start_paused = true)]
async fn a_failing_destination_gets_only_probes_until_one_succeeds() {
    let world = World::new(&format!("destinations.app.retries = [\"2m\", \"1h\"]\n{TO_APP}"));
    world.outside.answer("app", Answer::status(500));
    for number in 0..200 {
        world.deliver(&world.myaza(&format!("evt_{number}"))).await;
    }
    world.run_for(10 * MINUTE).await;
    let requests = world.outside.seen("app").len();
    assert!((90..=125).contains(&requests), "{requests} are not ten a minute");
    assert_eq!(world.sweep().await.failing, 1);

    world.outside.answer("app", Answer::status(200));
    world.run_for(15 * SECOND).await;
    assert_eq!(world.ids_in(State::Done).await.len(), 200);
    assert_eq!((world.outside.seen("app").len(), world.sweep().await.failing), (requests + 200, 0));
}

#[tokio::test(start_paused = true)]
async fn a_round_that_fails_or_hangs_ends_in_time_and_is_not_noted_as_finished() {
    for trouble in [Trouble::Refused, Trouble::Hang] {
        let world = World::new(TO_APP);
        world.store.always(trouble);
        let start = tokio::time::Instant::now();
        Sweeper::new(world.ledger.clone()).sweep(MINUTE).await.unwrap_err();
        assert!(start.elapsed() <= MINUTE);
        assert_eq!((world.notes.count("Swept"), world.notes.count("Fault")), (0, 1));
    }
}
