//! An event with all its deliveries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Action, Delivery, Phase, State, address::MAX_ID, is_default, is_variant};
use crate::{Time, digest, ports::Key, text::bounded};

const MAX_TYPE: usize = 128;
const MAX_CONTENT_TYPE: usize = 256;

/// Names an event in logs. `id` and `event_type` come from outside: bounded, not escaped.
#[derive(Clone, Copy, Debug)]
pub struct About<'a> {
    /// A configured source.
    pub source: &'a str,
    /// The sender's id.
    pub id: &'a str,
    /// The event's type, or empty.
    pub event_type: &'a str,
}

/// Everything about an event but its bytes. Defaults are left out of the stored form, because
/// writes are billed by the kilobyte.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The endpoint that took it.
    pub source: String,
    /// The sender's id, shortened with a digest if it is over 256 bytes.
    pub id: String,
    /// Its type, or empty; at most 128 bytes.
    #[serde(rename = "type")]
    pub event_type: String,
    /// The sender's `Content-Type`.
    #[serde(rename = "mime", default, skip_serializing_if = "is_default")]
    pub content_type: Option<String>,
    /// Tells apart the genuine events that share an id, such as the copies for two apps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Option<String>,
    /// Tells a duplicate from a variant.
    pub hash: String,
    /// When it arrived.
    pub received: Time,
    /// A random number, by which the request that stored the event recognises its own write.
    pub nonce: u64,
    /// The body's length.
    pub size: usize,
    /// The length of its context, which comes before the body in its record's bytes.
    #[serde(rename = "ctx", default, skip_serializing_if = "is_default")]
    pub context_size: usize,
    /// Where the body is.
    pub body: Placement,
    /// Its progress from arrival to routing.
    pub stage: Stage,
    /// What made it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// Catch-up could fetch a copy with other bytes, which must have the same idempotency key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_listed: bool,
    /// How it came, if that was not as an accepted webhook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub via: Option<Via>,
    /// The callback that it came through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reference: Option<String>,
    /// Its id is unsigned, so it is held if the same content has already come under another id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guarded: bool,
    /// Its signature does not cover its body, so it is held if that signature has already come with
    /// another body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub single_use: Option<String>,
    /// For a batch, the name of the scheme that splits it. It is stored in case the source is
    /// removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch_scheme: Option<String>,
    /// When a person last sent it back to be routed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reopened: Option<Time>,
    /// An operator has given it up before it was routed. Only a release routes it now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dismissed: bool,
    /// What operators have done to it, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<Action>,
    /// One for each destination that it was routed to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deliveries: BTreeMap<String, Delivery>,
    /// The effects that its handlers emitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effects: Vec<Key>,
    /// The keyed records that its handlers wrote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records: Vec<Key>,
    /// An object that held its body, and may not have been removed yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub former_object: Option<String>,
    /// The end of its retention. Only a finished event has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: Option<Time>,
    /// What its idempotency keys are made from, in place of its scope and content.
    #[serde(skip)]
    pub key_basis: Option<String>,
}

/// Where an event's bytes are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// In its record.
    Plain,
    /// In its record, compressed.
    Zstd,
    /// In this object, as they came. The context stays in the record, compressed.
    Object(String),
}

/// How far an event has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// To be routed.
    New,
    /// A batch, of which this many items have become events.
    Batch(usize),
    /// A batch whose items, this many, are all events now. Its body is only the envelope around
    /// them.
    Split(usize),
    /// It has been routed, and its deliveries hold its state.
    Routed,
    /// No route takes it.
    Unrouted,
    /// It waits for a person.
    Held(Hold),
    /// It came through a callback that a later attempt has replaced, or was dismissed while new.
    Superseded,
    /// Its content was removed at this time.
    Erased(Time),
}

/// Why an event is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// An earlier event has this id and other content.
    Variant,
    /// An earlier event has this content and another, unsigned, id.
    RepeatedContent,
    /// Its signature covers only a part of it, and has already vouched for other content.
    ReusedSignature,
    /// Its source has been renamed or removed since it arrived.
    UnknownSource,
    /// It is a batch, and neither its source nor its scheme is left to split it.
    UnsplitBatch,
    /// It was fetched, and is of another API version or mode than its source's webhooks.
    OtherShape,
}

/// How an event was stored, if its webhook was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// It was fetched from the sender's API.
    CatchUp,
    /// It was refused, and has been judged again.
    Quarantine,
}

/// What made an event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A sender's request.
    #[default]
    Sender,
    /// It is an item of this batch.
    Batch(Key),
    /// A handler emitted it.
    Effect {
        /// The event that was being handled.
        cause: Key,
        /// The one destination that it goes to.
        to: String,
    },
}

impl Event {
    /// A new event, with outside text shortened to its limits. The ledger fills in where the body
    /// is.
    pub fn new(about: About<'_>, content_type: Option<&str>, hash: &[u8], received: Time) -> Self {
        Self {
            source: about.source.to_owned(),
            id: bounded(about.id, MAX_ID),
            event_type: bounded(about.event_type, MAX_TYPE),
            content_type: content_type.map(|text| bounded(text, MAX_CONTENT_TYPE)),
            scope: None,
            hash: hex::encode(hash),
            received,
            nonce: 0,
            size: 0,
            context_size: 0,
            body: Placement::Plain,
            stage: Stage::New,
            origin: Origin::Sender,
            is_listed: false,
            via: None,
            reference: None,
            guarded: false,
            single_use: None,
            batch_scheme: None,
            reopened: None,
            dismissed: false,
            actions: Vec::new(),
            deliveries: BTreeMap::new(),
            effects: Vec::new(),
            records: Vec::new(),
            former_object: None,
            expires: None,
            key_basis: None,
        }
    }

    /// What may be said of it in a log.
    pub fn about(&self) -> About<'_> {
        About { source: &self.source, id: &self.id, event_type: &self.event_type }
    }

    /// What tells this event from others with its id. Unlike the key in the store, it is the same
    /// for a copy that comes after the retention, and differs for another event that then takes the
    /// id.
    pub fn identity(&self) -> String {
        let own = || [self.scope.as_deref().unwrap_or_default(), &self.hash].concat();
        self.key_basis.clone().unwrap_or_else(own)
    }

    /// The key of its delivery to a destination: the same on every attempt, and different for every
    /// other delivery.
    pub fn idempotency_key(&self, key: &Key, destination: &str) -> String {
        let salt = self.deliveries.get(destination).map_or(0, |delivery| delivery.salt);
        let identity = match self.is_listed && !is_variant(key) {
            true => self.scope.clone().unwrap_or_default(),
            false => self.identity(),
        };
        format!("pk_{}", digest(&[&key.group, &identity, destination, &salt.to_string()]))
    }

    /// Whether `pokea events release` has something to deliver.
    pub fn is_releasable(&self) -> bool {
        match self.stage {
            Stage::Held(_) | Stage::Superseded => true,
            Stage::Routed => self.deliveries.values().any(|it| it.phase() == Phase::Superseded),
            Stage::New | Stage::Batch(_) | Stage::Split(_) | Stage::Unrouted | Stage::Erased(_) => {
                false
            }
        }
    }

    /// Since when it has been waiting to be routed.
    pub fn due(&self) -> Time {
        self.reopened.unwrap_or(self.received)
    }

    /// Whether no worker has routed or split it yet.
    pub fn is_untouched(&self) -> bool {
        matches!(self.stage, Stage::New | Stage::Batch(_))
    }

    /// The event's state. A routed event has the state of its worst delivery.
    pub fn state(&self) -> State {
        match self.stage {
            Stage::New | Stage::Batch(_) => State::Pending,
            Stage::Split(_) => State::Done,
            Stage::Unrouted => State::Unrouted,
            Stage::Held(_) | Stage::Superseded if self.dismissed => State::Dismissed,
            Stage::Held(_) => State::Held,
            Stage::Superseded => State::Superseded,
            Stage::Erased(_) => State::Erased,
            Stage::Routed => {
                let states = self.deliveries.values().map(|delivery| delivery.state.into());
                states.min().unwrap_or(State::Unrouted)
            }
        }
    }

    /// Adds each delivery whose destination has no delivery yet. The event becomes routed, or
    /// unrouted if it still has no deliveries.
    pub fn add_deliveries(&mut self, deliveries: impl IntoIterator<Item = (String, Delivery)>) {
        for (destination, delivery) in deliveries {
            self.deliveries.entry(destination).or_insert(delivery);
        }
        self.stage = if self.deliveries.is_empty() { Stage::Unrouted } else { Stage::Routed };
    }

    /// Sends it back to be split, or routed by today's routes.
    pub fn reopen(&mut self, now: Time) {
        let is_batch = self.batch_scheme.is_some() || self.stage == Stage::Held(Hold::UnsplitBatch);
        self.stage = if is_batch { Stage::Batch(0) } else { Stage::New };
        (self.reopened, self.dismissed) = (Some(now), false);
    }

    /// Removes the body and the context, and records any object that must now be removed.
    pub fn give_up_body(&mut self) {
        if let Placement::Object(name) = std::mem::replace(&mut self.body, Placement::Plain) {
            self.former_object = Some(name);
        }
        (self.size, self.context_size) = (0, 0);
    }

    /// Whether it has been marked as erased, and some of its content may still be elsewhere.
    pub fn is_half_erased(&self) -> bool {
        matches!(self.stage, Stage::Erased(_))
            && (self.former_object.is_some()
                || !self.records.is_empty()
                || !self.effects.is_empty())
    }
}
