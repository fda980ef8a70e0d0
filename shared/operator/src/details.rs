//! Everything that has happened to one event.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use jiff::Timestamp;
use pokea_delivery::plan::ResolvedRoute;
use pokea_inbox::{
    Fault, Loaded, RequestContext, header_texts,
    ports::Key,
    record::{
        Action, ActionKind, Attempt, Delivery, DeliveryState, Event, Hold, Origin, RecordKind,
        Stage, Via, Wait, event_key, is_event, scope_in,
    },
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Error, Operator, Summary, compare::changed_fields};

/// A sender whose ids are not unique can send any number of variants.
const MAX_VARIANTS: usize = 20;

/// One event, without its body.
#[derive(Clone, Debug, Serialize)]
pub struct EventDetails {
    /// What a listing shows.
    #[serde(flatten)]
    pub summary: Summary,
    /// The sender's `Content-Type`.
    pub content_type: Option<String>,
    /// The hash that tells the event from its variants.
    pub content_hash: String,
    /// The parts of its context that were not kept.
    pub cut: Vec<String>,
    /// Its source has been renamed or removed.
    pub source_removed: bool,
    /// It is held or superseded, so it can be released.
    pub releasable: bool,
    /// How the event arrived, unless it was as an accepted webhook.
    pub via: Option<Via>,
    /// The callback that it came through.
    pub reference: Option<String>,
    /// The batch that it was an item of.
    pub batch: Option<Key>,
    /// The event whose handler emitted it.
    pub cause: Option<Key>,
    /// How many items it had, if it was a batch.
    pub items: Option<usize>,
    /// Why it is held.
    pub hold: Option<Hold>,
    /// The event that first brought its content, if it is or was held as a repeat.
    pub repeats: Option<Key>,
    /// What operators have done to it, oldest first.
    pub actions: Vec<ActionDetails>,
    /// When its content was removed.
    pub erased: Option<Timestamp>,
    /// The end of its retention; none while it is unfinished, or kept for ever.
    pub expires: Option<Timestamp>,
    /// One for each destination.
    pub deliveries: Vec<DeliveryDetails>,
    /// What its handlers emitted.
    pub effects: Vec<Summary>,
    /// Up to twenty other events with its id.
    pub variants: Vec<Variant>,
    /// How many further variants there are.
    pub more_variants: usize,
}

/// What an event keeps of its request besides the body.
#[derive(Clone, Serialize)]
pub struct ContextDetails {
    /// The method that it came by.
    pub method: String,
    /// Without its `?`; empty if there was none.
    pub query: String,
    /// Every header that was kept.
    pub headers: BTreeMap<String, String>,
    /// The names of the headers that destinations get.
    pub forwarded: BTreeSet<String>,
    /// For an item of a batch, the JSON that surrounded the items.
    pub envelope: Option<Box<RawValue>>,
}

/// Something that an operator did.
#[derive(Clone, Debug, Serialize)]
pub struct ActionDetails {
    /// When the operator acted.
    pub at: Timestamp,
    /// What was done.
    pub kind: ActionKind,
    /// On a stack, the caller's ARN.
    pub by: Option<String>,
    /// Whose deliveries it changed; none if it changed the event as a whole.
    pub destinations: Vec<String>,
    /// Why the event was held at the time.
    pub hold: Option<Hold>,
    /// The operator's own words.
    pub reason: Option<String>,
}

impl From<Action> for ActionDetails {
    fn from(Action { at, kind, by, to, hold, reason }: Action) -> Self {
        Self { at: at.into(), kind, by, destinations: to, hold, reason }
    }
}

/// One delivery.
#[derive(Clone, Debug, Serialize)]
pub struct DeliveryDetails {
    /// The destination's name.
    pub destination: String,
    /// The number, counted from one, of the route that made the delivery. `None` if today's
    /// configuration no longer has that route unchanged.
    pub route: Option<usize>,
    /// Whether it is open, or else how it ended.
    pub state: DeliveryState,
    /// The configuration no longer has the destination, or the route to it.
    pub destination_removed: bool,
    /// What the destination deduplicates on.
    pub idempotency_key: String,
    /// How many attempts have started.
    pub attempts: u32,
    /// The first attempt and the latest nine.
    pub history: Vec<AttemptDetails>,
    /// When the attempt that has not ended began.
    pub running_since: Option<Timestamp>,
    /// When it is next due, while it is open.
    pub due: Option<Timestamp>,
    /// What the delivery waits for, besides its due time.
    pub wait: Option<Wait>,
    /// The newer event that superseded this delivery.
    pub superseded_by: Option<Newer>,
}

/// The event that superseded a delivery.
#[derive(Clone, Debug, Serialize)]
pub struct Newer {
    /// The newer event's key.
    pub key: Key,
    /// Its id, unless its retention has ended.
    pub id: Option<String>,
}

/// One attempt.
#[derive(Clone, Debug, Serialize)]
pub struct AttemptDetails {
    /// Counted from one.
    pub number: u32,
    /// When it started.
    pub at: Timestamp,
    /// How long it took.
    pub duration_ms: u64,
    /// The HTTP status, if there was one.
    pub status: Option<u16>,
    /// The class of its failure; none if it succeeded.
    pub error: Option<String>,
}

/// Another event with the same id.
#[derive(Clone, Debug, Serialize)]
pub struct Variant {
    /// What a listing shows.
    #[serde(flatten)]
    pub summary: Summary,
    /// JSON pointers to what differs, without the values. `""` is the whole body.
    pub changed: Vec<String>,
}

impl Operator {
    /// The events that a person may mean: by a sender's id in any source (or in one), or by a
    /// listing's `key`. An id finds the first event of each scope; [`Self::family`] has the variants.
    pub async fn find(&self, id: &str, source: Option<&str>) -> Result<Vec<Summary>, Error> {
        let environment = &self.ledger.config.environment;
        let mut found = Vec::new();
        for source in self.sources(source).await? {
            // The first event of a scope may have expired while a variant is still held.
            let mut scopes = BTreeSet::new();
            let events = self.ledger.events_of_id(&event_key(environment, &source, id)).await?;
            found.extend(events.into_iter().filter(|key| scopes.insert(scope_in(key).to_owned())));
        }
        let is_key = |key: &Key| key.group.bytes().all(|b| b.is_ascii_hexdigit()) && is_event(key);
        if found.is_empty() {
            found.extend(id.parse().ok().filter(is_key));
        }
        self.summaries(&found).await
    }

    /// The keys of all events that share this one's source, id and scope, the first event first.
    pub async fn family(&self, key: &Key) -> Result<Vec<Key>, Error> {
        let mut events = self.ledger.events_of_id(key).await?;
        events.retain(|other| scope_in(other) == scope_in(key));
        Ok(events)
    }

    /// The query and the headers that the event came with.
    pub async fn context(&self, key: &Key) -> Result<ContextDetails, Error> {
        let loaded = self.load(key).await?;
        Ok(self.describe_context(loaded.event(), &loaded.context()?))
    }

    /// [`Self::context`], for a context that has been read.
    pub fn describe_context(&self, event: &Event, context: &RequestContext) -> ContextDetails {
        let forwarded = context.forwarded_headers(self.ledger.config.sources.get(&event.source));
        ContextDetails {
            method: context.method().to_string(),
            query: context.query().to_owned(),
            headers: header_texts(&context.headers())
                .into_iter()
                .map(|(name, text)| (name.to_owned(), text))
                .collect(),
            forwarded: forwarded.keys().map(ToString::to_string).collect(),
            envelope: context
                .envelope()
                .and_then(|json| RawValue::from_string(json.to_owned()).ok()),
        }
    }

    /// The event's bytes, as they arrived.
    pub async fn body(&self, key: &Key) -> Result<Bytes, Error> {
        Ok(self.ledger.body(&self.load(key).await?).await?)
    }

    /// The start of the latest failing reply of each destination that gave one.
    pub async fn replies(&self, key: &Key) -> Result<BTreeMap<String, String>, Error> {
        let loaded = self.load(key).await?;
        let deliveries = loaded.event().deliveries.iter();
        let replies = deliveries.filter_map(|(name, it)| Some((name, it.reply.as_ref()?)));
        Ok(replies.map(|(name, reply)| (name.clone(), reply.expose().to_owned())).collect())
    }

    /// Everything about the event but its content.
    pub async fn details(&self, key: &Key) -> Result<EventDetails, Error> {
        let loaded = self.load(key).await?;
        let event = loaded.event();
        let mut others = self.family(key).await?;
        others.retain(|other| other != key);
        let more_variants = others.split_off(others.len().min(MAX_VARIANTS)).len();
        let mut deliveries = Vec::new();
        for (name, delivery) in &event.deliveries {
            deliveries.push(self.delivery_details(&loaded, name, delivery).await?);
        }
        Ok(EventDetails {
            summary: (&loaded).into(),
            content_type: event.content_type.clone(),
            content_hash: event.hash.clone(),
            cut: loaded.context().map(|context| context.cut().to_vec()).unwrap_or_default(),
            source_removed: self.has_lost_its_source(event),
            releasable: event.is_releasable(),
            via: event.via,
            reference: event.reference.clone(),
            batch: if let Origin::Batch(key) = &event.origin { Some(key.clone()) } else { None },
            cause: match &event.origin {
                Origin::Effect { cause, .. } => Some(cause.clone()),
                Origin::Sender | Origin::Batch(_) => None,
            },
            items: if let Stage::Split(items) = event.stage { Some(items) } else { None },
            hold: if let Stage::Held(hold) = event.stage { Some(hold) } else { None },
            repeats: self.first_with_its_content(&loaded).await?,
            actions: event.actions.iter().cloned().map(Into::into).collect(),
            erased: if let Stage::Erased(at) = event.stage { Some(at.into()) } else { None },
            expires: event.expires.map(Into::into),
            deliveries,
            effects: self.summaries(&event.effects).await?,
            variants: self.variants(&loaded, &others).await?,
            more_variants,
        })
    }

    async fn first_with_its_content(&self, loaded: &Loaded) -> Result<Option<Key>, Fault> {
        let (event, repeat) = (loaded.event(), Hold::RepeatedContent);
        if event.stage != Stage::Held(repeat)
            && event.actions.iter().all(|it| it.hold != Some(repeat))
        {
            return Ok(None);
        }
        let guard = self.ledger.keyed(RecordKind::ContentGuard, &[&event.source, &event.hash]);
        Ok(self.ledger.read(guard).await?.value)
    }

    async fn summaries(&self, keys: &[Key]) -> Result<Vec<Summary>, Error> {
        let mut summaries = Vec::new();
        for key in keys {
            summaries.extend(self.ledger.load(key).await?.as_ref().map(Summary::from));
        }
        Ok(summaries)
    }

    async fn variants(&self, loaded: &Loaded, others: &[Key]) -> Result<Vec<Variant>, Error> {
        let mut variants = Vec::new();
        if !others.is_empty() {
            let own = self.ledger.content_unless_lost(loaded).await?;
            for key in others {
                let Some(other) = self.ledger.load_readable(key).await? else { continue };
                let changed = match (&own, self.ledger.content_unless_lost(&other).await?) {
                    (Some(own), Some(theirs)) => changed_fields(&own.body, &theirs.body),
                    (None, _) | (_, None) => vec![String::new()],
                };
                variants.push(Variant { summary: (&other).into(), changed });
            }
        }
        variants.sort_by_key(|variant| variant.summary.received);
        Ok(variants)
    }

    async fn delivery_details(
        &self,
        of: &Loaded,
        destination: &str,
        delivery: &Delivery,
    ) -> Result<DeliveryDetails, Error> {
        let config = &self.ledger.config;
        let route =
            config.routes.iter().position(|route| Some(&route.id) == delivery.route.as_ref());
        let attempt = |attempt: &Attempt| AttemptDetails {
            number: attempt.number,
            at: attempt.at.into(),
            duration_ms: attempt.millis,
            status: attempt.status,
            error: attempt.error.as_ref().map(ToString::to_string),
        };
        let mut superseded_by = None;
        if let Some(key) = delivery.superseded_by.clone() {
            let id = match self.ledger.load(&key).await {
                Err(Fault::Unreadable(_)) => None,
                newer => newer?.map(|newer| newer.event().id.clone()),
            };
            superseded_by = Some(Newer { key, id });
        }
        Ok(DeliveryDetails {
            destination: destination.to_owned(),
            route: route.map(|index| index + 1),
            state: delivery.state,
            destination_removed: ResolvedRoute::new(of.event(), destination, config).is_none(),
            idempotency_key: of.event().idempotency_key(of.key(), destination),
            attempts: delivery.attempts,
            history: delivery.history.iter().map(attempt).collect(),
            running_since: delivery.lease.map(|lease| lease.taken.into()),
            due: delivery.is_open().then(|| delivery.due.into()),
            wait: delivery.wait,
            superseded_by,
        })
    }
}
