//! Makes owner tokens, and tells whether a lease's holder may still be working.

use std::sync::Arc;

use pokea_inbox::{Time, ports::Host, record::Lease};

/// The bits of a token that name the process, where it is the store's only worker.
const PROCESS_BITS: u64 = u64::MAX << 40;

pub(crate) struct Leases {
    host: Arc<dyn Host>,
    /// Set if no other worker is alive. A start time could not identify this process's leases,
    /// since the clock can be set back.
    sole_process: Option<u64>,
}

impl Leases {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, sole_process: None }
    }

    /// From now on, only the leases that this process takes count as live.
    pub fn alone(self) -> Self {
        Self { sole_process: Some(self.host.random() & PROCESS_BITS), ..self }
    }

    pub fn new_owner(&self) -> u64 {
        let random = self.host.random();
        self.sole_process.map_or(random, |process| process | (random & !PROCESS_BITS))
    }

    pub fn is_live(&self, lease: Lease) -> bool {
        self.holds(lease.owner, lease.until)
    }

    /// Whether a lease of any kind, with this owner and end, is live.
    pub fn holds(&self, owner: u64, until: Time) -> bool {
        Time::from(self.host.now()) < until
            && self.sole_process.is_none_or(|process| owner & PROCESS_BITS == process)
    }
}
