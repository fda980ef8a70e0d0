use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU8,
    ops::Bound,
    sync::Mutex,
};

use async_trait::async_trait;
use jiff::Timestamp;
use pokea_inbox::ports::{
    Entry, Expect, Index, Item, Key, MAX_WRITES, Order, Page, Position, Query, Store, Unavailable,
    Write, WriteError,
};

use super::lock;

/// A [`Store`] in ordered maps. It panics at a write that DynamoDB would refuse as malformed.
#[derive(Default)]
pub struct MemoryStore(Mutex<Tables>);

/// Tags, by partition and position.
type Partitions = BTreeMap<String, BTreeMap<Position, String>>;

#[derive(Default)]
struct Tables {
    items: BTreeMap<Key, Item>,
    open: Partitions,
    log: Partitions,
}

impl MemoryStore {
    /// Every item, in the order of their keys.
    pub fn items(&self) -> Vec<Item> {
        lock(&self.0).items.values().cloned().collect()
    }

    /// Stores an item unconditionally, as damage or a newer version would.
    pub fn plant(&self, item: Item) {
        lock(&self.0).put(item);
    }

    /// Removes what has expired by `now`, and says how many items that was.
    pub fn remove_expired(&self, now: Timestamp) -> usize {
        let mut tables = lock(&self.0);
        let expired = |item: &&Item| item.expires.is_some_and(|at| at < now.as_second());
        let keys: Vec<_> =
            tables.items.values().filter(expired).map(|item| item.key.clone()).collect();
        keys.iter().for_each(|key| tables.remove(key));
        keys.len()
    }
}

impl Tables {
    fn put(&mut self, item: Item) {
        self.remove(&item.key);
        for (index, place) in [(&mut self.open, &item.open), (&mut self.log, &item.log)] {
            if let Some(place) = place {
                assert!(place.at >= 0, "{} has a negative time", item.key);
                let position = Position { at: place.at, key: item.key.clone() };
                index
                    .entry(place.partition.clone())
                    .or_default()
                    .insert(position, item.tag.clone());
            }
        }
        self.items.insert(item.key.clone(), item);
    }

    fn remove(&mut self, key: &Key) {
        let Some(item) = self.items.remove(key) else { return };
        for (index, place) in [(&mut self.open, item.open), (&mut self.log, item.log)] {
            if let Some(place) = place
                && let Some(partition) = index.get_mut(&place.partition)
            {
                partition.remove(&Position { at: place.at, key: key.clone() });
            }
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn shards(&self) -> NonZeroU8 {
        // As on DynamoDB.
        NonZeroU8::new(16).expect("it is not zero")
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        Ok(lock(&self.0).items.get(key).cloned())
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        assert_well_formed(&writes);
        let mut tables = lock(&self.0);
        for (index, write) in writes.iter().enumerate() {
            let found = tables.items.get(write.key());
            if write.expect() != Expect::from(found.map(|item| item.revision)) {
                return Err(WriteError::Conflict { index, found: found.cloned().map(Box::new) });
            }
        }
        for write in writes {
            match write {
                Write::Put(item, _) => tables.put(*item),
                Write::Delete(key, _) => tables.remove(&key),
                Write::Check(..) => {}
            }
        }
        Ok(())
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        let tables = lock(&self.0);
        let keys = tables.items.range(Key::new(group, "")..).map(|(key, _)| key.clone());
        Ok(keys.take_while(|key| key.group == group).collect())
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        assert!(query.limit > 0, "a query asks for at least one entry");
        let tables = lock(&self.0);
        let index = match query.index {
            Index::Open => &tables.open,
            Index::Log => &tables.log,
        };
        let Some(partition) = index.get(&query.partition) else { return Ok(Page::default()) };
        let after = query.after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let first = Position { at: *query.within.start(), key: Key::new("", "") };
        let beyond: Box<dyn Iterator<Item = _>> = match query.order {
            Order::OldestFirst if query.after.as_ref() < Some(&first) => {
                Box::new(partition.range(&first..))
            }
            Order::OldestFirst => Box::new(partition.range((after, Bound::Unbounded))),
            Order::NewestFirst => Box::new(partition.range((Bound::Unbounded, after)).rev()),
        };
        let entries: Vec<_> = beyond
            .skip_while(|(position, _)| !query.within.contains(&position.at))
            .take_while(|(position, _)| query.within.contains(&position.at))
            .filter(|(_, tag)| tag.starts_with(&query.tag_prefix))
            .take(query.limit)
            .map(|(position, tag)| Entry { position: position.clone(), tag: tag.clone() })
            .collect();
        let next = entries.get(query.limit - 1).map(|last| last.position.clone());
        Ok(Page { entries, next })
    }
}

fn assert_well_formed(writes: &[Write]) {
    assert!(writes.len() <= MAX_WRITES, "{} writes at once", writes.len());
    assert!(!matches!(writes, [] | [Write::Check(..)]), "a write that changes nothing");
    let mut keys = BTreeSet::new();
    for key in writes.iter().map(Write::key) {
        assert_eq!(key.to_string().parse().as_ref(), Ok(key), "a malformed key");
        assert!(keys.insert(key), "{key} is written twice");
    }
}
