//! Decides, before anything is claimed, whether a delivery can be attempted now.

use std::time::Duration;

use pokea_inbox::{
    Fault, Time,
    config::Destination,
    keys::KeyRing,
    record::{Delivery, DeliveryState, Event, Phase, Wait},
    status::DestinationStatus,
};

use super::{Dispatch, timing};
use crate::{outbound::Credentials, pace::Evidence, plan::ResolvedRoute};

/// Who wants to attempt a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    /// The worker that has the message.
    Direct,
    /// The destination's dispatcher.
    Paced,
    /// The dispatcher, before the delivery is due, because an outage ended at this time.
    Recovery(Time),
}

impl Path {
    /// Whether this path ends the delivery's back-off early.
    pub(super) fn expedites(self, delivery: &Delivery) -> bool {
        let Self::Recovery(outage_ended) = self else { return false };
        (delivery.phase(), delivery.state) == (Phase::Queued, DeliveryState::Retrying)
            && delivery.history.last().is_some_and(|attempt| attempt.at < outage_ended)
    }
}

pub(super) enum Eligibility<'a> {
    Ready(ResolvedRoute<'a>, Box<Credentials>),
    Waits(Wait),
    /// The configuration no longer has the destination, or the route to it.
    Removed,
}

/// Why the worker that has a delivery's message may not attempt the delivery itself.
pub(super) fn direct_wait(status: &DestinationStatus, destination: &Destination) -> Option<Wait> {
    match status.paused {
        Some(_) => Some(Wait::Paused),
        None => status.is_paced(destination).then_some(Wait::SlowDestination),
    }
}

impl Dispatch {
    /// Whether the delivery is open, nobody is attempting it, and its back-off has passed.
    pub(super) fn is_due(&self, delivery: &Delivery) -> bool {
        delivery.is_open()
            && !delivery.lease.is_some_and(|lease| self.leases.is_live(lease))
            // A fresh delivery is due by the receiver's clock, which may be ahead of ours.
            && (delivery.is_fresh() || delivery.due <= self.ledger.now())
    }

    /// How long until the delivery is due, if its delayed message came slightly early.
    pub(super) fn slightly_early(&self, delivery: &Delivery) -> Option<Duration> {
        let wait = delivery.due.since(self.ledger.now());
        (delivery.is_open() && !wait.is_zero() && wait <= timing::SLIGHTLY_EARLY).then_some(wait)
    }

    pub(super) async fn eligibility(
        &self,
        event: &Event,
        name: &str,
        path: Path,
    ) -> Result<Eligibility<'_>, Fault> {
        let Some(route) = ResolvedRoute::new(event, name, &self.ledger.config) else {
            return Ok(Eligibility::Removed);
        };
        let (now, delivery) = (self.ledger.now(), &event.deliveries[name]);
        let is_backlog = delivery.replay.is_some() || now.since(delivery.due) > timing::LATE;
        // A stale status is enough for a claim, since the attempt checks the current status. Only a
        // current status can make a delivery wait.
        let is_clear = |status: &_| direct_wait(status, route.destination).is_none();
        let status = match self.statuses.last_known(name).filter(is_clear) {
            Some(status) if path == Path::Direct && !is_backlog => status,
            _ => self.statuses.get(name).await?,
        };
        if status.paused.is_some() {
            return Ok(Eligibility::Waits(Wait::Paused));
        }
        let Some(credentials) = self.credentials(name, &route).await else {
            self.observe(name, Evidence::NoKey, now).await;
            return Ok(Eligibility::Waits(Wait::NoKey));
        };
        if path == Path::Direct && (is_backlog || !is_clear(&status)) {
            return Ok(Eligibility::Waits(Wait::SlowDestination));
        }
        Ok(Eligibility::Ready(route, Box::new(credentials)))
    }

    /// Asks the vault only if a secret is needed, and bypasses the cache only if a secret is missing.
    async fn credentials(&self, name: &str, route: &ResolvedRoute<'_>) -> Option<Credentials> {
        let (config, now) = (&*self.ledger.config, self.ledger.timestamp());
        let gather = |ring: &KeyRing| Credentials::gather(name, route, config, ring, now);
        if let Some(credentials) = gather(&KeyRing::default()) {
            return Some(credentials);
        }
        let fetch = async {
            match gather(&*self.keys.current().await?) {
                Some(credentials) => Ok(Some(credentials)),
                None => Ok(gather(&*self.keys.fresh().await?)),
            }
        };
        fetch.await.inspect_err(|fault| self.ledger.report("secrets", fault)).ok()?
    }
}
