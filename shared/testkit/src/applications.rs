//! Models of the applications that deliveries go to.

use std::{collections::BTreeMap, time::Duration};

use pokea_delivery::pace::Outcome;

/// Given the time in milliseconds, an application says when a request ends, and how.
pub trait Application: FnMut(i64) -> (i64, Outcome) + Send {}
impl<F: FnMut(i64) -> (i64, Outcome) + Send> Application for F {}

/// Serves `capacity` requests at once, and refuses the rest.
pub fn refusing(capacity: fn(i64) -> usize, latency: i64, refusal: Outcome) -> impl Application {
    let mut busy = Vec::new();
    move |now| {
        busy.retain(|end| *end > now);
        if busy.len() >= capacity(now) {
            return (now + 2, refusal);
        }
        busy.push(now + latency);
        (now + latency, Outcome::Success)
    }
}

/// Has `workers` behind a queue, and finishes even what the caller has given up on.
pub fn queueing(
    workers: fn(i64) -> usize,
    mut latency: impl FnMut(i64) -> i64 + Send,
) -> impl Application {
    let mut free_at = vec![0; 1000];
    move |now| {
        let worker = free_at[..workers(now)].iter_mut().min().expect("it has a worker");
        *worker = now.max(*worker) + latency(now);
        (*worker, Outcome::Success)
    }
}

/// Serves `count` requests per clock window, and refuses the rest.
pub fn windowed(count: u32, window: i64, latency: i64, wait: Option<Duration>) -> impl Application {
    let mut taken = BTreeMap::<i64, u32>::new();
    move |now| {
        let taken = taken.entry(now / window).or_default();
        *taken += 1;
        if *taken > count {
            (now + 2, Outcome::Throttled(wait))
        } else {
            (now + latency, Outcome::Success)
        }
    }
}

/// A latency of 100 ms for half of the events, and of a second for the others.
pub fn tenfold() -> impl FnMut(i64) -> i64 + Send {
    let mut dice = fastrand::Rng::with_seed(7);
    move |_| if dice.bool() { 100 } else { 1000 }
}
