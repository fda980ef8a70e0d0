//! The destinations' statuses, which a worker reads at most once a second.

use std::sync::Mutex;

use pokea_inbox::{
    Fault, Ledger, Time,
    ports::Unavailable,
    status::{DestinationStatus, STATUS_LIFE, Statuses},
};

use super::lock;

/// The most reads of a status, if each read takes so long that its result is already stale.
const READS: usize = 3;

pub(super) struct StatusCache {
    ledger: Ledger,
    /// The statuses, and the time at which their read began.
    cached: Mutex<Option<(Time, Statuses)>>,
    /// Held during a call to the store, so that the events of a batch share one read.
    calling: tokio::sync::Mutex<()>,
}

impl StatusCache {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, cached: Mutex::default(), calling: tokio::sync::Mutex::default() }
    }

    /// Also creates a new destination's status, before any work can enter its lane.
    pub async fn get(&self, destination: &str) -> Result<DestinationStatus, Fault> {
        Ok(self.read(destination).await?.1)
    }

    /// The status as last read, however long ago. It never waits for the store.
    pub fn last_known(&self, destination: &str) -> Option<DestinationStatus> {
        lock(&self.cached).as_ref()?.1.get(destination).copied()
    }

    /// A status that is at most [`STATUS_LIFE`] old on return. `pause` relies on that.
    pub async fn current(&self, destination: &str) -> Result<DestinationStatus, Fault> {
        for _ in 0..READS {
            let (read, status) = self.read(destination).await?;
            if self.ledger.now().is_within(STATUS_LIFE, read) {
                return Ok(status);
            }
        }
        Err(Unavailable::new("store", "too slow to tell whether a destination is paused").into())
    }

    /// Saves a change, unless the status as last read already has it.
    pub async fn change(
        &self,
        destination: &str,
        change: impl Fn(&mut DestinationStatus),
    ) -> Result<(), Fault> {
        let _calling = self.calling.lock().await;
        let now = self.ledger.now();
        if let Some((_, known)) = self.recent(destination, now) {
            let mut changed = known;
            change(&mut changed);
            if changed == known {
                return Ok(());
            }
        }
        let statuses = self.ledger.change_status(destination, change).await?;
        *lock(&self.cached) = Some((now, statuses));
        Ok(())
    }

    /// Makes the next call read the store.
    pub async fn forget(&self) {
        let _calling = self.calling.lock().await;
        *lock(&self.cached) = None;
    }

    async fn read(&self, destination: &str) -> Result<(Time, DestinationStatus), Fault> {
        let _calling = self.calling.lock().await;
        let now = self.ledger.now();
        if let Some(known) = self.recent(destination, now) {
            return Ok(known);
        }
        let statuses = self.ledger.change_status(destination, |_| {}).await?;
        let status = statuses.get(destination).copied().unwrap_or_default();
        *lock(&self.cached) = Some((now, statuses));
        Ok((now, status))
    }

    fn recent(&self, destination: &str, now: Time) -> Option<(Time, DestinationStatus)> {
        let cached = lock(&self.cached);
        let (read, statuses) = cached.as_ref().filter(|it| now.is_within(STATUS_LIFE, it.0))?;
        Some((*read, *statuses.get(destination)?))
    }
}
