//! The third stage: takes due deliveries through their attempts.
//!
//! A delivery changes only by the [transitions](pokea_inbox::record::Transition) of its state
//! machine. This module decides which transition is next, and saves it on condition of the lease.
//!
//! An attempt takes one of two paths. On the [`direct`] path, the worker that gets the message
//! attempts at once. Otherwise the delivery is parked in its destination's lane, which a
//! [`dispatcher`] drains at the destination's pace.

mod attempt;
mod claim;
mod delay;
mod direct;
mod dispatcher;
mod eligibility;
mod gate;
mod job;
mod lease;
mod ordering;
mod send;
mod statuses;
mod timing;
mod verdict;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicBool},
};

use pokea_inbox::{Ledger, MemoryBudget, keys::KeyCache};

use self::{direct::Direct, lease::Leases, statuses::StatusCache};
pub(crate) use self::{dispatcher::Pool, eligibility::Path, timing::BOOKKEEPING};
use crate::{
    Handlers,
    plan::Planner,
    transport::{Http, Services},
};

/// The memory for the bodies that a worker's dispatchers have in flight.
const DISPATCHERS_MEMORY: usize = 64 * 1024 * 1024;

pub(crate) struct Dispatch {
    ledger: Ledger,
    keys: Arc<KeyCache>,
    http: Arc<dyn Http>,
    statuses: StatusCache,
    /// For each configured destination.
    direct: BTreeMap<String, Direct>,
    memory: MemoryBudget,
    pub services: Option<Arc<dyn Services>>,
    pub handlers: Handlers,
    pub leases: Leases,
    pub planner: Arc<Planner>,
    /// `None` where dispatchers do not compete with other work for a limited number of workers.
    pub pool: Option<Pool>,
    pub is_stopping: AtomicBool,
}

impl Dispatch {
    pub fn new(
        ledger: Ledger,
        keys: Arc<KeyCache>,
        http: Arc<dyn Http>,
        planner: Arc<Planner>,
    ) -> Self {
        let names = ledger.config.destinations.keys();
        Self {
            statuses: StatusCache::new(ledger.clone()),
            direct: names.map(|name| (name.clone(), Direct::new())).collect(),
            memory: MemoryBudget::new(DISPATCHERS_MEMORY),
            leases: Leases::new(ledger.host().clone()),
            planner,
            ledger,
            keys,
            http,
            services: None,
            handlers: Handlers::builtin(),
            pool: None,
            is_stopping: AtomicBool::new(false),
        }
    }
}

/// One attempt's panic must not end the other attempts.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
