//! Routes that filter, reshape and wait.

use pokea_inbox::{
    record::{DeliveryState, State},
    status::Health,
};
use pokea_operator::{Baseline, Difference, Filter, Replay, Trial, Verdict};
use serde_json::{Value, json};

use crate::world::*;

const DESTINATIONS: &str = r#"
    destinations.app.url = "https://app.example.com/hooks"
    destinations.audit.url = "https://audit.example.com/hooks"
    destinations.queue.sqs = "arn:aws:sqs:eu-west-1:123456789012:queue"
    destinations.latest.handler = "myaza-status"
"#;

/// Each route is a destination of the source `kyc`, and its other keys.
fn routes(routes: &[(&str, &str)]) -> String {
    let route = |(to, keys): &(_, _)| format!("[[routes]]\nsource = 'kyc'\nto = '{to}'\n{keys}\n");
    DESTINATIONS.to_owned() + &routes.iter().map(route).collect::<String>()
}

async fn deliver(world: &World, id: &str, data: Value) {
    world.deliver(&world.myaza_with(id, "verification.completed", data)).await;
}

async fn last_error(world: &World, id: &str, to: &str) -> String {
    let delivery = &world.event("kyc", id).await.deliveries[to];
    assert_eq!(delivery.state, DeliveryState::Dead);
    delivery.history.last().unwrap().error.clone().unwrap().to_string()
}

#[tokio::test(start_paused = true)]
async fn a_condition_chooses_by_body_headers_and_query_and_an_event_that_none_takes_says_why() {
    let by_context = r#"when = '$headers["x-team"] == "a" and $query.tenant == "7"'"#;
    let world = World::new(&routes(&[("app", "when = '.data.n > 1'"), ("audit", by_context)]));
    deliver(&world, "large", json!({ "n": 2 })).await;
    deliver(&world, "small", json!({ "n": 1 })).await;
    let post = world.myaza("team").with("X-Team", "a");
    world.deliver(&Post { query: "tenant=7".into(), ..post }).await;

    assert_eq!(world.outside.all("app", "pokea-event-id"), ["large"]);
    assert_eq!(world.outside.all("audit", "pokea-event-id"), ["team"]);
    assert_eq!(world.state("kyc", "small").await, State::Unrouted);
    let verdicts = world.operator.verdicts(&world.key("kyc", "small")).await.unwrap();
    assert_eq!(Vec::from_iter(verdicts.iter().map(|it| &it.verdict)), [&Verdict::NotMet; 2]);

    let world = world.deploy(&routes(&[("app", "when = '.data.n > 0'"), ("audit", by_context)]));
    assert_eq!(world.replay("kyc", "small", Replay::default()).await, ["app"]);
    assert_eq!(world.state("kyc", "small").await, State::Done);
}

#[tokio::test(start_paused = true)]
async fn a_failed_expression_kills_only_its_delivery_and_logs_nothing_of_the_body() {
    let failures = [
        (".data.name.first", "error"),
        ("error(.data.name)", "error"),
        ("not valid jq", "error"),
        (".data.none[]", "no_value"),
        (".data[]", "several_values"),
        (".data.name * 1e12", "limit"),
    ];
    for (key, (expression, class)) in
        failures.iter().flat_map(|it| [("when", it), ("transform", it)])
    {
        let world =
            World::new(&routes(&[("app", &format!("{key} = '{expression}'")), ("audit", "")]));
        for id in ["a", "b", "c", "d", "e", "f"] {
            deliver(&world, id, json!({ "name": "Wanjiru", "none": [] })).await;
        }
        world.run_for(5 * MINUTE).await;

        assert_eq!(last_error(&world, "f", "app").await, format!("{key}_{class}"));
        assert_eq!(world.event("kyc", "f").await.deliveries["app"].attempts, 1);
        assert_eq!((world.outside.seen("app").len(), world.outside.seen("audit").len()), (0, 6));
        assert_eq!(world.ids_in(State::Dead).await.len(), 6);
        assert_eq!((world.notes.count("Dead"), world.notes.count("Wanjiru")), (6, 0));
        let statuses = world.ledger.statuses().await.unwrap();
        assert!(statuses.get("app").is_none_or(|it| it.health == Health::Healthy));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_asks_todays_condition_of_a_delivery_that_an_earlier_one_killed() {
    let world = World::new(&routes(&[("app", "when = '.data.tags[]'")]));
    deliver(&world, "wanted", json!({ "tags": [false, true] })).await;
    deliver(&world, "unwanted", json!({ "tags": [] })).await;
    deliver(&world, "odd", json!({ "tags": 1 })).await;

    let world = world.deploy(&routes(&[("app", "when = 'any(.data.tags[]; .)'")]));
    let run = world.operator.run(Replay::default()).unwrap();
    for planned in world.operator.plan(&run, &Filter::default()).await.unwrap().events {
        assert_eq!(planned.withheld.is_empty(), planned.summary.id == "wanted");
        world.replay("kyc", &planned.summary.id, Replay::default()).await;
    }
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["wanted"]);
    assert_eq!(world.ids_in(State::Unrouted).await, ["unwanted"]);
    assert_eq!(world.ids_in(State::Dead).await, ["odd"]);
    assert_eq!(last_error(&world, "odd", "app").await, "when_error");
}

#[tokio::test(start_paused = true)]
async fn a_route_that_holds_delivers_though_another_to_the_same_destination_fails() {
    let world = World::new(&routes(&[("app", "when = 'error'"), ("app", "when = '.data.yes'")]));
    deliver(&world, "yes", json!({ "yes": true })).await;
    deliver(&world, "no", json!({})).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["yes"]);
    assert_eq!(last_error(&world, "no", "app").await, "when_error");
}

#[tokio::test(start_paused = true)]
async fn retries_and_replays_use_todays_transform_under_one_key_and_leave_the_event_alone() {
    let world = World::new(&routes(&[("app", "transform = '{id: .data.id}'")]));
    world.outside.answer("app", Answer::status(500));
    let body = r#"{"id":"e","event":"x","data":{"id":12345678901234567890123,"n":19.10}}"#;
    world.deliver(&world.myaza_raw("e", body).with("content-type", "text/plain")).await;

    let world = world.deploy(&routes(&[("app", "transform = '.data.n'")]));
    world.outside.answer("app", Answer::status(200));
    world.run_for(MINUTE).await;
    let world = world.deploy(&routes(&[("app", "transform = '[$id]'")]));
    world.replay("kyc", "e", Replay { again: true, ..Replay::default() }).await;

    let seen = world.outside.seen("app");
    let bodies = Vec::from_iter(seen.iter().map(|it| it.body.clone()));
    assert_eq!(bodies, [r#"{"id":12345678901234567890123}"#, "19.10", r#"["e"]"#]);
    assert!(seen.iter().all(|it| it.header("webhook-id") == seen[0].header("webhook-id")));
    assert_eq!(seen[0].header("content-type"), "application/json");
    assert_eq!(world.operator.body(&world.key("kyc", "e")).await.unwrap(), body);
}

#[tokio::test(start_paused = true)]
async fn what_a_transform_removes_reaches_no_kind_of_destination_by_any_way() {
    let strip = "transform = 'del(.email)'\norder = false";
    let with_state =
        "reconcile.url = 'https://api.example.com/'\ntransform = '{now: $state.status}'";
    let settings =
        routes(&[("app", strip), ("queue", strip), ("latest", strip), ("audit", with_state)]);
    let world = World::new(&format!("sources.kyc.forward_headers = ['x-email']\n{settings}"));
    world.outside.answer("api", Answer::text(r#"{"status":"approved","email":"private"}"#));
    let send = async |id: &str, padding: usize| {
        let body = json!({
            "verificationId": id, "status": "approved", "changedAt": "2027-01-01T00:00:00Z",
            "email": format!("private {}", noise(300_000)), "padding": noise(padding),
        });
        let post = world.myaza_raw(id, body.to_string()).with("x-email", "private");
        world.deliver(&Post { query: "email=private".into(), ..post }).await;
    };

    send("small", 1).await;
    assert_eq!(world.state("kyc", "small").await, State::Done);
    assert_eq!(world.outside.seen("audit")[0].json(), json!({ "now": "approved" }));
    assert_eq!(world.outside.seen("queue")[0].json()["event"]["verificationId"], "small");
    assert_eq!(world.record("verification:small").await["status"], "approved");

    send("large", 300_000).await;
    assert_eq!(last_error(&world, "large", "queue").await, "transform_limit");
    let seen = ["app", "audit", "queue"].map(|to| world.outside.seen(to));
    assert_eq!(seen.each_ref().map(Vec::len), [2, 2, 1]);
    for it in seen.iter().flatten() {
        let all = format!("{} {:?} {}", it.url, it.headers, String::from_utf8_lossy(&it.body));
        assert!(!all.contains("private") && !all.contains("event_s3"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_event_of_a_renamed_source_is_still_transformed() {
    let settings = routes(&[("app", "transform = '{id}'")]);
    let world = World::new(&settings);
    deliver(&world, "e", json!({ "email": "private" })).await;

    let world = world.deploy_file(&format!("{SOURCES}{settings}").replace("kyc", "identity"));
    let by_hand = Replay { to: Some("app".into()), again: true, ..Replay::default() };
    assert_eq!(world.replay("kyc", "e", by_hand).await, ["app"]);
    assert_eq!(world.outside.seen("app")[1].body, r#"{"id":"e"}"#);
}

#[tokio::test(start_paused = true)]
async fn a_delay_holds_back_only_its_own_delivery_and_a_replay_ends_it() {
    for (delay, length) in [("30s", 30 * SECOND), ("10m", 10 * MINUTE)] {
        let world = World::new(&routes(&[("app", &format!("delay = '{delay}'")), ("audit", "")]));
        deliver(&world, "waits", json!({})).await;
        deliver(&world, "hurried", json!({})).await;
        assert_eq!(world.replay("kyc", "hurried", Replay::default()).await, ["app"]);
        // A second message, as after a duplicate, must not deliver it early.
        let again = pokea_inbox::QueueMessage::to_event(world.key("kyc", "waits"));
        world.worker.work(&again, TURN).await.unwrap();

        world.run_for(length - SECOND).await;
        assert_eq!(world.outside.all("app", "pokea-event-id"), ["hurried"]);
        assert_eq!(world.outside.seen("audit").len(), 2);
        assert_eq!(world.ids_in(State::Pending).await, ["waits"]);
        world.run_for(if length < MINUTE { 2 * SECOND } else { MINUTE + 2 * SECOND }).await;
        assert_eq!(world.state("kyc", "waits").await, State::Done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_delayed_delivery_to_a_removed_destination_is_not_forgotten() {
    let world = World::new(&routes(&[("app", "delay = '10m'")]));
    deliver(&world, "e", json!({})).await;
    let world = world.deploy("");
    world.run_for(12 * MINUTE).await;
    assert_eq!(world.state("kyc", "e").await, State::Dead);
}

async fn change(world: &World, entity: &str, version: u32) {
    let at = format!("2027-01-01T00:{version:02}:00Z");
    let id = format!("{entity}{version}");
    world.deliver(&world.status_update(&id, entity, "in_review", &at)).await;
}

#[tokio::test(start_paused = true)]
async fn with_order_a_burst_settles_to_its_newest_event() {
    let world = World::new(&routes(&[("app", "delay = '30s'")]));
    for (entity, version) in [("a", 1), ("a", 3), ("b", 1), ("a", 2)] {
        change(&world, entity, version).await;
        world.run_for(5 * SECOND).await;
    }
    world.run_for(MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["a3", "b1"]);
    let newest = Some(world.key("kyc", "a3"));
    for id in ["a1", "a2"] {
        assert_eq!(world.event("kyc", id).await.deliveries["app"].superseded_by, newest);
    }
}

#[tokio::test(start_paused = true)]
async fn when_the_newest_event_of_a_burst_is_given_up_the_one_before_it_is_delivered() {
    // Before the older event is due, and after it has begun to wait for the newest.
    for (erases, after) in [(false, 1), (true, 1), (false, 20), (true, 20)] {
        let world = World::new(&routes(&[("app", "delay = '30s'")]));
        change(&world, "a", 1).await;
        world.run_for(20 * SECOND).await;
        change(&world, "a", 2).await;
        world.run_for(after * SECOND).await;
        let newest = world.key("kyc", "a2");
        match erases {
            true => drop(world.operator.erase(vec![newest]).await.unwrap()),
            false => drop(world.operator.dismiss(&newest, &["app".into()], None).await.unwrap()),
        }
        world.run_for(MINUTE).await;
        assert_eq!(world.outside.all("app", "pokea-event-id"), ["a1"]);
        assert_eq!(world.outside.all("app", "pokea-attempt"), ["1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_was_given_up_does_not_keep_a_later_burst_from_settling() {
    let world = World::new(&routes(&[("app", "delay = '30s'")]));
    change(&world, "a", 1).await;
    world.run_for(SECOND).await;
    world.operator.erase(vec![world.key("kyc", "a1")]).await.unwrap();
    world.run_for(6 * MINUTE).await;
    for version in 2..=4 {
        change(&world, "a", version).await;
        world.run_for(5 * SECOND).await;
    }
    world.run_for(2 * MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["a4"]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_waited_out_a_pause_still_settles_to_its_newest_event() {
    let world = World::new(&routes(&[("app", "delay = '30s'")]));
    world.operator.pause("app").await.unwrap();
    for version in 1..=3 {
        change(&world, "a", version).await;
        world.run_for(40 * SECOND).await;
    }
    world.operator.resume("app").await.unwrap();
    world.run_for(3 * MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["a3"]);
    assert_eq!(world.ids_in(State::Superseded).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_entity_that_never_settles_is_still_delivered() {
    let world = World::new(&routes(&[("app", "delay = '30s'")]));
    for version in 0..40 {
        change(&world, "a", version).await;
        world.run_for(20 * SECOND).await;
    }
    assert_eq!(world.outside.seen("app").len(), 2);
    world.run_for(MINUTE).await;
    assert_eq!(world.outside.all("app", "pokea-event-id").last().unwrap(), "a39");
}

#[tokio::test(start_paused = true)]
async fn a_secret_url_is_waited_for_checked_and_never_recorded() {
    let world = World::new(
        "destinations.app.url.secret = 'app-url'\nroutes = [{ source = 'kyc', to = 'app' }]",
    );
    let set_url = async |url: &str| {
        let keys = json!({ "app": APP_KEY, "app-url": url });
        world.memory.destination_keys.set(&keys.to_string());
        world.run_for(7 * MINUTE).await;
    };
    deliver(&world, "e", json!({})).await;
    set_url("http://app.example.com/T0KEN").await;
    assert_eq!(world.event("kyc", "e").await.deliveries["app"].attempts, 0);

    world.outside.answer("app", Answer::text("Cannot POST /T0KEN").with_status(404));
    set_url("https://app.example.com/T0KEN").await;
    assert_eq!(world.outside.seen("app")[0].url, "https://app.example.com/T0KEN");
    assert!(!world.holds("T0KEN") && world.notes.count("T0KEN") == 0);
}

#[tokio::test(start_paused = true)]
async fn a_trial_counts_and_compares_and_changes_nothing() {
    let world = World::new(&routes(&[("app", "when = '.data.n < 3'"), ("audit", "")]));
    for n in 1..=4 {
        deliver(&world, &format!("e{n}"), json!({ "n": n })).await;
    }
    let edited = world.deploy(&routes(&[
        ("app", "when = '.data.n > 1'"),
        ("audit", "transform = '6 / (.data.n - 1)'"),
        ("queue", "when = '.data.m'"),
    ]));
    let before = (world.memory.store.items(), world.outside.seen("app").len());

    let mut trial =
        Trial::new(edited.operator.planner(), Baseline::Routes(world.operator.planner()));
    assert!(!world.operator.try_routes(&mut trial, &Filter::default(), 100).await.unwrap());
    assert_eq!(Vec::from_iter(trial.routes.iter().map(|it| it.taken)), [3, 3, 0]);
    let (cause, failed) = trial.routes[1].failures.first_key_value().unwrap();
    assert_eq!((&*cause.1, &*failed.example_id), ("division by zero", "e1"));
    let changes = trial.changes.iter().map(|((to, change), it)| (to.as_str(), *change, it.events));
    assert_eq!(
        Vec::from_iter(changes),
        [
            ("app", Difference::Gained, 2),
            ("app", Difference::Lost, 1),
            ("audit", Difference::Lost, 1),
            ("audit", Difference::Reshaped, 3),
        ]
    );
    assert_eq!((world.memory.store.items(), world.outside.seen("app").len()), before);
}
