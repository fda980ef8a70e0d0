//! The table: its indexes lag, and it removes expired items in its own time.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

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
            let lags = self.strikes("fault: lagging index", 8);
            let lag = self.millis(0..if lags { MAX_LAG.as_millis() as u64 } else { 500 });
            lock(&self.index.changed)
                .insert((self.now() + lag, self.serial()), write.key().clone());
        }
        self.audit().written(self, actor, writes);
        Ok(())
    }

    pub fn query(&self, query: &Query) -> Page {
        let LaggingIndex { copy, changed } = &self.index;
        let mut changed = lock(changed);
        while let Some(change) = changed.first_entry().filter(|it| it.key().0 <= self.now()) {
            let key = change.remove();
            if let Some(item) = at_once(self.memory.store.get(&key)) {
                copy.plant(item);
            } else if let Some(stale) = at_once(copy.get(&key)) {
                at_once(copy.write(vec![Write::Delete(key, stale.revision)]));
            }
        }
        at_once(copy.query(query))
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
