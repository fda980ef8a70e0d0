//! Decides, before anything is claimed, whether a delivery can be attempted now.

use std::time::Duration;

use pokea_inbox::{
    Fault, QueueMessage,
    keys::KeyRing,
    record::{Delivery, Event, Wait},
    status::Health,
};

use super::{Dispatch, breaker::Outcome, timing};
use crate::{outbound::Credentials, plan::ResolvedRoute};

pub(super) enum Eligibility<'a> {
    Ready(ResolvedRoute<'a>, Box<Credentials>),
    Waits(Wait),
    /// The configuration no longer has the destination, or the route to it.
    Removed,
}

impl Dispatch {
    /// Whether the delivery is open, nobody is attempting it, and its back-off has passed.
    pub(super) fn is_due(&self, delivery: &Delivery) -> bool {
        delivery.is_open()
            && !delivery.lease.is_some_and(|lease| self.leases.is_live(lease))
            // A fresh one is due by the receiver's clock, which may be ahead of ours.
            && (delivery.is_fresh() || delivery.due <= self.ledger.now())
    }

    /// How long until the delivery is due, if a delayed message has only just missed that.
    pub(super) fn slightly_early(&self, delivery: &Delivery) -> Option<Duration> {
        let wait = delivery.due.since(self.ledger.now());
        (delivery.is_open() && !wait.is_zero() && wait <= timing::SLIGHTLY_EARLY).then_some(wait)
    }

    pub(super) async fn eligibility(
        &self,
        event: &Event,
        name: &str,
        message: &QueueMessage,
    ) -> Result<Eligibility<'_>, Fault> {
        let Some(route) = ResolvedRoute::new(event, name, &self.ledger.config) else {
            return Ok(Eligibility::Removed);
        };
        let status = self.breakers.status(name).await?;
        if status.paused.is_some() {
            return Ok(Eligibility::Waits(Wait::Paused));
        }
        // A message for the delivery itself is a probe or a replay, and goes through.
        if status.health == Health::TimingOut && message.destination.is_none() {
            return Ok(Eligibility::Waits(Wait::SlowDestination));
        }
        let Some(credentials) = self.credentials(name, &route).await else {
            self.breakers.observe(name, Outcome::NoKey).await;
            return Ok(Eligibility::Waits(Wait::NoKey));
        };
        Ok(Eligibility::Ready(route, Box::new(credentials)))
    }

    /// Asks the vault only if a secret is needed, and afresh only if one is missing.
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
