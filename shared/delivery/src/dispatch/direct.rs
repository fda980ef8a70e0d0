//! The direct path: the worker that gets a message attempts at once, and watches for the signs
//! that the destination needs a dispatcher.

use std::{pin::pin, sync::Mutex, time::Duration};

use futures_util::future::join_all;
use pokea_inbox::{
    Fault, Loaded, QueueMessage, Time,
    record::Wait,
    status::{DestinationStatus, Health, Slowdown, SlowdownCause},
};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    Dispatch,
    claim::{Claim, Claimed},
    job::Job,
    lock,
    timing::SLOW,
    verdict::Verdict,
};
use crate::{
    pace::{Breaker, Change, Evidence, MAX_IN_FLIGHT, MAX_RETRY_AFTER},
    requeue,
};

/// How long a delivery waits for a free request slot before it is left to a dispatcher.
const WAIT_FOR_PLACE: Duration = Duration::from_millis(500);
/// With this many requests in flight, an attempt that takes [`SLOW`] marks the destination as slow.
const CROWD: usize = 5;
/// With fewer in flight, an attempt must take this long, so that a cold start does not count.
const VERY_SLOW: Duration = Duration::from_secs(3);
/// Waits that end within this time of each other count as the same wait.
const SAME_WAIT: Duration = Duration::from_secs(1);

/// What one worker knows of a destination from its direct attempts.
pub(super) struct Direct {
    places: Semaphore,
    breaker: Mutex<Breaker>,
    /// When this worker last made sure that a dispatcher is on its way.
    pub woke: Mutex<Option<Time>>,
}

impl Direct {
    pub fn new() -> Self {
        let places = Semaphore::new(MAX_IN_FLIGHT as usize);
        Self { places, breaker: Mutex::default(), woke: Mutex::default() }
    }

    /// Ends once an attempt has taken so long that the destination counts as slow.
    async fn until_slow(&self) {
        sleep(SLOW).await;
        if MAX_IN_FLIGHT as usize - self.places.available_permits() < CROWD {
            sleep(VERY_SLOW - SLOW).await;
        }
    }
}

impl Dispatch {
    /// Makes the attempts side by side, and wakes a dispatcher for each delivery that was parked.
    pub async fn attempt_all(
        &self,
        loaded: Loaded,
        message: &QueueMessage,
        Claimed { claims, parked, payload }: Claimed<'_>,
    ) -> Result<(), Fault> {
        let job = Job::new(message, loaded, payload, None);
        let attempts = join_all(claims.iter().map(|claim| self.attempt_directly(&job, claim)));
        let wakes = join_all(parked.iter().map(|name| self.wake_for(message, name)));
        tokio::join!(attempts, wakes).0.into_iter().collect()
    }

    async fn attempt_directly(&self, job: &Job<'_>, claim: &Claim<'_>) -> Result<(), Fault> {
        let (name, started) = (claim.name.as_str(), self.ledger.now());
        let (direct, is_first) = (&self.direct[name], job.event.deliveries[name].spent() == 1);
        let ended = match timeout(WAIT_FOR_PLACE, direct.places.acquire()).await {
            Ok(_place) => {
                let mut attempt = pin!(self.attempt(job, claim));
                tokio::select! {
                    biased;
                    ended = &mut attempt => ended?,
                    () = direct.until_slow(), if is_first => {
                        let slow_down = self.slow_down(name, SlowdownCause::Slow, Duration::ZERO);
                        tokio::join!(attempt, slow_down).0?
                    }
                }
            }
            Err(_) => {
                self.slow_down(name, SlowdownCause::Slow, Duration::ZERO).await;
                self.put_back(job, claim, Wait::SlowDestination).await?
            }
        };
        if let Some(Verdict::Throttled(wait)) = ended.verdict {
            self.slow_down(name, SlowdownCause::Throttled, wait.unwrap_or_default()).await;
        }
        let event = &job.message.event.group;
        if let Some(evidence) = ended.verdict.and_then(|it| it.evidence(event, is_first)) {
            self.observe(name, evidence, started).await;
        }
        match ended.again_in {
            _ if ended.is_put_back() => self.wake_for(job.message, name).await,
            // Events of one entity would keep blocking each other, unless a dispatcher lines them
            // up.
            Some(wait)
                if ended.verdict.is_none() && requeue::is_worth_sending(job.message, wait) =>
            {
                let wake = QueueMessage::to_dispatcher(name, Some(job.message.event.clone()));
                requeue::send(&self.ledger, job.message, vec![wake], wait).await;
            }
            Some(wait) => requeue::after(&self.ledger, job.message, name, wait).await,
            None => {}
        }
        Ok(())
    }

    /// Leaves the destination's deliveries to a dispatcher, which starts no attempt for `hold`.
    pub(super) async fn slow_down(&self, name: &str, cause: SlowdownCause, hold: Duration) {
        let slowdown = Slowdown { cause, until: self.ledger.now() + hold.min(MAX_RETRY_AFTER) };
        self.change_status(name, |status| {
            // Each worker of a burst would otherwise write its own time.
            let is_longer =
                |known: Slowdown| !hold.is_zero() && known.until + SAME_WAIT < slowdown.until;
            if status.slowdown.is_none_or(|known| known.cause < cause || is_longer(known)) {
                status.slowdown = Some(slowdown);
            }
        })
        .await;
    }

    /// Opens the circuit breaker if the evidence calls for it. Only a dispatcher closes the breaker.
    pub(super) async fn observe(&self, name: &str, evidence: Evidence<'_>, started: Time) {
        let now = self.ledger.now();
        let change = {
            let mut breaker = lock(&self.direct[name].breaker);
            let change = breaker.observe(evidence, started, now);
            breaker.follow(Health::Healthy, now);
            change
        };
        if let Some(Change::Opened(health)) = change {
            self.change_status(name, |status| status.set_health(health, now)).await;
        }
    }

    /// A status changes only timing, so a failed write is only reported.
    async fn change_status(&self, name: &str, change: impl Fn(&mut DestinationStatus)) {
        if let Err(fault) = self.statuses.change(name, change).await {
            self.ledger.report("health", &fault);
        }
    }
}
