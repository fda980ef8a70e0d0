//! Giving work up, the delivery as the operator's unit, and the timeline of what operators did.

use pokea_inbox::record::{ActionKind, DeliveryState, Hold, State};
use pokea_operator::{Error, Filter, Replay};
use serde_json::json;

use crate::world::*;

const SETTINGS: &str = r#"
    destinations.app = { url = "https://app.example.com/hooks", retries = [] }
    destinations.audit = { url = "https://audit.example.com/hooks", retries = ["1h"] }
    routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "audit" }]
"#;

fn only(state: State) -> Filter {
    Filter { state: Some(state), ..Filter::default() }
}

/// The event `a` is dead at `app` and retrying at `audit`.
async fn failing_world() -> World {
    let world = World::new(SETTINGS);
    world.outside.answer("app", Answer::status(500));
    world.outside.answer("audit", Answer::status(500));
    world.deliver(&world.myaza("a")).await;
    world.outside.answer("app", Answer::status(200));
    world.outside.answer("audit", Answer::status(200));
    world
}

async fn dismiss(world: &World, filter: &Filter) -> usize {
    let plan = world.operator.plan_dismissal(filter).await.unwrap().events;
    for it in &plan {
        let done = world.operator.dismiss(&it.summary.key, &it.destinations, Some("poison")).await;
        assert_eq!(done.unwrap().unwrap().destinations, it.destinations);
    }
    plan.len()
}

async fn planned(world: &World, replay: Replay, filter: &Filter) -> Vec<String> {
    let plan = world.operator.plan(&world.operator.run(replay).unwrap(), filter).await.unwrap();
    plan.events
        .iter()
        .map(|it| format!("{} {}", it.summary.id, it.destinations.join(" ")))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_dismissal_ends_the_alarm_starts_the_retention_and_keeps_the_event() {
    let world = failing_world().await;
    assert_eq!(dismiss(&world, &Filter::default()).await, 1);
    assert_eq!(world.sweep().await.dead, 0);
    world.run_for(2 * HOUR).await;
    assert_eq!(world.outside.seen("audit").len(), 1);
    assert_eq!(world.ids_in(State::Dismissed).await, ["a"]);
    assert!(!world.operator.body(&world.key("kyc", "a")).await.unwrap().is_empty());
    assert_eq!(dismiss(&world, &Filter::default()).await, 0);

    world.age(91 * DAY).await;
    assert_eq!(world.ids(&Filter::default()).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn dismissing_the_dead_leaves_a_delivery_that_still_retries() {
    let world = failing_world().await;
    dismiss(&world, &only(State::Dead)).await;
    let at_app = Filter { destination: Some("app".into()), ..only(State::Dismissed) };
    assert_eq!(world.ids(&at_app).await, ["a"]);
    assert_eq!(planned(&world, Replay::default(), &Filter::default()).await, ["a audit"]);
    world.run_for(2 * HOUR).await;
    let deliveries = world.event("kyc", "a").await.deliveries;
    assert_eq!(
        [deliveries["app"].state, deliveries["audit"].state],
        [DeliveryState::Dismissed, DeliveryState::Done]
    );
}

#[tokio::test(start_paused = true)]
async fn dismissed_work_is_replayed_only_when_it_is_named() {
    let world = failing_world().await;
    dismiss(&world, &Filter::default()).await;
    for again in [false, true] {
        assert_eq!(
            planned(&world, Replay { again, ..Replay::default() }, &Filter::default()).await,
            [""; 0]
        );
    }
    assert_eq!(planned(&world, Replay::default(), &only(State::Dismissed)).await, ["a app audit"]);
    assert_eq!(world.replay("kyc", "a", Replay::default()).await, ["app", "audit"]);
    assert_eq!(world.state("kyc", "a").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_is_dismissed_before_it_is_routed_can_be_released() {
    let world = World::new(SETTINGS);
    world.post(&world.myaza("new")).await;
    world.post(&world.myaza_with("new", "other", json!("a variant"))).await;
    assert_eq!(dismiss(&world, &Filter::default()).await, 2);
    world.run_for(5 * MINUTE).await;
    assert_eq!((world.sweep().await.held, world.outside.seen("app").len()), (0, 0));

    for key in world.operator.family(&world.key("kyc", "new")).await.unwrap() {
        world.operator.release(&key).await.unwrap();
    }
    world.work().await;
    assert_eq!(world.ids_in(State::Done).await, ["new", "new"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_was_dismissed_while_new_is_still_held_after_its_release() {
    let world = World::new(SETTINGS);
    world.deliver(&world.status_update("first", "v", "ok", "2027-01-01T00:00:00Z")).await;
    world.post(&world.status_update("repeat", "v", "ok", "2027-01-01T00:00:00Z")).await;
    assert_eq!(dismiss(&world, &only(State::Pending)).await, 1);
    world.operator.release(&world.key("kyc", "repeat")).await.unwrap();
    world.work().await;
    assert_eq!(world.state("kyc", "repeat").await, State::Held);
}

#[tokio::test(start_paused = true)]
async fn the_timeline_has_each_action_and_its_caller_and_an_erasure_takes_the_reason() {
    let world = failing_world().await;
    let operator =
        world.operator.clone().acting_as(Some("arn:aws:iam::123456789012:user/a".into()));
    let (key, app) = (world.key("kyc", "a"), ["app".to_owned()]);
    assert_eq!(
        operator.dismiss(&key, &app, Some(&"x".repeat(201))).await.err(),
        Some(Error::ReasonTooLong)
    );
    operator.dismiss(&key, &app, Some("MARKER")).await.unwrap();
    operator.replay_to(&operator.run(Replay::default()).unwrap(), &key, &app).await.unwrap();
    assert!(world.holds("MARKER"));
    operator.erase(vec![key.clone()]).await.unwrap();

    let actions = operator.details(&key).await.unwrap().actions;
    let kinds = Vec::from_iter(actions.iter().map(|it| (it.kind, it.destinations.len())));
    assert_eq!(
        kinds,
        [(ActionKind::Dismissed, 1), (ActionKind::Replayed, 1), (ActionKind::Erased, 0)]
    );
    assert!(actions.iter().all(|it| it.by.as_ref().is_some_and(|by| by.ends_with("user/a"))));
    assert!(!world.holds("MARKER"));
}

#[tokio::test(start_paused = true)]
async fn a_released_repeat_still_says_why_it_was_held_and_names_the_earlier_event() {
    let world = World::new(SETTINGS);
    for id in ["first", "repeat"] {
        world.deliver(&world.status_update(id, "v", "ok", "2027-01-01T00:00:00Z")).await;
    }
    world.operator.release(&world.key("kyc", "repeat")).await.unwrap();
    let details = world.operator.details(&world.key("kyc", "repeat")).await.unwrap();
    assert_eq!(details.actions[0].hold, Some(Hold::RepeatedContent));
    assert_eq!(details.repeats, Some(world.key("kyc", "first")));
}

#[tokio::test(start_paused = true)]
async fn replaying_one_destinations_dead_sends_it_nothing_that_is_dead_elsewhere() {
    let before = r#"
        destinations.app = { url = "https://app.example.com/hooks", retries = [] }
        destinations.audit = { url = "https://audit.example.com/hooks", retries = [] }
        routes = [{ source = "kyc", to = "app" }, { source = "returns", to = "audit" }]
    "#;
    let world = World::new(before);
    world.outside.answer("app", Answer::status(500));
    world.outside.answer("audit", Answer::status(500));
    world.deliver(&world.myaza("elsewhere")).await;
    world.deliver(&world.alkax("own", "t", json!({}))).await;
    let world = world
        .deploy(&before.replace("routes = [", r#"routes = [{ source = "kyc", to = "audit" }, "#));
    for filter in [Filter::default(), only(State::Dead)] {
        assert_eq!(
            planned(&world, Replay { to: Some("audit".into()), ..Replay::default() }, &filter)
                .await,
            ["own audit"]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn replaying_the_dead_ends_no_delay_at_another_destination() {
    let world = World::new(&SETTINGS.replace(r#"to = "audit""#, r#"to = "audit", delay = "10m""#));
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.myaza("a")).await;
    assert_eq!(planned(&world, Replay::default(), &only(State::Dead)).await, ["a app"]);
    assert_eq!(world.replay("kyc", "a", Replay::default()).await, ["app"]);
}

#[tokio::test(start_paused = true)]
async fn a_bulk_replay_reports_the_records_that_it_cannot_read() {
    let world = failing_world().await;
    let mut head =
        world.memory.store.items().into_iter().find(|it| it.key == world.key("kyc", "a")).unwrap();
    head.data.pop();
    world.memory.store.plant(head);
    let run = world.operator.run(Replay::default()).unwrap();
    let plan = world.operator.plan(&run, &Filter::default()).await.unwrap();
    assert_eq!((plan.events.len(), plan.unreadable), (0, vec![world.key("kyc", "a")]));
}
