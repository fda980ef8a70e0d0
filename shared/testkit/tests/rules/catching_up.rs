//! An event that its sender has recorded is delivered once, whether or not its webhook came.

use std::time::Duration;

use http::Response;
use pokea_catch_up::{Manual, Summary};
use pokea_inbox::record::{Hold, Stage, State};
use serde_json::{Value, json};

use crate::world::*;

const CATCH_UP: &str = r#"sources.other.catch_up = { secret = "api" }"#;
const STATED: &str = r#"sources.other.catch_up = { secret = "api", expect = { "/api_version" = "2026", "/livemode" = "true" } }"#;
const HOOK: &str = r#"sources.other.catch_up = { secret = "api", path = "repos/o/r/hooks/7" }"#;

async fn started(scheme: &str, settings: &str) -> World {
    let world = World::new(&other_to_app(scheme, settings));
    world.sweep().await;
    world
}

fn record(world: &World, id: &str, body: Value, status: u16, headers: Value) {
    let sent = Sent { id: id.into(), seconds: world.seconds(), body, status, headers };
    world.apis.sent.lock().unwrap().push(sent);
}

/// Records an event at Stripe, and returns what its endpoint of the version "2026" would be sent.
fn at_stripe(world: &World, id: &str, event_type: &str, version: &str) -> String {
    let mut body = json!({
        "id": id, "object": "event", "api_version": version, "created": world.seconds(),
        "livemode": true, "pending_webhooks": 0, "type": event_type, "data": { "object": { "id": "pi_1" } },
    });
    record(world, id, body.clone(), 0, Value::Null);
    (body["api_version"], body["pending_webhooks"]) = (json!("2026"), json!(1));
    body.to_string()
}

fn paid(world: &World, id: &str) -> String {
    at_stripe(world, id, "invoice.paid", "2026")
}

async fn from_stripe(world: &World, body: &str) -> String {
    let (time, post) = (world.seconds(), Post::new("/webhooks/other", body.to_owned()));
    let signature = format!("t={time},v1={}", mac("key", &format!("{time}."), &post.body));
    let verdict = world.post(&post.with("stripe-signature", signature)).await;
    world.work().await;
    verdict
}

/// Records a delivery at GitHub, and returns it.
fn at_github(world: &World, id: &str, hook: &str, status: u16) -> Post {
    let body = json!({ "action": "opened", "issue": { "title": id } });
    let post = Post::new("/webhooks/other", body.to_string());
    let signature = format!("sha256={}", mac("key", "", &post.body));
    let headers = [
        ("Content-Type", "application/json"),
        ("X-GitHub-Delivery", id),
        ("X-GitHub-Event", "issues"),
        ("X-GitHub-Hook-ID", hook),
        ("X-Hub-Signature-256", &signature),
    ];
    if hook == "7" {
        record(world, id, body, status, headers.into_iter().collect());
    }
    headers.into_iter().fold(post, |post, (name, value)| post.with(name, value))
}

async fn by_hand(world: &World, back: Duration, is_dry_run: bool) -> Summary {
    let since = Some((world.ledger.now() - back, "as typed"));
    let manual = Manual { source: "other", since, is_dry_run };
    let (_, summary) = world.catch_up().run(manual, |_, _| {}).await.unwrap();
    world.work().await;
    summary
}

fn delivered(world: &World) -> Vec<String> {
    let mut ids = world.outside.all("app", "pokea-event-id");
    ids.sort();
    ids
}

fn upset(world: &World, upsets: impl IntoIterator<Item = Upset>) {
    world.apis.upsets.lock().unwrap().extend(upsets);
}

#[tokio::test(start_paused = true)]
async fn an_hour_without_webhooks_ends_with_every_event_delivered_once() {
    let world = started("stripe", CATCH_UP).await;
    assert_eq!(from_stripe(&world, &paid(&world, "evt_000")).await, "accepted");
    let mut missed = Vec::new();
    for minute in 1..=60 {
        missed.push(paid(&world, &format!("evt_{minute:03}")));
        world.run_for(MINUTE).await;
    }
    world.run_for(8 * MINUTE).await;
    for retry in &missed {
        assert_eq!(from_stripe(&world, retry).await, "duplicate");
    }
    assert_eq!(delivered(&world), Vec::from_iter((0..=60).map(|n| format!("evt_{n:03}"))));
    assert_eq!(world.notes.count("CaughtUp"), 60);
    assert_eq!(world.ids_in(State::Held).await, [""; 0]);
    let marked = world
        .outside
        .seen("app")
        .into_iter()
        .filter(|it| it.headers.contains_key("pokea-caught-up"));
    assert_eq!(marked.count(), 60);
    assert!(world.apis.asked.lock().unwrap().len() <= 14, "one request in five minutes");
}

#[tokio::test(start_paused = true)]
async fn the_idempotency_key_is_the_same_whichever_copy_comes_first() {
    let mut keys = Vec::new();
    for is_webhook_first in [true, false] {
        let world = started("stripe", STATED).await;
        let body = paid(&world, "evt_1");
        if is_webhook_first {
            from_stripe(&world, &body).await;
        }
        assert_eq!(by_hand(&world, HOUR, false).await.known, usize::from(is_webhook_first));
        assert_eq!(from_stripe(&world, &body).await, "duplicate");
        keys.push(world.outside.all("app", "idempotency-key"));
    }
    assert_eq!((keys[0].len(), &keys[0]), (1, &keys[1]));
}

#[tokio::test(start_paused = true)]
async fn switching_catch_up_keeps_the_idempotency_key_of_a_copy_after_the_retention() {
    let short = "sources.other.retention = \"1d\"";
    let mut world = started("stripe", short).await;
    let body = paid(&world, "evt_1");
    for settings in ["", STATED, ""] {
        world = world.deploy(&other_to_app("stripe", &format!("{short}\n{settings}")));
        assert_eq!(from_stripe(&world, &body).await, "accepted");
        world.age(3 * DAY).await;
    }
    let keys = world.outside.all("app", "idempotency-key");
    assert_eq!(keys, [keys[0].as_str(); 3]);
}

#[tokio::test(start_paused = true)]
async fn a_scheme_that_only_extends_a_listed_one_gives_a_reused_id_another_key() {
    let more = "schemes.acme.extends = 'stripe'\nsources.other.retention = '1d'";
    let world = World::new(&other_to_app("acme", more));
    for amount in [1, 2] {
        let body = json!({ "id": "42", "type": "paid", "amount": amount }).to_string();
        world.deliver(&world.signed("other", "", body)).await;
        world.age(3 * DAY).await;
    }
    let keys = world.outside.all("app", "idempotency-key");
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_was_erased_from_the_quarantine_is_not_caught_up() {
    // Catch-up is switched on only after the erasure.
    let world = started("stripe", "sources.other.quarantine = \"24h\"").await;
    let keys = json!({ "other": "mistyped", "callback-sealing": "a sealing key" });
    world.memory.source_keys.set(&keys.to_string());
    let erased = paid(&world, "evt_erased").replace("pi_1", "user-1");
    // A stranger names an event that does not exist yet.
    let planted = erased.replace("evt_erased", "evt_later");
    for body in [erased, paid(&world, "evt_kept"), planted] {
        assert_eq!(from_stripe(&world, &body).await, "401");
    }
    let ring = world.source_keys().current().await.unwrap();
    let found = world.operator.search_quarantines(None, &["user-1"], &ring).await.unwrap();
    world.operator.erase_quarantined(&found, &ring).await.unwrap();
    assert!(found.len() == 2 && !world.holds("evt_erased"));

    world.wait(HOUR).await;
    paid(&world, "evt_later");
    let world = world.deploy(&other_to_app("stripe", STATED));
    assert_eq!(by_hand(&world, DAY, false).await.known, 1);
    assert_eq!(delivered(&world), ["evt_kept", "evt_later"]);
}

#[tokio::test(start_paused = true)]
async fn turning_it_on_delivers_no_history_until_that_is_asked_for() {
    let before = started("stripe", "").await;
    paid(&before, "evt_old");
    before.run_for(3 * MINUTE).await;
    let world = before.deploy(&other_to_app("stripe", STATED));
    world.run_for(HOUR).await;
    assert_eq!(delivered(&world), [""; 0]);

    let dry = by_hand(&world, DAY, true).await;
    assert_eq!((dry.missing.caught_up, dry.by_type["invoice.paid"]), (1, 1));
    assert_eq!(delivered(&world), [""; 0]);
    assert_eq!(by_hand(&world, DAY, false).await, dry);
    assert_eq!(delivered(&world), ["evt_old"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_subscribed_types_are_taken_in() {
    let types = r#"sources.other.catch_up = { secret = "api", types = ["invoice.*"], expect = { "/api_version" = "2026", "/livemode" = "true" } }"#;
    let world = started("stripe", types).await;
    paid(&world, "evt_1");
    at_stripe(&world, "evt_2", "customer.created", "2026");
    let summary = by_hand(&world, HOUR, false).await;
    assert_eq!((summary.listed, summary.other_types), (2, 1));
    assert_eq!(delivered(&world), ["evt_1"]);
}

#[tokio::test(start_paused = true)]
async fn another_api_version_is_held_and_gives_way_to_its_webhook() {
    let world = started("stripe", CATCH_UP).await;
    from_stripe(&world, &paid(&world, "evt_1")).await;
    let webhook = at_stripe(&world, "evt_2", "invoice.paid", "2019");
    world.run_for(10 * MINUTE).await;
    assert_eq!(world.event("other", "evt_2").await.stage, Stage::Held(Hold::OtherShape));
    assert_eq!(delivered(&world), ["evt_1"]);

    assert_eq!(from_stripe(&world, &webhook).await, "accepted");
    assert_eq!(world.outside.seen("app")[1].body, webhook);
    assert_eq!(world.ids_in(State::Held).await, [""; 0]);
    world.run_for(HOUR).await;
    assert_eq!(delivered(&world), ["evt_1", "evt_2"]);
}

#[tokio::test(start_paused = true)]
async fn where_no_webhook_has_come_it_waits_for_one_or_for_a_stated_version() {
    for is_stated in [true, false] {
        let half_stated = STATED.replace(r#", "/livemode" = "true""#, "");
        let mut world = started("stripe", &half_stated).await;
        paid(&world, "evt_1");
        at_stripe(&world, "evt_2", "invoice.paid", "2019");
        world.run_for(HOUR).await;
        assert!(delivered(&world).is_empty() && world.notes.count("CatchUpFailed") > 0);
        if is_stated {
            world = world.deploy(&other_to_app("stripe", STATED));
        } else {
            from_stripe(&world, &paid(&world, "evt_3")).await;
        }
        world.run_for(10 * MINUTE).await;
        assert_eq!(delivered(&world)[0], "evt_1");
        assert_eq!(world.ids_in(State::Held).await, ["evt_2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_webhook_in_a_newer_api_version_is_a_duplicate_of_its_fetched_copy() {
    let world = started("stripe", STATED).await;
    let webhook = paid(&world, "evt_1").replace(r#""2026""#, r#""2027""#);
    by_hand(&world, HOUR, false).await;
    assert_eq!(from_stripe(&world, &webhook).await, "duplicate");
}

#[tokio::test(start_paused = true)]
async fn an_erased_or_expired_event_does_not_come_back() {
    let short = format!("{CATCH_UP}\nsources.other.retention = \"7d\"");
    let world = started("stripe", &short).await;
    from_stripe(&world, &paid(&world, "evt_expired")).await;
    world.age(9 * DAY).await;
    from_stripe(&world, &paid(&world, "evt_erased")).await;
    world.operator.erase(vec![world.key("other", "evt_erased")]).await.unwrap();
    assert!(world.ledger.load(&world.key("other", "evt_expired")).await.unwrap().is_none());

    assert_eq!(by_hand(&world, 20 * DAY, false).await.missing.caught_up, 0);
    // A longer retention cannot remember what has already gone.
    let longer = world.deploy(&other_to_app("stripe", CATCH_UP));
    longer.run_for(10 * MINUTE).await;
    assert_eq!(by_hand(&longer, 20 * DAY, false).await.missing.caught_up, 0);
    assert_eq!(delivered(&world), ["evt_erased", "evt_expired"]);
}

#[tokio::test(start_paused = true)]
async fn a_comparison_that_is_cut_off_continues_at_its_page() {
    for is_by_hand in [true, false] {
        let world = started("stripe", STATED).await;
        (0..450).for_each(|n| _ = paid(&world, &format!("evt_{n:03}")));
        world.wait(5 * MINUTE).await;
        upset(&world, [Upset::None, Upset::None, Upset::Hang]);
        if is_by_hand {
            assert!(tokio::time::timeout(10 * SECOND, by_hand(&world, HOUR, false)).await.is_err());
            assert_eq!(by_hand(&world, HOUR, false).await.missing.caught_up, 450);
        } else {
            world.catch_up().run_due(10 * SECOND).await;
            world.run_for(MINUTE).await;
        }
        assert_eq!(delivered(&world).len(), 450);
        assert_eq!(world.apis.asked.lock().unwrap().len(), 5 + 1, "only the cut-off page twice");
    }
}

#[tokio::test(start_paused = true)]
async fn a_comparison_that_stalled_for_longer_than_the_api_remembers_is_given_up() {
    let world = started("stripe", STATED).await;
    (0..150).for_each(|n| _ = paid(&world, &format!("evt_{n:03}")));
    world.wait(5 * MINUTE).await;
    upset(&world, [Upset::None, Upset::Hang]);
    world.catch_up().run_due(10 * SECOND).await;
    world.wait(31 * DAY).await;

    paid(&world, "later");
    world.run_for(10 * MINUTE).await;
    assert_eq!(delivered(&world).last().unwrap(), "later");
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_within_a_page_counts_no_event_twice() {
    let world = started("github", HOOK).await;
    (0..3).for_each(|n| _ = at_github(&world, &format!("g{n}"), "7", 0));
    for is_dry_run in [true, false] {
        upset(
            &world,
            [Upset::None, Upset::None, Upset::Answer(Response::builder().status(429), "")],
        );
        let Summary { missing, known, .. } = by_hand(&world, HOUR, is_dry_run).await;
        assert_eq!((missing.caught_up, known), (3, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_api_that_fails_is_reported_and_loses_nothing() {
    let answer = |status, body| Upset::Answer(Response::builder().status(status), body);
    let upsets =
        [answer(500, ""), answer(401, ""), answer(200, "<html>"), answer(200, "{}"), Upset::Hang];
    for trouble in upsets {
        let world = started("stripe", STATED).await;
        paid(&world, "evt_1");
        world.wait(5 * MINUTE).await;
        upset(&world, [trouble]);
        world.run_for(MINUTE).await;
        assert_eq!(world.notes.count("CatchUpFailed"), 1);
        assert!(
            world.operator.arrivals().await.unwrap().sources["other"].catch_up_failure.is_some()
        );
        world.run_for(10 * MINUTE).await;
        assert_eq!(delivered(&world), ["evt_1"]);
        assert_eq!(
            world.operator.arrivals().await.unwrap().sources["other"].catch_up_failure,
            None
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_waited_out() {
    let limits = |now: i64| {
        let limited = |status| Response::builder().status(status);
        let spent =
            limited(403).header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", now + 901);
        [(limited(429), 60), (limited(403).header("retry-after", 300), 300), (spent, 900)]
    };
    for case in 0..3 {
        let world = started("github", HOOK).await;
        at_github(&world, "g1", "7", 0);
        let (answer, seconds) = limits(world.seconds()).into_iter().nth(case).unwrap();
        upset(&world, [Upset::Answer(answer, "")]);
        assert_eq!(by_hand(&world, HOUR, false).await.missing.caught_up, 1);
        let asked = world.apis.asked.lock().unwrap();
        assert!(asked[1].1 - asked[0].1 >= seconds * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn githubs_failed_deliveries_arrive_with_their_headers_and_signed_as_github() {
    let world = started("github", &format!("{HOOK}\ndestinations.app.sign_as = \"sender\"")).await;
    let mut failed = Vec::new();
    for n in 0..250 {
        let post =
            at_github(&world, &format!("g{n:03}"), "7", if n % 100 == 1 { 401 } else { 200 });
        if n % 100 == 1 { failed.push(post) } else { world.deliver(&post).await }
    }
    world.run_for(10 * MINUTE).await;
    assert_eq!(delivered(&world).len(), 250);
    let fetched = world.outside.seen("app").pop().unwrap();
    assert_eq!(fetched.header("pokea-caught-up"), "true");
    assert_eq!(fetched.header("x-github-event"), "issues");
    assert_eq!(fetched.header("x-github-delivery"), fetched.json()["issue"]["title"]);
    assert_eq!(
        fetched.header("x-hub-signature-256"),
        format!("sha256={}", mac(APP_KEY, "", &fetched.body))
    );
    let asked = world.apis.asked.lock().unwrap().clone();
    assert_eq!(
        asked.iter().filter(|(url, _)| url.contains("/deliveries/")).count(),
        3,
        "each is fetched once"
    );
    for redelivery in &failed {
        assert_eq!(world.post(redelivery).await, "duplicate");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_delivery_is_fetched_even_if_another_hook_brought_its_id() {
    let world = started("github", HOOK).await;
    world.deliver(&at_github(&world, "g1", "8", 200)).await;
    at_github(&world, "g1", "7", 502);
    world.run_for(HOUR).await;
    assert_eq!(world.outside.all("app", "x-github-hook-id"), ["8", "7"]);
}

#[tokio::test(start_paused = true)]
async fn paddles_list_is_read_no_further_back_than_needed() {
    let world = started("paddle", CATCH_UP).await;
    let occur = |id: String| {
        let at = world.ledger.timestamp();
        let body = json!({ "event_id": id, "event_type": "transaction.paid", "occurred_at": at, "data": {} });
        record(&world, &id, body, 0, Value::Null);
    };
    (0..1000).for_each(|n| occur(format!("evt_old{n:04}")));
    world.wait(DAY).await;
    (0..250).for_each(|n| occur(format!("evt_new{n:04}")));
    assert_eq!(by_hand(&world, HOUR, false).await.missing.caught_up, 250);
    assert_eq!(world.apis.asked.lock().unwrap().len(), 2);
    let body = world.outside.seen("app")[0].json();
    assert_eq!(body["notification_id"], body["event_id"]);
}

#[tokio::test(start_paused = true)]
async fn a_user_can_describe_another_api() {
    let described = r#"
        sources.other.catch_up = { secret = "api", api = "own" }
        [apis.own]
        url = "https://api.stripe.com"
        list = "/v1/events?limit=2"
        items = "/data"
        next = { parameter = "starting_after", cursor = "/id" }
        id = "/id"
        time = "/created"
        days = 1
        requests_per_second = 1
    "#;
    let world = started("stripe", described).await;
    (0..5).for_each(|n| _ = paid(&world, &format!("evt_{n}")));
    assert_eq!(by_hand(&world, HOUR, false).await.missing.caught_up, 5);
    let asked = world.apis.asked.lock().unwrap();
    assert!(asked.windows(2).all(|pair| pair[1].1 - pair[0].1 >= SECOND));
}
