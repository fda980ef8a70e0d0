//! Opens connections, and lays out a new database.

use std::{
    ops::RangeInclusive,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, Result, config::DbConfig};

const SCHEMA_VERSION: i32 = 1;

const PAGE_BYTES: u64 = 4_096;
/// The write-ahead log's length. With a long log, a page that many commits touch is copied to the
/// database only once.
const LOG_PAGES: RangeInclusive<u64> = 100..=12_000;
/// The log takes one part in this many of the free space, so that a small disk holds mostly events.
const LOG_SHARE: u64 = 10;

/// How often to retry a locked database. SQLite's own handler backs off, and would miss the short
/// gaps between another process's commits.
const BUSY_POLL: Duration = Duration::from_millis(1);
const BUSY_POLLS: i32 = 15_000;

pub fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(|polls| {
        thread::sleep(BUSY_POLL);
        polls < BUSY_POLLS
    }))?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;")?;
    // Otherwise SQLite plans a statement afresh whenever a bound value changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// The writer's connection; `None`, with nothing changed, if the schema is newer than ours.
pub fn connect_writer(path: &Path, free_bytes: u64) -> Result<Option<Connection>> {
    let connection = connect(path)?;
    let version: i32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > SCHEMA_VERSION {
        return Ok(None);
    }
    let log_pages =
        (free_bytes / LOG_SHARE / PAGE_BYTES).clamp(*LOG_PAGES.start(), *LOG_PAGES.end());
    // SQLite truncates a log that has grown well beyond its usual length.
    let log_bytes = log_pages * PAGE_BYTES * 4 / 3;
    // The cache is small because a commit that has split a page walks through all of it.
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         PRAGMA wal_autocheckpoint = {log_pages};
         PRAGMA journal_size_limit = {log_bytes};
         PRAGMA cache_size = -8192;"
    ))?;
    if version == 0 {
        let schema = include_str!("schema.sql");
        let create = format!("BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;");
        connection.execute_batch(&create)?;
    }
    Ok(Some(connection))
}

/// Moves the whole write-ahead log into the database; false if another connection blocked that.
pub fn empty_log(connection: &Connection) -> Result<bool> {
    let is_busy: bool =
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    Ok(!is_busy)
}

/// Rewrites the database from its live rows and empties the log; false if other connections kept
/// the log busy.
///
/// `secure_delete` would not do: SQLite leaves copies of rows behind when it rebalances pages.
pub fn scrub(path: &Path) -> Result<bool> {
    let connection = connect(path)?;
    connection.execute_batch("VACUUM")?;
    // While another process runs a checkpoint, SQLite fails at once and skips the busy handler.
    let deadline = Instant::now() + Duration::from_secs(60);
    while !empty_log(&connection)? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        thread::sleep(BUSY_POLL);
    }
    Ok(true)
}
