//! The queue's message.

use serde::{Deserialize, Serialize};

use crate::ports::Key;

const NO_EVENT: &str = "none";

/// A hint that an event, or one of its deliveries, is due. It travels as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueueMessage {
    /// The event's record.
    pub event: Key,
    /// The delivery to try again; `None` for the event's first attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// How many workers in a row have passed the message on. Lambda's loop detection stops long
    /// chains of invocations.
    #[serde(default)]
    pub hops: u8,
    /// The message is for the destination's dispatcher. Version 0.1 has no dispatchers, and reads
    /// it as a message about a delivery, or about an event that does not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wakes: bool,
    /// The record of an event that has just been stored, which saves the worker a read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Box<NewRecord>>,
}

/// A copy of a new event's record, without its body and context: erasure cannot reach a queue.
///
/// The copy may be out of date, like any read. The worker's first write requires its revision.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NewRecord {
    pub(crate) revision: u64,
    pub(crate) format: u32,
    pub(crate) data: String,
}

impl QueueMessage {
    /// Points at an event that has yet to be routed.
    pub fn to_event(event: Key) -> Self {
        Self { event, destination: None, hops: 0, wakes: false, record: None }
    }

    /// Points at one delivery.
    pub fn to_delivery(event: Key, destination: &str) -> Self {
        Self { destination: Some(destination.to_owned()), ..Self::to_event(event) }
    }

    /// Wakes a destination's dispatcher. `first` is an event whose delivery has just been parked,
    /// which the index may not show yet.
    pub fn to_dispatcher(destination: &str, first: Option<Key>) -> Self {
        let event = first.unwrap_or_else(|| Key::new(NO_EVENT, NO_EVENT));
        Self { wakes: true, ..Self::to_delivery(event, destination) }
    }

    /// Gives each message of a batch the batch's highest `hops`, because Lambda counts a chain's
    /// length for the whole invocation.
    pub fn share_longest_chain<'a>(batch: impl IntoIterator<Item = &'a mut Self>) {
        let batch = Vec::from_iter(batch);
        let hops = batch.iter().map(|message| message.hops).max().unwrap_or_default();
        batch.into_iter().for_each(|message| message.hops = hops);
    }

    /// The event that it names, if any.
    pub fn named_event(&self) -> Option<&Key> {
        Some(&self.event).filter(|key| key.group != NO_EVENT)
    }
}

impl AsMut<Self> for QueueMessage {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}
