//! Judges the final state, once the faults have stopped.

use std::collections::BTreeSet;

use pokea_inbox::{Time, ports::Key};
use serde_json::Value;

use super::{Audit, History};
use crate::{
    Invariant::{CaughtUp, NeverBackwards, OneRefund, Retention, Visible, WritesOnce},
    actors::{destinations::Tally, event_list::Recorded},
    at_once,
    world::World,
};

impl Audit {
    /// An event with unfinished work that is not paused.
    pub fn open_work(&self, world: &World) -> Option<Key> {
        let statuses = at_once(world.truth.statuses());
        let is_paused = |name| statuses.get(name).is_some_and(|status| status.paused.is_some());
        let open = self.records.iter().find(|(_, record)| {
            let mut deliveries = record.event.deliveries.iter();
            record.event.is_untouched()
                || deliveries.any(|(name, it)| it.is_open() && !is_paused(name))
        });
        open.map(|(key, _)| key.clone())
    }

    /// An event that its sender has recorded, and that the inbox has never had.
    pub fn missing(&self) -> Option<String> {
        let mut missing =
            self.recorded.iter().filter(|it| self.histories_of(&it.body).next().is_none());
        missing.next().map(|it| it.id.clone())
    }

    /// After the operator has replayed what was dead and released what was held.
    pub fn all_delivered(&self, world: &World) {
        for (key, record) in &self.records {
            let state = record.event.state();
            world.require(Visible, state.is_at_rest(), format_args!("{key} is still {state}"));
        }
        for Recorded { id, body, .. } in &self.recorded {
            let has_arrived =
                self.histories_of(body).any(|(_, it)| it.has_arrived_or_was_given_up());
            world.require(CaughtUp, has_arrived, format_args!("{id} was never delivered"));
        }

        let count = |name: &str| handler_record(world, name).as_u64().unwrap_or(0) as usize;
        let (mut total, mut entities) = (0, BTreeSet::new());
        for ((body, id), history) in &self.histories {
            let (facts, done) = (&self.signed[body], history.done_at("tally"));
            let counted = count(&Tally::count_of(id, facts.mark));
            let detail = format_args!("{id}: {counted} writes, {done} times done");
            world.require(WritesOnce, counted == done, detail);
            total += done;
            entities.extend(facts.version.iter().map(|(entity, _)| entity));
            if let Some(name) = facts.refunds.as_ref().filter(|_| history.done_at("refunder") > 0) {
                let refund_id = format!("refund:{name}");
                let mut refunds = self.histories.iter().filter(|((_, id), _)| *id == refund_id);
                let is_paid = refunds.any(|(_, refund)| refund.has_arrived_or_was_given_up());
                world.require(OneRefund, is_paid, format_args!("{name} was never refunded"));
            }
        }
        let is_exact = count(Tally::TOTAL) == total;
        world.require(WritesOnce, is_exact, "an update of the total was lost or doubled");
        entities.into_iter().for_each(|entity| self.check_final_state(world, entity));
    }

    /// An entity ends in its newest state, unless an operator has given up or reordered its events.
    fn check_final_state(&self, world: &World, entity: &str) {
        let events = Vec::from_iter(self.versions_of(entity));
        let any = |holds: fn(&History) -> bool| events.iter().any(|(_, history)| holds(history));
        let newest_done = |to| {
            events.iter().filter(|(_, it)| it.done_at(to) > 0).map(|(version, _)| *version).max()
        };
        let require = |holds, what| {
            world.require(NeverBackwards, holds, format_args!("{entity} is behind at {what}"));
        };

        let handled = handler_record(world, &Tally::versions_of(entity));
        let handled: Vec<Time> = serde_json::from_value(handled).unwrap_or_default();
        if !any(|it| it.progress.get("tally").is_some_and(|it| it.is_out_of_order)) {
            require(
                handled.is_sorted() && handled.last().copied() == newest_done("tally"),
                "tally",
            );
        }
        // An erasure removes the status record.
        if !any(|it| it.was_erased) {
            let status = handler_record(world, &format!("verification:{entity}"));
            let status = status["status"].as_str().and_then(|text| text.parse().ok()).map(Time);
            require(status == newest_done("status"), "status");
        }
        if !any(|it| it.was_given_up) {
            let newest = events.iter().map(|(version, _)| *version).max();
            let taken =
                self.entities.get(&("app", entity.to_owned())).and_then(|it| it.newest_taken);
            require(taken == newest, "app");
            require(handled.is_empty() || newest_done("tally") == newest, "tally");
        }
    }

    /// After every retention has passed, only keyed records are left.
    pub fn all_expired(&self, world: &World) {
        let items = world.memory.store.items().into_iter().filter(|item| item.key.member != "k");
        let mut left =
            items.map(|item| item.key.to_string()).chain(world.memory.objects.all().into_keys());
        if let Some(name) = left.next() {
            world.fail(Retention, format_args!("{name} is never removed"));
        }
    }
}

impl History {
    fn done_at(&self, to: &str) -> usize {
        self.progress.get(to).map_or(0, |progress| progress.done)
    }

    fn has_arrived_or_was_given_up(&self) -> bool {
        self.was_given_up || self.progress.values().any(|progress| progress.taken > 0)
    }
}

fn handler_record(world: &World, name: &str) -> Value {
    at_once(world.truth.read(world.truth.handler_record(name))).value.unwrap_or_default()
}
