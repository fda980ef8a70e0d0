//! Opens connections, and lays out a new database.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, Result, config::DbConfig};

const SCHEMA_VERSION: i32 = 1;

/// Another process may commit back to back. SQLite's own handler backs off, and would miss the gaps.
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
pub fn connect_writer(path: &Path) -> Result<Option<Connection>> {
    let connection = connect(path)?;
    let version: i32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > SCHEMA_VERSION {
        return Ok(None);
    }
    // With a long log, a page that many commits touch is copied to the database only once. The
    // cache is small because a commit that has split a page walks through all of it.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA wal_autocheckpoint = 12000;
         PRAGMA journal_size_limit = 67108864;
         PRAGMA cache_size = -8192;",
    )?;
    if version == 0 {
        let schema = include_str!("schema.sql");
        let create = format!("BEGIN; {schema} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;");
        connection.execute_batch(&create)?;
    }
    Ok(Some(connection))
}

/// Rewrites the database from its live rows and empties the log; false if others kept it busy.
///
/// `secure_delete` would not do: SQLite leaves copies of rows behind when it rebalances pages.
pub fn scrub(path: &Path) -> Result<bool> {
    let connection = connect(path)?;
    connection.execute_batch("VACUUM")?;
    // A checkpoint that meets another process's gives up at once, without the busy handler.
    let deadline = Instant::now() + Duration::from_secs(60);
    while connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        if Instant::now() > deadline {
            return Ok(false);
        }
        thread::sleep(BUSY_POLL);
    }
    Ok(true)
}
