//! What a destination's dispatchers share: who holds which shards, and what they have learned.
//!
//! Only the dispatcher that holds a shard sends that shard's waiting deliveries. A dispatcher's
//! share of the destination's limits equals its share of the shards. So the limits hold without a
//! counter that every attempt writes.

mod pace;
mod shards;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::{
    pace::{Pace, Reason, Throughput},
    shards::Shards,
};
use crate::{Fault, Keyed, Ledger, Time, config::Destination, record::RecordKind};

/// One destination's record. Losing it costs only timing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DispatchState {
    /// A lease for each dispatcher that is running, or has died lately.
    pub leases: Vec<DispatcherLease>,
    /// When a dispatcher last wrote this.
    pub updated: Time,
    /// When the latest request started, or may have.
    pub last_start: Time,
    /// When the next probe may start, while the circuit breaker is open.
    pub next_probe: Time,
    /// When the queue will next wake a dispatcher.
    pub wake_at: Time,
    /// When shards were last left for another dispatcher.
    pub offered: Time,
    /// What the limiter has learned, scaled to all shards together.
    pub learned: Option<Learned>,
    /// How many events in a row have failed for the first time.
    pub first_failures: u32,
    /// Which kind of delivery is next. This is stored because, at a low rate, each dispatcher
    /// starts only one request.
    pub choices: Choices,
    /// Set until every delivery that failed in the last outage has been tried again.
    pub recovery: Option<Recovery>,
    /// How fast deliveries succeed.
    pub throughput: Throughput,
    /// The sweeper's latest estimate of a large backlog, and when it was made.
    pub backlog: Option<(u64, Time)>,
    /// Set while the lane begins with deliveries that cannot be read.
    pub set_aside: Option<SetAside>,
}

/// Unreadable deliveries stay due, so that they raise alarms, but wake no dispatcher for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    /// A dispatcher found no readable delivery that was due by this time.
    pub through: Time,
    /// When a dispatcher is to look at them again.
    pub until: Time,
}

/// One dispatcher's right to some shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DispatcherLease {
    /// A random token.
    pub owner: u64,
    /// The holder starts no request after this, unless it has renewed the lease.
    pub starts_until: Time,
    /// By then the holder's last request has ended, so another dispatcher may take over.
    pub until: Time,
    /// The shards whose deliveries it sends.
    pub shards: Shards,
    /// The shards that it has given up.
    pub former_shards: Shards,
    /// How many of the holder's requests in flight count against the limit of its former shards.
    pub excess: u32,
    /// The most requests that it makes at once.
    pub limit: u32,
}

/// What a limiter has found out about a destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// The most requests at once.
    pub limit: u32,
    /// By how much the limit grows next.
    pub step: u32,
    /// The least time between starts, for a destination that refuses even a lone request.
    pub interval: Option<Duration>,
    /// The moving average of successes' latency.
    pub latency: Option<Duration>,
    /// The latency when nothing queues at the destination.
    pub baseline: Option<Duration>,
    /// How many times in a row the destination has asked for fewer requests.
    pub refusals: u32,
    /// When the first of those refusals came.
    pub refused_since: Option<Time>,
    /// No request starts before this.
    pub held_until: Time,
    /// The pace does not rise before this.
    pub steady_until: Time,
}

/// Whose turn it is, among the kinds of delivery that take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choices {
    /// The index of the next kind to be asked: the oldest delivery, new events, replays and so on.
    pub source: u8,
    /// The next probe is the oldest delivery, and not the newest event.
    pub probes_oldest: bool,
}

/// The search for deliveries whose back-off an outage caused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recovery {
    /// When the outage ended.
    pub began: Time,
    /// The due time up to which the lane has been searched.
    pub reached: Time,
}

impl Learned {
    /// Whether the destination has shown that a pace was too high.
    pub fn has_backed_off(&self) -> bool {
        self.steady_until > Time(0)
    }

    /// The limit and the interval for `new` shards in place of `old`.
    pub fn scaled(self, old: u32, new: u32) -> Self {
        let interval = self.interval.map(|interval| interval * old / new);
        Self { limit: (self.limit * new / old).max(1), interval, ..self }
    }
}

impl DispatchState {
    /// The shards that no lease covers.
    pub fn free_shards(&self, is_live: impl Fn(&DispatcherLease) -> bool) -> Shards {
        let held = self.leases.iter().filter(|lease| is_live(lease));
        held.fold(Shards::ALL, |free, lease| free.without(lease.shards))
    }

    /// The earliest due time for which a dispatcher is to be woken.
    pub fn wakes_from(&self, now: Time) -> Time {
        let set_aside = self.set_aside.filter(|it| now < it.until);
        set_aside.map_or(Time(0), |it| it.through.max(Time(0)) + Duration::from_millis(1))
    }

    /// The earliest time at which a new dispatcher could start a request.
    pub fn not_before(&self, destination: &Destination) -> Time {
        let learned = self.learned.unwrap_or_default();
        let interval = destination.rate.map(|rate| rate.interval()).max(learned.interval);
        let spaced = interval.map(|interval| self.last_start + interval).unwrap_or_default();
        spaced.max(learned.held_until).max(self.next_probe)
    }
}

impl Ledger {
    /// Reads a destination's record.
    pub async fn dispatch_state(&self, destination: &str) -> Result<Keyed<DispatchState>, Fault> {
        self.read(self.keyed(RecordKind::DispatchState, &[destination])).await
    }
}
