//! Decides, before anything is claimed, whether a delivery can be attempted now.

use std::time::Duration;

use pokea_inbox::{
    Fault, Pointer,
    board::Health,
    config::{Destination, Ordering, Reconcile},
    keys::KeyRing,
    record::{Delivery, Event, Wait},
};

use super::{Worker, policy, watch::Sign};
use crate::outbound::Credentials;

/// All that an attempt needs to know of where it goes.
pub(super) struct Way<'a> {
    pub destination: &'a Destination,
    pub ordering: Option<&'a Ordering>,
    pub reconcile: Option<&'a Reconcile>,
    pub credentials: Credentials,
}

pub(super) enum Gate<'a> {
    Open(Box<Way<'a>>),
    Closed(Wait),
    /// The configuration no longer has the destination, or the route to it.
    Removed,
}

impl Worker {
    /// Whether the delivery is open, nobody is attempting it, and its back-off has passed.
    pub(super) fn is_due(&self, delivery: &Delivery) -> bool {
        let now = self.ledger.now();
        delivery.is_open()
            && !delivery.lease.is_some_and(|lease| self.is_live(lease, now))
            // A fresh one is due by the receiver's clock, which may be ahead of ours.
            && (delivery.is_fresh() || delivery.due <= now)
    }

    /// How long until the delivery is due, if a delayed message has only just missed that.
    pub(super) fn slightly_early(&self, delivery: &Delivery) -> Option<Duration> {
        let wait = delivery.due.since(self.ledger.now());
        (delivery.is_open() && !wait.is_zero() && wait <= policy::SLIGHTLY_EARLY).then_some(wait)
    }

    pub(super) async fn gate(
        &self,
        event: &Event,
        name: &str,
        pointer: &Pointer,
    ) -> Result<Gate<'_>, Fault> {
        let config = &self.ledger.config;
        let destination = config.destinations.get(name).filter(|_| event.goes_to(name, config));
        let Some(destination) = destination else { return Ok(Gate::Removed) };
        let standing = self.watch.standing(name).await?;
        if standing.paused.is_some() {
            return Ok(Gate::Closed(Wait::Paused));
        }
        // A pointer to the delivery itself is a probe or a replay, and goes through.
        if standing.health == Health::Stalled && pointer.destination.is_none() {
            return Ok(Gate::Closed(Wait::SlowDestination));
        }

        let routes =
            || config.routes_for(&event.source, &event.event_type).filter(|r| r.to == name);
        let ordering = routes().find_map(|route| route.order.as_ref());
        let reconcile = routes().find_map(|route| route.reconcile.as_ref());
        let Some(credentials) = self.credentials(name, destination, reconcile).await else {
            self.watch.observe(name, Sign::NoKey).await;
            return Ok(Gate::Closed(Wait::NoKey));
        };
        Ok(Gate::Open(Box::new(Way { destination, ordering, reconcile, credentials })))
    }

    /// Asks the vault only if a secret is needed, and afresh only if one is missing.
    async fn credentials(
        &self,
        name: &str,
        destination: &Destination,
        reconcile: Option<&Reconcile>,
    ) -> Option<Credentials> {
        let now = self.ledger.ports.host.now();
        let gather =
            |ring: &KeyRing| Credentials::gather(name, &destination.target, reconcile, ring, now);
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
