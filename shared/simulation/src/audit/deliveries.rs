//! Judges what each write does to a delivery.

use pokea_inbox::{
    config::{OUTBOX, Target},
    ports::Key,
    record::{Delivery, DeliveryState, FailureClass},
};

use super::Audit;
use crate::{
    Invariant::{Delivered, Lease, RightlySuperseded, WritesOnce},
    deployment::Deployment,
    fault_plan::MAX_SKEW,
    process::{Actor, Role},
    world::World,
};

impl Audit {
    pub(super) fn delivery_changed(
        &mut self,
        world: &World,
        actor: Actor,
        (key, to): (&Key, &str),
        before: Option<&Delivery>,
        after: &Delivery,
    ) {
        let unborn = Delivery::new(None, after.due);
        let before = before.unwrap_or(&unborn);
        let require = |invariant, holds, what: &str| {
            world.require(invariant, holds, format_args!("{actor} {what}: {key} to {to}"));
        };
        let record = self.records.get_mut(key).expect("it is known");
        let latest_now = world.now() + MAX_SKEW;

        if !before.is_open() {
            let is_restart = actor.role == Role::Operator && after.state != before.state;
            // The previous release drops the fields that it does not know.
            let is_trimmed = actor.deployment == Deployment::Previous
                && (before.state, &before.history) == (after.state, &after.history);
            require(Lease, is_restart || is_trimmed, "changed a delivery that had ended");
            let is_released = before.state == DeliveryState::Superseded
                && self.permits.get(key).is_some_and(|permits| permits.release);
            if is_restart && is_released {
                world.count("deliveries released out of order");
                let history = self.histories.get_mut(&record.name).expect("it is known");
                history.progress.entry(to.to_owned()).or_default().is_out_of_order |=
                    after.out_of_order;
            } else if is_restart && before.state != DeliveryState::Dead {
                world.count("deliveries repeated on request");
                let repeats = record.repeats.entry(to.to_owned()).or_default();
                *repeats += 1;
                let asked = self.permits.get(key).map_or(0, |permits| permits.again);
                require(WritesOnce, *repeats <= asked, "repeated a delivery unasked");
            }
            return;
        }

        let holder = record.holders.get(to).copied().filter(|_| before.lease.is_some());
        if before.lease != after.lease {
            if holder.is_some_and(|holder| holder != actor) && actor.role == Role::Worker {
                world.count("leases taken over");
                require(
                    Lease,
                    before.lease.is_some_and(|it| it.until <= latest_now),
                    "broke a live lease",
                );
            }
            if after.lease.is_some() {
                require(
                    Lease,
                    // An attempt that is made early after an outage must be free.
                    before.is_fresh()
                        || before.due <= latest_now
                        || after.spent() <= before.spent(),
                    "cut a back-off short",
                );
                record.holders.insert(to.to_owned(), actor);
            }
        }
        let newest_attempt = after.history.last().filter(|it| before.history.last() != Some(it));
        if newest_attempt.is_some_and(|attempt| attempt.error != Some(FailureClass::Interrupted)) {
            require(Lease, holder == Some(actor), "ended an attempt without its lease");
        }

        let (name, config) = (record.name.clone(), actor.deployment.config());
        let destination = config.destinations.get(to);
        match after.state {
            DeliveryState::Pending | DeliveryState::Retrying => {}
            DeliveryState::Done => {
                world.count("deliveries: done");
                let history = self.histories.get_mut(&name).expect("it is known");
                let progress = history.progress.entry(to.to_owned()).or_default();
                progress.done += 1;
                let is_http =
                    destination.is_some_and(|it| matches!(it.target, Target::Http { .. }));
                require(
                    Delivered,
                    !is_http || progress.done <= progress.taken,
                    "marked as done what was not taken",
                );
            }
            DeliveryState::Dead => {
                world.count("deliveries: dead");
                let source = &record.event.source;
                let has_source = source == OUTBOX || config.sources.contains_key(source);
                match destination.filter(|_| has_source) {
                    Some(destination) => {
                        let is_spent = after.spent() as usize > destination.retries.len();
                        require(Delivered, is_spent, "gave up early");
                    }
                    None => world.count("deliveries: dead for lack of a route"),
                }
            }
            DeliveryState::Superseded => {
                world.count("deliveries: superseded");
                let version = self.signed[&name.0].version.as_ref();
                let is_old = version.is_some_and(|(entity, own)| self.newest(entity) > Some(*own));
                require(RightlySuperseded, is_old, "superseded the newest event of its kind");
                let named = after.superseded_by.as_ref().and_then(|by| self.records.get(by));
                let is_newer = named.is_none_or(|by| {
                    let theirs = self.signed[&by.name.0].version.as_ref();
                    version.zip(theirs).is_some_and(|(own, it)| own.0 == it.0 && own.1 < it.1)
                });
                require(RightlySuperseded, is_newer, "named an event that is not a newer one");
            }
            DeliveryState::Dismissed | DeliveryState::Cancelled => {
                require(Delivered, actor.role == Role::Operator, "given up")
            }
        }
    }
}
