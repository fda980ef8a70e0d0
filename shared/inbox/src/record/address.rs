//! The keys of records in the store and in its indexes.

use std::{fmt, num::NonZeroU8};

use super::State;
use crate::{
    Time, digest,
    ports::{IndexKey, Key},
    text::bounded,
};

/// The member part of the key of an id's first event, and the start of a later event's.
const FIRST: &str = "e";
pub(crate) const LATER_PREFIX: &str = "v.";

/// The lengths, in hex digits, of a scope and of a content hash.
pub(crate) const SCOPE_DIGITS: usize = 16;
const HASH_DIGITS: usize = 64;

/// The longest event id that is kept whole.
pub(super) const MAX_ID: usize = 256;

/// The key of the first event with this id.
pub fn event_key(environment: &str, source: &str, id: &str) -> Key {
    first_key(digest(&[environment, source, &bounded(id, MAX_ID)]))
}

pub(crate) fn first_key(group: impl Into<String>) -> Key {
    Key::new(group, FIRST)
}

/// The key of a later event with the same id. `name` is its scope if that is not the first event's,
/// followed by its content hash if it is a variant.
pub(crate) fn later_key(group: &str, name: &str) -> Key {
    Key::new(group, format!("{LATER_PREFIX}{name}"))
}

/// The scope in a key; empty for an id's first event and the variants of that event.
pub fn scope_in(key: &Key) -> &str {
    let name = key.member.strip_prefix(LATER_PREFIX).unwrap_or_default();
    name.get(..name.len() % HASH_DIGITS).unwrap_or_default()
}

/// Whether the key is a variant's.
pub fn is_variant(key: &Key) -> bool {
    key.member.strip_prefix(LATER_PREFIX).is_some_and(|name| name.len() != SCOPE_DIGITS)
}

/// Whether the key is an event's, and not a delivery's.
pub fn is_event(key: &Key) -> bool {
    key.member == FIRST || key.member.starts_with(LATER_PREFIX)
}

/// The key of a delivery that has a record of its own. It carries the event's arrival, so the age
/// of a backlog can be read off the index alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryKey {
    /// The key of the delivery's event.
    pub event: Key,
    /// When that event arrived.
    pub received: Time,
    /// The destination's name.
    pub destination: String,
}

impl DeliveryKey {
    /// Takes a key apart; `None` if it is an event's.
    pub fn parse(key: &Key) -> Option<Self> {
        let (received, rest) = key.member.strip_prefix("d.")?.split_once('.')?;
        let (destination, member) = rest.split_once('.')?;
        Some(Self {
            event: Key::new(&key.group, member),
            received: Time(received.parse().ok()?),
            destination: destination.to_owned(),
        })
    }

    /// The key in the store.
    pub fn key(&self) -> Key {
        let Self { event, received, destination } = self;
        Key::new(&event.group, format!("d.{}.{destination}.{}", received.0, event.member))
    }
}

/// A part of the open index. Open work is sorted by its due time, and all else by its arrival.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Events whose first attempts have not ended.
    New,
    /// Deliveries that wait for this destination.
    Destination(String),
    /// Deliveries that have run out of attempts.
    Dead,
    /// Events that wait for a person.
    Held,
    /// Events that no route takes.
    Unrouted,
    /// Events that a newer one has replaced everywhere.
    Superseded,
    /// Events with work that an operator has dismissed.
    Dismissed,
    /// Events whose content has been removed. An unfinished erasure has the time zero.
    Erased,
    /// Large bodies, each at the time when the sweeper must check whether its event still exists.
    Purge,
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Destination(name) => return write!(f, "to:{name}"),
            Self::New => "new",
            Self::Dead => "dead",
            Self::Held => "held",
            Self::Unrouted => "unrouted",
            Self::Superseded => "superseded",
            Self::Dismissed => "dismissed",
            Self::Erased => "erased",
            Self::Purge => "purge",
        })
    }
}

/// The log of a destination's deliveries that are in this state and have records of their own.
/// No source has a colon in its name.
pub(crate) fn delivery_log(state: State, destination: &str) -> String {
    format!("{state}:{destination}")
}

/// A record's index key in a lane, or in a source's log.
pub(crate) fn place(name: impl fmt::Display, shards: NonZeroU8, key: &Key, at: Time) -> IndexKey {
    // A group ends in a digest, whose last byte spreads evenly.
    let last = key.group.get(key.group.len().saturating_sub(2)..).unwrap_or_default();
    let shard = u8::from_str_radix(last, 16).unwrap_or_default() % shards;
    IndexKey { partition: partition(name, shard), at: at.0.max(0) }
}

/// One shard of a lane, or of a log.
pub(crate) fn partition(name: impl fmt::Display, shard: u8) -> String {
    format!("{name}#{shard}")
}
