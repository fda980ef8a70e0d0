//! A whole inbox that a test drives by hand.

mod apis;
mod faults;
mod key_servers;
mod outside;
mod post;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use pokea_catch_up::CatchUp;
use pokea_delivery::{Handlers, Sweeper, Worker};
use pokea_inbox::{
    Config, Ledger, Receiver, Sweep, Telemetry,
    keys::KeyCache,
    ports::{Key, Observer, Ports, Queue, Store, Vault},
    record::{Event, State, event_key},
};
use pokea_operator::{FieldMatch, Filter, Operator, Replay, Search};
use pokea_testkit::memory::Memory;
use serde_json::{Value, json};
use tokio::time::Instant;

pub use self::{
    apis::{Apis, Sent, Upset},
    faults::{Faulty, Trouble},
    key_servers::KeyStandIn,
    outside::{Answer, Outside},
    post::{ALKAX_KEY, MYAZA_KEY, Post, mac, noise, verdict},
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
pub const TURN: Duration = Duration::from_secs(90);

pub const APP_KEY: &str = "whsec_YXBwLWtleS1mb3ItdGVzdHMtMDAwMDAwMDAwMDAwMDA=";

pub const SOURCES: &str = r#"
    environment = "test"
    sources.kyc.scheme = "myaza"
    sources.returns.scheme = "alkax"
"#;

/// The source `other` with a scheme and further lines, routed to `app`.
pub fn other_to_app(scheme: &str, more: &str) -> String {
    format!(
        r#"
        sources.other.scheme = "{scheme}"
        destinations.app.url = "https://app.example.com/hooks?own=1"
        routes = [{{ source = "other", to = "app" }}]
        {more}
        "#
    )
}

pub const TO_APP: &str = r#"
    destinations.app.url = "https://app.example.com/hooks"
    routes = [{ source = "kyc", to = "app" }, { source = "returns", to = "app" }]
"#;

/// A search for `POINTER=VALUE`.
pub fn field(text: &str) -> Search {
    text.parse::<FieldMatch>().unwrap().into()
}

#[derive(Default)]
pub struct Recorder(Mutex<Vec<String>>);

impl Observer for Recorder {
    fn observe(&self, telemetry: Telemetry<'_>) {
        self.0.lock().unwrap().push(format!("{telemetry:?}"));
    }
}

impl Recorder {
    pub fn count(&self, text: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|telemetry| telemetry.contains(text)).count()
    }
}

/// What outlives a deployment.
#[derive(Clone)]
pub struct Ground {
    pub memory: Memory,
    pub store: Arc<Faulty<dyn Store>>,
    pub queue: Arc<Faulty<dyn Queue>>,
    pub vault: Arc<Faulty<dyn Vault>>,
    pub outside: Arc<Outside>,
    pub apis: Arc<Apis>,
    pub key_servers: Arc<KeyStandIn>,
    pub notes: Arc<Recorder>,
    pub handlers: Handlers,
}

pub struct World {
    ground: Ground,
    pub ledger: Ledger,
    pub receiver: Receiver,
    pub worker: Worker,
    pub operator: Operator,
}

impl std::ops::Deref for World {
    type Target = Ground;

    fn deref(&self) -> &Ground {
        &self.ground
    }
}

impl Ground {
    pub fn new(memory: Memory) -> Self {
        let sources = json!({ "kyc": MYAZA_KEY, "returns": ALKAX_KEY, "other": "key" });
        memory.source_keys.set(&sources.to_string());
        let destinations =
            json!({ "app": APP_KEY, "audit": APP_KEY, "refunds": APP_KEY, "api": "api token" });
        memory.destination_keys.set(&destinations.to_string());
        Self {
            store: Faulty::new(memory.store.clone() as _),
            queue: Faulty::new(memory.queue.clone() as _),
            vault: Faulty::new(memory.source_keys.clone() as _),
            memory,
            outside: Outside::new(),
            apis: Arc::default(),
            key_servers: Arc::default(),
            notes: Arc::default(),
            handlers: Handlers::builtin(),
        }
    }

    /// Starts new processes with a whole pokea.toml.
    pub fn deploy_file(&self, file: &str) -> World {
        self.deploy_config(Config::parse(file).unwrap_or_else(|error| panic!("{error}")))
    }

    pub fn deploy_config(&self, config: Config) -> World {
        let (store, queue) = (self.store.clone(), self.queue.clone());
        let ports = Ports { store, queue, ..self.memory.ports(self.notes.clone()) };
        let ledger = Ledger::new(ports, config.into());
        World {
            receiver: Receiver::new(ledger.clone(), self.source_keys())
                .with_key_servers(self.key_servers.clone()),
            worker: self.worker_on(&ledger),
            operator: Operator::new(ledger.clone()),
            ledger,
            ground: self.clone(),
        }
    }

    /// Starts new processes with the two founding sources and these settings.
    pub fn deploy(&self, settings: &str) -> World {
        self.deploy_file(&format!("{SOURCES}{settings}"))
    }

    pub fn source_keys(&self) -> KeyCache {
        KeyCache::new(self.vault.clone(), self.memory.host.clone())
    }

    pub fn worker_on(&self, ledger: &Ledger) -> Worker {
        let keys = KeyCache::new(self.memory.destination_keys.clone(), self.memory.host.clone());
        Worker::new(ledger.clone(), keys, self.outside.clone())
            .with_services(self.outside.clone())
            .with_handlers(self.handlers.clone())
    }

    /// Whether the store has nothing but the sources' counts of refusals.
    pub fn has_only_counts(&self) -> bool {
        self.memory.store.items().iter().all(|item| item.key.group.starts_with("activity:"))
    }

    /// Whether the text is anywhere in the store or the objects, compressed bodies aside.
    pub fn holds(&self, text: &str) -> bool {
        let items = self.memory.store.items().into_iter().flat_map(|it| [it.data.into(), it.body]);
        items
            .chain(self.memory.objects.all().into_values())
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }
}

impl World {
    pub fn new(settings: &str) -> Self {
        Ground::new(Memory::new(1)).deploy(settings)
    }

    pub fn with_handlers(handlers: Handlers, settings: &str) -> Self {
        Ground { handlers, ..Ground::new(Memory::new(1)) }.deploy(settings)
    }

    /// Works off the messages that are visible now, side by side, and those they lead to at once.
    pub async fn work(&self) {
        loop {
            let messages = self.memory.queue.take_due();
            if messages.is_empty() {
                return;
            }
            join_all(messages.iter().map(|message| self.worker.work(message, TURN))).await;
        }
    }

    pub async fn sweep(&self) -> Sweep {
        Sweeper::new(self.ledger.clone()).sweep(MINUTE).await.unwrap()
    }

    pub fn catch_up(&self) -> CatchUp {
        let keys = KeyCache::new(self.memory.destination_keys.clone(), self.memory.host.clone());
        CatchUp::new(self.ledger.clone(), keys, self.apis.clone())
    }

    /// Lets time pass as on AWS: messages come when they are due, and the sweeper each minute.
    pub async fn run_for(&self, time: Duration) {
        let (end, mut next_sweep) = (Instant::now() + time, Instant::now() + MINUTE);
        loop {
            self.work().await;
            if Instant::now() >= end {
                return;
            }
            let message = self.memory.queue.next_due().map(|due| {
                Instant::now()
                    + pokea_inbox::Time::from(due).since(self.ledger.now())
                    + SECOND / 1000
            });
            tokio::time::sleep_until(message.unwrap_or(end).min(end).min(next_sweep)).await;
            if Instant::now() >= next_sweep {
                let catch_up = self.catch_up();
                tokio::join!(self.sweep(), catch_up.run_due(MINUTE));
                next_sweep += MINUTE;
            }
        }
    }

    /// Lets time pass with nothing running, and then has the store expire what it may.
    pub async fn age(&self, time: Duration) {
        self.wait(time).await;
        self.memory.store.remove_expired(self.ledger.now().into());
    }

    pub fn key(&self, source: &str, id: &str) -> Key {
        event_key(&self.ledger.config.environment, source, id)
    }

    pub async fn event(&self, source: &str, id: &str) -> Event {
        self.ledger.load(&self.key(source, id)).await.unwrap().unwrap().event().clone()
    }

    pub async fn state(&self, source: &str, id: &str) -> State {
        self.event(source, id).await.state()
    }

    /// The ids that a listing shows, in its order.
    pub async fn ids(&self, filter: &Filter) -> Vec<String> {
        let mut ids = Vec::new();
        self.operator.each(filter, |loaded| ids.push(loaded.event().id.clone())).await.unwrap();
        ids
    }

    pub async fn ids_in(&self, state: State) -> Vec<String> {
        self.ids(&Filter { state: Some(state), ..Filter::default() }).await
    }

    /// Replays one event, does the work, and returns the destinations that it went to.
    pub async fn replay(&self, source: &str, id: &str, replay: Replay) -> Vec<String> {
        let run = self.operator.run(replay).unwrap();
        let replayed = self.operator.replay(&run, &self.key(source, id)).await.unwrap();
        self.work().await;
        replayed.destinations
    }

    pub async fn record(&self, name: &str) -> Value {
        let json = self.operator.record(name).await.unwrap();
        json.map_or(Value::Null, |json| serde_json::from_str(json.get()).unwrap())
    }
}
