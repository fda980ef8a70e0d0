//! The third stage: takes due deliveries through their attempts.
//!
//! A delivery changes only by the [transitions](pokea_inbox::record::Transition) of its state
//! machine. This module decides which transition is next, and saves it on condition of the lease.

mod attempt;
mod breaker;
mod claim;
mod delay;
mod eligibility;
mod lease;
mod ordering;
mod send;
mod timing;

use std::sync::Arc;

use pokea_inbox::{Ledger, keys::KeyCache};

pub(crate) use self::timing::BOOKKEEPING;
use self::{breaker::CircuitBreakers, lease::Leases};
use crate::{
    Handlers,
    plan::Planner,
    transport::{Http, Services},
};

pub(crate) struct Dispatch {
    ledger: Ledger,
    keys: Arc<KeyCache>,
    http: Arc<dyn Http>,
    breakers: CircuitBreakers,
    pub services: Option<Arc<dyn Services>>,
    pub handlers: Handlers,
    pub leases: Leases,
    pub planner: Planner,
}

impl Dispatch {
    pub fn new(ledger: Ledger, keys: Arc<KeyCache>, http: Arc<dyn Http>) -> Self {
        Self {
            breakers: CircuitBreakers::new(ledger.clone()),
            leases: Leases::new(ledger.host().clone()),
            planner: Planner::new(ledger.config.clone()),
            ledger,
            keys,
            http,
            services: None,
            handlers: Handlers::builtin(),
        }
    }
}
