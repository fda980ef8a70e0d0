//! The POST to an HTTP destination, signed as Standard Webhooks.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderValue, Request, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pokea_inbox::Time;
use pokea_verify::Scheme;
use secrecy::ExposeSecret;
use url::Url;

use super::{Credentials, Parcel, envelope};
use crate::Failure;

pub(super) static SCHEME: LazyLock<Scheme> =
    LazyLock::new(|| Scheme::builtin("myaza").expect("it is built in"));

/// Outside text goes into a header percent-encoded, wherever it is not visible ASCII.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(crate) fn request(
    parcel: &Parcel<'_>,
    url: &Url,
    credentials: &Credentials,
    now: Time,
) -> Result<Request<Bytes>, Failure> {
    let event = parcel.event;
    let (body, content_type) = match parcel.state {
        Some(_) => (envelope::reconciled(parcel).into(), Some("application/json")),
        None => (parcel.body.clone(), event.content_type.as_deref()),
    };
    let attempt = parcel.attempt.to_string();
    let facts = [
        ("idempotency-key", Some(parcel.idempotency_key)),
        ("pokea-environment", Some(parcel.environment)),
        ("pokea-source", Some(&event.source)),
        ("pokea-event-id", Some(&event.id)),
        ("pokea-event-type", Some(&event.event_type)),
        ("pokea-attempt", Some(&attempt)),
        ("pokea-reference", event.reference.as_deref()),
        ("pokea-version", parcel.version.map(|version| version.as_str())),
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
    let timestamp = now.0 / 1000;
    let sign = |key: &secrecy::SecretString| {
        let key = STANDARD.decode(key.expose_secret().trim_start_matches("whsec_")).ok()?;
        let mut mac = Hmac::<sha2::Sha256>::new_from_slice(&key).ok()?;
        mac.update(format!("{}.{timestamp}.", parcel.idempotency_key).as_bytes());
        mac.update(&body);
        Some(format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())))
    };
    let signatures: Vec<_> = credentials.signing.iter().filter_map(sign).collect();
    request = request
        .header("webhook-id", parcel.idempotency_key)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signatures.join(" "));
    let mut request = request.body(body).map_err(|_| Failure::new("request"))?;
    request.headers_mut().extend(credentials.headers.clone());
    Ok(request)
}
