//! Reads the records of format 1 into today's types, and keeps them readable after a rollback.
//!
//! What format 1 lacks needs no code: an event without a scope matches every scope, and a context
//! of no bytes is empty.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    ports::Item,
    record::{Burst, DeliveryState, EVENT_VERSION, Event, Lease, Mark, Marks, Version},
};

/// Format 1 made an event's idempotency keys from its place in the store, and they must not change.
pub(crate) fn upgrade_event(item: &Item, event: &mut Event, dismissed: &[String]) {
    if item.format <= 1 {
        event.key_basis = Some(item.key.member.clone());
    }
    for (_, delivery) in event.deliveries.iter_mut().filter(|(name, _)| dismissed.contains(name)) {
        delivery.state = DeliveryState::Dismissed;
    }
}

/// Format 1 has no dismissed state, so its events store such deliveries as superseded, which is
/// also final. Returns the destinations of those deliveries.
pub(crate) fn hide_dismissals(event: &mut Cow<'_, Event>) -> Vec<String> {
    let mut dismissed = Vec::new();
    if version_of(event) == 1 {
        for (name, delivery) in &mut event.to_mut().deliveries {
            if delivery.state == DeliveryState::Dismissed {
                delivery.state = DeliveryState::Superseded;
                dismissed.push(name.clone());
            }
        }
    }
    dismissed
}

/// An event keeps the version that it was stored with, so the release that stored it can still
/// deliver it. Release 0.1 must leave an event of a later version alone, because it would send the
/// event under a different idempotency key.
pub(crate) fn version_of(event: &Event) -> u32 {
    if event.key_basis.is_some() { 1 } else { EVENT_VERSION }
}

/// An entity's marks as they are stored. Format 1 knows only `version` and `lock`.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredMarks {
    /// The latest mark, whatever its kind.
    version: Option<Version>,
    lock: Option<Lease>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Mark>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bursts: Vec<Burst>,
}

impl From<StoredMarks> for Marks {
    fn from(StoredMarks { version, lock, mut marks, bursts }: StoredMarks) -> Self {
        if marks.is_empty() {
            marks.extend(version.map(|version| Mark { series: None, version, event: None }));
        }
        Self { marks, bursts, lock }
    }
}

impl From<Marks> for StoredMarks {
    fn from(Marks { marks, bursts, lock }: Marks) -> Self {
        Self { version: marks.last().map(|mark| mark.version.clone()), lock, marks, bursts }
    }
}
