//! Signature headers, queries and bodies, through `Scheme::verify` for every built-in scheme.

#![no_main]

use std::{collections::BTreeMap, fs, slice, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use libfuzzer_sys::fuzz_target;
use pokea_fuzz::{Edit, apply, is_event};
use pokea_verify::{Keys, Outgoing, Request, Scheme, Settings};
use secrecy::SecretString;
use serde::Deserialize;

const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/verify/tests/vectors");

#[derive(Deserialize)]
struct Vector {
    #[serde(alias = "public_key")]
    secret: SecretString,
    verify_token: Option<SecretString>,
    endpoint_id: Option<String>,
    now: i64,
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    body_base64: String,
    expect: String,
}

static HONEST: LazyLock<Vec<(Scheme, Vector)>> = LazyLock::new(|| {
    let mut honest = Vec::new();
    for (name, scheme) in Scheme::builtins() {
        let json = fs::read(format!("{VECTORS}/{name}.json")).expect("each scheme has vectors");
        let vectors: Vec<Vector> = serde_json::from_slice(&json).expect("vectors are JSON");
        for vector in vectors.into_iter().filter(|vector| vector.expect != "reject") {
            let settings = Settings { endpoint_id: vector.endpoint_id.clone(), window: None };
            honest.push((scheme.with(settings).expect("the vector's settings fit"), vector));
        }
    }
    honest
});

fuzz_target!(|input: (u16, bool, Vec<Edit<'_>>)| {
    let (choice, sign_again, edits) = input;
    let (scheme, vector) = &HONEST[usize::from(choice) % HONEST.len()];
    let (url, query) = vector.url.split_once('?').unwrap_or((&vector.url, ""));
    let signed_body = STANDARD.decode(&vector.body_base64).expect("base64");

    let mut parts = vec![signed_body.clone(), query.into()];
    parts.extend(vector.headers.values().map(|value| value.clone().into_bytes()));
    apply(&edits, &mut parts);
    let body = Bytes::from(parts[0].clone());
    let mut headers = HeaderMap::new();
    for (name, values) in vector.headers.keys().zip(&parts[2..]) {
        // A line end makes a repeated header.
        for value in values.split(|byte| *byte == b'\n').flat_map(HeaderValue::from_bytes) {
            headers.append(name.parse::<HeaderName>().expect("a header's name"), value);
        }
    }

    let now = Timestamp::from_second(vector.now).expect("a time");
    let signing = slice::from_ref(&vector.secret);
    let keys = Keys { signing, verify_token: vector.verify_token.as_slice() };
    let request = Request {
        method: &vector.method.parse().expect("a method"),
        url: Some(url),
        query: &String::from_utf8_lossy(&parts[1]),
        headers: &headers,
        body: &body,
    };
    // A form may be signed by its decoded fields, which several spellings share.
    if is_event(scheme, &request, keys, now) && scheme.signs_body() && signed_body.starts_with(b"{")
    {
        assert_eq!(body, signed_body, "a changed body was accepted");
    }

    // Only a valid signature reaches the code that reads ids, types and batches.
    let event = Outgoing { id: "evt_1", event_type: "fuzzed", body: &body, url: Some(&vector.url) };
    if sign_again && let Ok(signed) = scheme.sign(&event, signing, now) {
        is_event(scheme, &signed.request(Some(url)), keys, now);
    }
});
