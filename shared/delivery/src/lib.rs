//! Pokea's plan and dispatch stages, and the worker and sweeper that drive them.
//!
//! A [`Worker`] takes a queue message, [plans](plan) the event's deliveries, and dispatches those
//! that are due. A [`Sweeper`] finds the work whose message was lost or never sent. A [`Handler`]
//! is a destination written in Rust, whose writes happen exactly once.

pub mod order;
pub mod pace;
pub mod plan;
pub mod transport;

mod client;
mod dispatch;
mod outbound;
mod requeue;
mod sweep;
mod unfinished;
mod worker;

pub use pokea_handlers::{
    Context, Effect, Failure, Handler, Handlers, Incoming, async_trait, builtin, views,
};

pub use self::{
    client::HttpClient,
    outbound::{CopyError, Forwarding, check_signing_key, generate_signing_key, secrets_needed},
    sweep::Sweeper,
    unfinished::Unfinished,
    worker::Worker,
};
