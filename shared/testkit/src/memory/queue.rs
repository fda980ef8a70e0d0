use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use pokea_inbox::{
    QueueMessage,
    ports::{Host, Queue, Unavailable},
};

use super::lock;

/// A [`Queue`] that keeps every message, copies included, until a test takes it.
pub struct MemoryQueue {
    host: Arc<dyn Host>,
    by_visible_at: Mutex<BTreeMap<Timestamp, VecDeque<QueueMessage>>>,
}

impl MemoryQueue {
    /// Its delays run on the host's clock.
    pub(super) fn new(host: Arc<dyn Host>) -> Self {
        Self { host, by_visible_at: Mutex::default() }
    }

    /// Removes every message whose delay is over, oldest first.
    pub fn take_due(&self) -> Vec<QueueMessage> {
        self.take(usize::MAX)
    }

    /// Removes up to `limit` messages whose delay is over, oldest first.
    pub fn take(&self, limit: usize) -> Vec<QueueMessage> {
        let now = self.host.now();
        let mut queued = lock(&self.by_visible_at);
        let take_one = || {
            let mut earliest = queued.first_entry().filter(|entry| *entry.key() <= now)?;
            let message = earliest.get_mut().pop_front();
            if earliest.get().is_empty() {
                earliest.remove();
            }
            message
        };
        std::iter::from_fn(take_one).take(limit).collect()
    }

    /// When the first message is, or was, due.
    pub fn next_due(&self) -> Option<Timestamp> {
        lock(&self.by_visible_at).keys().next().copied()
    }

    /// How many messages there are, delayed ones included.
    pub fn len(&self) -> usize {
        lock(&self.by_visible_at).values().map(VecDeque::len).sum()
    }

    /// Whether there is no message, not even a delayed one.
    pub fn is_empty(&self) -> bool {
        lock(&self.by_visible_at).is_empty()
    }

    /// Loses every message.
    pub fn clear(&self) {
        lock(&self.by_visible_at).clear();
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable> {
        let visible_at = self.host.now() + delay;
        let mut queued = lock(&self.by_visible_at);
        for message in messages {
            queued.entry(visible_at).or_default().push_back(message.clone());
        }
        Ok(())
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        Ok(lock(&self.by_visible_at).range(..=self.host.now()).map(|(_, due)| due.len()).sum())
    }
}
