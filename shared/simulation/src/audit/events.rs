//! Judges what each write does to an event.

use std::collections::{BTreeMap, BTreeSet};

use pokea_inbox::{
    Loaded,
    config::OUTBOX,
    ports::{Key, Write},
    record::{DeliveryKey, Event, Hold, Placement, Stage, Via, is_event, is_variant},
};

use super::{Audit, Facts, Record};
use crate::{
    Invariant::{
        AcceptedOnce, CaughtUp, Delivered, Dismissed, Erased, NoPanic, NothingForged, OneRefund,
        Retention, Rollback, Stored,
    },
    at_once,
    deployment::{Deployment, DeploymentPlan},
    fault_plan::MAX_SKEW,
    previous,
    process::{Actor, LONGEST_DELAY, Role},
    world::{CONFIG, World},
};

impl Audit {
    pub fn written(&mut self, world: &World, actor: Actor, writes: &[Write]) {
        let event_of = |key: &Key| match DeliveryKey::parse(key) {
            Some(delivery) => Some(delivery.event),
            None => is_event(key).then(|| key.clone()),
        };
        for key in writes.iter().filter_map(|write| event_of(write.key())).collect::<BTreeSet<_>>()
        {
            match (at_once(world.truth.load(&key)), self.records.contains_key(&key)) {
                (Some(loaded), true) => self.changed(world, actor, &key, loaded.event().clone()),
                (Some(loaded), false) => self.created(world, actor, &loaded),
                (None, true) => self.removed(world, &key),
                (None, false) => {
                    world.fail(NoPanic, format_args!("a delivery of {key} has no event"))
                }
            }
        }
        for write in writes {
            let Write::Put(item, _) = write else { continue };
            let is_the_releases = event_of(&item.key)
                .is_none_or(|key| self.records.get(&key).is_some_and(|it| it.is_format1));
            if is_the_releases && world.deployment_plan == DeploymentPlan::Releases {
                let is_readable = item.format == 1 && previous::knows_the_words_of(item);
                world.require(Rollback, is_readable, format_args!("{actor} wrote {}", item.data));
            }
            self.check_erased_item(world, item);
            if item.expires.is_some() {
                let is_finished =
                    self.records.get(&item.key).is_some_and(|it| it.finished.is_some());
                world.require(
                    Retention,
                    is_finished,
                    format_args!("unfinished {} has an expiry", item.key),
                );
            }
        }
    }

    pub fn object_deleted(&mut self, world: &World, name: &str) {
        self.deleted_objects.insert(name.to_owned());
        world.count("objects removed");
        let placement = Placement::Object(name.to_owned());
        let unused = self.records.values().all(|record| record.event.body != placement);
        world.require(
            Retention,
            unused,
            format_args!("object {name} was removed from under its event"),
        );
    }

    fn created(&mut self, world: &World, actor: Actor, loaded: &Loaded) {
        let (key, event) = (loaded.key(), loaded.event().clone());
        let body = at_once(world.truth.body(loaded));
        world.count(match event.body {
            Placement::Plain => "events: plain",
            Placement::Zstd => "events: compressed",
            Placement::Object(_) => "events: in an object",
        });
        if event.source == OUTBOX {
            world.count("refunds");
            let authorised = self.authorised[event.id.trim_start_matches("refund:")] <= world.now();
            let is_first = self.histories.keys().all(|(_, id)| *id != event.id);
            world.require(
                OneRefund,
                authorised && is_first,
                format_args!("{} is not due", event.id),
            );
            self.signed.insert(body.clone(), Facts::to(&["refunds"]));
        }
        let Some(facts) = self.signed.get(&body) else {
            return world.fail(NothingForged, format_args!("nobody signed the body of {key}"));
        };

        let name = (body, if facts.items.is_empty() { event.id.clone() } else { String::new() });
        let is_format1 = actor.deployment == Deployment::Previous;
        let trace = self.trace_to_keep(world, actor, loaded, &name);
        let history = self.histories.entry(name.clone()).or_default();
        history.keys.insert(key.clone());
        history.format1_keys.extend(is_format1.then(|| key.clone()));
        history.has_format2 |= !is_format1;
        history.traces.insert(trace);
        history.times_stored += 1;
        if event.via == Some(Via::CatchUp) {
            world.count("events caught up");
            world.require(
                CaughtUp,
                history.times_stored == 1,
                format_args!("{key} came back after its expiry"),
            );
        }
        if history.times_stored > 1 {
            world.count("events accepted again after expiry");
        }
        let record = Record {
            finished: event.state().is_at_rest().then(|| world.now()),
            object: match &event.body {
                Placement::Object(name) => Some(name.clone()),
                Placement::Plain | Placement::Zstd => None,
            },
            effects: BTreeSet::new(),
            event,
            name,
            released: false,
            is_format1,
            trace,
            holders: BTreeMap::new(),
            repeats: BTreeMap::new(),
        };
        self.records.insert(key.clone(), record);
        self.reached_stage(world, actor, key);
    }

    fn changed(&mut self, world: &World, actor: Actor, key: &Key, event: Event) {
        let record = self.records.get_mut(key).expect("it is known");
        let before = std::mem::replace(&mut record.event, event);
        let after = &record.event;
        record.effects.extend(after.effects.iter().cloned());
        let is_same = (before.nonce, &before.hash) == (after.nonce, &after.hash);
        world.require(AcceptedOnce, is_same, format_args!("{key} was replaced"));
        record.finished =
            after.state().is_at_rest().then(|| record.finished.unwrap_or(world.now()));

        let is_dismissal = after.dismissed && !before.dismissed;
        if before.stage != after.stage {
            let by_a_person = is_dismissal
                || matches!(before.stage, Stage::Held(_) | Stage::Superseded)
                || matches!(after.stage, Stage::Erased(_));
            let is_allowed = match before.stage {
                _ if by_a_person => actor.role == Role::Operator,
                stage => matches!(stage, Stage::New | Stage::Batch(_)),
            };
            let (from, to) = (before.stage, after.stage);
            world.require(
                AcceptedOnce,
                is_allowed,
                format_args!("{actor} took {key} from {from:?} to {to:?}"),
            );
            record.released |= after.reopened.is_some();
            if let Stage::Erased(_) = to {
                world.count(match from {
                    Stage::New => "erased: a new event",
                    Stage::Batch(_) => "erased: a batch before its split",
                    Stage::Held(_) => "erased: a held event",
                    _ => "erased: a later event",
                });
            }
            self.reached_stage(world, actor, key);
        }
        if is_dismissal {
            world.count("events dismissed before routing");
            let is_asked = actor.role == Role::Operator && self.may_dismiss(key, None);
            world.require(Dismissed, is_asked, format_args!("{actor} dismissed {key}"));
            self.histories.get_mut(&self.records[key].name).expect("it is known").was_given_up =
                true;
        }
        let deliveries = self.records[key].event.deliveries.iter();
        let changed = deliveries.filter(|(to, it)| before.deliveries.get(*to) != Some(it));
        for (to, delivery) in Vec::from_iter(changed.map(|(to, it)| (to.clone(), it.clone()))) {
            self.delivery_changed(world, actor, (key, &to), before.deliveries.get(&to), &delivery);
        }
        let kept = before.deliveries.len() <= self.records[key].event.deliveries.len();
        world.require(Delivered, kept, format_args!("{key} lost a delivery"));
    }

    fn reached_stage(&mut self, world: &World, actor: Actor, key: &Key) {
        let Record { event, name: name @ (body, id), released, .. } = &self.records[key];
        let facts = &self.signed[body];
        let config = actor.deployment.config();
        let has_source = event.source == OUTBOX || config.sources.contains_key(&event.source);
        let planned = facts.to.iter().filter(|name| config.destinations.contains_key(**name));
        // HubSpot's variants must be delivered.
        let is_variant = is_variant(key) && event.source != "crm";
        let mut twins = self.histories_of(body).filter(|(other, _)| *other != id);
        let (invariant, holds, outcome) = match event.stage {
            Stage::New | Stage::Batch(_) if *released => (AcceptedOnce, true, "stage: released"),
            Stage::New | Stage::Batch(_) => (AcceptedOnce, !is_variant, "stage: new"),
            Stage::Held(Hold::Variant) => {
                (Delivered, is_variant && !released, "stage: held variant")
            }
            Stage::Held(Hold::RepeatedContent) => {
                (Delivered, twins.next().is_some() && !released, "stage: held repeat")
            }
            Stage::Held(Hold::UnknownSource) => (Delivered, !has_source, "stage: held, no source"),
            Stage::Held(Hold::OtherShape | Hold::ReusedSignature | Hold::UnsplitBatch) => {
                (Delivered, false, "stage: held for no cause")
            }
            Stage::Routed if !released && twins.any(|(_, twin)| twin.passed) => {
                (AcceptedOnce, false, "")
            }
            Stage::Routed => (
                Delivered,
                event.deliveries.keys().eq(planned) && has_source && !facts.replaced,
                "stage: routed",
            ),
            Stage::Unrouted => {
                (Delivered, facts.to.is_empty() && facts.items.is_empty(), "stage: unrouted")
            }
            Stage::Superseded if event.dismissed => (Dismissed, true, "stage: dismissed"),
            Stage::Superseded => (Delivered, facts.replaced, "stage: replaced callback"),
            Stage::Split(_) => {
                let is_stored = |item| self.histories_of(item).next().is_some();
                (Stored, facts.items.iter().all(is_stored), "stage: split")
            }
            Stage::Erased(_) => (Erased, self.may_be_erased(key), "stage: erased"),
        };
        drop(twins);
        world.require(invariant, holds, format_args!("{key} should not be {:?}", event.stage));
        world.count(outcome);
        let history = self.histories.get_mut(name).expect("it is known");
        history.passed |= event.stage == Stage::Routed && !released;
        history.was_erased |= matches!(event.stage, Stage::Erased(_));
        history.was_given_up |= history.was_erased;
    }

    fn removed(&mut self, world: &World, key: &Key) {
        world.count("events expired");
        let Record { event, finished, .. } = self.records.remove(key).expect("it is known");
        let retention = CONFIG.retention(&event.source).expect("nothing is kept for ever");
        // The expiry was set before the write that carried it, which may have been held up.
        let slack = MAX_SKEW * 2 + LONGEST_DELAY;
        let is_over = finished.is_some_and(|since| world.now().since(since) + slack >= retention);
        world.require(
            Retention,
            is_over,
            format_args!("{key} was removed while {}", event.state()),
        );
    }
}
