//! Reads and changes records. Every change is conditional on what was read.

mod body;
mod create;
mod events;
mod keyed;
mod layout;
mod scan;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;

pub(crate) use self::create::Created;
pub use self::{
    body::{Content, ObjectName},
    events::{Loaded, SaveError},
    keyed::Keyed,
    scan::Scan,
};
use crate::{
    Config, QueueMessage, Telemetry, Time,
    ports::{Host, IndexKey, Item, Key, Ports, Revision, Unavailable, Write, WriteError},
    record::{self, Failure, FailureClass},
};

/// How often a change starts again when other writers keep changing the record first.
const MAX_RACES: usize = 40;

/// Why a step could not be taken. Its text is safe to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// A service did not answer.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// A later version of Pokea wrote the record, or it is damaged.
    #[error("record {0} is damaged, or of a newer format than this version of Pokea reads")]
    Unreadable(Key),
    /// Other writers changed the record before each of many tries.
    #[error("record {0} keeps changing")]
    Contended(Key),
    /// The record or its body expired after the record had been read.
    #[error("record {0} is gone")]
    Gone(Key),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::new(match fault {
            Fault::Unavailable(_) => FailureClass::Store,
            Fault::Unreadable(_) => FailureClass::UnreadableRecord,
            Fault::Contended(_) => FailureClass::Contended,
            Fault::Gone(_) => FailureClass::MissingRecord,
        })
    }
}

/// The records of one environment.
#[derive(Clone)]
pub struct Ledger {
    ports: Ports,
    /// The environment's configuration.
    pub config: Arc<Config>,
}

impl Ledger {
    /// A ledger on these ports. Makes no call.
    pub fn new(ports: Ports, config: Arc<Config>) -> Self {
        Self { ports, config }
    }

    /// The time now.
    pub fn now(&self) -> Time {
        self.timestamp().into()
    }

    /// The time now, to the nanosecond.
    pub fn timestamp(&self) -> Timestamp {
        self.ports.host.now()
    }

    /// The clock and the random source.
    pub fn host(&self) -> &Arc<dyn Host> {
        &self.ports.host
    }

    /// Unpredictable bits.
    pub fn random(&self) -> u64 {
        self.ports.host.random()
    }

    /// Tells the observer.
    pub fn emit(&self, telemetry: Telemetry<'_>) {
        self.ports.observer.observe(telemetry);
    }

    /// Tells the observer of a step that failed.
    pub fn report(&self, during: &'static str, fault: &Fault) {
        match fault {
            Fault::Unreadable(key) => self.emit(Telemetry::Unreadable(key)),
            _ => self.emit(Telemetry::Fault { during, cause: &fault.to_string() }),
        }
    }

    /// Sends messages to the queue, to be seen after `delay`.
    pub async fn enqueue(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Fault> {
        if !messages.is_empty() {
            self.ports.queue.send(messages, delay).await?;
        }
        Ok(())
    }

    /// [`Self::enqueue`] for work that is stored as due. The sweeper makes up for a failure.
    pub async fn hint(&self, messages: &[QueueMessage], delay: Duration) {
        if let Err(fault) = self.enqueue(messages, delay).await {
            self.report("enqueue", &fault);
        }
    }

    /// Roughly how many messages are waiting for a worker.
    pub async fn queue_depth(&self) -> Result<usize, Fault> {
        Ok(self.ports.queue.depth().await?)
    }

    /// Opens the connections to the store and the queue. Failures are ignored here, and left for
    /// the first real call to report.
    pub async fn connect(&self) {
        let nothing = Key::new("warm-up", "none");
        let _ = tokio::join!(self.ports.store.get(&nothing), self.ports.queue.depth());
    }

    /// A record's index key in a lane or a log, at a time.
    pub fn index_key(&self, name: impl fmt::Display, key: &Key, at: Time) -> IndexKey {
        record::place(name, self.ports.store.shards(), key, at)
    }

    /// Writes to the store. A conflict with this write's own revision counts as a success: an
    /// earlier try has stored the item.
    pub async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        let revision = |write: &Write| match write {
            Write::Put(item, _) => Some(item.revision),
            Write::Delete(..) | Write::Check(..) => None,
        };
        let ours: Vec<_> = writes.iter().map(revision).collect();
        match self.ports.store.write(writes).await {
            Err(WriteError::Conflict { index, found: Some(found) })
                if ours.get(index) == Some(&Some(found.revision)) =>
            {
                Ok(())
            }
            result => result,
        }
    }

    /// [`Store::replace_record`](crate::ports::Store::replace_record), which treats a retry as
    /// [`Self::write`] does.
    async fn replace_record(&self, item: Item, old: Revision) -> Result<Bytes, WriteError> {
        let ours = item.revision;
        match self.ports.store.replace_record(item, old).await {
            Err(WriteError::Conflict { found: Some(found), .. }) if found.revision == ours => {
                Ok(found.body)
            }
            result => result,
        }
    }

    /// [`Self::write`], for a caller that only needs to know whether the conditions held.
    pub async fn try_write(&self, writes: Vec<Write>) -> Result<bool, Fault> {
        match self.write(writes).await {
            Ok(()) => Ok(true),
            Err(WriteError::Conflict { .. }) => Ok(false),
            Err(WriteError::Unavailable(error)) => Err(error.into()),
        }
    }

    fn revision(&self) -> Revision {
        Revision(self.random())
    }
}
