//! [`Store`] and [`Objects`] in one SQLite database, which several processes may share.

mod connect;
mod files;
mod items;
mod query;
mod readers;
mod writer;

use std::{
    num::NonZeroU8,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use pokea_inbox::ports::{
    Item, Key, Objects, Page, Query, Revision, Store, Unavailable, Write, WriteError,
};
use rusqlite::{OptionalExtension, params};

use self::{
    files::OpenFiles,
    readers::Readers,
    writer::{Priority, Writer},
};
use crate::Error;

const READERS: usize = 2;

/// Small, so that removing expired items does not delay senders' writes in the same commit.
const EXPIRED_PER_COMMIT: u32 = 200;

#[derive(Clone)]
pub struct Sqlite {
    path: Arc<PathBuf>,
    files: OpenFiles,
    writer: Writer,
    readers: Readers,
    priority: Priority,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::open_with(path, fs4::available_space(path).map_err(Error::at(path))?)
    }

    fn open_with(path: &Path, free_bytes: u64) -> Result<Self, Error> {
        let failed = |source| Error::Database { path: path.to_owned(), source };
        let writing = connect::connect_writer(path, free_bytes).map_err(failed)?;
        let writing = writing.ok_or_else(|| Error::Newer(path.to_owned()))?;
        let reading: Result<_, _> = (0..READERS).map(|_| connect::connect(path)).collect();
        let reading = reading.map_err(failed)?;
        // SQLite puts its log beside the file that a symbolic link leads to.
        let files = path.canonicalize().and_then(|path| OpenFiles::of(&path));
        let files = files.map_err(Error::at(path))?;
        Ok(Self {
            path: Arc::new(path.to_owned()),
            writer: Writer::spawn(writing, files.clone()).map_err(Error::at(path))?,
            readers: Readers::spawn(reading).map_err(Error::at(path))?,
            files,
            priority: Priority::Routine,
        })
    }

    /// The same database, for writes that a sender is waiting on. These go ahead of other writes.
    pub fn urgent(&self) -> Self {
        Self { priority: Priority::Urgent, ..self.clone() }
    }

    /// Fails if a file of the database is no longer where it was opened.
    pub fn check_files(&self) -> Result<(), Unavailable> {
        self.files.check()
    }

    /// Moves the write-ahead log into the database's main file, unless another program is using it.
    pub async fn empty_log(&self) -> Result<(), Unavailable> {
        self.readers.read(connect::empty_log).await.map(drop)
    }

    pub async fn is_sound(&self) -> Result<bool, Unavailable> {
        let check = |db: &rusqlite::Connection| {
            db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))
        };
        Ok(self.readers.read(check).await? == "ok")
    }

    pub async fn remove_expired(&self, now: Timestamp) -> Result<(), Unavailable> {
        let some = move |db: &_| items::remove_expired(db, now.as_second(), EXPIRED_PER_COMMIT);
        while self.writer.commit(self.priority, some).await? > 0 {}
        Ok(())
    }

    pub async fn scrub(&self) -> Result<(), Unavailable> {
        let path = self.path.clone();
        let scrubbed = tokio::task::spawn_blocking(move || connect::scrub(&path)).await;
        match scrubbed.map_err(stopped)?.map_err(unavailable)? {
            true => Ok(()),
            false => Err(Unavailable::new("store", "another program keeps the database busy")),
        }
    }
}

#[async_trait]
impl Store for Sqlite {
    fn shards(&self) -> NonZeroU8 {
        // More shards would only spread each commit over more pages.
        NonZeroU8::MIN
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, Unavailable> {
        let key = key.clone();
        self.readers.read(move |db| items::get(db, &key)).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        self.writer.commit(self.priority, move |db| items::write(db, &writes)).await?
    }

    async fn replace_record(&self, item: Item, old: Revision) -> Result<Bytes, WriteError> {
        self.writer.commit(self.priority, move |db| items::replace_record(db, item, old)).await?
    }

    async fn members(&self, group: &str) -> Result<Vec<Key>, Unavailable> {
        let group = group.to_owned();
        self.readers.read(move |db| items::members(db, &group)).await
    }

    async fn query(&self, query: &Query) -> Result<Page, Unavailable> {
        let query = query.clone();
        self.readers.read(move |db| query::query(db, &query)).await
    }
}

#[async_trait]
impl Objects for Sqlite {
    async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Unavailable> {
        const PUT: &str = "INSERT OR REPLACE INTO objects VALUES (?, ?)";
        let name = name.to_owned();
        let put = self.writer.commit(self.priority, move |db| {
            db.prepare_cached(PUT)?.execute(params![name, &bytes[..]]).map(drop)
        });
        put.await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>, Unavailable> {
        const GET: &str = "SELECT bytes FROM objects WHERE name = ?";
        let name = name.to_owned();
        let get = self.readers.read(move |db| {
            db.prepare_cached(GET)?.query_row([name], |row| row.get::<_, Vec<u8>>(0)).optional()
        });
        Ok(get.await?.map(Bytes::from))
    }

    async fn delete(&self, name: &str) -> Result<(), Unavailable> {
        const DELETE: &str = "DELETE FROM objects WHERE name = ?";
        let name = name.to_owned();
        let delete = self
            .writer
            .commit(self.priority, move |db| db.prepare_cached(DELETE)?.execute([name]).map(drop));
        delete.await
    }

    async fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, Unavailable> {
        const LIST: &str = "SELECT name FROM objects WHERE name > ? ORDER BY name";
        let after = after.to_owned();
        let list = self.readers.read(move |db| {
            db.prepare_cached(LIST)?.query_map([after], |row| row.get(0))?.take(limit).collect()
        });
        list.await
    }
}

/// Keeps only SQLite's error code, since an error message could quote a row.
fn unavailable(error: rusqlite::Error) -> Unavailable {
    let cause = error.sqlite_error().map_or_else(|| "a damaged row".into(), ToString::to_string);
    Unavailable::new("store", cause)
}

fn stopped<E>(_: E) -> Unavailable {
    Unavailable::new("store", "its thread has stopped")
}

#[cfg(test)]
mod tests {
    use pokea_testkit::contract::{create, item};

    use super::*;

    const SMALL_DISK: u64 = 20_000_000;

    #[tokio::test]
    async fn the_log_leaves_most_of_a_small_disk_to_events() {
        let folder = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open_with(&folder.path().join("inbox.db"), SMALL_DISK).unwrap();
        for batch in 0..40 {
            let event = |number| Item {
                body: vec![7; 1_000].into(),
                ..item(&format!("{number}.{batch}"), "e")
            };
            sqlite.write((0..100).map(|number| create(&event(number))).collect()).await.unwrap();
        }
        let log = std::fs::metadata(folder.path().join("inbox.db-wal")).unwrap().len();
        assert!(log < SMALL_DISK / 5, "the log has {log} bytes");
    }

    #[tokio::test]
    async fn a_full_database_is_unavailable_until_there_is_room() {
        let folder = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open_with(&folder.path().join("inbox.db"), SMALL_DISK).unwrap();
        let limit_pages = |pages: u32| {
            let limit =
                move |db: &rusqlite::Connection| db.pragma_update(None, "max_page_count", pages);
            sqlite.writer.commit(Priority::Routine, limit)
        };
        let (small, large) = (item("a", "small"), item("a", "large"));
        let large = Item { body: vec![7; 100_000].into(), ..large };
        let both = || vec![create(&small), create(&large)];

        limit_pages(1).await.unwrap();
        let Err(WriteError::Unavailable(error)) = sqlite.write(both()).await else {
            panic!("the write should not fit");
        };
        assert!(error.cause.contains("full"), "{error}");
        assert_eq!(sqlite.members("a").await.unwrap(), []);

        limit_pages(1_000).await.unwrap();
        sqlite.write(both()).await.unwrap();
        assert_eq!(Store::get(&sqlite, &large.key).await.unwrap(), Some(large));
    }
}
