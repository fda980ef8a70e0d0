//! What Pokea remembers of each source's past settings, so that a renamed or removed source's events
//! can still be found, and a longer retention does not let catch-up fetch expired events.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    Fault, Ledger, Scan, Time,
    config::{OUTBOX, Source},
    ports::{Key, Order},
    record::RecordKind,
};

/// Every source that has ever been seen, by name.
pub type SourceHistories = BTreeMap<String, SourceHistory>;

/// What the sweeper has seen of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceHistory {
    /// When `expect_every` was set or, if later, when the source's last expired event arrived.
    pub expecting_since: Option<Time>,
    /// Its silence has raised the alarm.
    pub silent: bool,
    /// When `catch_up` was switched on.
    pub catching_up_since: Option<Time>,
    /// Its quarantine may hold requests.
    pub quarantines: bool,
    /// Its retention when last seen.
    retention: Option<Duration>,
    /// The shortest retention that it had before, and when that last changed.
    earlier_retention: Option<(Duration, Time)>,
}

impl SourceHistory {
    /// Records the source's current settings. `source` is `None` if the source has been removed.
    pub fn update(&mut self, source: Option<&Source>, now: Time) {
        let since = |known: Option<Time>, is_on: bool| is_on.then(|| known.unwrap_or(now));
        self.expecting_since =
            since(self.expecting_since, source.is_some_and(|it| it.expect_every.is_some()));
        self.silent &= self.expecting_since.is_some();
        self.catching_up_since =
            since(self.catching_up_since, source.is_some_and(|it| it.catch_up.is_some()));
        let Some(source) = source else { return };
        self.quarantines |= source.quarantine.is_some();
        if let Some(old) = self.retention.filter(|old| Some(*old) != source.retention) {
            let shortest = self.earlier_retention.map_or(old, |(earlier, _)| earlier.min(old));
            self.earlier_retention = Some((shortest, now));
        }
        self.retention = source.retention;
    }

    /// No event that arrived at or after this time can have expired.
    pub fn remembered_since(&self, source: &Source, now: Time) -> Time {
        let mut history = self.clone();
        history.update(Some(source), now);
        let today = source.retention.map(|retention| now - retention);
        let earlier =
            history.earlier_retention.map(|(retention, until)| until.min(now - retention));
        today.max(earlier).unwrap_or_default()
    }
}

impl Ledger {
    /// The sources that may have events: the configured ones, the outbox, and any removed since.
    pub async fn known_sources(&self) -> Result<BTreeSet<String>, Fault> {
        let configured = self.config.sources.keys().cloned().chain([OUTBOX.to_owned()]);
        Ok(self.source_histories().await?.into_keys().chain(configured).collect())
    }

    /// Adds a source to the known ones. It writes only if the name is new.
    pub async fn remember_source(&self, name: &str) -> Result<(), Fault> {
        let add = |known: &mut SourceHistories| _ = known.entry(name.to_owned()).or_default();
        self.change_source_histories(add).await.map(drop)
    }

    /// Reads every source's history.
    pub async fn source_histories(&self) -> Result<SourceHistories, Fault> {
        Ok(self.read(self.sources_key()).await?.value.unwrap_or_default())
    }

    /// Changes the histories, and returns them.
    pub async fn change_source_histories(
        &self,
        change: impl FnMut(&mut SourceHistories),
    ) -> Result<SourceHistories, Fault> {
        Ok(self.change(self.sources_key(), change).await?.1.value.unwrap_or_default())
    }

    /// When the source's newest event arrived, unless it has none within its retention.
    pub async fn last_arrival(&self, source: &str) -> Result<Option<Time>, Fault> {
        let newest = self.take(Scan::new(Order::NewestFirst).log(source, ""), 1).await?;
        Ok(newest.entries.first().map(|entry| Time(entry.position.at)))
    }

    fn sources_key(&self) -> Key {
        self.keyed(RecordKind::Sources, &[])
    }
}
