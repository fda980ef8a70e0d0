//! Refusals and silence show, and strangers cannot make either costly.

use pokea_inbox::{activity::Activity, keys::fingerprint};
use pokea_operator::SourceArrivals;
use serde_json::json;

use crate::world::*;

async fn returns(world: &World) -> SourceArrivals {
    world.operator.arrivals().await.unwrap().sources.remove("returns").unwrap()
}

fn signed_with(world: &World, id: &str, key: &str) -> Post {
    world.alkax(id, "return.received", json!({})).signed_as_alkax(key, world.seconds())
}

/// Whether the store is called more often than this while the future runs.
async fn calls_the_store_over(world: &World, calls: usize, work: impl Future<Output = ()>) -> bool {
    world.store.after(calls, Trouble::Repeated);
    work.await;
    !world.store.disarm()
}

#[tokio::test(start_paused = true)]
async fn a_source_is_refusing_until_it_accepts_an_event_again() {
    let world = World::new(TO_APP);
    for n in 0..20 {
        world.post(&signed_with(&world, &format!("e{n}"), "other")).await;
        world.wait(3 * SECOND).await;
    }
    let source = returns(&world).await;
    assert_eq!((source.refusing, source.last_accepted), (true, None));
    assert_eq!((&*source.refusals[0].reason, source.refusals[0].count), ("signature", 20));

    world.deliver(&signed_with(&world, "e1", ALKAX_KEY)).await;
    assert!(!returns(&world).await.refusing);
    world.wait(DAY).await;
    assert!(returns(&world).await.refusals.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_flood_costs_a_few_calls_and_does_not_look_like_the_sender() {
    let world = World::new(TO_APP);
    let flood = async {
        for n in 0..1000 {
            world.post(&Post::new("/webhooks/returns", "{}")).await;
            world.post(&Post::new(&format!("/webhooks/made-up-{n}"), "{}")).await;
        }
    };
    assert!(!calls_the_store_over(&world, 4, flood).await);
    assert_eq!(world.memory.store.items().len(), 2);
    assert!(!returns(&world).await.refusing);
}

#[tokio::test(start_paused = true)]
async fn invented_callbacks_get_404_and_few_reads() {
    let world = World::new("sources.calls.scheme = \"alkax\"");
    let flood = async {
        assert_eq!(world.post(&Post::new("/webhooks/calls/wp-admin", "{}")).await, "404");
        assert_eq!(
            world.post(&Post::new(&format!("/webhooks/calls/{:032x}", 0), "{}")).await,
            "404"
        );
        for n in 0..1000 {
            world.post(&Post::new(&format!("/webhooks/calls/{n:032x}"), "{}")).await;
        }
    };
    assert!(!calls_the_store_over(&world, 14, flood).await);
}

#[tokio::test(start_paused = true)]
async fn the_use_of_a_key_is_noted_once_in_a_while() {
    let world = World::new(TO_APP);
    world.memory.source_keys.set(&json!({ "returns": ["idle", "busy"] }).to_string());
    let first = world.ledger.now();
    for n in 0..10 {
        world.post(&signed_with(&world, &format!("e{n}"), "busy")).await;
        world.wait(10 * SECOND).await;
    }
    let keys = world.ledger.activity("returns").await.unwrap().keys;
    let noted = Vec::from_iter(keys.into_iter().map(|(key, notes)| (key, notes.verified)));
    assert_eq!(noted, [(fingerprint(&"busy".into()), Some(first))]);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_expected_until_the_new_one_has_verified_a_request() {
    let world = World::new(TO_APP);
    let until = jiff::Timestamp::from(world.ledger.now() + HOUR);
    let add = async |key: &str| {
        let keys = json!({ "returns": [key, "old", { "expect_until": until }] });
        world.memory.source_keys.set(&keys.to_string());
        let awaited = Some((fingerprint(&key.into()), world.ledger.now()));
        world
            .ledger
            .change_activity("returns", |it: &mut Activity| it.awaited.clone_from(&awaited))
            .await
            .unwrap();
        world.wait(3 * SECOND).await;
    };
    add("mistyped").await;
    assert_eq!(world.post(&signed_with(&world, "e1", "old")).await, "accepted");
    assert_eq!(world.post(&signed_with(&world, "e2", "new")).await, "503");
    add("new").await;
    assert_eq!(world.post(&signed_with(&world, "e2", "new")).await, "accepted");
    assert_eq!(world.post(&signed_with(&world, "e3", "a stranger's")).await, "401");
}

#[tokio::test(start_paused = true)]
async fn silence_is_reported_by_name_until_the_next_event() {
    let world = World::new(&format!("{TO_APP}sources.returns.expect_every = \"1h\""));
    let silences = || world.notes.count(r#"source: "returns", silent: true"#);
    // A source that has never had an event counts from the time it was set up.
    for id in ["e1", "e2"] {
        let before = silences();
        world.run_for(HOUR - MINUTE).await;
        assert_eq!((silences(), returns(&world).await.silent), (before, false));
        world.run_for(10 * MINUTE).await;
        assert!(silences() > before && returns(&world).await.silent);
        world.deliver(&signed_with(&world, id, ALKAX_KEY)).await;
    }
    assert_eq!(world.notes.count(r#"Silence { source: "kyc""#), 0);
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_source_shows_without_a_secret_or_any_other_text_of_its_path() {
    let world = World::new(TO_APP);
    for path in ["Retruns/the-secret", "a-secret", "returns<", ""] {
        world.post(&Post::new(&format!("/webhooks/{path}"), "{}")).await;
        world.wait(3 * SECOND).await;
    }
    let arrivals = world.operator.arrivals().await.unwrap();
    assert_eq!(arrivals.latest_unknown_path.as_deref(), Some("/webhooks/Retruns"));
    assert_eq!(arrivals.unknown_paths[0].count, 4);
}
