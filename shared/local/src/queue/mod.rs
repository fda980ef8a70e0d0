//! The queue between the receiver, the sweeper and the worker of one process.

use std::{
    collections::{BTreeMap, HashMap, VecDeque, hash_map::Entry},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use pokea_inbox::{
    Pointer,
    ports::{Key, Queue, Unavailable},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

/// The most pointers that are ready, and again the most that are delayed. The sweeper makes up
/// for those that find no room.
const CAPACITY: usize = 50_000;

#[derive(Default)]
pub struct LocalQueue {
    state: Mutex<State>,
    arrival: Notify,
}

#[derive(Default)]
struct State {
    is_open: bool,
    ready: VecDeque<Pointer>,
    delayed: BTreeMap<(Instant, u64), Pointer>,
    delayed_so_far: u64,
    known: HashMap<Work, Stage>,
}

/// A pointer without its count of hops.
type Work = (Key, Option<String>);

enum Stage {
    Ready,
    /// A worker may send its own pointer on with a delay that ends before the worker does.
    Running {
        again: Option<Pointer>,
    },
}

fn work(pointer: &Pointer) -> Work {
    (pointer.event.clone(), pointer.destination.clone())
}

impl State {
    fn offer(&mut self, pointer: Pointer, was_delayed: bool) {
        match self.known.entry(work(&pointer)) {
            Entry::Vacant(entry) if self.ready.len() < CAPACITY => {
                entry.insert(Stage::Ready);
                self.ready.push_back(pointer);
            }
            Entry::Occupied(mut entry) if was_delayed => {
                if let Stage::Running { again } = entry.get_mut() {
                    *again = Some(pointer);
                }
            }
            Entry::Vacant(_) | Entry::Occupied(_) => {}
        }
    }

    /// The next pointer, or else when the first delay ends.
    fn take(&mut self) -> Result<Pointer, Option<Instant>> {
        let now = Instant::now();
        while let Some(due) = self.delayed.first_entry().filter(|first| first.key().0 <= now) {
            let pointer = due.remove();
            self.offer(pointer, true);
        }
        let first_delay = self.delayed.first_key_value().map(|((due, _), _)| *due);
        let pointer = self.ready.pop_front().ok_or(first_delay)?;
        self.known.insert(work(&pointer), Stage::Running { again: None });
        Ok(pointer)
    }
}

impl LocalQueue {
    /// Starts to keep what it is sent.
    pub fn open(&self) {
        self.state().is_open = true;
    }

    /// Forgets everything, and keeps nothing more.
    pub fn close(&self) {
        *self.state() = State::default();
    }

    /// Waits for a pointer. Nothing is lost if the wait is cancelled.
    pub async fn next(self: &Arc<Self>) -> Taken {
        loop {
            let next = self.state().take();
            match next {
                Ok(pointer) => return Taken { queue: self.clone(), pointer },
                Err(Some(due)) => drop(timeout_at(due, self.arrival.notified()).await),
                Err(None) => self.arrival.notified().await,
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A pointer that is being worked on. Copies of it are dropped for as long as this lives.
pub struct Taken {
    queue: Arc<LocalQueue>,
    pointer: Pointer,
}

impl Taken {
    pub fn pointer(&self) -> &Pointer {
        &self.pointer
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        let mut state = self.queue.state();
        if let Some(Stage::Running { again: Some(again) }) =
            state.known.remove(&work(&self.pointer))
        {
            state.offer(again, false);
            self.queue.arrival.notify_one();
        }
    }
}

#[async_trait]
impl Queue for LocalQueue {
    async fn send(&self, pointers: &[Pointer], delay: Duration) -> Result<(), Unavailable> {
        let mut state = self.state();
        if !state.is_open {
            return Ok(());
        }
        for pointer in pointers.iter().cloned() {
            if delay.is_zero() {
                state.offer(pointer, false);
            } else if state.delayed.len() < CAPACITY {
                state.delayed_so_far += 1;
                let place = (Instant::now() + delay, state.delayed_so_far);
                state.delayed.insert(place, pointer);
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
