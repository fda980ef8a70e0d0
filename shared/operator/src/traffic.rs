//! How many events arrived when, read off the log index alone.

use std::{collections::BTreeMap, num::NonZeroU32};

use jiff::Timestamp;
use pokea_inbox::{
    Scan, Time,
    ports::Order,
    record::{BATCH_TYPE, untag},
};
use serde::Serialize;

use crate::{Error, Operator};

/// Counting goes back from the newest event, and stops after this many.
const MAX_COUNTED: usize = 10_000;

/// Arrivals in buckets of equal length. Duplicates, refusals and expired events are not among them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Traffic {
    /// When the first bucket starts: a whole number of buckets after the Unix epoch.
    pub start: Timestamp,
    /// For each source that had any, a count for each bucket, oldest first.
    pub sources: BTreeMap<String, Vec<usize>>,
    /// Counting stopped here, so the count of a bucket that starts no later is a lower bound.
    pub cut_off: Option<Timestamp>,
}

impl Operator {
    /// Counts the latest buckets, of which the last is still filling.
    pub async fn traffic(&self, bucket_seconds: NonZeroU32, buckets: u8) -> Result<Traffic, Error> {
        let width = i64::from(bucket_seconds.get()) * 1000;
        let end = (self.ledger.now().0 / width + 1) * width;
        let start = (end - width * i64::from(buckets)).max(0);
        let mut scan = Scan::new(Order::NewestFirst);
        scan.within = start..=end - 1;
        let scan = self.sources(None).await?.iter().fold(scan, |scan, source| scan.log(source, ""));

        let mut entries = self.ledger.take(scan, MAX_COUNTED + 1).await?.entries;
        let cut_off = entries.get(MAX_COUNTED).map(|entry| Time(entry.position.at).into());
        entries.truncate(MAX_COUNTED);

        let mut sources = BTreeMap::new();
        // A batch's items have entries of their own.
        for entry in entries.into_iter().filter(|entry| untag(&entry.tag).1 != BATCH_TYPE) {
            let source = untag(&entry.tag).0.to_owned();
            let counts = sources.entry(source).or_insert_with(|| vec![0; buckets.into()]);
            counts[((entry.position.at - start) / width) as usize] += 1;
        }
        Ok(Traffic { start: Time(start).into(), sources, cut_off })
    }
}
