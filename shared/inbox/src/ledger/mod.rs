//! Reads and changes records. Every change is conditional on what was read.

mod body;
mod events;
mod intake;
mod keyed;
mod layout;
mod scan;

use std::sync::Arc;

pub use self::{
    body::ObjectName,
    events::{Loaded, SaveError},
    intake::Intake,
    keyed::Keyed,
    scan::Scan,
};
use crate::{
    Config, Note, Time,
    ports::{Key, Ports, Revision, Unavailable, Write, WriteError},
};

/// How often a change starts over when others keep getting there first.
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
    /// Other writers kept winning.
    #[error("record {0} keeps changing")]
    Contended(Key),
    /// It expired, or its body did, after it had been read.
    #[error("record {0} is gone")]
    Gone(Key),
}

/// The records of one environment.
#[derive(Clone)]
pub struct Ledger {
    /// What it runs on.
    pub ports: Ports,
    /// The environment's configuration.
    pub config: Arc<Config>,
}

impl Ledger {
    /// Joins the two.
    pub fn new(ports: Ports, config: Arc<Config>) -> Self {
        Self { ports, config }
    }

    /// The time now.
    pub fn now(&self) -> Time {
        self.ports.host.now().into()
    }

    /// Unpredictable bits.
    pub fn random(&self) -> u64 {
        self.ports.host.random()
    }

    /// Tells the observer.
    pub fn note(&self, note: Note<'_>) {
        self.ports.observer.note(note);
    }

    /// Tells the observer of a step that failed.
    pub fn report(&self, during: &'static str, fault: &Fault) {
        match fault {
            Fault::Unreadable(key) => self.note(Note::Unreadable(key)),
            _ => self.note(Note::Fault { during, cause: &fault.to_string() }),
        }
    }

    /// Writes to the store. A retry that meets its own earlier success is a success.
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
