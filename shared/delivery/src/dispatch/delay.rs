//! Starts the wait of the deliveries whose route has a `delay`.

use std::time::Duration;

use pokea_inbox::{
    Content, Fault, QueueMessage,
    record::{Event, Marks},
};

use super::Dispatch;
use crate::{
    order::marks_key,
    plan::{Placing, Plan, Position, ResolvedRoute},
    requeue,
};

/// An entity that never stops changing still gets a delivery after about so many delays.
const LONGEST_BURST: u32 = 10;

pub(crate) struct Delayed<'a> {
    to: String,
    delay: Duration,
    position: Option<Position<'a>>,
}

impl Dispatch {
    /// Comes before the plan is saved.
    pub async fn prepare_delays(
        &self,
        event: &Event,
        plan: &Plan,
        content: Option<&Content>,
    ) -> Result<Vec<Delayed<'_>>, Fault> {
        let mut all = Vec::new();
        for (to, delay) in plan.delayed() {
            // Gives it a status, by which the sweeper finds its lane even once it is removed.
            self.statuses.get(to).await?;
            let route = ResolvedRoute::new(event, to, &self.ledger.config);
            let position = match route.zip(content).map(|(route, it)| route.place(event, &it.body))
            {
                Some(Placing::At(position)) => Some(position),
                Some(Placing::Exempt | Placing::Unusable) | None => None,
            };
            all.push(Delayed { to: to.clone(), delay, position });
        }
        Ok(all)
    }

    /// Comes after the plan is saved, so that no event gives way to one that may never be delivered.
    /// If this is cut short, an older event is delivered too, and the sweeper finds this one.
    pub async fn start_delays(&self, event: &Event, message: &QueueMessage, all: Vec<Delayed<'_>>) {
        for Delayed { to, delay, position } in all {
            let now = self.ledger.now();
            if let Some(Position { key, entity, series, version }) = position {
                let announce = |marks: &mut Marks| {
                    let newer = (&message.event, event.received);
                    marks.announce(&series, &version, newer, now, delay * LONGEST_BURST);
                };
                let address = marks_key(&self.ledger, [&event.source, &to], key, &entity);
                if let Err(fault) = self.ledger.change(address, announce).await {
                    self.ledger.report("delay", &fault);
                }
            }
            requeue::after(&self.ledger, message, &to, (event.due() + delay).since(now)).await;
        }
    }
}
