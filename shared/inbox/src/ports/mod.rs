//! The interfaces to storage, queues, secrets and the clock. Their adapters hold no business logic.

mod store;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use secrecy::SecretString;

pub use self::store::{
    Entry, Expect, Index, IndexKey, Item, Key, MAX_WRITES, Order, Page, Position, Query, Revision,
    Store, Write, WriteError,
};
use crate::{QueueMessage, Telemetry};

/// A service did not answer. A write that ends in this error may or may not have happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{service} is unavailable: {cause}")]
pub struct Unavailable {
    /// Which port failed.
    pub service: &'static str,
    /// An error code or class. It is logged, so it never holds a body or a secret.
    pub cause: String,
}

impl Unavailable {
    /// Names the port and the cause, which must be safe to log.
    pub fn new(service: &'static str, cause: impl Into<String>) -> Self {
        Self { service, cause: cause.into() }
    }
}

/// Hints that work is due. A lost, doubled or late message changes only timing.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Sends each message, to be seen after `delay`. On error, some may have been sent.
    async fn send(&self, messages: &[QueueMessage], delay: Duration) -> Result<(), Unavailable>;

    /// Roughly how many messages are waiting for a worker.
    async fn depth(&self) -> Result<usize, Unavailable>;
}

/// Bodies too large to keep beside their event.
#[async_trait]
pub trait Objects: Send + Sync {
    /// Stores the bytes durably.
    async fn put(&self, name: &str, bytes: Bytes) -> Result<(), Unavailable>;

    /// Reads an object, if it exists.
    async fn get(&self, name: &str) -> Result<Option<Bytes>, Unavailable>;

    /// Removes an object. One that is not there is no error.
    async fn delete(&self, name: &str) -> Result<(), Unavailable>;

    /// Up to `limit` names that sort after `after`, in byte order.
    async fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, Unavailable>;
}

/// One secret JSON document: the keys of all sources, or of all destinations.
#[async_trait]
pub trait Vault: Send + Sync {
    /// The current text, or `None` if no value was ever set.
    async fn read(&self) -> Result<Option<SecretString>, Unavailable>;

    /// Replaces the text.
    async fn write(&self, text: SecretString) -> Result<(), Unavailable>;
}

/// The most bytes that a sender's key server may answer with.
pub const MAX_KEY_ANSWER: usize = 64 * 1024;

/// The servers on which senders publish their keys.
#[async_trait]
pub trait KeyServers: Send + Sync {
    /// Sends a request to a URL that a scheme has allowed. It follows no redirect, and fails if the
    /// answer is over [`MAX_KEY_ANSWER`].
    async fn send(
        &self,
        request: http::Request<Bytes>,
    ) -> Result<http::Response<Bytes>, Unavailable>;

    /// The system's root certificates, in DER.
    fn roots(&self) -> &[Vec<u8>];
}

/// Reaches no server.
#[async_trait]
impl KeyServers for () {
    async fn send(&self, _: http::Request<Bytes>) -> Result<http::Response<Bytes>, Unavailable> {
        Err(Unavailable::new("the sender's server", "this receiver has no client"))
    }

    fn roots(&self) -> &[Vec<u8>] {
        &[]
    }
}

/// The wall clock and the random source, which a simulation replaces.
pub trait Host: Send + Sync {
    /// The time now.
    fn now(&self) -> Timestamp;

    /// Unpredictable bits.
    fn random(&self) -> u64;
}

/// The machine's own clock and random source.
#[derive(Clone, Copy, Debug)]
pub struct System;

impl Host for System {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the operating system has a random source")
    }
}

/// Turns what happened into logs, metrics or a display.
pub trait Observer: Send + Sync {
    /// Records one occurrence, without blocking.
    fn observe(&self, telemetry: Telemetry<'_>);
}

/// Observes nothing.
impl Observer for () {
    fn observe(&self, _: Telemetry<'_>) {}
}

/// The ports that the receiver, the worker, the sweeper and the operator share.
#[derive(Clone)]
pub struct Ports {
    /// The records, which alone decide what has happened.
    pub store: Arc<dyn Store>,
    /// Large bodies.
    pub objects: Arc<dyn Objects>,
    /// Hints for the worker.
    pub queue: Arc<dyn Queue>,
    /// The clock and the random source.
    pub host: Arc<dyn Host>,
    /// Logs and metrics.
    pub observer: Arc<dyn Observer>,
}
