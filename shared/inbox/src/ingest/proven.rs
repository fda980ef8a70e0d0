//! What the producers hand to ingest.

use bytes::Bytes;
use pokea_verify::{Id, Variants, Verified};
use sha2::{Digest, Sha256};

use crate::{
    About, Ledger, Loaded,
    config::OUTBOX,
    digest,
    ports::Key,
    record::{Event, Origin, Stage},
};

/// An event that may be stored. There is a constructor for each producer, and each takes that
/// producer's proof: only a scheme makes a [`Verified`].
pub struct Proven {
    pub(super) event: Event,
    pub(super) body: Bytes,
    pub(super) variants: Variants,
}

impl Proven {
    /// A request that a source's scheme has verified.
    pub fn request(ledger: &Ledger, source: &str, verified: &Verified, variants: Variants) -> Self {
        let fresh_id = || format!("{:016x}{:016x}", ledger.random(), ledger.random());
        Self::verified(ledger, source, verified, variants, fresh_id)
    }

    /// An item of a stored batch.
    pub fn item(
        ledger: &Ledger,
        batch: &Loaded,
        position: usize,
        item: &Verified,
        variants: Variants,
    ) -> Self {
        // A random id would make a second event of the item when the batch is split again.
        let fresh_id = || digest(&[&batch.key().to_string(), &position.to_string()]);
        let mut proven = Self::verified(ledger, &batch.event().source, item, variants, fresh_id);
        proven.event.origin = Origin::Batch(batch.key().clone());
        proven
    }

    /// The JSON that a handler has emitted for the destination `to`, while handling `cause`.
    pub fn effect(
        ledger: &Ledger,
        cause: &Key,
        to: &str,
        [name, event_type]: [&str; 2],
        body: Bytes,
    ) -> Self {
        let about = About { source: OUTBOX, id: name, event_type };
        let event = Event {
            origin: Origin::Effect { cause: cause.clone(), to: to.to_owned() },
            ..Event::new(about, Some("application/json"), &Sha256::digest(&body), ledger.now())
        };
        Self { event, body, variants: Variants::Hold }
    }

    /// Any event, for a test or a benchmark.
    #[cfg(feature = "fixtures")]
    pub fn assumed(event: Event, body: Bytes) -> Self {
        Self { event, body, variants: Variants::Hold }
    }

    /// Records the callback that the request came through.
    pub(crate) fn through_callback(mut self, reference: &str, is_replaced: bool) -> Self {
        self.event.reference = Some(reference.to_owned());
        if is_replaced {
            self.event.stage = Stage::Superseded;
        }
        self
    }

    fn verified(
        ledger: &Ledger,
        source: &str,
        verified: &Verified,
        variants: Variants,
        fresh_id: impl FnOnce() -> String,
    ) -> Self {
        let hash = verified.content_hash();
        let id = match verified.id() {
            Id::Given(id) => id,
            Id::Content => &format!("sha256:{}", hex::encode(hash)),
            Id::Fresh => &format!("new:{}", fresh_id()),
        };
        let about = About { source, id, event_type: verified.event_type() };
        let event = Event {
            stage: if verified.is_batch() { Stage::Batch(0) } else { Stage::New },
            guarded: verified.guards_content(),
            ..Event::new(about, verified.content_type(), &hash, ledger.now())
        };
        Self { event, body: verified.body().clone(), variants }
    }
}
