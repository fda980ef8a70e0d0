//! What the producers hand to ingest.

use bytes::Bytes;
use http::HeaderMap;
use pokea_verify::{Id, Variants, Verified};
use sha2::{Digest, Sha256};

use crate::{
    About, Content, Ledger, Loaded, RequestContext,
    config::{OUTBOX, Source},
    digest,
    ports::Key,
    record::{Event, Hold, Origin, SCOPE_DIGITS, Stage, Via},
};

/// The prefixes of the ids that Pokea makes for events without an id.
const CONTENT_ID: &str = "sha256:";
const FRESH_ID: &str = "new:";

/// The id that the sender gave an event, if it gave one.
pub fn senders_id(event: &Event) -> Option<&str> {
    (!is_made_up(&event.id)).then_some(&event.id)
}

/// Whether Pokea made an id, for an event that came without one.
pub fn is_made_up(id: &str) -> bool {
    [CONTENT_ID, FRESH_ID].iter().any(|start| id.starts_with(start))
}

/// An event that may be stored. There is a constructor for each producer, and each takes that
/// producer's proof: only a scheme makes a [`Verified`].
pub struct Proven {
    pub(super) event: Event,
    pub(super) content: Content,
    pub(super) variants: Variants,
}

impl Proven {
    /// A request, with these headers, that the scheme of the source `name` has verified.
    pub fn request(
        ledger: &Ledger,
        (name, source): (&str, &Source),
        verified: &Verified,
        headers: &HeaderMap,
    ) -> Self {
        let fresh_id = || format!("{:016x}{:016x}", ledger.random(), ledger.random());
        let mut proven = Self::verified(ledger, name, verified, source.scheme.variants(), fresh_id);
        proven.content.context = RequestContext::capture(source, verified, headers);
        proven.event.is_listed = source.is_listed;
        proven.event.batch_scheme = verified.is_batch().then(|| source.scheme_name.clone());
        proven
    }

    /// A webhook as the sender's API has given it. Unless it `fits` the source's webhooks, it is held.
    pub fn fetched(
        ledger: &Ledger,
        source: (&str, &Source),
        fetched: &Verified,
        headers: &HeaderMap,
        fits: bool,
    ) -> Self {
        let mut proven = Self::request(ledger, source, fetched, headers);
        proven.event.via = Some(Via::CatchUp);
        if !fits {
            // Without a scope, the fetched copy matches its webhook of any API version.
            (proven.event.stage, proven.event.scope) = (Stage::Held(Hold::OtherShape), None);
        }
        proven
    }

    /// The item at a position in a stored batch.
    pub fn item(
        ledger: &Ledger,
        (batch, position): (&Loaded, usize),
        item: &Verified,
        context: RequestContext,
        variants: Variants,
    ) -> Self {
        // A random id would make a second event of the item when the batch is split again.
        let fresh_id = || digest(&[&batch.key().to_string(), &position.to_string()]);
        let mut proven = Self::verified(ledger, &batch.event().source, item, variants, fresh_id);
        proven.content.context = context;
        proven.event.via = batch.event().via;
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
        Self { event, content: body.into(), variants: Variants::Hold }
    }

    /// Any event, for a test or a benchmark.
    #[cfg(feature = "fixtures")]
    pub fn assumed(event: Event, body: Bytes) -> Self {
        Self { event, content: body.into(), variants: Variants::Hold }
    }

    /// Records that the request waited in the quarantine, as the entry with this number.
    pub(crate) fn recovered(mut self, entry: u64) -> Self {
        self.event.via = Some(Via::Quarantine);
        // A random id would make a second event of the request if the recovery ran again.
        if self.event.id.starts_with(FRESH_ID) {
            self.event.id = format!("{FRESH_ID}{}", digest(&[&entry.to_string()]));
        }
        self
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
            Id::Content => &format!("{CONTENT_ID}{}", hex::encode(hash)),
            Id::Fresh => &format!("{FRESH_ID}{}", fresh_id()),
        };
        let about = About { source, id, event_type: verified.event_type() };
        let event = Event {
            stage: if verified.is_batch() { Stage::Batch(0) } else { Stage::New },
            scope: verified.scope().map(|scope| hex::encode(&scope[..SCOPE_DIGITS / 2])),
            single_use: verified.single_use().map(|signed| hex::encode(&signed[..16])),
            guarded: verified.guards_content(),
            ..Event::new(about, verified.content_type(), &hash, ledger.now())
        };
        Self { event, content: verified.body().clone().into(), variants }
    }
}
