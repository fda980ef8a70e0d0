//! Reads an index partition, in time that does not grow with its size.
//!
//! A scan in time order soon fills a page if the wanted tags are common. Otherwise the tags are
//! rare, and each tag's entries are read through the tag index.

use pokea_inbox::ports::{Entry, Index, Key, Order, Page, Position, Query};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use wildmatch::WildMatch;

/// A scan gives up after skipping this many entries whose tags do not match.
const MAX_PASSED: usize = 500;

/// With more distinct tags than this under the prefix, the caller gets the scan's short page.
const MAX_TAGS: usize = 1_024;

pub fn query(db: &Connection, query: &Query) -> Result<Page> {
    let snapshot = db.unchecked_transaction()?;
    let mut search = Search::new(&snapshot, query);
    let mut page = search.scan()?;
    if let Some(reached) = &page.next
        && page.entries.len() < query.limit
        && let Some(tags) = search.matching_tags()?
    {
        search.start_after(reached);
        page.entries.extend(search.merge(&tags, query.limit - page.entries.len())?);
        let last = page.entries.get(query.limit - 1);
        page.next = last.map(|entry| entry.position.clone());
    }
    Ok(page)
}

struct Search<'a> {
    db: &'a Connection,
    query: &'a Query,
    pattern: Option<WildMatch>,
    /// Neither bound is included.
    low: Position,
    high: Position,
}

impl<'a> Search<'a> {
    fn new(db: &'a Connection, query: &'a Query) -> Self {
        let low = Position { at: *query.within.start(), key: Key::new("", "") };
        let high = Position { at: *query.within.end(), key: Key::new("\x7f", "") };
        let pattern = query.tag_pattern.as_deref().map(WildMatch::new);
        let mut search = Self { db, query, pattern, low, high };
        query.after.iter().for_each(|after| search.start_after(after));
        search
    }

    fn start_after(&mut self, position: &Position) {
        match self.query.order {
            Order::OldestFirst => self.low = position.max(&self.low).clone(),
            Order::NewestFirst => self.high = position.min(&self.high).clone(),
        }
    }

    fn stop_before(&mut self, position: &Position) {
        match self.query.order {
            Order::OldestFirst => self.high = position.clone(),
            Order::NewestFirst => self.low = position.clone(),
        }
    }

    fn wants(&self, tag: &str) -> bool {
        tag.starts_with(&self.query.tag_prefix)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(tag))
    }

    fn scan(&self) -> Result<Page> {
        let (mut page, mut passed) = (Page::default(), 0);
        self.visit(None, |row| {
            if self.wants(row.get_ref(3)?.as_str()?) {
                page.entries.push(entry(row)?);
            } else {
                passed += 1;
            }
            if page.entries.len() >= self.query.limit || passed >= MAX_PASSED {
                page.next = Some(entry(row)?.position);
            }
            Ok(page.next.is_none())
        })?;
        Ok(page)
    }

    /// Seeks from each distinct tag to the next; `None` if there are too many.
    fn matching_tags(&self) -> Result<Option<Vec<String>>> {
        let Query { index, partition, tag_prefix, .. } = self.query;
        let mut first_from = self.db.prepare_cached(
            "SELECT tag FROM entries WHERE is_log = ? AND part = ? AND tag >= ? ORDER BY tag LIMIT 1",
        )?;
        let (mut tags, mut from) = (Vec::new(), tag_prefix.clone());
        for _ in 0..=MAX_TAGS {
            let tag: Option<String> = first_from
                .query_row(params![*index == Index::Log, partition, from], |row| row.get(0))
                .optional()?;
            let Some(tag) = tag.filter(|tag| tag.starts_with(tag_prefix)) else {
                return Ok(Some(tags));
            };
            from = format!("{tag}\0");
            tags.extend(self.wants(&tag).then_some(tag));
        }
        Ok(None)
    }

    /// The first `limit` entries that have one of these tags.
    fn merge(&mut self, tags: &[String], limit: usize) -> Result<Vec<Entry>> {
        let mut best = Vec::new();
        for tag in tags {
            let enough = best.len().saturating_add(limit);
            self.visit(Some(tag), |row| {
                best.push(entry(row)?);
                Ok(best.len() < enough)
            })?;
            best.sort_by(|a, b| match self.query.order {
                Order::OldestFirst => a.position.cmp(&b.position),
                Order::NewestFirst => b.position.cmp(&a.position),
            });
            best.truncate(limit);
            if let Some(worst) = best.get(limit - 1) {
                self.stop_before(&worst.position);
            }
        }
        Ok(best)
    }

    /// Goes through the rows between the bounds for as long as `wants_more`.
    fn visit(
        &self,
        tag: Option<&str>,
        mut wants_more: impl FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        let Self { db, query, low, high, .. } = self;
        let (index, condition) = match tag {
            Some(_) => ("INDEXED BY entries_by_tag", "tag = ?9"),
            None => ("", "?9 IS NULL"),
        };
        let way = if query.order == Order::OldestFirst { "ASC" } else { "DESC" };
        let mut statement = db.prepare_cached(&format!(
            "SELECT at, grp, member, tag FROM entries {index}
             WHERE is_log = ?1 AND part = ?2 AND {condition}
                 AND (at, grp, member) > (?3, ?4, ?5) AND (at, grp, member) < (?6, ?7, ?8)
             ORDER BY at {way}, grp {way}, member {way}"
        ))?;
        let mut rows = statement.query(params![
            query.index == Index::Log,
            query.partition,
            low.at,
            low.key.group,
            low.key.member,
            high.at,
            high.key.group,
            high.key.member,
            tag,
        ])?;
        while let Some(row) = rows.next()?
            && wants_more(row)?
        {}
        Ok(())
    }
}

fn entry(row: &Row<'_>) -> Result<Entry> {
    let key = Key { group: row.get(1)?, member: row.get(2)? };
    Ok(Entry { position: Position { at: row.get(0)?, key }, tag: row.get(3)? })
}
