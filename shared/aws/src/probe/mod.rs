//! The inbox that `pokea doctor --probe` sends its events to.
//!
//! A *run* of the probes has an inbox of its own: the same code, table, bucket and queue as the
//! stack's, but its own configuration, key and records, and no metrics. Only someone who may write
//! to the table can start a run.

mod ports;

use std::{sync::Arc, time::Duration};

use aws_config::SdkConfig;
use bytes::Bytes;
use pokea_inbox::{
    Config, Ledger, QueueMessage,
    keys::KeyCache,
    ports::{
        Expect, Host, Item, Key, Objects, Ports, Revision, Store, System, Unavailable, Write,
        WriteError,
    },
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::ports::log_fault;
use self::ports::{FaultLog, FixedVault, RunObjects, RunStore};
use crate::{Bucket, Table, WorkQueue};

/// The start of a run's path, which the run's id follows. No source's name has capitals, so no
/// source can have this path.
pub const PATH: &str = "/webhooks/PROBE/";
/// The name of a run's one source.
pub const SOURCE: &str = "probe";
/// The name of its one destination.
pub const DESTINATION: &str = "check";
/// An event whose id has this prefix fails its first attempt.
pub const FAIL_ONCE: &str = "retry";
/// A request that has this header makes the receiver wait for [`HOLD`] after it has answered.
pub const HOLD_HEADER: &str = "pokea-probe-hold";
/// Long enough that network jitter cannot explain it.
pub const HOLD: Duration = Duration::from_secs(1);
/// The header of an answer that holds a [`Report`].
pub const REPORT_HEADER: &str = "pokea-probe-report";

/// A run that was interrupted takes no events after this long, and then its records expire.
const LIFE_SECONDS: i64 = 60 * 60;

const CONFIG: &str = r#"
environment = "probe"
sources.probe.scheme = "standard-webhooks"
destinations.check = { url = "https://probe.invalid/", retries = ["1s"] }
routes = [{ source = "probe", to = "check" }]
"#;

/// What the receiver saw of its own work on one request.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// It was the first request since the function started.
    pub is_cold: bool,
    /// How long each write to the table took, before the answer.
    pub writes: Vec<Duration>,
}

/// What is on the queue.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Envelope {
    /// A run's message.
    Probe {
        /// The run's id.
        probe: String,
        /// For that run's worker.
        message: QueueMessage,
    },
    /// Any other message.
    Ordinary(QueueMessage),
}

impl AsMut<QueueMessage> for Envelope {
    fn as_mut(&mut self) -> &mut QueueMessage {
        let (Self::Probe { message, .. } | Self::Ordinary(message)) = self;
        message
    }
}

/// The end of each probe event's id, by which the destination can tell whether the body is whole.
pub fn fingerprint(body: &[u8]) -> String {
    hex::encode(&Sha256::digest(body)[..8])
}

/// Starts and finds a stack's runs. No AWS client is made until a run is started or looked up.
pub struct Probes {
    /// The SDK's configuration.
    pub sdk: SdkConfig,
    /// The stack's table.
    pub table: String,
    /// The stack's bucket.
    pub bucket: String,
    /// The stack's queue.
    pub queue_url: String,
}

impl Probes {
    /// Starts a run whose source and destination have this Standard Webhooks key.
    pub async fn start(&self, key: &SecretString) -> Result<Run, WriteError> {
        let id = format!("{:016x}{:016x}", System.random(), System.random());
        let ends = System.now().as_second() + LIFE_SECONDS;
        let key = key.expose_secret();
        let record = Item {
            key: record_key(&id),
            revision: Revision(System.random()),
            format: 1,
            data: serde_json::json!({ SOURCE: key, DESTINATION: key }).to_string(),
            body: Bytes::new(),
            open: None,
            log: None,
            tag: String::new(),
            expires: Some(ends),
        };
        let run = self.run(id, &record.data, ends);
        run.store.table.write(vec![Write::Put(Box::new(record), Expect::Absent)]).await?;
        Ok(run)
    }

    /// The run that a request or a message names, if it is under way.
    pub async fn find(&self, id: &str) -> Result<Option<Run>, Unavailable> {
        if id.len() != 32 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let record = Table::new(&self.sdk, &self.table).get(&record_key(id)).await?;
        Ok(record.and_then(|record| {
            let ends = record.expires.filter(|ends| *ends > System.now().as_second())?;
            Some(self.run(id.to_owned(), &record.data, ends))
        }))
    }

    fn run(&self, id: String, keys: &str, ends: i64) -> Run {
        let table = Table::new(&self.sdk, &self.table);
        let store = Arc::new(RunStore::new(table, record_key(&id).group, ends));
        let objects = Arc::new(RunObjects::new(Bucket::new(&self.sdk, &self.bucket), &id));
        let ports = Ports {
            store: store.clone(),
            objects: objects.clone(),
            queue: Arc::new(WorkQueue::new(&self.sdk, &self.queue_url).for_probe(&id)),
            host: Arc::new(System),
            observer: Arc::new(FaultLog),
        };
        let config = Config::parse(CONFIG).expect("the probes' configuration is valid");
        let keys = KeyCache::new(Arc::new(FixedVault(keys.into())), Arc::new(System));
        Run {
            id,
            ledger: Ledger::new(ports, Arc::new(config)),
            keys: Arc::new(keys),
            store,
            objects,
        }
    }
}

/// One run's inbox.
pub struct Run {
    /// The run's random id.
    pub id: String,
    /// Its records.
    pub ledger: Ledger,
    /// The key of its source and of its destination.
    pub keys: Arc<KeyCache>,
    store: Arc<RunStore>,
    objects: Arc<RunObjects>,
}

impl Run {
    /// How long each write took that this process has made for the run.
    pub fn writes(&self) -> Vec<Duration> {
        self.store.writes()
    }

    /// Ends the run, and removes all that it stored.
    pub async fn remove(self) -> Result<(), Unavailable> {
        // The run's own record is removed first, so that no function starts more work for the run.
        self.store.remove(&record_key(&self.id)).await?;
        // A worker that had already started can add a record meanwhile.
        while self.store.remove_all().await? > 0 {}
        for name in self.objects.list("", 1000).await? {
            self.objects.delete(&name).await?;
        }
        Ok(())
    }
}

fn record_key(id: &str) -> Key {
    Key::new(format!("probe.{id}"), "run")
}
