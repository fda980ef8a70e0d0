//! What leaves Pokea: signed requests, messages for AWS services, and reads of the sender's state.

mod copy;
mod credentials;
mod message;
mod reconcile;
mod transform;
mod webhook;

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Response, header::RETRY_AFTER};
use jiff::fmt::rfc2822::DateTimeParser;
use pokea_inbox::{
    RequestContext, Time,
    record::{Event, Reply, Version},
};
use serde_json::value::RawValue;

pub use self::{
    copy::{CopyError, Forwarding},
    credentials::{check_signing_key, generate_signing_key, secrets_needed},
    reconcile::fill_url,
};
pub(crate) use self::{
    credentials::Credentials,
    message::message,
    reconcile::{FetchedState, fetch_state},
    transform::Transformed,
    webhook::request,
};
use crate::transport::{Failure, FailureClass};

/// All that one attempt hands over.
pub(crate) struct Outbound<'a> {
    pub environment: &'a str,
    pub event: &'a Event,
    /// Whether `body` is a transform's result.
    pub is_transformed: bool,
    pub body: &'a Bytes,
    /// The body, if it is valid JSON and is not simply passed on.
    pub document: Option<&'a RawValue>,
    pub context: &'a RequestContext,
    /// The sender's headers that are forwarded.
    pub headers: HeaderMap,
    pub idempotency_key: &'a str,
    pub attempt: u32,
    pub version: Option<&'a Version>,
    pub state: Option<FetchedState>,
}

impl<'a> Outbound<'a> {
    /// For an item of a batch, the JSON that surrounded the items.
    pub fn envelope(&self) -> Option<&'a RawValue> {
        pokea_json::document(self.context.envelope()?.as_bytes())
    }
}

/// Only a 2xx is a success.
pub fn judge(response: &Response<Bytes>, now: Time) -> Result<(), Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = asked.map(str::trim).and_then(|text| {
        let until = || DateTimeParser::new().parse_timestamp(text).ok();
        let seconds = text.parse().ok().map(Duration::from_secs);
        seconds.or_else(|| Some(Time::from(until()?).since(now)))
    });
    let class = if status.is_redirection() { FailureClass::Redirect } else { FailureClass::Status };
    let reply = Reply::new(response.body());
    Err(Failure { class, status: Some(status.as_u16()), retry_after, reply })
}
