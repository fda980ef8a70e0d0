//! Judges how things stand once the faults have stopped.

use std::collections::BTreeMap;

use pokea_inbox::{Time, ports::Key};
use serde_json::Value;

use super::Audit;
use crate::{
    Invariant::{CaughtUp, NeverBackwards, OneRefund, Retention, Visible, WritesOnce},
    actors::{destinations::Tally, event_list::Recorded},
    at_once,
    world::World,
};

impl Audit {
    /// An event that Pokea still owes some work, unless that is paused.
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
            let mut progress =
                self.histories_of(body).flat_map(|(_, history)| history.progress.values());
            world.require(
                CaughtUp,
                progress.any(|it| it.taken > 0),
                format_args!("{id} was never delivered"),
            );
        }
        let read = |name: &str| -> Value {
            at_once(world.truth.read(world.truth.handler_record(name))).value.unwrap_or_default()
        };
        let count = |name: &str| read(name).as_u64().unwrap_or(0) as usize;

        // Each entity, and whether handlers have had all its events, in order.
        let (mut total, mut entities) = (0, BTreeMap::new());
        for ((body, id), history) in &self.histories {
            let facts = &self.signed[body];
            let done = history.progress.get("tally").map_or(0, |it| it.done);
            let counted = count(&Tally::count_of(id, facts.mark));
            world.require(
                WritesOnce,
                counted == done,
                format_args!("{id}: {counted} writes, {done} times done"),
            );
            total += done;
            if let Some((entity, _)) = &facts.version {
                let in_order = history.progress.values().all(|it| !it.is_out_of_order);
                *entities.entry(entity).or_insert(true) &= in_order && facts.to.contains(&"tally");
            }
            if let Some(name) = &facts.refunds {
                let refund =
                    self.histories.iter().find(|((_, id), _)| *id == format!("refund:{name}"));
                let paid = refund
                    .is_some_and(|(_, history)| history.progress.values().any(|it| it.taken > 0));
                world.require(OneRefund, paid, format_args!("{name} was never refunded"));
            }
        }
        world.require(
            WritesOnce,
            count(Tally::TOTAL) == total,
            "an update of the total was lost or doubled",
        );

        for (entity, is_handled) in entities {
            let handled: Vec<Time> =
                serde_json::from_value(read(&Tally::versions_of(entity))).unwrap_or_default();
            let status = read(&format!("verification:{entity}"));
            let ends = [
                handled.last().copied(),
                self.entities.get(entity).and_then(|it| it.newest_taken),
                status["status"].as_str().and_then(|text| text.parse().ok()).map(Time),
            ];
            let newest = self.newest(entity);
            let in_order = match is_handled {
                true => handled.is_sorted() && ends == [newest; 3],
                false => ends[1] == newest,
            };
            world.require(
                NeverBackwards,
                in_order,
                format_args!("{entity} went {handled:?}, to end as {ends:?}"),
            );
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
