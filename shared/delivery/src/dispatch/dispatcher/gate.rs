//! Holds each claimed delivery until the limiter, the circuit breaker and the lease let it start.

use std::{
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use pokea_inbox::{
    Fault, Time,
    dispatcher::{Choices, Recovery, Shards},
    record::Wait,
};
use tokio::{
    sync::{self, Notify, futures::Notified},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::Turn;
use crate::{
    dispatch::{Dispatch, Path, attempt::Ended, lock, verdict::Verdict},
    pace::{Breaker, Change, Evidence, Limiter, Outcome, Spacing, Start, Ticket},
};

/// A claimed delivery waits no longer than this, so that its own lease still covers the attempt.
const LONGEST_HOLD: Duration = Duration::from_secs(3);
/// The dispatcher stays for a retry that is due within this.
const SOON: Duration = Duration::from_secs(2);

/// Why a dispatcher admits nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// Its time is up, and another should go on at once.
    TurnOver,
    /// The next start is too far off to keep a worker waiting.
    Waiting,
    /// There is nothing that it may send.
    Idle,
}

/// What a dispatcher's three loops share.
pub(super) struct Pace {
    pub limiter: Limiter,
    /// How many shards the limiter's limits are for.
    pub limiter_shards: u32,
    pub breaker: Breaker,
    pub shards: Shards,
    pub starts_until: Time,
    pub stop: Option<Stop>,
    /// Deliveries between their admission and their last write.
    pub admitted: u32,
    /// Those of them that have yet to start.
    pub preparing: u32,
    pub choices: Choices,
    pub last_start: Time,
    /// When an attempt was last recorded, or else when the dispatcher began.
    pub last_end: Time,
    /// When a delivery that is due soon will be.
    pub expects_work: Option<Time>,
    pub has_backlog: bool,
    /// The search that it is to make after an outage.
    pub recovery: Option<Recovery>,
    pub unsaved: Unsaved,
}

/// What has happened since the lease was last renewed.
#[derive(Clone, Copy, Default)]
pub(super) struct Unsaved {
    pub successes: u32,
    pub was_throttled: bool,
    pub breaker: Option<Change>,
    pub outage_ended: Option<Time>,
    /// How far the search after an outage has come, and whether it has ended.
    pub recovery: Option<(Recovery, bool)>,
}

impl Pace {
    /// Whether to admit another delivery, and whether that would be a probe.
    pub fn admits(&mut self, now: Time) -> (Start, bool) {
        let start = match self.breaker.next_probe() {
            None => return (self.limiter.admits(self.preparing, now), false),
            Some(_) if self.admitted > 0 => Start::AfterAnEnd,
            Some(at) if at > now => Start::At(at),
            Some(_) => self.limiter.admits(0, now),
        };
        (start, true)
    }

    /// Takes what the backlog knows.
    pub fn report(&mut self, has_backlog: bool, recovery: Option<(Recovery, bool)>) {
        (self.has_backlog, self.unsaved.recovery) = (has_backlog, recovery);
    }

    /// Whether the circuit breaker has changed, which others must learn at once.
    pub fn has_news(&self) -> bool {
        self.unsaved.breaker.is_some() || self.unsaved.outage_ended.is_some()
    }
}

pub(super) struct Gate<'a> {
    dispatch: &'a Dispatch,
    turn: Turn<'a>,
    pace: Mutex<Pace>,
    changed: Notify,
    /// Deliveries start in the order in which they were claimed.
    line: sync::Mutex<()>,
    replays: sync::Mutex<Spacing>,
    reconciled: sync::Mutex<Spacing>,
}

/// A delivery's place among those that the dispatcher has in hand.
pub(in crate::dispatch) struct Admission<'a> {
    gate: &'a Gate<'a>,
    is_probe: bool,
    path: Path,
    has_started: AtomicBool,
}

/// Leave to send one request.
pub(in crate::dispatch) struct Permit<'a> {
    admission: &'a Admission<'a>,
    started: Time,
    ticket: Option<Ticket>,
}

impl<'a> Gate<'a> {
    pub fn new(dispatch: &'a Dispatch, turn: Turn<'a>, pace: Pace) -> Self {
        Self {
            dispatch,
            turn,
            pace: Mutex::new(pace),
            changed: Notify::new(),
            line: sync::Mutex::default(),
            replays: sync::Mutex::default(),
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

    /// Waits until `interval` after the last caller did.
    async fn space(&self, spacing: &sync::Mutex<Spacing>, interval: Duration) {
        let mut spacing = spacing.lock().await;
        sleep(spacing.next(0, interval, self.now()).since(self.now()).min(interval)).await;
        spacing.start(interval, self.now());
    }

    fn now(&self) -> Time {
        self.dispatch.ledger.now()
    }
}

impl Admission<'_> {
    /// Waits for leave to send, or says what the delivery must wait for in its lane.
    pub async fn permit(&self) -> Result<Result<Permit<'_>, Wait>, Fault> {
        let Gate { dispatch, turn, line, .. } = self.gate;
        let give_up = turn.stop.min(Instant::now() + LONGEST_HOLD);
        let refusal = Ok(Err(Wait::SlowDestination));
        let Ok(_first_in_line) = timeout_at(give_up, line.lock()).await else { return refusal };
        loop {
            let changed = self.gate.changed();
            if dispatch.statuses.current(turn.name).await?.paused.is_some() {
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

    /// `None` if waiting would not help.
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

    /// Keeps to the rate of a bulk replay. Says whether the delivery's time came within the turn.
    pub(super) async fn before_replaying(&self) -> Result<bool, Fault> {
        let Gate { dispatch, turn, replays, .. } = self.gate;
        let rate = dispatch.statuses.get(turn.name).await?.replay_rate;
        let Some(rate) = rate.filter(|rate| self.gate.now() < rate.until) else { return Ok(true) };
        // A little slower than asked, since claims take varying times after this.
        let interval = Duration::from_millis(1080) / rate.per_second.get();
        Ok(timeout_at(turn.stop, self.gate.space(replays, interval)).await.is_ok())
    }

    /// Spaces the deliveries again, which the sender's API has held up for varying times.
    pub async fn after_reconciling(&self) {
        let interval = self.gate.pace().limiter.interval();
        // A longer interval dwarfs the variation, and the wait would use up the attempt's time.
        if (Duration::from_nanos(1)..=SOON).contains(&interval) {
            self.gate.space(&self.gate.reconciled, interval).await;
        }
    }

    pub(super) fn ended(&self, ended: Ended) {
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
        // What fails again straight after an outage may have been failing before it.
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
