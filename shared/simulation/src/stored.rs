//! Records as the JSON that the store holds, for the code that alters them outside Pokea.

use pokea_inbox::{
    ports::{Item, Key},
    record::DeliveryKey,
};
use serde_json::Value;

pub fn parse(item: &Item) -> Value {
    serde_json::from_str(&item.data).expect("records are JSON")
}

pub fn edit(item: Item, change: impl FnOnce(&mut Value)) -> Item {
    let mut data = parse(&item);
    change(&mut data);
    Item { data: data.to_string(), ..item }
}

/// The deliveries in a record, each with its event and destination.
pub fn deliveries<'a>(key: &Key, data: &'a mut Value) -> Vec<((Key, String), &'a mut Value)> {
    if let Some(DeliveryKey { event, destination, .. }) = DeliveryKey::parse(key) {
        return vec![((event, destination), data)];
    }
    let within = data.pointer_mut("/event/deliveries").and_then(Value::as_object_mut);
    within.into_iter().flatten().map(|(name, it)| ((key.clone(), name.clone()), it)).collect()
}
