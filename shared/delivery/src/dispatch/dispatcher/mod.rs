//! A dispatcher drains one destination's lane, or some of its shards, with many requests in flight.
//!
//! Three loops run side by side. The [`feed`] takes deliveries from the index as fast as the [`Gate`]
//! admits them, a second loop makes the attempts, and a third renews the dispatcher's [`lease`].

mod backlog;
mod feed;
mod lease;
mod pool;
mod snapshot;
mod taken;
mod wake;

use std::{panic::AssertUnwindSafe, sync::Mutex, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use pokea_inbox::{
    Fault, Keyed, Loaded, QueueMessage, Telemetry, config::Destination, dispatcher::DispatchState,
    ports::Key, record::Wait,
};
use tokio::{sync::mpsc, time::Instant};

pub(crate) use self::pool::Pool;
use self::{
    lease::Holder,
    taken::{Candidate, Taken},
};
use super::{
    Dispatch,
    claim::Claimed,
    gate::{Admission, Gate},
    job::Job,
    lock,
    verdict::Ended,
};
use crate::{
    Unfinished,
    pace::Evidence,
    plan::{Placing, ResolvedRoute},
};

/// A delivery that gets no memory for its body within this time waits for a later read of the lane.
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);

/// What a dispatcher is started with.
#[derive(Clone, Copy)]
struct Turn<'a> {
    name: &'a str,
    destination: &'a Destination,
    /// The message that woke the dispatcher, whose chain the dispatcher's own messages continue.
    cause: &'a QueueMessage,
    /// No request starts after this, so that all requests end before the deadline.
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
        let (gate, taken) =
            (Gate::new(self, turn.name, turn.stop, pace), Mutex::new(Taken::new(first)));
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
        let is_unreadable = matches!(result, Ok(Err(Unfinished::Fault(Fault::Unreadable(_)))));
        let (mut is_put_back, mut was_attempted) = (false, false);
        match result.unwrap_or(Err(Unfinished::Panicked)) {
            Ok(None) => return,
            Ok(Some(ended)) => {
                (is_put_back, was_attempted) = (ended.is_put_back(), ended.verdict.is_some());
                admission.ended(ended);
            }
            Err(Unfinished::OutOfTime) => {}
            Err(Unfinished::Fault(fault)) => ledger.report("work", &fault),
            Err(panic @ Unfinished::Panicked) => {
                ledger.emit(Telemetry::Fault { during: "work", cause: &panic.to_string() });
            }
        }
        let mut taken = lock(&self.taken);
        if is_unreadable {
            taken.set_aside(&candidate, ledger.now());
        } else {
            if !was_attempted {
                taken.note_left(&candidate);
            }
            if !is_put_back {
                taken.pass_over(&candidate, ledger.now());
            }
        }
        taken.finish(candidate);
    }

    /// `None` if the delivery has been lined up, behind another event of its entity or for the rate
    /// of a replay. It holds no admission there, so other deliveries go ahead.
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
        if is_replayed && !candidate.has_replay_turn && !admission.is_probe {
            let status = dispatch.statuses.get(turn.name).await?;
            if status.replay_interval(dispatch.ledger.now()).is_some() {
                lock(&self.taken).line_up_replay(candidate.clone());
                return Ok(None);
            }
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

    /// Names the entity of an ordered event. The entity's lock in the store keeps the order. Knowing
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
