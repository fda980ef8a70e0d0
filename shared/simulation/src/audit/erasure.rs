//! Judges which events an erasure covers, and what is left of them.

use pokea_inbox::{
    ports::{Item, Key},
    record::{DeliveryState, Origin, Placement, Stage},
};
use serde_json::Value;

use super::{Audit, Record};
use crate::{Invariant::Erased, actors::destinations::Tally, at_once, world::World};

impl Audit {
    /// Returns the event's nonce, which tells it from a later event under the same key.
    pub fn permit_erasure(&mut self, key: &Key) -> Option<u64> {
        self.permits.entry(key.clone()).or_default().erase = true;
        Some(self.records.get(key)?.event.nonce)
    }

    /// An erasure covers the named event, its variants, its held copies and its effects.
    pub(super) fn may_be_erased(&self, key: &Key) -> bool {
        let Record { event, name: (body, _), .. } = &self.records[key];
        // HubSpot's ids are not unique, so its variants are other people's events.
        let is_named =
            |named: &Key| named == key || (named.group == key.group && event.source != "crm");
        self.permits.iter().any(|(named, permits)| permits.erase && is_named(named))
            || self.histories_of(body).any(|(_, copy)| copy.was_erased)
            || matches!(&event.origin, Origin::Effect { cause, .. }
                if self.histories.values().any(|it| it.was_erased && it.keys.contains(cause)))
    }

    /// Judges each write of an erased event's item.
    pub(super) fn check_erased_item(&self, world: &World, item: &Item) {
        let Some(Record { event, .. }) = self.records.get(&item.key) else { return };
        if matches!(event.stage, Stage::Erased(_)) {
            let is_empty = item.body.is_empty()
                && event.body == Placement::Plain
                && event.deliveries.values().all(|it| !it.is_open() && it.reply.is_none());
            world.require(Erased, is_empty, format_args!("{} keeps content or work", item.key));
        }
    }

    /// The command has reported success, so nothing of the event may be left anywhere.
    pub fn erasure_returned(&self, world: &World, key: &Key, nonce: u64) {
        let Some(record) = self.records.get(key).filter(|it| it.event.nonce == nonce) else {
            return;
        };
        let Record { event, name: name @ (body, id), object, effects, .. } = record;
        let require =
            |holds, what| world.require(Erased, holds, format_args!("{key} keeps {what}"));
        let is_erased = |it: &Record| matches!(it.event.stage, Stage::Erased(_));
        require(is_erased(record), "its content");
        if let Some(object) = object {
            world.count("erased: an object");
            require(self.deleted_objects.contains(object), "its object");
        }
        for effect in effects.iter().filter_map(|effect| self.records.get(effect)) {
            world.count("erased: an effect");
            require(is_erased(effect), "an effect");
        }
        // A copy that was accepted after an expiry writes the same record.
        if event.deliveries.get("tally").is_some_and(|it| it.state == DeliveryState::Done)
            && self.histories[name].times_stored == 1
        {
            world.count("erased: a handler's record");
            let note = world.truth.handler_record(&Tally::note_on(id, self.signed[body].mark));
            require(at_once(world.truth.read::<Value>(note)).value.is_none(), "a handler's record");
        }
    }
}
