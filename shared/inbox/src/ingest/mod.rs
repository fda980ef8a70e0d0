//! The first stage: takes what a producer has [`Proven`], decides which event it is, and stores it
//! once. It knows nothing of routes.

mod guard;
mod proven;

use std::time::Duration;

use pokea_verify::Variants;

pub use self::{
    guard::SignatureClaim,
    proven::{Proven, is_made_up, senders_id},
};
use crate::{
    Content, Fault, Ledger, NewRecord, Outcome, QueueMessage, Telemetry,
    ledger::Created,
    ports::{Key, Write},
    record::{Event, Hold, Placement, Stage, Via, event_key, later_key, scope_in},
};

/// What came of offering an event to the store.
#[derive(Debug)]
pub struct Ingested {
    /// Whether it was new.
    pub outcome: Outcome,
    /// Its id is known with other content.
    pub conflicts: bool,
    /// What is left to do.
    pub follow_up: FollowUp,
}

/// The work that a sender need not wait for. Losing it loses no event.
#[derive(Debug, Default)]
#[must_use = "run it once the producer has answered"]
pub struct FollowUp {
    /// The message for the queue, if no worker has taken the event yet.
    pub message: Option<QueueMessage>,
    /// Objects that no event refers to, which are to be deleted.
    orphans: Vec<String>,
    /// A duplicate's new signature, which no worker will see.
    signature: Option<SignatureClaim>,
}

impl FollowUp {
    /// Does the work, and reports what fails.
    pub async fn run(self, ledger: &Ledger) {
        ledger.hint(self.message.as_slice(), Duration::ZERO).await;
        for name in &self.orphans {
            if let Err(fault) = ledger.delete_object(name).await {
                ledger.report("discard", &fault);
            }
        }
        if let Some(claim) = &self.signature
            && let Err(fault) = claim.make(ledger).await
        {
            ledger.report("guard", &fault);
        }
    }
}

/// Stores the event unless it is known. The first event of an id is never changed. A later event
/// with another scope is an event of its own. A later event with other content is stored beside the
/// first, as a variant.
pub async fn store(ledger: &Ledger, proven: Proven) -> Result<Ingested, Fault> {
    let Proven { event, content, variants } = proven;
    let mut key = event_key(&ledger.config.environment, &event.source, &event.id);
    let mut offer = Offer { ledger, event, content, orphans: Vec::new(), record: None };
    let mut found = offer.put(&key).await?;

    let scoped = found.as_ref().filter(|known| !counts_for_all_versions(ledger, known));
    let known_scope = scoped.and_then(|known| known.scope.as_ref());
    if let Some((known, own)) = known_scope.zip(offer.event.scope.as_ref())
        && known != own
    {
        key = later_key(&key.group, own);
        found = offer.put(&key).await?;
    }

    let rival = found.as_ref().filter(|known| has_other_content(known, &offer.event));
    let (conflicts, delivers) = (rival.is_some(), variants == Variants::Deliver);
    let rival_signature = rival.map(|known| known.single_use.clone());
    // A variant of an erased event is not stored if it would be held, since that would only bring
    // back the erased content.
    if rival.is_some_and(|known| delivers || !matches!(known.stage, Stage::Erased(_))) {
        key = later_key(&key.group, &[scope_in(&key), &offer.event.hash].concat());
        if !delivers {
            offer.event.stage = Stage::Held(Hold::Variant);
        }
        found = offer.put(&key).await?;
    }

    let Offer { event, orphans, record, .. } = offer;
    let outcome = match found {
        Some(_) => Outcome::Duplicate,
        None if conflicts && !delivers => Outcome::Variant,
        None => Outcome::Accepted,
    };
    ledger.emit(Telemetry::Received { event: event.about(), outcome });
    if outcome == Outcome::Accepted && event.stage == Stage::Superseded {
        ledger.emit(Telemetry::Superseded(event.about()));
    }
    if let (Outcome::Accepted, Stage::Held(hold)) = (outcome, event.stage) {
        ledger.emit(Telemetry::Held { event: event.about(), hold });
    }
    // No worker sees a duplicate or a held variant, so their signatures are claimed here.
    let first_signature = found.as_ref().map(|known| known.single_use.clone()).or(rival_signature);
    let is_signed_afresh = first_signature.is_some_and(|first| first != event.single_use);
    let signature = SignatureClaim::new(ledger, &key, &event).filter(|_| is_signed_afresh);
    let message = (found.unwrap_or(event).is_untouched())
        .then(|| QueueMessage { record: record.map(Box::new), ..QueueMessage::to_event(key) });
    Ok(Ingested { outcome, conflicts, follow_up: FollowUp { message, orphans, signature } })
}

/// The write that stores the event, for a producer that commits it together with other writes.
pub async fn creation(ledger: &Ledger, proven: Proven) -> Result<Write, Fault> {
    let Proven { mut event, content, .. } = proven;
    let key = event_key(&ledger.config.environment, &event.source, &event.id);
    ledger.creation(&key, &mut event, &content).await
}

/// An event for which a free key in the store is being sought.
struct Offer<'a> {
    ledger: &'a Ledger,
    event: Event,
    content: Content,
    orphans: Vec<String>,
    record: Option<NewRecord>,
}

impl Offer<'_> {
    /// Stores the event under `key`, or returns the event that is there.
    ///
    /// Each put writes an object of its own. If two records shared an object, the expiry of either
    /// record would delete the other's body.
    async fn put(&mut self, key: &Key) -> Result<Option<Event>, Fault> {
        // A fetched copy of another API version is held. Its webhook has the right version, and
        // replaces it.
        let is_webhook = self.event.via != Some(Via::CatchUp);
        let gives_way = |known: &Event| is_webhook && known.stage == Stage::Held(Hold::OtherShape);
        let created = self.ledger.create(key, &mut self.event, &self.content, gives_way).await?;
        let (found, unused) = match created {
            Created::Stored { replaced, record } => {
                self.record = record;
                (None, replaced.map(|event| event.body))
            }
            // A try that the SDK gave up on can still reach the store. If the known event has
            // expired by then, that try stores an event which needs its object. So near an expiry,
            // only the sweeper may remove the object.
            Created::Found(known) => {
                let stays = self.ledger.outlasts_requests(&known);
                (Some(known), stays.then(|| self.event.body.clone()))
            }
        };
        if let Some(Placement::Object(name)) = unused {
            self.orphans.push(name);
        }
        Ok(found)
    }
}

/// Some APIs list an event in only one API version. The fetched copy then counts as the webhook of
/// every version.
fn counts_for_all_versions(ledger: &Ledger, known: &Event) -> bool {
    let settings = || ledger.config.sources.get(&known.source)?.catch_up.as_ref();
    known.via == Some(Via::CatchUp) && settings().is_some_and(|it| !it.api.same.is_empty())
}

/// A sender's API does not return the webhook's exact bytes, so content is not compared if either
/// event was fetched.
fn has_other_content(known: &Event, own: &Event) -> bool {
    known.hash != own.hash && ![known.via, own.via].contains(&Some(Via::CatchUp))
}
