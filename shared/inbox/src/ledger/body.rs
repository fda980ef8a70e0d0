//! Where an event's content goes: into its record, compressed if that saves a write unit, and a
//! large body into an object.

use std::{cell::RefCell, fmt, time::Duration};

use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use super::{Fault, Keyed, Ledger, Loaded};
use crate::{
    MAX_CONTEXT, RequestContext, Time,
    ports::Key,
    record::{Event, LATER_PREFIX, Placement, RecordKind, first_key, later_key},
};

/// Content below this size is not compressed: with its record it fits in one kilobyte, the unit of
/// billing.
const MAX_PLAIN: usize = 400;

/// A larger body is not worth trying to compress. This also means that whatever
/// is too large for a destination's message is already an object to refer to.
const MAX_COMPRESSIBLE: usize = 32 * 1024;

/// An event's record is written three times and then kept, so beyond this an object is cheaper.
const MAX_INLINE: usize = 4 * 1024;

/// A damaged record cannot make us allocate more than this.
const MAX_DECOMPRESSED: usize = MAX_COMPRESSIBLE + 2 * MAX_CONTEXT;

thread_local! {
    // Making a zstd context costs about as much as using it on a small body.
    static COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::new(1).expect("1 is a valid level").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// All that an event keeps of its request.
#[derive(Clone, Default)]
pub struct Content {
    /// The bytes that the sender signed.
    pub body: Bytes,
    /// The query and the headers.
    pub context: RequestContext,
}

impl From<Bytes> for Content {
    fn from(body: Bytes) -> Self {
        Self { body, context: RequestContext::default() }
    }
}

/// The name of the object that holds a large body.
///
/// Each request writes a name of its own, so removing an orphan can never take a body from a retry
/// that is just being stored. Names sort by time, so the sweeper looks at each only once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectName {
    /// When its request arrived.
    pub written: Time,
    /// The group of its event's key.
    pub group: String,
    /// The end of its event's key or, for an id's first event, the content hash.
    pub member: String,
    nonce: String,
}

impl ObjectName {
    /// After this long, the request that wrote an object has stored its event, or never will.
    pub const SETTLED: Duration = Duration::from_secs(60 * 60);

    /// Takes a name apart; `None` if Pokea did not make it.
    pub fn parse(name: &str) -> Option<Self> {
        let [written, group, member, nonce] = *name.split('-').collect::<Vec<_>>() else {
            return None;
        };
        let is_hex = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_hexdigit());
        [group, member, nonce].into_iter().all(is_hex).then_some(Self {
            written: Time(written.parse().ok()?),
            group: group.to_owned(),
            member: member.to_owned(),
            nonce: nonce.to_owned(),
        })
    }

    /// Text that sorts after every name written before `time`, and before all others.
    pub fn boundary(time: Time) -> String {
        format!("{:013}", time.0)
    }

    /// Where its event can be: at the id's first key, or at a later one.
    fn keys(&self) -> [Key; 2] {
        [first_key(&self.group), later_key(&self.group, &self.member)]
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { written, group, member, nonce } = self;
        write!(f, "{}-{group}-{member}-{nonce}", Self::boundary(*written))
    }
}

impl Ledger {
    /// The record of the last object name that the sweeper has checked. Any orphan has a later
    /// name.
    pub async fn objects_cursor(&self) -> Result<Keyed<String>, Fault> {
        self.read(self.keyed(RecordKind::ObjectCursor, &[])).await
    }

    /// Up to `limit` names of objects that sort after `after`.
    pub async fn list_objects(&self, after: &str, limit: usize) -> Result<Vec<String>, Fault> {
        Ok(self.ports.objects.list(after, limit).await?)
    }

    pub(crate) async fn put_object(&self, name: &str, bytes: Bytes) -> Result<(), Fault> {
        Ok(self.ports.objects.put(name, bytes).await?)
    }

    pub(crate) async fn get_object(&self, name: &str) -> Result<Option<Bytes>, Fault> {
        Ok(self.ports.objects.get(name).await?)
    }

    /// Removes an object that no event refers to.
    pub async fn delete_object(&self, name: &str) -> Result<(), Fault> {
        Ok(self.ports.objects.delete(name).await?)
    }

    /// The event whose body an object is; `None` if it is an orphan.
    pub async fn owner_of(&self, name: &ObjectName) -> Result<Option<Loaded>, Fault> {
        let placement = Placement::Object(name.to_string());
        for key in name.keys() {
            if let Some(owner) = self.load(&key).await?.filter(|it| it.event().body == placement) {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    /// Whether an object is an orphan that will never get an event. A request that is still running
    /// can store an event only under a key that is free.
    pub async fn is_abandoned(&self, name: &ObjectName) -> Result<bool, Fault> {
        let [first, later] = name.keys();
        let (first, later) = (self.load(&first).await?, self.load(&later).await?);
        let (first, later) = (first.as_ref().map(Loaded::event), later.as_ref().map(Loaded::event));
        let placement = Placement::Object(name.to_string());
        if first.into_iter().chain(later).any(|event| event.body == placement) {
            return Ok(false);
        }
        let is_duplicate = first.is_some_and(|first| {
            self.outlasts_requests(first)
                && (first.hash == name.member || later.is_some_and(|it| self.outlasts_requests(it)))
        });
        Ok(is_duplicate || self.now().since(name.written) >= ObjectName::SETTLED)
    }

    /// Whether the event will stay in the store until every request that has begun can no longer
    /// write.
    pub(crate) fn outlasts_requests(&self, event: &Event) -> bool {
        event.expires.is_none_or(|end| end > self.now() + ObjectName::SETTLED)
    }

    /// Stores the body if it is large, and returns the bytes that go in the event's record.
    pub(super) async fn place_body(
        &self,
        key: &Key,
        event: &mut Event,
        Content { body, context }: &Content,
    ) -> Result<Bytes, Fault> {
        let context = context.encode();
        (event.size, event.context_size) = (body.len(), context.len());
        if body.len() <= MAX_COMPRESSIBLE {
            let plain = [&context, &body[..]].concat();
            let compressed = (plain.len() >= MAX_PLAIN).then(|| compress(&plain));
            let (placement, bytes) = match compressed.filter(|it| it.len() < plain.len()) {
                Some(compressed) => (Placement::Zstd, compressed),
                None => (Placement::Plain, plain),
            };
            // The context stays in the record either way, so only the body counts.
            if bytes.len() <= MAX_INLINE + context.len() {
                event.body = placement;
                return Ok(bytes.into());
            }
        }
        let name = ObjectName {
            written: self.now(),
            group: key.group.clone(),
            member: key.member.strip_prefix(LATER_PREFIX).unwrap_or(&event.hash).to_owned(),
            nonce: format!("{:016x}", event.nonce),
        }
        .to_string();
        self.ports.objects.put(&name, body.clone()).await?;
        event.body = Placement::Object(name);
        Ok(if context.is_empty() { Bytes::new() } else { compress(&context).into() })
    }

    /// The event's bytes as they arrived, and its context. An erased event has neither.
    pub async fn content(&self, loaded: &Loaded) -> Result<Content, Fault> {
        let mut content = match loaded.lacks_body {
            true => self.reload(loaded).await?.content_in_record()?,
            false => loaded.content_in_record()?,
        };
        if let Placement::Object(name) = &loaded.event().body {
            let body = self.ports.objects.get(name).await?;
            content.body = body.ok_or_else(|| Fault::Gone(loaded.key().clone()))?;
        }
        Ok(content)
    }

    /// [`Self::content`], or `None` if the content is damaged or gone, which a retry would not
    /// mend.
    pub async fn content_unless_lost(&self, loaded: &Loaded) -> Result<Option<Content>, Fault> {
        match self.content(loaded).await {
            Err(fault @ Fault::Unavailable(_)) => Err(fault),
            result => Ok(result.ok()),
        }
    }

    /// The body of [`Self::content`].
    pub async fn body(&self, loaded: &Loaded) -> Result<Bytes, Fault> {
        Ok(self.content(loaded).await?.body)
    }
}

impl Loaded {
    /// The event's context, which is always in its record.
    pub fn context(&self) -> Result<RequestContext, Fault> {
        Ok(self.content_in_record()?.context)
    }

    fn content_in_record(&self) -> Result<Content, Fault> {
        let (event, stored) = (self.event(), &self.head.body);
        let decompress = |body_size: usize| {
            let size = body_size.saturating_add(event.context_size).min(MAX_DECOMPRESSED);
            DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(stored, size)).ok().map(Bytes::from)
        };
        let bytes = match event.body {
            Placement::Plain => Some(stored.clone()),
            Placement::Zstd => decompress(event.size),
            Placement::Object(_) if stored.is_empty() => Some(Bytes::new()),
            Placement::Object(_) => decompress(0),
        };
        let content = bytes.filter(|_| !self.lacks_body).and_then(|bytes| {
            let context = RequestContext::decode(bytes.get(..event.context_size)?)?;
            Some(Content { body: bytes.slice(event.context_size..), context })
        });
        content.ok_or_else(|| Fault::Unreadable(self.key().clone()))
    }
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(bytes)).expect("any bytes can be compressed")
}
