//! Takes a claimed delivery through its attempt, and records the end on condition of the lease.

use std::time::Duration;

use futures_util::future::join_all;
use pokea_handlers::Changes;
use pokea_inbox::{
    About, Fault, Loaded, QueueMessage, SaveError, Telemetry,
    ports::Key,
    record::{Attempt, Delivery, DeliveryState, Event, Failure, FailureClass, Transition, Wait},
    status::Health,
};
use tokio::{sync::Mutex, time::Instant};

use super::{
    Dispatch,
    breaker::Outcome,
    claim::{Claim, Claimed},
    ordering::{Lock, Turn},
    send::{Job, Sent},
    timing,
};
use crate::requeue;

/// How often a handler runs within one attempt while the records that it reads keep changing.
const HANDLER_RUNS: usize = 8;

impl Dispatch {
    /// Makes the attempts side by side.
    pub async fn attempt_all(
        &self,
        loaded: Loaded,
        message: &QueueMessage,
        Claimed { claims, payload }: Claimed<'_>,
    ) -> Result<(), Fault> {
        let job =
            Job { message, event: loaded.event().clone(), payload, loaded: Mutex::new(loaded) };
        join_all(claims.iter().map(|claim| self.attempt(&job, claim))).await.into_iter().collect()
    }

    async fn attempt(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<(), Fault> {
        let Some(_in_flight) = self.breakers.admit(&claim.name).await else {
            return self.postpone(job, claim, Wait::SlowDestination).await;
        };
        match self.take_turn(job, claim).await {
            Ok(Turn::Free) => self.run(job, claim, None).await,
            Ok(Turn::Unordered) => {
                self.ledger.emit(Telemetry::Unordered(job.event.about()));
                self.run(job, claim, None).await
            }
            Ok(Turn::Ours(lock)) => {
                let result = self.run(job, claim, Some(&lock)).await;
                self.unlock(lock).await;
                result
            }
            Ok(Turn::Superseded(by)) => {
                if self.end(job, claim, Transition::Supersede(by)).await? {
                    self.report_end(job.event.about(), &claim.name, DeliveryState::Superseded);
                }
                Ok(())
            }
            Ok(Turn::Busy) => self.postpone(job, claim, Wait::BusyEntity).await,
            Err(fault) => {
                self.end(job, claim, Transition::Unclaim).await?;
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
        let deadline = clock + claim.route.destination.timeout;
        let attempt = |status, error| Attempt {
            number: job.event.deliveries[&claim.name].attempts,
            at: started,
            millis: clock.elapsed().as_millis() as u64,
            status,
            error,
        };
        let mut failure = Failure::new(FailureClass::Contended);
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
        self.fail(job, claim, attempt(failure.status, Some(failure.class.clone())), &failure).await
    }

    /// Commits the "done" mark together with whatever a handler wrote.
    async fn succeed(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: Attempt,
        Changes { writes, records, effects }: Changes,
    ) -> Result<(), SaveError> {
        let finish = |event: &mut Event| {
            owned(event, claim)?.apply(Transition::Succeed(attempt.clone()));
            add_new(&mut event.records, &records);
            add_new(&mut event.effects, &effects);
            Some(())
        };
        let done = self.ledger.commit(&mut *job.loaded.lock().await, &writes, finish).await?;
        if done.is_some() {
            self.report_attempt(job, claim, &attempt, DeliveryState::Done, None);
        }
        let effects = effects.into_iter().map(QueueMessage::to_event).collect();
        requeue::send(&self.ledger, job.message, effects, Duration::ZERO).await;
        self.breakers.observe(&claim.name, Outcome::Success).await;
        Ok(())
    }

    async fn fail(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: Attempt,
        failure: &Failure,
    ) -> Result<(), Fault> {
        let (spent, random) = (job.event.deliveries[&claim.name].spent(), self.ledger.random());
        let retry_in =
            timing::retry_wait(claim.route.destination, spent, failure.retry_after, random);
        let retry_in = retry_in.filter(|_| !failure.class.is_expression());
        let (transition, state) = match retry_in {
            Some(wait) => (
                Transition::Retry(attempt.clone(), self.ledger.now() + wait),
                DeliveryState::Retrying,
            ),
            None => (Transition::Fail(attempt.clone()), DeliveryState::Dead),
        };
        if !self.end(job, claim, transition).await? {
            return Ok(());
        }
        self.report_attempt(job, claim, &attempt, state, retry_in);
        if failure.class.is_expression() {
            return Ok(());
        }

        let timed_out = failure.class == FailureClass::Timeout;
        let outcome = if timed_out { Outcome::Timeout } else { Outcome::Failure };
        let health = self.breakers.observe(&claim.name, outcome).await;
        if let Some(wait) = retry_in.filter(|_| health != Health::TimingOut) {
            requeue::after(&self.ledger, job.message, &claim.name, wait).await;
        }
        Ok(())
    }

    async fn postpone(&self, job: &Job<'_>, claim: &Claim<'_>, wait: Wait) -> Result<(), Fault> {
        let pause = timing::busy_wait(job.message.hops, self.ledger.random());
        if self.end(job, claim, Transition::Postpone(wait, self.ledger.now() + pause)).await? {
            let (event, destination) = (job.event.about(), claim.name.as_str());
            self.ledger.emit(Telemetry::Waiting { event, destination, wait });
            requeue::after(&self.ledger, job.message, destination, pause).await;
        }
        Ok(())
    }

    /// Ends the lease by this transition, unless another worker or an operator has taken the lease
    /// from us. Says whether it was still ours.
    async fn end(&self, job: &Job<'_>, claim: &Claim<'_>, by: Transition) -> Result<bool, Fault> {
        let change = |event: &mut Event| owned(event, claim).map(|it| it.apply(by.clone()));
        Ok(self.ledger.update(&mut *job.loaded.lock().await, change).await?.is_some())
    }

    fn report_attempt(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: &Attempt,
        state: DeliveryState,
        retry_in: Option<Duration>,
    ) {
        let (event, destination, attempt) = (job.event.about(), claim.name.as_str(), Some(attempt));
        self.ledger.emit(Telemetry::Attempted { event, destination, attempt, state, retry_in });
    }

    /// Reports a delivery that has ended without an attempt.
    pub(super) fn report_end(&self, event: About<'_>, destination: &str, state: DeliveryState) {
        let (attempt, retry_in) = (None, None);
        self.ledger.emit(Telemetry::Attempted { event, destination, attempt, state, retry_in });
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
