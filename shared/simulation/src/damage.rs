//! Damaged records, for the property tests and the fuzzer.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use pokea_delivery::{Failure, Handlers, Sweeper, Unfinished, Worker, transport::Http};
use pokea_inbox::{
    Ledger, QueueMessage, Time,
    keys::KeyCache,
    ports::{Item, Key, Objects, Store, Vault},
    record::{DeliveryKey, Event},
};
use pokea_operator::{Filter, Operator, Replay};
use pokea_testkit::memory::Memory;
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    Options,
    actors::destinations::Tally,
    at_once, on_paused_time, script,
    world::{CONFIG, World},
};

/// A store as it was while simulated faults struck.
struct Scene {
    time: Time,
    items: Vec<Item>,
    objects: BTreeMap<String, Bytes>,
    destination_keys: Option<secrecy::SecretString>,
}

/// A record, and the scene in which it was found.
#[derive(Clone)]
pub struct Specimen {
    /// The record, to be damaged.
    pub item: Item,
    scene: Arc<Scene>,
}

/// One record of each shape that a few seeds write.
pub fn specimens() -> &'static [Specimen] {
    static SPECIMENS: LazyLock<Vec<Specimen>> = LazyLock::new(|| {
        let mut by_shape = BTreeMap::new();
        for scene in (0..40).map(scene).map(Arc::new) {
            for item in &scene.items {
                by_shape
                    .entry(shape(item))
                    .or_insert(Specimen { item: item.clone(), scene: scene.clone() });
            }
        }
        by_shape.into_values().collect()
    });
    &SPECIMENS
}

/// Puts the record back among its neighbours, and runs all code that could read it. Panics
/// if that code does. Returns the record as the worker and the sweeper have left it.
pub fn survive(Specimen { item, scene }: Specimen) -> Option<Item> {
    on_paused_time(async {
        let memory = Memory::starting_at(scene.time.into(), 0);
        let ledger = Ledger::new(memory.ports(Arc::new(())), CONFIG.clone());
        scene.items.iter().chain([&item]).for_each(|item| memory.store.plant(item.clone()));
        scene
            .objects
            .iter()
            .for_each(|(name, bytes)| at_once(memory.objects.put(name, bytes.clone())));
        scene
            .destination_keys
            .iter()
            .for_each(|keys| at_once(memory.destination_keys.write(keys.clone())));

        let keys = KeyCache::new(memory.destination_keys.clone(), memory.host.clone());
        let worker = Worker::new(ledger.clone(), keys, Arc::new(Refusing));
        let worker = worker.with_handlers(Handlers::builtin().with("tally", Tally));
        let work = async || {
            for message in memory.queue.take_due() {
                let result = worker.work(&message, Duration::from_secs(89)).await;
                assert_ne!(result, Err(Unfinished::Panicked));
            }
        };
        let key = DeliveryKey::parse(&item.key).map_or(item.key.clone(), |delivery| delivery.event);
        // By now every lease has ended, and the sweeper looks at every object.
        sleep(Duration::from_secs(2 * 60 * 60)).await;
        at_once(ledger.enqueue(&[QueueMessage::to_event(key.clone())], Duration::ZERO));
        drop(Sweeper::new(ledger.clone()).sweep(Duration::from_secs(49)).await);
        work().await;
        let left = at_once(memory.store.get(&item.key));

        operate(&Operator::new(ledger.clone()), key, work).await;
        left
    })
}

/// Each command may fail, with an error.
async fn operate(operator: &Operator, key: Key, work: impl AsyncFn()) {
    let run =
        operator.run(Replay { again: true, ..Replay::default() }).expect("it names no destination");
    drop(operator.list(&Filter::default(), None, 50).await);
    drop(operator.details(&key).await);
    drop(operator.body(&key).await);
    drop(operator.release(&key).await);
    drop(operator.replay(&run, &key).await);
    work().await;
    drop(operator.erase(vec![key]).await);
}

fn scene(seed: u64) -> Scene {
    on_paused_time(async {
        let world = World::new(seed, Options::default());
        drop(tokio::time::timeout(Duration::from_secs(100), script::play(&world)).await);
        Scene {
            time: world.now(),
            items: world.memory.store.items(),
            objects: world.memory.objects.all(),
            destination_keys: at_once(world.memory.destination_keys.read()),
        }
    })
}

/// What kind of record it is, and for an event or a delivery its state.
fn shape(item: &Item) -> String {
    let data: Value = serde_json::from_str(&item.data).expect("records are JSON");
    match serde_json::from_value::<Event>(data["event"].clone()) {
        Ok(event) => {
            let is_leased = event.deliveries.values().any(|delivery| delivery.lease.is_some());
            format!("event {} {} {is_leased} {}", event.source, event.state(), item.body.is_empty())
        }
        Err(_) => match item.key.group.split_once(':') {
            Some((kind, _)) => kind.to_owned(),
            None => {
                format!("delivery {} {} {}", data["state"], data["wait"], data["lease"].is_null())
            }
        },
    }
}

/// Failed attempts reach more of a record than successful ones, which the handlers provide.
struct Refusing;

#[async_trait]
impl Http for Refusing {
    async fn send(&self, _: Request<Bytes>, _: usize) -> Result<Response<Bytes>, Failure> {
        Err(Failure::new("connect"))
    }
}
