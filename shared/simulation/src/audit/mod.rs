//! Knows what was really sent, and judges each answer, write and delivery as it happens.

mod context;
mod deliveries;
mod ending;
mod erasure;
mod events;
mod routes;
mod wire;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use pokea_inbox::{Time, ports::Key, record::Event};
use pokea_operator::Replay;

pub use self::{
    routes::{DIGEST, Tier},
    wire::Arrival,
};
use crate::{actors::event_list::Recorded, process::Actor};

#[derive(Default)]
pub struct Audit {
    /// Each body that a sender has signed or a handler has emitted.
    pub signed: BTreeMap<Bytes, Facts>,
    /// The trace id that each request was sent with.
    pub traces: BTreeMap<Name, usize>,
    /// Paddle's events, oldest first.
    pub recorded: Vec<Recorded>,
    /// From when Alkax's state authorises each return's refund.
    pub authorised: BTreeMap<String, Time>,
    /// The events that are in the store now.
    pub records: BTreeMap<Key, Record>,
    /// Everything that has ever been stored.
    histories: BTreeMap<Name, History>,
    permits: BTreeMap<Key, Permits>,
    /// The event and the destination of each idempotency key.
    key_owners: BTreeMap<String, (Name, &'static str)>,
    /// By destination, and by kind and entity.
    entities: BTreeMap<(&'static str, String), wire::Entity>,
    /// The requests to destinations that are under way, by a serial number.
    in_flight: BTreeMap<usize, wire::InFlight>,
    deleted_objects: BTreeSet<String>,
}

/// What should become of a body.
#[derive(Clone, Default)]
pub struct Facts {
    /// A number that no other body has.
    pub mark: usize,
    /// Its destinations, in alphabetical order.
    pub to: &'static [&'static str],
    /// Its kind and entity, and its version, if it is ordered.
    pub version: Option<(String, Time)>,
    /// What the expressions of the route to [`DIGEST`] do with it.
    pub tier: Tier,
    /// The return whose refund must follow, because it was authorised before this was sent.
    pub refunds: Option<String>,
    /// It goes to a callback that has been replaced.
    pub replaced: bool,
    /// It is a batch of these.
    pub items: Vec<Bytes>,
}

impl Facts {
    pub fn to(to: &'static [&'static str]) -> Self {
        Self { to, ..Self::default() }
    }
}

/// A body and the id that it came under, which is empty for a batch.
type Name = (Bytes, String);

/// An event from its acceptance to its removal.
pub struct Record {
    pub event: Event,
    name: Name,
    /// Since when it has had no unfinished work.
    finished: Option<Time>,
    released: bool,
    /// The previous release stored it.
    is_format1: bool,
    /// What its context must hold.
    trace: Option<usize>,
    /// The object that its body was first stored in.
    object: Option<String>,
    /// The effects that its handlers have emitted.
    effects: BTreeSet<Key>,
    /// Who wrote each delivery's lease.
    holders: BTreeMap<String, Actor>,
    /// How often each delivery has been started afresh after it had finished.
    repeats: BTreeMap<String, usize>,
}

/// One body under one id, which may be accepted again once it has expired.
#[derive(Default)]
struct History {
    keys: BTreeSet<Key>,
    /// The keys under which the previous release stored it.
    format1_keys: BTreeSet<Key>,
    /// Today's code has stored it.
    has_format2: bool,
    /// What its context had to hold, each time that it was stored.
    traces: BTreeSet<Option<usize>>,
    times_stored: usize,
    times_answered_accepted: usize,
    /// It was routed without a person's release.
    passed: bool,
    was_erased: bool,
    /// An operator has erased it, or dismissed some of its work.
    was_given_up: bool,
    progress: BTreeMap<String, Progress>,
}

/// What one destination has received of a history.
#[derive(Default)]
struct Progress {
    idempotency_keys: BTreeSet<String>,
    /// Requests that it answered 2xx.
    taken: usize,
    /// Leases taken, less those that were given back to wait for a newer event.
    claims: usize,
    /// "Done" marks.
    done: usize,
    /// An operator has released it, although it was superseded.
    is_out_of_order: bool,
}

/// What an operator has asked for.
#[derive(Default)]
struct Permits {
    again: usize,
    new_keys: usize,
    release: bool,
    erase: bool,
    /// The destinations whose deliveries are to be dismissed, and `None` for the unrouted event.
    dismiss: BTreeSet<Option<String>>,
}

impl Audit {
    pub fn permit(&mut self, key: &Key, replay: &Replay) {
        let permits = self.permits.entry(key.clone()).or_default();
        permits.again += usize::from(replay.again);
        permits.new_keys += usize::from(replay.new_key);
    }

    pub fn permit_release(&mut self, key: &Key) {
        self.permits.entry(key.clone()).or_default().release = true;
    }

    pub fn permit_dismissal(&mut self, key: &Key, destinations: &[String]) {
        let dismiss = &mut self.permits.entry(key.clone()).or_default().dismiss;
        dismiss.extend(destinations.iter().cloned().map(Some));
        dismiss.extend(destinations.is_empty().then_some(None));
    }

    fn may_dismiss(&self, key: &Key, to: Option<&str>) -> bool {
        self.permits.get(key).is_some_and(|it| it.dismiss.contains(&to.map(str::to_owned)))
    }

    /// The stored events that have this body, or are items of this batch.
    pub fn keys_of(&self, body: &Bytes) -> Vec<Key> {
        let items = &self.signed[body].items;
        let has_body = |it: &Record| it.name.0 == *body || items.contains(&it.name.0);
        self.records.iter().filter(|(_, it)| has_body(it)).map(|(key, _)| key.clone()).collect()
    }

    /// The histories of one body, each with its id.
    fn histories_of<'a>(
        &'a self,
        body: &'a Bytes,
    ) -> impl Iterator<Item = (&'a String, &'a History)> {
        let later = self.histories.range((body.clone(), String::new())..);
        later
            .take_while(move |((other, _), _)| other == body)
            .map(|((_, id), history)| (id, history))
    }

    /// The histories of an entity's events, each with its version.
    fn versions_of<'a>(&'a self, entity: &'a str) -> impl Iterator<Item = (Time, &'a History)> {
        self.histories.iter().filter_map(move |((body, _), history)| {
            let (other, version) = self.signed[body].version.as_ref()?;
            (other == entity).then_some((*version, history))
        })
    }
}
