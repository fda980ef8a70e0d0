//! Delivers held and superseded events after all.

use std::{collections::BTreeSet, time::Duration};

use pokea_delivery::order;
use pokea_inbox::{
    QueueMessage,
    ports::Key,
    record::{ActionKind, Event, Stage, Transition},
};

use crate::{Error, Operator};

impl Operator {
    /// Lets a held event through to today's routes, or delivers a superseded one after all.
    pub async fn release(&self, key: &Key) -> Result<(), Error> {
        let mut loaded = self.load(key).await?;
        let event = loaded.event();
        if !event.is_releasable() {
            return Err(Error::NotHeld);
        }
        if self.has_lost_its_source(event) {
            return Err(Error::SourceRemoved(event.source.clone()));
        }
        let now = self.ledger.now();
        let release = |event: &mut Event| {
            if !event.is_releasable() {
                return;
            }
            let mut action = self.action(ActionKind::Released, event);
            if event.dismissed && event.stage == Stage::Superseded {
                // It was dismissed while new, so it has yet to pass the checks for a forged repeat.
                (event.stage, event.dismissed) = (Stage::New, false);
            } else if matches!(event.stage, Stage::Held(_) | Stage::Superseded) {
                event.guarded = false;
                event.reopen(now);
            } else {
                let release = Transition::Release(now);
                for (name, delivery) in
                    event.deliveries.iter_mut().filter(|(_, it)| it.allows(&release))
                {
                    delivery.apply(release.clone());
                    action.to.push(name.clone());
                }
            }
            event.record(action);
        };
        self.ledger.update(&mut loaded, release).await?;
        self.ledger.hint(&[QueueMessage::to_event(key.clone())], Duration::ZERO).await;
        Ok(())
    }

    /// Forgets an entity's newest versions, so that its next event is delivered whatever its
    /// version. Returns the destinations that had any.
    pub async fn reset_order(&self, source: &str, entity: &str) -> Result<BTreeSet<String>, Error> {
        Ok(order::reset(&self.ledger, source, entity).await?)
    }
}
