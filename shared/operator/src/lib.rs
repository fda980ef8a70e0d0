//! Finds, explains, replays and erases the events of a Pokea inbox.
//!
//! The command and the console both work through [`Operator`], on SQLite and on DynamoDB alike.
//! Ids, types and bodies come from outside: whoever shows them must escape them.
//!
//! ```
//! use std::sync::Arc;
//!
//! use pokea_inbox::{Config, Ledger};
//! use pokea_operator::Operator;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ports = pokea_testkit::memory::Memory::new(1).ports(Arc::new(()));
//! let config = Config::parse(
//!     r#"
//!     environment = "production"
//!     sources.pay.scheme = "stripe"
//!     destinations.app.url = "https://app.example.com/hooks"
//!     routes = [{ source = "pay", to = "app" }]
//!     "#,
//! )?;
//! // The ports come from `pokea-aws` or `pokea-local`.
//! let operator = Operator::new(Ledger::new(ports, Arc::new(config)));
//! operator.pause("app").await?;
//! assert!(operator.status().await?.destinations["app"].paused.is_some());
//! # Ok(())
//! # }
//! ```

mod arrivals;
mod compare;
mod dead;
mod details;
mod dismiss;
mod erase;
mod filter;
mod follow;
mod list;
mod pause;
mod release;
mod replay;
mod routes;
mod search;
mod status;
mod traffic;
mod walk;

use std::{collections::BTreeSet, sync::Arc};

use pokea_delivery::plan::Planner;
use pokea_inbox::{
    Fault, Ledger, Loaded,
    ports::Key,
    record::{Action, ActionKind, Event, Stage},
};
pub use pokea_jq::Mistake;
use serde_json::value::RawValue;

pub use self::{
    arrivals::{Arrivals, Refusals, SourceArrivals},
    compare::{Change, DiffLine, diff, formatted},
    details::{
        ActionDetails, AttemptDetails, ContextDetails, DeliveryDetails, EventDetails, Newer,
        Variant,
    },
    dismiss::{Dismissal, MAX_REASON},
    erase::Receipt,
    filter::Filter,
    follow::Follower,
    list::{Found, Listing, Pages, Progress, Selection, Summary},
    replay::{Replay, Replayed, Run},
    routes::{
        Baseline, Difference, Example, FailureTally, RouteTally, RouteVerdict, Tally, Trial,
        Verdict,
    },
    search::{FieldMatch, Search, is_form},
    status::{Count, DestinationSummary, SourceSummary, Status},
    traffic::Traffic,
};

/// Why an operation did not happen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The event never arrived, or its retention has ended.
    #[error("there is no such event")]
    NoSuchEvent,
    /// The configuration has no destination of this name.
    #[error("there is no destination {0:?}")]
    NoSuchDestination(String),
    /// There is nothing to release.
    #[error("the event is neither held nor superseded")]
    NotHeld,
    /// The event's source has been renamed or removed, so no route can take it.
    #[error("there is no source {0:?} any more, so no route takes the event")]
    SourceRemoved(String),
    /// A dismissal's reason is over [`MAX_REASON`].
    #[error("a reason has at most {MAX_REASON} characters")]
    ReasonTooLong,
    /// The store failed. Asking again is safe.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Reads and changes the events of one inbox on behalf of a person.
#[derive(Clone)]
pub struct Operator {
    ledger: Ledger,
    planner: Arc<Planner>,
    identity: Option<String>,
    on_progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

impl Operator {
    /// An operator for the inbox whose records `ledger` holds.
    pub fn new(ledger: Ledger) -> Self {
        let planner = Arc::new(Planner::new(ledger.config.clone()));
        Self::with_planner(ledger, planner)
    }

    /// Like [`Self::new`], with a planner that has already been made from the ledger's configuration.
    pub fn with_planner(ledger: Ledger, planner: Arc<Planner>) -> Self {
        Self { ledger, planner, identity: None, on_progress: None }
    }

    /// Names the person in the timeline of each event that they change.
    pub fn acting_as(self, identity: Option<String>) -> Self {
        Self { identity, ..self }
    }

    /// The same operator under another configuration of its environment.
    pub fn with_config(&self, config: pokea_inbox::Config) -> Self {
        let mut ledger = self.ledger.clone();
        ledger.config = Arc::new(config);
        Self::new(ledger).acting_as(self.identity.clone())
    }

    /// Tells `observer` of each step of a listing.
    pub fn with_progress(self, observer: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(observer)), ..self }
    }

    /// The inbox's records.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// A record that a handler keeps.
    pub async fn record(&self, name: &str) -> Result<Option<Box<RawValue>>, Error> {
        Ok(self.ledger.read(self.ledger.handler_record(name)).await?.value)
    }

    fn require_destination(&self, name: &str) -> Result<(), Error> {
        let known = self.ledger.config.destinations.contains_key(name);
        known.then_some(()).ok_or_else(|| Error::NoSuchDestination(name.to_owned()))
    }

    /// The timeline entry for an action on a whole event. Call it before the event is changed.
    fn action(&self, kind: ActionKind, event: &Event) -> Action {
        let hold = if let Stage::Held(hold) = event.stage { Some(hold) } else { None };
        let (at, by) = (self.ledger.now(), self.identity.clone());
        Action { at, kind, by, to: Vec::new(), hold, reason: None }
    }

    async fn load(&self, key: &Key) -> Result<Loaded, Error> {
        self.ledger.load(key).await?.ok_or(Error::NoSuchEvent)
    }

    /// The source that is asked for, or else every source that can have events, removed ones included.
    async fn sources(&self, only: Option<&str>) -> Result<BTreeSet<String>, Fault> {
        match only {
            Some(source) => Ok([source.to_owned()].into()),
            None => self.ledger.known_sources().await,
        }
    }
}
