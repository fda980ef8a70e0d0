//! Items as rows, with their index entries kept in step.

use bytes::Bytes;
use pokea_inbox::ports::{Expect, IndexKey, Item, Key, Revision, Write, WriteError};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

/// The columns of an existing row that a write needs.
struct Stored {
    rowid: i64,
    revision: Revision,
    open: Option<IndexKey>,
    log: Option<IndexKey>,
    tag: String,
}

impl Stored {
    fn find(db: &Connection, key: &Key) -> Result<Option<Self>> {
        db.prepare_cached(
            "SELECT rowid, revision, open_partition, open_at, log_partition, log_at, tag
             FROM items WHERE grp = ? AND member = ?",
        )?
        .query_row([&key.group, &key.member], Self::read)
        .optional()
    }

    fn read(row: &Row<'_>) -> Result<Self> {
        let place = |column| -> Result<_> {
            let partition: Option<_> = row.get(column)?;
            Ok(partition
                .zip(row.get(column + 1)?)
                .map(|(partition, at)| IndexKey { partition, at }))
        };
        Ok(Self {
            rowid: row.get(0)?,
            revision: Revision(row.get::<_, i64>(1)?.cast_unsigned()),
            open: place(2)?,
            log: place(4)?,
            tag: row.get(6)?,
        })
    }
}

pub fn get(db: &Connection, key: &Key) -> Result<Option<Item>> {
    db.prepare_cached(
        "SELECT rowid, revision, open_partition, open_at, log_partition, log_at, tag,
                expires, format, data, body
         FROM items WHERE grp = ? AND member = ?",
    )?
    .query_row([&key.group, &key.member], |row| {
        let Stored { revision, open, log, tag, .. } = Stored::read(row)?;
        let (expires, format, data) = (row.get(7)?, row.get(8)?, row.get(9)?);
        let body = row.get::<_, Vec<u8>>(10)?.into();
        Ok(Item { key: key.clone(), revision, format, data, body, open, log, tag, expires })
    })
    .optional()
}

pub fn members(db: &Connection, group: &str) -> Result<Vec<Key>> {
    db.prepare_cached("SELECT member FROM items WHERE grp = ? ORDER BY member")?
        .query_map([group], |row| Ok(Key::new(group, row.get::<_, String>(0)?)))?
        .collect()
}

/// Checks every condition before it changes anything, so a conflict needs no rollback.
pub fn write(db: &Connection, writes: &[Write]) -> Result<Result<(), WriteError>> {
    let mut rows = Vec::with_capacity(writes.len());
    for (index, write) in writes.iter().enumerate() {
        let stored = Stored::find(db, write.key())?;
        if write.expect() != Expect::from(stored.as_ref().map(|stored| stored.revision)) {
            return conflict(db, index, write.key()).map(Err);
        }
        rows.push(stored);
    }
    for (write, stored) in writes.iter().zip(rows) {
        match (write, stored) {
            (Write::Put(item, _), stored) => put(db, item, stored.as_ref())?,
            (Write::Delete(key, _), Some(stored)) => remove(db, key, &stored)?,
            (Write::Delete(..) | Write::Check(..), _) => {}
        }
    }
    Ok(Ok(()))
}

/// Replaces the item of revision `old` but keeps its body, which it returns.
pub fn replace_record(
    db: &Connection,
    item: Item,
    old: Revision,
) -> Result<Result<Bytes, WriteError>> {
    let found = db
        .prepare_cached(
            "SELECT rowid, revision, open_partition, open_at, log_partition, log_at, tag, body
             FROM items WHERE grp = ? AND member = ? AND revision = ?",
        )?
        .query_row(params![item.key.group, item.key.member, old.0.cast_signed()], |row| {
            Ok((Stored::read(row)?, row.get::<_, Vec<u8>>(7)?))
        })
        .optional()?;
    let Some((stored, body)) = found else { return conflict(db, 0, &item.key).map(Err) };
    let item = Item { body: body.into(), ..item };
    put(db, &item, Some(&stored))?;
    Ok(Ok(item.body))
}

fn conflict(db: &Connection, index: usize, key: &Key) -> Result<WriteError> {
    Ok(WriteError::Conflict { index, found: get(db, key)?.map(Box::new) })
}

/// Removes up to `limit` items that expired before `now`, and counts them.
pub fn remove_expired(db: &Connection, now: i64, limit: u32) -> Result<usize> {
    let expired: Vec<_> = db
        .prepare_cached(
            "SELECT rowid, revision, open_partition, open_at, log_partition, log_at, tag, grp, member
             FROM items WHERE expires < ? LIMIT ?",
        )?
        .query_map(params![now, limit], |row| {
            Ok((Key { group: row.get(7)?, member: row.get(8)? }, Stored::read(row)?))
        })?
        .collect::<Result<_>>()?;
    expired.iter().try_for_each(|(key, stored)| remove(db, key, stored))?;
    Ok(expired.len())
}

fn put(db: &Connection, item: &Item, stored: Option<&Stored>) -> Result<()> {
    let Item { key, revision, format, data, body, open, log, tag, expires } = item;
    db.prepare_cached(
        "INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
         ON CONFLICT DO UPDATE SET
             revision = ?3, open_partition = ?4, open_at = ?5, log_partition = ?6, log_at = ?7,
             tag = ?8, expires = ?9, format = ?10, data = ?11, body = ?12",
    )?
    .execute(params![
        key.group,
        key.member,
        revision.0.cast_signed(),
        open.as_ref().map(|place| &place.partition),
        open.as_ref().map(|place| place.at),
        log.as_ref().map(|place| &place.partition),
        log.as_ref().map(|place| place.at),
        tag,
        expires,
        format,
        data,
        &body[..],
    ])?;
    let same_tag = stored.is_some_and(|stored| stored.tag == *tag);
    let (was_open, was_log) = stored.map_or((&None, &None), |stored| (&stored.open, &stored.log));
    for (is_log, old, new) in [(false, was_open, open), (true, was_log, log)] {
        if !(same_tag && old == new) {
            old.iter().try_for_each(|place| unlist(db, is_log, place, key))?;
            new.iter().try_for_each(|place| list(db, is_log, place, item))?;
        }
    }
    Ok(())
}

fn remove(db: &Connection, key: &Key, stored: &Stored) -> Result<()> {
    for (is_log, place) in [(false, &stored.open), (true, &stored.log)] {
        place.iter().try_for_each(|place| unlist(db, is_log, place, key))?;
    }
    db.prepare_cached("DELETE FROM items WHERE rowid = ?")?.execute([stored.rowid]).map(drop)
}

fn list(db: &Connection, is_log: bool, place: &IndexKey, item: &Item) -> Result<()> {
    let Item { key, tag, .. } = item;
    db.prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![is_log, place.partition, place.at, key.group, key.member, tag])
        .map(drop)
}

fn unlist(db: &Connection, is_log: bool, place: &IndexKey, key: &Key) -> Result<()> {
    db.prepare_cached(
        "DELETE FROM entries WHERE is_log = ? AND part = ? AND at = ? AND grp = ? AND member = ?",
    )?
    .execute(params![is_log, place.partition, place.at, key.group, key.member])
    .map(drop)
}
