//! Gives the deliveries of format 1 a place in the log index, which release 0.1 did not.
//!
//! A listing can find such a delivery only by reading its whole lane. That is cheap for a short
//! lane. The sweeper rewrites the deliveries of a long lane, and records that listings may skip it.
//! The record holds only while the sweeper keeps confirming it, because after a rollback release
//! 0.1 writes deliveries without the log again.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::{
    Fault, Keyed, Ledger, Scan, Time,
    dispatcher::Shards,
    ports::{Entry, Key, Order, Page, Position},
    record::{DeliveryKey, Lane, RecordKind, tag_suffix},
};

/// A lane with at least this many entries is long.
const LONG: usize = 256;
const PAGE: usize = 1000;
const CONCURRENT_REWRITES: usize = 32;

const CONFIRM_EVERY: Duration = Duration::from_secs(30);
/// After so long without a confirmation, another release may have been running.
const TRUSTED_FOR: Duration = Duration::from_mins(3);
/// Old workers outlast a deployment, and a rollback can be too brief to notice. So passes repeat,
/// at intervals that grow from this minimum to `MAX_INTERVAL`.
const MIN_INTERVAL: Duration = Duration::from_mins(2);
const MAX_INTERVAL: Duration = Duration::from_hours(24);

/// The sweeper's progress through one long lane.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// The start and the end of the time in which the sweeper has watched the lane without a gap.
    since: Time,
    confirmed: Time,
    /// The last whole pass left every delivery in the log.
    is_logged: bool,
    next_pass: Time,
    /// How far the present pass has come, and whether it has met a record that it cannot rewrite.
    after: Option<Position>,
    has_unreadable: bool,
}

impl Ledger {
    /// The deliveries in a lane that the log index may lack, each at its event's arrival, unsorted.
    pub async fn format1_deliveries(&self, lane: &Lane) -> Result<Vec<Entry>, Fault> {
        if self.trusted_progress(lane).await?.value.is_some_and(|it| it.is_logged) {
            return Ok(Vec::new());
        }
        let (mut found, mut after) = (Vec::new(), None);
        loop {
            let page = self.format1_page(lane, after).await?;
            found.extend(page.entries.into_iter().filter_map(|Entry { position, tag }| {
                let at = DeliveryKey::parse(&position.key)?.received.0;
                Some(Entry { position: Position { at, ..position }, tag })
            }));
            after = page.next;
            if after.is_none() {
                return Ok(found);
            }
        }
    }

    /// Adds a long lane's deliveries of format 1 to the log, until `stop`. The next call continues.
    pub async fn log_format1_deliveries(&self, lane: &Lane, stop: Time) -> Result<(), Fault> {
        if !self.is_long(lane).await? {
            return Ok(());
        }
        let (seen, now) = (self.trusted_progress(lane).await?, self.now());
        let mut progress =
            seen.value.clone().unwrap_or(Progress { since: now, ..Progress::default() });
        if now < progress.next_pass && now.is_within(CONFIRM_EVERY, progress.confirmed) {
            return Ok(());
        }
        while progress.next_pass <= now && self.now() < stop {
            let page = self.format1_page(lane, progress.after.take()).await?;
            progress.has_unreadable |= !self.rewrite_events(page.entries).await?;
            progress.after = page.next;
            if progress.after.is_none() {
                progress.is_logged = !std::mem::take(&mut progress.has_unreadable);
                let interval = (now.since(progress.since) * 3).clamp(MIN_INTERVAL, MAX_INTERVAL);
                progress.next_pass = self.now() + interval;
            }
        }
        progress.confirmed = self.now();
        let expires = progress.confirmed + MAX_INTERVAL;
        // If an overlapping round has written its own progress meanwhile, this write is not needed.
        self.try_write(vec![self.put_until(&seen, &progress, expires)]).await?;
        Ok(())
    }

    async fn trusted_progress(&self, lane: &Lane) -> Result<Keyed<Progress>, Fault> {
        let key = self.keyed(RecordKind::Format1Check, &[&lane.to_string()]);
        let mut progress = self.read::<Progress>(key).await?;
        progress.value.take_if(|it| self.now().since(it.confirmed) > TRUSTED_FOR);
        Ok(progress)
    }

    /// Entries spread evenly over the shards, so counting one shard is enough.
    async fn is_long(&self, lane: &Lane) -> Result<bool, Fault> {
        let mut scan = Scan::new(Order::OldestFirst).lane(lane, "");
        scan.shards = Shards::FIRST;
        let share = LONG / self.shard_count(Shards::ALL);
        Ok(self.take(scan, share).await?.entries.len() >= share)
    }

    /// A page of the lane's deliveries of format 1, which are those whose tag has no suffix.
    async fn format1_page(&self, lane: &Lane, after: Option<Position>) -> Result<Page, Fault> {
        let mut scan = Scan::new(Order::NewestFirst).lane(lane, "");
        (scan.after, scan.tag_pattern) = (after, Some("*\n".to_owned()));
        let mut page = self.scan(&scan, PAGE).await?;
        page.entries.retain(|entry| tag_suffix(&entry.tag).is_empty());
        Ok(page)
    }

    /// Rewrites the events of these deliveries. Returns whether all the events could be read.
    async fn rewrite_events(&self, deliveries: Vec<Entry>) -> Result<bool, Fault> {
        let events = deliveries.iter().filter_map(|entry| DeliveryKey::parse(&entry.position.key));
        let events = BTreeSet::from_iter(events.map(|delivery| delivery.event));
        let rewrite = |event: Key| async move {
            match self.rewrite(&event).await {
                Err(Fault::Unreadable(_)) => Ok(false),
                result => result.map(|()| true),
            }
        };
        let results = stream::iter(events).map(rewrite).buffer_unordered(CONCURRENT_REWRITES);
        Ok(!results.try_collect::<Vec<_>>().await?.contains(&false))
    }
}
