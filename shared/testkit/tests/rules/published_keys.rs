//! Keys that are fetched from senders, whose servers may be slow, down or changing.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures_util::future::join_all;
use pokea_inbox::{Config, Receiver, record::State};
use pokea_verify::{LocalKey, Outgoing, Scheme};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    vectors::{cases, request, world_for},
    world::*,
};

const SET: &str = "https://keys.example.com/set";
const ONE: &str = "https://keys.example.com/one";

/// One source for each way of finding a key: in a set, at a URL for its id, and at a URL for the only key.
const ACME: &str = r#"
    sources.set.scheme = "set"
    sources.each.scheme = "each"
    sources.only.scheme = "only"
    [schemes.set]
    signature = "header:S"
    algorithm = "ed25519"
    public_key = { url = "https://keys.example.com/set", id_at = "header:K", yours_alone = true }
    [schemes.each]
    signature = "header:S"
    algorithm = "ed25519"
    [schemes.each.public_key]
    url = "https://keys.example.com/{id}"
    id_at = "header:K"
    id_pattern = "[a-z0-9]+"
    withdrawn = "/ended"
    key = "/key"
    yours_alone = true
    [schemes.only]
    signature = "header:S"
    algorithm = "ed25519"
    public_key = { url = "https://keys.example.com/only", yours_alone = true }
"#;

fn pair(id: &str) -> LocalKey {
    LocalKey::from_seed(pokea_inbox::digest(&[id]).as_bytes()[..32].try_into().unwrap())
}

fn public(id: &str) -> String {
    pair(id).public()[0].expose_secret().into()
}

fn set_of(ids: &[&str]) -> String {
    let url_safe = |id: &str| public(id).replace('+', "-").replace('/', "_");
    let jwk = |id: &&str| json!({ "kty": "OKP", "crv": "Ed25519", "kid": id, "x": url_safe(id) });
    json!({ "keys": ids.iter().map(jwk).collect::<Vec<_>>() }).to_string()
}

/// A new event, signed with the key of this id.
fn event(world: &World, source: &str, id: &str) -> Post {
    let body = Bytes::from(world.ledger.random().to_string());
    let outgoing = Outgoing { id: "", event_type: "", body: &body, url: None };
    let scheme = &world.ledger.config.sources[source].scheme;
    let signed = pair(id).sign(scheme, &outgoing, world.ledger.timestamp()).unwrap();
    let mut post = Post::new(&format!("/webhooks/{source}"), body).with("k", id);
    post.headers.extend(signed.headers);
    post
}

async fn send(world: &World, source: &str, id: &str) -> String {
    world.post(&event(world, source, id)).await
}

fn fetches(world: &World) -> usize {
    world.key_servers.urls().len()
}

fn case(scheme: &str, name: &str) -> Value {
    cases(scheme).into_iter().find(|case| case["name"] == name).unwrap()
}

#[tokio::test(start_paused = true)]
async fn racing_requests_and_other_processes_share_one_fetch() {
    let world = World::new(ACME);
    world.key_servers.serve(SET, 200, set_of(&["one"]));
    *world.key_servers.delay.lock().unwrap() = SECOND / 10;
    assert_eq!(join_all((0..20).map(|_| send(&world, "set", "one"))).await, ["accepted"; 20]);
    assert_eq!(send(&world.deploy(ACME), "set", "one").await, "accepted");
    assert_eq!(fetches(&world), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cold_process_does_without_the_key_server_for_a_month() {
    let world = World::new(ACME);
    world.key_servers.serve(SET, 200, set_of(&["one"]));
    assert_eq!(send(&world, "set", "one").await, "accepted");
    world.key_servers.serve(SET, 500, "");
    world.age(DAY * 29).await;
    let cold = world.deploy(ACME);
    for _ in 0..3 {
        assert_eq!(send(&cold, "set", "one").await, "accepted");
    }
    assert_eq!((fetches(&world), world.notes.count("key_fetch")), (2, 1));
    world.wait(DAY * 2).await;
    assert_eq!(send(&cold, "set", "one").await, "503");
}

#[tokio::test(start_paused = true)]
async fn a_failed_fetch_is_a_503_and_is_tried_again() {
    for (status, answer) in
        [(500, ""), (302, ""), (404, ""), (200, "<html>"), (200, r#"{"keys":[]}"#)]
    {
        let world = World::new(ACME);
        world.key_servers.serve(SET, status, answer);
        assert_eq!(send(&world, "set", "one").await, "503");
        world.key_servers.serve(SET, 200, set_of(&["one"]));
        world.wait(SECOND * 6).await;
        assert_eq!(send(&world, "set", "one").await, "accepted");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_fetch_ends_after_the_answer_and_serves_the_retry() {
    let world = World::new(ACME);
    world.key_servers.serve(SET, 200, set_of(&["one"]));
    *world.key_servers.delay.lock().unwrap() = SECOND * 4;
    let (post, start) = (event(&world, "set", "one"), Instant::now());
    let (response, follow_up) = world.receiver.handle(post.call()).await;
    assert!(response.status() == 503 && start.elapsed() < SECOND * 2);
    world.receiver.follow_up(follow_up).await;
    assert_eq!(world.deploy(ACME).post(&post).await, "accepted");

    // With a stale key at hand, a server that never answers costs no event.
    *world.key_servers.delay.lock().unwrap() = DAY;
    world.wait(HOUR * 2).await;
    assert_eq!(send(&world.deploy(ACME), "set", "one").await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_never_refused_and_a_dropped_one_ends_within_the_hour() {
    let world = World::new(ACME);
    world.key_servers.serve(SET, 200, set_of(&["one"]));
    assert_eq!(send(&world, "set", "one").await, "accepted");
    world.key_servers.serve(SET, 200, set_of(&["one", "two"]));
    assert_eq!(send(&world, "set", "two").await, "503");
    world.wait(SECOND * 6).await;
    assert_eq!(send(&world, "set", "two").await, "accepted");
    assert_eq!(world.post(&event(&world, "set", "two").with("k", "one")).await, "401");
    world.key_servers.serve(SET, 200, set_of(&["two"]));
    world.wait(HOUR + SECOND).await;
    assert_eq!(send(&world, "set", "one").await, "503");
}

#[tokio::test(start_paused = true)]
async fn a_key_without_an_id_is_fetched_again_before_a_refusal() {
    let (world, url) = (World::new(ACME), "https://keys.example.com/only");
    world.key_servers.serve(url, 200, public("one"));
    assert_eq!(send(&world, "only", "one").await, "accepted");
    world.key_servers.serve(url, 500, "");
    world.wait(MINUTE).await;
    assert_eq!(send(&world, "only", "two").await, "503");
    world.key_servers.serve(url, 200, public("two"));
    world.wait(MINUTE).await;
    assert_eq!(send(&world, "only", "two").await, "accepted");
    assert_eq!(send(&world, "only", "one").await, "401");
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_key_is_refused_by_every_process() {
    let world = World::new(ACME);
    world.key_servers.serve(ONE, 200, json!({ "key": public("one"), "ended": null }).to_string());
    assert_eq!(send(&world, "each", "one").await, "accepted");
    world.key_servers.serve(ONE, 200, json!({ "key": public("one"), "ended": 1 }).to_string());
    world.wait(HOUR + SECOND).await;
    assert_eq!(send(&world, "each", "one").await, "401");
    world.key_servers.serve(ONE, 500, "");
    assert_eq!(send(&world.deploy(ACME), "each", "one").await, "401");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_no_longer_published_ends_within_the_hour_in_every_process() {
    let one = || json!({ "key": public("one") }).to_string();
    for (source, url, published, status, answer) in [
        ("each", ONE, one(), 404, ""),
        ("each", ONE, one(), 410, ""),
        ("set", SET, set_of(&["one"]), 404, ""),
        ("set", SET, set_of(&["one"]), 200, r#"{"keys":[]}"#),
        ("only", "https://keys.example.com/only", public("one"), 410, ""),
    ] {
        let world = World::new(ACME);
        let other = world.deploy(ACME);
        world.key_servers.serve(url, 200, published.clone());
        for process in [&world, &other] {
            assert_eq!(send(process, source, "one").await, "accepted");
        }
        world.key_servers.serve(url, status, answer);
        world.wait(HOUR + SECOND).await;
        let stored = world.memory.store.items();
        assert_eq!(send(&world, source, "one").await, "503", "{source} {status}");
        // On AWS, the receiver's role may not delete.
        let left = world.memory.store.items();
        assert!(stored.iter().all(|item| left.iter().any(|it| it.key == item.key)));
        assert_eq!(world.notes.count("key_fetch"), 1);

        // An outage does not bring the key back, but the sender's publishing it again does.
        world.key_servers.serve(url, 500, "");
        assert_eq!(send(&other, source, "one").await, "503", "{source} {status}");
        world.key_servers.serve(url, 200, published);
        world.wait(SECOND * 6).await;
        assert_eq!(send(&world, source, "one").await, "accepted");
    }
}

#[tokio::test(start_paused = true)]
async fn a_404_from_the_token_endpoint_does_not_end_a_key() {
    let case = case("ebay", "plain");
    let (world, post) = (world_for("ebay", &case), request("ebay", &case));
    world.deliver(&post).await;
    world.key_servers.serve(&world.key_servers.urls()[0], 404, "");
    world.wait(HOUR * 2).await;
    assert!(world.answer_to(&post).await.status().is_success());
    assert_eq!(world.notes.count("key_fetch"), 1);
}

/// Sends requests under invented ids to two processes, and returns how many fetches they caused.
async fn flood(world: &World, config: &str, requests: usize) -> usize {
    let (processes, before) = ([world.deploy(config), world.deploy(config)], fetches(world));
    let post = event(world, "each", "one");
    for n in 0..requests {
        let invented = post.clone().with("k", format!("x{n}"));
        assert_eq!(processes[usize::from(n % 10 == 0)].post(&invented).await, "503");
    }
    fetches(world) - before
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_invented_ids_does_not_keep_out_a_new_key() {
    let world = World::new(ACME);
    assert_eq!(flood(&world, ACME, 1500).await, 1500);
    assert!(world.memory.store.items().iter().all(|it| it.key.group.starts_with("activity:")));
    assert_eq!(world.notes.count("key_fetch"), 0);
    world.key_servers.serve(ONE, 200, json!({ "key": public("one") }).to_string());
    assert_eq!(send(&world, "each", "one").await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_credential_or_an_overloaded_server_gets_twenty_new_ids_a_minute() {
    let with_credential = ACME.replace("withdrawn =", "headers.a = '{credential}'\nwithdrawn =");
    for (config, status, delay) in [(&*with_credential, 404, 0), (ACME, 429, 0), (ACME, 404, 2)] {
        let world = World::new(config);
        world.memory.source_keys.set(r#"{"each": "credential"}"#);
        world.key_servers.serve(ONE, 200, json!({ "key": public("one") }).to_string());
        assert_eq!(send(&world, "each", "one").await, "accepted");
        for n in 0..50 {
            world.key_servers.serve(&format!("https://keys.example.com/x{n}"), status, "");
        }
        world.wait(HOUR * 2 - SECOND * (world.seconds() % 60) as u32).await;
        *world.key_servers.delay.lock().unwrap() = SECOND * delay;
        assert_eq!(flood(&world, config, 50).await, 20, "{status} after {delay} s");

        // A known key is still refreshed.
        assert_eq!(send(&world, "each", "one").await, "accepted");
        assert_eq!(fetches(&world), 1 + 20 + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_remembered() {
    let world = World::new(ACME);
    world.key_servers.serve(SET, 200, set_of(&["one"]));
    for source in ["each", "set", "each", "set"] {
        assert_eq!(send(&world, source, "other").await, "503");
    }
    assert_eq!(fetches(&world), 2);
}

#[tokio::test(start_paused = true)]
async fn a_body_for_another_account_causes_no_fetch() {
    for (scheme, setting) in [("circle", "subscription_id"), ("fireblocks", "workspace_id")] {
        let mut case = case(scheme, "plain");
        case["settings"][setting] = "another-account".into();
        let world = world_for(scheme, &case);
        assert_eq!(world.post(&request(scheme, &case)).await, "401");
        assert_eq!((fetches(&world), world.notes.count("\"recipient\"")), (0, 1), "{scheme}");
    }
}

#[tokio::test(start_paused = true)]
async fn circles_signed_test_is_answered_before_its_subscription_id_is_known() {
    let case = case("circle", "plain");
    let body = r#"{"subscriptionId":"new","notificationType":"webhooks.test"}"#;
    let (world, post) = (world_for("circle", &case), request("circle", &case));
    assert_eq!(world.answer_to(&Post { body: body.into(), ..post }).await.status(), 200);
    assert!(fetches(&world) == 0 && world.has_only_counts());
}

#[tokio::test(start_paused = true)]
async fn a_request_for_another_audience_causes_no_fetch() {
    let case = case("google-pubsub", "wrong_audience");
    let world = world_for("google-pubsub", &case);
    assert_eq!(world.post(&request("google-pubsub", &case)).await, "401");
    assert_eq!((fetches(&world), world.notes.count("\"recipient\"")), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_captured_paypal_request_vouches_for_no_second_body() {
    // It has the CRC-32 of the honest body.
    let forged = r#"{"id":"WH-FORGED","event_type":"PAYMENT.CAPTURE.COMPLETED","x":"aacccccaccaacccaccacccaaaaccccccaaaaaaaa"}"#;
    let case = case("paypal", "plain");
    let (world, honest) = (world_for("paypal", &case), request("paypal", &case));
    world.deliver(&honest).await;
    world.post(&Post { body: forged.into(), ..honest.clone() }).await;
    world.work().await;
    assert_eq!(world.ids_in(State::Held).await, ["WH-FORGED"]);
    assert_eq!(world.outside.all("app", "pokea-event-id"), ["WH-FAKE-1"]);
    assert!(!world.holds(case["headers"]["PayPal-Transmission-Sig"].as_str().unwrap()));
    world.wait(DAY * 5).await;
    assert_eq!(world.post(&honest).await, "401");
}

#[tokio::test(start_paused = true)]
async fn plaid_and_ebay_are_asked_as_their_apis_say() {
    let asked = async |scheme| {
        let case = case(scheme, "plain");
        let world = world_for(scheme, &case);
        world.deliver(&request(scheme, &case)).await;
        assert!(
            !world.holds("fake-access-token") && !world.holds(case["secret"].as_str().unwrap())
        );
        world.key_servers.requests()
    };
    let [plaid] = &asked("plaid").await[..] else { panic!("not one fetch") };
    let key_id = "00000000-0000-4000-8000-0000000000aa";
    let expected = json!({ "client_id": "fake-client-id", "secret": "fake-plaid-secret-for-tests", "key_id": key_id });
    assert_eq!(
        (plaid.method().as_str(), serde_json::from_slice(plaid.body()).unwrap()),
        ("POST", expected)
    );

    let [token, key] = &asked("ebay").await[..] else { panic!("not two requests") };
    let client = STANDARD.encode("fake-client-id:fake-ebay-secret-for-tests");
    assert_eq!(token.headers()["authorization"], format!("Basic {client}"));
    assert_eq!(
        token.body(),
        "grant_type=client_credentials&scope=https%3A%2F%2Fapi.ebay.com%2Foauth%2Fapi_scope"
    );
    assert_eq!(key.headers()["authorization"], "Bearer fake-access-token");
}

#[tokio::test(start_paused = true)]
async fn a_credential_goes_to_the_key_server_and_nowhere_else() {
    let case = case("circle", "plain");
    let (world, secret) = (world_for("circle", &case), case["secret"].as_str().unwrap());
    world.deliver(&request("circle", &case)).await;
    let [asked] = &world.key_servers.requests()[..] else { panic!("not one fetch") };
    assert_eq!(asked.headers()["authorization"], format!("Bearer {secret}"));
    assert!(!world.holds(secret) && world.notes.count(secret) == 0);
}

#[tokio::test(start_paused = true)]
async fn only_a_receiver_that_is_told_to_trusts_a_local_key() {
    let names = Scheme::builtins().filter(|(_, scheme)| !scheme.can_sign()).map(|(name, _)| name);
    for name in names {
        let case = &cases(name)[0];
        let mut world = world_for(name, case);
        let (source, now) = (&world.ledger.config.sources["hook"], world.ledger.timestamp());
        let scheme = source.scheme.local().unwrap();
        let sample = scheme.sample("evt_1", None, now);
        let body = match case["decryption_key"].as_str() {
            Some(key) => scheme.encrypt(&sample.body, &key.into()).unwrap(),
            None => sample.body.clone(),
        };
        let honest = request(name, case);
        let url = source.url.as_ref().map(|url| format!("{url}?{}", honest.query));
        let outgoing = Outgoing { body: &body, ..sample.outgoing(url.as_deref()) };
        let signed = pair("local").sign(&scheme, &outgoing, now).unwrap();
        let post = Post { headers: signed.headers, body: signed.body, ..honest };
        assert_eq!(world.post(&post).await, "401", "{name}");
        let receiver = || Receiver::new(world.ledger.clone(), world.source_keys());
        let (ours, other) =
            (receiver().trusting(pair("local")), receiver().trusting(pair("other")));
        world.receiver = other;
        assert_eq!(world.post(&post).await, "401", "{name}");
        world.receiver = ours;
        let outcome = world.answer_to(&post).await.headers_mut().remove("pokea-outcome");
        assert!(outcome.is_some_and(|outcome| outcome == "accepted"), "{name}");
    }
}

#[test]
fn a_source_that_does_not_pin_its_account_is_refused() {
    for (scheme, setting) in [
        ("paypal", "webhook_id"),
        ("amazon-sns", "topic_arn"),
        ("alipay", "app_id"),
        ("google-pubsub", "audience"),
        ("apple-app-store", "app_apple_id"),
        ("wise", "subscription_id"),
        ("circle", "subscription_id"),
        ("fireblocks", "workspace_id"),
    ] {
        let file = format!("environment = 'test'\nsources.a.scheme = '{scheme}'");
        let error = Config::parse(&file).unwrap_err().to_string();
        assert!(error.contains(&format!("settings.{setting}")), "{error}");
    }
}
