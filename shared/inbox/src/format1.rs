//! Reads the records of format 1 into today's types, and keeps them readable after a rollback.
//!
//! What format 1 lacks needs no code: an event without a scope matches every scope, and a context
//! of no bytes is empty.

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Fault, Ledger, Scan, Time,
    ports::{Entry, Item, Order, Position},
    record::{
        DeliveryKey, DeliveryState, EVENT_VERSION, Event, Lane, Lease, Mark, Marks, RecordKind,
        Version, tag_suffix,
    },
};

/// Only a rollback brings new deliveries of format 1, so a long lane is searched at most this often.
const RECHECK: Duration = Duration::from_secs(60 * 60);
const ENTRIES_AT_ONCE: usize = 1000;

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
/// also final. Returns their destinations.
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

impl Ledger {
    /// The deliveries of format 1 in a lane, each at its event's arrival and in no order. The
    /// release gave them no place in the log index.
    pub async fn format1_deliveries(&self, lane: &Lane) -> Result<Vec<Entry>, Fault> {
        let mut scan = Scan::new(Order::NewestFirst).lane(lane, "");
        scan.tag_pattern = Some("*\n".to_owned());
        let (mut found, mut check) = (Vec::new(), None);
        loop {
            let page = self.scan(&scan, ENTRIES_AT_ONCE).await?;
            let old = page.entries.into_iter().filter(|entry| tag_suffix(&entry.tag).is_empty());
            found.extend(old.filter_map(|Entry { position: Position { key, .. }, tag }| {
                Some(Entry {
                    position: Position { at: DeliveryKey::parse(&key)?.received.0, key },
                    tag,
                })
            }));
            scan.after = page.next;
            if scan.after.is_none() {
                break;
            }
            if found.is_empty() && check.is_none() {
                let key = self.keyed(RecordKind::Format1Check, &[&lane.to_string()]);
                let last = check.insert(self.read::<Time>(key).await?).value;
                if last.is_some_and(|last| self.now().is_within(RECHECK, last)) {
                    return Ok(found);
                }
            }
        }
        if let Some(check) = check.filter(|_| found.is_empty()) {
            self.try_write(vec![self.put(&check, &self.now())]).await?;
        }
        Ok(found)
    }
}

/// An event keeps the version that it was stored with, so the release that stored it can still
/// deliver it. That release must leave a later event alone: it would send it under another key.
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
}

impl From<StoredMarks> for Marks {
    fn from(StoredMarks { version, lock, mut marks }: StoredMarks) -> Self {
        if marks.is_empty() {
            marks.extend(version.map(|version| Mark {
                series: None,
                version,
                event: None,
                burst_began: None,
            }));
        }
        Self { marks, lock }
    }
}

impl From<Marks> for StoredMarks {
    fn from(Marks { marks, lock }: Marks) -> Self {
        Self { version: marks.last().map(|mark| mark.version.clone()), lock, marks }
    }
}
