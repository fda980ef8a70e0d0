//! Signature headers, queries and bodies, through `Scheme::verify` for every built-in scheme.

#![no_main]

#[expect(dead_code, reason = "only the tests read what a case expects of an event")]
#[path = "../../shared/verify/tests/verify/case.rs"]
mod case;

use std::sync::LazyLock;

use bytes::Bytes;
use case::Case;
use http::{HeaderMap, HeaderName, HeaderValue};
use libfuzzer_sys::fuzz_target;
use pokea_fuzz::{Edit, apply, is_event};
use pokea_verify::{Keys, Outgoing, Request, Scheme};

const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/verify/tests/vectors");

static HONEST: LazyLock<Vec<(&str, Scheme, Case)>> =
    LazyLock::new(|| Case::all(VECTORS).filter(|(.., case)| case.expect != "reject").collect());

fuzz_target!(|input: (u16, bool, Vec<Edit<'_>>)| {
    let (choice, sign_again, edits) = input;
    let (name, scheme, case) = &HONEST[usize::from(choice) % HONEST.len()];
    let (url, signed_body) = (Some(case.url.as_str()), case.body());

    let mut parts = vec![signed_body.clone(), case.query().into()];
    parts.extend(case.headers.values().map(|value| value.clone().into_bytes()));
    apply(&edits, &mut parts);
    let body = Bytes::from(parts[0].clone());
    let mut headers = HeaderMap::new();
    for (name, values) in case.headers.keys().zip(&parts[2..]) {
        // A line end makes a repeated header.
        for value in values.split(|byte| *byte == b'\n').flat_map(HeaderValue::from_bytes) {
            headers.append(name.parse::<HeaderName>().expect("a header's name"), value);
        }
    }

    let (keys, now) = (case.keys(), case.now());
    let request = Request {
        method: &case.method.parse().expect("a method"),
        url,
        query: &String::from_utf8_lossy(&parts[1]),
        headers: &headers,
        body: &body,
    };
    let signing =
        scheme.keys_among(&request, keys.signing, case.fetched(), now).unwrap_or_default();
    let keys = Keys { signing: &signing, ..keys };
    // A form may be signed by its decoded fields, which several spellings share, and Apple signs only its token.
    if is_event(scheme, &request, keys, now)
        && scheme.signs_body()
        && signed_body.starts_with(b"{")
        && *name != "apple-app-store"
    {
        assert_eq!(body, signed_body, "a changed body was accepted");
    }

    // Only a valid signature reaches the code that reads ids, types and batches.
    let event = Outgoing { id: "evt_1", event_type: "fuzzed", body: &body, url };
    if sign_again && let Ok(signed) = scheme.sign(&event, keys.signing, now) {
        is_event(scheme, &signed.request(url), keys, now);
    }
});
