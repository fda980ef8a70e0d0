//! The first write of an event, which only [ingest](crate::ingest) makes.

use super::{
    Content, Fault, Ledger,
    layout::{self, Head},
};
use crate::{
    ports::{Expect, Item, Key, Write, WriteError},
    record::Event,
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

    /// Stores the event unless another is under `key` already, and returns that other event.
    pub(crate) async fn create(
        &self,
        key: &Key,
        event: &mut Event,
        content: &Content,
    ) -> Result<Option<Event>, Fault> {
        match self.write(vec![self.creation(key, event, content).await?]).await {
            Ok(()) => Ok(None),
            Err(WriteError::Conflict { found: Some(item), .. }) => {
                // A retry by the SDK can meet our own event after a worker has changed it.
                Ok(Some(Head::decode(&item)?.event).filter(|found| found.nonce != event.nonce))
            }
            Err(WriteError::Conflict { found: None, .. }) => Err(Fault::Contended(key.clone())),
            Err(WriteError::Unavailable(error)) => Err(error.into()),
        }
    }
}
