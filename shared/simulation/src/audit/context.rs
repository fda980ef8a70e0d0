//! Judges what events keep of their requests, and what destinations get of that.

use pokea_inbox::{
    Loaded,
    record::{Origin, Via},
};

use super::{Arrival, Audit, DIGEST, Name};
use crate::{
    Invariant::{ContextKept, Filtered},
    actors::senders::{CREDENTIAL_HEADERS, query_of},
    deployment::Deployment,
    process::Actor,
    world::World,
};

impl Audit {
    /// The trace id that a new event must keep. It has none if the previous release stored it, or
    /// stored its batch.
    pub(super) fn trace_to_keep(
        &self,
        world: &World,
        actor: Actor,
        loaded: &Loaded,
        name: &Name,
    ) -> Option<usize> {
        let kept = loaded.context().map(|context| context.headers());
        let is_clean = kept.is_ok_and(|it| !CREDENTIAL_HEADERS.iter().any(|h| it.contains_key(*h)));
        world.require(ContextKept, is_clean, format_args!("{} keeps a credential", loaded.key()));

        let trace = match &loaded.event().origin {
            Origin::Sender if loaded.event().via == Some(Via::CatchUp) => None,
            Origin::Sender => self.traces.get(name).copied(),
            Origin::Batch(batch) => self.records.get(batch).and_then(|batch| batch.trace),
            Origin::Effect { .. } => None,
        };
        trace.filter(|_| actor.deployment != Deployment::Previous)
    }

    /// A header is stored whether or not it is forwarded, so only the worker's configuration counts.
    pub(super) fn check_context(&self, world: &World, actor: Actor, arrival: &Arrival) {
        let Some(history) = self.histories.get(&arrival.name) else { return };
        let source = actor.deployment.config().sources.get(&arrival.source);
        let forwards = source.is_some_and(|source| !source.forward_headers.is_empty());
        let expected = |trace: &Option<usize>| {
            (trace.map(query_of), trace.filter(|_| forwards).map(|it| it.to_string()))
        };
        let got = (arrival.query.clone(), arrival.trace.clone());
        if arrival.to == DIGEST {
            // The context could reveal what the transform has removed.
            let leak = format_args!("{DIGEST} got {got:?}");
            return world.require(Filtered, got == (None, None), leak);
        }
        world.count(match got {
            (Some(_), Some(_)) => "context: query and header",
            (Some(_), None) => "context: query alone",
            (None, _) => "context: none",
        });
        world.require(
            ContextKept,
            history.traces.iter().any(|trace| expected(trace) == got),
            format_args!("{} came with {got:?}, not {:?}", arrival.name.1, history.traces),
        );
    }
}
