//! Times, counts and states, as people read them.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use console::{Style, StyledObject};
use jiff::Timestamp;
use pokea_inbox::record::{Hold, State, Wait};

/// To the second, in UTC, as `--since` takes it.
pub fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// A duration in its two largest units, such as `3h 5m`.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs_f64().round() as u64;
    let (large, small) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3600 => (format!("{}m", seconds / 60), (seconds % 60, "s")),
        3600..86_400 => (format!("{}h", seconds / 3600), (seconds / 60 % 60, "m")),
        _ => (format!("{}d", seconds / 86_400), (seconds / 3600 % 24, "h")),
    };
    if small.0 == 0 { large } else { format!("{large} {}{}", small.0, small.1) }
}

/// Such as `3m ago` or `in 5s`.
pub fn relative(at: Timestamp) -> String {
    let ahead = at.duration_since(Timestamp::now());
    let length = span(ahead.unsigned_abs());
    if ahead.is_positive() { format!("in {length}") } else { format!("{length} ago") }
}

/// Such as `1 event` or `2 deliveries`.
pub fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix("ry") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ries"),
        None => format!("{number} {noun}s"),
    }
}

/// Counts deliveries by their destinations, as in `2 deliveries to app, 1 delivery to billing`.
pub fn deliveries<'a>(destinations: impl Iterator<Item = &'a String>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    destinations.for_each(|to| *counts.entry(to).or_default() += 1);
    let parts = counts.iter().map(|(to, number)| format!("{} to {to}", count(*number, "delivery")));
    Some(Vec::from_iter(parts).join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("no delivery".into())
}

/// Text in the colour of a state.
pub fn coloured<T: Display>(text: T, state: State) -> StyledObject<T> {
    let colour = match state {
        State::Dead => Style::new().red().bold(),
        State::Held => Style::new().magenta(),
        State::Retrying | State::Unrouted => Style::new().yellow(),
        State::Pending => Style::new().cyan(),
        State::Done => Style::new().green(),
        State::Dismissed | State::Superseded | State::Erased => Style::new().dim(),
    };
    colour.apply_to(text)
}

pub fn state(state: State) -> String {
    coloured(state, state).to_string()
}

pub fn hold(hold: Hold) -> &'static str {
    match hold {
        Hold::Variant => "an earlier event has this id and other content",
        Hold::RepeatedContent => "an earlier event has this content under another, unsigned, id",
        Hold::ReusedSignature => {
            "its signature covers only a part of it, and has vouched for other content"
        }
        Hold::OtherShape => {
            "it was fetched in another API version or mode than its source's webhooks have"
        }
        Hold::UnknownSource => "its source is no longer in pokea.toml",
        Hold::UnsplitBatch => {
            "it is a batch, and its source and scheme are no longer in pokea.toml"
        }
    }
}

pub fn wait(wait: Wait) -> &'static str {
    match wait {
        Wait::Paused => "the destination is paused",
        Wait::NoKey => "the destination lacks a key",
        Wait::BusyEntity => "another event of its entity is being delivered",
        Wait::SlowDestination => "in line for the destination",
    }
}

/// How an attempt ended.
pub fn attempt(status: Option<u16>, error: Option<&str>) -> String {
    match (status, error) {
        (Some(status), None | Some("status")) => format!("HTTP {status}"),
        (Some(status), Some(error)) => format!("{error} (HTTP {status})"),
        (None, Some("connect")) => "no connection".into(),
        (None, error) => error.unwrap_or("done").into(),
    }
}
