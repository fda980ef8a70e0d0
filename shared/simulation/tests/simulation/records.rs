//! Seeded properties of stored records and the ledger.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use pokea_inbox::{
    About, Config, Ledger, Loaded, Time,
    ingest::{self, Proven},
    ports::Store,
    record::{
        Attempt, Delivery, DeliveryKey, DeliveryState, Event, FORMAT, FailureClass, Lane, Lease,
        Transition, Wait,
    },
};
use pokea_simulation::damage::{specimens, survive};
use pokea_testkit::memory::Memory;
use serde_json::{Value, json};

const DESTINATIONS: [&str; 3] = ["a", "b-2", "c_3"];

fn inbox(seed: u64) -> (Memory, Ledger) {
    let memory = Memory::new(seed);
    let config = Config::parse("environment = 'test'\nsources.kyc.scheme = 'myaza'").unwrap();
    let ledger = Ledger::new(memory.ports(Arc::new(())), Arc::new(config));
    (memory, ledger)
}

async fn store(ledger: &Ledger, id: &str, event_type: &str, body: &Bytes) -> Loaded {
    let event = Event::new(
        About { source: "kyc", id, event_type },
        Some(event_type),
        b"hash",
        ledger.now(),
    );
    let message = ingest::store(ledger, Proven::assumed(event, body.clone()))
        .await
        .unwrap()
        .follow_up
        .message
        .unwrap();
    ledger.load(&message.event).await.unwrap().unwrap()
}

fn text(dice: &mut Rng) -> String {
    let length = dice.choice([1, 20, 127, 257, 3000]).unwrap();
    let alphabet = dice.choice(['\0'..='\x7f', '\0'..=char::MAX]).unwrap();
    (0..length).map(|_| dice.char(alphabet.clone())).collect()
}

#[tokio::test]
async fn any_id_and_any_bytes_come_back_from_a_small_record() {
    for seed in 0..200 {
        let (mut dice, (memory, ledger)) = (Rng::with_seed(seed), inbox(seed));
        let size = dice.choice([0, 400, 4096, 32 * 1024]).unwrap() + dice.usize(..3);
        let variety = dice.choice([0, 3, 255]).unwrap();
        let body: Bytes = (1..size).map(|_| dice.u8(..=variety)).collect();
        let (id, event_type) = (text(&mut dice), text(&mut dice));

        let loaded = store(&ledger, &id, &event_type, &body).await;
        assert_eq!(ledger.body(&loaded).await.unwrap(), body, "seed {seed}");
        // Ids that differ only beyond the part that is kept are still two events.
        assert_ne!(store(&ledger, &format!("{id}x"), &event_type, &body).await.key(), loaded.key());
        assert!(
            memory.store.items().iter().all(|item| item.data.len() + item.body.len() < 10 * 1024)
        );
    }
}

/// Takes one delivery a step further, or starts it afresh.
fn step(event: &mut Event, dice: &mut Rng, now: Time) {
    let delivery = event.deliveries.get_mut(dice.choice(DESTINATIONS).unwrap()).unwrap();
    let attempt = |error| Attempt { number: 1, at: now, millis: 60_000, status: Some(500), error };
    let failed = attempt(Some(FailureClass::Status));
    let transitions = [
        Transition::Claim(Lease { owner: dice.u64(..), taken: now, until: now }),
        Transition::Wait(Wait::Paused),
        Transition::GiveUp,
        Transition::Succeed(attempt(None)),
        Transition::Retry(failed.clone(), now + std::time::Duration::from_secs(5)),
        Transition::Fail(failed),
        Transition::Interrupt,
        Transition::Unclaim,
        Transition::Postpone(Wait::BusyEntity, now),
        Transition::Defer(now),
        Transition::Supersede(None),
        Transition::Release(now),
        Transition::Dismiss,
        Transition::Hasten { replay: dice.u64(..), now },
        Transition::Restart { replay: dice.u64(..), now, new_key: dice.bool() },
    ];
    let allowed = Vec::from_iter(transitions.into_iter().filter(|it| delivery.allows(it)));
    delivery.apply(dice.choice(allowed).expect("every phase but cancelled has a way out"));
}

#[tokio::test(start_paused = true)]
async fn after_any_changes_an_event_reads_back_and_unfinished_work_is_indexed_and_kept() {
    for seed in 0..40 {
        let (mut dice, (memory, ledger)) = (Rng::with_seed(seed), inbox(seed));
        let (mut loaded, now) =
            (store(&ledger, "evt_1", "type", &Bytes::new()).await, ledger.now());
        ledger
            .update(&mut loaded, |event| {
                event.add_deliveries(DESTINATIONS.map(|to| (to.into(), Delivery::new(None, now))))
            })
            .await
            .unwrap();
        for _ in 0..60 {
            ledger.update(&mut loaded, |event| step(event, &mut dice, now)).await.unwrap();
            let (key, event, items) = (loaded.key(), loaded.event(), memory.store.items());
            assert_eq!(ledger.load(key).await.unwrap().unwrap().event(), event, "seed {seed}");

            for (name, delivery) in &event.deliveries {
                let home = items.iter().find(|item| item.key == *loaded.home_of(name)).unwrap();
                let lane = match delivery.state {
                    DeliveryState::Dead => Lane::Dead,
                    _ if !delivery.is_open() => continue,
                    _ if home.key == *key => Lane::New,
                    _ => Lane::Destination(name.clone()),
                };
                let mut shards = 0..memory.store.shards().get();
                assert!(
                    shards.any(|n| format!("{lane}#{n}") == home.open.as_ref().unwrap().partition),
                    "seed {seed}"
                );
            }
            for item in &items {
                assert_eq!(item.expires.is_some(), event.state().is_at_rest(), "seed {seed}");
                if let Some(delivery) = DeliveryKey::parse(&item.key) {
                    assert_eq!(loaded.home_of(&delivery.destination), &item.key, "seed {seed}");
                    assert!(item.data.len() < 1024, "seed {seed}: {}", item.data);
                }
            }
        }
    }
}

#[test]
fn a_record_of_a_newer_format_or_cut_short_is_left_as_it_is() {
    for specimen in specimens() {
        let (mut newer, mut cut) = (specimen.clone(), specimen.clone());
        newer.item.format = FORMAT + 1;
        cut.item.data.pop();
        cut.item.data.push('\\');
        for damaged in [newer, cut] {
            assert_eq!(survive(damaged.clone()), Some(damaged.item));
        }
    }
}

/// The JSON pointers to everything in a value.
fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(name, it)| pointers(it, format!("{at}/{name}"), found))
        }
        Value::Array(items) => {
            items.iter().zip(0..).for_each(|(it, n)| pointers(it, format!("{at}/{n}"), found))
        }
        _ => {}
    }
    found.push(at);
}

#[test]
fn no_value_in_a_record_makes_anything_panic() {
    let numbers = [json!(0), json!(u32::MAX), json!(i64::MIN), json!(i64::MAX), json!(u64::MAX)];
    let others = [json!(null), json!(""), json!("new"), json!("a/b"), json!([]), json!({})];
    let mut dice = Rng::with_seed(0);
    for specimen in specimens().iter().cycle().take(400) {
        let mut data: Value = serde_json::from_str(&specimen.item.data).unwrap();
        let mut places = Vec::new();
        pointers(&data, String::new(), &mut places);
        let value = data.pointer_mut(&dice.choice(places).unwrap()).unwrap();
        *value =
            dice.choice(if value.is_number() { &numbers[..] } else { &others }).unwrap().clone();
        let mut damaged = specimen.clone();
        damaged.item.data = data.to_string();
        survive(damaged);
    }
}
