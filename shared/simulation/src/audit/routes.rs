//! Judges what a route's `when`, `transform` and `delay` do.

use std::time::Duration;

use bytes::Bytes;
use pokea_inbox::{
    ports::Key,
    record::{Delivery, DeliveryState, FailureClass},
};

use super::{Audit, Record};
use crate::{
    Invariant::{Delayed, Filtered},
    fault_plan::MAX_SKEW,
    world::World,
};

/// The destination whose route has expressions and a delay.
pub const DIGEST: &str = "digest";
const DELAY: Duration = Duration::from_secs(15);

/// A number in a status event's body, which decides what the route to [`DIGEST`] does with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    FailsWhen = 0,
    Taken = 1,
    FailsTransform = 2,
    #[default]
    Refused = 3,
}

impl Audit {
    /// The body that the transform was given, if `sent` is exactly its result for a body that the
    /// route should deliver.
    pub(super) fn before_transform(&self, world: &World, sent: &Bytes) -> Option<Bytes> {
        let mut taken = self.signed.iter().filter(|(_, facts)| facts.tier == Tier::Taken);
        let found = taken.find(|(_, facts)| *sent == format!(r#"{{"mark":{}}}"#, facts.mark));
        world.require(Filtered, found.is_some(), format_args!("{DIGEST} got {sent:?}"));
        world.count("transformed requests");
        found.map(|(body, _)| body.clone())
    }

    /// Judges a write to a delivery to [`DIGEST`] that is new or was open.
    pub(super) fn check_route(
        &self,
        world: &World,
        key: &Key,
        before: &Delivery,
        after: &Delivery,
    ) {
        let Record { event, name, .. } = &self.records[key];
        let tier = self.signed[&name.0].tier;
        let expected = match tier {
            Tier::FailsWhen => Some(FailureClass::WhenError),
            Tier::FailsTransform => Some(FailureClass::TransformError),
            Tier::Taken | Tier::Refused => None,
        };
        let failure = failed_expression(after);
        let is_right = match tier {
            Tier::Refused => false,
            Tier::FailsWhen => failure == expected.as_ref(),
            Tier::Taken | Tier::FailsTransform => failure.is_none() || failure == expected.as_ref(),
        };
        world.require(Filtered, is_right, format_args!("{key} of {tier:?} has {after:?}"));
        if failure.is_some() && after.state == DeliveryState::Dead {
            world.count(match tier {
                Tier::FailsWhen => "deliveries: dead of a `when`",
                _ => "deliveries: dead of a transform",
            });
        }

        if after.lease.is_some() && before.lease != after.lease && after.replay.is_none() {
            // The worker's clock may be fast.
            let has_waited = event.received + DELAY <= world.now() + MAX_SKEW;
            world.require(Delayed, has_waited, format_args!("{key} did not wait out its delay"));
        }
    }

    /// The events whose delivery to [`DIGEST`] is dead because an expression failed.
    pub fn dead_of_an_expression(&self) -> Vec<Key> {
        let is_dead =
            |it: &Delivery| it.state == DeliveryState::Dead && failed_expression(it).is_some();
        let records = self.records.iter();
        let dead = records.filter(|(_, it)| it.event.deliveries.get(DIGEST).is_some_and(is_dead));
        dead.map(|(key, _)| key.clone()).collect()
    }
}

/// How an expression failed in the delivery's latest attempt, if one did.
pub(super) fn failed_expression(delivery: &Delivery) -> Option<&FailureClass> {
    delivery.history.last()?.error.as_ref().filter(|class| class.is_expression())
}
