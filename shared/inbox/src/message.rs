//! The queue's message.

use serde::{Deserialize, Serialize};

use crate::ports::Key;

/// A hint that an event, or one of its deliveries, is due. It travels as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueueMessage {
    /// The event's record.
    pub event: Key,
    /// The delivery to try again; `None` for the event's first attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// How many workers in a row have passed it on. Lambda cuts long chains.
    #[serde(default)]
    pub hops: u8,
}

impl QueueMessage {
    /// Points at an event that has yet to be routed.
    pub fn to_event(event: Key) -> Self {
        Self { event, destination: None, hops: 0 }
    }

    /// Points at one delivery.
    pub fn to_delivery(event: Key, destination: &str) -> Self {
        Self { event, destination: Some(destination.to_owned()), hops: 0 }
    }
}
