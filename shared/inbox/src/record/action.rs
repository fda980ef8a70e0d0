//! What operators have done to an event.

use serde::{Deserialize, Serialize};

use super::{Event, Hold, is_default};
use crate::Time;

/// Beyond this many actions, an event forgets the oldest.
const MAX_ACTIONS: usize = 50;

/// One entry in an event's timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    /// When it was done.
    pub at: Time,
    /// What was done.
    pub kind: ActionKind,
    /// On a stack, the caller's ARN.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
    /// The destinations whose deliveries it changed; none if it changed the event as a whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Vec<String>,
    /// Why the event was held at the time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hold: Option<Hold>,
    /// The operator's own words. An erasure removes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

/// What an operator can do to an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    /// Deliveries were made due, under the idempotency keys that they had.
    Replayed,
    /// Deliveries were made due, under new idempotency keys.
    ReplayedWithNewKey,
    /// A held or superseded event was let through.
    Released,
    /// Unfinished work was given up.
    Dismissed,
    /// The content was removed.
    Erased,
}

impl Event {
    /// Adds an action to the timeline.
    pub fn record(&mut self, action: Action) {
        if self.actions.len() >= MAX_ACTIONS {
            self.actions.remove(0);
        }
        self.actions.push(action);
    }
}
