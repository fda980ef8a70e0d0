//! Every listing goes by arrival, keeps its place, and reads about as many records as it shows.

use pokea_inbox::{ports::Item, record::State};
use pokea_operator::{Filter, Follower};
use serde_json::json;

use crate::world::*;

const SETTINGS: &str = r#"
    destinations.app = { url = "https://app.example.com/hooks", retries = ["1h", "1h", "1h", "1h"] }
    destinations.audit = { url = "https://audit.example.com/hooks", retries = [] }
    routes = [{ source = "kyc", to = "app" }, { source = "returns", to = "audit" }]
"#;

fn only(state: State, destination: Option<&str>) -> Filter {
    Filter { state: Some(state), destination: destination.map(Into::into), ..Filter::default() }
}

async fn post_many(world: &World, name: &str, count: usize) {
    for number in 0..count {
        world.post(&world.myaza(&format!("{name}{number:03}"))).await;
        world.wait(SECOND / 100).await;
    }
}

#[tokio::test(start_paused = true)]
async fn paging_shows_every_retrying_event_once_while_their_due_times_move() {
    let world = World::new(SETTINGS);
    world.outside.answer("app", Answer::status(500));
    for number in 0..60 {
        world.deliver(&world.myaza(&format!("{number:03}"))).await;
        // A success now and then keeps the destination in use.
        world.outside.answer("app", Answer::status(200));
        world.deliver(&world.myaza(&format!("fine{number}"))).await;
        world.outside.answer("app", Answer::status(500));
        world.wait(SECOND).await;
    }
    let (mut ids, mut after) = (Vec::new(), None);
    for _ in 0..3 {
        let page = world.operator.list(&only(State::Retrying, None), after, 20).await.unwrap();
        ids.extend(page.events.into_iter().map(|event| event.id));
        after = page.next;
        world.run_for(HOUR).await;
    }
    assert_eq!(ids, Vec::from_iter((0..60).rev().map(|number| format!("{number:03}"))));
    assert_eq!(after, None, "the last page is full, and leads to no empty one");
}

#[tokio::test(start_paused = true)]
async fn a_page_reads_few_records_whatever_waits_in_other_states() {
    let world = World::new(SETTINGS);
    world.deliver(&world.myaza("done")).await;
    world.outside.answer("app", Answer::status(500));
    world.deliver(&world.myaza("retrying")).await;
    world.operator.pause("app").await.unwrap();
    world.wait(MINUTE).await;
    post_many(&world, "paused", 300).await;
    world.work().await;
    post_many(&world, "new", 300).await;

    for (filter, id) in [
        (only(State::Done, None), "done"),
        (only(State::Retrying, None), "retrying"),
        (only(State::Retrying, Some("app")), "retrying"),
    ] {
        world.store.take_reads();
        assert_eq!(world.operator.list(&filter, None, 10).await.unwrap().events[0].id, id);
        let reads = world.store.take_reads();
        assert!(reads < 30, "{reads} reads for {filter:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_destinations_dead_are_counted_and_listed_behind_anothers_thousand() {
    let world = World::new(&SETTINGS.replace(r#""1h", "1h", "1h", "1h""#, ""));
    let kill = async |source: &str, id: &str, to: &str| {
        let mut loaded = world.ledger.load(&world.key(source, id)).await.unwrap().unwrap();
        let mut dead = pokea_inbox::record::Delivery::new(None, world.ledger.now());
        dead.apply(pokea_inbox::record::Transition::GiveUp);
        let add = |event: &mut pokea_inbox::record::Event| {
            event.add_deliveries([(to.to_owned(), dead.clone())])
        };
        world.ledger.update(&mut loaded, add).await.unwrap();
    };
    post_many(&world, "many", 1010).await;
    for number in 0..1010 {
        kill("kyc", &format!("many{number:03}"), "app").await;
    }
    world.post(&world.alkax("late", "t", json!({}))).await;
    kill("returns", "late", "audit").await;

    let status = world.operator.status().await.unwrap();
    let counts = [
        status.destinations["app"].dead,
        status.destinations["audit"].dead,
        status.sources["returns"].dead,
    ];
    assert_eq!(counts.map(|count| count.to_string()), ["1,000+", "1", "1"]);
    assert_eq!(world.ids(&only(State::Dead, Some("audit"))).await, ["late"]);
}

#[tokio::test(start_paused = true)]
async fn deliveries_that_the_release_left_out_of_the_log_are_paged_among_the_others() {
    let world = World::new(SETTINGS);
    world.operator.pause("app").await.unwrap();
    post_many(&world, "", 90).await;
    world.work().await;
    let deliveries =
        world.memory.store.items().into_iter().filter(|it| it.key.member.starts_with("d."));
    for (index, item) in deliveries.enumerate().filter(|(index, _)| index % 3 > 0) {
        // Today's code gives a delivery of format 1 its place in the log, and keeps its tag.
        let log = item.log.clone().filter(|_| index % 3 == 1);
        world.memory.store.plant(Item {
            log,
            tag: item.tag.trim_end_matches("app").to_owned(),
            ..item
        });
    }
    let (mut ids, mut after) = (Vec::new(), None);
    for _ in 0..13 {
        let page = world.operator.list(&only(State::Pending, Some("app")), after, 7).await.unwrap();
        ids.extend(page.events.into_iter().map(|event| event.id));
        after = page.next;
    }
    assert_eq!(
        (ids, after),
        (Vec::from_iter((0..90).rev().map(|number| format!("{number:03}"))), None)
    );
}

/// Stores every second delivery as release 0.1 does.
fn roll_back(world: &World) {
    let is_old = |it: &Item| it.key.group.ends_with(['0', '2', '4', '6', '8', 'a', 'c', 'e']);
    for item in world.memory.store.items().into_iter().filter(|it| it.log.is_some() && is_old(it)) {
        let log = item.log.clone().filter(|_| !item.key.member.starts_with("d."));
        let tag = item.tag.trim_end_matches("app").to_owned();
        world.memory.store.plant(Item { format: 1, log, tag, ..item });
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_does_not_read_a_long_backlog_and_misses_none_of_it_after_a_rollback() {
    let world = World::new(SETTINGS);
    world.operator.pause("app").await.unwrap();
    post_many(&world, "", 800).await;
    world.work().await;
    let all = Vec::from_iter((0..800).map(|number| format!("{number:03}")));
    let listed = async || {
        let mut ids = world.ids(&only(State::Pending, Some("app"))).await;
        ids.sort();
        ids
    };
    for _ in 0..2 {
        roll_back(&world);
        world.wait(5 * MINUTE).await;
        assert_eq!(listed().await, all, "before the sweeper has come");
        for _ in 0..70 {
            world.wait(MINUTE).await;
            world.sweep().await;
            world.store.take_entries();
            for state in [State::Pending, State::Retrying] {
                world.operator.list(&only(state, None), None, 10).await.unwrap();
            }
            let entries = world.store.take_entries();
            assert!(entries < 200, "two pages read {entries} entries");
        }
        assert_eq!(listed().await, all);
    }
}

#[tokio::test(start_paused = true)]
async fn an_erasure_does_not_read_the_held_events_of_others() {
    let world = World::new(SETTINGS);
    world.deliver(&world.status_update("a", "v", "ok", "2027-01-01T00:00:00Z")).await;
    world.deliver(&world.myaza("b")).await;
    for number in 0..100 {
        world.post(&world.myaza_with("b", "variant", json!(number))).await;
    }
    world.store.take_reads();
    assert_eq!(world.operator.erase(vec![world.key("kyc", "a")]).await.unwrap().events.len(), 1);
    assert!(world.store.take_reads() < 20);
}

async fn round(follower: &mut Follower) -> Vec<String> {
    let mut ids = Vec::new();
    loop {
        ids.extend(follower.next().await.unwrap().0.iter().map(|it| it.event().id.clone()));
        if follower.is_up_to_date() {
            return ids;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_gets_each_event_once_despite_index_lag_an_outage_and_a_nights_sleep() {
    let world = World::new(SETTINGS);
    world.post(&world.myaza("before")).await;
    let mut follower = world.operator.follow(&Filter::default(), None).await.unwrap();
    world.post(&world.myaza("lagging")).await;
    let lagging = world
        .memory
        .store
        .items()
        .into_iter()
        .find(|it| it.key == world.key("kyc", "lagging"))
        .unwrap();
    world.memory.store.plant(Item { log: None, ..lagging.clone() });
    for id in ["one", "two"] {
        world.wait(2 * MINUTE).await;
        world.post(&world.myaza(id)).await;
        assert_eq!(round(&mut follower).await, [id]);
    }
    world.memory.store.plant(lagging);
    world.wait(MINUTE).await;
    assert_eq!(round(&mut follower).await, ["lagging"]);

    post_many(&world, "night", 600).await;
    world.wait(8 * HOUR).await;
    world.store.after(40, Trouble::Refused);
    assert!(follower.next().await.is_err());
    assert_eq!(round(&mut follower).await.len(), 600);
    world.wait(MINUTE).await;
    assert_eq!(round(&mut follower).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn traffic_counts_a_batchs_items_and_not_the_batch() {
    let world = World::new(&format!(
        "sources.other = {{ scheme = 'hubspot', url = 'https://a.example/' }}\n{SETTINGS}"
    ));
    world.deliver(&world.signed("other", "", r#"[{"eventId":1},{"eventId":2}]"#)).await;
    let traffic = world.operator.traffic(60.try_into().unwrap(), 1).await.unwrap();
    assert_eq!(traffic.sources["other"], [2]);
}
