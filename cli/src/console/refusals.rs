//! Remembers why requests were refused, which their senders are never told.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use pokea_inbox::{Telemetry, ports::Observer};
use serde::Serialize;

const MAX_KINDS: usize = 50;

/// The latest refusals, counted by kind, so that a flood of one hides no other.
#[derive(Default)]
pub struct Refusals(Mutex<VecDeque<Tally>>);

#[derive(Clone, Serialize)]
pub(super) struct Tally {
    #[serde(flatten)]
    kind: Kind,
    count: u64,
    last: Timestamp,
}

#[derive(Clone, PartialEq, Serialize)]
struct Kind {
    source: Option<String>,
    status: u16,
    reason: &'static str,
}

impl Refusals {
    /// Newest first.
    pub(super) fn recent(&self) -> Vec<Tally> {
        self.tallies().iter().cloned().collect()
    }

    fn tallies(&self) -> MutexGuard<'_, VecDeque<Tally>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Refusals {
    fn observe(&self, telemetry: Telemetry<'_>) {
        let Telemetry::Refused { source, status, reason } = telemetry else { return };
        let kind = Kind { source: source.map(str::to_owned), status, reason };
        let mut tallies = self.tallies();
        let known = tallies.iter().position(|tally| tally.kind == kind);
        let before = known.and_then(|index| tallies.remove(index)).map_or(0, |tally| tally.count);
        tallies.push_front(Tally { kind, count: before + 1, last: Timestamp::now() });
        tallies.truncate(MAX_KINDS);
    }
}
