//! Stores an event once.

use bytes::Bytes;
use pokea_verify::{Id, Variants, Verified};

use super::{
    Fault, Ledger, ObjectName,
    layout::{self, Head},
};
use crate::{
    About, Note, Outcome, Pointer,
    ports::{Expect, Item, Key, Write, WriteError},
    record::{Event, Hold, Placement, Stage, event_key, variant_key},
};

/// What came of offering an event to the store.
#[derive(Debug)]
pub struct Intake {
    /// Whether it was new.
    pub outcome: Outcome,
    /// Its id is known with other content.
    pub conflicts: bool,
    /// Worth sending to the queue, since no worker has taken the event yet.
    pub pointer: Option<Pointer>,
    /// An object that was written for nothing.
    pub orphan: Option<String>,
}

impl Ledger {
    /// The record for something that a source's scheme has verified.
    pub fn draft(&self, source: &str, verified: &Verified) -> Event {
        let hash = verified.content_hash();
        let made_up;
        let id = match verified.id() {
            Id::Given(id) => id,
            Id::Content => {
                made_up = format!("sha256:{}", hex::encode(hash));
                &made_up
            }
            Id::Fresh => {
                made_up = format!("new:{:016x}{:016x}", self.random(), self.random());
                &made_up
            }
        };
        let about = About { source, id, event_type: verified.event_type() };
        Event {
            stage: if verified.is_batch() { Stage::Batch(0) } else { Stage::New },
            guarded: verified.guards_content(),
            ..Event::new(about, verified.content_type(), &hash, self.now())
        }
    }

    /// Stores the event unless its id is known. The first event of an id always stands; one with
    /// other content is stored beside it.
    pub async fn accept(
        &self,
        mut event: Event,
        body: &Bytes,
        variants: Variants,
    ) -> Result<Intake, Fault> {
        let mut key = event_key(&self.config.environment, &event.source, &event.id);
        let mut bytes = self.prepare(&key, &mut event, body).await?;
        let mut found = self.put_once(&key, &mut event, &bytes).await?;
        let standing = found.as_ref().unwrap_or(&event);
        let mut is_blocked = self.blocks_late_writes(standing);

        let conflicts = standing.hash != event.hash;
        let delivers = variants == Variants::Deliver;
        // A held variant would only bring back what an erasure has removed.
        if conflicts && (delivers || !matches!(standing.stage, Stage::Erased(_))) {
            key = variant_key(&key.group, &event.hash);
            if !delivers {
                event.stage = Stage::Held(Hold::Variant);
            }
            if !is_blocked {
                // Two records must not share an object: the first to go would take it along.
                bytes = self.prepare(&key, &mut event, body).await?;
            }
            found = self.put_once(&key, &mut event, &bytes).await?;
            is_blocked &= self.blocks_late_writes(found.as_ref().unwrap_or(&event));
        }

        let standing = found.as_ref().unwrap_or(&event);
        let outcome = match (standing.nonce == event.nonce, conflicts && !delivers) {
            (false, _) => Outcome::Duplicate,
            (true, false) => Outcome::Accepted,
            (true, true) => Outcome::Variant,
        };
        self.note(Note::Received { event: event.about(), outcome });
        if outcome == Outcome::Accepted && event.stage == Stage::Superseded {
            self.note(Note::Superseded(event.about()));
        }
        let pointer = standing.is_untouched().then(|| Pointer::to_event(key));
        let orphan = match event.body {
            Placement::Object(name) if outcome == Outcome::Duplicate && is_blocked => Some(name),
            _ => None,
        };
        Ok(Intake { outcome, conflicts, pointer, orphan })
    }

    /// A try that the SDK gave up on can still reach the store. If the standing event has expired
    /// by then, it makes an event that needs its object, so only the sweeper may remove that.
    fn blocks_late_writes(&self, standing: &Event) -> bool {
        standing.expires.is_none_or(|end| end > self.now() + ObjectName::SETTLED)
    }

    /// A write that stores the event, for a caller that commits it together with others.
    pub async fn creation(&self, mut event: Event, body: &Bytes) -> Result<Write, Fault> {
        let key = event_key(&self.config.environment, &event.source, &event.id);
        let bytes = self.prepare(&key, &mut event, body).await?;
        Ok(self.put_new(&key, &mut event, bytes))
    }

    async fn prepare(&self, key: &Key, event: &mut Event, body: &Bytes) -> Result<Bytes, Fault> {
        event.nonce = self.random();
        self.place_body(key, event, body).await
    }

    fn put_new(&self, key: &Key, event: &mut Event, bytes: Bytes) -> Write {
        self.apply_retention(event);
        let (head, _) = layout::items(key, event, bytes, self.ports.store.shards(), |_| false);
        Write::Put(Box::new(Item { revision: self.revision(), ..head }), Expect::Absent)
    }

    /// Returns the event that already stood under `key`, if one did.
    async fn put_once(
        &self,
        key: &Key,
        event: &mut Event,
        bytes: &Bytes,
    ) -> Result<Option<Event>, Fault> {
        match self.write(vec![self.put_new(key, event, bytes.clone())]).await {
            Ok(()) => Ok(None),
            Err(WriteError::Conflict { found: Some(item), .. }) => {
                Ok(Some(layout::decode::<Head>(&item)?.event))
            }
            Err(WriteError::Conflict { found: None, .. }) => Err(Fault::Contended(key.clone())),
            Err(WriteError::Unavailable(error)) => Err(error.into()),
        }
    }
}
