//! What has happened at a source's endpoint without becoming an event: refusals, and the use of its
//! keys. Each source has one small record of this activity.

mod recorder;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

pub(crate) use self::recorder::Recorder;
use crate::{Fault, Ledger, Time, keys::KeySet, ports::Key, record::RecordKind};

/// A reason's count starts again after this long without such a refusal.
pub const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

/// The name under which requests for an unknown source are counted. No source can have this name.
pub const NO_SOURCE: &str = "#none";

/// The record of a source, or of another name that has keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// The recent refusals, by reason.
    pub refusals: BTreeMap<String, Tally>,
    /// Under [`NO_SOURCE`], the latest path that misspelled a source's name, cut off after that
    /// name.
    pub unknown_path: Option<String>,
    /// Refused requests that the quarantine could not keep since the last recovery.
    pub not_kept: u64,
    /// Notes on each key, by fingerprint. They are not in the vault, whose form every release must read.
    pub keys: BTreeMap<String, KeyNotes>,
    /// The fingerprint of the key that was added while a new key was expected, and when it was
    /// added.
    pub awaited: Option<(String, Time)>,
}

/// The recent refusals for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The HTTP status of the latest refusal.
    pub status: u16,
    /// A lower bound: when Lambda ends a function, the count of its last seconds is lost.
    pub count: u64,
    /// The time of the latest refusal.
    pub last: Time,
}

/// What is known about a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyNotes {
    /// What the operator calls it.
    pub label: Option<String>,
    /// When the key was added. `None` if someone edited the vault by hand.
    pub added: Option<Time>,
    /// When it last verified a request, to within a few minutes.
    pub verified: Option<Time>,
    /// `pokea dev` generated the key, so no real sender has it.
    pub made_up: bool,
}

impl Activity {
    /// Whether a signature that matches no key may come from a key that has not been added yet.
    /// A new key can be mistyped, so the wait ends only when that key has verified a request.
    pub fn expects_key(&self, keys: &KeySet, now: Time) -> bool {
        let has_verified = |(fingerprint, added): &(String, Time)| {
            self.keys
                .get(fingerprint)
                .and_then(|notes| notes.verified)
                .is_some_and(|at| at >= *added)
        };
        keys.expects_new_key(now.into()) && !self.awaited.as_ref().is_some_and(has_verified)
    }

    fn add(&mut self, other: &Self) {
        for (reason, new) in &other.refusals {
            let known = self.refusals.entry(reason.clone()).or_insert(Tally { count: 0, ..*new });
            let earlier = if new.last.since(known.last) < RECENT { known.count } else { 0 };
            let (count, last) = (earlier.saturating_add(new.count), known.last.max(new.last));
            *known = Tally { status: new.status, count, last };
        }
        self.unknown_path = other.unknown_path.clone().or(self.unknown_path.take());
        self.not_kept = self.not_kept.saturating_add(other.not_kept);
        for (fingerprint, new) in &other.keys {
            let known = self.keys.entry(fingerprint.clone()).or_default();
            known.verified = known.verified.max(new.verified);
        }
    }
}

impl Ledger {
    /// The activity under a name.
    pub async fn activity(&self, name: &str) -> Result<Activity, Fault> {
        Ok(self.read(self.activity_key(name)).await?.value.unwrap_or_default())
    }

    /// Changes the activity under a name.
    pub async fn change_activity<T>(
        &self,
        name: &str,
        change: impl FnMut(&mut Activity) -> T,
    ) -> Result<T, Fault> {
        Ok(self.change(self.activity_key(name), change).await?.0)
    }

    fn activity_key(&self, name: &str) -> Key {
        self.keyed(RecordKind::Activity, &[name])
    }
}
