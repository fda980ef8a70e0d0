//! Turns a batch into an event for each item. Storing an item twice is harmless, so this needs no
//! lease, only a note of how far it has come.

use std::time::Duration;

use futures_util::future::try_join_all;
use pokea_inbox::{
    Fault, Intake, Loaded, Note, Pointer, digest,
    record::{Event, Origin, Stage},
};
use pokea_verify::{Batch, Id, Variants, Verified};
use tokio::time::Instant;

use super::{Unfinished, Worker, policy::BOOKKEEPING};

const ITEMS_AT_ONCE: usize = 32;
const ITEMS_BETWEEN_NOTES: usize = 32 * ITEMS_AT_ONCE;

impl Worker {
    /// Does nothing to an event that is not a batch.
    pub(super) async fn split(
        &self,
        loaded: &mut Loaded,
        pointer: &Pointer,
        deadline: Instant,
    ) -> Result<(), Unfinished> {
        if let Stage::Batch(done) = loaded.event().stage {
            let body = self.ledger.body(loaded).await?;
            let scheme = self.ledger.config.sources.get(&loaded.event().source).map(|s| &s.scheme);
            match scheme.and_then(|scheme| Some((scheme.split(&body)?, scheme.variants()))) {
                Some((batch, variants)) => {
                    self.store_items(loaded, &batch.items, done, variants, pointer, deadline)
                        .await?;
                    self.finish_split(loaded, batch).await?;
                }
                // What cannot be split is delivered whole.
                None => self.ledger.update(loaded, |event| advance(event, Stage::New)).await?,
            }
        }
        // Also for a message that has come again: the whole batch would outlast an item's erasure.
        if let Event { stage: Stage::Split(_), former_object: Some(name), .. } = loaded.event() {
            self.ledger.ports.objects.delete(name).await.map_err(Fault::from)?;
        }
        Ok(())
    }

    async fn store_items(
        &self,
        loaded: &mut Loaded,
        items: &[Verified],
        mut done: usize,
        variants: Variants,
        pointer: &Pointer,
        deadline: Instant,
    ) -> Result<(), Unfinished> {
        for chunk in items.get(done..).unwrap_or_default().chunks(ITEMS_AT_ONCE) {
            let stored = chunk
                .iter()
                .zip(done..)
                .map(|(item, at)| self.store_item(loaded, item, at, variants));
            let pointers = try_join_all(stored).await?.into_iter().flatten().collect();
            self.pass_on(pointer, pointers, Duration::ZERO).await;

            done += chunk.len();
            let late = Instant::now() + BOOKKEEPING > deadline;
            if done < items.len() && (late || done.is_multiple_of(ITEMS_BETWEEN_NOTES)) {
                self.ledger.update(loaded, |event| advance(event, Stage::Batch(done))).await?;
                if late {
                    return Err(Unfinished::OutOfTime);
                }
            }
        }
        Ok(())
    }

    async fn store_item(
        &self,
        batch: &Loaded,
        item: &Verified,
        position: usize,
        variants: Variants,
    ) -> Result<Option<Pointer>, Fault> {
        let mut event = Event {
            origin: Origin::Batch(batch.key().clone()),
            ..self.ledger.draft(&batch.event().source, item)
        };
        if *item.id() == Id::Fresh {
            // A random id would make a second event of it when the batch is split again.
            event.id =
                format!("new:{}", digest(&[&batch.key().to_string(), &position.to_string()]));
        }
        let Intake { pointer, orphan, .. } =
            self.ledger.accept(event, item.body(), variants).await?;
        if let Some(name) = orphan {
            self.ledger.ports.objects.delete(&name).await?;
        }
        Ok(pointer)
    }

    /// Keeps only what stood around the items, so that each has one copy to retain or erase.
    async fn finish_split(&self, loaded: &mut Loaded, batch: Batch) -> Result<(), Fault> {
        let items = batch.items.len();
        let finish = |event: &mut Event| {
            let ours = matches!(event.stage, Stage::Batch(_));
            if ours {
                event.stage = Stage::Split(items);
            }
            ours
        };
        if self.ledger.replace_body(loaded, &batch.envelope, finish).await? {
            self.ledger.note(Note::Split { event: loaded.event().about(), items });
        }
        Ok(())
    }
}

/// Another worker may have got further, or an operator may have erased the batch.
fn advance(event: &mut Event, to: Stage) {
    match (event.stage, to) {
        (Stage::Batch(done), Stage::Batch(next)) if next <= done => {}
        (Stage::Batch(_), _) => event.stage = to,
        _ => {}
    }
}
