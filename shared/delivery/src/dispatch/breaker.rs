//! Keeps one destination's trouble from the others: pauses, health, and a cap on requests in flight.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use pokea_inbox::{
    Fault, Ledger, Time,
    status::{DestinationStatus, Health, Statuses},
};
use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::timeout,
};

/// How long a pause can take to be noticed.
const STATUS_LIFE: Duration = Duration::from_secs(1);
/// This many failures in a row are the destination's fault rather than the events'.
const STREAK: u32 = 5;
const MAX_IN_FLIGHT: usize = 256;
/// A quick destination frees a place within this, which saves putting the delivery off.
const WAIT_FOR_PLACE: Duration = Duration::from_millis(500);

/// What an attempt says about its destination.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Success,
    Failure,
    Timeout,
    NoKey,
}

pub(super) struct CircuitBreakers {
    ledger: Ledger,
    statuses: Mutex<Option<(Time, Statuses)>>,
    destinations: BTreeMap<String, Breaker>,
}

struct Breaker {
    in_flight: Semaphore,
    failures: AtomicU32,
    timeouts: AtomicU32,
}

impl CircuitBreakers {
    pub fn new(ledger: Ledger) -> Self {
        let breaker = |name: &String| {
            let in_flight = Semaphore::new(MAX_IN_FLIGHT);
            (name.clone(), Breaker { in_flight, failures: 0.into(), timeouts: 0.into() })
        };
        let destinations = ledger.config.destinations.keys().map(breaker).collect();
        Self { ledger, statuses: Mutex::default(), destinations }
    }

    /// Also records a new destination, before any work can enter its lane.
    pub async fn status(&self, destination: &str) -> Result<DestinationStatus, Fault> {
        let mut cached = self.statuses.lock().await;
        let now = self.ledger.now();
        let recent = cached.as_ref().filter(|(read, _)| now.is_within(STATUS_LIFE, *read));
        if let Some(status) = recent.and_then(|(_, statuses)| statuses.get(destination)) {
            return Ok(*status);
        }
        let statuses = self.ledger.change_status(destination, |_| {}).await?;
        Ok(cached.insert((now, statuses)).1.get(destination).copied().unwrap_or_default())
    }

    /// A place among the destination's requests in flight, if one is soon free.
    pub async fn admit(&self, destination: &str) -> Option<SemaphorePermit<'_>> {
        timeout(WAIT_FOR_PLACE, self.destinations.get(destination)?.in_flight.acquire())
            .await
            .ok()?
            .ok()
    }

    /// Takes the outcome into account and returns the destination's health. Health only changes
    /// timing, so a failure to store it is reported and no more.
    pub async fn observe(&self, destination: &str, outcome: Outcome) -> Health {
        let verdict = self.destinations.get(destination).and_then(|it| it.verdict(outcome));
        self.store(destination, verdict).await.unwrap_or_else(|fault| {
            self.ledger.report("health", &fault);
            Health::Healthy
        })
    }

    async fn store(&self, destination: &str, verdict: Option<Health>) -> Result<Health, Fault> {
        let known = self.status(destination).await?.health;
        let Some(health) = verdict.filter(|health| *health != known) else { return Ok(known) };
        let mut cached = self.statuses.lock().await;
        let now = self.ledger.now();
        let statuses = self.ledger.change_status(destination, |it| it.health = health).await?;
        *cached = Some((now, statuses));
        Ok(health)
    }
}

impl Breaker {
    fn verdict(&self, outcome: Outcome) -> Option<Health> {
        let count = |streak: &AtomicU32, goes_on: bool| {
            if goes_on {
                streak.fetch_add(1, Relaxed).saturating_add(1)
            } else {
                streak.store(0, Relaxed);
                0
            }
        };
        let failures =
            count(&self.failures, matches!(outcome, Outcome::Failure | Outcome::Timeout));
        let timeouts = count(&self.timeouts, matches!(outcome, Outcome::Timeout));
        match outcome {
            Outcome::Success => Some(Health::Healthy),
            Outcome::NoKey => Some(Health::Failing),
            _ if timeouts >= STREAK => Some(Health::TimingOut),
            _ => (failures >= STREAK).then_some(Health::Failing),
        }
    }
}
