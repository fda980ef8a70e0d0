//! Bounds the memory that bodies take in a process that handles very many at once.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// This much of each body is outside the budget, so large bodies cannot shut out ordinary events.
const FREE_BYTES: usize = 64 * 1024;

/// A number of bytes that bodies share.
#[derive(Debug)]
pub struct MemoryBudget {
    free: Arc<Semaphore>,
    size: usize,
}

/// One body's share of a [`MemoryBudget`], which is given back when this is dropped.
#[derive(Debug)]
pub struct Reservation(OwnedSemaphorePermit);

impl MemoryBudget {
    /// A budget for whatever bodies have beyond their first 64 KiB.
    pub fn new(bytes: usize) -> Self {
        let size = bytes.min(Semaphore::MAX_PERMITS);
        Self { free: Semaphore::new(size).into(), size }
    }

    /// Waits up to `wait` for a body's share. A body larger than the budget takes all of it.
    pub async fn reserve(&self, body_size: usize, wait: Duration) -> Option<Reservation> {
        let needed = body_size.saturating_sub(FREE_BYTES).min(self.size).try_into().ok()?;
        let permit = timeout(wait, self.free.clone().acquire_many_owned(needed)).await;
        Some(Reservation(permit.ok()?.ok()?))
    }
}

impl Reservation {
    /// Grows to cover a body that has reached this size, if the budget has enough left now.
    pub fn grow_to(&mut self, body_size: usize) -> bool {
        let lacking = body_size.saturating_sub(FREE_BYTES + self.0.num_permits());
        let budget = self.0.semaphore().clone();
        let more = lacking.try_into().ok().and_then(|n| budget.try_acquire_many_owned(n).ok());
        more.map(|more| self.0.merge(more)).is_some()
    }
}
