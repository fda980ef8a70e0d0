//! The request to an HTTP destination, signed as Standard Webhooks or as the sender would sign it.

use std::{collections::BTreeSet, sync::LazyLock};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Request,
    header::{CONTENT_ENCODING, CONTENT_TYPE},
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use pokea_inbox::{Time, ingest::senders_id, record::Via};
use pokea_verify::{Outgoing, Resend, Scheme, Signed};
use url::Url;

use super::{Credentials, Outbound, message};
use crate::transport::{Failure, FailureClass};

pub(super) static SCHEME: LazyLock<Scheme> =
    LazyLock::new(|| Scheme::builtin("standard-webhooks").expect("it is built in"));

/// Outside text goes into a header percent-encoded, wherever it is not visible ASCII.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// Svix's libraries prefer this header to `webhook-id`, so they would reject Pokea's signature if
/// the header were forwarded.
const SVIX_ID: &str = "svix-id";

pub(crate) fn request(
    outbound: &Outbound<'_>,
    credentials: &Credentials,
    now: Time,
) -> Result<Request<Bytes>, Failure> {
    let forwarded =
        outbound.headers.iter().filter(|(name, _)| !name.as_str().starts_with("pokea-"));
    let mut headers = HeaderMap::from_iter(forwarded.map(|(name, it)| (name.clone(), it.clone())));
    let (body, content_type) = match outbound.state {
        Some(_) => {
            headers.remove(CONTENT_ENCODING);
            (message::reconciled(outbound).into(), Some("application/json"))
        }
        None => (outbound.body.clone(), outbound.event.content_type.as_deref()),
    };

    let mut url = credentials.url.clone().ok_or(FailureClass::Url)?;
    let signed = match &credentials.sender {
        Some(scheme) => {
            add_query(&mut url, outbound.context.query());
            let event = Resend {
                method: outbound.context.method(),
                id: senders_id(outbound.event).unwrap_or_default(),
                event_type: &outbound.event.event_type,
                body: &body,
                envelope: outbound.context.envelope().map(str::as_bytes),
                url: url.as_str(),
                headers: &headers,
            };
            let signed = scheme.sign_again(&event, &credentials.signing, now.into());
            signed.inspect(|it| url.set_query(Some(&*it.query).filter(|query| !query.is_empty())))
        }
        None => {
            headers.remove(SVIX_ID);
            let event =
                Outgoing { id: outbound.idempotency_key, event_type: "", body: &body, url: None };
            SCHEME.sign(&event, &credentials.signing, now.into())
        }
    };
    let Signed { method, body, headers: signature, .. } =
        signed.map_err(|_| FailureClass::Signing)?;

    // Each header replaces any earlier header of the same name.
    headers.extend(own_headers(outbound, content_type.filter(|_| !method.is_safe())));
    headers.extend(signature);
    headers.extend(credentials.headers.clone());
    let request = Request::builder().method(method).uri(url.as_str()).body(body);
    let mut request = request.map_err(|_| FailureClass::Request)?;
    *request.headers_mut() = headers;
    Ok(request)
}

fn own_headers(outbound: &Outbound<'_>, content_type: Option<&str>) -> HeaderMap {
    let (event, context) = (outbound.event, outbound.context);
    let escaped = |text: &str| utf8_percent_encode(text, UNSAFE).to_string();
    let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
    let facts = [
        ("webhook-id", Some(outbound.idempotency_key.to_owned())),
        ("idempotency-key", Some(outbound.idempotency_key.to_owned())),
        ("pokea-environment", Some(outbound.environment.to_owned())),
        ("pokea-source", Some(escaped(&event.source))),
        ("pokea-event-id", Some(escaped(&event.id))),
        ("pokea-event-type", Some(escaped(&event.event_type))),
        ("pokea-attempt", Some(outbound.attempt.to_string())),
        ("pokea-reference", event.reference.as_deref().map(escaped)),
        ("pokea-version", outbound.version.map(|version| escaped(version.as_str()))),
        ("pokea-caught-up", (event.via == Some(Via::CatchUp)).then(|| "true".to_owned())),
        ("pokea-query", unless_empty(context.query().to_owned())),
        ("pokea-envelope", context.envelope().map(str::to_owned)),
        ("pokea-cut", unless_empty(context.cut().join(", "))),
    ];
    let facts = facts.into_iter().map(|(name, text)| (HeaderName::from_static(name), text));
    let all = facts.chain([(CONTENT_TYPE, content_type.map(str::to_owned))]);
    all.filter_map(|(name, text)| Some((name, HeaderValue::try_from(text?).ok()?))).collect()
}

/// Appends the sender's parameters, except those whose name is already in the URL.
fn add_query(url: &mut Url, senders: &str) {
    let own: BTreeSet<_> = url.query_pairs().map(|(name, _)| name).collect();
    let is_new =
        |pair: &&str| form_urlencoded::parse(pair.as_bytes()).all(|(name, _)| !own.contains(&name));
    let parts = url.query().into_iter().chain(senders.split('&').filter(is_new));
    let query = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
}
