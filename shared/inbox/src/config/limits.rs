//! A destination's `rate`, `concurrency` and `give_up_on`.

use std::{fmt, num::NonZeroU32, time::Duration};

use super::error::{Checked, Mistake, Path};

const UNITS: [(&str, Duration); 3] =
    [("s", Duration::from_secs(1)), ("m", Duration::from_mins(1)), ("h", Duration::from_hours(1))];
const MAX_COUNT: u32 = 1_000_000;
/// Sixteen dispatchers with 256 requests each.
const MAX_CONCURRENCY: u32 = 4_096;

/// The most attempts that may start in a second, a minute or an hour. It displays as `5/s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: NonZeroU32,
    unit: &'static str,
    period: Duration,
}

impl Rate {
    /// The time from one start to the next, since starts are evenly spaced.
    pub fn interval(self) -> Duration {
        self.period / self.count.get()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.unit)
    }
}

pub fn rate(text: &str, at: &Path) -> Checked<Rate> {
    let help = r#"write a whole number for each second, minute or hour: "5/s", "30/m", "100/h""#;
    let parse = || {
        let (count, unit) = text.split_once('/')?;
        let (unit, period) = UNITS.into_iter().find(|(name, _)| *name == unit.trim())?;
        Some((count.trim().parse::<u32>().ok()?, unit, period))
    };
    let (count, unit, period) = parse().ok_or_else(|| at.mistake("this is not a rate", help))?;
    match NonZeroU32::new(count).filter(|count| count.get() <= MAX_COUNT) {
        Some(count) => Ok(Rate { count, unit, period }),
        None => Err(out_of_range("rate", MAX_COUNT, at)),
    }
}

pub fn concurrency(number: i64, at: &Path) -> Checked<u32> {
    let number = u32::try_from(number).ok().filter(|it| (1..=MAX_CONCURRENCY).contains(it));
    number.ok_or_else(|| out_of_range("concurrency", MAX_CONCURRENCY, at))
}

pub fn final_statuses(statuses: Vec<i64>, at: &Path) -> Checked<Vec<u16>> {
    at.list(statuses, |status, at| {
        let status = u16::try_from(status).ok().filter(|it| (300..600).contains(it));
        status.ok_or_else(|| {
            at.mistake("this is not the status of a failure", "choose one from 300 to 599")
        })
    })
}

fn out_of_range(key: &str, most: u32, at: &Path) -> Mistake {
    let help = format!("choose from 1 to {most}; to stop deliveries, use `pokea pause`");
    at.mistake(format!("this {key} is out of range"), help)
}
