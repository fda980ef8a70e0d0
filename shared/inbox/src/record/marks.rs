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

/// The newest version in a series of which an attempt has started, or that waits out a `delay`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// A mark without one holds for every series, until an event passes it and takes it over.
    pub series: Option<Series>,
    /// The version.
    pub version: Version,
    /// The event that brought it.
    pub event: Option<Key>,
    /// When delayed events began to move the mark, if no attempt has started since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst_began: Option<Time>,
}

/// One entity's marks, and the worker that is attempting one of its events now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredMarks", into = "StoredMarks")]
pub struct Marks {
    /// The one that moved last comes last.
    pub marks: Vec<Mark>,
    /// Keeps two of the entity's events from running at once.
    pub lock: Option<Lease>,
}

/// How an event compares with its entity's mark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// No newer event has been attempted.
    Newest,
    /// A newer event has been attempted: this one, if that is known.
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

    /// Makes this event the newest of its series.
    pub fn advance(&mut self, series: Series, version: Version, event: Key) {
        let replaced = self.index_of(&series).or((self.marks.len() >= MAX_MARKS).then_some(0));
        if let Some(index) = replaced {
            self.marks.remove(index);
        }
        self.marks.push(Mark {
            series: Some(series),
            version,
            event: Some(event),
            burst_began: None,
        });
    }

    /// Lets a delayed event, which arrived at `received`, supersede older ones while it waits, unless
    /// its burst has already lasted for `longest`.
    pub fn announce(
        &mut self,
        series: &Series,
        version: &Version,
        (event, received): (&Key, Time),
        now: Time,
        longest: Duration,
    ) {
        let began = self.index_of(series).and_then(|it| self.marks[it].burst_began).unwrap_or(now);
        if self.compare(series, version, received, now) == Comparison::Newest
            && now.since(began) < longest
        {
            self.advance(series.clone(), version.clone(), event.clone());
            self.marks.last_mut().expect("a mark has just been added").burst_began = Some(began);
        }
    }

    fn index_of(&self, series: &Series) -> Option<usize> {
        self.marks.iter().position(|mark| mark.series.as_ref().is_none_or(|own| own == series))
    }
}
