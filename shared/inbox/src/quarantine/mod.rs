//! Refused requests, kept apart and sealed until the operator has corrected the keys.
//!
//! Each request is an object. One record for each source lists them, which bounds their number and
//! size exactly. The receiver parses none of them.

mod erasure;
mod request;

use std::time::Duration;

use bytes::Bytes;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

pub use self::request::RefusedRequest;
use crate::{
    Fault, Ledger, Time,
    keys::{KeyRing, SEALING, seal},
    ports::Key,
    record::RecordKind,
};

/// The most requests that one source's quarantine holds.
pub const MAX_REQUESTS: usize = 1_000;
/// The most bytes that they take together.
pub const MAX_BYTES: usize = 64 * 1024 * 1024;

/// A request's object is written just after its entry. After this time, a missing object will never come.
pub(crate) const SETTLED: Duration = Duration::from_secs(5 * 60);

/// One kept request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u64, Time, usize)", into = "(u64, Time, usize)")]
pub struct Entry {
    id: u64,
    /// When the request was refused.
    pub arrived: Time,
    size: usize,
}

impl Entry {
    pub(crate) fn id(&self) -> u64 {
        self.id
    }
}

// A thousand entries share one record, so they are stored without their fields' names.
impl From<(u64, Time, usize)> for Entry {
    fn from((id, arrived, size): (u64, Time, usize)) -> Self {
        Self { id, arrived, size }
    }
}

impl From<Entry> for (u64, Time, usize) {
    fn from(Entry { id, arrived, size }: Entry) -> Self {
        (id, arrived, size)
    }
}

/// What an entry's object turned out to be.
pub enum Opened {
    /// The request as it came.
    Request(Box<RefusedRequest>),
    /// No sealing key in the vault opens it.
    Sealed,
    /// The receiver ended before it had written the object, or is writing it now.
    Missing,
}

/// One source's quarantine.
#[derive(Clone, Copy)]
pub struct Quarantine<'a> {
    ledger: &'a Ledger,
    source: &'a str,
}

impl<'a> Quarantine<'a> {
    /// The quarantine of a source. Nothing is read yet.
    pub fn of(ledger: &'a Ledger, source: &'a str) -> Self {
        Self { ledger, source }
    }

    /// The requests that it holds, oldest first.
    pub async fn entries(&self) -> Result<Vec<Entry>, Fault> {
        Ok(self.ledger.read(self.key()).await?.value.unwrap_or_default())
    }

    /// Keeps a request if there is room for it. Returns whether it was kept.
    pub(crate) async fn keep(
        &self,
        request: &RefusedRequest,
        key: &SecretString,
    ) -> Result<bool, Fault> {
        let plain = request.encode();
        let entry = Entry { id: self.ledger.random(), arrived: request.arrived, size: plain.len() };
        let reserve = |entries: &mut Vec<Entry>| {
            let bytes: usize =
                entries.iter().map(|entry| entry.size).fold(entry.size, usize::saturating_add);
            if entries.len() < MAX_REQUESTS && bytes <= MAX_BYTES && !entries.contains(&entry) {
                entries.push(entry);
            }
            entries.contains(&entry)
        };
        if !self.ledger.change(self.key(), reserve).await?.0 {
            return Ok(false);
        }
        let name = self.object(&entry);
        let sealed = seal::bytes(plain, &name, key, &**self.ledger.host());
        self.ledger.put_object(&name, sealed.into()).await?;
        Ok(true)
    }

    /// Reads a request. A retired sealing key still opens what it has sealed.
    pub async fn open(&self, entry: &Entry, ring: &KeyRing) -> Result<Opened, Fault> {
        let name = self.object(entry);
        let Some(sealed) = self.ledger.get_object(&name).await? else { return Ok(Opened::Missing) };
        let keys = ring.get(SEALING).into_iter().flat_map(|set| &set.keys).map(|it| it.key.clone());
        let plain = seal::open_bytes(&sealed, &name, &Vec::from_iter(keys)).map(Bytes::from);
        let request = plain.and_then(|plain| RefusedRequest::decode(&plain, entry.arrived));
        Ok(request.map_or(Opened::Sealed, |request| Opened::Request(request.into())))
    }

    /// Removes requests. Objects are deleted before their entries, so an interruption leaves no unlisted object.
    pub async fn remove(&self, gone: &[Entry]) -> Result<(), Fault> {
        for chunk in gone.chunks(32) {
            let names = Vec::from_iter(chunk.iter().map(|entry| self.object(entry)));
            let deletions = names.iter().map(|name| self.ledger.delete_object(name));
            futures_util::future::try_join_all(deletions).await?;
            let forget = |entries: &mut Vec<Entry>| entries.retain(|entry| !chunk.contains(entry));
            self.ledger.change(self.key(), forget).await?;
        }
        Ok(())
    }

    /// Removes the requests that are older than the source's `quarantine`. Returns whether none is left.
    pub async fn remove_expired(&self) -> Result<bool, Fault> {
        let kept = self.ledger.config.sources.get(self.source).and_then(|source| source.quarantine);
        let (entries, now) = (self.entries().await?, self.ledger.now());
        let is_expired = |entry: &&Entry| now.since(entry.arrived) >= kept.unwrap_or(SETTLED);
        let expired = Vec::from_iter(entries.iter().filter(is_expired).copied());
        self.remove(&expired).await?;
        Ok(expired.len() == entries.len())
    }

    fn key(&self) -> Key {
        self.ledger.keyed(RecordKind::Quarantine, &[self.source])
    }

    /// This name does not parse as an event's [object](crate::ObjectName), so the sweeper's purge skips it.
    fn object(&self, entry: &Entry) -> String {
        format!("quarantine.{}.{:016x}", self.source, entry.id)
    }
}
