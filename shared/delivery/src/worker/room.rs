//! Bounds the memory that bodies take, for a worker that follows very many pointers at once.

use std::time::Duration;

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

/// Outside the shared room, so that large bodies cannot shut out ordinary events.
const OWN_BYTES: usize = 64 * 1024;
/// Whoever waits holds up a place that an ordinary event could use.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Room {
    free: Semaphore,
    size: usize,
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        let size = bytes.min(Semaphore::MAX_PERMITS);
        Self { free: Semaphore::new(size), size }
    }

    /// Room for a body, if there soon is some. One that is larger than the whole takes it all.
    pub async fn take(&self, body_size: usize) -> Option<SemaphorePermit<'_>> {
        let needed = body_size.saturating_sub(OWN_BYTES).min(self.size).try_into().ok()?;
        timeout(PATIENCE, self.free.acquire_many(needed)).await.ok()?.ok()
    }
}
