//! Decides how many requests a destination gets at once, and how soon after one another.
//!
//! A set `rate` and `concurrency` are never exceeded. Below them the limiter works as TCP does: it
//! starts small, grows while latency is flat, and backs off on refusals, timeouts and queueing.

use std::time::Duration;

use pokea_inbox::{Time, dispatcher::Learned};

use super::{
    Spacing,
    latency::{Baseline, Round, Trend},
};

/// The most requests that one dispatcher has in flight.
pub const MAX_IN_FLIGHT: u32 = 256;
/// A longer `Retry-After` counts as this.
pub const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

const FIRST_LIMIT: u32 = 4;
/// The limit doubles in a round, but slow rounds would take minutes to reach a useful limit. So
/// until the first sign of load, it grows by this factor after a round of evenly slow requests.
const SLOW_START_FACTOR: u32 = 4;
const SECOND: Duration = Duration::from_secs(1);
/// The wait after a refusal that names none. It doubles while refusals go on.
const SHORTEST_HOLD: Duration = Duration::from_millis(50);
const LONGEST_HOLD: Duration = Duration::from_mins(1);
/// An attempt is prepared this long before its start, so that the store's latency costs no rate.
const LEAD_TIME: Duration = Duration::from_millis(250);

/// One dispatcher's part of what the configuration allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The least time from one start to the next.
    pub interval: Option<Duration>,
    /// The most requests at once.
    pub concurrency: Option<u32>,
    /// The time for one attempt.
    pub timeout: Duration,
}

/// How a request ended, as far as that bears on the pace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The destination took the event.
    Success,
    /// The destination asked for fewer requests, perhaps naming a wait.
    Throttled(Option<Duration>),
    /// A failure that overload often causes: no connection, 502, 503 or 504.
    Unavailable,
    /// No answer came in time.
    TimedOut,
    /// Any other failure, which says nothing of load.
    Failed,
}

/// When something may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At once.
    Now,
    /// Not before this time.
    At(Time),
    /// Not before a request has ended.
    AfterAnEnd,
}

/// A request in flight. Hand it back to [`Limiter::end`].
#[derive(Debug)]
#[must_use]
pub struct Ticket {
    at: Time,
    round: Option<u32>,
    /// How many back-offs came before the request. Only a request that started after a back-off can
    /// judge that back-off.
    back_offs: u32,
    /// The request tests whether the destination has stopped refusing.
    is_trial: bool,
}

/// The pace of one dispatcher.
#[derive(Debug)]
pub struct Limiter {
    limits: Limits,
    learned: Learned,
    baseline: Baseline,
    round: Round,
    spacing: Spacing,
    in_flight: u32,
    /// Requests of an earlier dispatcher that still count against this dispatcher's limit.
    inherited: u32,
    /// The limit has held work back in this round, so a higher limit would be used.
    is_saturated: bool,
    back_offs: u32,
    /// The refusals of one burst lower the limit no further than this.
    floor: u32,
    /// The time of the next trial, while the destination refuses.
    next_trial: Time,
    unavailable_in_a_row: u32,
    /// Until then the destination may be busy with requests that timed out under a higher limit.
    settles_at: Time,
    /// Successes since the last refusals ended, and when that was.
    goodput: (u32, Time),
    /// Successes since the learned interval began to shrink again.
    speed_ups: u32,
}

impl Limiter {
    /// Continues from what an earlier dispatcher has learned, and starts nothing before `first`.
    pub fn new(limits: Limits, learned: Option<Learned>, first: Time, now: Time) -> Self {
        let nothing = Learned { limit: FIRST_LIMIT, step: FIRST_LIMIT, ..Learned::default() };
        let mut learned = learned.unwrap_or(nothing);
        learned.limit = limits.limit_after(&learned);
        Self {
            limits,
            learned,
            baseline: Baseline::new(learned.baseline),
            round: Round::new(0, learned.limit),
            spacing: Spacing::starting_at(first),
            in_flight: 0,
            inherited: 0,
            is_saturated: false,
            back_offs: 0,
            floor: 1,
            next_trial: Time(0),
            unavailable_in_a_row: 0,
            settles_at: Time(0),
            goodput: (0, now.max(first)),
            speed_ups: 0,
        }
    }

    /// What the next dispatcher should start from.
    pub fn learned(&self) -> Learned {
        Learned { baseline: self.baseline.latency, ..self.learned }
    }

    /// The most requests at once, for now.
    pub fn limit(&self) -> u32 {
        self.learned.limit
    }

    /// Whether one dispatcher's own bound is what holds the pace down.
    pub fn is_full(&self) -> bool {
        self.in_flight >= MAX_IN_FLIGHT - MAX_IN_FLIGHT / 8
    }

    /// The requests that have started and not ended.
    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Whether requests have started under the first limit, and their round has yet to end.
    pub fn awaits_first_round(&self) -> bool {
        self.limits.adapts() && self.round.number == 0 && self.in_flight > 0
    }

    /// Takes on another part of the destination's limits: `new` shards in place of `old`.
    pub fn rescale(&mut self, limits: Limits, old: u32, new: u32) {
        self.limits = limits;
        self.learned = self.learned.scaled(old, new);
        self.set_limit(limits.limit_after(&self.learned));
    }

    /// Counts this many requests of other dispatchers against the limit.
    pub fn inherit(&mut self, in_flight: u32) {
        self.inherited = in_flight;
    }

    /// Starts nothing before this time, as the destination has asked another worker.
    pub fn hold_until(&mut self, time: Time) {
        self.learned.held_until = self.learned.held_until.max(time);
    }

    /// Starts small again, as after an outage.
    pub fn restart(&mut self) {
        self.settles_at = Time(0);
        if self.limits.adapts() {
            self.set_limit(self.learned.limit.min(FIRST_LIMIT));
            (self.learned.step, self.learned.steady_until) = (self.learned.limit, Time(0));
        }
    }

    /// The earliest time at which the rate and any hold allow a start.
    pub fn not_before(&self, now: Time) -> Time {
        self.earliest(0, now)
    }

    /// Whether to prepare another attempt, when `preparing` are on their way to [`Self::start`].
    pub fn admits(&mut self, preparing: u32, now: Time) -> Start {
        // A quick destination would be idle while the store is read and written.
        let is_quick = self.learned.latency.is_some_and(|latency| latency < SECOND / 2);
        let places = match self.learned.refusals {
            0 => self.learned.limit * if is_quick { 2 } else { 1 },
            _ if preparing > 0 => return Start::AfterAnEnd,
            _ => self.learned.limit,
        };
        match self.earliest(preparing, now) - LEAD_TIME {
            at if at > now => Start::At(at),
            _ if preparing + self.in_flight + self.inherited < places => Start::Now,
            _ => {
                self.is_saturated = true;
                Start::AfterAnEnd
            }
        }
    }

    /// Counts a request that is about to be sent, or says how long it must wait.
    pub fn start(&mut self, now: Time) -> Result<Ticket, Start> {
        let at = self.earliest(0, now);
        if at > now {
            return Err(Start::At(at));
        }
        if self.in_flight + self.inherited >= self.learned.limit {
            self.is_saturated = true;
            return Err(Start::AfterAnEnd);
        }
        self.in_flight += 1;
        self.spacing.start(self.interval(), now);
        let is_trial = self.learned.refusals > 0;
        if is_trial {
            self.next_trial = now + self.hold();
        }
        Ok(Ticket { at: now, round: self.round.join(now), back_offs: self.back_offs, is_trial })
    }

    /// Learns from the end of a request.
    pub fn end(&mut self, ticket: Ticket, outcome: Outcome, now: Time) {
        self.in_flight -= 1;
        let is_current = ticket.back_offs == self.back_offs;
        self.unavailable_in_a_row =
            if outcome == Outcome::Unavailable { self.unavailable_in_a_row + 1 } else { 0 };
        if is_current && self.learned.refusals > 0 && !matches!(outcome, Outcome::Throttled(_)) {
            (self.learned.refusals, self.learned.refused_since) = (0, None);
            (self.next_trial, self.goodput) = (Time(0), (0, ticket.at));
        }
        match outcome {
            Outcome::Success => self.succeed(now.since(ticket.at), now),
            Outcome::Throttled(wait) => return self.throttle(&ticket, wait, now),
            // A single failure may be the event's fault. Overload fails the next request too.
            Outcome::Unavailable
                if self.unavailable_in_a_row > 1 && is_current && self.limits.adapts() =>
            {
                self.back_off(self.in_flight, Duration::ZERO, now);
            }
            Outcome::Unavailable | Outcome::TimedOut | Outcome::Failed => {}
        }
        if ticket.round == Some(self.round.number) {
            self.round.end(outcome, now.since(ticket.at));
        }
        if self.round.is_over(now) {
            self.end_round(now);
        }
    }

    fn succeed(&mut self, latency: Duration, now: Time) {
        let learned = &mut self.learned;
        learned.latency = Some(learned.latency.map_or(latency, |mean| (mean * 7 + latency) / 8));
        self.goodput.0 += 1;
        if let Some(interval) = learned.interval.filter(|_| now >= learned.steady_until) {
            // Raise the rate slowly near the rate that was refused, and faster as successes
            // continue.
            self.speed_ups += 1;
            let shorter = interval * 200 / (200 + self.speed_ups.min(50));
            learned.interval = Some(shorter).filter(|it| *it >= SECOND / 10_000);
        }
    }

    fn throttle(&mut self, ticket: &Ticket, asked: Option<Duration>, now: Time) {
        let asked = asked.unwrap_or_default().min(MAX_RETRY_AFTER);
        let others = self.in_flight + self.inherited;
        if ticket.back_offs != self.back_offs {
            // This burst has already caused a back-off. The requests still in flight are those that
            // the destination has accepted.
            self.hold_until(now + asked);
            return self.set_limit(self.learned.limit.min(others.max(self.floor)));
        }
        self.learned.refusals += 1;
        let refused_since = *self.learned.refused_since.get_or_insert(now);
        let (hold, (successes, since)) = (self.hold().max(asked), self.goodput);
        if others == 0 && successes > 0 {
            // The destination refuses even a lone request, so its limit is a rate. Quiet spells spoil the
            // measurement, but the interval cannot be longer than the refusals last.
            let measured = (now + hold).since(since) / successes;
            let longest = (now + hold).since(refused_since).max(SECOND);
            let known = self.learned.interval.unwrap_or_default();
            let slower = if ticket.is_trial { known } else { known * 33 / 32 };
            self.learned.interval = Some(measured.max(slower).min(longest));
        }
        self.hold_until(now + hold);
        self.floor = others.div_ceil(2);
        self.back_off(if ticket.is_trial { self.learned.limit } else { others }, hold, now);
    }

    /// Lowers the limit, and keeps it there for long enough that the next refusal costs little.
    fn back_off(&mut self, limit: u32, hold: Duration, now: Time) {
        self.back_offs += 1;
        self.speed_ups = 0;
        self.learned.step = 1;
        let latency = self.learned.latency.unwrap_or_default();
        self.learned.steady_until = now + (hold * 10).max(latency * 25);
        self.set_limit(self.learned.limit.min(limit));
    }

    fn end_round(&mut self, now: Time) {
        let Learned { limit, step, steady_until, .. } = self.learned;
        let timeout = self.limits.timeout;
        if now < self.settles_at {
            return self.set_limit(limit);
        }
        let is_first_climb = !self.learned.has_backed_off() && step >= limit;
        if let Some(answered) = self.round.overload(timeout).filter(|_| self.limits.adapts()) {
            self.settles_at = now + 2 * timeout;
            let last_good = limit / if is_first_climb { SLOW_START_FACTOR } else { 2 };
            return self.back_off(answered.max(last_good).min(limit - 1), Duration::ZERO, now);
        }
        let trend = self.round.mean().map(|mean| match self.limits.adapts() {
            true => self.baseline.judge(mean, timeout),
            false => Trend::Flat,
        });
        let may_grow = self.is_saturated && now >= steady_until;
        // Near the timeout, a step too far costs attempts, so after one mistake the steps are small.
        let is_near_timeout = self.round.mean().is_some_and(|mean| mean * 3 > timeout);
        let (limit, step) = match trend {
            Some(Trend::Flat) if may_grow && is_near_timeout && self.learned.has_backed_off() => {
                (limit + limit.div_ceil(16), 1)
            }
            Some(Trend::Flat) if may_grow && is_first_climb && self.round.is_evenly_slow() => {
                (limit * SLOW_START_FACTOR, MAX_IN_FLIGHT)
            }
            Some(Trend::Queueing) => (limit / 2, 1),
            Some(Trend::Flat) if may_grow => {
                (limit + step.clamp(1, limit), (step * 2).clamp(2, MAX_IN_FLIGHT))
            }
            Some(Trend::Rising) if may_grow => (limit + limit.div_ceil(8), 1),
            Some(Trend::Flat | Trend::Rising) | None => (limit, step),
        };
        self.learned.step = step;
        self.set_limit(limit);
    }

    /// Starts a new round too, since the present round ran under another limit.
    fn set_limit(&mut self, limit: u32) {
        self.learned.limit = limit.clamp(1, self.limits.ceiling());
        self.round = Round::new(self.round.number + 1, self.learned.limit);
        self.is_saturated = false;
    }

    fn earliest(&self, ahead: u32, now: Time) -> Time {
        let spaced = self.spacing.next(ahead, self.interval(), now);
        spaced.max(self.learned.held_until).max(self.next_trial)
    }

    /// The least time from one start to the next, for now.
    pub fn interval(&self) -> Duration {
        self.limits.interval.max(self.learned.interval).unwrap_or_default()
    }

    fn hold(&self) -> Duration {
        let first = self.learned.latency.unwrap_or_default().clamp(SHORTEST_HOLD, SECOND);
        (first * (1 << self.learned.refusals.saturating_sub(1).min(12))).min(LONGEST_HOLD)
    }
}

impl Limits {
    /// Whoever sets a limit knows the destination, so only its refusals lower that limit.
    fn adapts(&self) -> bool {
        self.interval.is_none() && self.concurrency.is_none()
    }

    /// A set limit is used in full, unless the destination has refused it.
    fn limit_after(&self, learned: &Learned) -> u32 {
        let has_learned = self.adapts() || learned.has_backed_off();
        if has_learned { learned.limit.clamp(1, self.ceiling()) } else { self.ceiling() }
    }

    fn ceiling(&self) -> u32 {
        self.concurrency.unwrap_or(MAX_IN_FLIGHT).clamp(1, MAX_IN_FLIGHT)
    }
}
