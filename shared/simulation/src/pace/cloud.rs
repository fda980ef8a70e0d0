//! The table, the queue and the applications of one run, and the ports through which a function
//! sees them.

use std::{
    collections::BTreeMap,
    num::NonZeroU8,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response};
use pokea_delivery::{Failure, generate_signing_key, pace::Outcome, transport::Http};
use pokea_inbox::{
    About, Config, Ledger, QueueMessage, Time,
    ingest::{self, Proven},
    ports::{Item, Key, Page, Ports, Query, Queue, Store, Unavailable, Write, WriteError},
    record::{Event, RecordKind},
};
use pokea_testkit::{applications::Application, memory::Memory};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};

use super::{
    Scenario,
    audit::{Log, Visit},
};
use crate::{at_once, cloud::LaggingIndex, lock};

pub const QUICK: &str = "quick";

/// A safeguard to disable, without a switch in Pokea: the ports alter the data that it relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// A dispatcher's lease is read without its shards, so a second dispatcher takes them too.
    DispatcherLease,
    /// A lease is read without the requests that its holder still has in flight after a hand-over.
    HandOver,
    /// A destination's status is read without its slowdown, so every worker keeps attempting.
    Slowdown,
    /// The list of workers that run dispatchers is read as empty.
    Pool,
    /// The search for new events behind a backlog finds none.
    NewEvents,
    /// Messages lose their count of hops.
    Hops,
}

/// A message, and Lambda's count of the chained invocations that led to it.
pub type Chained = (QueueMessage, u32);

pub struct Cloud {
    pub scenario: Scenario,
    /// The destinations under test.
    pub names: Vec<String>,
    pub memory: Memory,
    /// Its calls take no time, and its index does not lag.
    pub truth: Ledger,
    pub log: Mutex<Log>,
    pub messages: Mutex<BTreeMap<(Time, u64), Chained>>,
    pub arrival: Notify,
    index: LaggingIndex,
    applications: Mutex<BTreeMap<String, Box<dyn Application>>>,
    dice: Mutex<fastrand::Rng>,
}

impl Cloud {
    pub fn new(scenario: &Scenario, seed: u64) -> Arc<Self> {
        let names: Vec<_> = (0..scenario.destinations).map(|n| format!("app{n}")).collect();
        let memory = Memory::new(seed);
        let mut text = "environment = 'pace'\nsources.kyc.scheme = 'myaza'\n".to_owned();
        let (mut keys, mut applications) = (json!({}), BTreeMap::new());
        for name in names.iter().map(String::as_str).chain([QUICK]) {
            let (settings, application): (_, Box<dyn Application>) = match name {
                QUICK => ("", Box::new(|now| (now + 10, Outcome::Success))),
                _ => (scenario.settings, (scenario.application)()),
            };
            text += &format!("[[routes]]\nsource = 'kyc'\ntypes = ['{name}']\nto = '{name}'\n");
            text +=
                &format!("[destinations.{name}]\nurl = 'https://example.com/{name}'\n{settings}\n");
            keys[name] = generate_signing_key(&*memory.host).expose_secret().into();
            applications.insert(name.to_owned(), application);
        }
        memory.destination_keys.set(&keys.to_string());
        let config = Arc::new(Config::parse(&text).expect("it is valid"));
        Arc::new(Self {
            scenario: *scenario,
            names,
            truth: Ledger::new(memory.ports(Arc::new(())), config),
            memory,
            log: Mutex::default(),
            messages: Mutex::default(),
            arrival: Notify::new(),
            index: LaggingIndex::default(),
            applications: Mutex::new(applications),
            dice: Mutex::new(fastrand::Rng::with_seed(seed)),
        })
    }

    /// Starts the clock, with an index that has caught up.
    pub fn begin(&self) {
        self.memory.queue.clear();
        for item in self.memory.store.items().into_iter().filter(|item| item.open.is_some()) {
            self.index.changes(item.key, Time(0), self.truth.random() as usize);
        }
        lock(&self.log).began = self.truth.now();
    }

    /// Moves what the operator has sent into the queue.
    pub fn forward_hints(&self) {
        self.memory.queue.take_due().into_iter().for_each(|it| self.enqueue(it, Duration::ZERO, 0));
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(lock(&self.dice).u64(range))
    }

    pub fn store_event(&self, to: &str) -> QueueMessage {
        let now = self.truth.now();
        let id = &lock(&self.log).arrives(to, now).to_string();
        let event =
            Event::new(About { source: "kyc", id, event_type: to }, None, id.as_bytes(), now);
        let stored = at_once(ingest::store(&self.truth, Proven::assumed(event, Bytes::from("{}"))));
        stored.follow_up.message.expect("it is new")
    }

    /// SQS rounds a delay up to whole seconds.
    pub fn enqueue(&self, mut message: QueueMessage, delay: Duration, chain: u32) {
        if self.scenario.bug == Some(Bug::Hops) {
            message.hops = 0;
        }
        let delay = Duration::from_secs(delay.as_millis().div_ceil(1000) as u64);
        let at = self.truth.now() + delay + self.millis(5..25);
        lock(&self.messages).insert((at, self.truth.random()), (message, chain));
        self.arrival.notify_one();
    }

    fn lie_about(&self, item: Item) -> Item {
        let Some(bug) = self.scenario.bug else { return item };
        let mut data: Value = serde_json::from_str(&item.data).expect("records are JSON");
        let mut in_each_lease = |field: &str| {
            data["leases"].as_array_mut().into_iter().flatten().for_each(|it| it[field] = 0.into());
        };
        match (bug, RecordKind::of(&item.key)) {
            (Bug::DispatcherLease, Some(RecordKind::DispatchState)) => in_each_lease("shards"),
            (Bug::HandOver, Some(RecordKind::DispatchState)) => in_each_lease("excess"),
            (Bug::Pool, Some(RecordKind::DispatcherPool)) => data["seats"] = json!([]),
            (Bug::Slowdown, Some(RecordKind::DestinationStatuses)) => {
                self.names.iter().for_each(|name| data[name]["slowdown"] = Value::Null);
            }
            _ => return item,
        }
        Item { data: data.to_string(), ..item }
    }
}

/// One function's view of the cloud.
pub struct Function {
    cloud: Arc<Cloud>,
    is_worker: bool,
    /// Lambda's count for the present invocation.
    pub chain: AtomicU32,
}

impl Function {
    pub fn start(cloud: &Arc<Cloud>, is_worker: bool) -> (Arc<Self>, Ledger) {
        let function = Arc::new(Self { cloud: cloud.clone(), is_worker, chain: 0.into() });
        let (store, queue) = (function.clone(), function.clone());
        let ports = Ports { store, queue, ..cloud.memory.ports(Arc::new(())) };
        (function, Ledger::new(ports, cloud.truth.config.clone()))
    }

    async fn call<T>(&self, millis: Range<u64>, effect: impl FnOnce(&Cloud, &mut Log) -> T) -> T {
        sleep(self.cloud.millis(millis)).await;
        let mut uncounted = Log::default();
        let mut log = lock(&self.cloud.log);
        effect(&self.cloud, if self.is_worker { &mut log } else { &mut uncounted })
    }
}

#[async_trait]
impl Store for Function {
    fn shards(&self) -> NonZeroU8 {
        self.cloud.memory.store.shards()
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        let read = |cloud: &Cloud, log: &mut Log| {
            log.reads += 1;
            at_once(cloud.memory.store.get(key)).map(|item| cloud.lie_about(item))
        };
        Ok(self.call(2..7, read).await)
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        let cloud = &self.cloud;
        let keys: Vec<_> = writes.iter().map(|write| write.key().clone()).collect();
        // A transaction takes about twice as long.
        let millis = if writes.len() > 1 { 10..25 } else { 4..12 };
        self.call(millis, |_, log| log.writes += keys.len()).await;
        cloud.memory.store.write(writes).await?;
        for key in keys {
            let at = cloud.truth.now() + cloud.millis(0..500);
            cloud.index.changes(key, at, cloud.truth.random() as usize);
        }
        Ok(())
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        self.cloud.memory.store.members(group).await
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        self.call(4..12, |_, log| log.reads += 1).await;
        let Cloud { scenario, index, memory, truth, .. } = &*self.cloud;
        let is_for_new_events = *query.within.start() > 0 && *query.within.end() < i64::MAX;
        if scenario.bug == Some(Bug::NewEvents) && is_for_new_events {
            return Ok(Page::default());
        }
        Ok(index.query(&memory.store, query, truth.now()))
    }
}

#[async_trait]
impl Queue for Function {
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable> {
        let chain = self.chain.load(Relaxed);
        messages.iter().for_each(|message| self.cloud.enqueue(message.clone(), delay, chain));
        sleep(self.cloud.millis(5..20)).await;
        Ok(())
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        Ok(lock(&self.cloud.messages).range(..(self.cloud.truth.now(), 0)).count())
    }
}

#[async_trait]
impl Http for Function {
    async fn send(&self, request: Request<Bytes>, _: usize) -> Result<Response<Bytes>, Failure> {
        let (cloud, to) = (&self.cloud, &request.uri().path()[1..]);
        let id = request.headers()["pokea-event-id"].to_str().ok().and_then(|id| id.parse().ok());
        let start = cloud.truth.now().0 - lock(&cloud.log).began.0;
        let (end, outcome) = lock(&cloud.applications).get_mut(to).expect("it is known")(start);
        let timeout = start + cloud.truth.config.destinations[to].timeout.as_millis() as i64;
        let seen = if end < timeout { outcome } else { Outcome::TimedOut };
        let event = id.expect("an id is a number");
        lock(&cloud.log).visits.push(Visit { event, start, end: end.min(timeout), outcome: seen });

        sleep(Duration::from_millis((end - start) as u64)).await;
        let response = match outcome {
            Outcome::Success => Response::builder(),
            Outcome::Throttled(None) => Response::builder().status(429),
            Outcome::Throttled(Some(wait)) => {
                Response::builder().status(429).header("retry-after", wait.as_secs())
            }
            Outcome::Unavailable | Outcome::TimedOut => Response::builder().status(503),
            Outcome::Failed => Response::builder().status(500),
        };
        Ok(response.body(Bytes::new()).expect("it is valid"))
    }
}
