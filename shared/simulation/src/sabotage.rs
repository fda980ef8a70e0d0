//! Disables a safeguard, without a switch in Pokea: the ports alter the data that it relies on.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use bytes::Bytes;
use http::Request;
use jiff::Timestamp;
use pokea_inbox::ports::{Expect, Item, Key, Write, WriteError};
use serde_json::Value;

use crate::{
    lock,
    previous::without_context,
    process::Role,
    stored::{deliveries, edit, parse},
};

/// A safeguard to disable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The sweeper's messages are dropped.
    Sweeper,
    /// A worker that reads a delivery again finds its own lease there, whoever has taken it.
    OwnerCheck,
    /// For a known id, a receiver reads its own request's content hash.
    HashComparison,
    /// An entity's mark is read without its lock.
    OrderingLock,
    /// An entity's mark is read without its version.
    OrderingMark,
    /// Each of an entity's marks is read with the newest version of any kind.
    OrderingKind,
    /// A request's idempotency key is made from its destination and the sender's id alone.
    KeyOfItsOwn,
    /// A receiver stores an event without its context.
    Context,
    /// Catch-up's progress is read as an hour later than it is.
    CatchUpProgress,
    /// A delayed delivery is stored as due already, and its message comes at once.
    Delay,
    /// An entity's newest waiting event is read as attempted, so it supersedes older events.
    Burst,
    /// An operator's removal of an object does nothing.
    Erasure,
}

/// Alters one process's calls to its ports.
pub struct Saboteur {
    sabotage: Option<Sabotage>,
    /// The lease that the process last wrote on each delivery, by event and destination.
    leases: Mutex<BTreeMap<(Key, String), Value>>,
}

impl Saboteur {
    pub fn new(sabotage: Option<Sabotage>) -> Self {
        Self { sabotage, leases: Mutex::default() }
    }

    pub fn is_at_work(&self) -> bool {
        self.sabotage.is_some()
    }

    pub fn silences(&self, role: Role) -> bool {
        self.sabotage == Some(Sabotage::Sweeper) && role == Role::Sweeper
    }

    pub fn keeps_objects(&self, role: Role) -> bool {
        self.sabotage == Some(Sabotage::Erasure) && role == Role::Operator
    }

    pub fn delay(&self, delay: Duration) -> Duration {
        if self.sabotage == Some(Sabotage::Delay) { Duration::ZERO } else { delay }
    }

    pub fn read(&self, item: Item) -> Item {
        if !self.is_at_work() {
            return item;
        }
        let (key, is_mark) = (item.key.clone(), item.key.group.starts_with("order:"));
        match self.sabotage {
            Some(Sabotage::OrderingLock) if is_mark => {
                edit(item, |mark| mark["lock"] = Value::Null)
            }
            Some(Sabotage::OrderingMark) if is_mark => {
                edit(item, |mark| *mark = serde_json::json!({ "lock": mark["lock"] }))
            }
            Some(Sabotage::OrderingKind) if is_mark => edit(item, |data| {
                let marks = data.get_mut("marks").and_then(Value::as_array_mut);
                let marks = marks.into_iter().flatten().map(|mark| &mut mark["version"]);
                let versions = Vec::from_iter(marks);
                let instant = |version: &Value| version.as_str()?.parse::<Timestamp>().ok();
                let newest = versions.iter().map(|it| (**it).clone()).max_by_key(instant);
                versions.into_iter().for_each(|it| *it = newest.clone().unwrap_or_default());
            }),
            Some(Sabotage::CatchUpProgress) if key.group.starts_with("catch-up:") => {
                edit(item, |progress| {
                    progress["through"] =
                        progress["through"].as_i64().map(|at| at + 3_600_000).into();
                })
            }
            Some(Sabotage::Burst) if is_mark => edit(item, |data| {
                if let Some(bursts) = data.get("bursts").cloned() {
                    data["marks"] = bursts;
                }
            }),
            Some(Sabotage::OwnerCheck) => edit(item, |data| {
                for (name, delivery) in deliveries(&key, data) {
                    // On an ended delivery, the state machine's assertion would fail first.
                    let is_open =
                        matches!(delivery["state"].as_str(), Some("pending" | "retrying"));
                    if let Some(ours) = lock(&self.leases).get(&name).filter(|_| is_open) {
                        delivery["lease"] = ours.clone();
                    }
                }
            }),
            _ => item,
        }
    }

    pub fn write(&self, role: Role, write: Write) -> Write {
        match (self.sabotage, role, write) {
            (Some(Sabotage::Context), Role::Receiver, Write::Put(item, Expect::Absent)) => {
                Write::Put(Box::new(without_context(*item)), Expect::Absent)
            }
            (Some(Sabotage::Delay), Role::Worker, Write::Put(item, Expect::Absent)) => {
                let end_delay = |delivery: &mut Value| {
                    if delivery["delayed"] == true {
                        delivery["due"] = 0.into();
                    }
                };
                Write::Put(Box::new(edit(*item, end_delay)), Expect::Absent)
            }
            (_, _, write) => write,
        }
    }

    pub fn send(&self, mut request: Request<Bytes>) -> Request<Bytes> {
        if self.sabotage == Some(Sabotage::KeyOfItsOwn)
            && let Some(id) = request.headers().get("pokea-event-id")
        {
            let key = [request.uri().path().as_bytes(), id.as_bytes()].concat();
            request.headers_mut().insert("idempotency-key", key.try_into().expect("ASCII"));
        }
        request
    }

    pub fn written(&self, writes: &[Write], result: &mut Result<(), WriteError>) {
        match (self.sabotage, result) {
            (
                Some(Sabotage::HashComparison),
                Err(WriteError::Conflict { found: Some(found), .. }),
            ) => {
                if let [Write::Put(ours, _)] = writes
                    && let Some(hash) = parse(ours).pointer("/event/hash")
                {
                    **found = edit((**found).clone(), |head| head["event"]["hash"] = hash.clone());
                }
            }
            (Some(Sabotage::OwnerCheck), Ok(())) => {
                let mut leases = lock(&self.leases);
                for write in writes {
                    let Write::Put(item, _) = write else { continue };
                    for (name, delivery) in deliveries(&item.key, &mut parse(item)) {
                        match delivery.get("lease") {
                            Some(lease) => leases.insert(name, lease.clone()),
                            None => leases.remove(&name),
                        };
                    }
                }
            }
            _ => {}
        }
    }
}
