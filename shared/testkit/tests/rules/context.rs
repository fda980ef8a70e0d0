//! An event keeps its query and its sender's headers, and destinations get those that are named.

use pokea_delivery::{Context, Failure, Handler, Handlers, Incoming, async_trait};
use pokea_inbox::record::State;
use serde_json::json;

use crate::world::*;

fn shopify(world: &World, id: &str, body: impl Into<bytes::Bytes>) -> Post {
    world
        .signed_with_query("other", id, "order=12%2034&own=2", body)
        .with("x-shopify-topic", "products/delete")
        .with("x-shopify-shop-domain", "shop-a.myshopify.com")
}

async fn kept(world: &World, id: &str) -> serde_json::Value {
    json!(world.operator.context(&world.key("other", id)).await.unwrap())
}

#[tokio::test(start_paused = true)]
async fn only_named_headers_are_forwarded_and_none_replaces_one_of_ours() {
    let world = World::new(&other_to_app(
        "shopify",
        r#"
        sources.other.forward_headers = ["X-Trace-*", "x-team", "*-id", "*-reference"]
        destinations.app.headers.x-team = "ours"
        "#,
    ));
    for size in [1, 2_000, 20_000, 100_000] {
        let (id, body) = (format!("w{size}"), json!({ "text": noise(size) }).to_string());
        let post = shopify(&world, &id, body.clone())
            .with("x-trace-span", "7")
            .with("x-role", "admin")
            .with("x-team", "theirs")
            .with("webhook-id", "theirs")
            .with("pokea-reference", "theirs")
            .with("content-encoding", "gzip");
        world.deliver(&post).await;

        let seen = world.outside.seen("app").pop().unwrap();
        assert!(seen.body == body);
        assert_eq!(seen.url, "https://app.example.com/hooks?own=1");
        for (name, value) in [
            ("x-shopify-shop-domain", "shop-a.myshopify.com"),
            ("x-trace-span", "7"),
            ("x-team", "ours"),
            ("content-encoding", "gzip"),
            ("pokea-query", "order=12%2034&own=2"),
            ("webhook-id", seen.header("idempotency-key")),
        ] {
            assert_eq!(Vec::from_iter(seen.headers.get_all(name)), [value], "{name}");
        }
        for name in ["x-role", "pokea-reference", "x-shopify-hmac-sha256", "pokea-cut"] {
            assert!(!seen.headers.contains_key(name), "{name}");
        }
        assert_eq!(kept(&world, &id).await["headers"]["x-role"], "admin");
    }
}

#[tokio::test(start_paused = true)]
async fn credentials_and_what_the_connection_adds_are_never_kept() {
    let world = World::new(&other_to_app("github", r#"sources.other.forward_headers = ["*"]"#));
    let query = "a=1&token=SECRET&Api%5FKey=SECRET&sig=SECRET&key=SECRET&monkey=2";
    let mut post = world.signed_with_query("other", "g1", query, "{}").with("user-agent", "hook");
    for name in [
        "authorization",
        "proxy-authorization",
        "cookie",
        "x-hub-signature",
        "x-api-key",
        "x-auth",
        "x-acme-token",
        "x-acme-signature-v2",
        "x-forwarded-for",
        "x-amzn-trace-id",
        "host",
    ] {
        post = post.with(name, "SECRET");
    }
    world.deliver(&post).await;
    let kept = kept(&world, "g1").await;
    assert_eq!(kept["query"], "a=1&monkey=2");
    let cut = "header:x-api-key, header:x-auth, header:x-acme-token, header:x-acme-signature-v2, \
               query:token, query:Api%5FKey, query:sig, query:key";
    assert_eq!(world.outside.all("app", "pokea-cut"), [cut]);
    assert_eq!(kept["headers"]["user-agent"], "hook");
    let signature = post.headers["x-hub-signature-256"].to_str().unwrap();
    let everywhere = format!("{kept} {:?}", world.outside.seen("app")[0].headers);
    assert!(!everywhere.contains("SECRET") && !everywhere.contains(signature), "{everywhere}");
}

#[tokio::test(start_paused = true)]
async fn a_context_over_the_limit_keeps_the_schemes_headers_and_names_what_was_cut() {
    let world = World::new(&other_to_app("shopify", r#"sources.other.forward_headers = ["x-a*"]"#));
    let mut post =
        shopify(&world, "w1", "{}").with("x-a1", noise(5_000)).with("x-a2", noise(5_001));
    post.query = format!("q={}", noise(9_000));
    for number in 0..30 {
        post = post.with(&format!("x-b{number}"), noise(4_000));
    }
    world.deliver(&post).await;
    let seen = &world.outside.seen("app")[0];
    assert_eq!(seen.header("x-shopify-shop-domain"), "shop-a.myshopify.com");
    assert_eq!(seen.header("x-a1"), noise(5_000));
    let cut = world.operator.details(&world.key("other", "w1")).await.unwrap().cut;
    assert_eq!(cut[..3], ["query", "header:x-a2", "header:x-b0"]);
    assert_eq!((cut.len(), cut[16].as_str()), (17, "..."));
    assert_eq!(seen.header("pokea-cut"), cut.join(", "));
}

#[tokio::test(start_paused = true)]
async fn erasure_removes_the_context_wherever_the_body_is() {
    let world = World::new(&other_to_app("shopify", ""));
    for size in [1, 100_000] {
        let id = format!("w{size}");
        world.deliver(&shopify(&world, &id, noise(size))).await;
        world.operator.erase(vec![world.key("other", &id)]).await.unwrap();
        assert_eq!(kept(&world, &id).await["headers"], json!({}));
    }
    assert!(world.memory.store.items().iter().all(|item| item.body.is_empty()));
    assert!(!world.holds("shop-a") && world.notes.count("shop-a") == 0);
}

struct Remember;

#[async_trait]
impl Handler for Remember {
    async fn handle(&self, event: &Incoming<'_>, cx: &mut Context<'_>) -> Result<(), Failure> {
        cx.put("seen", &(event.header("x-tenant"), event.query, event.envelope)).await
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_brings_its_batchs_context_and_envelope_to_every_kind_of_destination() {
    let world = World::with_handlers(
        Handlers::builtin().with("remember", Remember),
        r#"
        schemes.batches = { signature = "header:x-signature", items = "/items", id = "/id" }
        sources.other = { scheme = "batches", forward_headers = ["x-tenant"] }
        destinations.app.url = "https://app.example.com/hooks"
        destinations.audit.sqs = "arn:aws:sqs:eu-west-1:123456789012:audit"
        destinations.code.handler = "remember"
        routes = [
            { source = "other", to = "app" },
            { source = "other", to = "audit" },
            { source = "other", to = "code" },
        ]
        "#,
    );
    let body = "{\n  \"shop\": \"Zürich 😀\",\n  \"items\": [{\"id\": \"i1\"}]\n}";
    world.deliver(&world.signed_with_query("other", "", "a=1", body).with("x-tenant", "t")).await;
    assert_eq!(world.state("other", "i1").await, State::Done);

    let seen = &world.outside.seen("app")[0];
    assert_eq!(seen.header("pokea-envelope"), r#"{"shop":"Z\u00fcrich \ud83d\ude00","items":[]}"#);
    assert_eq!((seen.header("pokea-query"), seen.header("x-tenant")), ("a=1", "t"));
    let envelope = json!({ "shop": "Zürich 😀", "items": [] });
    let message = world.outside.seen("audit")[0].json();
    let parts = json!([message["headers"]["x-tenant"], message["query"], message["envelope"]]);
    assert_eq!(parts, json!(["t", "a=1", envelope]));
    assert_eq!(world.record("seen").await, parts);
}

#[tokio::test(start_paused = true)]
async fn a_retry_hours_later_is_signed_afresh_as_the_sender_with_the_destinations_key() {
    let world = World::new(&other_to_app(
        "stripe",
        r#"
        destinations.app.sign_as = "sender"
        destinations.app.retries = ["5h"]
        "#,
    ));
    world.memory.destination_keys.set(r#"{"app": "whsec_the_applications"}"#);
    world.outside.answer("app", Answer::status(500));
    let body = r#"{"id":"evt_1","type":"invoice.paid"}"#;
    world.deliver(&world.signed_with_query("other", "", "own=2&order=7", body)).await;
    world.outside.answer("app", Answer::status(200));
    world.wait(5 * HOUR).await;
    world.run_for(2 * MINUTE).await;

    let seen = world.outside.seen("app");
    let header = seen[1].header("stripe-signature");
    let time: i64 = header[2..header.find(',').unwrap()].parse().unwrap();
    assert!(world.seconds() - time <= 120);
    let signature = mac("whsec_the_applications", &format!("{time}."), body.as_bytes());
    assert_eq!(header, format!("t={time},v1={signature}"));
    assert_eq!(seen[1].url, "https://app.example.com/hooks?own=1&order=7");
    assert_eq!(seen[0].header("webhook-id"), seen[1].header("webhook-id"));
    assert!(!seen[1].headers.contains_key("webhook-signature"));
}

#[tokio::test(start_paused = true)]
async fn a_two_kilobyte_event_with_its_usual_headers_fits_two_write_units() {
    let world = World::new(&other_to_app("github", ""));
    let field = |n: usize| {
        (format!("field_{n}"), json!(format!("https://api.example.com/{}", &noise(500 + n)[..24])))
    };
    let body = json!(serde_json::Map::from_iter((0..33).map(field))).to_string();
    assert!(body.len() > 2_000);
    let post = world
        .signed("other", "72d3162e-cc78-11e3-81ab-4c9367dc0958", body)
        .with("accept", "*/*")
        .with("user-agent", "GitHub-Hookshot/044aadd")
        .with("x-github-event", "pull_request")
        .with("x-github-hook-id", "292430182")
        .with("x-github-hook-installation-target-id", "79929171")
        .with("x-github-hook-installation-target-type", "repository");
    world.deliver(&post).await;
    let items = world.memory.store.items();
    let event = items.iter().find(|item| item.log.is_some()).unwrap();
    // The key, the two indexes' attributes, the tag and the attributes' names take the rest.
    assert!(
        event.data.len() + event.body.len() + 300 <= 2 * 1024,
        "{} + {}",
        event.data.len(),
        event.body.len()
    );
}
