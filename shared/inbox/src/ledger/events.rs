//! Loads an event with its deliveries, and saves whichever of their items a change touches.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{
    Fault, Ledger, MAX_RACES,
    layout::{self, Head},
};
use crate::{
    ports::{Expect, Item, Key, Write, WriteError},
    record::{Event, Stage, is_event},
};

/// An event as it was last read or written.
#[derive(Clone, Debug)]
pub struct Loaded {
    event: Event,
    pub(super) head: Item,
    apart: BTreeMap<String, Item>,
}

impl Loaded {
    /// Its address.
    pub fn key(&self) -> &Key {
        &self.head.key
    }

    /// The event, with all its deliveries.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The key of the item that holds a delivery: its own, or the event's.
    pub fn home_of(&self, destination: &str) -> &Key {
        &self.apart.get(destination).unwrap_or(&self.head).key
    }

    /// A write that removes an event at rest, unless it has changed since.
    pub fn removal(&self) -> Write {
        Write::Delete(self.head.key.clone(), self.head.revision)
    }
}

/// Why a change was not saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The condition of an accompanying write, to this record, did not hold.
    #[error("record {0} has changed")]
    Accompanying(Key),
    /// It may or may not have been saved.
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl From<SaveError> for Fault {
    fn from(error: SaveError) -> Self {
        match error {
            SaveError::Accompanying(key) => Self::Contended(key),
            SaveError::Fault(fault) => fault,
        }
    }
}

impl Ledger {
    /// Reads an event, if there is one.
    pub async fn load(&self, key: &Key) -> Result<Option<Loaded>, Fault> {
        let mut incomplete = None;
        'read: for _ in 0..MAX_RACES {
            let Some(head) = self.ports.store.get(key).await? else { return Ok(None) };
            let Head { mut event, apart: names, .. } = Head::decode(&head)?;
            // A delivery never moves without its event changing, so this one has been lost.
            if incomplete.replace(head.revision) == Some(head.revision) {
                return Err(Fault::Unreadable(key.clone()));
            }
            let mut apart = BTreeMap::new();
            for name in names {
                let delivery = layout::delivery_key(key, &event, &name);
                // It has finished and moved back since the event was read.
                let Some(item) = self.ports.store.get(&delivery).await? else { continue 'read };
                event.deliveries.insert(name.clone(), layout::decode(&item)?);
                apart.insert(name, item);
            }
            return Ok(Some(Loaded { event, head, apart }));
        }
        Err(Fault::Contended(key.clone()))
    }

    /// Those of the keys that have a record, in as few reads as the store allows.
    pub async fn existing(&self, keys: &[Key]) -> Result<BTreeSet<Key>, Fault> {
        Ok(self.ports.store.existing(keys).await?)
    }

    /// The keys of all events that share this one's source and id, the first event first.
    pub async fn events_of_id(&self, key: &Key) -> Result<Vec<Key>, Fault> {
        let mut members = self.ports.store.members(&key.group).await?;
        members.retain(is_event);
        Ok(members)
    }

    /// Applies `change` and saves what it did. If the event has changed meanwhile, it is read
    /// again and `change` runs again, perhaps on its own earlier result.
    pub async fn update<T>(
        &self,
        loaded: &mut Loaded,
        change: impl FnMut(&mut Event) -> T,
    ) -> Result<T, Fault> {
        Ok(self.save(loaded, None, &[], change).await?)
    }

    /// [`Self::update`], and if `change` says so the event's whole content becomes `body`. An
    /// object that held the old body is left for the caller to remove.
    pub async fn replace_body(
        &self,
        loaded: &mut Loaded,
        body: &Bytes,
        mut change: impl FnMut(&mut Event) -> bool,
    ) -> Result<bool, Fault> {
        // Under its own nonce, a new object cannot have the old one's name.
        let mut placed = Event { nonce: self.random(), ..loaded.event.clone() };
        let bytes = self.place_body(loaded.key(), &mut placed, &body.clone().into()).await?;
        let replace = |event: &mut Event| {
            let replaces = change(event);
            if replaces {
                event.give_up_body();
                (event.body, event.size) = (placed.body.clone(), placed.size);
            }
            replaces
        };
        Ok(self.save(loaded, Some(bytes), &[], replace).await?)
    }

    /// [`Self::update`], and if `change` does anything the other writes commit with it or not at
    /// all.
    pub async fn commit<T>(
        &self,
        loaded: &mut Loaded,
        accompanying: &[Write],
        change: impl FnMut(&mut Event) -> T,
    ) -> Result<T, SaveError> {
        self.save(loaded, None, accompanying, change).await
    }

    /// Stores an event's items as this version lays them out, where they differ. A writer that gets
    /// there first has done the same.
    pub(crate) async fn rewrite(&self, key: &Key) -> Result<(), Fault> {
        let Some(loaded) = self.load(key).await? else { return Ok(()) };
        let (_, writes) = self.diff(&loaded, loaded.event.clone(), None);
        if !writes.is_empty() {
            self.try_write(writes).await?;
        }
        Ok(())
    }

    async fn save<T>(
        &self,
        loaded: &mut Loaded,
        body: Option<Bytes>,
        accompanying: &[Write],
        mut change: impl FnMut(&mut Event) -> T,
    ) -> Result<T, SaveError> {
        let key = loaded.key().clone();
        for _ in 0..MAX_RACES {
            let mut event = loaded.event.clone();
            let result = change(&mut event);
            if event == loaded.event {
                return Ok(result);
            }
            let (next, mut writes) = self.diff(loaded, event, body.clone());
            let own = writes.len();
            writes.extend_from_slice(accompanying);
            match self.write(writes).await {
                Ok(()) => {
                    *loaded = next;
                    return Ok(result);
                }
                Err(WriteError::Conflict { index, .. }) if index >= own => {
                    let changed = accompanying.get(index - own).map_or(&key, Write::key);
                    return Err(SaveError::Accompanying(changed.clone()));
                }
                Err(WriteError::Conflict { .. }) => {
                    // The id may have expired and been accepted anew, which is another event.
                    let same = |again: &Loaded| again.event.nonce == loaded.event.nonce;
                    let again = self.load(&key).await?.filter(same);
                    *loaded = again.ok_or_else(|| Fault::Gone(key.clone()))?;
                }
                Err(WriteError::Unavailable(error)) => return Err(Fault::from(error).into()),
            }
        }
        Err(Fault::Contended(key).into())
    }

    /// The writes that turn `old` into `event`, and what is loaded once they have succeeded.
    fn diff(&self, old: &Loaded, mut event: Event, body: Option<Bytes>) -> (Loaded, Vec<Write>) {
        self.apply_retention(&mut event);
        let body = match event.stage {
            Stage::Erased(_) => Bytes::new(),
            _ => body.unwrap_or_else(|| old.head.body.clone()),
        };
        let shards = self.ports.store.shards();
        let (mut head, mut apart) =
            layout::items(old.key(), &event, body, shards, |name| old.apart.contains_key(name));

        let mut writes = Vec::from_iter(self.put_if_changed(&mut head, Some(&old.head)));
        for (name, item) in &mut apart {
            writes.extend(self.put_if_changed(item, old.apart.get(name)));
        }
        let moved_back = old.apart.iter().filter(|(name, _)| !apart.contains_key(*name));
        writes.extend(moved_back.map(|(_, item)| Write::Delete(item.key.clone(), item.revision)));
        (Loaded { event, head, apart }, writes)
    }

    fn put_if_changed(&self, item: &mut Item, old: Option<&Item>) -> Option<Write> {
        if let Some(old) = old {
            item.revision = old.revision;
            if item == old {
                return None;
            }
        }
        item.revision = self.revision();
        Some(Write::Put(Box::new(item.clone()), Expect::from(old.map(|old| old.revision))))
    }

    /// Nothing unfinished expires: retention starts when an event comes to rest.
    pub(super) fn apply_retention(&self, event: &mut Event) {
        if !event.state().is_at_rest() {
            event.expires = None;
        } else if event.expires.is_none() {
            event.expires = self.config.retention(&event.source).map(|kept| self.now() + kept);
        }
    }
}
