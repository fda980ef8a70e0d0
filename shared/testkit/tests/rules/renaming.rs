//! A source that has been renamed or removed hides nothing.

use pokea_inbox::record::{Hold, Stage, State};
use pokea_operator::{Error, Filter, Replay};

use crate::world::*;

fn renamed(settings: &str) -> String {
    settings.replace("other", "renamed")
}

fn to_app() -> Replay {
    Replay { to: Some("app".into()), ..Replay::default() }
}

#[tokio::test(start_paused = true)]
async fn its_unfinished_events_are_listed_found_and_replayed_with_their_keys_and_headers() {
    let settings = other_to_app("shopify", "");
    let world = World::new(&settings);
    world.deliver(&world.signed("other", "done", "{}")).await;
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.signed("other", "open", "{}").with("x-shopify-shop-domain", "shop")).await;
    world.sweep().await;

    let world = world.deploy(&renamed(&settings));
    world.outside.answer("app", Answer::status(200));
    world.run_for(2 * MINUTE).await;
    assert_eq!(world.ids(&Filter::default()).await.len(), 2);
    let dead =
        Filter { state: Some(State::Dead), event_type: Some("*".into()), ..Filter::default() };
    assert_eq!(world.ids(&dead).await, ["open"]);
    assert_eq!(world.operator.find("done", None).await.unwrap()[0].source, "other");

    // No route vouches for them, so a bulk replay takes them only when it names their source.
    let run = world.operator.run(to_app()).unwrap();
    assert!(world.operator.plan(&run, &Filter::default()).await.unwrap().events.is_empty());
    let of_source = Filter { source: Some("other".into()), ..Filter::default() };
    assert_eq!(world.operator.plan(&run, &of_source).await.unwrap().events.len(), 1);

    assert_eq!(world.replay("other", "open", to_app()).await, ["app"]);
    assert_eq!(world.state("other", "open").await, State::Done);
    let seen = world.outside.seen("app");
    assert_eq!(seen[2].header("x-shopify-shop-domain"), "shop");
    assert_eq!(seen[2].header("webhook-id"), seen[1].header("webhook-id"));
}

#[tokio::test(start_paused = true)]
async fn what_the_old_receiver_still_accepts_is_split_and_held_with_an_alarm() {
    let settings = other_to_app("hubspot", r#"sources.other.url = "https://hooks.example.com/""#);
    let old = World::new(&settings);
    let new = old.deploy(&renamed(&settings));
    old.post(&old.signed("other", "", r#"[{"eventId":1},{"eventId":2}]"#)).await;
    new.work().await;
    new.age(200 * DAY).await;
    assert_eq!(new.event("other", "1").await.stage, Stage::Held(Hold::UnknownSource));
    assert_eq!(new.sweep().await.held, 2);

    let second = new.key("other", "2");
    assert_eq!(new.operator.release(&second).await, Err(Error::SourceRemoved("other".into())));
    assert_eq!(new.replay("other", "1", to_app()).await, ["app"]);
    old.operator.release(&second).await.unwrap();
    old.work().await;
    assert_eq!(old.outside.all("app", "pokea-event-id"), ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_whose_scheme_is_gone_too_is_held_and_split_once_that_is_back() {
    let scheme =
        r#"schemes.own = { signature = "header:x-signature", items = "body", id = "/id" }"#;
    let old = World::new(&other_to_app("own", scheme));
    old.post(&old.signed("other", "", r#"[{"id":"a"}]"#)).await;
    let new = old.deploy(TO_APP);
    new.work().await;
    let held = new.operator.list(&Filter::default(), None, 10).await.unwrap().events.remove(0);
    assert_eq!(held.state, State::Held);

    old.operator.release(&held.key).await.unwrap();
    old.work().await;
    assert_eq!(old.outside.all("app", "pokea-event-id"), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn erasing_its_event_takes_a_held_variant_but_no_other_event_with_the_id() {
    let hubspot = other_to_app("hubspot", r#"sources.other.url = "https://hooks.example.com/""#);
    let bodies = [r#"[{"eventId":1,"objectId":7}]"#, r#"[{"eventId":1,"objectId":8}]"#];
    for (settings, erased) in [(hubspot, 1), (other_to_app("shopify", ""), 2)] {
        let world = World::new(&settings);
        for body in bodies {
            world.post(&world.signed("other", "1", body)).await;
            world.work().await;
        }
        let world = world.deploy(&renamed(&settings));
        let key = world.key("other", "1");
        assert_eq!(world.operator.family(&key).await.unwrap().len(), 2);
        assert_eq!(world.operator.erase(vec![key]).await.unwrap().events.len(), erased);
    }
}
