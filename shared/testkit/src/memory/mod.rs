//! Ports that live in memory, never fail, and do the same on every run.

mod host;
mod objects;
mod queue;
mod store;
mod vault;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use pokea_inbox::ports::{Observer, Ports};

pub use self::{
    host::{MemoryHost, START},
    objects::MemoryObjects,
    queue::MemoryQueue,
    store::MemoryStore,
    vault::MemoryVault,
};

/// One of each port, kept under its own type so that a test can look inside.
#[derive(Clone)]
pub struct Memory {
    /// The records.
    pub store: Arc<MemoryStore>,
    /// Large bodies.
    pub objects: Arc<MemoryObjects>,
    /// Messages, until a test takes them.
    pub queue: Arc<MemoryQueue>,
    /// The clock and seeded randomness.
    pub host: Arc<MemoryHost>,
    /// The sources' keys.
    pub source_keys: Arc<MemoryVault>,
    /// The destinations' keys.
    pub destination_keys: Arc<MemoryVault>,
}

impl Memory {
    /// Empty ports, with the clock at [`START`].
    pub fn new(seed: u64) -> Self {
        Self::starting_at(START, seed)
    }

    /// Empty ports, with the clock at another time, such as a captured request's.
    pub fn starting_at(start: Timestamp, seed: u64) -> Self {
        let host = Arc::new(MemoryHost::new(start, seed));
        Self {
            store: Arc::default(),
            objects: Arc::default(),
            queue: Arc::new(MemoryQueue::new(host.clone())),
            host,
            source_keys: Arc::default(),
            destination_keys: Arc::default(),
        }
    }

    /// The same ports, as the rules take them.
    pub fn ports(&self, observer: Arc<dyn Observer>) -> Ports {
        Ports {
            store: self.store.clone(),
            objects: self.objects.clone(),
            queue: self.queue.clone(),
            host: self.host.clone(),
            observer,
        }
    }
}

/// A test's panic should be reported once, not again by everyone who locks after it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
