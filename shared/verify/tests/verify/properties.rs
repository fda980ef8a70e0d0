use std::sync::LazyLock;

use bytes::Bytes;
use http::HeaderValue;
use pokea_verify::{Id, Scheme, Signed};
use proptest::{collection, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::*;

static SCHEMES: LazyLock<Vec<Scheme>> =
    LazyLock::new(|| symmetric().map(|(_, scheme)| scheme).collect());

fn scheme() -> impl Strategy<Value = &'static Scheme> {
    any::<Index>().prop_map(|index| index.get(&SCHEMES))
}

/// Those that sign the body's very bytes, and keep nothing of their own in it.
fn byte_signing_scheme() -> impl Strategy<Value = &'static Scheme> {
    scheme().prop_filter("signs bytes", |scheme| {
        scheme.signs_body() && !needs_fields(scheme) && !scheme.accepts(&http::Method::GET)
    })
}

fn value() -> impl Strategy<Value = Value> {
    let text = r#"[a"\\{}\[\],: é🦀\x00\n]{0,6}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::btree_map("a|b|0|a/b|\"", inner, 0..4).prop_map(|members| json!(members)),
        ]
    })
}

/// Bytes that come close enough to JSON or a form to reach the scanner's corners.
fn broken_json() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"",
        "\\",
        " ",
        "1",
        "\"id\"",
        "\"type\"",
        "\"event\"",
        "&",
        "=",
        "%",
    ];
    let piece = prop_oneof![
        9 => prop::sample::select(pieces.to_vec()).prop_map(|piece| piece.as_bytes().to_vec()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(512) })]

    #[test]
    fn pointers_find_what_a_parser_finds(
        document in value(),
        pretty: bool,
        pointers in collection::vec("(/(a|b|0|1|a~1b)){1,3}", 1..4),
    ) {
        let scheme = described(&format!("signature = 'header:S'\ntype = {pointers:?}")).unwrap();
        let body = if pretty { format!("{document:#}") } else { document.to_string() };
        let expected = pointers.iter().find_map(|pointer| match document.pointer(pointer)? {
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        });
        prop_assert_eq!(scheme.type_in(body.as_bytes()), expected);
    }

    #[test]
    fn an_id_is_found_among_any_neighbours(before in value(), id in ".+", after in value()) {
        let scheme = builtin("stripe");
        let request = sign(&scheme, "", json!({ "a": before, "id": id, "z": after }).to_string());
        prop_assert_eq!(event(&scheme, &request).id().clone(), Id::Given(id));
    }

    #[test]
    fn splitting_loses_no_item(items in collection::vec(value(), 1..6)) {
        let batch = builtin("sendgrid").split(&format!("{:#}", json!(items)).into()).unwrap();
        let parsed: Vec<Value> = batch.items.iter().map(|item| serde_json::from_slice(item.body()).unwrap()).collect();
        prop_assert_eq!(parsed, items);
    }

    #[test]
    fn splitting_lines_loses_none(items in collection::vec(value(), 2..6), end in "|\n|\r\n") {
        let lines: Vec<_> = items.iter().map(Value::to_string).collect();
        prop_assume!(!items[0].is_array());
        let batch = builtin("auth0-log-stream").split(&(lines.join("\n") + &end).into()).unwrap();
        prop_assert_eq!(batch.items.iter().map(|item| item.body()).collect::<Vec<_>>(), Vec::from_iter(&lines));
    }

    #[test]
    fn an_attachment_keeps_every_byte(attachment in r"(\r|\n|-|;|\x22|name=signature|a){0,20}") {
        let event = event(&builtin("mailgun"), &mailgun_mail("b", "tok1", &attachment));
        let end = format!("\r\n\r\n{attachment}\r\n--b--\r\n");
        prop_assert!(event.body().ends_with(end.as_bytes()));
    }

    #[test]
    fn signed_broken_json_is_kept_unchanged(scheme in byte_signing_scheme(), body in broken_json()) {
        // Linear's time is in the body, so valid JSON without one is rightly refused.
        prop_assume!(serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_err());
        let event = event(scheme, &sign(scheme, "1", &body));
        prop_assert!(event.body() == &body && scheme.split(event.body()).is_none());
    }

    #[test]
    fn one_changed_bit_is_refused(scheme in byte_signing_scheme(), at: Index, bit in 0..8_u8) {
        let request = sign_sample(scheme, &[KEY], NOW);
        let mut body = request.body.to_vec();
        *at.get_mut(&mut body) ^= 1_u8 << bit;
        let changed = Signed { body: body.into(), ..request };
        prop_assert!(refusal(scheme, &changed).is_some());
    }

    #[test]
    fn nothing_verifies_without_the_key(
        scheme in scheme(),
        at: Index,
        text in "(t=|ts=|v1=|v1,|h1=|sha256=|[,; =]|[0-9]{1,22}|[a-f0-9]{64}|é){0,8}",
        body in prop::option::of(broken_json()),
    ) {
        let mut request = sign_sample(scheme, &[OTHER_KEY], NOW);
        let replaced = at.index(request.headers.len() + 1);
        if let Some(value) = request.headers.values_mut().nth(replaced) {
            *value = HeaderValue::from_bytes(text.as_bytes()).unwrap();
        }
        request.body = body.map_or(request.body, Bytes::from);
        prop_assert_eq!(refusal(scheme, &request).map(|refusal| refusal.status()), Some(401));
    }

    #[test]
    fn no_description_verifies_without_the_key(
        signed in r"(\{(body|timestamp|url|/a|/a/b|form:a|header:A|)\}|[.{}é]){0,4}",
        signature in "header:S|/s|/a/s|form:s|query:s|/|x",
        timestamp in "|signature:t=|header:T|/t|form:t",
        items in "|body|/a",
        body in broken_json(),
    ) {
        let text = format!("unsigned_body = true\nsigned = '{signed}'\nsignature = '{signature}'\ntimestamp = '{timestamp}'\nitems = '{items}'");
        if let Ok(scheme) = described(&text) {
            let sample = scheme.sample("evt_1", None, NOW);
            let mut request = scheme.sign(&sample.outgoing(Some(URL)), &secrets(&[OTHER_KEY]), NOW)
                .unwrap_or_else(|_| unsigned(http::Method::POST, "", ""));
            prop_assert!(refusal(&scheme, &request).is_some());
            request.body = body.into();
            prop_assert!(refusal(&scheme, &request).is_some());
        }
    }
}
