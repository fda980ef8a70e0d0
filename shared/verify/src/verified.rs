//! The results of a verification.

use std::fmt;

use bytes::Bytes;
use http::Method;

/// An answer to the sender.
pub type Reply = http::Response<Bytes>;

/// The kind of an accepted request.
pub enum Verdict {
    /// An event to store.
    Event(Verified),
    /// A check of the endpoint: answer it and store nothing.
    Handshake(Reply),
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(event) => event.fmt(f),
            Self::Handshake(reply) => f.debug_tuple("Handshake").field(&reply.status()).finish(),
        }
    }
}

/// What tells one event from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Id {
    /// The sender's event id, of any length and any characters.
    Given(String),
    /// The sender gives no id: use the content hash.
    Content,
    /// The sender gives no id, and equal bodies are distinct events: make a new id each time.
    Fresh,
}

/// An event whose sender is proven.
#[derive(Clone)]
pub struct Verified {
    pub(crate) id: Id,
    pub(crate) scope: Option<[u8; 32]>,
    pub(crate) single_use: Option<[u8; 32]>,
    pub(crate) signed_by: Option<usize>,
    pub(crate) method: Method,
    pub(crate) query: String,
    pub(crate) event_type: String,
    pub(crate) content_hash: [u8; 32],
    pub(crate) body: Bytes,
    pub(crate) content_type: Option<String>,
    pub(crate) guards_content: bool,
    pub(crate) is_batch: bool,
    pub(crate) reply: Option<Box<Reply>>,
}

impl Verified {
    /// What to deduplicate on.
    pub fn id(&self) -> &Id {
        &self.id
    }

    /// A digest of the scheme's `scope` values, which tell apart genuine events that share an id.
    /// An event without an id always has a scope, which also covers the type and the signed query.
    pub fn scope(&self) -> Option<[u8; 32]> {
        self.scope
    }

    /// A digest of the signed text, if that text is particular to the event but is not the whole
    /// body. The caller must accept only one body for each digest.
    pub fn single_use(&self) -> Option<[u8; 32]> {
        self.single_use
    }

    /// Which of [`Keys::signing`](crate::Keys::signing) made the signature.
    pub fn signed_by(&self) -> Option<usize> {
        self.signed_by
    }

    /// The request's method. An item of a batch has the scheme's usual method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The raw query, less the scheme's credentials. Empty for an event sent by GET, whose query is its
    /// [`body`](Self::body), and for an item, whose batch has the query.
    pub fn query(&self) -> &str {
        &self.query
    }

    /// The event's type; empty if it has none.
    pub fn event_type(&self) -> &str {
        &self.event_type
    }

    /// SHA-256 of the body, less the values of the scheme's volatile fields.
    pub fn content_hash(&self) -> [u8; 32] {
        self.content_hash
    }

    /// What to store: the raw bytes or, for an event sent by GET, its query as a form. A token or
    /// signature that could be reused to forge other events is removed.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The media type of [`body`](Self::body).
    pub fn content_type(&self) -> Option<&str> {
        self.content_type.as_deref()
    }

    /// Whether the same content under another id is a replay. True if the id is unsigned and the
    /// sender's distinct events never have equal bodies.
    pub fn guards_content(&self) -> bool {
        self.guards_content
    }

    /// Whether to pass the stored body to [`Scheme::split`](crate::Scheme::split).
    pub fn is_batch(&self) -> bool {
        self.is_batch
    }

    /// The answer once the event is stored.
    pub fn reply(&self) -> Reply {
        self.reply.as_deref().cloned().unwrap_or_default()
    }
}

impl fmt::Debug for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verified")
            .field("id", &self.id)
            .field("event_type", &self.event_type)
            .finish_non_exhaustive()
    }
}

/// A batch taken apart.
#[derive(Clone)]
pub struct Batch {
    /// The batch's JSON with its list of items emptied. Empty for JSON Lines.
    pub envelope: Bytes,
    /// Each item with its own bytes, id, type and hash.
    pub items: Vec<Verified>,
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("items", &self.items).finish_non_exhaustive()
    }
}
