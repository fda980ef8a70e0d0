//! A versioned key-value store with two sparse indexes.

use std::{collections::BTreeSet, fmt, num::NonZeroU8, ops::RangeInclusive, str::FromStr};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Unavailable;

/// The most writes that one [`Store::write`] takes.
pub const MAX_WRITES: usize = 100;

/// Where Pokea's records live.
#[async_trait]
pub trait Store: Send + Sync {
    /// How many index partitions a lane, or a source's log, needs to take this store's traffic.
    /// For stored data it may be raised, never lowered.
    fn shards(&self) -> NonZeroU8;

    /// Reads an item, seeing every write that has succeeded. An expired item stays until the store
    /// removes it, which can be much later.
    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable>;

    /// Those of the keys that have an item. It may miss a write of the last second.
    async fn existing(&self, keys: &[Key]) -> Result<BTreeSet<Key>, Unavailable> {
        let mut found = BTreeSet::new();
        for key in keys {
            found.extend(self.get(key).await?.map(|item| item.key));
        }
        Ok(found)
    }

    /// Applies all the writes durably, or none. Each names a different key.
    ///
    /// An adapter that retries may report a conflict with its own first try. Callers recognise that
    /// case by the revision.
    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError>;

    /// Replaces the item of revision `old` but keeps its body, which it returns. The body of
    /// `item` is ignored. A store that can do this in one call saves the caller a read.
    async fn replace_record(&self, item: Item, old: Revision) -> Result<Bytes, WriteError> {
        let body = match self.get(&item.key).await? {
            Some(found) if found.revision == old => found.body,
            found => return Err(WriteError::Conflict { index: 0, found: found.map(Box::new) }),
        };
        let item = Box::new(Item { body: body.clone(), ..item });
        self.write(vec![Write::Put(item, Expect::Revision(old))]).await?;
        Ok(body)
    }

    /// The keys in `group`, in order, as fresh as [`Self::get`].
    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable>;

    /// Reads one partition of an index, which may lag behind the items.
    async fn query(&self, query: &Query) -> Result<Page, Unavailable>;
}

/// An item's address. Both parts are short printable ASCII, never empty, without `/` or spaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key {
    /// Shared by an event, its variants and their deliveries.
    pub group: String,
    /// Unique within the group.
    pub member: String,
}

impl Key {
    /// Joins the two parts.
    pub fn new(group: impl Into<String>, member: impl Into<String>) -> Self {
        Self { group: group.into(), member: member.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.group, self.member)
    }
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fits = |part: &str| {
            (1..=256).contains(&part.len())
                && part.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/')
        };
        match text.split_once('/') {
            Some((group, member)) if fits(group) && fits(member) => Ok(Self::new(group, member)),
            _ => Err("not a record's key"),
        }
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Identifies one write of an item. The writer draws it at random, so no revision is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(pub u64);

/// One stored record.
#[derive(Clone, PartialEq, Eq)]
pub struct Item {
    /// Its address.
    pub key: Key,
    /// The revision of its last write.
    pub revision: Revision,
    /// The version of the format of `data` and `body`.
    pub format: u32,
    /// The record, as JSON.
    pub data: String,
    /// An event's bytes. May be empty.
    pub body: Bytes,
    /// Its place in [`Index::Open`].
    pub open: Option<IndexKey>,
    /// Its place in [`Index::Log`].
    pub log: Option<IndexKey>,
    /// Copied into both indexes, where a query can filter on it. May be empty.
    pub tag: String,
    /// Unix seconds after which the store may remove the item.
    pub expires: Option<i64>,
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("key", &self.key)
            .field("revision", &self.revision)
            .finish_non_exhaustive()
    }
}

/// An item's position in an index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexKey {
    /// The partition, which a query must name.
    pub partition: String,
    /// Unix milliseconds, never negative.
    pub at: i64,
}

/// What a write requires of the stored item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// There is no item.
    Absent,
    /// The item has this revision.
    Revision(Revision),
}

impl From<Option<Revision>> for Expect {
    fn from(revision: Option<Revision>) -> Self {
        revision.map_or(Self::Absent, Self::Revision)
    }
}

/// One conditional change.
#[derive(Clone, Debug)]
pub enum Write {
    /// Stores the whole item.
    Put(Box<Item>, Expect),
    /// Removes the item.
    Delete(Key, Revision),
    /// Changes nothing. Only ever sent beside another write.
    Check(Key, Expect),
}

impl Write {
    /// The item that it is about.
    pub fn key(&self) -> &Key {
        match self {
            Self::Put(item, _) => &item.key,
            Self::Delete(key, _) | Self::Check(key, _) => key,
        }
    }

    /// Its condition.
    pub fn expect(&self) -> Expect {
        match self {
            Self::Put(_, expect) | Self::Check(_, expect) => *expect,
            Self::Delete(_, revision) => Expect::Revision(*revision),
        }
    }
}

/// Why a write is not known to have happened.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// A condition did not hold, so nothing was written.
    #[error("write {index} met another item than it expected")]
    Conflict {
        /// The first write whose condition failed.
        index: usize,
        /// The item that is there instead, if there is one.
        found: Option<Box<Item>>,
    },
    /// It may or may not have been written.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// The two indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// Work that is due, and events that an operator should see, such as dead or held ones.
    Open,
    /// Every event, and each delivery that has an item of its own, by the event's arrival. It also
    /// lists the callbacks.
    Log,
}

/// The direction of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Ascending positions.
    OldestFirst,
    /// Descending positions.
    NewestFirst,
}

/// An index's sort order: time, then group, then member, bytewise.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// Unix milliseconds.
    pub at: i64,
    /// The item.
    pub key: Key,
}

/// A read of one index partition.
#[derive(Clone, Debug)]
pub struct Query {
    /// The index to read.
    pub index: Index,
    /// The partition to read.
    pub partition: String,
    /// Only entries with a time in this range, which may be empty.
    pub within: RangeInclusive<i64>,
    /// Only entries beyond this one in the query's order. It need not exist, nor lie in `within`.
    pub after: Option<Position>,
    /// Only entries whose tag has this prefix.
    pub tag_prefix: String,
    /// A hint: the store may leave out entries whose tag does not match this pattern of `*` and `?`.
    pub tag_pattern: Option<String>,
    /// The direction to read in.
    pub order: Order,
    /// The most entries to return; at least one.
    pub limit: usize,
}

/// What an index knows of an item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its time and key.
    pub position: Position,
    /// Its tag.
    pub tag: String,
}

/// Part of a query's answer. It can be short, even empty, with more to come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The entries, in the query's order.
    pub entries: Vec<Entry>,
    /// How far the store has looked, unless it has reached the end.
    pub next: Option<Position>,
}
