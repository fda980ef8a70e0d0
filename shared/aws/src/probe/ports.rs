//! The stack's ports, narrowed to one run of the probes.

use std::{
    io::{self, Write as _},
    num::NonZeroU8,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bytes::Bytes;
use pokea_inbox::{
    Telemetry,
    ports::{
        Item, Key, Objects, Observer, Page, Query, Revision, Store, Unavailable, Vault, Write,
        WriteError,
    },
};
use secrecy::SecretString;

use crate::{Bucket, Table};

/// Joins the two parts of a key, inside the run's group.
const JOINT: char = '|';

/// Keeps all of a run's items in one group, so that one query finds them, and in index partitions
/// of their own, which neither the sweeper nor an operator reads.
pub(super) struct RunStore {
    pub table: Table,
    group: String,
    expires: i64,
    writes: Mutex<Vec<Duration>>,
}

impl RunStore {
    pub fn new(table: Table, group: String, expires: i64) -> Self {
        Self { table, group, expires, writes: Mutex::default() }
    }

    pub fn writes(&self) -> Vec<Duration> {
        self.timings().clone()
    }

    /// Returns how many items it found.
    pub async fn remove_all(&self) -> Result<usize, Unavailable> {
        let keys = self.table.members(&self.group).await?;
        for key in &keys {
            self.remove(key).await?;
        }
        Ok(keys.len())
    }

    /// Removes an item, unless it changes between the read and the write.
    pub async fn remove(&self, key: &Key) -> Result<(), Unavailable> {
        let Some(item) = self.table.get(key).await? else { return Ok(()) };
        match self.table.write(vec![Write::Delete(item.key, item.revision)]).await {
            Ok(()) | Err(WriteError::Conflict { .. }) => Ok(()),
            Err(WriteError::Unavailable(error)) => Err(error),
        }
    }

    fn timings(&self) -> MutexGuard<'_, Vec<Duration>> {
        self.writes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stored_key(&self, key: &Key) -> Key {
        Key::new(&self.group, format!("{}{JOINT}{}", key.group, key.member))
    }

    fn stored_item(&self, mut item: Item) -> Item {
        for index in [&mut item.open, &mut item.log].into_iter().flatten() {
            index.partition.insert_str(0, &self.group);
        }
        Item { key: self.stored_key(&item.key), expires: Some(self.expires), ..item }
    }

    fn own_item(&self, mut item: Item) -> Item {
        for index in [&mut item.open, &mut item.log].into_iter().flatten() {
            index.partition = index.partition.replacen(&self.group, "", 1);
        }
        Item { key: own_key(&item.key), ..item }
    }

    fn own_error(&self, mut error: WriteError) -> WriteError {
        if let WriteError::Conflict { found, .. } = &mut error {
            *found = found.take().map(|item| Box::new(self.own_item(*item)));
        }
        error
    }
}

fn own_key(stored: &Key) -> Key {
    let (group, member) = stored.member.split_once(JOINT).unwrap_or_default();
    Key::new(group, member)
}

#[async_trait]
impl Store for RunStore {
    fn shards(&self) -> NonZeroU8 {
        NonZeroU8::MIN
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        Ok(self.table.get(&self.stored_key(key)).await?.map(|item| self.own_item(item)))
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        let stored = writes.into_iter().map(|write| match write {
            Write::Put(item, expect) => Write::Put(Box::new(self.stored_item(*item)), expect),
            Write::Delete(key, revision) => Write::Delete(self.stored_key(&key), revision),
            Write::Check(key, expect) => Write::Check(self.stored_key(&key), expect),
        });
        let (stored, start) = (stored.collect(), Instant::now());
        let result = self.table.write(stored).await;
        self.timings().push(start.elapsed());
        result.map_err(|error| self.own_error(error))
    }

    async fn replace_record(&self, item: Item, old: Revision) -> Result<Bytes, WriteError> {
        self.table
            .replace_record(self.stored_item(item), old)
            .await
            .map_err(|error| self.own_error(error))
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        let keys = self.table.members(&self.group).await?;
        Ok(keys.iter().map(own_key).filter(|key| key.group == group).collect())
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        let mut query = query.clone();
        query.partition.insert_str(0, &self.group);
        if let Some(after) = &mut query.after {
            after.key = self.stored_key(&after.key);
        }
        let mut page = self.table.query(&query).await?;
        for position in page.entries.iter_mut().map(|it| &mut it.position).chain(&mut page.next) {
            position.key = own_key(&position.key);
        }
        Ok(page)
    }
}

/// A folder of the bucket. The template expires what an interrupted run leaves there.
pub(super) struct RunObjects {
    bucket: Bucket,
    folder: String,
}

impl RunObjects {
    pub fn new(bucket: Bucket, id: &str) -> Self {
        // A dot sorts before the names of bodies, so the sweeper's cursor never skips any of those.
        Self { bucket, folder: format!(".probe/{id}/") }
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }
}

#[async_trait]
impl Objects for RunObjects {
    async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Unavailable> {
        self.bucket.put(&self.path(name), bytes).await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Unavailable> {
        self.bucket.get(&self.path(name)).await
    }

    async fn delete(&self, name: &str) -> Result<(), Unavailable> {
        self.bucket.delete(&self.path(name)).await
    }

    async fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, Unavailable> {
        let names = self.bucket.list(&self.path(after), limit).await?;
        Ok(names.iter().map_while(|name| name.strip_prefix(&self.folder)).map(Into::into).collect())
    }
}

pub(super) struct FixedVault(pub SecretString);

#[async_trait]
impl Vault for FixedVault {
    async fn read(&self) -> Result<Option<SecretString>, Unavailable> {
        Ok(Some(self.0.clone()))
    }

    async fn write(&self, _: SecretString) -> Result<(), Unavailable> {
        Err(Unavailable::new("probe", "a run's key cannot change"))
    }
}

/// Logs faults, for whoever asks why a probe failed, and counts nothing.
pub(super) struct FaultLog;

impl Observer for FaultLog {
    fn observe(&self, telemetry: Telemetry<'_>) {
        if let Telemetry::Fault { during, cause } = telemetry {
            log_fault(during, cause);
        }
    }
}

/// Logs a probe's fault. The line is not a metric, so it raises no alarm.
pub fn log_fault(during: &str, cause: &str) {
    let line =
        serde_json::json!({ "level": "WARN", "ProbeFault": 1, "during": during, "cause": cause });
    let _ = writeln!(io::stdout(), "{line}");
}
