//! The POST to an HTTP destination, signed as Standard Webhooks.

use std::sync::LazyLock;

use bytes::Bytes;
use http::{HeaderValue, Request, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pokea_inbox::Time;
use pokea_verify::{Outgoing, Scheme};
use url::Url;

use super::{Credentials, Outbound, message};
use crate::transport::{Failure, FailureClass};

pub(super) static SCHEME: LazyLock<Scheme> =
    LazyLock::new(|| Scheme::builtin("standard-webhooks").expect("it is built in"));

/// Outside text goes into a header percent-encoded, wherever it is not visible ASCII.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(crate) fn request(
    outbound: &Outbound<'_>,
    url: &Url,
    credentials: &Credentials,
    now: Time,
) -> Result<Request<Bytes>, Failure> {
    let event = outbound.event;
    let (body, content_type) = match outbound.state {
        Some(_) => (message::reconciled(outbound).into(), Some("application/json")),
        None => (outbound.body.clone(), event.content_type.as_deref()),
    };
    let attempt = outbound.attempt.to_string();
    let facts = [
        ("idempotency-key", Some(outbound.idempotency_key)),
        ("pokea-environment", Some(outbound.environment)),
        ("pokea-source", Some(&event.source)),
        ("pokea-event-id", Some(&event.id)),
        ("pokea-event-type", Some(&event.event_type)),
        ("pokea-attempt", Some(&attempt)),
        ("pokea-reference", event.reference.as_deref()),
        ("pokea-version", outbound.version.map(|version| version.as_str())),
    ];

    let mut request = Request::post(url.as_str());
    for (name, text) in facts {
        if let Some(text) = text {
            request = request.header(name, utf8_percent_encode(text, UNSAFE).to_string());
        }
    }
    if let Some(value) = content_type.and_then(|text| HeaderValue::try_from(text).ok()) {
        request = request.header(CONTENT_TYPE, value);
    }
    let outgoing =
        Outgoing { id: outbound.idempotency_key, event_type: "", body: &body, url: None };
    let signed = SCHEME.sign(&outgoing, &credentials.signing, now.into());
    let mut request = request.body(body).map_err(|_| FailureClass::Request)?;
    request.headers_mut().extend(signed.map_err(|_| FailureClass::Signing)?.headers);
    request.headers_mut().extend(credentials.headers.clone());
    Ok(request)
}
