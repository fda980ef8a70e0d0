//! Routes an event and takes the leases of its due deliveries, in one write.

use std::collections::BTreeMap;

use bytes::Bytes;
use pokea_inbox::{
    Fault, Loaded, Note, Pointer,
    record::{Delivery, DeliveryState, Event, Lease, Stage, Wait},
};
use tokio::time::Instant;

use super::{
    Unfinished, Worker,
    gate::{Gate, Way},
    policy,
};

pub(super) struct Claimed<'a> {
    pub claims: Vec<Claim<'a>>,
    /// `None` if nothing could be claimed, or the body has been lost.
    pub body: Option<Bytes>,
}

/// A delivery whose lease we hold.
pub(super) struct Claim<'a> {
    pub name: String,
    pub way: Way<'a>,
    pub lease: Lease,
}

/// What the claiming write did to a delivery.
enum Step {
    Claimed(Lease),
    Waits(Wait),
    Died,
}

impl Worker {
    pub(super) async fn claim(
        &self,
        loaded: &mut Loaded,
        pointer: &Pointer,
        deadline: Instant,
    ) -> Result<Claimed<'_>, Unfinished> {
        // Whatever can fail on our side fails here, before an attempt is counted.
        let stop = self.screen(loaded).await?;
        let mut preview = loaded.event().clone();
        self.route(&mut preview, stop);
        let mut gates = self.gates(&preview, pointer).await?;
        let body = self.prepare(loaded, &gates, deadline).await?;

        let owner = self.ledger.random();
        let screened = (loaded.event().stage, loaded.event().reopened);
        let change = |event: &mut Event| {
            // An event that has been released since we read it has not been screened.
            let routed = (event.stage, event.reopened) == screened && self.route(event, stop);
            let steps = event.deliveries.iter_mut().filter_map(|(name, delivery)| {
                Some((name.clone(), self.step(delivery, gates.get(name)?, owner)?))
            });
            (routed, steps.collect::<Vec<_>>())
        };
        let (routed, steps) = self.ledger.update(loaded, change).await?;

        let event = loaded.event().about();
        match loaded.event().stage {
            Stage::Held(hold) if routed => self.ledger.note(Note::Held { event, hold }),
            Stage::Unrouted if routed => self.ledger.note(Note::Unrouted(event)),
            Stage::Superseded if routed => self.ledger.note(Note::Superseded(event)),
            _ => {}
        }
        let mut claims = Vec::new();
        for (name, step) in steps {
            match step {
                Step::Claimed(lease) => {
                    if let Some(Gate::Open(way)) = gates.remove(&name) {
                        claims.push(Claim { name, way: *way, lease });
                    }
                }
                Step::Waits(wait) => {
                    self.ledger.note(Note::Waiting { event, destination: &name, wait })
                }
                Step::Died => self.note_end(event, &name, DeliveryState::Dead),
            }
        }
        Ok(Claimed { claims, body })
    }

    /// Gives a new event its deliveries, or the stage at which it stops. Says whether it was new.
    fn route(&self, event: &mut Event, stop: Option<Stage>) -> bool {
        if event.stage != Stage::New {
            return false;
        }
        match stop {
            Some(stage) => event.stage = stage,
            None => event.route(event.destinations(&self.ledger.config), event.due()),
        }
        true
    }

    /// A gate for each due delivery that the pointer means.
    async fn gates(
        &self,
        event: &Event,
        pointer: &Pointer,
    ) -> Result<BTreeMap<String, Gate<'_>>, Fault> {
        let mut gates = BTreeMap::new();
        for (name, delivery) in &event.deliveries {
            if !pointer.destination.as_ref().map_or(delivery.is_fresh(), |meant| meant == name) {
                continue;
            }
            if self.is_due(delivery) {
                gates.insert(name.clone(), self.gate(event, name, pointer).await?);
            } else if let Some(wait) = self.slightly_early(delivery) {
                self.come_back(pointer, name, wait).await;
            }
        }
        Ok(gates)
    }

    /// If anything is to be attempted, reads the body and makes sure of the time.
    async fn prepare(
        &self,
        loaded: &Loaded,
        gates: &BTreeMap<String, Gate<'_>>,
        deadline: Instant,
    ) -> Result<Option<Bytes>, Unfinished> {
        let timeouts = gates.values().filter_map(|gate| match gate {
            Gate::Open(way) => Some(way.destination.timeout),
            Gate::Closed(_) | Gate::Removed => None,
        });
        let Some(longest) = timeouts.max() else { return Ok(None) };
        let body = match self.ledger.body(loaded).await {
            Err(fault @ Fault::Unavailable(_)) => return Err(fault.into()),
            result => result.ok(),
        };
        if Instant::now() + longest + policy::BOOKKEEPING > deadline {
            return Err(Unfinished::OutOfTime);
        }
        Ok(body)
    }

    fn step(&self, delivery: &mut Delivery, gate: &Gate<'_>, owner: u64) -> Option<Step> {
        if delivery.is_owned_by(owner) {
            // Our write went through, though the store did not say so.
            return delivery.lease.map(Step::Claimed);
        }
        if !self.is_due(delivery) {
            return None;
        }
        let now = self.ledger.now();
        match gate {
            Gate::Open(way) if !policy::is_overdrawn(delivery, way.destination) => {
                let until = now + policy::lease_time(way.destination);
                let lease = Lease { owner, taken: now, until };
                delivery.claim(lease);
                Some(Step::Claimed(lease))
            }
            Gate::Open(_) | Gate::Removed => {
                delivery.close(DeliveryState::Dead);
                Some(Step::Died)
            }
            // Its due time stays, so a long wait shows as overdue work.
            Gate::Closed(wait) => {
                delivery.abandon();
                (delivery.wait.replace(*wait) != Some(*wait)).then_some(Step::Waits(*wait))
            }
        }
    }
}
