//! An entity's version: an instant or a number, never compared as text.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A version as the sender wrote it, known to be an RFC 3339 time or a number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(String);

enum Meaning {
    Instant(Timestamp),
    /// Kept apart from fractions, which cannot tell large counters apart.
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

    /// `None` between an instant and a number.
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

    fn meaning(&self) -> Option<Meaning> {
        let text = &self.0;
        let fraction = || text.parse().ok().filter(|number: &f64| number.is_finite());
        (text.parse().ok().map(Meaning::Whole))
            .or_else(|| fraction().map(Meaning::Fraction))
            .or_else(|| text.parse().ok().map(Meaning::Instant))
    }
}
