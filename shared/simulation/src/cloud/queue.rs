//! The queue: it loses, doubles and reorders messages, and gives up on one that keeps failing.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use pokea_inbox::QueueMessage;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::{Invariant, lock, world::World};

/// As in the template.
const VISIBILITY: Duration = Duration::from_secs(540);
const MAX_RECEIVES: u8 = 5;

/// The sweeper may send a due entry again while the queue is this short.
const NEARLY_EMPTY: usize = 100;
/// An event has up to three deliveries, and the queue itself doubles some messages.
const MESSAGES_PER_EVENT: usize = 6;

pub struct Message {
    pub body: QueueMessage,
    receives: u8,
}

#[derive(Default)]
pub struct Messages {
    by_visible_at: Mutex<BTreeMap<(Instant, usize), Message>>,
    arrival: Notify,
}

impl Messages {
    pub fn is_empty(&self) -> bool {
        lock(&self.by_visible_at).is_empty()
    }

    pub fn depth(&self) -> usize {
        lock(&self.by_visible_at).range(..(Instant::now(), usize::MAX)).count()
    }

    /// Waits for a batch of up to `limit`.
    pub async fn receive(&self, limit: usize) -> Vec<Message> {
        loop {
            let batch = self.take(limit);
            if !batch.is_empty() {
                // Wake another worker to wait for the rest.
                self.arrival.notify_one();
                return batch;
            }
            let next = lock(&self.by_visible_at).keys().next().map(|(at, _)| *at);
            match next {
                Some(at) => drop(timeout_at(at, self.arrival.notified()).await),
                None => self.arrival.notified().await,
            }
        }
    }

    fn take(&self, limit: usize) -> Vec<Message> {
        let mut messages = lock(&self.by_visible_at);
        let visible = messages.extract_if(..(Instant::now(), usize::MAX), |_, _| true);
        visible.take(limit).map(|(_, it)| Message { receives: it.receives + 1, ..it }).collect()
    }
}

impl World {
    pub fn enqueue(&self, message: &QueueMessage, delay: Duration) {
        self.count("messages");
        self.trace(format_args!(
            "queued in {delay:?}: {} {:?}",
            message.event, message.destination
        ));
        if self.strikes("fault: lost message", 10) {
            return;
        }
        for _ in 0..=u8::from(self.strikes("fault: doubled message", 8)) {
            let straggles = self.strikes("fault: reordered message", 10);
            let transit = self.millis(0..if straggles { 60_000 } else { 30 });
            self.put(Message { body: message.clone(), receives: 0 }, delay + transit);
        }
    }

    /// Takes back a message whose work did not end.
    pub fn give_back(&self, message: Message) {
        if message.receives < MAX_RECEIVES {
            self.put(message, VISIBILITY);
        }
    }

    fn put(&self, message: Message, delay: Duration) {
        let mut messages = lock(&self.queue.by_visible_at);
        messages.insert((Instant::now() + delay, self.serial()), message);
        let (length, events) = (messages.len(), self.audit().records.len());
        let bounded = length <= NEARLY_EMPTY + MESSAGES_PER_EVENT * events;
        self.require(
            Invariant::BoundedQueue,
            bounded,
            format_args!("{length} messages for {events} events"),
        );
        self.queue.arrival.notify_one();
    }
}
