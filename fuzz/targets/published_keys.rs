//! Key servers' answers and pasted keys: JWK sets, PEM, DER and certificate chains.

#![no_main]

#[expect(dead_code, reason = "only the tests read what a case expects of an event")]
#[path = "../../shared/verify/tests/verify/case.rs"]
mod case;

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use case::Case;
use libfuzzer_sys::fuzz_target;
use pokea_fuzz::{Edit, apply, header_map};
use pokea_verify::{Gathered, Keys, Request, Scheme};

const VECTORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/verify/tests/vectors");

static FETCHING: LazyLock<Vec<(&str, Scheme, Case)>> = LazyLock::new(|| {
    Case::all(VECTORS)
        .filter(|(.., case)| case.name == "plain" && !case.fetched.is_empty())
        .collect()
});

fuzz_target!(|input: (u8, bool, Vec<Edit<'_>>)| {
    let (choice, inside_pem, edits) = input;
    let (_, scheme, case) = &FETCHING[usize::from(choice) % FETCHING.len()];
    let (headers, body) = (header_map(&case.headers), case.body().into());
    let method = &http::Method::POST;
    let request =
        Request { method, url: Some(&case.url), query: "", headers: &headers, body: &body };
    let wanted = scheme.wanted_key(&request).expect("an honest request").expect("a published key");
    let honest = &case.fetched[wanted.url().expect("a fetched key")];

    let answer = if inside_pem && honest.starts_with("-----") {
        // Edits to base64 would seldom leave DER that is worth reading.
        let der = |block: &str| STANDARD.decode(block.replace('\n', "")).expect("base64");
        let mut blocks: Vec<_> = honest.split("-----").skip(2).step_by(4).map(der).collect();
        apply(&edits, &mut blocks);
        let pem = |der| {
            format!("-----BEGIN CERTIFICATE-----{}-----END CERTIFICATE-----", STANDARD.encode(der))
        };
        blocks.iter().map(pem).collect::<String>().into_bytes()
    } else {
        let mut parts = [honest.clone().into_bytes()];
        apply(&edits, &mut parts);
        parts.concat()
    };

    let pasted = [String::from_utf8_lossy(&answer).as_ref().into()];
    let _ = scheme.verify(&request, Keys { signing: &pasted, ..case.keys() }, case.now());
    let _ = wanted.key_request(Some(&"credential".into()), Some(&answer));
    if let Some(issuer) = wanted.issuer_request(&answer) {
        assert_eq!(issuer.uri().host(), Some("cacerts.digicert.com"));
    }
    if let Ok(keys) = wanted.read(Gathered { answer: &answer, ..Gathered::default() }, case.now()) {
        let signing = &wanted.select(&keys, case.now());
        let _ = scheme.verify(&request, Keys { signing, ..case.keys() }, case.now());
    }
});
