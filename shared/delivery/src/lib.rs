//! Pokea's worker, sweeper and handler API.
//!
//! A [`Worker`] follows a queue's pointer to an event, routes it, and makes the attempts that are
//! due. A [`Sweeper`] finds the work whose pointer was lost or never sent. A [`Handler`] is a
//! destination written in Rust, whose writes happen exactly once.

pub mod builtin;
pub mod transport;
pub mod views;

mod client;
mod handler;
mod outbound;
mod sweep;
mod version;
mod worker;

pub use async_trait::async_trait;

pub use self::{
    client::HttpClient,
    handler::{Context, Effect, Handler, Handlers, Incoming},
    outbound::{check_signing_key, generate_signing_key, secrets_needed},
    sweep::Sweeper,
    transport::Failure,
    worker::{Unfinished, Worker},
};
