//! The status of each destination: one record that workers, the sweeper and operators share.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Fault, Ledger, Time, ports::Key, record::RecordKind};

/// Every destination that has ever had work, so that the sweeper finds a removed one's lane.
pub type Statuses = BTreeMap<String, DestinationStatus>;

/// One destination's pause and health.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DestinationStatus {
    /// Since when an operator has had it paused.
    pub paused: Option<Time>,
    /// What workers have seen of it lately.
    pub health: Health,
}

/// What workers have seen of a destination lately. One success makes it healthy again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It takes deliveries.
    #[default]
    #[serde(rename = "well")]
    Healthy,
    /// Attempts keep failing, or it has no key. The sweeper sends it only probes.
    Failing,
    /// Attempts keep timing out. New events wait too, so that it ties up no workers.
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
