//! Holds each claimed delivery until the limiter, the circuit breaker and the lease let it start.

mod pace;

use std::{
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use pokea_inbox::{Fault, Time, record::Wait};
use tokio::{
    sync::{self, Notify, futures::Notified},
    time::{Instant, sleep, timeout, timeout_at},
};

pub(super) use self::pace::{Drained, Pace, Stop, Unsaved};
use super::{
    Dispatch, Path, lock,
    verdict::{Ended, Verdict},
};
use crate::pace::{Change, Evidence, Outcome, Spacing, Start, Ticket};

/// A claimed delivery waits no longer than this, so that its own lease still covers the attempt.
const LONGEST_HOLD: Duration = Duration::from_secs(3);
/// The dispatcher keeps running for a retry that is due within this time.
const SOON: Duration = Duration::from_secs(2);

pub(super) struct Gate<'a> {
    dispatch: &'a Dispatch,
    destination: &'a str,
    /// No request starts after this.
    last_start: Instant,
    pace: Mutex<Pace>,
    changed: Notify,
    /// Deliveries start in the order in which they were claimed.
    line: sync::Mutex<()>,
    reconciled: sync::Mutex<Spacing>,
}

/// Counts a delivery among those that the dispatcher is preparing or attempting.
pub(super) struct Admission<'a> {
    gate: &'a Gate<'a>,
    pub is_probe: bool,
    path: Path,
    has_started: AtomicBool,
}

/// Permission to send one request.
pub(super) struct Permit<'a> {
    admission: &'a Admission<'a>,
    started: Time,
    ticket: Option<Ticket>,
}

impl<'a> Gate<'a> {
    pub fn new(
        dispatch: &'a Dispatch,
        destination: &'a str,
        last_start: Instant,
        pace: Pace,
    ) -> Self {
        Self {
            dispatch,
            destination,
            last_start,
            pace: Mutex::new(pace),
            changed: Notify::new(),
            line: sync::Mutex::default(),
            reconciled: sync::Mutex::default(),
        }
    }

    pub fn pace(&self) -> MutexGuard<'_, Pace> {
        lock(&self.pace)
    }

    /// Ends at the first [`Self::change`] after this call.
    pub fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Pace) -> T) -> T {
        let result = change(&mut self.pace());
        self.changed.notify_waiters();
        result
    }

    pub fn stop(&self, stop: Stop) {
        self.change(|pace| *pace.stop.get_or_insert(stop));
    }

    pub fn admit(&self, is_probe: bool, path: Path) -> Admission<'_> {
        let mut pace = self.pace();
        pace.admitted += 1;
        pace.preparing += 1;
        pace.choices.probes_oldest ^= is_probe;
        Admission { gate: self, is_probe, path, has_started: AtomicBool::new(false) }
    }

    pub fn observe(&self, evidence: Evidence<'_>, started: Time) {
        let now = self.now();
        self.change(|pace| {
            let change = pace.breaker.observe(evidence, started, now);
            pace.unsaved.breaker = change.or(pace.unsaved.breaker);
            if matches!(change, Some(Change::Closed { .. })) {
                pace.choices.probes_oldest = false;
            }
            if change == Some(Change::Closed { after_outage: true }) {
                pace.unsaved.outage_ended = Some(now);
                pace.limiter.restart();
            }
        });
    }

    fn now(&self) -> Time {
        self.dispatch.ledger.now()
    }
}

impl Admission<'_> {
    /// Waits for permission to send, or says what the delivery must wait for in its lane.
    pub async fn permit(&self) -> Result<Result<Permit<'_>, Wait>, Fault> {
        let Gate { dispatch, destination, last_start, line, .. } = self.gate;
        let give_up = (Instant::now() + LONGEST_HOLD).min(*last_start);
        let refusal = Ok(Err(Wait::SlowDestination));
        let Ok(_first_in_line) = timeout_at(give_up, line.lock()).await else { return refusal };
        loop {
            let changed = self.gate.changed();
            if dispatch.statuses.current(destination).await?.paused.is_some() {
                return Ok(Err(Wait::Paused));
            }
            // Nothing is awaited from here to the request, so the limiter sees its true start.
            let (now, left) = (self.gate.now(), give_up.saturating_duration_since(Instant::now()));
            let wait = match (!left.is_zero()).then(|| self.try_start(now)).flatten() {
                Some(Ok(permit)) => return Ok(Ok(permit)),
                Some(Err(Start::At(at))) if at.since(now) < left => at.since(now),
                Some(Err(Start::Now | Start::AfterAnEnd)) => left,
                Some(Err(Start::At(_))) | None => return refusal,
            };
            let _ = timeout(wait, changed).await;
        }
    }

    /// A permit, or what to wait for; `None` if waiting would not help.
    fn try_start(&self, now: Time) -> Option<Result<Permit<'_>, Start>> {
        let mut pace = self.gate.pace();
        let is_shut_out = pace.breaker.next_probe().is_some() && !self.is_probe;
        if is_shut_out || pace.shards.is_empty() || now > pace.starts_until {
            return None;
        }
        let ticket = match pace.limiter.start(now) {
            Ok(ticket) => Some(ticket),
            Err(wait) => return Some(Err(wait)),
        };
        self.has_started.store(true, Relaxed);
        (pace.preparing, pace.last_start) = (pace.preparing - 1, now);
        self.gate.changed.notify_waiters();
        Some(Ok(Permit { admission: self, started: now, ticket }))
    }

    /// Spaces the requests again, since each fetch from the sender's API took a different time.
    pub async fn after_reconciling(&self) {
        let interval = self.gate.pace().limiter.interval();
        // A longer interval dwarfs the variation, and the wait would use up the attempt's time.
        if (Duration::from_nanos(1)..=SOON).contains(&interval) {
            let (gate, mut spacing) = (self.gate, self.gate.reconciled.lock().await);
            sleep(spacing.next(0, interval, gate.now()).since(gate.now()).min(interval)).await;
            spacing.start(interval, gate.now());
        }
    }

    pub fn ended(&self, ended: Ended) {
        let (now, mut pace) = (self.gate.now(), self.gate.pace());
        if ended.verdict.is_some() {
            pace.last_end = now;
        }
        let due = ended.again_in.filter(|wait| *wait <= SOON).map(|wait| now + wait);
        pace.expects_work = pace.expects_work.max(due);
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let has_started = *self.has_started.get_mut();
        self.gate.change(|pace| {
            pace.admitted -= 1;
            pace.preparing -= u32::from(!has_started);
        });
    }
}

impl Permit<'_> {
    pub fn end(mut self, verdict: Verdict, event: &str, is_first: bool) {
        let Admission { gate, path, is_probe, .. } = *self.admission;
        self.release(verdict.outcome());
        // A delivery that is retried early after an outage may be at fault itself, so its failure
        // does not count towards the circuit breaker.
        let counts = is_probe || verdict == Verdict::Success || path == Path::Paced;
        if let Some(evidence) = verdict.evidence(event, is_first).filter(|_| counts) {
            gate.observe(evidence, self.started);
        }
    }

    fn release(&mut self, outcome: Outcome) {
        let (gate, Some(ticket)) = (self.admission.gate, self.ticket.take()) else { return };
        let now = gate.now();
        gate.change(|pace| {
            pace.limiter.end(ticket, outcome, now);
            pace.unsaved.successes += u32::from(outcome == Outcome::Success);
            pace.unsaved.was_throttled |= matches!(outcome, Outcome::Throttled(_));
        });
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.release(Outcome::Failed);
    }
}
