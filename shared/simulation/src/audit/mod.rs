//! Knows what was really sent, and judges each answer, write and delivery as it happens.

mod context;
mod deliveries;
mod ending;
mod events;
mod wire;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use pokea_inbox::{Time, ports::Key, record::Event};
use pokea_operator::Replay;

pub use self::wire::Arrival;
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
    entities: BTreeMap<String, wire::Entity>,
}

/// What should become of a body.
#[derive(Clone, Default)]
pub struct Facts {
    /// Tells it from all others.
    pub mark: usize,
    /// Its destinations, in alphabetical order.
    pub to: &'static [&'static str],
    /// Its kind and entity, and its version, if it is ordered.
    pub version: Option<(String, Time)>,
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
    /// Since when it has been at rest.
    rested: Option<Time>,
    released: bool,
    /// The previous release stored it.
    is_format1: bool,
    /// What its context must hold.
    trace: Option<usize>,
    /// Who wrote each delivery's lease.
    holders: BTreeMap<String, Actor>,
    /// How often each delivery has been started afresh after it had finished.
    repeats: BTreeMap<String, usize>,
}

/// One body under one id, which may be accepted again once it has expired.
#[derive(Default)]
struct History {
    keys: BTreeSet<Key>,
    /// Those of the keys under which the previous release stored it.
    format1_keys: BTreeSet<Key>,
    /// Today's code has stored it.
    has_format2: bool,
    /// What its context had to hold, each time that it was stored.
    traces: BTreeSet<Option<usize>>,
    times_stored: usize,
    times_answered_accepted: usize,
    /// It was routed without a person's release.
    passed: bool,
    progress: BTreeMap<String, Progress>,
}

/// What one destination has had of a history.
#[derive(Default)]
struct Progress {
    idempotency_keys: BTreeSet<String>,
    /// Requests that it answered 2xx.
    taken: usize,
    /// "Done" marks.
    done: usize,
    /// An operator has released it, although it was superseded.
    is_out_of_order: bool,
}

/// The repeats that an operator has asked for.
#[derive(Default)]
struct Permits {
    again: usize,
    new_keys: usize,
    release: bool,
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

    /// The newest version of an entity that has been stored.
    fn newest(&self, entity: &str) -> Option<Time> {
        let versions =
            self.histories.keys().filter_map(|(body, _)| self.signed[body].version.as_ref());
        versions.filter(|(other, _)| other == entity).map(|(_, version)| *version).max()
    }
}
