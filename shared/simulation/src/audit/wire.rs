//! Judges what senders and destinations see.

use bytes::Bytes;
use http::{Request, Response};
use pokea_inbox::Time;

use super::{Audit, DIGEST, Name};
use crate::{
    Invariant::{
        AcceptedOnce, HonestAnswer, Limits, NeverBackwards, NothingForged, OneAtATime, StableKey,
        Stored,
    },
    actors::senders::{Sender, TRACE_HEADER, Webhook},
    process::Actor,
    world::{CONFIG, World},
};

/// A request to a destination.
pub struct Arrival {
    pub(super) to: &'static str,
    pub(super) name: Name,
    pub(super) source: String,
    pub(super) query: Option<String>,
    pub(super) trace: Option<String>,
    idempotency_key: String,
}

impl Arrival {
    pub fn of(world: &World, to: &'static str, request: &Request<Bytes>) -> Self {
        let optional = |name| Some(request.headers().get(name)?.to_str().ok()?.to_owned());
        let header = |name| optional(name).expect("every delivery has it");
        let original =
            (to == DIGEST).then(|| world.audit().before_transform(world, request.body()));
        let name = (
            original.flatten().unwrap_or_else(|| request.body().clone()),
            header("pokea-event-id"),
        );
        let (query, trace) = (optional("pokea-query"), optional(TRACE_HEADER));
        let (source, idempotency_key) = (header("pokea-source"), header("idempotency-key"));
        Self { to, name, source, query, trace, idempotency_key }
    }
}

/// What an HTTP destination has seen of an entity.
#[derive(Default)]
pub(super) struct Entity {
    newest_begun: Time,
    pub newest_taken: Option<Time>,
}

/// A request for an ordered event.
pub(super) struct InFlight {
    to: &'static str,
    entity: String,
    times_out: Time,
}

/// Ends its request when it is dropped.
pub struct UnderWay<'a>(&'a World, usize);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.audit().in_flight.remove(&self.1);
    }
}

impl World {
    /// Judges an attempt as it leaves the worker. Nobody can say in which order a network delivers.
    pub fn begin_attempt(&self, actor: Actor, arrival: &Arrival) -> Option<UnderWay<'_>> {
        let Arrival { to, name: (body, id), idempotency_key, .. } = arrival;
        self.count("attempts over HTTP");
        self.trace(format_args!("{id} leaves for {to} as {idempotency_key}"));
        let mut audit = self.audit();
        audit.check_idempotency_key(self, arrival);
        audit.check_context(self, actor, arrival);

        let is_released = audit.histories.get(&arrival.name)?.progress.get(*to)?.is_out_of_order;
        let (entity, version) = audit.signed.get(body)?.version.clone()?;
        let seen = audit.entities.entry((to, entity.clone())).or_default();
        let is_in_order = seen.newest_begun <= version || is_released;
        self.require(NeverBackwards, is_in_order, format_args!("{id} follows a newer event"));
        seen.newest_begun = seen.newest_begun.max(version);

        let (now, destination) = (self.now(), &CONFIG.destinations[*to]);
        let others = || audit.in_flight.values().filter(|it| it.to == *to && now < it.times_out);
        let is_alone = others().all(|other| other.entity != entity);
        self.require(OneAtATime, is_alone, format_args!("{id} runs beside another of {entity}"));
        let has_room = destination.concurrency.is_none_or(|most| others().count() < most as usize);
        self.require(Limits, has_room, format_args!("{id} is one too many at {to}"));

        let (number, times_out) = (self.serial(), now + destination.timeout);
        audit.in_flight.insert(number, InFlight { to, entity, times_out });
        Some(UnderWay(self, number))
    }
}

impl Audit {
    pub fn answered(&mut self, world: &World, webhook: &Webhook, response: &Response<Bytes>) {
        let (id, status) = (&webhook.id, response.status().as_u16());
        world.trace(format_args!("{:?} gets {status} for {id:?}", webhook.sender));
        let has_variant =
            || self.histories.keys().any(|(body, other)| other == id && *body != webhook.body);
        match status {
            503 => return world.count("answers: 503"),
            200 => world.count("answers: 200"),
            409 if webhook.sender == Sender::Alkax && has_variant() => world.count("answers: 409"),
            _ => return world.fail(HonestAnswer, format_args!("{id} got {status}")),
        }
        let Some(history) = self.histories.get_mut(&(webhook.body.clone(), id.clone())) else {
            // Keeping such a variant would bring back what the erasure has removed.
            let mut histories = self.histories.iter();
            if !id.is_empty() && histories.any(|((_, other), it)| other == id && it.was_erased) {
                return world.count("answers: variant of an erased event");
            }
            return world
                .fail(Stored, format_args!("{id} got {status}, but its content is not stored"));
        };
        if response.headers().get("pokea-outcome").is_some_and(|outcome| outcome == "accepted") {
            history.times_answered_accepted += 1;
            let once = history.times_answered_accepted <= history.times_stored;
            world.require(AcceptedOnce, once, format_args!("{id} was accepted twice"));
        }
    }

    /// The destination has answered 2xx.
    pub fn taken(&mut self, Arrival { to, name, .. }: &Arrival) {
        let Some(history) = self.histories.get_mut(name) else { return };
        history.progress.entry((*to).to_owned()).or_default().taken += 1;
        if let Some((entity, version)) = &self.signed[&name.0].version {
            let entity = self.entities.entry((to, entity.clone())).or_default();
            entity.newest_taken = entity.newest_taken.max(Some(*version));
        }
    }

    fn check_idempotency_key(&mut self, world: &World, arrival: &Arrival) {
        let Arrival { to, name: name @ (_, id), idempotency_key, .. } = arrival;
        let Some(history) = self.histories.get_mut(name) else {
            return world
                .fail(NothingForged, format_args!("{to} got a body that never came as {id}"));
        };
        let new_keys = |key| self.permits.get(key).map_or(0, |permits| permits.new_keys);
        // Format 1 made an idempotency key from the event's place in the store.
        let allowed = usize::from(history.has_format2)
            + history.format1_keys.len()
            + history.keys.iter().map(new_keys).sum::<usize>();
        let seen = &mut history.progress.entry((*to).to_owned()).or_default().idempotency_keys;
        seen.insert(idempotency_key.clone());
        world.require(
            StableKey,
            seen.len() <= allowed,
            format_args!("{id} reached {to} as {seen:?}"),
        );
        let owner = self.key_owners.entry(idempotency_key.clone()).or_insert((name.clone(), to));
        // So in format 1, an event that replaced an expired event reused its key.
        let is_inherited = || {
            let places = |name| &self.histories[name].format1_keys;
            !places(name).is_disjoint(places(&owner.0))
        };
        world.require(
            StableKey,
            owner.1 == *to && (owner.0 == *name || is_inherited()),
            format_args!("{id} has the key of another event, with the id {}", owner.0.1),
        );
    }
}
