//! Routes, attempts, leases, and what an HTTP destination receives.

use std::time::Duration;

use pokea_delivery::Unfinished;
use pokea_inbox::{
    QueueMessage,
    record::{DeliveryState, State, Wait},
};
use pokea_testkit::memory::Memory;
use serde_json::json;
use standardwebhooks::Webhook;
use tokio::time::Instant;

use crate::world::*;

const TO_BOTH: &str = r#"
    destinations.app.url = "https://app.example.com/hooks"
    destinations.audit.url = "https://audit.example.com/hooks"
    routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "audit" }]
"#;

fn gaps(world: &World, host: &str) -> Vec<Duration> {
    world.outside.seen(host).windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

#[tokio::test(start_paused = true)]
async fn the_standard_webhooks_library_verifies_a_delivery_under_each_live_key() {
    let world = Ground::new(Memory::starting_at(jiff::Timestamp::now(), 1)).deploy(TO_APP);
    let newer = pokea_delivery::generate_signing_key(&*world.memory.host);
    let newer = secrecy::ExposeSecret::expose_secret(&newer);
    world.memory.destination_keys.set(&json!({ "app": [newer, APP_KEY] }).to_string());
    world.deliver(&world.myaza("evt_1")).await;

    let seen = world.outside.seen("app").remove(0);
    for key in [newer, APP_KEY] {
        Webhook::new(key).unwrap().verify(&seen.body, &seen.headers).unwrap();
        Webhook::new(key).unwrap().verify(b"other", &seen.headers).unwrap_err();
    }
    assert_eq!(seen.header("webhook-id"), seen.header("idempotency-key"));
    let mut names: Vec<_> = seen.headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "content-type idempotency-key pokea-attempt pokea-environment pokea-event-id \
         pokea-event-type pokea-source webhook-id webhook-signature webhook-timestamp \
         x-myaza-event x-myaza-event-id"
    );
}

#[tokio::test(start_paused = true)]
async fn routes_match_by_type_and_several_to_one_destination_make_one_delivery() {
    let world = World::new(
        r#"
        destinations.app.url = "https://app.example.com/hooks"
        destinations.app.headers = { x-team = "kyc", authorization = { secret = "api", prefix = "Bearer " } }
        routes = [
            { source = "kyc", types = ["verification.*"], to = "app" },
            { source = "kyc", types = ["*.completed"], to = "app" },
        ]
        "#,
    );
    world.deliver(&world.myaza("evt_1")).await;
    world.deliver(&world.myaza_with("evt_2", "account.closed", json!({}))).await;
    assert_eq!(world.outside.all("app", "authorization"), ["Bearer api token"]);
    assert_eq!(world.outside.all("app", "x-team"), ["kyc"]);
    assert_eq!(world.ids_in(State::Unrouted).await, ["evt_2"]);
    assert!(world.event("kyc", "evt_2").await.expires.is_some());
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_to_an_hour_for_about_seven_days_and_then_the_event_is_dead() {
    let world = World::new(TO_APP);
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.myaza("evt_1")).await;
    world.run_for(8 * DAY).await;

    let gaps = gaps(&world, "app");
    assert!(gaps[0] < 10 * SECOND && gaps[1] < MINUTE, "short waits do not take a minute");
    assert!(gaps.iter().all(|gap| *gap <= HOUR + MINUTE));
    assert!(gaps[20..].iter().any(|gap| *gap != gaps[20]), "there is jitter");
    assert!((6 * DAY..8 * DAY).contains(&gaps.iter().sum::<Duration>()));

    let event = world.event("kyc", "evt_1").await;
    assert_eq!((event.state(), event.expires, world.sweep().await.dead), (State::Dead, None, 1));
    let keys = world.outside.all("app", "idempotency-key");
    assert!(keys.iter().all(|key| *key == keys[0]));
    let history = &event.deliveries["app"].history;
    assert_eq!((history[0].number, history[9].number), (1, keys.len() as u32));
    assert_eq!((history[9].status, history[9].error.clone()), (Some(500), Some("status".into())));
    assert!(world.memory.store.items().iter().all(|item| item.data.len() < 850));
}

#[tokio::test(start_paused = true)]
async fn only_a_2xx_is_success() {
    for (status, state) in [(204, State::Done), (302, State::Retrying), (410, State::Retrying)] {
        let world = World::new(TO_APP);
        world
            .outside
            .answer("app", Answer::status(status).with("location", "https://audit.example.com"));
        world.deliver(&world.myaza("evt_1")).await;
        assert_eq!(world.state("kyc", "evt_1").await, state);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_up_to_an_hour() {
    let cases = [("40", 40), ("Fri, 15 Jan 2027 08:10:00 GMT", 600), ("999999999999", 3600)];
    for (asked, seconds) in cases {
        let world = World::new(TO_APP);
        world.outside.answer("app", Answer::status(429).with("retry-after", asked));
        world.deliver(&world.myaza("evt_1")).await;
        world.run_for(HOUR + 2 * MINUTE).await;
        let wait = seconds * SECOND;
        assert!((wait..=wait + MINUTE).contains(&gaps(&world, "app")[0]), "{asked}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_comes_early_or_twice_starts_no_attempt() {
    let world = World::new(&format!("destinations.app.retries = [\"10m\"]\n{TO_APP}"));
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.myaza("evt_1")).await;
    let key = world.key("kyc", "evt_1");
    for message in [QueueMessage::to_event(key.clone()), QueueMessage::to_delivery(key, "app")] {
        world.worker.work(&message, TURN).await.unwrap();
    }
    assert_eq!(world.outside.seen("app").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_destinations_retries_never_repeat_another() {
    let world = World::new(TO_BOTH);
    world.outside.answer("audit", Answer::status(503));
    world.deliver(&world.myaza("evt_1")).await;
    world.run_for(2 * MINUTE).await;
    let event = world.event("kyc", "evt_1").await;
    assert_eq!((event.state(), event.expires), (State::Retrying, None));

    world.outside.answer("audit", Answer::status(200));
    world.run_for(10 * MINUTE).await;
    let event = world.event("kyc", "evt_1").await;
    assert!(event.state() == State::Done && event.expires.is_some());
    assert_eq!(world.outside.seen("app").len(), 1);
    assert_ne!(
        world.outside.all("app", "webhook-id")[0],
        world.outside.all("audit", "webhook-id")[0]
    );
}

#[tokio::test(start_paused = true)]
async fn a_hanging_destination_holds_up_neither_its_siblings_nor_later_events() {
    let world = World::new(TO_BOTH);
    world.outside.answer("audit", Answer::status(200).after(HOUR));
    let start = Instant::now();
    for number in 0..10 {
        world.post(&world.myaza(&format!("evt_{number}"))).await;
    }
    let meanwhile = async {
        world.wait(SECOND).await;
        assert_eq!(world.event("kyc", "evt_9").await.deliveries["app"].state, DeliveryState::Done);
    };
    tokio::join!(world.work(), meanwhile);
    assert_eq!(start.elapsed(), 15 * SECOND, "a batch takes one timeout, not ten");

    // From now on it is known to hang, and only its dispatcher waits for it.
    let start = Instant::now();
    world.post(&world.myaza("evt_10")).await;
    let message = QueueMessage::to_event(world.key("kyc", "evt_10"));
    world.worker.work(&message, TURN).await.unwrap();
    assert_eq!((world.outside.seen("app").len(), start.elapsed()), (11, Duration::ZERO));
    let waiting = &world.event("kyc", "evt_10").await.deliveries["audit"];
    assert_eq!((waiting.wait, waiting.attempts), (Some(Wait::SlowDestination), 0));

    world.outside.answer("audit", Answer::status(200));
    world.run_for(3 * MINUTE).await;
    assert_eq!(world.ids_in(State::Done).await.len(), 11);
}

#[tokio::test(start_paused = true)]
async fn a_destination_without_a_key_spends_no_attempts_and_shows_as_overdue() {
    let world = World::new(&format!("destinations.app.retries = []\n{TO_APP}"));
    world.memory.destination_keys.set("{}");
    world.deliver(&world.myaza("evt_1")).await;
    world.run_for(HOUR).await;
    let delivery = &world.event("kyc", "evt_1").await.deliveries["app"];
    assert_eq!((delivery.wait, delivery.attempts), (Some(Wait::NoKey), 0));
    assert_eq!(world.sweep().await.overdue_seconds, 3600);

    world.memory.destination_keys.set(&json!({ "app": APP_KEY }).to_string());
    world.run_for(MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-attempt"), ["1"]);
}

#[tokio::test(start_paused = true)]
async fn paused_time_spends_no_attempts_and_receiving_goes_on() {
    let world = World::new(&format!("destinations.app.retries = []\n{TO_BOTH}"));
    world.operator.pause("app").await.unwrap();
    world.deliver(&world.myaza("evt_1")).await;
    world.age(200 * DAY).await;
    assert_eq!(world.sweep().await, pokea_inbox::Sweep::default());
    assert_eq!((world.outside.seen("app").len(), world.outside.seen("audit").len()), (0, 1));

    world.operator.resume("app").await.unwrap();
    world.run_for(MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-attempt"), ["1"]);
}

#[tokio::test(start_paused = true)]
async fn work_whose_destination_has_been_removed_becomes_dead() {
    let world = World::new(TO_BOTH);
    world.operator.pause("audit").await.unwrap();
    world.deliver(&world.myaza("evt_1")).await;
    let world = world.deploy(TO_APP);
    world.run_for(MINUTE).await;
    assert_eq!(world.ids_in(State::Dead).await, ["evt_1"]);
}

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_that_might_not_end_before_the_deadline() {
    let world = World::new(TO_APP);
    world.post(&world.myaza("evt_1")).await;
    let message = world.memory.queue.take_due().remove(0);
    assert_eq!(world.worker.work(&message, 16 * SECOND).await, Err(Unfinished::OutOfTime));
    world.worker.work(&message, TURN).await.unwrap();
    assert_eq!(world.outside.all("app", "pokea-attempt"), ["1"]);
}

/// Starts an attempt at `evt_1` and kills the worker in the middle of it.
async fn crash_in_an_attempt(world: &World) -> QueueMessage {
    let message = QueueMessage::to_event(world.key("kyc", "evt_1"));
    world.outside.answer("app", Answer::status(200).after(HOUR));
    tokio::time::timeout(SECOND, world.worker.work(&message, TURN)).await.unwrap_err();
    world.outside.answer("app", Answer::status(200));
    message
}

#[tokio::test(start_paused = true)]
async fn a_crashed_attempt_is_repeated_after_its_lease_under_the_same_key() {
    let world = World::new(&format!("destinations.app.retries = []\n{TO_APP}"));
    world.post(&world.myaza("evt_1")).await;
    crash_in_an_attempt(&world).await;
    world.work().await;
    assert_eq!(world.outside.seen("app").len(), 1, "the lease still holds");

    world.run_for(MINUTE).await;
    let keys = world.outside.all("app", "idempotency-key");
    assert_eq!(keys, [keys[0].as_str(); 2]);
    let history = &world.event("kyc", "evt_1").await.deliveries["app"].history;
    let errors: Vec<_> = history.iter().map(|attempt| attempt.error.clone()).collect();
    assert_eq!(errors, [Some("interrupted".into()), None]);
}

#[tokio::test(start_paused = true)]
async fn the_only_worker_resumes_at_once_after_a_restart() {
    let world = World::new(TO_APP);
    world.post(&world.myaza("evt_1")).await;
    let message = crash_in_an_attempt(&world).await;
    world.worker_on(&world.ledger).alone().work(&message, TURN).await.unwrap();
    assert_eq!(world.state("kyc", "evt_1").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_crashes_every_worker_comes_to_rest() {
    let world = World::new(&format!("destinations.app.retries = []\n{TO_APP}"));
    world.post(&world.myaza("evt_1")).await;
    world.outside.answer("app", Answer::status(200).after(HOUR));
    for _ in 0..6 {
        world.sweep().await;
        tokio::time::timeout(SECOND, world.work()).await.unwrap_err();
        world.wait(MINUTE).await;
    }
    world.run_for(MINUTE).await;
    assert_eq!(world.state("kyc", "evt_1").await, State::Dead);
}

#[tokio::test(start_paused = true)]
async fn a_chain_of_short_retries_stays_under_lambdas_loop_limit() {
    let retries = ["\"1s\""; 30].join(",");
    let world = World::new(&format!("destinations.app.retries = [{retries}]\n{TO_APP}"));
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.myaza("evt_1")).await;
    world.run_for(59 * SECOND).await;
    assert_eq!(world.outside.seen("app").len(), 9);
    world.run_for(5 * MINUTE).await;
    assert_eq!(world.outside.seen("app").len(), 31);
}
