//! Takes a safeguard out, without a switch in Pokea: the ports lie about what it rests on.

use std::{collections::BTreeMap, sync::Mutex};

use pokea_inbox::{
    ports::{Item, Key, Write, WriteError},
    record::DeliveryKey,
};
use serde_json::Value;

use crate::{lock, process::Role};

/// A safeguard to take out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The sweeper's messages are dropped.
    Sweeper,
    /// A worker that reads a delivery again finds its own lease there, whoever has taken it.
    OwnerCheck,
    /// A receiver that meets a known id finds its own content hash there.
    HashComparison,
    /// An entity's mark is read without its lock.
    OrderingLock,
    /// An entity's mark is read without its version.
    OrderingMark,
}

/// Sits between one process and its ports.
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

    pub fn read(&self, item: Item) -> Item {
        let (key, is_mark) = (item.key.clone(), item.key.group.starts_with("order:"));
        match self.sabotage {
            Some(Sabotage::OrderingLock) if is_mark => {
                edit(item, |mark| mark["lock"] = Value::Null)
            }
            Some(Sabotage::OrderingMark) if is_mark => {
                edit(item, |mark| *mark = serde_json::json!({ "lock": mark["lock"] }))
            }
            Some(Sabotage::OwnerCheck) => edit(item, |data| {
                for (name, delivery) in deliveries(&key, data) {
                    if let Some(ours) = lock(&self.leases).get(&name) {
                        delivery["lease"] = ours.clone();
                    }
                }
            }),
            _ => item,
        }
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

fn parse(item: &Item) -> Value {
    serde_json::from_str(&item.data).expect("records are JSON")
}

fn edit(item: Item, change: impl FnOnce(&mut Value)) -> Item {
    let mut data = parse(&item);
    change(&mut data);
    Item { data: data.to_string(), ..item }
}

/// The deliveries in a record, each with its event and destination.
fn deliveries<'a>(key: &Key, data: &'a mut Value) -> Vec<((Key, String), &'a mut Value)> {
    if let Some(DeliveryKey { event, destination, .. }) = DeliveryKey::parse(key) {
        return vec![((event, destination), data)];
    }
    let within = data.pointer_mut("/event/deliveries").and_then(Value::as_object_mut);
    within.into_iter().flatten().map(|(name, it)| ((key.clone(), name.clone()), it)).collect()
}
