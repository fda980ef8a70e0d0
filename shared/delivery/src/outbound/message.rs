//! The JSON that wraps an event when its bytes cannot be sent alone.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_inbox::{
    config::Service,
    header_texts,
    record::{FailureClass, Placement, Via},
};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Outbound;

#[derive(Serialize)]
enum Content<'a> {
    #[serde(rename = "event")]
    Json(&'a RawValue),
    #[serde(rename = "event_base64")]
    Bytes(String),
    #[serde(rename = "event_s3")]
    Object { bucket: &'a str, key: &'a str },
}

/// The event, and the state if its route reconciles.
#[derive(Serialize)]
struct Payload<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fetched_at: Option<Timestamp>,
}

/// What HTTP carries in headers goes in the message itself.
#[derive(Serialize)]
struct Message<'a> {
    idempotency_key: &'a str,
    environment: &'a str,
    source: &'a str,
    id: &'a str,
    #[serde(rename = "type")]
    event_type: &'a str,
    attempt: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<&'a str, String>,
    #[serde(skip_serializing_if = "str::is_empty")]
    query: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    cut: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    caught_up: bool,
    #[serde(flatten)]
    payload: Payload<'a>,
}

impl<'a> Payload<'a> {
    fn of(outbound: &'a Outbound<'_>) -> Self {
        let bytes = || Content::Bytes(STANDARD.encode(outbound.body));
        Self {
            content: outbound.document.map_or_else(bytes, Content::Json),
            state: outbound.state.as_ref().map(|state| &*state.json),
            fetched_at: outbound.state.as_ref().map(|state| state.fetched_at.into()),
        }
    }
}

/// `{event, state, fetched_at}`.
pub(super) fn reconciled(outbound: &Outbound<'_>) -> String {
    to_json(&Payload::of(outbound))
}

/// The message for a service. A body too large for it goes by reference, unless it is a
/// transform's result, which no object holds.
pub(crate) fn message(
    outbound: &Outbound<'_>,
    service: Service,
    bucket: &str,
) -> Result<String, FailureClass> {
    let event = outbound.event;
    let mut message = Message {
        idempotency_key: outbound.idempotency_key,
        environment: outbound.environment,
        source: &event.source,
        id: &event.id,
        event_type: &event.event_type,
        attempt: outbound.attempt,
        content_type: event.content_type.as_deref(),
        reference: event.reference.as_deref(),
        version: outbound.version.map(|version| version.as_str()),
        headers: header_texts(&outbound.headers),
        query: outbound.context.query(),
        envelope: outbound.envelope(),
        caught_up: event.via == Some(Via::CatchUp),
        cut: outbound.context.cut(),
        payload: Payload::of(outbound),
    };
    // SQS refuses these two characters, which JSON can only hold in a string.
    let encode = |message: &Message<'_>| {
        to_json(message).replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff")
    };
    let whole = encode(&message);
    match &event.body {
        _ if whole.len() <= size_limit(service) => Ok(whole),
        _ if outbound.is_transformed => Err(FailureClass::TransformLimit),
        Placement::Object(key) => {
            message.payload.content = Content::Object { bucket, key };
            Ok(encode(&message))
        }
        Placement::Plain | Placement::Zstd => Ok(whole),
    }
}

/// Under each service's limit, with room for what the adapter adds. A queue may take a mebibyte,
/// but many are still set to the former default of 256 KiB.
fn size_limit(service: Service) -> usize {
    match service {
        Service::Sqs | Service::EventBridge => 250_000,
        Service::Lambda => 6_000_000,
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a message has only string keys")
}
