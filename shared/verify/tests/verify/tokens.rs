//! JWTs and HTTP Message Signatures that are made here by hand, and challenges that are answered with a MAC.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use hmac::{Hmac, KeyInit, Mac};
use http::Method;
use pokea_verify::{Check, Id, Refusal, Signed};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

const SECONDS: i64 = 1_790_000_000;

fn mac(text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(KEY.as_bytes())
        .unwrap()
        .chain_update(text)
        .finalize()
        .into_bytes()
        .to_vec()
}

fn jwt(header: Value, mut claims: Value) -> Signed {
    claims["hash"] = hex::encode(Sha256::digest("{}")).into();
    let text = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let token = format!("bearer {text}.{}", URL_SAFE_NO_PAD.encode(mac(&text)));
    with_header(unsigned(Method::POST, "", "{}"), "authorization", &token)
}

#[test]
fn a_jwt_is_held_to_its_lifetime_its_audience_and_the_schemes_algorithm() {
    let scheme = described(
        "signature = 'header:Authorization'\nprefix = 'Bearer '\nformat = 'jwt'\nbody_hash = 'claim:/hash'\n\
         id = 'claim:/jti'\nexpect = [{ at = 'claim:/aud', equals = 'us' }]",
    );
    let (scheme, usual) = (scheme.unwrap(), json!({ "alg": "HS256" }));
    let good = jwt(usual.clone(), json!({ "aud": "us", "jti": "one" }));
    assert_eq!(event(&scheme, &good).id(), &Id::Given("one".into()));
    for (claims, expected) in [
        (json!({ "aud": ["them", "us"] }), None),
        (json!({ "aud": ["them"] }), Some(Check::Recipient.into())),
        (json!({ "aud": [] }), Some(Check::Recipient.into())),
        (json!({}), Some(Check::Recipient.into())),
        (json!({ "aud": "us", "exp": SECONDS - 5, "nbf": SECONDS + 5 }), None),
        (json!({ "aud": "us", "exp": SECONDS as f64 + 0.5 }), None),
        (json!({ "aud": "us", "exp": SECONDS - 6 }), Some(Refusal::Timestamp)),
        (json!({ "aud": "us", "nbf": SECONDS + 6 }), Some(Refusal::Timestamp)),
        (json!({ "aud": "us", "exp": "NaN" }), Some(Refusal::Malformed)),
    ] {
        assert_eq!(refusal(&scheme, &jwt(usual.clone(), claims.clone())), expected, "{claims}");
    }
    for header in [
        json!({}),
        json!({ "alg": "none" }),
        json!({ "alg": "HS512" }),
        json!({ "alg": "HS256", "crit": ["b64"] }),
    ] {
        assert_eq!(
            refusal(&scheme, &jwt(header, json!({ "aud": "us" }))),
            Some(Check::Algorithm.into())
        );
    }
    assert_eq!(refusal(&scheme, &edited(&good, "{}", "")), Some(Check::BodyHash.into()));
}

#[test]
fn a_detached_payload_is_unencoded_only_if_the_header_insists() {
    let scheme = described("signature = 'header:S'\nformat = 'detached-jws'").unwrap();
    for (header, payload, expected) in [
        (json!({ "alg": "HS256" }), "e30", None),
        (json!({ "alg": "HS256", "b64": false, "crit": ["b64"] }), "{}", None),
        (json!({ "alg": "HS256", "b64": false }), "{}", Some(Refusal::Signature)),
        (
            json!({ "alg": "HS256", "b64": false, "crit": ["b64", "x"] }),
            "{}",
            Some(Check::Algorithm.into()),
        ),
    ] {
        let start = URL_SAFE_NO_PAD.encode(header.to_string());
        let token =
            format!("{start}..{}", URL_SAFE_NO_PAD.encode(mac(&format!("{start}.{payload}"))));
        let request = with_header(unsigned(Method::POST, "", "{}"), "s", &token);
        assert_eq!(refusal(&scheme, &request), expected, "{header}");
    }
}

#[test]
fn a_message_signature_is_found_among_others_and_must_cover_the_required_headers() {
    let scheme = "signature = 'header:Signature'\nformat = 'http-message-signature'\n\
                  expect = [{ at = 'claim:/keyid', equals = 'ours' }]\n";
    let digest = format!("md5=:AAAA:, sha-256=:{}:", STANDARD.encode(Sha256::digest("{}")));
    let input = r#"("@authority" "@query" "content-digest" "x-id");keyid="ours""#;
    let base = format!(
        "\"@authority\": hooks.example.com\n\"@query\": ?\n\"content-digest\": {digest}\n\"x-id\": 1\n\"@signature-params\": {input}"
    );
    let headers = [
        ("signature-input", format!(r#"proxy=("@method");keyid="theirs", b={input}"#)),
        ("signature", format!("proxy=:AAAA:, b=:{}:", STANDARD.encode(mac(&base)))),
        ("content-digest", digest),
        ("x-id", "1".into()),
        ("x-type", "a".into()),
        ("host", "elsewhere.example.com".into()),
    ];
    let request = headers
        .iter()
        .fold(unsigned(Method::POST, "", "{}"), |it, (name, value)| with_header(it, name, value));
    let requiring = |name| described(&format!("{scheme}require = ['{name}']")).unwrap();
    assert_eq!(refusal(&requiring("X-Id"), &request), None);
    assert!(refusal(&requiring("X-Type"), &request).is_some());
    assert_eq!(
        refusal(&requiring("X-Id"), &with_header(request.clone(), "x-id", "2")),
        Some(Refusal::Signature)
    );
    assert_eq!(
        refusal(&requiring("X-Id"), &Signed { query: "a".into(), ..request }),
        Some(Refusal::Signature)
    );
}

#[test]
fn the_answer_to_a_challenge_signs_no_event() {
    let scheme = builtin("x-twitter");
    // The second is JSON too.
    for challenge in ["Y2hhbGxlbmdl", "12345"] {
        let reply =
            handshake(&scheme, &unsigned(Method::GET, &format!("crc_token={challenge}"), ""));
        let reply: Value = serde_json::from_slice(reply.body()).unwrap();
        let signature = reply["response_token"].as_str().unwrap();
        assert_eq!(signature, format!("sha256={}", STANDARD.encode(mac(challenge))));
        let forged = with_header(
            unsigned(Method::POST, "", challenge),
            "x-twitter-webhooks-signature",
            signature,
        );
        assert_eq!(refusal(&scheme, &forged), Some(Refusal::Signature));
    }
    assert_eq!(
        refusal(&scheme, &unsigned(Method::GET, "crc_token=a%0A", "")),
        Some(Check::Oracle.into())
    );
}
