//! The first write of an event, which only [ingest](crate::ingest) makes.

use super::{
    Content, Fault, Ledger,
    layout::{self, Head},
};
use crate::{
    NewRecord,
    ports::{Expect, Item, Key, Write, WriteError},
    record::{Event, Placement, Stage},
};

impl Ledger {
    /// Stores the body if it is large, and returns the write that stores the event under `key`.
    pub(crate) async fn creation(
        &self,
        key: &Key,
        event: &mut Event,
        content: &Content,
    ) -> Result<Write, Fault> {
        event.nonce = self.random();
        let bytes = self.place_body(key, event, content).await?;
        self.apply_retention(event);
        let (head, _) = layout::items(key, event, bytes, self.ports.store.shards(), |_| false);
        Ok(Write::Put(Box::new(Item { revision: self.revision(), ..head }), Expect::Absent))
    }

    /// Stores the event under `key`. An event that is there already is replaced only if `gives_way`
    /// returns true for it.
    pub(crate) async fn create(
        &self,
        key: &Key,
        event: &mut Event,
        content: &Content,
        gives_way: impl Fn(&Event) -> bool,
    ) -> Result<Created, Fault> {
        let (mut write, mut replaced) = (self.creation(key, event, content).await?, None);
        loop {
            let item = match self.write(vec![write.clone()]).await {
                Ok(()) => return Ok(Created::Stored { replaced, record: copy(write, event) }),
                Err(WriteError::Conflict { found: Some(item), .. }) => item,
                Err(WriteError::Conflict { found: None, .. }) => {
                    return Err(Fault::Contended(key.clone()));
                }
                Err(WriteError::Unavailable(error)) => return Err(error.into()),
            };
            let found = Head::decode(&item)?.event;
            // A retry by the SDK can find the event that its first try stored. A worker may have
            // changed the revision since, so the nonce identifies the event.
            if found.nonce == event.nonce {
                return Ok(Created::Stored { replaced, record: None });
            }
            match &mut write {
                Write::Put(_, expect) if gives_way(&found) => {
                    *expect = Expect::Revision(item.revision)
                }
                _ => return Ok(Created::Found(found)),
            }
            replaced = Some(found);
        }
    }
}

/// A copy of the record for the queue's message, if that saves the worker a read.
fn copy(write: Write, event: &Event) -> Option<NewRecord> {
    let Write::Put(item, _) = write else { return None };
    // For a batch, or a body in an object, the worker reads before its first write anyway.
    let is_useful = event.stage == Stage::New && !matches!(event.body, Placement::Object(_));
    // SQS refuses a few characters that a sender's id may have. A reference is a part of a URL
    // that only its sender should know.
    let may_travel = item.data.is_ascii() && event.reference.is_none();
    let Item { revision, format, data, .. } = *item;
    (is_useful && may_travel).then_some(NewRecord { revision: revision.0, format, data })
}

pub(crate) enum Created {
    Stored { replaced: Option<Event>, record: Option<NewRecord> },
    Found(Event),
}
