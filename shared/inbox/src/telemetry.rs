//! Everything that Pokea reports about itself. No variant can carry a body or a secret.

use std::time::Duration;

use crate::{
    dispatcher::Pace,
    ports::Key,
    record::{About, Attempt, DeliveryState, Hold, Wait},
};

/// What became of a verified request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Stored now.
    Accepted,
    /// Stored before.
    Duplicate,
    /// A known id with other content, stored beside the first.
    Variant,
}

/// One thing that happened.
#[derive(Clone, Copy, Debug)]
pub enum Telemetry<'a> {
    /// A verified event is in the store.
    Received {
        /// The event.
        event: About<'a>,
        /// Whether it is new.
        outcome: Outcome,
    },
    /// A sender's handshake was answered.
    Handshake {
        /// A configured source.
        source: &'a str,
    },
    /// A request was answered 4xx or 503.
    Refused {
        /// The source, if it is a configured one.
        source: Option<&'a str>,
        /// The HTTP status.
        status: u16,
        /// A word from a small fixed set, such as `signature` or `no_key`.
        reason: &'static str,
    },
    /// An event will not be delivered until a person releases it.
    Held {
        /// The event.
        event: About<'a>,
        /// What a person must decide.
        hold: Hold,
    },
    /// No route takes the event.
    Unrouted(About<'a>),
    /// A later callback has replaced the one that the event came through, so it is not delivered.
    Superseded(About<'a>),
    /// A batch has been turned into events.
    Split {
        /// The batch.
        event: About<'a>,
        /// The number of its items.
        items: usize,
    },
    /// An ordered event lacks a usable key or version, and is delivered out of order.
    Unordered(About<'a>),
    /// A worker has finished with a delivery for now: it is done, dead, superseded or to be
    /// retried.
    Attempted {
        /// The event.
        event: About<'a>,
        /// The destination's name.
        destination: &'a str,
        /// What was tried; `None` if it was superseded or died without a try.
        attempt: Option<&'a Attempt>,
        /// The delivery's state now.
        state: DeliveryState,
        /// How long until the next try, if there is one.
        retry_in: Option<Duration>,
    },
    /// A delivery began to wait, without spending an attempt.
    Waiting {
        /// The event.
        event: About<'a>,
        /// The destination's name.
        destination: &'a str,
        /// What it waits for.
        wait: Wait,
    },
    /// An event that was fetched from its sender's API is on its way. Its webhook never arrived.
    CaughtUp(About<'a>),
    /// A comparison with a sender's API has failed.
    CatchUpFailed {
        /// A configured source.
        source: &'a str,
        /// An error's text, which is safe to log.
        cause: &'a str,
    },
    /// A refused request has been kept.
    Quarantined {
        /// A configured source.
        source: &'a str,
    },
    /// The sweeper has looked at a source that has `expect_every`.
    Silence {
        /// A configured source.
        source: &'a str,
        /// Whether no event has come for longer than that.
        silent: bool,
        /// The time since its last event.
        quiet_for: Duration,
        /// Whether `silent` has changed since the last round.
        is_news: bool,
    },
    /// A record is of a newer format, or damaged. It stays where it is.
    Unreadable(&'a Key),
    /// One of Pokea's own steps failed. A retry or the sweeper repeats it.
    Fault {
        /// The step, from a small fixed set.
        during: &'static str,
        /// An error's text, which is safe to log.
        cause: &'a str,
    },
    /// The sweeper found deliveries waiting for a destination's dispatcher.
    Paced {
        /// The destination's name.
        destination: &'a str,
        /// How fast the dispatcher sends them, and why.
        pace: Pace,
    },
    /// The sweeper finished a round.
    Swept(Sweep),
}

/// What a round of the sweeper found and did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Sweep {
    /// Messages sent to the queue.
    pub enqueued: usize,
    /// Large bodies removed.
    pub purged: usize,
    /// How long the most overdue work has been due, paused destinations aside.
    pub overdue_seconds: u64,
    /// Dead deliveries, counted up to a hundred.
    pub dead: usize,
    /// Held events, counted up to a hundred.
    pub held: usize,
    /// Destinations that get only probes, or have throttled every request for a minute.
    pub failing: usize,
}
