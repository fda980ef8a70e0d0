//! Reads the shards of an index as one.

use std::ops::RangeInclusive;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Fault, Ledger};
use crate::{
    dispatcher::Shards,
    ports::{Index, Order, Page, Position, Query},
    record::{Lane, State, delivery_log, partition},
};

const CONCURRENT_QUERIES: usize = 32;

/// A read of several lanes and logs, merged into one order.
#[derive(Clone, Debug)]
pub struct Scan {
    /// An index, a lane or a log in it, and a tag prefix. No two may match the same entry.
    parts: Vec<(Index, String, String)>,
    /// Only entries with a time in this range.
    pub within: RangeInclusive<i64>,
    /// The position that the scan has reached.
    pub after: Option<Position>,
    /// See [`Query::tag_pattern`].
    pub tag_pattern: Option<String>,
    /// Only entries in these shards.
    pub shards: Shards,
    order: Order,
}

impl Scan {
    /// A scan with no lanes or logs yet.
    pub fn new(order: Order) -> Self {
        let (within, shards) = (0..=i64::MAX, Shards::ALL);
        Self { parts: Vec::new(), within, after: None, tag_pattern: None, shards, order }
    }

    /// Adds the entries of a lane whose tag has this prefix.
    pub fn lane(mut self, lane: &Lane, tag_prefix: &str) -> Self {
        self.parts.push((Index::Open, lane.to_string(), tag_prefix.to_owned()));
        self
    }

    /// Adds the events of a source whose tag has this prefix.
    pub fn log(mut self, source: &str, tag_prefix: &str) -> Self {
        self.parts.push((Index::Log, source.to_owned(), tag_prefix.to_owned()));
        self
    }

    /// Adds a destination's dead, retrying or waiting deliveries, at their events' arrival.
    /// [`Ledger::format1_deliveries`] finds those that format 1 left out of the log.
    pub fn deliveries(self, state: State, destination: &str, tag_prefix: &str) -> Self {
        self.log(&delivery_log(state, destination), tag_prefix)
    }
}

impl Ledger {
    /// How many of the store's shards are among these.
    pub fn shard_count(&self, shards: Shards) -> usize {
        (0..self.ports.store.shards().get()).filter(|shard| shards.contains(*shard)).count()
    }

    /// Up to `limit` of the scan's next entries. To continue, set `after` to the page's `next`.
    pub async fn scan(&self, scan: &Scan, limit: usize) -> Result<Page, Fault> {
        // Entries spread evenly over a lane's shards, so a fraction from each nearly always fills
        // the page.
        let shards = self.ports.store.shards();
        let count = self.shard_count(scan.shards).max(1);
        let share = limit.min((limit / count).saturating_mul(2).saturating_add(8));
        let queries = scan.parts.iter().flat_map(|(index, name, tag_prefix)| {
            let chosen = (0..shards.get()).filter(|shard| scan.shards.contains(*shard));
            chosen.map(move |shard| Query {
                index: *index,
                partition: partition(name, shard),
                within: scan.within.clone(),
                after: scan.after.clone(),
                tag_prefix: tag_prefix.clone(),
                tag_pattern: scan.tag_pattern.clone(),
                order: scan.order,
                limit: share.max(1),
            })
        });
        let pages: Vec<Page> = stream::iter(queries.collect::<Vec<_>>())
            .map(|query| async move { self.ports.store.query(&query).await })
            .buffered(CONCURRENT_QUERIES)
            .try_collect()
            .await?;

        let compare = |a: &Position, b: &Position| match scan.order {
            Order::OldestFirst => a.cmp(b),
            Order::NewestFirst => b.cmp(a),
        };
        // Beyond the nearest point at which a partition was cut off, entries may be missing.
        let mut next = pages.iter().filter_map(|page| page.next.clone()).min_by(compare);
        let mut entries: Vec<_> = pages.into_iter().flat_map(|page| page.entries).collect();
        entries
            .retain(|entry| next.as_ref().is_none_or(|cut| compare(&entry.position, cut).is_le()));
        entries.sort_by(|a, b| compare(&a.position, &b.position));
        if entries.len() > limit {
            entries.truncate(limit);
            next = entries.last().map(|entry| entry.position.clone());
        }
        Ok(Page { entries, next })
    }

    /// The scan's next entries, from as many pages as it takes to find `limit` of them or the end.
    pub async fn take(&self, mut scan: Scan, limit: usize) -> Result<Page, Fault> {
        let mut entries = Vec::new();
        loop {
            let page = self.scan(&scan, limit - entries.len()).await?;
            entries.extend(page.entries);
            if page.next.is_none() || entries.len() >= limit {
                return Ok(Page { entries, next: page.next });
            }
            scan.after = page.next;
        }
    }
}
