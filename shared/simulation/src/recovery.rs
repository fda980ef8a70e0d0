//! Recovery from a long outage, and from the loss of every message. No faults strike.

use std::{
    collections::BTreeSet,
    num::NonZeroU8,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use pokea_delivery::{Failure, Sweeper, Worker, generate_signing_key, transport::Http};
use pokea_inbox::{
    About, Config, Ledger, QueueMessage,
    ingest::{self, Proven},
    keys::KeyCache,
    ports::{Item, Key, Page, Ports, Query, Store, Unavailable, Write, WriteError},
    record::Event,
};
use pokea_testkit::memory::{Memory, MemoryStore};
use secrecy::ExposeSecret;
use tokio::time::sleep;

use crate::{at_once, lock, on_paused_time};

/// Slower than the sweeper, so that its messages wait in the queue from one round to the next.
const MESSAGES_A_SECOND: usize = 50;
const ARRIVALS_A_SECOND: usize = 20;
/// After the last arrival. It is longer than the longest wait between attempts.
const OUTAGE_GOES_ON: u64 = 2 * 60 * 60;
const SETTLE_TIMEOUT: u64 = 24 * 60 * 60;

/// What a recovery took. Times are simulated, except the sweeper's own.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    /// Events in the backlog.
    pub events: usize,
    /// What was spent while the destination was down.
    pub outage: Work,
    /// What was spent from then on.
    pub drain: Work,
    /// Distinct idempotency keys that the destination took.
    pub delivered: usize,
    /// The most messages that were ever waiting.
    pub longest_queue: usize,
    /// The sweeper's round that sent the most.
    pub busiest_round: Round,
}

/// What a span of time cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Its length.
    pub seconds: u64,
    /// Messages that workers took.
    pub messages: usize,
    /// How many messages the sweeper sent.
    pub swept: usize,
    /// Requests to the destination.
    pub attempts: usize,
}

/// One round of the sweeper.
#[derive(Clone, Copy, Debug, Default)]
pub struct Round {
    /// Messages sent.
    pub enqueued: usize,
    /// Index queries.
    pub queries: usize,
    /// Reads and writes of items.
    pub item_calls: usize,
    /// Real time, against a store in memory.
    pub took: Duration,
}

impl Recovery {
    /// Whether every event arrived, at one attempt and hardly more than one message each.
    pub fn is_sound(&self) -> bool {
        (self.delivered, self.drain.attempts) == (self.events, self.events)
            && self.drain.messages <= self.events + self.events / 10
    }
}

/// Events arrive while their destination is down, and it stays down for two hours more. `retries`
/// is a list for `pokea.toml`, in place of the default schedule.
pub fn after_outage(events: usize, retries: Option<&str>) -> Recovery {
    on_paused_time(async {
        let mut rig = Rig::new(events, retries);
        let mut arrivals = 0..events;
        let length = events.div_ceil(ARRIVALS_A_SECOND) as u64 + OUTAGE_GOES_ON;
        while rig.work.seconds < length {
            let messages: Vec<_> =
                arrivals.by_ref().take(ARRIVALS_A_SECOND).map(|n| rig.store(n)).collect();
            at_once(rig.ledger.enqueue(&messages, Duration::ZERO));
            rig.second().await;
        }
        rig.drain().await
    })
}

/// Events are stored, but no message is ever sent for them.
pub fn after_lost_messages(events: usize) -> Recovery {
    on_paused_time(async {
        let rig = Rig::new(events, None);
        (0..events).for_each(|number| drop(rig.store(number)));
        sleep(Duration::from_secs(60)).await;
        rig.drain().await
    })
}

struct Rig {
    memory: Memory,
    meter: Arc<Meter>,
    ledger: Ledger,
    worker: Worker,
    work: Work,
    recovery: Recovery,
}

impl Rig {
    fn new(events: usize, retries: Option<&str>) -> Self {
        let config = format!(
            r#"environment = "recovery"
            sources.kyc.scheme = "myaza"
            routes = [{{ source = "kyc", to = "app" }}]
            [destinations.app]
            url = "https://example.com/app"
            {}"#,
            retries.map(|list| format!("retries = {list}")).unwrap_or_default()
        );
        let memory = Memory::new(0);
        let meter = Arc::new(Meter { store: memory.store.clone(), readings: Mutex::default() });
        let ports = Ports { store: meter.clone(), ..memory.ports(Arc::new(())) };
        let ledger = Ledger::new(ports, Arc::new(Config::parse(&config).expect("it is valid")));
        let key = generate_signing_key(&*memory.host);
        memory.destination_keys.set(&format!(r#"{{"app":"{}"}}"#, key.expose_secret()));
        let keys = KeyCache::new(memory.destination_keys.clone(), memory.host.clone());
        let worker = Worker::new(ledger.clone(), keys, meter.clone());
        let recovery = Recovery { events, ..Recovery::default() };
        Self { memory, meter, ledger, worker, work: Work::default(), recovery }
    }

    fn store(&self, number: usize) -> QueueMessage {
        let id = &format!("evt_{number}");
        let about = About { source: "kyc", id, event_type: "verification.completed" };
        let event = Event::new(about, None, id.as_bytes(), self.ledger.now());
        let body = Bytes::from(format!(r#"{{"id":"{id}"}}"#));
        at_once(ingest::store(&self.ledger, Proven::assumed(event, body)))
            .follow_up
            .message
            .expect("it is new")
    }

    async fn drain(mut self) -> Recovery {
        self.recovery.outage = std::mem::take(&mut self.work);
        lock(&self.meter.readings).is_up = true;
        let delivered = |rig: &Self| lock(&rig.meter.readings).taken.len();
        while (delivered(&self) < self.recovery.events || !self.memory.queue.is_empty())
            && self.work.seconds < SETTLE_TIMEOUT
        {
            self.second().await;
        }
        Recovery { delivered: delivered(&self), drain: self.work, ..self.recovery }
    }

    async fn second(&mut self) {
        if self.work.seconds.is_multiple_of(60) {
            self.sweep().await;
        }
        self.recovery.longest_queue =
            self.recovery.longest_queue.max(at_once(self.ledger.queue_depth()));
        for message in self.memory.queue.take(MESSAGES_A_SECOND) {
            self.worker.work(&message, Duration::from_secs(89)).await.expect("no fault strikes");
            self.work.messages += 1;
        }
        self.work.attempts += std::mem::take(&mut lock(&self.meter.readings).attempts);
        self.work.seconds += 1;
        sleep(Duration::from_secs(1)).await;
    }

    async fn sweep(&mut self) {
        lock(&self.meter.readings).round = Round::default();
        let began = Instant::now();
        let sweep = Sweeper::new(self.ledger.clone()).sweep(Duration::from_secs(49)).await;
        let enqueued = sweep.expect("no fault strikes").enqueued;
        self.work.swept += enqueued;
        if enqueued > self.recovery.busiest_round.enqueued {
            let calls = lock(&self.meter.readings).round;
            self.recovery.busiest_round = Round { enqueued, took: began.elapsed(), ..calls };
        }
    }
}

/// The store and the destination, counting their calls.
struct Meter {
    store: Arc<MemoryStore>,
    readings: Mutex<Readings>,
}

#[derive(Default)]
struct Readings {
    round: Round,
    is_up: bool,
    attempts: usize,
    taken: BTreeSet<Vec<u8>>,
}

#[async_trait]
impl Http for Meter {
    async fn send(&self, request: Request<Bytes>, _: usize) -> Result<Response<Bytes>, Failure> {
        let mut readings = lock(&self.readings);
        readings.attempts += 1;
        if !readings.is_up {
            return Err(Failure::new("connect"));
        }
        readings.taken.insert(request.headers()["idempotency-key"].as_bytes().to_vec());
        Ok(Response::default())
    }
}

#[async_trait]
impl Store for Meter {
    fn shards(&self) -> NonZeroU8 {
        self.store.shards()
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        lock(&self.readings).round.item_calls += 1;
        self.store.get(key).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        lock(&self.readings).round.item_calls += 1;
        self.store.write(writes).await
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        lock(&self.readings).round.item_calls += 1;
        self.store.members(group).await
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        lock(&self.readings).round.queries += 1;
        self.store.query(query).await
    }
}
