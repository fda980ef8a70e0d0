//! The header and the claims of a JWS, and the certificates in it, edited before they are encoded.
//! `requests` edits their encoded form, and HTTP Message Signatures.

#![no_main]

#[expect(dead_code, reason = "only the tests read what a case expects of an event")]
#[path = "../../shared/verify/tests/verify/case.rs"]
mod case;

use std::sync::LazyLock;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use case::Case;
use libfuzzer_sys::fuzz_target;
use pokea_fuzz::{Edit, apply, header_map};
use pokea_verify::{Format, Request, Scheme};
use serde_json::Value;

const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/verify/tests/vectors");

static WITH_TOKEN: LazyLock<Vec<(&str, Scheme, Case)>> = LazyLock::new(|| {
    let has_jws = |scheme: &Scheme| {
        matches!(scheme.description().format, Some(Format::Jwt | Format::DetachedJws))
    };
    Case::all(VECTORS).filter(|(_, scheme, case)| case.name == "plain" && has_jws(scheme)).collect()
});

fuzz_target!(|input: (u8, bool, Vec<Edit<'_>>)| {
    let (choice, inside_certificates, edits) = input;
    let (_, scheme, case) = &WITH_TOKEN[usize::from(choice) % WITH_TOKEN.len()];
    let body = String::from_utf8(case.body()).expect("text");
    let mut words = case.headers.values().chain([&body]).flat_map(|text| text.split([' ', '"']));
    let honest = words.find(|word| word.starts_with("eyJ") && word.contains('.')).expect("a token");

    let mut parts: Vec<_> =
        honest.split('.').map(|part| URL_SAFE_NO_PAD.decode(part).expect("base64")).collect();
    let signed = parts[..2].to_vec();
    let mut header: Value = serde_json::from_slice(&parts[0]).expect("JSON");
    match header["x5c"].as_array().filter(|_| inside_certificates) {
        Some(chain) => {
            let mut chain: Vec<_> =
                chain.iter().filter_map(|it| STANDARD.decode(it.as_str()?).ok()).collect();
            apply(&edits, &mut chain);
            header["x5c"] = chain.iter().map(|der| STANDARD.encode(der)).collect();
            parts[0] = header.to_string().into();
        }
        None => apply(&edits, &mut parts),
    }
    let token = parts.iter().map(|part| URL_SAFE_NO_PAD.encode(part)).collect::<Vec<_>>().join(".");

    let headers =
        case.headers.iter().map(|(name, value)| (name.clone(), value.replace(honest, &token)));
    let (headers, body) = (header_map(&headers.collect()), body.replace(honest, &token).into());
    let method = &http::Method::POST;
    let request =
        Request { method, url: Some(&case.url), query: "", headers: &headers, body: &body };
    assert!(
        case.verify(scheme, &request).is_err() || parts[..2] == signed,
        "a changed token was accepted"
    );
});
