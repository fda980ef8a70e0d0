//! Where a body goes: beside its event, compressed if that saves a write unit, or into an object.

use std::{cell::RefCell, fmt, time::Duration};

use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use super::{Fault, Keyed, Ledger, Loaded};
use crate::{
    Time,
    ports::Key,
    record::{Event, Placement, RecordKind, first_key, variant_key},
};

/// A body up to this size shares a kilobyte, the unit of billing, with its record.
const MAX_PLAIN: usize = 400;

/// A larger body is not worth trying to compress. This also bounds decompression, and means that
/// whatever is too large for a destination's message is already an object to refer to.
const MAX_COMPRESSIBLE: usize = 32 * 1024;

/// An event's record is written three times and then kept, so beyond this an object is cheaper.
const MAX_INLINE: usize = 4 * 1024;

thread_local! {
    // Setting one up costs about as much as using it on a small body.
    static COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::new(1).expect("1 is a valid level").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// The name of a large body.
///
/// Each request writes a name of its own, so removing an orphan can never take a body from a retry
/// that is just being stored. Names sort by time, so the sweeper looks at each only once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectName {
    /// When its request arrived.
    pub written: Time,
    /// The group of its event's key.
    pub group: String,
    /// Its event's content hash.
    pub hash: String,
    nonce: String,
}

impl ObjectName {
    /// By now the request that wrote an object has long since stored its event, or never will.
    pub const SETTLED: Duration = Duration::from_secs(60 * 60);

    /// Takes a name apart; `None` if Pokea did not make it.
    pub fn parse(name: &str) -> Option<Self> {
        let [written, group, hash, nonce] = *name.split('-').collect::<Vec<_>>() else {
            return None;
        };
        let is_hex = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_hexdigit());
        [group, hash, nonce].into_iter().all(is_hex).then_some(Self {
            written: Time(written.parse().ok()?),
            group: group.to_owned(),
            hash: hash.to_owned(),
            nonce: nonce.to_owned(),
        })
    }

    /// Text that sorts after every name written before `time`, and before all others.
    pub fn boundary(time: Time) -> String {
        format!("{:013}", time.0)
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { written, group, hash, nonce } = self;
        write!(f, "{}-{group}-{hash}-{nonce}", Self::boundary(*written))
    }
}

impl Ledger {
    /// The record of the last object name that the sweeper has looked at. Orphans lie beyond it.
    pub async fn objects_cursor(&self) -> Result<Keyed<String>, Fault> {
        self.read(self.keyed(RecordKind::ObjectCursor, &[])).await
    }

    /// Up to `limit` names of objects that sort after `after`.
    pub async fn list_objects(&self, after: &str, limit: usize) -> Result<Vec<String>, Fault> {
        Ok(self.ports.objects.list(after, limit).await?)
    }

    /// Removes an object that no event refers to.
    pub async fn delete_object(&self, name: &str) -> Result<(), Fault> {
        Ok(self.ports.objects.delete(name).await?)
    }

    /// The event whose body an object is; `None` if it is an orphan.
    pub async fn owner_of(&self, name: &ObjectName) -> Result<Option<Loaded>, Fault> {
        let placement = Placement::Object(name.to_string());
        for key in [first_key(&name.group), variant_key(&name.group, &name.hash)] {
            if let Some(owner) = self.load(&key).await?.filter(|it| it.event().body == placement) {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    /// Stores the body if it is large, and returns the bytes that go in the event's record.
    pub(super) async fn place_body(
        &self,
        key: &Key,
        event: &mut Event,
        body: &Bytes,
    ) -> Result<Bytes, Fault> {
        event.size = body.len();
        let compressed = (MAX_PLAIN..=MAX_COMPRESSIBLE)
            .contains(&body.len())
            .then(|| COMPRESSOR.with_borrow_mut(|zstd| zstd.compress(body)).ok())
            .flatten()
            .filter(|compressed| compressed.len() < body.len());
        let (placement, bytes) = match compressed {
            Some(compressed) => (Placement::Zstd, compressed.into()),
            None => (Placement::Plain, body.clone()),
        };
        if bytes.len() <= MAX_INLINE {
            event.body = placement;
            return Ok(bytes);
        }
        let name = ObjectName {
            written: self.now(),
            group: key.group.clone(),
            hash: event.hash.clone(),
            nonce: format!("{:016x}", event.nonce),
        }
        .to_string();
        self.ports.objects.put(&name, body.clone()).await?;
        event.body = Placement::Object(name);
        Ok(Bytes::new())
    }

    /// The event's bytes, as they arrived. An erased event has none.
    pub async fn body(&self, loaded: &Loaded) -> Result<Bytes, Fault> {
        let stored = &loaded.head.body;
        match &loaded.event().body {
            Placement::Plain => Ok(stored.clone()),
            Placement::Zstd => {
                let size = loaded.event().size.min(MAX_COMPRESSIBLE);
                DECOMPRESSOR
                    .with_borrow_mut(|zstd| zstd.decompress(stored, size))
                    .map(Bytes::from)
                    .map_err(|_| Fault::Unreadable(loaded.key().clone()))
            }
            Placement::Object(name) => {
                self.ports.objects.get(name).await?.ok_or_else(|| Fault::Gone(loaded.key().clone()))
            }
        }
    }
}
