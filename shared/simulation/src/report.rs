//! What a run found.

use std::{collections::BTreeMap, fmt};

/// How often each thing happened, by name.
pub type Counts = BTreeMap<&'static str, u64>;

/// The outcome of one seed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The first invariant that did not hold.
    pub violation: Option<Violation>,
    /// Faults and outcomes, which show what the seed has exercised.
    pub counts: Counts,
    /// Empty unless it was asked for.
    pub trace: Vec<String>,
}

/// An invariant that did not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The invariant that was broken.
    pub invariant: Invariant,
    /// When and how it was broken.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} does not hold: {}", self.invariant, self.detail)
    }
}

/// What must hold, whatever fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invariant {
    /// No forged request succeeds, and only bytes that a sender signed are stored or delivered.
    NothingForged,
    /// A genuine request gets an answer within 2.5 s, and no 4xx but Alkax's 409 for a variant.
    HonestAnswer,
    /// What was answered 200 is in the store, and so is each item of a batch.
    Stored,
    /// The first event of an id is never replaced. Variants and repeated content wait for a person.
    AcceptedOnce,
    /// An event gets exactly its routes' deliveries, and each ends only for a good reason.
    Delivered,
    /// Once the faults stop, all work ends without anyone's help.
    Settles,
    /// With catch-up, every event that its sender has recorded is delivered, and none that has expired.
    CaughtUp,
    /// What is dead or held is listed and counted for the alarm, and can be replayed or released.
    Visible,
    /// A delivery keeps one idempotency key, which no other has.
    StableKey,
    /// A destination gets an event's query and named headers, and no credential is stored.
    ContextKept,
    /// A destination gets only the events that match its `when`, and only its transform's result.
    Filtered,
    /// No attempt starts before its route's delay has passed, unless an operator asks for it.
    Delayed,
    /// No destination has more requests in flight than its `concurrency`.
    Limits,
    /// Only work that an operator has named is dismissed.
    Dismissed,
    /// An erasure leaves no content and no work, and erases no unrelated event.
    Erased,
    /// Only an attempt of a newer event of the same kind and entity supersedes an event.
    RightlySuperseded,
    /// The previous release can still read its own events' deliveries, and the statuses.
    Rollback,
    /// Only a lease's holder ends an attempt, and no attempt starts before its time.
    Lease,
    /// A handler's writes commit once for each "done" mark.
    WritesOnce,
    /// A return is refunded once, if and only if its state authorises that.
    OneRefund,
    /// An older event is never attempted after a newer event, and the newest state wins.
    NeverBackwards,
    /// Two events of one entity never run at once.
    OneAtATime,
    /// Nothing unfinished expires, nor anything before its time. Everything else does.
    Retention,
    /// The queue stays in proportion to the work.
    BoundedQueue,
    /// Nothing panics, and Pokea can read all that it wrote.
    NoPanic,
}
