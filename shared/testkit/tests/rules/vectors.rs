//! Every scheme's signed cases, through the whole receive path and on to a destination.

use std::{fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use pokea_inbox::{Config, record::RecordKind};
use pokea_testkit::memory::Memory;
use pokea_verify::{Scheme, UrlSecret};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::world::*;

/// The cases in which the sender leaves the verdict to the receiver, and ours is not the vector's.
const POLICY: &str = include_str!("../../../verify/tests/policy.json");

/// The vectors know only the senders' own proofs, so they are sent to a URL with this secret where one is needed.
const URL_SECRET: &str = "fake-extra-url-secret";

/// Their vectors were signed for a path without a secret, so the secret goes in the query.
const SIGN_THEIR_PATH: [&str; 2] = ["pawapay", "truelayer"];

pub fn cases(scheme: &str) -> Vec<Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../verify/tests/vectors");
    serde_json::from_slice(&fs::read(folder.join(format!("{scheme}.json"))).unwrap()).unwrap()
}

fn text<'a>(case: &'a Value, field: &str) -> &'a str {
    case[field].as_str().unwrap_or_default()
}

pub fn world_for(scheme: &str, case: &Value) -> World {
    let now = jiff::Timestamp::from_second(case["now"].as_i64().unwrap()).unwrap();
    let ground = Ground::new(Memory::starting_at(now, 1));
    let key = case.get("secret").unwrap_or(&case["public_key"]);
    let mut keys = json!({ "hook": key, "hook.verify-token": text(case, "verify_token"),
        "hook.url-secret": URL_SECRET, "hook.decryption-key": text(case, "decryption_key") });
    if key.is_null() {
        keys["hook"] = json!([{ "expect_until": now + HOUR }]);
        keys["callback-sealing"] = "sealing key".into();
    }
    for (url, answer) in case["fetched"].as_object().into_iter().flatten() {
        ground.key_servers.serve(url, 200, answer.as_str().unwrap().to_owned());
    }
    if let Some(url) = case["confirms"].as_str() {
        ground.key_servers.serve(url, 200, "");
    }
    ground.memory.source_keys.set(&keys.to_string());

    let mut source = format!("scheme = {scheme:?}");
    if Scheme::builtin(scheme).unwrap().signs_url() {
        source += &format!(", url = {:?}", text(case, "url").split('?').next().unwrap());
    }
    if let Some(id) = case.get("endpoint_id") {
        source += &format!(", endpoint_id = {id}");
    }
    for (name, value) in case["settings"].as_object().into_iter().flatten() {
        source += &format!(", settings.{name} = {value}");
    }
    if SIGN_THEIR_PATH.contains(&scheme) {
        source += ", settings.secret_in = 'query:token'";
    }
    let config = Config::parse(&format!(
        r#"{SOURCES}
        sources.hook = {{ {source} }}
        destinations.app.url = "https://app.example.com/hooks"
        routes = [{{ source = "hook", to = "app" }}]
        "#
    ));
    let mut config = config.unwrap_or_else(|error| panic!("{scheme}: {error}"));
    if let Some(roots) = case["roots"].as_str() {
        let source = config.sources.get_mut("hook").unwrap();
        source.scheme = source.scheme.trusting(roots).unwrap();
    }
    ground.deploy_config(config)
}

/// Whether the store has anything that is not about keys.
fn has_stored(world: &World) -> bool {
    use RecordKind::{Activity, FetchBudget, HandedKey, PublishedKeys};
    let mut kinds = world.memory.store.items().into_iter().map(|item| RecordKind::of(&item.key));
    kinds.any(|kind| !matches!(kind, Some(Activity | FetchBudget | HandedKey | PublishedKeys)))
}

pub fn request(scheme: &str, case: &Value) -> Post {
    let in_query = SIGN_THEIR_PATH.contains(&scheme);
    let (scheme, url) = (Scheme::builtin(scheme).unwrap(), text(case, "url"));
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let own = path.splitn(6, '/').nth(5).filter(|_| scheme.has_secret_path());
    let mut url = format!("/webhooks/hook/{}?{query}", own.unwrap_or_default());
    if in_query {
        url += &format!("token={URL_SECRET}");
    } else if scheme.url_secret() == Some(UrlSecret::Extra) {
        url = scheme.secret_url(&url, &URL_SECRET.into());
    }
    let (path, query) = url.split_once('?').unwrap_or((&url, ""));
    let post = Post {
        peer: text(case, "peer_ip").parse().ok(),
        method: text(case, "method").parse().unwrap(),
        query: query.to_owned(),
        ..Post::new(path, STANDARD.decode(text(case, "body_base64")).unwrap())
    };
    let headers = case["headers"].as_object().unwrap().iter();
    headers.fold(post.without("content-type"), |post, (name, value)| {
        post.with(name, value.as_str().unwrap())
    })
}

async fn judge(scheme: &str, case: &Value) {
    let name = format!("{scheme} {}", text(case, "name"));
    let policy: Value = serde_json::from_str(POLICY).unwrap();
    let ours = policy[scheme].get(text(case, "name"));
    assert!(ours.is_none() || case.get("policy").is_some(), "{name}");
    let accepted = ours.unwrap_or(&case["expect"]) == "accept";

    let world = world_for(scheme, case);
    let response = world.answer_to(&request(scheme, case)).await;
    world.work().await;
    if !accepted {
        assert_eq!(
            response.status(),
            if case["reason"] == "id_mismatch" { 400 } else { 401 },
            "{name}"
        );
        assert!(response.body().is_empty() && !has_stored(&world), "{name}");
        assert!(case["check"] != "key_url" || world.key_servers.urls().is_empty(), "{name}");
        return;
    }
    let mut reply = case["response"].clone();
    if name == "ebay challenge" {
        // eBay hashes the URL that it was given, which here ends in the secret.
        let (url, code) = text(case, "url").split_once("?challenge_code=").unwrap();
        let hashed = format!("{code}{}{url}/{URL_SECRET}", text(case, "verify_token"));
        reply["json"]["challengeResponse"] = hex::encode(Sha256::digest(hashed)).into();
    }
    assert_eq!(response.status(), reply["status"].as_u64().unwrap_or(200) as u16, "{name}");
    if let Some(expected) = reply.get("json") {
        assert_eq!(&serde_json::from_slice::<Value>(response.body()).unwrap(), expected, "{name}");
    } else if let Some(expected) = reply["text"].as_str() {
        assert_eq!(response.body(), expected, "{name}");
    }
    for (header, expected) in reply["headers"].as_object().into_iter().flatten() {
        // A media type may come with parameters.
        let given = response.headers()[header].to_str().unwrap().split(';').next();
        assert_eq!(given, expected.as_str(), "{name}");
    }

    let delivered = world.outside.all("app", "pokea-event-id");
    if world.notes.count("Handshake") == 1 {
        assert!(case.get("response").is_some() && !has_stored(&world), "{name}");
        let confirmed = world.key_servers.urls().into_iter().filter(|url| case["confirms"] == *url);
        assert_eq!(confirmed.count(), usize::from(case.get("confirms").is_some()), "{name}");
        let ring = world.source_keys().current().await.unwrap();
        let learnt = world.ledger.handed_key("hook", &ring).await.unwrap();
        assert_eq!(
            learnt.as_ref().map(ExposeSecret::expose_secret),
            case["learns_secret"].as_str(),
            "{name}"
        );
        return;
    }
    assert!(!delivered.is_empty(), "{name}");
    let expected = case.get("event_ids").cloned().or(case.get("event_id").map(|id| json!([id])));
    if let Some(Value::Array(expected)) = expected {
        let as_text = |id: &Value| id.as_str().map_or(id.to_string(), str::to_owned);
        assert_eq!(delivered, expected.iter().map(as_text).collect::<Vec<_>>(), "{name}");
    }
    if let Some(expected) = case.get("types").or(case.get("type")) {
        let expected = if expected.is_array() { expected.clone() } else { json!([expected]) };
        assert_eq!(json!(world.outside.all("app", "pokea-event-type")), expected, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn every_case_gets_its_verdict_its_reply_its_ids_and_its_types() {
    for scheme in Scheme::builtin_names() {
        for case in cases(scheme) {
            judge(scheme, &case).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_pair_of_redeliveries_counts_as_its_note_says() {
    let pairs = [
        ("alkax", "replay", 1),
        ("coinbase-commerce", "redelivery", 1),
        ("dropbox", "identical_body", 2),
        ("github", "identical_body", 2),
        ("hubspot", "redelivery", 1),
        ("mollie-classic", "twin", 2),
        ("myaza", "resend", 1),
        ("paddle", "same_event", 1),
        ("paystack", "shared_data_id", 2),
        ("razorpay", "identical_body", 2),
        ("shopify", "identical_body", 2),
        ("stripe", "redelivery", 1),
    ];
    for (scheme, pair, deliveries) in pairs {
        let case = |end| {
            cases(scheme).into_iter().find(|it| it["name"] == format!("{pair}_{end}")).unwrap()
        };
        let (first, second) = (case("first"), case("second"));
        let world = world_for(scheme, &first);
        world.deliver(&request(scheme, &first)).await;
        let once = world.outside.seen("app").len();
        world.wait(SECOND * (second["now"].as_i64().unwrap() - world.seconds()) as u32).await;
        assert_eq!(world.answer_to(&request(scheme, &second)).await.status(), 200, "{scheme}");
        world.work().await;
        assert_eq!(world.outside.seen("app").len(), once * deliveries, "{scheme}");
        assert_eq!(world.sweep().await.held, 0, "{scheme}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_sender_takes_under_fifteen_lines() {
    let settings = r#"[schemes.acme]
        signature = "header:Acme-Signature"
        prefix = "sha256="
        signed = "{timestamp}:{body}"
        timestamp = "header:Acme-Time"
        id = "/ref"
        type = "/kind"
        [sources.other]
        scheme = "acme""#;
    assert!(settings.lines().count() < 15);
    let world = World::new("").deploy_file(&format!("environment = \"test\"\n{settings}"));
    let (body, time) = (r#"{"ref":"r1","kind":"paid"}"#, world.seconds());
    let signature = format!("sha256={}", mac("key", &format!("{time}:"), body.as_bytes()));
    let post = Post::new("/webhooks/other", body)
        .with("acme-time", time)
        .with("acme-signature", signature);
    assert_eq!(world.post(&post).await, "accepted");
    assert_eq!(world.event("other", "r1").await.event_type, "paid");
    assert_eq!(world.post(&post.with("acme-time", time + 1)).await, "401");
}

#[tokio::test(start_paused = true)]
async fn an_id_that_swallows_the_next_signed_field_is_refused() {
    let case = &cases("alipay")[0];
    let (world, honest) = (world_for("alipay", case), request("alipay", case));
    let (time, rest) = str::from_utf8(&honest.body).unwrap().split_once('&').unwrap();
    let longer = format!("notify_id=fake-1%26{}", time.replace('=', "%3D"));
    let forged = Post { body: rest.replace("notify_id=fake-1", &longer).into(), ..honest.clone() };
    assert_eq!(world.post(&honest).await, "accepted");
    assert_eq!(world.post(&forged).await, "401");
}
