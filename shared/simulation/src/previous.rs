//! A model of the previous release, which stored format 1.
//!
//! Its code does not run here. Today's code stands in for it, behind a store that reads and writes
//! only what format 1 has. The released programs themselves run in `infra/tests/test_released.py`.

use pokea_inbox::{
    ports::{Expect, Item, Write, WriteError},
    record::{DeliveryKey, RecordKind, is_event},
};
use serde_json::{Value, json};

use crate::stored::{self, parse};

// The fields that format 1 has. The release ignores others, and drops them when it writes.
const HEAD: &str = "event apart";
const EVENT: &str = "source id type mime hash received nonce size body stage origin reference \
                     guarded reopened deliveries effects records former_object expires";
const DELIVERY: &str = "state due attempts forgiven lease wait history salt replay";
const MARK: &str = "version lock";

// The enum values of format 1. The release cannot read a record with any other.
const STATES: &str = "pending retrying done superseded dead cancelled";
const WAITS: &str = "paused no_key busy_entity slow_destination";
const HEALTHS: &str = "well failing stalled";

/// An item as the release reads it.
pub fn read(item: Item) -> Item {
    if item.format > 1 {
        // Today's code refuses this format, as the release refuses format 2.
        return Item { format: u32::MAX, ..item };
    }
    with_known_fields(item)
}

/// A write as the release would have made it.
pub fn write(write: Write) -> Write {
    let Write::Put(item, expect) = write else { return write };
    let is_new_event = is_event(&item.key) && expect == Expect::Absent;
    let item = if is_new_event { Item { format: 1, ..without_context(*item) } } else { *item };
    Write::Put(Box::new(with_known_fields(item)), expect)
}

/// A write's error as the release reads it.
pub fn read_error(error: WriteError) -> WriteError {
    match error {
        WriteError::Conflict { index, found } => {
            WriteError::Conflict { index, found: found.map(|item| Box::new(read(*item))) }
        }
        error => error,
    }
}

/// Whether the release knows every enum value in a delivery, or in the destinations' statuses.
pub fn knows_the_words_of(item: &Item) -> bool {
    let kind = RecordKind::of(&item.key);
    if kind.is_some_and(|kind| kind != RecordKind::DestinationStatuses) {
        return true;
    }
    let mut data = parse(item);
    let is_among = |word: &Value, words| word.as_str().map_or(word.is_null(), |it| has(words, it));
    if kind.is_some() {
        let statuses = data.as_object().into_iter().flatten();
        return statuses.into_iter().all(|(_, status)| is_among(&status["health"], HEALTHS));
    }
    deliveries(item, &mut data)
        .into_iter()
        .all(|delivery| is_among(&delivery["state"], STATES) && is_among(&delivery["wait"], WAITS))
}

/// A new event's item, with its body alone.
pub fn without_context(item: Item) -> Item {
    let mut data = parse(&item);
    let event = &mut data["event"];
    let context_size = event.as_object_mut().and_then(|fields| fields.remove("ctx"));
    let context_size = context_size.and_then(|size| size.as_u64()).unwrap_or(0) as usize;
    let body = match event["body"].as_str() {
        Some("plain") => item.body.slice(context_size..),
        Some(_) => {
            let both = zstd::decode_all(&item.body[..]).expect("Pokea has just compressed it");
            event["body"] = json!("plain");
            both[context_size..].to_vec().into()
        }
        None => Default::default(),
    };
    Item { data: data.to_string(), body, ..item }
}

fn with_known_fields(item: Item) -> Item {
    let keep = |record: &mut Value, fields| {
        record.as_object_mut().expect("a record").retain(|name, _| has(fields, name));
    };
    let is_mark = RecordKind::of(&item.key) == Some(RecordKind::OrderMark);
    if !is_mark && !is_event(&item.key) && DeliveryKey::parse(&item.key).is_none() {
        return item;
    }
    let mut data = parse(&item);
    if is_event(&item.key) {
        keep(&mut data, HEAD);
        keep(&mut data["event"], EVENT);
    } else if is_mark {
        keep(&mut data, MARK);
    }
    deliveries(&item, &mut data).into_iter().for_each(|delivery| keep(delivery, DELIVERY));
    Item { data: data.to_string(), ..item }
}

fn deliveries<'a>(item: &Item, data: &'a mut Value) -> Vec<&'a mut Value> {
    Vec::from_iter(stored::deliveries(&item.key, data).into_iter().map(|(_, it)| it))
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}
