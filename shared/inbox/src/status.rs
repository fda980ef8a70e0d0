//! The status of each destination: one record that workers, the sweeper and operators share.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Fault, Ledger, Time, config::Destination, ports::Key, record::RecordKind};

/// No attempt starts on a status that was read longer ago than this.
pub const STATUS_LIFE: Duration = Duration::from_secs(1);

/// Every destination that has ever had work, so that the sweeper finds a removed one's lane.
pub type Statuses = BTreeMap<String, DestinationStatus>;

/// One destination's pause and health. A field that is added must be optional, so that an
/// earlier release still reads the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DestinationStatus {
    /// When an operator paused the destination.
    pub paused: Option<Time>,
    /// What workers have seen of it lately.
    pub health: Health,
    /// Since when it has not been healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Time>,
    /// Set at a sign of overload. Cleared once the dispatcher has caught up and seen no further
    /// sign.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slowdown: Option<Slowdown>,
    /// What the latest bulk replay asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_rate: Option<ReplayRate>,
}

impl DestinationStatus {
    /// Whether even new events wait for a dispatcher.
    pub fn is_paced(&self, destination: &Destination) -> bool {
        destination.rate.is_some()
            || destination.concurrency.is_some()
            || self.health != Health::Healthy
            || self.slowdown.is_some()
    }

    /// The least time from one replayed delivery to the next, while a bulk replay's rate applies.
    pub fn replay_interval(&self, now: Time) -> Option<Duration> {
        let rate = self.replay_rate.filter(|rate| now < rate.until)?;
        // A little slower than asked, since the claims that follow take varying times.
        Some(Duration::from_millis(1080) / rate.per_second.get())
    }

    /// Opens or closes the circuit breaker.
    pub fn set_health(&mut self, health: Health, now: Time) {
        self.health = health;
        self.failing_since = (health != Health::Healthy).then(|| self.failing_since.unwrap_or(now));
    }
}

/// A sign that a destination has more than it can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slowdown {
    /// The sign that was seen.
    pub cause: SlowdownCause,
    /// When it was seen, plus any wait that the destination asked for.
    pub until: Time,
}

/// The signs of overload, the weaker first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SlowdownCause {
    /// Its answers take long enough to tie up workers.
    Slow,
    /// It has asked for fewer requests.
    Throttled,
}

/// A limit on the attempts of replayed deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplayRate {
    /// The most that start in a second.
    pub per_second: NonZeroU32,
    /// When the limit ends.
    pub until: Time,
}

/// What workers have seen of a destination lately. One success makes it healthy again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It takes deliveries.
    #[default]
    #[serde(rename = "well")]
    Healthy,
    /// Attempts keep failing, or it has no key. It gets only probes.
    Failing,
    /// Attempts keep timing out. It gets only probes.
    #[serde(rename = "stalled")]
    TimingOut,
}

impl Ledger {
    /// Reads every destination's status.
    pub async fn statuses(&self) -> Result<Statuses, Fault> {
        Ok(self.read(self.statuses_key()).await?.value.unwrap_or_default())
    }

    /// Changes one destination's status, adding it if it is new, and returns them all.
    pub async fn change_status(
        &self,
        destination: &str,
        change: impl Fn(&mut DestinationStatus),
    ) -> Result<Statuses, Fault> {
        let change =
            |statuses: &mut Statuses| change(statuses.entry(destination.to_owned()).or_default());
        let ((), statuses) = self.change(self.statuses_key(), change).await?;
        Ok(statuses.value.unwrap_or_default())
    }

    /// The destinations whose lanes may hold work: the configured ones, and any removed since.
    pub fn known_destinations(&self, statuses: &Statuses) -> BTreeSet<String> {
        self.config.destinations.keys().chain(statuses.keys()).cloned().collect()
    }

    fn statuses_key(&self) -> Key {
        self.keyed(RecordKind::DestinationStatuses, &[])
    }
}
