//! The record of one event to one destination.

use serde::{Deserialize, Serialize};

use super::{FailureClass, Reply, is_default};
use crate::{Time, config::RouteId, ports::Key};

/// One event to one destination. It changes only through [`Self::apply`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// Whether it is open, or else how it ended.
    pub state: DeliveryState,
    /// The route that made it. An effect's delivery has none, since its handler chose.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route: Option<RouteId>,
    /// No attempt starts before this.
    pub due: Time,
    /// How many attempts have ever started.
    pub attempts: u32,
    /// How many attempts do not count against the budget: those before the last replay, those that
    /// were throttled or failed through Pokea's own fault, and those made early after an outage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forgiven: u32,
    /// Who is attempting it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Option<Lease>,
    /// What it waits for, besides its due time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait: Option<Wait>,
    /// The first attempt and the latest ones, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Attempt>,
    /// The start of the answer to the latest attempt that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: Option<Reply>,
    /// Changes the idempotency key, when an operator asks for a new one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub salt: u64,
    /// The replay that last made it due, so that an interrupted replay can be run again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replay: Option<u64>,
    /// The newer event that superseded it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub superseded_by: Option<Key>,
    /// An operator has released it, so it is sent even after a newer event.
    #[serde(default, skip_serializing_if = "is_default")]
    pub out_of_order: bool,
    /// An operator chose its destination, because its source is gone and so has no routes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_hand: bool,
    /// Its route's `delay` has put off its next attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delayed: bool,
}

/// A delivery's state as people see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    /// No attempt has failed.
    Pending,
    /// An attempt has failed, and another will follow.
    Retrying,
    /// An attempt succeeded.
    Done,
    /// An attempt of a newer event has started.
    Superseded,
    /// It has run out of attempts, an expression failed on it, or its route or destination is gone.
    Dead,
    /// An operator has given it up.
    Dismissed,
    /// Its event was erased first.
    Cancelled,
}

/// Why a delivery waits. Waiting spends no attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// An operator has paused the destination.
    Paused,
    /// A key that it needs has not been set, or cannot be read.
    NoKey,
    /// Another event of its entity is being delivered.
    BusyEntity,
    /// The destination's dispatcher has yet to reach it.
    SlowDestination,
}

/// A worker's right to attempt something, until another worker replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// A random token.
    pub owner: u64,
    /// When it was taken.
    pub taken: Time,
    /// When another worker may replace it.
    pub until: Time,
}

/// How one attempt went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// Counted from one.
    #[serde(rename = "n")]
    pub number: u32,
    /// When it started.
    pub at: Time,
    /// How long it took.
    #[serde(rename = "ms")]
    pub millis: u64,
    /// The HTTP status, if there was one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// The class of its failure; `None` if it succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<FailureClass>,
}

impl Delivery {
    /// A delivery that has yet to be tried.
    pub fn new(route: Option<RouteId>, due: Time) -> Self {
        Self {
            state: DeliveryState::Pending,
            route,
            due,
            attempts: 0,
            forgiven: 0,
            lease: None,
            wait: None,
            history: Vec::new(),
            reply: None,
            salt: 0,
            replay: None,
            superseded_by: None,
            out_of_order: false,
            by_hand: false,
            delayed: false,
        }
    }

    /// Whether a worker will try it without being told to.
    pub fn is_open(&self) -> bool {
        matches!(self.state, DeliveryState::Pending | DeliveryState::Retrying)
    }

    /// Whether nothing has gone wrong with it or kept it waiting.
    pub fn is_fresh(&self) -> bool {
        self.state == DeliveryState::Pending && self.wait.is_none() && !self.delayed
    }

    /// Whether it is dead, and every attempt that it records failed with a class that `cause`
    /// accepts.
    pub fn has_died_only_of(&self, cause: impl Fn(&FailureClass) -> bool) -> bool {
        self.state == DeliveryState::Dead
            && !self.history.is_empty()
            && self.history.iter().all(|attempt| attempt.error.as_ref().is_some_and(&cause))
    }

    /// Whether this token still holds the lease.
    pub fn is_owned_by(&self, owner: u64) -> bool {
        self.lease.is_some_and(|lease| lease.owner == owner)
    }

    /// How many attempts count against the budget.
    pub fn spent(&self) -> u32 {
        self.attempts.saturating_sub(self.forgiven)
    }
}
