//! Starts the wait of the deliveries whose route has a `delay`.

use std::time::Duration;

use pokea_inbox::{
    Content, Fault, Keyed, QueueMessage,
    ports::Key,
    record::{Event, Marks},
};

use super::Dispatch;
use crate::{
    order::marks_key,
    plan::{Placing, Plan, Position, ResolvedRoute},
    requeue,
};

/// An entity that never stops changing still gets a delivery after about this many delays.
const LONGEST_BURST: u32 = 10;

pub(crate) struct Delayed<'a> {
    to: String,
    delay: Duration,
    position: Option<Position<'a>>,
}

impl Dispatch {
    /// Finds each delayed delivery's entity. Call it before the plan is saved.
    pub async fn prepare_delays(
        &self,
        event: &Event,
        plan: &Plan,
        content: Option<&Content>,
    ) -> Result<Vec<Delayed<'_>>, Fault> {
        let mut all = Vec::new();
        for (to, delay) in plan.delayed() {
            // Creates the destination's status, so that the sweeper still finds the lane if the
            // destination is removed from the configuration.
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

    /// Adds the event to its entities' bursts, and queues a message for the end of each delay. Call
    /// it after the plan is saved. If this call is cut short, an older event of the burst is
    /// delivered too, and the sweeper finds this event.
    pub async fn start_delays(&self, event: &Event, message: &QueueMessage, all: Vec<Delayed<'_>>) {
        for Delayed { to, delay, position } in all {
            let now = self.ledger.now();
            if let Some(position) = position
                && let Err(fault) = self.announce(event, &message.event, &to, delay, position).await
            {
                self.ledger.report("delay", &fault);
            }
            requeue::after(&self.ledger, message, &to, (event.due() + delay).since(now)).await;
        }
    }

    async fn announce(
        &self,
        event: &Event,
        event_key: &Key,
        to: &str,
        delay: Duration,
        Position { key, entity, series, version }: Position<'_>,
    ) -> Result<(), Fault> {
        let (now, longest) = (self.ledger.now(), delay * LONGEST_BURST);
        let address = marks_key(&self.ledger, [&event.source, to], key, &entity);
        let seen: Keyed<Marks> = self.ledger.read(address).await?;
        // A burst that is too old takes no more events. If its newest event was dismissed or erased,
        // no attempt will end the burst either.
        let old = seen.value.as_ref().and_then(|marks| marks.burst_before(&series, now - longest));
        let abandoned = match old {
            Some(newest) if self.due_if_pending(newest, to).await?.is_none() => {
                Some(newest.clone())
            }
            _ => None,
        };
        let announce = |marks: &mut Marks| {
            if let Some(newest) = &abandoned {
                marks.end_burst(newest);
            }
            marks.announce(&series, &version, (event_key, event.received), now, longest);
        };
        self.ledger.change_from(seen, announce).await.map(drop)
    }
}
