//! Hands each item of a batch to ingest. Storing an item twice is harmless, so this needs no lease,
//! only a record of how far it has come.

use std::time::Duration;

use futures_util::future::try_join_all;
use pokea_inbox::{
    Fault, Ledger, Loaded, QueueMessage, Telemetry,
    ingest::{self, Proven},
    record::{Event, Stage},
};
use pokea_verify::{Batch, Variants};
use tokio::time::Instant;

use super::Unfinished;
use crate::{dispatch::BOOKKEEPING, requeue};

const ITEMS_AT_ONCE: usize = 32;
const ITEMS_BETWEEN_CHECKPOINTS: usize = 32 * ITEMS_AT_ONCE;

/// Does nothing to an event that is not a batch.
pub(super) async fn split(
    ledger: &Ledger,
    loaded: &mut Loaded,
    message: &QueueMessage,
    deadline: Instant,
) -> Result<(), Unfinished> {
    if let Stage::Batch(done) = loaded.event().stage {
        let body = ledger.body(loaded).await?;
        let scheme = ledger.config.sources.get(&loaded.event().source).map(|source| &source.scheme);
        match scheme.and_then(|scheme| Some((scheme.split(&body)?, scheme.variants()))) {
            Some((batch, variants)) => {
                let split = Split { ledger, batch, variants, message };
                split.store_items(loaded, done, deadline).await?;
                split.finish(loaded).await?;
            }
            // What cannot be split is delivered whole.
            None => ledger.update(loaded, |event| advance(event, Stage::New)).await?,
        }
    }
    // Also for a message that has come again: the whole batch would outlast an item's erasure.
    if let Event { stage: Stage::Split(_), former_object: Some(name), .. } = loaded.event() {
        ledger.delete_object(name).await?;
    }
    Ok(())
}

struct Split<'a> {
    ledger: &'a Ledger,
    batch: Batch,
    variants: Variants,
    message: &'a QueueMessage,
}

impl Split<'_> {
    async fn store_items(
        &self,
        loaded: &mut Loaded,
        done: usize,
        deadline: Instant,
    ) -> Result<(), Unfinished> {
        let items = self.batch.items.len();
        for start in (done..items).step_by(ITEMS_AT_ONCE) {
            let end = items.min(start + ITEMS_AT_ONCE);
            let stored = try_join_all((start..end).map(|at| self.store_item(loaded, at))).await?;
            let messages = stored.into_iter().flatten().collect();
            requeue::send(self.ledger, self.message, messages, Duration::ZERO).await;

            let late = Instant::now() + BOOKKEEPING > deadline;
            if end < items && (late || end.is_multiple_of(ITEMS_BETWEEN_CHECKPOINTS)) {
                self.ledger.update(loaded, |event| advance(event, Stage::Batch(end))).await?;
                if late {
                    return Err(Unfinished::OutOfTime);
                }
            }
        }
        Ok(())
    }

    /// Returns the item's message, to be sent together with those of its neighbours.
    async fn store_item(&self, loaded: &Loaded, at: usize) -> Result<Option<QueueMessage>, Fault> {
        let item = Proven::item(self.ledger, loaded, at, &self.batch.items[at], self.variants);
        let mut follow_up = ingest::store(self.ledger, item).await?.follow_up;
        let message = follow_up.message.take();
        follow_up.run(self.ledger).await;
        Ok(message)
    }

    /// Keeps only what stood around the items, so that each has one copy to retain or erase.
    async fn finish(&self, loaded: &mut Loaded) -> Result<(), Fault> {
        let items = self.batch.items.len();
        let finish = |event: &mut Event| {
            let ours = matches!(event.stage, Stage::Batch(_));
            advance(event, Stage::Split(items));
            ours
        };
        if self.ledger.replace_body(loaded, &self.batch.envelope, finish).await? {
            self.ledger.emit(Telemetry::Split { event: loaded.event().about(), items });
        }
        Ok(())
    }
}

/// Another worker may have got further, or an operator may have erased the batch.
fn advance(event: &mut Event, to: Stage) {
    if let Stage::Batch(done) = event.stage
        && !matches!(to, Stage::Batch(next) if next <= done)
    {
        event.stage = to;
    }
}
