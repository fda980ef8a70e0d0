//! The queue between the receiver, the sweeper and the worker of one process.

use std::{
    collections::{BTreeMap, HashMap, VecDeque, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use pokea_inbox::{
    QueueMessage,
    ports::{Key, Queue, Unavailable},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// The most messages in each of `ready`, `wakes` and `delayed`. Further messages are dropped, and
/// the sweeper finds their work.
const CAPACITY: usize = 50_000;

#[derive(Default)]
pub struct LocalQueue {
    state: Mutex<Contents>,
    arrival: Notify,
}

#[derive(Default)]
struct Contents {
    is_open: bool,
    ready: VecDeque<QueueMessage>,
    /// Messages that wake dispatchers, which are taken first. Duplicates are kept, since a copy of
    /// a running dispatcher's message may be meant for its successor.
    wakes: VecDeque<QueueMessage>,
    delayed: BTreeMap<(Instant, u64), QueueMessage>,
    delayed_so_far: u64,
    known: HashMap<Work, Stage>,
}

/// What makes two messages duplicates: the event and the destination, but not the count of hops.
type Work = (Key, Option<String>);

enum Stage {
    Ready,
    /// A worker may enqueue its own message again, with a delay that ends while it still runs.
    Running {
        again: Option<QueueMessage>,
    },
}

fn work(message: &QueueMessage) -> Work {
    (message.event.clone(), message.destination.clone())
}

impl Contents {
    fn offer(&mut self, message: QueueMessage, was_delayed: bool) {
        if message.wakes {
            return self.wakes.extend((self.wakes.len() < CAPACITY).then_some(message));
        }
        match self.known.entry(work(&message)) {
            Entry::Vacant(entry) if self.ready.len() < CAPACITY => {
                entry.insert(Stage::Ready);
                self.ready.push_back(message);
            }
            Entry::Occupied(mut entry) if was_delayed => {
                if let Stage::Running { again } = entry.get_mut() {
                    *again = Some(message);
                }
            }
            Entry::Vacant(_) | Entry::Occupied(_) => {}
        }
    }

    /// The next message, or else when the first delay ends.
    fn take(&mut self) -> Result<QueueMessage, Option<Instant>> {
        let now = Instant::now();
        while let Some(due) = self.delayed.first_entry().filter(|first| first.key().0 <= now) {
            let message = due.remove();
            self.offer(message, true);
        }
        if let Some(wake) = self.wakes.pop_front() {
            return Ok(wake);
        }
        let first_delay = self.delayed.first_key_value().map(|((due, _), _)| *due);
        let message = self.ready.pop_front().ok_or(first_delay)?;
        self.known.insert(work(&message), Stage::Running { again: None });
        Ok(message)
    }
}

impl LocalQueue {
    /// Starts to accept messages.
    pub fn open(&self) {
        self.state().is_open = true;
    }

    /// Drops all messages, and accepts no more.
    pub fn close(&self) {
        *self.state() = Contents::default();
    }

    /// Waits for a message. Nothing is lost if the wait is cancelled.
    pub async fn next(self: &Arc<Self>) -> Taken {
        loop {
            let next = self.state().take();
            match next {
                Ok(message) => return Taken { queue: self.clone(), message },
                Err(Some(due)) => drop(timeout_at(due, self.arrival.notified()).await),
                Err(None) => self.arrival.notified().await,
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, Contents> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A message that is being worked on. Until this is dropped, the queue discards immediate copies of
/// the message, and holds back a delayed copy.
pub struct Taken {
    queue: Arc<LocalQueue>,
    message: QueueMessage,
}

impl Taken {
    pub fn message(&self) -> &QueueMessage {
        &self.message
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        if self.message.wakes {
            return;
        }
        let mut state = self.queue.state();
        if let Some(Stage::Running { again: Some(again) }) =
            state.known.remove(&work(&self.message))
        {
            state.offer(again, false);
            self.queue.arrival.notify_one();
        }
    }
}

#[async_trait]
impl Queue for LocalQueue {
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable> {
        let mut state = self.state();
        if !state.is_open {
            return Ok(());
        }
        for message in messages.iter().cloned() {
            if delay.is_zero() {
                state.offer(message, false);
            } else if state.delayed.len() < CAPACITY {
                state.delayed_so_far += 1;
                let place = (Instant::now() + delay, state.delayed_so_far);
                state.delayed.insert(place, message);
            }
        }
        self.arrival.notify_one();
        Ok(())
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        Ok(self.state().ready.len())
    }
}

#[cfg(test)]
mod tests;
