//! Keeps one destination's trouble from the others: pauses, health, and a cap on requests in flight.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use pokea_inbox::{
    Fault, Ledger, Time,
    board::{Board, Health, Standing},
};
use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::timeout,
};

/// How long a pause can take to be noticed.
const BOARD_LIFE: Duration = Duration::from_secs(1);
/// This many failures in a row are the destination's fault rather than the events'.
const STREAK: u32 = 5;
const MAX_IN_FLIGHT: usize = 256;
/// A quick destination frees a place within this, which saves putting the delivery off.
const WAIT_FOR_PLACE: Duration = Duration::from_millis(500);

/// What an attempt says about its destination.
#[derive(Clone, Copy)]
pub(super) enum Sign {
    Success,
    Failure,
    Timeout,
    NoKey,
}

pub(super) struct Watch {
    ledger: Ledger,
    board: Mutex<Option<(Time, Board)>>,
    destinations: BTreeMap<String, Watched>,
}

struct Watched {
    in_flight: Semaphore,
    failures: AtomicU32,
    timeouts: AtomicU32,
}

impl Watch {
    pub fn new(ledger: Ledger) -> Self {
        let watched = |name: &String| {
            let in_flight = Semaphore::new(MAX_IN_FLIGHT);
            (name.clone(), Watched { in_flight, failures: 0.into(), timeouts: 0.into() })
        };
        let destinations = ledger.config.destinations.keys().map(watched).collect();
        Self { ledger, board: Mutex::default(), destinations }
    }

    /// Also puts a new destination on the board, before any work can enter its lane.
    pub async fn standing(&self, destination: &str) -> Result<Standing, Fault> {
        let mut cached = self.board.lock().await;
        let now = self.ledger.now();
        let recent = cached.as_ref().filter(|(read, _)| now.is_within(BOARD_LIFE, *read));
        if let Some(standing) = recent.and_then(|(_, board)| board.get(destination)) {
            return Ok(*standing);
        }
        let board = self.ledger.change_standing(destination, |_| {}).await?;
        Ok(cached.insert((now, board)).1.get(destination).copied().unwrap_or_default())
    }

    /// A place among the destination's requests in flight, if one is soon free.
    pub async fn admit(&self, destination: &str) -> Option<SemaphorePermit<'_>> {
        timeout(WAIT_FOR_PLACE, self.destinations.get(destination)?.in_flight.acquire())
            .await
            .ok()?
            .ok()
    }

    /// Takes the sign into account and returns the destination's health. Health only changes
    /// timing, so a failure to store it is reported and no more.
    pub async fn observe(&self, destination: &str, sign: Sign) -> Health {
        let verdict = self.destinations.get(destination).and_then(|it| it.verdict(sign));
        self.store(destination, verdict).await.unwrap_or_else(|fault| {
            self.ledger.report("health", &fault);
            Health::Well
        })
    }

    async fn store(&self, destination: &str, verdict: Option<Health>) -> Result<Health, Fault> {
        let known = self.standing(destination).await?.health;
        let Some(health) = verdict.filter(|health| *health != known) else { return Ok(known) };
        let mut cached = self.board.lock().await;
        let now = self.ledger.now();
        let board = self.ledger.change_standing(destination, |it| it.health = health).await?;
        *cached = Some((now, board));
        Ok(health)
    }
}

impl Watched {
    fn verdict(&self, sign: Sign) -> Option<Health> {
        let count = |streak: &AtomicU32, goes_on: bool| {
            if goes_on {
                streak.fetch_add(1, Relaxed).saturating_add(1)
            } else {
                streak.store(0, Relaxed);
                0
            }
        };
        let failures = count(&self.failures, matches!(sign, Sign::Failure | Sign::Timeout));
        let timeouts = count(&self.timeouts, matches!(sign, Sign::Timeout));
        match sign {
            Sign::Success => Some(Health::Well),
            Sign::NoKey => Some(Health::Failing),
            _ if timeouts >= STREAK => Some(Health::Stalled),
            _ => (failures >= STREAK).then_some(Health::Failing),
        }
    }
}
