//! Fetches the events that a sender's API has and the inbox lacks, and hands them to ingest.
//!
//! A *comparison* goes through the API's list for a range of time, newest first. It holds one page
//! at a time and saves its cursor after each page, so it can stop and continue later.

mod client;
mod compare;
mod page;
mod schedule;
mod shape;
mod token;

use std::sync::Arc;

use pokea_delivery::transport::Http;
use pokea_inbox::{Fault, Ledger, keys::KeyCache, record::Failure};

pub use self::{
    compare::{Counts, Summary},
    schedule::{Manual, Progress},
    token::is_private_key,
};

/// Why a comparison stopped before its end. Its text is safe to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The configuration has no such source, or the source has no `catch_up`.
    #[error("the source has no `catch_up`")]
    NotConfigured,
    /// The vault has no live key under this name.
    #[error("the secret {0:?} has no key")]
    NoKey(String),
    /// The key cannot be sent, or cannot sign a token.
    #[error("the secret {0:?} is not a key that this API takes")]
    UnusableKey(String),
    /// The API asks for a wait of this long.
    #[error("the API's rate limit is reached for {} s", .0.as_secs())]
    RateLimited(std::time::Duration),
    /// The sweeper ran out of time. Its next run continues the comparison.
    #[error("the comparison has fallen behind")]
    OutOfTime,
    /// The API could not be reached, or refused the request.
    #[error("the API {}", .0.status.map_or(format!("failed: {}", .0.class), |it| format!("answered {it}")))]
    Api(Failure),
    /// The API's answer has no usable value for this key of the API's description.
    #[error("the API's answer has no usable `{0}`")]
    Unexpected(&'static str),
    /// Events are missing, and may be of another shape than the application expects.
    #[error(
        "no webhook has shown the endpoint's API version and mode, and `catch_up.expect` does not state them"
    )]
    NoShape,
    /// The store or the vault failed.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Compares the senders' own records with the inbox.
pub struct CatchUp {
    ledger: Ledger,
    keys: Arc<KeyCache>,
    http: Arc<dyn Http>,
}

impl CatchUp {
    /// `keys` holds the destinations' keys, which include the keys for senders' APIs.
    pub fn new(ledger: Ledger, keys: impl Into<Arc<KeyCache>>, http: Arc<dyn Http>) -> Self {
        Self { ledger, keys: keys.into(), http }
    }
}
