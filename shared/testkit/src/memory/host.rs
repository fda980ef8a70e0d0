use std::sync::Mutex;

use jiff::Timestamp;
use pokea_inbox::ports::Host;
use tokio::time::Instant;

use super::lock;

/// Where a [`MemoryHost`]'s clock starts by default: 2027-01-15T08:00:00Z.
pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Wall time that follows tokio's clock, which a test can pause and advance, and seeded randomness.
#[derive(Debug)]
pub struct MemoryHost {
    start: Timestamp,
    started: Instant,
    dice: Mutex<fastrand::Rng>,
}

impl MemoryHost {
    pub(super) fn new(start: Timestamp, seed: u64) -> Self {
        Self { start, started: Instant::now(), dice: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }
}

impl Host for MemoryHost {
    fn now(&self) -> Timestamp {
        self.start + self.started.elapsed()
    }

    fn random(&self) -> u64 {
        lock(&self.dice).u64(..)
    }
}
