//! A dispatcher drains one destination's lane, or some of its shards, with many requests in flight.
//!
//! Three loops run side by side. One [feeds](feed) it from the index as fast as the [`gate`]
//! admits, one makes the attempts, and one renews its [`lease`] and saves what it has learned.

mod backlog;
mod feed;
mod gate;
mod lease;
mod pool;
mod taken;
mod wake;

use std::{panic::AssertUnwindSafe, sync::Mutex, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use pokea_inbox::{
    Fault, Keyed, Loaded, QueueMessage, Telemetry, config::Destination, dispatcher::DispatchState,
    ports::Key, record::Wait,
};
use tokio::{sync::mpsc, time::Instant};

pub(super) use self::gate::{Admission, Permit};
pub(crate) use self::pool::Pool;
use self::{
    gate::Gate,
    lease::Holder,
    taken::{Candidate, Taken},
};
use super::{Dispatch, attempt::Ended, claim::Claimed, lock, send::Job};
use crate::{
    Unfinished,
    pace::Evidence,
    plan::{Placing, ResolvedRoute},
};

/// A body that finds no memory within this is left for the next pass over the lane.
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);

/// What a dispatcher is started with.
#[derive(Clone, Copy)]
struct Turn<'a> {
    name: &'a str,
    destination: &'a Destination,
    /// The message that woke it, whose chain its own messages continue.
    cause: &'a QueueMessage,
    /// It starts no request after this, so that all end before the deadline.
    stop: Instant,
    deadline: Instant,
}

struct Dispatcher<'a> {
    dispatch: &'a Dispatch,
    turn: Turn<'a>,
    gate: Gate<'a>,
    taken: Mutex<Taken>,
}

impl Dispatch {
    /// Takes the destination's free shards, if there are any, and drains them for one turn.
    async fn run_dispatcher(
        &self,
        turn: Turn<'_>,
        seen: Keyed<DispatchState>,
        first: Option<&Key>,
    ) -> Result<(), Fault> {
        let status = self.statuses.get(turn.name).await?;
        let Some((holder, pace)) = Holder::take(self, turn, seen, &status).await? else {
            return Ok(());
        };
        let (gate, taken) = (Gate::new(self, turn, pace), Mutex::new(Taken::new(first)));
        let dispatcher = Dispatcher { dispatch: self, turn, gate, taken };
        let (admitted, mut to_attempt) = mpsc::unbounded_channel();
        let attempts = stream::poll_fn(|cx| to_attempt.poll_recv(cx))
            .map(|(candidate, admission)| dispatcher.work_on(candidate, admission))
            .buffer_unordered(usize::MAX)
            .count();
        tokio::join!(dispatcher.feed(admitted), attempts.boxed(), holder.keep(&dispatcher));
        Ok(())
    }
}

impl Dispatcher<'_> {
    async fn work_on(&self, mut candidate: Candidate, admission: Admission<'_>) {
        let ledger = &self.dispatch.ledger;
        let result =
            AssertUnwindSafe(self.deliver(&mut candidate, &admission)).catch_unwind().await;
        let mut is_put_back = false;
        match result.unwrap_or(Err(Unfinished::Panicked)) {
            Ok(None) => return,
            Ok(Some(ended)) => {
                is_put_back = ended.is_put_back();
                admission.ended(ended);
            }
            Err(Unfinished::OutOfTime) => {}
            Err(Unfinished::Fault(fault)) => ledger.report("work", &fault),
            Err(panic @ Unfinished::Panicked) => {
                ledger.emit(Telemetry::Fault { during: "work", cause: &panic.to_string() });
            }
        }
        let mut taken = lock(&self.taken);
        if !is_put_back {
            taken.pass_over(&candidate, ledger.now());
        }
        taken.finish(candidate);
    }

    /// `None` if the delivery has been lined up behind another event of its entity.
    async fn deliver(
        &self,
        candidate: &mut Candidate,
        admission: &Admission<'_>,
    ) -> Result<Option<Ended>, Unfinished> {
        let Self { dispatch, turn, .. } = self;
        let nothing = Ok(Some(Ended::default()));
        let Some(mut loaded) = dispatch.ledger.load(&candidate.event).await? else {
            return nothing;
        };
        let (event, path) = (loaded.event(), candidate.path);
        let delivery = event.deliveries.get(turn.name);
        let Some(delivery) = delivery.filter(|it| dispatch.is_due(it) || path.expedites(it)) else {
            return nothing;
        };
        let is_replayed = delivery.replay.is_some();
        let reservation = dispatch.memory.reserve(event.size, WAIT_FOR_MEMORY).await;
        let Some(_reservation) = reservation else { return nothing };
        if candidate.entity.is_none()
            && let Some(entity) = self.entity_of(&loaded).await
            && !lock(&self.taken).enter(entity, candidate)
        {
            return Ok(None);
        }
        if is_replayed && !admission.before_replaying().await? {
            return nothing;
        }

        let to_delivery = QueueMessage::to_delivery(candidate.event.clone(), turn.name);
        let message = QueueMessage { hops: turn.cause.hops, ..to_delivery };
        let ((), Claimed { claims, parked, payload }) =
            dispatch.claim(&mut loaded, &message, path, turn.deadline, None, |_| {}).await?;
        let Some(claim) = claims.first() else {
            let wait = loaded.event().deliveries.get(turn.name).and_then(|it| it.wait);
            if !parked.is_empty() && wait == Some(Wait::NoKey) {
                self.gate.observe(Evidence::NoKey, dispatch.ledger.now());
            }
            return nothing;
        };
        let job = Job::new(&message, loaded, payload, Some(admission));
        Ok(Some(dispatch.attempt(&job, claim).await?))
    }

    /// Names the entity of an ordered event. Its lock in the store is what keeps the order. Knowing
    /// the entity here only saves claiming deliveries that would find that lock taken.
    async fn entity_of(&self, loaded: &Loaded) -> Option<String> {
        let (ledger, event) = (&self.dispatch.ledger, loaded.event());
        let route = ResolvedRoute::new(event, self.turn.name, &ledger.config)?;
        route.ordered_by?;
        match route.place(event, &ledger.body(loaded).await.ok()?) {
            Placing::At(it) => Some(format!("{} {} {}", event.source, it.key, it.entity)),
            Placing::Exempt | Placing::Unusable => None,
        }
    }
}
