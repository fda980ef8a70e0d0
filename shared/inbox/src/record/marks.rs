//! The rule of ordering: how far an entity has come at one destination.

use std::{cmp::Ordering, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Lease, Version};
use crate::{Time, format1::StoredMarks, ports::Key};

/// Beyond this many series, an entity forgets the one that has been quiet for longest.
const MAX_MARKS: usize = 32;

/// The events of an entity whose versions can be compared with each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    /// What sort of thing the entity is. An order 7 must not supersede a customer 7.
    pub kind: String,
    /// The JSON pointer to the version.
    pub pointer: String,
}

/// The newest version in a series of which an attempt has started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// `None` in a mark of format 1. Such a mark applies to every series, until an event advances
    /// the mark and gives it a series.
    pub series: Option<Series>,
    /// The version.
    pub version: Version,
    /// The event that had this version.
    pub event: Option<Key>,
}

/// The delayed events of a series that have arrived since its last attempt started.
///
/// A burst supersedes nothing, since an operator may still dismiss or erase its newest event. It
/// only makes the older events wait for the newest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Burst {
    series: Series,
    began: Time,
    version: Version,
    newest: Key,
}

/// One entity's marks, and the worker that is attempting one of its events now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredMarks", into = "StoredMarks")]
pub struct Marks {
    /// The most recently advanced mark is last.
    pub marks: Vec<Mark>,
    /// At most one for each series.
    pub bursts: Vec<Burst>,
    /// Keeps two of the entity's events from running at once.
    pub lock: Option<Lease>,
}

/// How an event compares with its entity's mark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// No newer event has been attempted.
    Newest,
    /// A newer event has been attempted. This holds its key, if that is known.
    Older(Option<Key>),
    /// Its version is in the future, or is a time among numbers or a number among times.
    Unusable,
}

impl Marks {
    /// Compares the version of an event that arrived at `received`.
    pub fn compare(
        &self,
        series: &Series,
        version: &Version,
        received: Time,
        now: Time,
    ) -> Comparison {
        let mark = self.index_of(series).map(|index| &self.marks[index]);
        let mark = mark.filter(|mark| !mark.version.is_ahead(now, Some(version)));
        if version.is_ahead(received, mark.map(|mark| &mark.version)) {
            return Comparison::Unusable;
        }
        let Some(mark) = mark else { return Comparison::Newest };
        match version.compare(&mark.version) {
            Some(Ordering::Less) => Comparison::Older(mark.event.clone()),
            None if mark.series.is_some() => Comparison::Unusable,
            Some(Ordering::Equal | Ordering::Greater) | None => Comparison::Newest,
        }
    }

    /// Makes this event the newest of its series, and ends the series' burst.
    pub fn advance(&mut self, series: Series, version: Version, event: Key) {
        self.bursts.retain(|burst| burst.series != series);
        let replaced = self.index_of(&series).or((self.marks.len() >= MAX_MARKS).then_some(0));
        if let Some(index) = replaced {
            self.marks.remove(index);
        }
        self.marks.push(Mark { series: Some(series), version, event: Some(event) });
    }

    /// Makes a delayed event, which arrived at `received`, the newest of its burst, unless the burst
    /// has a newer event or has already lasted for `longest`.
    pub fn announce(
        &mut self,
        series: &Series,
        version: &Version,
        (event, received): (&Key, Time),
        now: Time,
        longest: Duration,
    ) {
        let known = self.bursts.iter().position(|burst| burst.series == *series);
        let began = known.map_or(now, |index| self.bursts[index].began);
        if self.compare(series, version, received, now) != Comparison::Newest
            || self.newer_in_burst(series, version).is_some()
            || now.since(began) >= longest
        {
            return;
        }
        if let Some(index) = known.or((self.bursts.len() >= MAX_MARKS).then_some(0)) {
            self.bursts.remove(index);
        }
        let (series, version, newest) = (series.clone(), version.clone(), event.clone());
        self.bursts.push(Burst { series, began, version, newest });
    }

    /// The newest event of the series' burst, if it is newer than this version.
    pub fn newer_in_burst(&self, series: &Series, version: &Version) -> Option<&Key> {
        let burst = self.bursts.iter().find(|burst| burst.series == *series)?;
        (version.compare(&burst.version) == Some(Ordering::Less)).then_some(&burst.newest)
    }

    /// The newest event of the series' burst, if the burst began at or before `time`.
    pub fn burst_before(&self, series: &Series, time: Time) -> Option<&Key> {
        let burst = self.bursts.iter().find(|it| it.series == *series && it.began <= time)?;
        Some(&burst.newest)
    }

    /// Ends any burst whose newest event this is.
    pub fn end_burst(&mut self, newest: &Key) {
        self.bursts.retain(|burst| burst.newest != *newest);
    }

    /// Undoes an [`advance`](Self::advance) from `before`. A burst that has begun since is kept.
    pub fn restore(&mut self, before: &Self) {
        self.marks.clone_from(&before.marks);
        for ended in &before.bursts {
            if self.bursts.iter().all(|burst| burst.series != ended.series) {
                self.bursts.push(ended.clone());
            }
        }
    }

    fn index_of(&self, series: &Series) -> Option<usize> {
        self.marks.iter().position(|mark| mark.series.as_ref().is_none_or(|own| own == series))
    }
}
