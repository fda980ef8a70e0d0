//! The destinations' statuses, which a worker reads at most once a second.

use pokea_inbox::{
    Fault, Ledger, Time,
    ports::Unavailable,
    status::{DestinationStatus, STATUS_LIFE, Statuses},
};
use tokio::sync::Mutex;

/// How often a status is read again because the read itself took too long.
const READS: usize = 3;

pub(super) struct StatusCache {
    ledger: Ledger,
    /// The statuses, and the time at which their read began.
    cached: Mutex<Option<(Time, Statuses)>>,
}

impl StatusCache {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, cached: Mutex::default() }
    }

    /// Gives a new destination its status too, before any work can enter its lane.
    pub async fn get(&self, destination: &str) -> Result<DestinationStatus, Fault> {
        Ok(self.read(destination).await?.1)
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
        let mut cached = self.cached.lock().await;
        let now = self.ledger.now();
        if let Some((_, known)) = recent(&cached, destination, now) {
            let mut changed = known;
            change(&mut changed);
            if changed == known {
                return Ok(());
            }
        }
        *cached = Some((now, self.ledger.change_status(destination, change).await?));
        Ok(())
    }

    /// Makes the next call read the store.
    pub async fn forget(&self) {
        *self.cached.lock().await = None;
    }

    async fn read(&self, destination: &str) -> Result<(Time, DestinationStatus), Fault> {
        let mut cached = self.cached.lock().await;
        let now = self.ledger.now();
        if let Some(known) = recent(&cached, destination, now) {
            return Ok(known);
        }
        let statuses = self.ledger.change_status(destination, |_| {}).await?;
        let (_, statuses) = cached.insert((now, statuses));
        Ok((now, statuses.get(destination).copied().unwrap_or_default()))
    }
}

fn recent(
    cached: &Option<(Time, Statuses)>,
    destination: &str,
    now: Time,
) -> Option<(Time, DestinationStatus)> {
    let (read, statuses) = cached.as_ref().filter(|(read, _)| now.is_within(STATUS_LIFE, *read))?;
    Some((*read, *statuses.get(destination)?))
}
