//! Checks that a signed time is close enough to the receiver's clock.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// How a time is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    /// Unix seconds.
    #[default]
    Seconds,
    /// Unix milliseconds.
    Milliseconds,
    /// Either of these, told apart by size.
    #[serde(rename = "seconds-or-milliseconds")]
    SecondsOrMilliseconds,
    /// A date and time with an offset, such as `2027-01-02T03:04:05Z`.
    Rfc3339,
}

impl TimeUnit {
    /// How long before `now` the written time is; negative for a time in the future.
    pub(crate) fn age(self, written: &[u8], now: Timestamp) -> Option<SignedDuration> {
        Some(match self {
            Self::Seconds => {
                SignedDuration::from_secs(now.as_second().saturating_sub(digits(written)?))
            }
            Self::Milliseconds => {
                SignedDuration::from_millis(now.as_millisecond().saturating_sub(digits(written)?))
            }
            // Twelve digits of seconds would be past the year 5000.
            Self::SecondsOrMilliseconds if written.len() < 12 => Self::Seconds.age(written, now)?,
            Self::SecondsOrMilliseconds => Self::Milliseconds.age(written, now)?,
            Self::Rfc3339 => now.duration_since(str::from_utf8(written).ok()?.parse().ok()?),
        })
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
            Self::SecondsOrMilliseconds => "seconds-or-milliseconds",
            Self::Rfc3339 => "rfc3339",
        }
    }

    pub(crate) fn write(self, time: Timestamp) -> String {
        match self {
            Self::Seconds | Self::SecondsOrMilliseconds => time.as_second().to_string(),
            Self::Milliseconds => time.as_millisecond().to_string(),
            Self::Rfc3339 => format!("{time:.3}"),
        }
    }
}

fn digits(text: &[u8]) -> Option<i64> {
    str::from_utf8(text)
        .ok()
        .filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()))?
        .parse()
        .ok()
}

/// How far a signed time may be from the receiver's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// How old the signed time may be.
    pub behind: Duration,
    /// How far in the future the signed time may be.
    pub ahead: Duration,
}

impl Window {
    /// Narrows the window to a header's seconds. Anything but a positive number is ignored.
    pub(crate) fn narrowed(self, seconds: Option<&[u8]>) -> Self {
        let seconds = seconds.and_then(digits).filter(|&seconds| seconds > 0);
        let limit =
            seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.unsigned_abs()));
        Self { behind: self.behind.min(limit), ahead: self.ahead.min(limit) }
    }

    pub(crate) fn limit(self, age: SignedDuration) -> Duration {
        if age.is_negative() { self.ahead } else { self.behind }
    }

    pub(crate) fn admits(self, age: SignedDuration) -> bool {
        age.unsigned_abs() <= self.limit(age)
    }
}
