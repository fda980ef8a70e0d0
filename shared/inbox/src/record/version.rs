//! An entity's version: an instant or a number, never compared as text.

use std::{cmp::Ordering, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Time;

/// Clocks and time zones explain a version up to this far ahead.
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const YEAR: Duration = DAY.saturating_mul(365);

/// The milliseconds in each unit that a Unix time may be counted in.
const UNITS: [f64; 4] = [1e3, 1.0, 1e-3, 1e-6];

/// A version as the sender wrote it, known to be an RFC 3339 time or a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(String);

enum Meaning {
    Instant(Timestamp),
    /// Not a float, which cannot tell large counters apart.
    Whole(i128),
    Fraction(f64),
}

impl Version {
    /// `None` unless the text is such a time or number.
    pub fn parse(text: &str) -> Option<Self> {
        Some(text)
            .filter(|text| text.len() <= 64)
            .map(|text| Self(text.to_owned()))
            .filter(|version| version.meaning().is_some())
    }

    /// The text as the sender wrote it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` if one version is an instant and the other a number.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self.meaning()?, other.meaning()?) {
            (Meaning::Instant(a), Meaning::Instant(b)) => Some(a.cmp(&b)),
            (Meaning::Instant(_), _) | (_, Meaning::Instant(_)) => None,
            (Meaning::Whole(a), Meaning::Whole(b)) => Some(a.cmp(&b)),
            (Meaning::Whole(a), Meaning::Fraction(b)) => (a as f64).partial_cmp(&b),
            (Meaning::Fraction(a), Meaning::Whole(b)) => a.partial_cmp(&(b as f64)),
            (Meaning::Fraction(a), Meaning::Fraction(b)) => a.partial_cmp(&b),
        }
    }

    /// Whether it is a time more than a day after `now`.
    ///
    /// A number may be a counter of any size. So it is read as a Unix time only if `other`, another
    /// version of its entity, is a Unix time of the last year.
    pub fn is_ahead(&self, now: Time, other: Option<&Self>) -> bool {
        if let Some(Meaning::Instant(instant)) = self.meaning() {
            return Time::from(instant) > now + DAY;
        }
        let number = |version: &Self| version.0.parse::<f64>().ok();
        let Some((own, other)) = number(self).zip(other.and_then(number)) else { return false };
        let recent = (now - YEAR).0 as f64..=(now + DAY).0 as f64;
        UNITS.iter().any(|unit| recent.contains(&(other * unit)) && own * unit > *recent.end())
    }

    fn meaning(&self) -> Option<Meaning> {
        let text = &self.0;
        let fraction = || text.parse().ok().filter(|number: &f64| number.is_finite());
        (text.parse().ok().map(Meaning::Whole))
            .or_else(|| fraction().map(Meaning::Fraction))
            .or_else(|| text.parse().ok().map(Meaning::Instant))
    }
}
