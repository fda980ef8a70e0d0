//! Takes a claimed delivery through its attempt, and records the result if the lease is still held.

use std::time::Duration;

use pokea_handlers::Changes;
use pokea_inbox::{
    About, Fault, QueueMessage, SaveError, Telemetry,
    ports::Key,
    record::{Attempt, Delivery, DeliveryState, Event, Failure, FailureClass, Transition, Wait},
};
use tokio::time::Instant;

use super::{
    Dispatch,
    claim::Claim,
    eligibility::direct_wait,
    gate::Permit,
    job::Job,
    ordering::{Lock, Turn},
    send::Sent,
    timing,
    verdict::{Ended, Verdict},
};
use crate::requeue;

/// How often a handler runs within one attempt while the records that it reads keep changing.
const HANDLER_RUNS: usize = 8;

impl Dispatch {
    pub(super) async fn attempt(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<Ended, Fault> {
        // The status that was read during the claim may show a new pause or slowdown. Checking here
        // avoids advancing the entity's ordering mark and then restoring it.
        if let (None, Some(status)) = (job.admission, self.statuses.last_known(&claim.name))
            && let Some(wait) = direct_wait(&status, claim.route.destination)
        {
            return self.put_back(job, claim, wait).await;
        }
        let turn = match self.take_turn(job, claim).await {
            Ok(turn) => turn,
            Err(fault) => return self.unclaim(job, claim, fault).await,
        };
        let lock = match turn {
            Turn::Free => None,
            Turn::Ours(lock) => Some(lock),
            Turn::Unordered => {
                self.ledger.emit(Telemetry::Unordered(job.event.about()));
                None
            }
            Turn::Superseded(by) => {
                if self.end(job, claim, Transition::Supersede(by)).await? {
                    self.report_end(job.event.about(), &claim.name, DeliveryState::Superseded);
                }
                return Ok(Ended::default());
            }
            Turn::Deferred(wait) => {
                let defer = Transition::Defer(self.ledger.now() + wait);
                let again_in = self.end(job, claim, defer).await?.then_some(wait);
                return Ok(Ended { verdict: None, again_in });
            }
            Turn::Busy => return self.put_back(job, claim, Wait::BusyEntity).await,
        };
        let (result, was_attempted) = match self.permission(job, claim).await {
            Ok(Ok(permit)) => (self.run(job, claim, lock.as_ref(), permit).await, true),
            Ok(Err(wait)) => (self.put_back(job, claim, wait).await, false),
            Err(fault) => (self.unclaim(job, claim, fault).await, false),
        };
        if let Some(lock) = lock {
            self.unlock(lock, was_attempted).await;
        }
        result
    }

    /// Asks for permission to send at the last moment, since a pause or a refusal may have come
    /// since the claim. The direct path needs no permit.
    async fn permission<'a>(
        &self,
        job: &Job<'a>,
        claim: &Claim<'_>,
    ) -> Result<Result<Option<Permit<'a>>, Wait>, Fault> {
        if let Some(admission) = job.admission {
            return Ok(admission.permit().await?.map(Some));
        }
        let status = self.statuses.current(&claim.name).await?;
        Ok(direct_wait(&status, claim.route.destination).map_or(Ok(None), Err))
    }

    /// Gives the lease back after a fault of our own, and returns that fault.
    async fn unclaim(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        fault: Fault,
    ) -> Result<Ended, Fault> {
        self.end(job, claim, Transition::Unclaim).await?;
        Err(fault)
    }

    async fn run(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        lock: Option<&Lock>,
        mut permit: Option<Permit<'_>>,
    ) -> Result<Ended, Fault> {
        let (started, clock) = (self.ledger.now(), Instant::now());
        let (destination, delivery) = (claim.route.destination, &job.event.deliveries[&claim.name]);
        let attempt = |status, error| Attempt {
            number: delivery.attempts,
            at: started,
            millis: clock.elapsed().as_millis() as u64,
            status,
            error,
        };
        // A replay gives a full budget, but the event that failed before is still suspect.
        let replays_failure = delivery.replay.is_some()
            && delivery.history.last().is_some_and(|last| last.error.is_some());
        let is_first = delivery.spent() == 1 && !replays_failure;
        // Release the permit once the destination has answered, without waiting for the store.
        let mut answered = |verdict| {
            if let Some(permit) = permit.take() {
                permit.end(verdict, &job.message.event.group, is_first);
            }
        };
        let mut failure = Failure::new(FailureClass::Contended);
        for _ in 0..HANDLER_RUNS {
            match self.send(job, claim, lock, clock + destination.timeout).await {
                Ok(Sent { status, changes }) => {
                    if changes.writes.is_empty() {
                        answered(Verdict::Success);
                    }
                    match self.succeed(job, claim, attempt(status, None), changes).await {
                        Ok(()) => {
                            answered(Verdict::Success);
                            return Ok(Ended { verdict: Some(Verdict::Success), again_in: None });
                        }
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
        let verdict = Verdict::of(&failure, destination);
        answered(verdict);
        let attempt = attempt(failure.status, Some(failure.class.clone()));
        let again_in = self.fail(job, claim, attempt, &failure, verdict).await?;
        Ok(Ended { verdict: Some(verdict), again_in })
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
        Ok(())
    }

    /// Records a failed attempt. Returns the wait for the next attempt, if there is to be another.
    async fn fail(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        attempt: Attempt,
        failure: &Failure,
        verdict: Verdict,
    ) -> Result<Option<Duration>, Fault> {
        let (delivery, asked) = (&job.event.deliveries[&claim.name], failure.retry_after);
        let is_excused = matches!(verdict, Verdict::Throttled(_) | Verdict::OurFault);
        let retry_in = match verdict {
            Verdict::Final => None,
            _ if is_excused => Some(timing::excused_wait(delivery, &attempt, asked)),
            _ => {
                let random = self.ledger.random();
                timing::retry_wait(claim.route.destination, delivery.spent(), asked, random)
            }
        };
        let transition = match retry_in.map(|wait| self.ledger.now() + wait) {
            Some(due) if is_excused => Transition::Excuse(attempt.clone(), due),
            Some(due) => Transition::Retry(attempt.clone(), due),
            None => Transition::Fail(attempt.clone()),
        };
        let reply = failure.reply.as_ref().map(|it| it.without(&claim.credentials.secrets));
        let record = |event: &mut Event| {
            let delivery = owned(event, claim)?;
            delivery.apply(transition.clone());
            delivery.reply.clone_from(&reply);
            Some(delivery.state)
        };
        let state = self.ledger.update(&mut *job.loaded.lock().await, record).await?;
        let Some(state) = state else { return Ok(None) };
        self.report_attempt(job, claim, &attempt, state, retry_in);
        Ok(retry_in)
    }

    /// Gives the lease back, unused. Unless its entity is busy, the delivery keeps its due time.
    pub(super) async fn put_back(
        &self,
        job: &Job<'_>,
        claim: &Claim<'_>,
        wait: Wait,
    ) -> Result<Ended, Fault> {
        let (pause, due) = if wait == Wait::BusyEntity {
            let pause = timing::busy_wait(self.ledger.random());
            (pause, self.ledger.now() + pause)
        } else {
            (Duration::ZERO, job.event.deliveries[&claim.name].due)
        };
        if !self.end(job, claim, Transition::Postpone(wait, due)).await? {
            return Ok(Ended::default());
        }
        let (event, destination) = (job.event.about(), claim.name.as_str());
        self.ledger.emit(Telemetry::Waiting { event, destination, wait });
        Ok(Ended { verdict: None, again_in: (wait != Wait::Paused).then_some(pause) })
    }

    /// Ends the lease by this transition, unless another worker or an operator has taken the lease
    /// from us. Returns whether the lease was still ours.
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
