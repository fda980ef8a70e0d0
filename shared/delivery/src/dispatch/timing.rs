//! The lengths of leases, back-offs and other waits.

use std::time::Duration;

use pokea_inbox::{
    Time,
    config::Destination,
    record::{Attempt, Delivery},
};

use crate::pace::MAX_RETRY_AFTER;

/// Time for the store's calls on either side of an attempt.
pub(crate) const BOOKKEEPING: Duration = Duration::from_secs(10);

/// An attempt ends this long before its lease does, in case clocks disagree.
pub(super) const CLOCK_MARGIN: Duration = Duration::from_secs(10);

/// A message this early is taken for a delayed message from a fast clock, and is sent again.
pub(super) const SLIGHTLY_EARLY: Duration = Duration::from_secs(5);

/// Answers that take this long tie up the workers that wait for them.
pub(super) const SLOW: Duration = Duration::from_secs(1);

/// A delivery this overdue is part of a backlog, which must not reach its destination all at once.
pub(super) const LATE: Duration = Duration::from_secs(30);

/// A delivery gets this many extra attempts if crashes interrupt its attempts. So a crash never
/// takes a delivery's only attempt, and an event that itself crashes the worker still ends as dead.
const OVERDRAFT: usize = 5;

pub(super) fn lease_time(destination: &Destination) -> Duration {
    BOOKKEEPING + destination.timeout + CLOCK_MARGIN
}

pub(super) fn is_overdrawn(delivery: &Delivery, destination: &Destination) -> bool {
    delivery.lease.is_some() && delivery.spent() as usize > destination.retries.len() + OVERDRAFT
}

/// The wait after a failed attempt, or `None` if it was the last. Jitter takes off up to a fifth.
pub(super) fn retry_wait(
    destination: &Destination,
    spent: u32,
    asked: Option<Duration>,
    random: u64,
) -> Option<Duration> {
    let scheduled = *destination.retries.get(spent.saturating_sub(1) as usize)?;
    let jittered = scheduled - scheduled / 5000 * (random % 1000) as u32;
    Some(jittered.max(asked.unwrap_or_default().min(MAX_RETRY_AFTER)))
}

/// The wait after an attempt that does not count: a second, doubling while that keeps happening.
pub(super) fn excused_wait(
    delivery: &Delivery,
    attempt: &Attempt,
    asked: Option<Duration>,
) -> Duration {
    let is_alike = |it: &&Attempt| (it.status, &it.error) == (attempt.status, &attempt.error);
    let repeats = delivery.history.iter().rev().take_while(is_alike).count().min(9);
    Duration::from_secs(1 << repeats).max(asked.unwrap_or_default().min(MAX_RETRY_AFTER))
}

/// The wait for an entity that another worker is delivering.
pub(super) fn busy_wait(random: u64) -> Duration {
    Duration::from_millis(500 + random % 500)
}

/// The wait for a newer event that is due at `due`. The wait grows while that event is overdue.
pub(super) fn deferral(due: Time, now: Time) -> Duration {
    due.since(now) + now.since(due).clamp(Duration::from_secs(2), Duration::from_mins(1))
}
