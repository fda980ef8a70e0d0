//! Listing, status and the comparison of bodies.

use pokea_inbox::record::State;
use pokea_operator::{Change, Filter, diff, formatted};
use serde_json::json;

use crate::world::*;

const TO_BOTH: &str = r#"
    destinations.app = { url = "https://app.example.com/hooks", give_up_on = [500] }
    destinations.audit = { url = "https://audit.example.com/hooks", give_up_on = [500] }
    routes = [{ source = "kyc", to = "app" }, { source = "kyc", to = "audit" }]
"#;

#[tokio::test(start_paused = true)]
async fn pages_show_every_event_once_newest_first_whatever_their_size() {
    let world = World::new(TO_BOTH);
    world.outside.answer("app", Answer::status(500));
    world.outside.answer("audit", Answer::status(500));
    for number in 0..300 {
        world.deliver(&world.myaza(&format!("{number:03}"))).await;
        world.wait(SECOND).await;
    }
    let expected: Vec<_> = (0..300).rev().map(|number| format!("{number:03}")).collect();
    for (state, limit) in [(None, 1), (None, 64), (Some(State::Dead), 7), (Some(State::Dead), 1000)]
    {
        let (filter, mut ids, mut after) =
            (Filter { state, ..Filter::default() }, Vec::new(), None);
        loop {
            let page = world.operator.list(&filter, after, limit).await.unwrap();
            assert!(page.events.len() <= limit);
            ids.extend(page.events.into_iter().map(|event| event.id));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        assert_eq!(ids, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn filters_combine() {
    let world = World::new(TO_BOTH);
    world.deliver(&world.myaza_with("a", "user.made", json!({ "user": 7 }))).await;
    world.wait(MINUTE).await;
    let middle = Some(world.ledger.now().into());
    world.deliver(&world.myaza_with("b", "user.made.twice", json!({ "user": "8" }))).await;
    world.wait(MINUTE).await;
    world.deliver(&world.alkax("c", "user.gone", json!({ "user": "7" }))).await;
    world.wait(MINUTE).await;
    world.post(&world.myaza_with("d", "other", json!({}))).await;

    let all = Filter::default;
    let of_type = |pattern: &str| Filter { event_type: Some(pattern.into()), ..all() };
    let cases = [
        (Filter { oldest_first: true, ..all() }, "a b c d"),
        (Filter { source: Some("kyc".into()), ..all() }, "d b a"),
        (of_type("user.made"), "a"),
        (of_type("user.*"), "c b a"),
        (of_type("*e"), "c b a"),
        (Filter { state: Some(State::Done), ..of_type("user.*") }, "b a"),
        (Filter { state: Some(State::Unrouted), ..of_type("user.*") }, "c"),
        (Filter { state: Some(State::Pending), since: middle, ..all() }, "d"),
        (Filter { state: Some(State::Pending), until: middle, ..all() }, ""),
        (Filter { since: middle, ..all() }, "d c b"),
        (Filter { until: middle, ..all() }, "a"),
        (Filter { search: field("/data/user=7"), ..all() }, "c a"),
    ];
    for (filter, ids) in cases {
        assert_eq!(world.ids(&filter).await.join(" "), ids, "{filter:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn status_counts_by_source_and_destination_up_to_a_thousand() {
    let world = World::new(TO_BOTH);
    world.outside.answer("app", Answer::status(500));
    let paused = Some(world.ledger.now().into());
    world.operator.pause("audit").await.unwrap();
    let first = Some(world.ledger.now().into());
    world.deliver(&world.myaza("first")).await;
    world.wait(HOUR).await;
    world.deliver(&world.alkax("e1", "t", json!({}))).await;

    let status = world.operator.status().await.unwrap();
    let (app, audit) = (&status.destinations["app"], &status.destinations["audit"]);
    assert_eq!((app.dead.count, app.backlog.count, app.oldest_pending), (1, 0, None));
    assert_eq!((audit.backlog.count, audit.oldest_pending, audit.paused), (1, first, paused));
    assert_eq!(
        (status.sources["kyc"].dead.count, status.sources["returns"].unrouted.count),
        (1, 1)
    );

    for number in 0..1001 {
        world.post(&world.myaza(&number.to_string())).await;
    }
    assert_eq!(world.operator.status().await.unwrap().total.backlog.to_string(), "1,001+");
}

#[test]
fn formatting_changes_nothing_but_white_space() {
    let body = br#"{"b":12345678901234567890.10,"a":[ ],"s":"{\"x\", \\","b":[{},1]}"#;
    let expected = r#"{
  "b": 12345678901234567890.10,
  "a": [],
  "s": "{\"x\", \\",
  "b": [
    {},
    1
  ]
}"#;
    assert_eq!(formatted(body), expected);
    assert_eq!(formatted(b"a=1\xff"), "a=1\u{fffd}");
    let deep = "[".repeat(50_000) + &"]".repeat(50_000);
    assert!(formatted(deep.as_bytes()).len() < 40 * deep.len());
}

#[test]
fn a_diff_shows_the_changed_lines() {
    let lines = diff(br#"{"a":1,"n":9007199254740993}"#, br#"{ "a": 1, "n": 9007199254740992 }"#);
    let changed = lines.iter().filter(|line| line.change != Change::Same);
    let changed: Vec<_> = changed.map(|line| (line.change, line.text.trim())).collect();
    let expected = [
        (Change::Removed, r#""n": 9007199254740993"#),
        (Change::Added, r#""n": 9007199254740992"#),
    ];
    assert_eq!(changed, expected);
}
