//! Takes a claimed delivery through its attempt, and records the end on condition of the lease.

use std::time::Duration;

use bytes::Bytes;
use pokea_inbox::{
    About, Fault, Loaded, Note, Pointer, SaveError, Time,
    board::Health,
    ports::Key,
    record::{Attempt, Delivery, DeliveryState, Event, Wait},
};
use tokio::{sync::Mutex, time::Instant};

use super::{
    Worker,
    claim::Claim,
    order::{Lock, Turn},
    policy,
    send::{Sent, TIMEOUT},
    watch::Sign,
};
use crate::{Failure, handler::Changes};

/// How often a handler runs within one attempt while the records that it reads keep changing.
const HANDLER_RUNS: usize = 8;
const MAX_CLASS: usize = 48;

/// What the deliveries of one pointer share.
pub(super) struct Job<'a> {
    pub pointer: &'a Pointer,
    /// As it was claimed.
    pub event: Event,
    pub body: Option<Bytes>,
    /// Deliveries end one at a time, so that they need not race for the event's record.
    pub loaded: Mutex<Loaded>,
}

impl Worker {
    pub(super) async fn attempt(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<(), Fault> {
        let Some(_in_flight) = self.watch.admit(&claim.name).await else {
            return self.defer(job, claim, Wait::SlowDestination).await;
        };
        let (event, body) = (job.event.about(), job.body.as_deref().unwrap_or_default());
        let turn =
            self.take_turn(claim.way.ordering, [event.source, &claim.name], body, claim.lease);
        match turn.await {
            Ok(Turn::Free) => self.run(job, claim, None).await,
            Ok(Turn::Unordered) => {
                self.ledger.note(Note::Unordered(event));
                self.run(job, claim, None).await
            }
            Ok(Turn::Ours(lock)) => {
                let result = self.run(job, claim, Some(&lock)).await;
                self.unlock(lock).await;
                result
            }
            Ok(Turn::Superseded) => self.supersede(job, claim).await,
            Ok(Turn::Busy) => self.defer(job, claim, Wait::BusyEntity).await,
            Err(fault) => {
                self.end(job, claim, Delivery::unclaim).await?;
                Err(fault)
            }
        }
    }

    async fn run(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        lock: Option<&Lock>,
    ) -> Result<(), Fault> {
        let (started, clock) = (self.ledger.now(), Instant::now());
        let deadline = clock + claim.way.destination.timeout;
        let attempt = |status, error| Attempt {
            number: job.event.deliveries[&claim.name].attempts,
            at: started,
            millis: clock.elapsed().as_millis() as u64,
            status,
            error,
        };
        let mut failure = Failure::new("contended");
        for _ in 0..HANDLER_RUNS {
            match self.send(job, claim, lock, deadline).await {
                Ok(Sent { status, changes }) => {
                    match self.succeed(job, claim, attempt(status, None), changes).await {
                        Ok(()) => return Ok(()),
                        Err(SaveError::Fault(fault)) => return Err(fault),
                        Err(SaveError::Accompanying(_)) => {}
                    }
                }
                Err(other) => {
                    failure = other;
                    break;
                }
            }
        }
        let class = &failure.class[..failure.class.floor_char_boundary(MAX_CLASS)];
        self.fail(job, claim, attempt(failure.status, Some(class.to_owned())), &failure).await
    }

    /// Commits the "done" mark together with whatever a handler wrote.
    async fn succeed(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: Attempt,
        Changes { writes, records, effects }: Changes,
    ) -> Result<(), SaveError> {
        let now = self.ledger.now();
        let finish = |event: &mut Event| {
            owned(event, claim)?.finish(attempt.clone(), None, now);
            add_new(&mut event.records, &records);
            add_new(&mut event.effects, &effects);
            Some(())
        };
        let done = self.ledger.commit(&mut *job.loaded.lock().await, &writes, finish).await?;
        if done.is_some() {
            self.note_attempt(job, claim, &attempt, DeliveryState::Done, None);
        }
        let effects = effects.into_iter().map(Pointer::to_event).collect();
        self.pass_on(job.pointer, effects, Duration::ZERO).await;
        self.watch.observe(&claim.name, Sign::Success).await;
        Ok(())
    }

    async fn fail(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: Attempt,
        failure: &Failure,
    ) -> Result<(), Fault> {
        let (now, random) = (self.ledger.now(), self.ledger.random());
        let finish = |delivery: &mut Delivery| {
            let (destination, asked) = (claim.way.destination, failure.retry_after);
            let retry_in = policy::retry_wait(destination, delivery.spent(), asked, random);
            delivery.finish(attempt.clone(), retry_in, now);
            (delivery.state, retry_in)
        };
        let Some((state, retry_in)) = self.end(job, claim, finish).await? else { return Ok(()) };
        self.note_attempt(job, claim, &attempt, state, retry_in);

        let sign = if failure.class == TIMEOUT { Sign::Timeout } else { Sign::Failure };
        let health = self.watch.observe(&claim.name, sign).await;
        if let Some(wait) = retry_in.filter(|_| health != Health::Stalled) {
            self.come_back(job.pointer, &claim.name, wait).await;
        }
        Ok(())
    }

    async fn supersede(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<(), Fault> {
        let close = |delivery: &mut Delivery| {
            delivery.unclaim();
            delivery.close(DeliveryState::Superseded);
        };
        if self.end(job, claim, close).await?.is_some() {
            self.note_end(job.event.about(), &claim.name, DeliveryState::Superseded);
        }
        Ok(())
    }

    async fn defer(&self, job: &Job<'_>, claim: &Claim<'_>, wait: Wait) -> Result<(), Fault> {
        let pause = policy::busy_wait(job.pointer.hops, self.ledger.random());
        let due: Time = self.ledger.now() + pause;
        let postpone = |delivery: &mut Delivery| {
            delivery.unclaim();
            delivery.wait = Some(wait);
            delivery.due = due;
        };
        if self.end(job, claim, postpone).await?.is_some() {
            let (event, destination) = (job.event.about(), claim.name.as_str());
            self.ledger.note(Note::Waiting { event, destination, wait });
            self.come_back(job.pointer, destination, pause).await;
        }
        Ok(())
    }

    /// Changes the delivery, unless another worker or an operator has taken the lease from us.
    async fn end<T>(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        change: impl Fn(&mut Delivery) -> T,
    ) -> Result<Option<T>, Fault> {
        let change = |event: &mut Event| owned(event, claim).map(&change);
        self.ledger.update(&mut *job.loaded.lock().await, change).await
    }

    fn note_attempt(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: &Attempt,
        state: DeliveryState,
        retry_in: Option<Duration>,
    ) {
        let (event, destination, attempt) = (job.event.about(), claim.name.as_str(), Some(attempt));
        self.ledger.note(Note::Attempted { event, destination, attempt, state, retry_in });
    }

    pub(super) fn note_end(&self, event: About<'_>, destination: &str, state: DeliveryState) {
        let (attempt, retry_in) = (None, None);
        self.ledger.note(Note::Attempted { event, destination, attempt, state, retry_in });
    }
}

fn owned<'a>(event: &'a mut Event, claim: &Claim<'_>) -> Option<&'a mut Delivery> {
    event.deliveries.get_mut(&claim.name).filter(|delivery| delivery.is_owned_by(claim.lease.owner))
}

fn add_new(known: &mut Vec<Key>, keys: &[Key]) {
    known.extend_from_slice(keys);
    known.sort();
    known.dedup();
}
