//! Everything that has happened to one event.

use bytes::Bytes;
use jiff::Timestamp;
use pokea_delivery::plan::ResolvedRoute;
use pokea_inbox::{
    Loaded,
    ports::Key,
    record::{Attempt, Delivery, DeliveryState, Hold, Origin, Stage, Wait, event_key, is_event},
};
use serde::Serialize;

use crate::{Error, Operator, Summary, compare::changed_fields};

/// A sender whose ids are not unique can bring any number.
const MAX_VARIANTS: usize = 20;

/// One event, without its body.
#[derive(Clone, Debug, Serialize)]
pub struct EventDetails {
    /// What a listing shows.
    #[serde(flatten)]
    pub summary: Summary,
    /// The sender's `Content-Type`.
    pub content_type: Option<String>,
    /// What tells it from a variant.
    pub content_hash: String,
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
    /// How many more there are.
    pub more_variants: usize,
}

/// One delivery.
#[derive(Clone, Debug, Serialize)]
pub struct DeliveryDetails {
    /// Where it goes.
    pub destination: String,
    /// The place in today's file, counted from one, of the route that made it, if that is unchanged.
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
    /// What else it waits for.
    pub wait: Option<Wait>,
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
    /// listing's `key`. An id finds its first event; [`Self::family`] has the variants.
    pub async fn find(&self, id: &str, source: Option<&str>) -> Result<Vec<Summary>, Error> {
        let environment = &self.ledger.config.environment;
        let mut found = Vec::new();
        for source in self.sources(source) {
            // The first event may have expired while a variant is still held.
            found
                .extend(self.family(&event_key(environment, source, id)).await?.into_iter().next());
        }
        let is_key = |key: &Key| key.group.bytes().all(|b| b.is_ascii_hexdigit()) && is_event(key);
        if found.is_empty() {
            found.extend(id.parse().ok().filter(is_key));
        }
        self.summaries(&found).await
    }

    /// The keys of all events that share this one's source and id, the first event first.
    pub async fn family(&self, key: &Key) -> Result<Vec<Key>, Error> {
        Ok(self.ledger.events_of_id(key).await?)
    }

    /// The event's bytes, as they arrived.
    pub async fn body(&self, key: &Key) -> Result<Bytes, Error> {
        Ok(self.ledger.body(&self.load(key).await?).await?)
    }

    /// Everything about the event but its content.
    pub async fn details(&self, key: &Key) -> Result<EventDetails, Error> {
        let loaded = self.load(key).await?;
        let event = loaded.event();
        let mut others = self.family(key).await?;
        others.retain(|other| other != key);
        let more_variants = others.split_off(others.len().min(MAX_VARIANTS)).len();
        let deliveries = event.deliveries.iter();
        Ok(EventDetails {
            summary: (&loaded).into(),
            content_type: event.content_type.clone(),
            content_hash: event.hash.clone(),
            reference: event.reference.clone(),
            batch: if let Origin::Batch(key) = &event.origin { Some(key.clone()) } else { None },
            cause: match &event.origin {
                Origin::Effect { cause, .. } => Some(cause.clone()),
                Origin::Sender | Origin::Batch(_) => None,
            },
            items: if let Stage::Split(items) = event.stage { Some(items) } else { None },
            hold: if let Stage::Held(hold) = event.stage { Some(hold) } else { None },
            erased: if let Stage::Erased(at) = event.stage { Some(at.into()) } else { None },
            expires: event.expires.map(Into::into),
            deliveries: deliveries
                .map(|(name, it)| self.delivery_details(&loaded, name, it))
                .collect(),
            effects: self.summaries(&event.effects).await?,
            variants: self.variants(&loaded, &others).await?,
            more_variants,
        })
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
            let body = self.ledger.body(loaded).await?;
            for key in others {
                let Some(other) = self.ledger.load(key).await? else { continue };
                let changed = changed_fields(&body, &self.ledger.body(&other).await?);
                variants.push(Variant { summary: (&other).into(), changed });
            }
        }
        variants.sort_by_key(|variant| variant.summary.received);
        Ok(variants)
    }

    fn delivery_details(
        &self,
        of: &Loaded,
        destination: &str,
        delivery: &Delivery,
    ) -> DeliveryDetails {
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
        DeliveryDetails {
            destination: destination.to_owned(),
            route: route.map(|index| index + 1),
            state: delivery.state,
            destination_removed: ResolvedRoute::new(of.event(), destination, config).is_none(),
            idempotency_key: delivery.idempotency_key(of.key(), destination),
            attempts: delivery.attempts,
            history: delivery.history.iter().map(attempt).collect(),
            running_since: delivery.lease.map(|lease| lease.taken.into()),
            due: delivery.is_open().then(|| delivery.due.into()),
            wait: delivery.wait,
        }
    }
}
