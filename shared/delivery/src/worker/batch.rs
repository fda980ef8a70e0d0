//! Hands each item of a batch to ingest. Storing an item twice is harmless, so this needs no lease,
//! only a record of how far it has come.

use std::time::Duration;

use futures_util::future::try_join_all;
use pokea_inbox::{
    Config, Content, Fault, Ledger, Loaded, QueueMessage, RequestContext, Telemetry,
    ingest::{self, Proven},
    record::{Event, Hold, Stage},
};
use pokea_verify::{Batch, Scheme, Variants};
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
        match scheme_of(loaded.event(), &ledger.config) {
            Some(scheme) => {
                let Content { body, context } = ledger.content(loaded).await?;
                if let Some(batch) = scheme.split(&body) {
                    let (context, variants) =
                        (context.of_items(&batch.envelope), scheme.variants());
                    let split = Split { ledger, batch, context, variants, message };
                    split.store_items(loaded, done, deadline).await?;
                    split.finish(loaded).await?;
                } else {
                    // What cannot be split is delivered whole.
                    ledger.update(loaded, |event| advance(event, Stage::New)).await?;
                }
            }
            None => hold(ledger, loaded).await?,
        }
    }
    // A repeated message retries this deletion, because the batch's object would otherwise keep a
    // copy of an item that has been erased.
    if let Event { stage: Stage::Split(_), former_object: Some(name), .. } = loaded.event() {
        ledger.delete_object(name).await?;
    }
    Ok(())
}

/// The scheme that verified the batch or, if that scheme is not known, the source's scheme.
fn scheme_of(event: &Event, config: &Config) -> Option<Scheme> {
    let source = config.sources.get(&event.source);
    match (source, &event.batch_scheme) {
        (Some(source), Some(name)) if source.scheme_name == *name => Some(source.scheme.clone()),
        (_, name) => name
            .as_ref()
            .and_then(|name| config.scheme(name))
            .or_else(|| Some(source?.scheme.clone())),
    }
}

async fn hold(ledger: &Ledger, loaded: &mut Loaded) -> Result<(), Fault> {
    let hold = Hold::UnsplitBatch;
    ledger.remember_source(&loaded.event().source).await?;
    ledger.update(loaded, |event| advance(event, Stage::Held(hold))).await?;
    ledger.emit(Telemetry::Held { event: loaded.event().about(), hold });
    Ok(())
}

struct Split<'a> {
    ledger: &'a Ledger,
    batch: Batch,
    /// The same for every item.
    context: RequestContext,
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
        let (item, context) = (&self.batch.items[at], self.context.clone());
        let item = Proven::item(self.ledger, (loaded, at), item, context, self.variants);
        let mut follow_up = ingest::store(self.ledger, item).await?.follow_up;
        let message = follow_up.message.take();
        follow_up.run(self.ledger).await;
        Ok(message)
    }

    /// Keeps only the envelope, so that each item has one copy to retain or erase.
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
