//! Loads an event with its deliveries, and saves whichever of their items a change touches.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::{
    Fault, Ledger, MAX_RACES,
    layout::{self, Head},
};
use crate::{
    NewRecord, QueueMessage,
    ports::{Expect, Item, Key, Revision, Write, WriteError},
    record::{Event, Stage, is_event},
};

/// An event as it was last read or written.
#[derive(Clone, Debug)]
pub struct Loaded {
    event: Event,
    pub(super) head: Item,
    apart: BTreeMap<String, Item>,
    /// It came from a queue message, so `head` lacks the body until the first write returns it.
    pub(super) lacks_body: bool,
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

    /// A write that removes a finished event, unless it has changed since it was read.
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
            // A delivery's item is removed only together with a change of its event. The event has
            // not changed since the last try, so the item has been lost.
            if incomplete.replace(head.revision) == Some(head.revision) {
                return Err(Fault::Unreadable(key.clone()));
            }
            let mut apart = BTreeMap::new();
            for name in names {
                let delivery = layout::delivery_key(key, &event, &name);
                // The delivery has finished, and moved back into the event's item, since the first
                // read.
                let Some(item) = self.ports.store.get(&delivery).await? else { continue 'read };
                event.deliveries.insert(name.clone(), layout::decode(&item)?);
                apart.insert(name, item);
            }
            return Ok(Some(Loaded { event, head, apart, lacks_body: false }));
        }
        Err(Fault::Contended(key.clone()))
    }

    /// [`Self::load`], but returns `None` for an unreadable event.
    pub async fn load_readable(&self, key: &Key) -> Result<Option<Loaded>, Fault> {
        match self.load(key).await {
            Err(Fault::Unreadable(_)) => Ok(None),
            loaded => loaded,
        }
    }

    /// The event that a message names: from the message's copy if it has one, else from the store.
    pub async fn load_hinted(&self, message: &QueueMessage) -> Result<Option<Loaded>, Fault> {
        let copy = message.record.as_deref().and_then(|NewRecord { revision, format, data }| {
            let (revision, format, data) = (Revision(*revision), *format, data.clone());
            let head =
                Item { revision, format, data, ..layout::encode(message.event.clone(), &()) };
            let event = Head::decode(&head).ok()?.event;
            Some(Loaded { event, head, apart: BTreeMap::new(), lacks_body: true })
        });
        match copy {
            Some(copy) => Ok(Some(copy)),
            None => self.load(&message.event).await,
        }
    }

    /// Reads the same event again. Its id may have expired and been accepted anew as another event.
    pub(super) async fn reload(&self, loaded: &Loaded) -> Result<Loaded, Fault> {
        let again = self.load(loaded.key()).await?;
        let same = again.filter(|again| again.event.nonce == loaded.event.nonce);
        same.ok_or_else(|| Fault::Gone(loaded.key().clone()))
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

    /// [`Self::update`], which also replaces the event's content with `body` if `change` returns
    /// true. The caller must remove any object that held the old body.
    pub async fn replace_body(
        &self,
        loaded: &mut Loaded,
        body: &Bytes,
        mut change: impl FnMut(&mut Event) -> bool,
    ) -> Result<bool, Fault> {
        // Under its own nonce, a new object cannot have the old object's name.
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

    /// Rewrites those of an event's items that differ from this version's layout. A conflict is
    /// ignored, because the other writer has stored the same layout.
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
            let keeps_body = body.is_none() && !matches!(event.stage, Stage::Erased(_));
            let (mut next, mut writes) = self.diff(loaded, event, body.clone());
            let own = writes.len();
            writes.extend_from_slice(accompanying);
            let written = match (loaded.lacks_body, &writes[..]) {
                (false, _) => self.write(writes).await,
                (true, [_]) if keeps_body => {
                    let kept = self.replace_record(next.head.clone(), loaded.head.revision).await;
                    kept.map(|body| next.head.body = body)
                }
                (true, _) => {
                    *loaded = self.reload(loaded).await?;
                    continue;
                }
            };
            match written {
                Ok(()) => {
                    *loaded = next;
                    return Ok(result);
                }
                Err(WriteError::Conflict { index, .. }) if index >= own => {
                    let changed = accompanying.get(index - own).map_or(&key, Write::key);
                    return Err(SaveError::Accompanying(changed.clone()));
                }
                Err(WriteError::Conflict { .. }) => *loaded = self.reload(loaded).await?,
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
        (Loaded { event, head, apart, lacks_body: false }, writes)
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

    /// Nothing unfinished expires: the retention starts when an event has no work left.
    pub(super) fn apply_retention(&self, event: &mut Event) {
        if !event.state().is_at_rest() {
            event.expires = None;
        } else if event.expires.is_none() {
            event.expires = self.config.retention(&event.source).map(|kept| self.now() + kept);
        }
    }
}
