//! The one word that sums an event up.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::DeliveryState;

/// An event's state as people see it, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A delivery has run out of attempts.
    Dead,
    /// It waits for a person to release it.
    Held,
    /// A delivery has failed and will be tried again.
    Retrying,
    /// A delivery has yet to be tried.
    Pending,
    /// An operator has given up work that was left.
    Dismissed,
    /// Delivered.
    Done,
    /// A newer event has replaced the event.
    Superseded,
    /// No route takes it.
    Unrouted,
    /// Its content has been removed on request.
    Erased,
}

impl State {
    /// Every state, worst first.
    pub const ALL: [Self; 9] = [
        Self::Dead,
        Self::Held,
        Self::Retrying,
        Self::Pending,
        Self::Dismissed,
        Self::Done,
        Self::Superseded,
        Self::Unrouted,
        Self::Erased,
    ];

    /// Its name in all output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Dead => "dead",
            Self::Held => "held",
            Self::Retrying => "retrying",
            Self::Pending => "pending",
            Self::Dismissed => "dismissed",
            Self::Done => "done",
            Self::Superseded => "superseded",
            Self::Unrouted => "unrouted",
            Self::Erased => "erased",
        }
    }

    /// Whether no work is left, so that the retention can start.
    pub fn is_at_rest(self) -> bool {
        self >= Self::Dismissed
    }
}

impl From<DeliveryState> for State {
    fn from(state: DeliveryState) -> Self {
        match state {
            DeliveryState::Pending => Self::Pending,
            DeliveryState::Retrying => Self::Retrying,
            DeliveryState::Done => Self::Done,
            DeliveryState::Superseded => Self::Superseded,
            DeliveryState::Dead => Self::Dead,
            DeliveryState::Dismissed => Self::Dismissed,
            DeliveryState::Cancelled => Self::Erased,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|state| state.as_str() == text)
            .ok_or_else(|| format!("a state is one of {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}
