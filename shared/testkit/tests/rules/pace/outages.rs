//! What failures mean for a delivery and for its destination.

use pokea_inbox::{
    QueueMessage,
    ports::Item,
    record::{DeliveryKey, DeliveryState, Reply, State, Wait},
    status::Health,
};
use pokea_operator::Replay;
use serde_json::json;
use tokio::time::Instant;

use crate::world::*;

fn to_app(settings: &str) -> World {
    World::new(&format!("{settings}\n{TO_APP}"))
}

async fn health(world: &World) -> Health {
    world.operator.status().await.unwrap().destinations["app"].health
}

async fn post_many(world: &World, prefix: &str, count: usize) {
    for number in 0..count {
        world.post(&world.myaza(&format!("{prefix}_{number}"))).await;
        world.wait(SECOND / 1000).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_slows_the_whole_destination_and_spends_no_attempt() {
    for status in [429, 503] {
        let world = to_app("destinations.app.retries = []");
        world.outside.answer("app", Answer::status(status).with("retry-after", 20));
        world.deliver(&world.myaza("evt_1")).await;
        world.deliver(&world.myaza("evt_2")).await;
        world.run_for(70 * SECOND).await;
        let seen = world.outside.seen("app");
        assert_eq!(seen.len(), 4);
        assert!(seen.windows(2).all(|pair| pair[1].at - pair[0].at >= 20 * SECOND));
        assert_eq!(health(&world).await, Health::Healthy);

        world.outside.answer("app", Answer::status(200));
        world.run_for(3 * MINUTE).await;
        assert_eq!(world.ids_in(State::Done).await.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_wait_that_a_burst_is_asked_for_holds_the_destination() {
    let world = to_app("");
    world.outside.answer("app", Answer::status(429).after(SECOND / 10));
    let patience = Answer::status(429).with("retry-after", 600).after(SECOND / 5);
    world.outside.answer_if("app", "evt_1", patience);
    post_many(&world, "evt", 2).await;
    world.run_for(9 * MINUTE).await;
    assert_eq!(world.outside.seen("app").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_destination_that_refuses_everything_raises_the_alarm() {
    let world = to_app("");
    world.outside.answer("app", Answer::status(429));
    world.deliver(&world.myaza("evt_1")).await;
    world.run_for(10 * MINUTE).await;
    assert_eq!(world.sweep().await.failing, 1);
    assert!(world.outside.seen("app").len() < 15);
}

#[tokio::test(start_paused = true)]
async fn new_events_go_direct_again_once_the_refusals_have_stopped() {
    let world = to_app("");
    world.outside.answer("app", Answer::status(429));
    world.deliver(&world.myaza("evt_0")).await;
    world.outside.answer("app", Answer::status(200));
    world.run_for(MINUTE).await;
    world.deliver(&world.myaza("evt_1")).await;
    assert_eq!(world.ledger.statuses().await.unwrap()["app"].slowdown, None);
}

#[tokio::test(start_paused = true)]
async fn a_few_poison_events_never_mark_their_destination() {
    for answer in [Answer::status(500), Answer::status(200).after(HOUR)] {
        let world = to_app("");
        world.outside.answer("app", answer);
        post_many(&world, "poison", 2).await;
        world.run_for(HOUR).await;
        assert!(world.outside.seen("app").len() > 15);
        assert_eq!(health(&world).await, Health::Healthy);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_run_of_poison_events_does_not_hold_up_those_behind_it() {
    let world = to_app("destinations.app.retries = ['1h']");
    world.outside.answer_if("app", "poison", Answer::status(500));
    world.operator.pause("app").await.unwrap();
    post_many(&world, "poison", 300).await;
    post_many(&world, "fine", 20).await;
    world.work().await;
    world.wait(MINUTE).await;

    world.operator.resume("app").await.unwrap();
    let start = Instant::now();
    world.run_for(5 * SECOND).await;
    assert_eq!(world.ids_in(State::Done).await.len(), 20);
    assert!(start.elapsed() < 10 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn what_failed_in_an_outage_follows_the_first_success_whatever_its_back_off() {
    let world = to_app("destinations.app.retries = ['40m']");
    world.outside.answer("app", Answer::status(500).after(SECOND / 10));
    post_many(&world, "evt", 20).await;
    world.run_for(5 * MINUTE).await;
    assert_eq!((health(&world).await, world.outside.seen("app").len()), (Health::Failing, 20));

    world.outside.answer("app", Answer::status(200));
    world.outside.answer_if("app", "evt_7", Answer::status(500));
    let start = Instant::now();
    world.deliver(&world.myaza("new")).await;
    assert!(start.elapsed() < 3 * SECOND);
    assert_eq!(
        (health(&world).await, world.ids_in(State::Done).await.len()),
        (Health::Healthy, 20)
    );
    // The early attempt was free, and is made only once.
    world.run_for(10 * MINUTE).await;
    let poison = &world.event("kyc", "evt_7").await.deliveries["app"];
    assert_eq!((poison.state, poison.attempts), (DeliveryState::Retrying, 2));
}

#[tokio::test(start_paused = true)]
async fn a_resume_does_not_make_a_hanging_destination_healthy() {
    let world = to_app("");
    world.outside.answer("app", Answer::status(200).after(HOUR));
    post_many(&world, "evt", 5).await;
    world.work().await;
    world.operator.pause("app").await.unwrap();
    world.operator.resume("app").await.unwrap();
    assert_eq!(health(&world).await, Health::TimingOut);
}

#[tokio::test(start_paused = true)]
async fn nothing_starts_once_pause_has_returned() {
    for is_backlog in [false, true] {
        let world = to_app("");
        world.outside.answer("app", Answer::status(200).after(SECOND / 2));
        let traffic = async {
            post_many(&world, "evt", 500).await;
            world.wait(if is_backlog { MINUTE } else { SECOND }).await;
            for _ in 0..500 {
                let messages = world.memory.queue.take(if is_backlog { 500 } else { 10 });
                let work = messages.iter().map(|message| world.worker.work(message, TURN));
                futures_util::future::join_all(work).await;
            }
        };
        let pause = async {
            while world.outside.seen("app").len() < 10 {
                world.wait(SECOND / 10).await;
            }
            world.operator.pause("app").await.unwrap();
            world.outside.seen("app").len()
        };
        let ((), at_pause) = tokio::join!(traffic, pause);
        world.run_for(5 * MINUTE).await;
        assert!(at_pause < 500);
        assert_eq!(world.outside.seen("app").len(), at_pause);

        world.operator.resume("app").await.unwrap();
        world.run_for(2 * MINUTE).await;
        assert_eq!(world.outside.all("app", "pokea-attempt"), ["1"; 500]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_status_to_give_up_on_is_final_and_says_nothing_of_the_destination() {
    let world = to_app("destinations.app.give_up_on = [410]");
    world.outside.answer("app", Answer::status(410));
    world.outside.answer_if("app", "other", Answer::status(404));
    post_many(&world, "gone", 10).await;
    world.deliver(&world.myaza("other")).await;
    assert_eq!(world.ids_in(State::Dead).await.len(), 10);
    assert_eq!(world.ids_in(State::Retrying).await, ["other"]);
    assert_eq!(health(&world).await, Health::Healthy);
}

#[tokio::test(start_paused = true)]
async fn the_start_of_the_latest_failing_reply_is_event_data() {
    let world = to_app("");
    let key = world.key("kyc", "evt_1");
    let text = format!("no customer Ada\0{}", "é".repeat(400));
    world.outside.answer("app", Answer::text("first").with_status(500));
    world.deliver(&world.myaza("evt_1")).await;
    world.outside.answer("app", Answer::text(&text).with_status(422));
    world.run_for(6 * SECOND).await;
    world.outside.answer("app", Answer::text("thanks").with_status(200));
    world.run_for(MINUTE).await;

    let kept = format!("no customer Ada?{}", "é".repeat(248));
    assert_eq!(world.operator.replies(&key).await.unwrap()["app"], kept);
    let details = json!(world.operator.details(&key).await.unwrap()).to_string();
    let event = format!("{:?}", world.event("kyc", "evt_1").await);
    assert!(!details.contains("Ada") && !event.contains("Ada") && world.notes.count("Ada") == 0);
    world.operator.erase(vec![key]).await.unwrap();
    assert!(!world.holds("Ada"));
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_kept_without_the_secrets_that_it_quotes() {
    let world = World::new(
        r#"
        destinations.app.url = { secret = "chat" }
        destinations.app.headers.authorization = { secret = "api", prefix = "Bearer " }
        routes = [{ source = "kyc", to = "app" }]
        "#,
    );
    let url = "https://app.example.com/T0/xyzzy1?k=plugh2";
    let keys = json!({ "app": APP_KEY, "api": "api-token", "chat": url });
    world.memory.destination_keys.set(&keys.to_string());
    let echo = "app.example.com cannot POST /T0/xyzzy1?k=plugh2 as Bearer api-token, or api-to";
    world.outside.answer("app", Answer::text(echo).with_status(404));
    world.deliver(&world.myaza("evt_1")).await;
    let replies = world.operator.replies(&world.key("kyc", "evt_1")).await.unwrap();
    assert_eq!(replies["app"], "**** cannot POST /T0/****?k=**** as Bearer ****, or ****");
}

#[test]
fn a_secret_that_contains_another_is_redacted_whole() {
    let reply = Reply::new(b"bad key tenant-private").unwrap();
    assert_eq!(reply.without(&["tenant".into(), "tenant-private".into()]).expose(), "bad key ****");
}

#[tokio::test(start_paused = true)]
async fn a_replay_keeps_to_its_rate_with_its_retries() {
    let world = to_app("destinations.app.retries = ['1s']");
    post_many(&world, "evt", 12).await;
    world.work().await;
    world.outside.answer_if("app", "evt_1", Answer::status(500));
    world.operator.limit_replays("app", 4.try_into().unwrap(), 12).await.unwrap();
    world.wait(2 * SECOND).await;
    let run = world.operator.run(Replay { again: true, ..Replay::default() }).unwrap();
    for number in 0..12 {
        world.operator.replay(&run, &world.key("kyc", &format!("evt_{number}"))).await.unwrap();
    }
    world.run_for(MINUTE).await;
    let seen = world.outside.seen("app").split_off(12);
    assert_eq!(seen.len(), 15);
    assert!(seen.windows(5).all(|five| five[4].at - five[0].at > SECOND));
}

#[tokio::test(start_paused = true)]
async fn the_events_of_one_entity_follow_each_other_without_gaps() {
    let world = to_app("");
    world.outside.answer("app", Answer::status(200).after(SECOND / 50));
    world.operator.pause("app").await.unwrap();
    for number in 0..200 {
        let (id, status) = (format!("evt_{number}"), number.to_string());
        world.deliver(&world.status_update(&id, "ver_1", &status, "2027-01-01T00:00:00Z")).await;
    }
    world.operator.resume("app").await.unwrap();
    world.work().await;
    let seen = world.outside.seen("app");
    assert_eq!(seen.len(), 200);
    assert!(seen[199].at - seen[0].at < 200 * SECOND / 45);
}

#[tokio::test(start_paused = true)]
async fn the_senders_api_is_paced_with_its_destination() {
    let world = World::new(
        r#"
        destinations.app = { url = "https://app.example.com", rate = "2/s", retries = [] }
        routes = [{ source = "kyc", to = "app", reconcile.url = "https://api.example.com/{/id}" }]
        "#,
    );
    world.outside.answer("api", Answer::status(429).with("retry-after", 30));
    post_many(&world, "evt", 10).await;
    world.run_for(20 * SECOND).await;
    assert_eq!(world.outside.seen("api").len(), 1);

    world.outside.answer("api", Answer::text("{}"));
    world.run_for(2 * MINUTE).await;
    assert_eq!(world.ids_in(State::Done).await.len(), 10);
    for host in ["api", "app"] {
        assert!(world.outside.seen(host).windows(2).all(|it| it[1].at - it[0].at >= SECOND / 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fault_of_our_own_store_spends_no_attempt() {
    let world = World::new(
        r#"
        destinations.status = { handler = "myaza-status", retries = [] }
        routes = [{ source = "kyc", to = "status", order = false }]
        "#,
    );
    let mut excused = 0;
    for calls in 0..8 {
        let id = format!("evt_{calls}");
        world.post(&world.status_update(&id, &id, "approved", "2027-01-01T00:00:00Z")).await;
        world.store.after(calls, Trouble::Refused);
        world.work().await;
        world.store.disarm();
        world.run_for(3 * MINUTE).await;
        let delivery = &world.event("kyc", &id).await.deliveries["status"];
        assert_eq!(delivery.state, DeliveryState::Done);
        excused += delivery.forgiven;
    }
    assert!(excused > 0, "the store never failed within the handler");
}

#[tokio::test(start_paused = true)]
async fn replaying_a_few_poison_events_does_not_mark_their_destination() {
    let world = to_app("destinations.app.retries = []");
    world.outside.answer_if("app", "poison", Answer::status(500));
    for number in 0..6 {
        world.deliver(&world.myaza(&format!("poison_{number}"))).await;
        world.deliver(&world.myaza(&format!("fine_{number}"))).await;
    }
    let run = world.operator.run(Replay::default()).unwrap();
    for number in 0..6 {
        world.operator.replay(&run, &world.key("kyc", &format!("poison_{number}"))).await.unwrap();
    }
    world.run_for(MINUTE).await;
    assert_eq!((health(&world).await, world.outside.seen("app").len()), (Health::Healthy, 18));
}

#[tokio::test(start_paused = true)]
async fn a_long_timeout_does_not_wait_for_a_worker_that_has_no_time_for_it() {
    let world = World::new(
        r#"
        destinations.app = { url = "https://app.example.com", rate = "1/s" }
        destinations.audit = { url = "https://audit.example.com", rate = "1/s", timeout = "60s" }
        routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "audit" }]
        "#,
    );
    post_many(&world, "evt", 70).await;
    for message in world.memory.queue.take_due() {
        world.worker.work(&message, TURN).await.unwrap();
    }
    let wake = async |name: &str, after| {
        world.wait(after).await;
        let worker = world.worker_on(&world.ledger).among(2);
        worker.work(&QueueMessage::to_dispatcher(name, None), TURN).await.unwrap();
    };
    tokio::join!(wake("app", SECOND), wake("audit", 30 * SECOND));
    assert!(world.outside.seen("audit").len() >= 15);
}

#[tokio::test(start_paused = true)]
async fn replays_that_piled_up_in_a_pause_keep_their_rate_and_delay_no_new_event() {
    let world = to_app("destinations.app.concurrency = 4");
    post_many(&world, "old", 60).await;
    world.run_for(MINUTE).await;
    world.operator.pause("app").await.unwrap();
    world.operator.limit_replays("app", 1.try_into().unwrap(), 60).await.unwrap();
    let run = world.operator.run(Replay { again: true, ..Replay::default() }).unwrap();
    for number in 0..60 {
        world.operator.replay(&run, &world.key("kyc", &format!("old_{number}"))).await.unwrap();
    }
    world.wait(SECOND).await;
    post_many(&world, "new", 30).await;
    world.work().await;

    world.operator.resume("app").await.unwrap();
    let resumed = Instant::now();
    world.run_for(2 * MINUTE).await;
    let seen =
        world.outside.seen("app").into_iter().zip(world.outside.all("app", "pokea-event-id"));
    let (new, replays): (Vec<_>, Vec<_>) = seen.skip(60).partition(|(_, id)| id.starts_with("new"));
    assert_eq!((new.len(), replays.len()), (30, 60));
    assert!(new.iter().all(|(it, _)| it.at - resumed < 2 * SECOND));
    assert!(replays.windows(2).all(|pair| pair[1].0.at - pair[0].0.at >= SECOND));
}

#[tokio::test(start_paused = true)]
async fn unreadable_deliveries_stay_overdue_but_seldom_wake_a_dispatcher() {
    let world = to_app("");
    world.operator.pause("app").await.unwrap();
    post_many(&world, "damaged", 2).await;
    world.work().await;
    let mut intact = world.memory.store.items();
    intact.retain(|item| DeliveryKey::parse(&item.key).is_some());
    for item in &intact {
        world.memory.store.plant(Item { data: "{".into(), ..item.clone() });
    }
    world.operator.resume("app").await.unwrap();
    world.run_for(30 * MINUTE).await;
    let reads = world.notes.count("Unreadable");
    assert!((2 * 6..=2 * 12).contains(&reads), "{reads}");
    assert!(world.sweep().await.overdue_seconds >= 30 * 60);

    // A retry behind them is not held up.
    world.outside.answer("app", Answer::status(429));
    world.deliver(&world.myaza("later")).await;
    world.outside.answer("app", Answer::status(200));
    world.run_for(MINUTE).await;
    assert_eq!(world.state("kyc", "later").await, State::Done);

    intact.into_iter().for_each(|item| world.memory.store.plant(item));
    world.run_for(5 * MINUTE).await;
    assert_eq!(world.ids_in(State::Done).await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_was_claimed_but_never_sent_supersedes_nothing() {
    let world = to_app("destinations.app.concurrency = 1");
    let update = |id, entity, at| world.status_update(id, entity, "approved", at);
    world.deliver(&update("quick", "ver_0", "2027-01-01T00:00:00Z")).await;
    // The newer event is claimed while a slow request has the only place, and is put back.
    world.outside.answer_if("app", "slow", Answer::status(200).after(10 * SECOND));
    world.post(&update("slow", "slow", "2027-01-01T00:00:00Z")).await;
    world.wait(SECOND / 100).await;
    world.post(&update("newer", "ver_1", "2027-01-01T00:02:00Z")).await;
    let operator = async {
        world.wait(SECOND).await;
        assert!(world.event("kyc", "newer").await.deliveries["app"].lease.is_some());
        world.operator.pause("app").await.unwrap();
    };
    tokio::join!(world.work(), operator);
    world.operator.erase(vec![world.key("kyc", "newer")]).await.unwrap();

    world.operator.resume("app").await.unwrap();
    world.post(&update("older", "ver_1", "2027-01-01T00:01:00Z")).await;
    world.run_for(2 * MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["quick", "slow", "older"]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_been_idle_since_before_a_pause_sends_nothing_and_spends_no_attempt() {
    let world = to_app("");
    let update = |id, at| world.status_update(id, "ver_1", "approved", at);
    world.deliver(&update("before", "2027-01-01T00:00:00Z")).await;
    world.operator.pause("app").await.unwrap();
    world.deliver(&update("during", "2027-01-01T00:01:00Z")).await;
    assert_eq!(world.event("kyc", "during").await.deliveries["app"].wait, Some(Wait::Paused));
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["before"]);

    world.operator.resume("app").await.unwrap();
    world.run_for(MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-attempt"), ["1", "1"]);
}
