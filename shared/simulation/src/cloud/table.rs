//! The table: its indexes lag, and it removes expired items in its own time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
    time::Duration,
};

use futures_util::FutureExt;
use pokea_inbox::{
    Time,
    ports::{Key, Page, Query, Store, Write, WriteError},
};
use pokea_testkit::memory::MemoryStore;

use crate::{
    at_once, lock,
    process::{Actor, Role},
    world::World,
};

pub const MAX_LAG: Duration = Duration::from_secs(90);

/// A copy of the items, which each change reaches after a delay of its own.
#[derive(Default)]
pub struct LaggingIndex {
    copy: MemoryStore,
    changed: Mutex<BTreeMap<(Time, usize), Key>>,
    /// The items that have ever been in an index.
    indexed: Mutex<BTreeSet<Key>>,
}

impl LaggingIndex {
    /// The item's latest change shows from `at` on. `serial` separates changes at the same time.
    pub fn changes(&self, key: Key, at: Time, serial: usize) {
        lock(&self.changed).insert((at, serial), key);
    }

    /// Whether the write can change an index. Most keyed records are never in one.
    fn is_affected_by(&self, write: &Write) -> bool {
        let mut indexed = lock(&self.indexed);
        indexed.contains(write.key())
            || matches!(write, Write::Put(item, _)
                if (item.open.is_some() || item.log.is_some()) && indexed.insert(item.key.clone()))
    }

    pub fn query(&self, items: &MemoryStore, query: &Query, now: Time) -> Page {
        let Self { copy, changed, .. } = self;
        let mut changed = lock(changed);
        while let Some(change) = changed.first_entry().filter(|it| it.key().0 <= now) {
            let key = change.remove();
            if let Some(item) = at_once(items.get(&key)) {
                copy.plant(item);
            } else if let Some(stale) = at_once(copy.get(&key)) {
                at_once(copy.write(vec![Write::Delete(key, stale.revision)]));
            }
        }
        at_once(copy.query(query))
    }
}

impl World {
    /// Applies the writes, and audits what they did.
    pub fn write(&self, actor: Actor, writes: &[Write]) -> Result<(), WriteError> {
        self.memory.store.write(writes.to_vec()).now_or_never().expect("memory does not wait")?;
        for write in writes.iter().filter(|write| !matches!(write, Write::Check(..))) {
            match write {
                Write::Put(item, _) => {
                    self.trace(format_args!("{actor} puts {} {}", item.key, item.data))
                }
                _ => self.trace(format_args!("{actor} deletes {}", write.key())),
            }
            if !self.index.is_affected_by(write) {
                continue;
            }
            let lags = self.strikes("fault: lagging index", 8);
            let lag = self.millis(0..if lags { MAX_LAG.as_millis() as u64 } else { 500 });
            self.index.changes(write.key().clone(), self.now() + lag, self.serial());
        }
        self.audit().written(self, actor, writes);
        Ok(())
    }

    pub fn query(&self, query: &Query) -> Page {
        self.index.query(&self.memory.store, query, self.now())
    }

    /// Removes one in `odds` of the items that have expired.
    pub fn expire(&self, odds: usize) {
        let table = Actor { role: Role::Table, number: 0, deployment: self.deployment() };
        for item in self.memory.store.items() {
            if item.expires.is_some_and(|at| at * 1000 < self.now().0) && self.one_in(odds) {
                let removal = [Write::Delete(item.key, item.revision)];
                self.write(table, &removal).expect("it is unchanged");
            }
        }
    }
}
