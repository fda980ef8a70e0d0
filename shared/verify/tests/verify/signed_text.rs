//! Signed text that is built from a request's fields, and filters.

use hmac::{Hmac, KeyInit, Mac};
use http::Method;
use pokea_verify::{MAX_FORM_FIELDS, Refusal, Signed};
use sha2::Sha256;

use crate::support::*;

/// Asserts that the scheme, whose signature is in the header `S`, signs exactly `text` for this body.
#[track_caller]
fn assert_signs(scheme: &str, body: &str, text: &str) {
    let scheme =
        described(&format!("signature = 'header:S'\nunsigned_body = true\n{scheme}")).unwrap();
    let mac = Hmac::<Sha256>::new_from_slice(KEY.as_bytes()).unwrap().chain_update(text);
    let signature = hex::encode(mac.finalize().into_bytes());
    let request = with_header(unsigned(Method::POST, "", body), "s", &signature);
    assert_eq!(refusal(&scheme, &request), None);
}

#[test]
fn an_optional_part_is_left_out_only_if_its_value_is_absent_or_null() {
    let scheme = "signed = '{?a={/a};}{?b={/b};}{?c={/c};}{?d={/d | lower};}'";
    assert_signs(scheme, r#"{"b":null,"c":"","d":"X"}"#, "c=;d=x;");
}

#[test]
fn pairs_are_written_as_described() {
    let form = "b=x+%7e&type=RSA2&a=&b=1";
    assert_signs("signed = '{pairs}'", form, "b=x ~&type=RSA2&a=&b=1");
    assert_signs("signed = '{pairs}'\npairs.urlencode = true", form, "b=x+%7E&type=RSA2&a=&b=1");
    let sorted = "signed = '{pairs}'\npairs = { sorted = true, except = ['type'], equals = ':', joiner = '' }";
    assert_signs(sorted, form, "a:b:x ~b:1");
}

#[test]
fn pairs_are_bounded() {
    let scheme = described("signature = 'header:S'\nsigned = '{pairs}'").unwrap();
    let flood = Signed { body: "a&".repeat(MAX_FORM_FIELDS + 1).into(), ..sign(&scheme, "", "a") };
    assert_eq!(refusal(&scheme, &flood), Some(Refusal::Malformed));
}

#[test]
fn a_request_that_lists_its_signed_headers_must_list_its_timestamp() {
    let untimed = "signature = 'header:S'\nsigned = '{pairs}{body}'\npairs.listed_in = 'Signed'";
    let timed = described(&format!("{untimed}\ntimestamp = 'header:T'")).unwrap();
    assert_eq!(refusal(&timed, &sign(&timed, "", "{}")), None);
    let request = sign(&described(untimed).unwrap(), "", "{}");
    let request = with_header(request, "t", &NOW.as_second().to_string());
    assert_eq!(refusal(&timed, &request), Some(Refusal::Missing));
}

#[test]
fn an_objects_json_is_signed_without_its_white_space_and_only_once() {
    assert_signs(
        "signed = '{/data | json}'",
        r#"{"data": { "a": [1, "x y"] }}"#,
        r#"{"a":[1,"x y"]}"#,
    );
    let scheme = builtin("korapay");
    let request = sign_sample(&scheme, &[KEY], NOW);
    assert_eq!(
        refusal(&scheme, &edited(&request, "}}", r#"},"data":{}}"#)),
        Some(Refusal::Malformed)
    );
    let relabelled = edited(&request, "charge.success", "refund.success");
    assert_eq!(
        event(&scheme, &relabelled).single_use().unwrap(),
        event(&scheme, &request).single_use().unwrap()
    );
}

#[test]
fn filters_reach_a_type_inside_a_wrapped_event() {
    let kind = |template: &str, body: &str| {
        described(&format!("signature = 'header:S'\ntype = '{template}'"))
            .unwrap()
            .type_in(body.as_bytes())
    };
    assert_eq!(kind("/m | /type", r#"{"m":"{\"type\":\"Bounce\"}"}"#).unwrap(), "Bounce");
    assert_eq!(kind("/m | base64 | /t | lower", r#"{"m":"eyJ0Ijoi\nQSJ9"}"#).unwrap(), "a");
    let xml =
        r#"{"m":"<?xml version='1.0'?><n><s><kind>inner</kind><e/></s><kind> outer </kind></n>"}"#;
    assert_eq!(kind("/m | xml:/n/kind", xml).unwrap(), "outer");
    assert_eq!(kind("/m | base64", r#"{"m":"!"}"#), None);
    assert_eq!(kind("/a|b", r#"{"a|b":"plain"}"#).unwrap(), "plain");
}

#[test]
fn a_midtrans_refund_has_the_signature_of_its_settlement_and_is_not_held_for_it() {
    let scheme = builtin("midtrans");
    let settlement = sign_sample(&scheme, &[KEY], NOW);
    assert_eq!(event(&scheme, &edited(&settlement, "settlement", "refund")).single_use(), None);
}
