//! Stored records stay readable, and a newer format is never dropped.

use std::{collections::BTreeMap, fs, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use pokea_inbox::{
    callbacks::{Callbacks, Secret},
    ports::{IndexKey, Item, Key, Objects, Revision},
    record::{FORMAT, State},
};
use pokea_operator::{Filter, Replay};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::world::*;

const SETTINGS: &str = r#"
    sources.other.scheme = "hubspot"
    sources.other.url = "https://hooks.example.com/webhooks/other"
    destinations.app = { url = "https://app.example.com/hooks", retries = ["1h"] }
    destinations.audit = { url = "https://audit.example.com/hooks", retries = [] }
    destinations.refunds.url = "https://refunds.example.com/hooks"
    destinations.decide.handler = "alkax-refund"
    destinations.decide.settings = { return_id = "/data/id", authorised_field = "/ok", authorised_values = [true], refund_to = "refunds" }
    routes = [
        { source = "kyc", types = ["app", "verification.*"], to = "app" },
        { source = "kyc", types = ["audit"], to = "audit" },
        { source = "returns", types = ["return.*"], to = "decide", reconcile.url = "https://api.example.com/" },
    ]
"#;

/// A whole store, as a version of Pokea left it.
#[derive(Serialize, Deserialize)]
struct Fixture {
    items: Vec<StoredItem>,
    objects: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct StoredItem {
    key: Key,
    format: u32,
    data: String,
    body: String,
    open: Option<(String, i64)>,
    log: Option<(String, i64)>,
    tag: String,
    expires: Option<i64>,
}

fn fixture_path(format: u32) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/rules/formats", &format!("{format}.json")].iter().collect()
}

fn fresh_world() -> World {
    let world = World::new(SETTINGS);
    let keys = json!({ "kyc": MYAZA_KEY, "returns": ALKAX_KEY, "other": "key", "callback-sealing": "seal" });
    world.memory.source_keys.set(&keys.to_string());
    world.outside.answer("api", Answer::text(r#"{"ok":true}"#));
    world
}

fn compressible(world: &World) -> Post {
    world.myaza_with("retrying", "app", json!("compressible ".repeat(100)))
}

fn large(world: &World) -> Post {
    world.myaza_with("dead", "audit", json!("x".repeat(66_000)))
}

/// Leaves a record of every kind, and an event in every stage.
async fn make_fixture() -> Fixture {
    let world = fresh_world();
    world.deliver(&world.status_update("newer", "ver_1", "b", "2027-01-02T00:00:00Z")).await;
    world.deliver(&world.status_update("older", "ver_1", "a", "2027-01-01T00:00:00Z")).await;
    world.deliver(&world.myaza_with("unrouted", "none", json!(1))).await;
    world.post(&world.myaza_with("unrouted", "none", json!("a variant"))).await;
    world.deliver(&world.myaza("erased")).await;
    world.operator.erase(vec![world.key("kyc", "erased")]).await.unwrap();
    world.deliver(&world.signed("other", "", r#"[{"eventId":1}]"#)).await;
    world.operator.pause("refunds").await.unwrap();
    world.wait(2 * SECOND).await;
    world.deliver(&world.alkax("return", "return.received", json!({ "id": "ret_1" }))).await;
    let callbacks = Callbacks::new(world.ledger.clone(), world.source_keys());
    callbacks.issue("returns", "order", "try", Secret::Import("own secret".into())).await.unwrap();
    world.outside.answer("audit", Answer::status(500));
    world.deliver(&large(&world)).await;
    world.wait(2 * HOUR).await;
    world.outside.answer("app", Answer::status(500));
    world.deliver(&compressible(&world)).await;
    world.post(&world.myaza("new")).await;
    world.wait(MINUTE).await;
    world.sweep().await;

    let place = |place: Option<IndexKey>| place.map(|it| (it.partition, it.at));
    let items = world.memory.store.items().into_iter().map(|item| {
        let Item { key, format, data, body, open, log, tag, expires, .. } = item;
        let (body, open, log) = (STANDARD.encode(body), place(open), place(log));
        StoredItem { key, format, data, body, open, log, tag, expires }
    });
    let objects = world.memory.objects.all().into_iter();
    let objects = objects.map(|(name, bytes)| (name, String::from_utf8(bytes.into()).unwrap()));
    Fixture { items: items.collect(), objects: objects.collect() }
}

async fn restore(fixture: Fixture) -> World {
    let world = fresh_world();
    let place =
        |place: Option<(String, i64)>| place.map(|(partition, at)| IndexKey { partition, at });
    for StoredItem { key, format, data, body, open, log, tag, expires } in fixture.items {
        let (body, open, log) = (STANDARD.decode(body).unwrap().into(), place(open), place(log));
        let revision = Revision(0);
        world.memory.store.plant(Item {
            key,
            revision,
            format,
            data,
            body,
            open,
            log,
            tag,
            expires,
        });
    }
    for (name, text) in fixture.objects {
        world.memory.objects.put(&name, text.into()).await.unwrap();
    }
    world.wait(3 * HOUR).await;
    world
}

/// A fixture is written once, when its format is new, and never changed after a release.
#[tokio::test(start_paused = true)]
async fn the_current_format_has_a_fixture() {
    if !fixture_path(FORMAT).exists() {
        let fixture = serde_json::to_string_pretty(&make_fixture().await).unwrap();
        fs::write(fixture_path(FORMAT), fixture + "\n").unwrap();
        panic!("format {FORMAT} had no fixture; one has been written, to be committed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_of_each_format_opens_whole_and_its_work_goes_on() {
    for format in 1..=FORMAT {
        let world =
            restore(serde_json::from_slice(&fs::read(fixture_path(format)).unwrap()).unwrap())
                .await;
        let mut counts = Vec::new();
        for state in State::ALL {
            counts.push(format!("{} {state}", world.ids_in(state).await.len()));
        }
        let expected = "1 dead, 1 held, 1 retrying, 2 pending, 0 dismissed, 3 done, 1 superseded, 2 unrouted, 1 erased";
        assert_eq!(counts.join(", "), expected);

        // The marks, guards, effect names and callbacks all still count.
        assert_eq!(world.post(&compressible(&world)).await, "duplicate");
        world.deliver(&world.status_update("oldest", "ver_1", "a", "2020-01-01T00:00:00Z")).await;
        world.deliver(&world.status_update("copy", "ver_1", "b", "2027-01-02T00:00:00Z")).await;
        world.deliver(&world.alkax("again", "return.received", json!({ "id": "ret_1" }))).await;
        assert_eq!(world.state("kyc", "oldest").await, State::Superseded);
        assert_eq!(world.state("kyc", "copy").await, State::Held);
        let callbacks = Callbacks::new(world.ledger.clone(), world.source_keys());
        let path = callbacks.issue("returns", "order", "try", Secret::Later).await.unwrap().path;
        let call =
            world.alkax("call", "t", json!({})).signed_as_alkax("own secret", world.seconds());
        assert_eq!(world.post(&call.to(&path)).await, "accepted");

        world.operator.resume("refunds").await.unwrap();
        world.replay("kyc", "dead", Replay::default()).await;
        world.run_for(MINUTE).await;
        assert!(world.outside.seen("audit")[0].body == large(&world).body);
        let bodies: Vec<_> = world.outside.seen("app").into_iter().map(|seen| seen.body).collect();
        assert!(bodies.len() == 2 && bodies.contains(&compressible(&world).body));
        assert_eq!(world.outside.all("refunds", "pokea-event-id"), ["refund:ret_1"]);
        world.age(100 * DAY).await;
        assert_eq!((world.sweep().await.purged, world.notes.count("Unreadable")), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_of_a_newer_format_waits_visibly_until_a_version_that_reads_it_returns() {
    let world = World::new(TO_APP);
    let post = world.myaza_with("evt_1", "t", json!(noise(100_000)));
    world.post(&post).await;
    let item = world.memory.store.items().remove(0);
    world.memory.store.plant(Item { format: FORMAT + 1, ..item.clone() });

    assert_eq!(world.post(&post).await, "503");
    world.deliver(&world.myaza("evt_2")).await;
    world.run_for(2 * HOUR).await;
    world.age(400 * DAY).await;
    assert!(world.sweep().await.overdue_seconds > 0 && world.notes.count("Unreadable") > 1);
    let listing = world.operator.list(&Filter::default(), None, 10).await.unwrap();
    assert_eq!(listing.unreadable, std::slice::from_ref(&item.key));

    world.memory.store.plant(item);
    world.run_for(MINUTE).await;
    assert_eq!(world.state("kyc", "evt_1").await, State::Done);
    assert_eq!(world.outside.seen("app")[1].body, post.body);
}

#[tokio::test(start_paused = true)]
async fn a_delivery_of_format_1_is_listed_and_dismissed_in_words_that_the_release_reads() {
    let world = restore(serde_json::from_slice(&fs::read(fixture_path(1)).unwrap()).unwrap()).await;
    let at_audit = |state| Filter {
        destination: Some("audit".into()),
        state: Some(state),
        ..Filter::default()
    };
    assert_eq!(world.ids(&at_audit(State::Dead)).await, ["dead"]);
    let key = world.key("kyc", "dead");
    world.operator.dismiss(&key, &["audit".into()], None).await.unwrap();
    assert_eq!(world.ids(&at_audit(State::Dismissed)).await, ["dead"]);

    let item = world.memory.store.items().into_iter().find(|item| item.key == key).unwrap();
    let data: serde_json::Value = serde_json::from_str(&item.data).unwrap();
    assert_eq!(
        (item.format, &data["event"]["deliveries"]["audit"]["state"]),
        (1, &json!("superseded"))
    );
}
