//! The sources that have ever had events, so that renaming or removing one hides nothing.

use std::collections::BTreeSet;

use crate::{Fault, Ledger, config::OUTBOX, ports::Key, record::RecordKind};

impl Ledger {
    /// The sources that may have events: the configured ones, the outbox, and any removed since.
    pub async fn known_sources(&self) -> Result<BTreeSet<String>, Fault> {
        let mut known: BTreeSet<String> =
            self.read(self.sources_key()).await?.value.unwrap_or_default();
        known.extend(self.config.sources.keys().cloned().chain([OUTBOX.to_owned()]));
        Ok(known)
    }

    /// Adds these to the known sources. It writes only if one is new.
    pub async fn remember_sources(&self, names: &BTreeSet<String>) -> Result<(), Fault> {
        let add = |known: &mut BTreeSet<String>| known.extend(names.iter().cloned());
        self.change(self.sources_key(), add).await.map(drop)
    }

    fn sources_key(&self) -> Key {
        self.keyed(RecordKind::Sources, &[])
    }
}
