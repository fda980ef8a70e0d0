use http::Method;
use jiff::SignedDuration;
use pokea_verify::{Keys, MAX_FORM_FIELDS, MAX_SIGNATURES, Outgoing, Refusal, Signed};

use crate::support::*;

const MYAZA: &str = "x-myaza-signature-v2";

#[test]
fn every_symmetric_scheme_verifies_its_own_sample() {
    for (name, scheme) in symmetric() {
        let (sample, request) =
            (scheme.sample("evt_1", None, NOW), sign_sample(&scheme, &[KEY], NOW));
        let whole = event(&scheme, &request);
        let event = scheme.split(whole.body()).map_or(whole, |mut batch| batch.items.remove(0));
        if scheme.description().event_type.is_some() {
            assert_eq!(event.event_type(), sample.event_type, "{name}");
        }
        assert_ne!(sample.body, scheme.sample("evt_2", None, NOW).body, "{name}");
        assert_eq!(
            judge_with(&scheme, &request, &[OTHER_KEY]).err(),
            Some(Refusal::Signature),
            "{name}"
        );
        if sample.content_type == "application/json" {
            serde_json::from_slice::<serde_json::Value>(&sample.body).unwrap();
        }
    }
}

#[test]
fn any_live_key_verifies() {
    for (name, scheme) in symmetric() {
        assert!(
            judge_with(&scheme, &sign_sample(&scheme, &[KEY], NOW), &["", OTHER_KEY, KEY]).is_ok(),
            "{name}"
        );
    }
}

#[test]
fn either_of_two_signatures_verifies() {
    for scheme in ["myaza", "paddle", "persona", "standard-webhooks", "stripe"].map(builtin) {
        let request = sign_sample(&scheme, &[OTHER_KEY, KEY], NOW);
        assert!(
            [KEY, OTHER_KEY].iter().all(|key| judge_with(&scheme, &request, &[key]).is_ok()),
            "{scheme:?}"
        );
    }
}

#[test]
fn an_empty_key_is_our_fault_and_never_verifies() {
    // HMAC-SHA256 of nothing, under no key.
    let mac = "b613679a0814d9ec772f95d778c35fc5ff1697c493715653c6c712144292c5ad";
    let request = with_header(unsigned(Method::POST, "", ""), "x-signature", mac);
    for keys in [&[""][..], &[" \n"], &[]] {
        let refusal = judge_with(&builtin("lemonsqueezy"), &request, keys).unwrap_err();
        assert_eq!(
            (refusal, refusal.status(), refusal.depends_on_keys()),
            (Refusal::UnusableKey, 503, true)
        );
    }
    assert!(builtin("standard-webhooks").check_key(&"whsec_".into()).is_err());
}

#[test]
fn a_key_that_does_not_decode_is_named_without_being_quoted() {
    for name in ["adyen", "discord", "sendgrid", "standard-webhooks"] {
        let invalid = builtin(name).check_key(&"marker_!".into()).unwrap_err();
        assert!(!format!("{invalid:?}").contains("marker"));
    }
    assert!(builtin("adyen").check_key(&"00FF\r\n".into()).is_ok());
    let pem = "-----BEGIN PUBLIC KEY-----\r\nMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAELNI2G7MMptaImnwQqUSiOEarCQ8y\r\n\
        9di8LaTXIbBegUBpithZGgWwBFXQ8d0jTORdElKnGgkalZJP0d0q4GW/nA==\r\n-----END PUBLIC KEY-----\r\n";
    assert!(builtin("sendgrid").check_key(&pem.into()).is_ok());
}

#[test]
fn repeated_headers_verify_however_they_are_joined() {
    for (name, scheme) in symmetric() {
        let request = sign_sample(&scheme, &[KEY], NOW);
        let (mut appended, mut tight, mut spaced) =
            (request.clone(), request.clone(), request.clone());
        for (header, value) in &request.headers {
            let text = value.to_str().unwrap();
            appended.headers.append(header, value.clone());
            tight = with_header(tight, header.as_str(), &format!("{text},{text}"));
            spaced = with_header(spaced, header.as_str(), &format!("{text}, {text}, {text}"));
        }
        for repeated in [appended, tight, spaced] {
            assert_eq!(event(&scheme, &repeated).id(), event(&scheme, &request).id(), "{name}");
        }
    }
}

#[test]
fn signatures_on_separate_header_lines_are_all_tried() {
    let scheme = builtin("standard-webhooks");
    let request = sign_sample(&scheme, &[OTHER_KEY, KEY], NOW);
    for joint in [",", ", "] {
        let joined = header(&request, "webhook-signature").replace(' ', joint);
        assert_eq!(
            refusal(&scheme, &with_header(request.clone(), "webhook-signature", &joined)),
            None
        );
    }
}

#[test]
fn two_timestamps_are_refused() {
    let scheme = builtin("myaza");
    let request = sign_sample(&scheme, &[KEY], NOW);
    let good = header(&request, MYAZA);
    for list in [format!("{good},t=1"), format!("t=1,{good}"), format!("t=1790000000, {good}")] {
        assert_eq!(
            refusal(&scheme, &with_header(request.clone(), MYAZA, &list)),
            Some(Refusal::Malformed)
        );
    }
}

#[test]
fn a_stale_group_gains_nothing_from_a_fresh_one() {
    let scheme = builtin("persona");
    let stale = sign_sample(&scheme, &[KEY], NOW - SignedDuration::from_hours(100));
    let list =
        format!("t=1790000000,v1={} {}", "00".repeat(32), header(&stale, "persona-signature"));
    assert_eq!(
        refusal(&scheme, &with_header(stale, "persona-signature", &list)),
        Some(Refusal::Timestamp)
    );
}

#[test]
fn a_header_may_carry_only_so_many_signatures() {
    let scheme = builtin("myaza");
    let request = sign_sample(&scheme, &[KEY], NOW);
    let padded = |extra| format!("{}{}", header(&request, MYAZA), ",v1=00".repeat(extra));
    let judge = |extra| refusal(&scheme, &with_header(request.clone(), MYAZA, &padded(extra)));
    assert_eq!(
        (judge(MAX_SIGNATURES - 1), judge(MAX_SIGNATURES)),
        (None, Some(Refusal::Malformed))
    );
}

#[test]
fn myaza_never_falls_back_to_its_legacy_signature() {
    let legacy = sign_sample(&builtin("myaza-legacy"), &[KEY], NOW);
    assert_eq!(refusal(&builtin("myaza"), &legacy), Some(Refusal::Missing));
}

#[test]
fn twilio_json_must_match_the_hash_in_the_signed_url() {
    let scheme = builtin("twilio");
    let request = sign(&scheme, "1", r#"{"amount":1}"#);
    assert!(request.query.starts_with("bodySHA256="));
    assert_eq!(refusal(&scheme, &request), None);
    assert_eq!(refusal(&scheme, &edited(&request, "1", "9")), Some(Refusal::Signature));
}

#[test]
fn twilio_forms_are_compared_as_bytes_and_bounded() {
    let scheme = builtin("twilio");
    let request = sign(&scheme, "1", "b=2&b=1&a=%FF");
    assert_eq!(refusal(&scheme, &edited(&request, "b=2&b=1", "b=1&b=2&b=1")), None);
    assert_eq!(refusal(&scheme, &edited(&request, "%FF", "%FE")), Some(Refusal::Signature));
    let flood = Signed { body: "a&".repeat(MAX_FORM_FIELDS + 1).into(), ..request };
    assert_eq!(refusal(&scheme, &flood), Some(Refusal::Malformed));
}

#[test]
fn basic_credentials_are_checked_whole() {
    let scheme = described("algorithm = 'basic'\nunsigned_body = true").unwrap();
    let judge = |value, key| {
        judge_with(
            &scheme,
            &with_header(unsigned(Method::POST, "", "{}"), "authorization", value),
            &[key],
        )
        .err()
    };
    assert_eq!(judge("basic dXNlcjpwYXNz", "user:pass"), None);
    assert_eq!(judge("Basic dXNlcjpwYXNz", "user:pas"), Some(Refusal::Signature));
    assert_eq!(judge("Basic Og==", ":"), Some(Refusal::UnusableKey));
}

#[test]
fn only_the_sender_can_sign_for_a_public_key() {
    let event = Outgoing { id: "1", event_type: "", body: &"{}".into(), url: None };
    assert_eq!(
        builtin("discord").sign(&event, &secrets(&[KEY]), NOW).unwrap_err().field,
        "algorithm"
    );
}

#[test]
fn debug_output_shows_no_body_signature_or_key() {
    let scheme = builtin("gitlab-token");
    let request = sign(&scheme, "1", r#"{"secret":"marker"}"#);
    let keys = Keys { signing: &secrets(&[KEY]), ..Keys::default() };
    let text = format!(
        "{scheme:?} {request:?} {:?} {keys:?} {:?}",
        request.request(None),
        event(&scheme, &request)
    );
    assert!(!text.contains("marker") && !text.contains(KEY), "{text}");
}
