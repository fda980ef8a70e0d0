use http::Method;
use pokea_verify::{Id, Outgoing, Refusal, Scheme, Variants};
use sha2::{Digest, Sha256};

use crate::support::*;

fn given(id: &str) -> Id {
    Id::Given(id.into())
}

#[test]
fn a_signed_body_is_kept_whatever_it_holds() {
    let deep = "[".repeat(100_000);
    let bodies: [&[u8]; 7] =
        [b"", b"not json", b"\xff\xfe\x00", b"{\"id\":", b"\"\\", b"\xef\xbb\xbf", deep.as_bytes()];
    for (name, scheme) in symmetric().filter(|(_, scheme)| !needs_fields(scheme)) {
        for body in bodies {
            assert_eq!(event(&scheme, &sign(&scheme, "evt_1", body)).body(), body, "{name}");
        }
    }
}

#[test]
fn an_id_is_found_behind_a_bom_deep_nesting_and_invalid_utf8() {
    let scheme = builtin("stripe");
    let deep = format!(r#"{{"data":{}{},"id":"evt_1"}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let bodies: [&[u8]; 5] = [
        b"\xef\xbb\xbf\r\n{\"id\":\"evt_1\"}",
        deep.as_bytes(),
        b"{\"name\":\"\xff\\\"}\",\"id\":\"evt_1\"}",
        br#"{"data":{"id":"inner"},"\u0069d":"evt\u005f1"}"#,
        br#"{"id":"evt_1","id":"second", nonsense"#,
    ];
    for body in bodies {
        assert_eq!(event(&scheme, &sign(&scheme, "", body)).id(), &given("evt_1"));
    }
}

#[test]
fn ids_keep_every_digit_and_byte() {
    let scheme = builtin("stripe");
    let id = |json: &[u8]| {
        event(&scheme, &sign(&scheme, "", [b"{\"id\":", json, b"}"].concat())).id().clone()
    };
    let huge = "x".repeat(1 << 20);
    assert_eq!(id(format!("{huge:?}").as_bytes()), given(&huge));
    assert_eq!(id(b"123456789012345678901234567890"), given("123456789012345678901234567890"));
    assert_ne!(id(b"\"\xfe\""), id(b"\"\xff\""));
    assert_ne!(id(br#""\ud800""#), id(br#""\ud801""#));
    for useless in [&b"null"[..], b"\"\"", b"{}", b"[1]"] {
        assert_eq!(id(useless), Id::Content);
    }
}

#[test]
fn only_volatile_fields_are_left_out_of_the_hash() {
    let scheme = builtin("stripe");
    let hash = |outer: u8, inner: u8| {
        let body = format!(
            r#"{{"id":"e","data":{{"pending_webhooks":{inner}}},"pending_webhooks":{outer}}}"#
        );
        event(&scheme, &sign(&scheme, "", body)).content_hash()
    };
    assert_eq!(hash(1, 1), hash(20, 1));
    assert_ne!(hash(1, 1), hash(1, 2));
}

#[test]
fn alkax_compares_raw_bytes_and_refuses_variants() {
    let scheme = builtin("alkax");
    let request = sign_sample(&scheme, &[KEY], NOW);
    assert_eq!(event(&scheme, &request).content_hash(), *Sha256::digest(&request.body));
    assert_eq!((scheme.variants(), scheme.callbacks()), (Variants::Refuse, true));
}

#[test]
fn ids_that_disagree_get_400_only_when_signed() {
    let scheme = builtin("alkax");
    let request = sign(&scheme, "other", r#"{"eventId":"evt_1"}"#);
    assert_eq!(refusal(&scheme, &request).map(Refusal::status), Some(400));
    assert_eq!(judge_with(&scheme, &request, &[OTHER_KEY]).unwrap_err().status(), 401);
}

#[test]
fn every_myaza_body_without_an_id_is_guarded_whatever_its_type_header() {
    for scheme in ["myaza", "myaza-legacy"].map(builtin) {
        let flat = event(&scheme, &sign(&scheme, "evt_1", r#"{"status":"approved"}"#));
        assert_eq!(
            (flat.id(), flat.event_type(), flat.guards_content()),
            (&given("evt_1"), "header.type", true)
        );
        let wrapped =
            event(&scheme, &sign(&scheme, "evt_1", r#"{"id":"evt_1","event":"signed.type"}"#));
        assert_eq!((wrapped.event_type(), wrapped.guards_content()), ("signed.type", false));
    }
}

#[test]
fn an_ordinary_event_is_guarded_only_where_a_retry_may_bring_a_new_id() {
    let guarded = symmetric()
        .filter(|(_, scheme)| event(scheme, &sign_sample(scheme, &[KEY], NOW)).guards_content());
    assert_eq!(
        guarded.map(|(name, _)| name).collect::<Vec<_>>(),
        ["cursor", "greenhouse", "linear"]
    );
}

#[test]
fn only_myaza_has_a_default_order() {
    let ordered =
        Scheme::builtins().filter(|(_, scheme)| scheme.order().is_some()).map(|(name, _)| name);
    assert_eq!(ordered.collect::<Vec<_>>(), ["myaza", "myaza-legacy"]);
}

#[test]
fn githubs_form_has_the_same_type_as_its_json() {
    let scheme = builtin("github");
    let kind = |body| {
        let request = with_header(sign(&scheme, "1", body), "x-github-event", "issues");
        let event = event(&scheme, &request);
        assert_eq!(event.body(), body);
        event.event_type().to_owned()
    };
    let bodies = [r#"{"action":"opened"}"#, "payload=%7B%22action%22%3A%22opened%22%7D", "{}"];
    assert_eq!(bodies.map(kind), ["issues.opened", "issues.opened", "issues"]);
}

#[test]
fn a_get_event_is_its_query_and_never_its_unsigned_body() {
    let scheme = described("extends = 'twilio'\nmethods = ['GET']").unwrap();
    let mut request = sign(&scheme, "1", "Body=hello");
    request.body = "Body=forged".into();
    let event = event(&scheme, &request);
    assert_eq!(request.method, Method::GET);
    assert_eq!(
        (&event.body()[..], event.content_type()),
        (&b"Body=hello"[..], Some("application/x-www-form-urlencoded"))
    );
}

#[test]
fn a_token_in_the_content_is_not_stored() {
    let cases = [
        ("signature = '/token'", r#"{"token":"","n":1}"#, r#"{"token":"","n":1}"#),
        (
            "signature = '/token'\nitems = 'body'",
            r#"[{"token":""},{"token":""}]"#,
            r#"[{"token":""},{"token":""}]"#,
        ),
        ("signature = 'form:token'", "n=1", "n=1"),
        ("signature = 'query:token'\nmethods = ['GET']", "n=1", "n=1"),
    ];
    for (place, body, stored) in cases {
        let scheme =
            described(&format!("algorithm = 'token'\nunsigned_body = true\n{place}")).unwrap();
        let request = sign(&scheme, "", body);
        assert!(
            request.query.contains(KEY) || str::from_utf8(&request.body).unwrap().contains(KEY)
        );
        assert_eq!(event(&scheme, &request).body(), stored);
    }
}

#[test]
fn a_stored_mailgun_event_cannot_vouch_for_another() {
    let scheme = builtin("mailgun");
    let mut request = sign_sample(&scheme, &[KEY], NOW);
    request.body = event(&scheme, &request).body().clone();
    assert_eq!(request.body, scheme.sample("evt_1", None, NOW).body);
    assert_eq!(refusal(&scheme, &request), Some(Refusal::Missing));
}

#[test]
fn a_header_can_be_made_to_agree_with_a_given_body() {
    let (scheme, body) =
        (builtin("alkax"), bytes::Bytes::from(r#"{"eventId":"evt_9","type":"return.received"}"#));
    let (id, event_type) = (scheme.id_in(&body).unwrap(), scheme.type_in(&body).unwrap());
    let request = scheme.sign(
        &Outgoing { id: &id, event_type: &event_type, body: &body, url: None },
        &secrets(&[KEY]),
        NOW,
    );
    assert_eq!(event(&scheme, &request.unwrap()).id(), &given("evt_9"));
}

#[test]
fn an_id_header_holds_any_text_but_control_characters() {
    for scheme in ["github", "standard-webhooks"].map(builtin) {
        assert_eq!(event(&scheme, &sign(&scheme, "évt_1", "{}")).id(), &given("évt_1"));
        let sample = scheme.sample("a\nb", None, NOW);
        assert!(scheme.sign(&sample.outgoing(None), &secrets(&[KEY]), NOW).is_err());
    }
}
