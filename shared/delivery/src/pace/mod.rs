//! The policies that decide when an attempt may start. They do no I/O and read no clock.

mod breaker;
mod latency;
mod limiter;
mod spacing;

pub use self::{
    breaker::{Breaker, Change, Evidence},
    limiter::{Limiter, Limits, MAX_IN_FLIGHT, MAX_RETRY_AFTER, Outcome, Start, Ticket},
    spacing::Spacing,
};
