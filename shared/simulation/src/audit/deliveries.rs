//! Judges what each write does to a delivery.

use pokea_inbox::{
    config::{OUTBOX, Target},
    ports::Key,
    record::{Delivery, DeliveryState, FailureClass, Stage},
};

use super::{Audit, DIGEST, Progress, routes::failed_expression};
use crate::{
    Invariant::{self, Delivered, Dismissed, Erased, Lease, RightlySuperseded, WritesOnce},
    deployment::Deployment,
    fault_plan::MAX_SKEW,
    process::{Actor, Role},
    world::World,
};

/// One write to one delivery.
#[derive(Clone, Copy)]
struct Change<'a> {
    world: &'a World,
    actor: Actor,
    key: &'a Key,
    to: &'a str,
    before: &'a Delivery,
    after: &'a Delivery,
}

impl Change<'_> {
    fn require(&self, invariant: Invariant, holds: bool, what: &str) {
        let Self { world, actor, key, to, .. } = self;
        world.require(invariant, holds, format_args!("{actor} {what}: {key} to {to}"));
    }
}

impl Audit {
    pub(super) fn delivery_changed(
        &mut self,
        world: &World,
        actor: Actor,
        (key, to): (&Key, &str),
        before: Option<&Delivery>,
        after: &Delivery,
    ) {
        let new = Delivery::new(None, after.due);
        let change = Change { world, actor, key, to, before: before.unwrap_or(&new), after };
        if after.state != change.before.state {
            self.check_giving_up(change);
        }
        if !change.before.is_open() {
            return self.check_after_the_end(change);
        }
        if to == DIGEST {
            self.check_route(world, key, change.before, after);
        }
        self.check_lease(change);
        match after.state {
            DeliveryState::Done => self.check_done(change),
            DeliveryState::Dead => self.check_dead(change),
            DeliveryState::Superseded => self.check_superseded(change),
            DeliveryState::Pending
            | DeliveryState::Retrying
            | DeliveryState::Dismissed
            | DeliveryState::Cancelled => {}
        }
    }

    fn progress(&mut self, Change { key, to, .. }: Change<'_>) -> &mut Progress {
        let history = self.histories.get_mut(&self.records[key].name).expect("it is known");
        history.progress.entry(to.to_owned()).or_default()
    }

    fn check_giving_up(&mut self, change: Change<'_>) {
        let Change { world, actor, key, to, before, after } = change;
        let record = &self.records[key];
        if after.state == DeliveryState::Dismissed {
            world.count(match before.lease {
                Some(_) => "deliveries: dismissed during an attempt",
                None => "deliveries: dismissed",
            });
            let is_asked = actor.role == Role::Operator && self.may_dismiss(key, Some(to));
            change.require(Dismissed, is_asked, "dismissed a delivery unasked");
            self.histories.get_mut(&record.name).expect("it is known").was_given_up = true;
        } else if after.state == DeliveryState::Cancelled {
            world.count(match before.lease {
                Some(_) => "deliveries: cancelled during an attempt",
                None => "deliveries: cancelled",
            });
            let is_erased = matches!(record.event.stage, Stage::Erased(_));
            change.require(
                Erased,
                is_erased,
                "cancelled a delivery of an event that is not erased",
            );
        }
    }

    /// Only an operator changes a delivery that has ended, and repeats it no more often than asked.
    fn check_after_the_end(&mut self, change: Change<'_>) {
        use DeliveryState::{Dead, Done, Superseded};
        let Change { world, actor, key, to, before, after } = change;
        // The previous release drops the fields that it does not know, dismissals among them.
        let is_trimmed = actor.deployment == Deployment::Previous
            && before.history == after.history
            && (before.state == after.state
                || (before.state, after.state) == (DeliveryState::Dismissed, Superseded));
        let is_allowed = actor.role == Role::Operator || is_trimmed;
        change.require(Lease, is_allowed, "changed a delivery that had ended");
        if !after.is_open() {
            return;
        }
        let permits = self.permits.get(key);
        if before.state == Superseded && permits.is_some_and(|permits| permits.release) {
            world.count("deliveries released out of order");
            self.progress(change).is_out_of_order |= after.out_of_order;
        } else if matches!(before.state, Done | Superseded) {
            world.count("deliveries repeated on request");
            let record = self.records.get_mut(key).expect("it is known");
            let repeats = record.repeats.entry(to.to_owned()).or_default();
            *repeats += 1;
            let asked = permits.map_or(0, |permits| permits.again);
            change.require(WritesOnce, *repeats <= asked, "repeated a delivery unasked");
        } else if before.state != Dead {
            world.count("deliveries replayed after a dismissal");
            change.require(Erased, before.state == DeliveryState::Dismissed, "undid an erasure");
        }
    }

    fn check_lease(&mut self, change: Change<'_>) {
        let Change { world, actor, key, to, before, after } = change;
        let holders = &mut self.records.get_mut(key).expect("it is known").holders;
        let holder = holders.get(to).copied().filter(|_| before.lease.is_some());
        let newest_attempt = after.history.last().filter(|it| before.history.last() != Some(it));
        let needs_no_lease =
            |class: &FailureClass| *class == FailureClass::Interrupted || class.is_condition();
        if newest_attempt.is_some_and(|it| !it.error.as_ref().is_some_and(needs_no_lease)) {
            change.require(Lease, holder == Some(actor), "ended an attempt without its lease");
        }
        if before.lease == after.lease {
            return;
        }
        let latest_now = world.now() + MAX_SKEW;
        if holder.is_some_and(|holder| holder != actor) && actor.role == Role::Worker {
            world.count("leases taken over");
            let has_run_out = before.lease.is_some_and(|it| it.until <= latest_now);
            change.require(Lease, has_run_out, "broke a live lease");
        }
        if after.lease.is_some() {
            // An early attempt after an outage must not use up a retry.
            let is_due =
                before.is_fresh() || before.due <= latest_now || after.spent() <= before.spent();
            change.require(Lease, is_due, "cut a back-off short");
            holders.insert(to.to_owned(), actor);
            self.progress(change).claims += 1;
        } else if after.delayed {
            world.count("waited: newer event of a burst");
            self.progress(change).claims -= 1;
        }
    }

    fn check_done(&mut self, change: Change<'_>) {
        change.world.count("deliveries: done");
        let destination = change.actor.deployment.config().destinations.get(change.to);
        let is_http = destination.is_some_and(|it| matches!(it.target, Target::Http { .. }));
        let progress = self.progress(change);
        progress.done += 1;
        let was_taken = !is_http || progress.done <= progress.taken;
        change.require(Delivered, was_taken, "marked as done what was not taken");
    }

    fn check_dead(&self, change: Change<'_>) {
        let Change { world, actor, key, to, after, .. } = change;
        world.count("deliveries: dead");
        let (config, source) = (actor.deployment.config(), &self.records[key].event.source);
        let has_source = source == OUTBOX || config.sources.contains_key(source);
        match config.destinations.get(to).filter(|_| has_source) {
            Some(_) if to == DIGEST && failed_expression(after).is_some() => {}
            Some(destination) => {
                let is_spent = after.spent() as usize > destination.retries.len();
                change.require(Delivered, is_spent, "gave up early");
            }
            None => world.count("deliveries: dead for lack of a route"),
        }
    }

    fn check_superseded(&self, change: Change<'_>) {
        let Change { world, key, to, after, .. } = change;
        world.count(match to {
            DIGEST => "deliveries: superseded after a delay",
            _ => "deliveries: superseded",
        });
        let version = self.signed[&self.records[key].name.0].version.as_ref();
        let is_overtaken = version.is_some_and(|(entity, own)| {
            self.versions_of(entity).any(|(version, history)| {
                version > *own && history.progress.get(to).is_some_and(|it| it.claims > 0)
            })
        });
        change.require(RightlySuperseded, is_overtaken, "superseded it before any newer attempt");
        let named = after.superseded_by.as_ref().and_then(|by| self.records.get(by));
        let is_newer = named.is_none_or(|by| {
            let theirs = self.signed[&by.name.0].version.as_ref();
            version.zip(theirs).is_some_and(|(own, it)| own.0 == it.0 && own.1 < it.1)
        });
        change.require(RightlySuperseded, is_newer, "named an event that is not a newer one");
    }
}
