//! How an event is spread over items.
//!
//! A write is billed on the whole item, and an item has only one entry in the open index. So a
//! delivery is stored in its event's item only during its first attempt and after it has finished.
//! In between it has an item of its own, *apart* from the event. Retries then do not pay for the
//! body, the delivery can wait in its destination's lane, and a listing finds it in the log index.

use std::{borrow::Cow, collections::BTreeMap, num::NonZeroU8};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Fault;
use crate::{
    Time, format1,
    ports::{Item, Key, Revision},
    record::{
        BATCH_TYPE, DELIVERY_VERSION, Delivery, DeliveryKey, DeliveryState, EVENT_VERSION, Event,
        Lane, Origin, RecordKind, Stage, State, UNDELIVERED, delivery_log, is_event, place, tag,
    },
};

/// The data of an event's own item.
#[derive(Serialize, Deserialize)]
pub(super) struct Head<E = Event> {
    /// The event, without the deliveries that have items of their own.
    pub event: E,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apart: Vec<String>,
    /// See [`format1::hide_dismissals`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dismissed: Vec<String>,
}

impl Head {
    /// Decodes an event's item. Refuses a name or a time that could not be part of a key or an
    /// index entry.
    pub fn decode(item: &Item) -> Result<Self, Fault> {
        let mut head: Self = decode(item)?;
        format1::upgrade_event(item, &mut head.event, &head.dismissed);
        let effect_to = match &head.event.origin {
            Origin::Effect { to, .. } => Some(to),
            Origin::Sender | Origin::Batch(_) => None,
        };
        let mut names = head.event.deliveries.keys().chain(&head.apart).chain(effect_to);
        let fits = |name: &String| {
            delivery_key(&item.key, &head.event, name).to_string().parse::<Key>().is_ok()
        };
        let is_sound = names.all(fits) && head.event.received.0 >= 0;
        is_sound.then_some(head).ok_or_else(|| Fault::Unreadable(item.key.clone()))
    }
}

/// An item that is in no index. The caller must give it a revision.
pub(super) fn encode(key: Key, value: &impl Serialize) -> Item {
    Item {
        format: newest_version(&key),
        key,
        revision: Revision(0),
        data: serde_json::to_string(value).expect("records have only string keys"),
        body: Bytes::new(),
        open: None,
        log: None,
        tag: String::new(),
        expires: None,
    }
}

pub(super) fn decode<T: DeserializeOwned>(item: &Item) -> Result<T, Fault> {
    let value = (item.format <= newest_version(&item.key))
        .then(|| serde_json::from_str(&item.data).ok())
        .flatten();
    value.ok_or_else(|| Fault::Unreadable(item.key.clone()))
}

fn newest_version(key: &Key) -> u32 {
    match RecordKind::of(key) {
        Some(kind) => kind.version(),
        None if is_event(key) => EVENT_VERSION,
        None => DELIVERY_VERSION,
    }
}

pub(super) fn delivery_key(key: &Key, event: &Event, destination: &str) -> Key {
    let destination = destination.to_owned();
    DeliveryKey { event: key.clone(), received: event.received, destination }.key()
}

/// The event's own item, and an item for each delivery that is stored apart.
pub(super) fn items(
    key: &Key,
    event: &Event,
    body: Bytes,
    shards: NonZeroU8,
    was_apart: impl Fn(&str) -> bool,
) -> (Item, BTreeMap<String, Item>) {
    let is_apart = |name: &str, delivery: &Delivery| {
        let unfinished = delivery.is_open() || delivery.state == DeliveryState::Dead;
        unfinished && (was_apart(name) || !delivery.is_fresh())
    };
    let (mut rest, mut apart) = (Cow::Borrowed(event), BTreeMap::new());
    for (name, delivery) in event.deliveries.iter().filter(|(name, it)| is_apart(name, it)) {
        rest.to_mut().deliveries.remove(name);
        apart.insert(name.clone(), delivery_item(key, event, name, delivery, shards));
    }

    let first_due = rest.deliveries.values().filter(|d| d.is_open()).map(|d| d.due).min();
    let has_dismissal = event.deliveries.values().any(|it| it.state == DeliveryState::Dismissed);
    let open = match event.state() {
        State::Held => Some((Lane::Held, event.received)),
        State::Unrouted => Some((Lane::Unrouted, event.received)),
        State::Superseded => Some((Lane::Superseded, event.received)),
        State::Erased if event.is_half_erased() => Some((Lane::Erased, Time::default())),
        State::Erased => Some((Lane::Erased, event.received)),
        _ if event.is_untouched() => Some((Lane::New, event.due())),
        State::Dismissed => Some((Lane::Dismissed, event.received)),
        _ => (first_due.map(|due| (Lane::New, due)))
            .or(has_dismissal.then_some((Lane::Dismissed, event.received))),
    };
    let names = Vec::from_iter(apart.keys().cloned());
    let suffix = match event.state() {
        State::Dead | State::Retrying | State::Pending | State::Done => &names.join(","),
        State::Held | State::Dismissed | State::Superseded | State::Unrouted | State::Erased => {
            UNDELIVERED
        }
    };
    let dismissed = format1::hide_dismissals(&mut rest);
    let head = Item {
        format: format1::version_of(event),
        body,
        open: open.map(|(lane, at)| place(lane, shards, key, at)),
        log: Some(place(&event.source, shards, key, event.received)),
        tag: tag_of(event, suffix),
        expires: event.expires.map(|time| time.seconds() + 1),
        ..encode(key.clone(), &Head { event: rest, apart: names, dismissed })
    };
    (head, apart)
}

fn delivery_item(
    key: &Key,
    event: &Event,
    destination: &str,
    delivery: &Delivery,
    shards: NonZeroU8,
) -> Item {
    let (lane, at) = if delivery.is_open() {
        (Lane::Destination(destination.to_owned()), delivery.due)
    } else {
        (Lane::Dead, event.received)
    };
    Item {
        open: Some(place(lane, shards, key, at)),
        log: Some(place(
            delivery_log(delivery.state.into(), destination),
            shards,
            key,
            event.received,
        )),
        tag: tag_of(event, destination),
        ..encode(delivery_key(key, event, destination), delivery)
    }
}

/// An event of format 1 keeps the plain tag that release 0.1 can filter on.
fn tag_of(event: &Event, suffix: &str) -> String {
    if format1::version_of(event) == 1 {
        return tag(&event.source, &event.event_type);
    }
    let is_batch = matches!(event.stage, Stage::Batch(_) | Stage::Split(_));
    tag(&event.source, if is_batch { BATCH_TYPE } else { &event.event_type }) + suffix
}
