use http::Method;
use jiff::SignedDuration;
use pokea_verify::{Keys, MAX_ECHO, Outgoing, Refusal, Verdict};

use crate::support::*;

#[test]
fn echoed_text_is_bounded_and_served_as_plain_text() {
    let scheme = builtin("dropbox");
    let ask = |text: &str| unsigned(Method::GET, &format!("challenge={text}"), "");
    let reply = handshake(&scheme, &ask("%3Cscript%3E"));
    assert_eq!(reply.body(), "<script>");
    assert_eq!(reply.headers()["content-type"], "text/plain; charset=utf-8");
    assert_eq!(reply.headers()["x-content-type-options"], "nosniff");
    assert_eq!(refusal(&scheme, &ask(&"x".repeat(MAX_ECHO))), None);
    assert_eq!(refusal(&scheme, &ask(&"x".repeat(MAX_ECHO + 1))), Some(Refusal::Missing));
}

#[test]
fn echoed_text_stays_one_json_string() {
    let scheme = builtin("slack");
    let request = sign(&scheme, "", r#"{"type":"url_verification","challenge":"a\",\"b\":\"c"}"#);
    assert_eq!(handshake(&scheme, &request).body(), r#"{"challenge":"a\",\"b\":\"c"}"#);
}

#[test]
fn zoom_gets_a_mac_only_for_a_signed_fresh_request() {
    let scheme = builtin("zoom");
    let body = r#"{"event":"endpoint.url_validation","payload":{"plainToken":"a"}}"#;
    let request = sign(&scheme, "", body);
    assert_eq!(handshake(&scheme, &request).status(), 200);
    assert_eq!(refusal(&scheme, &edited(&request, "\"a\"", "\"b\"")), Some(Refusal::Signature));
    assert_eq!(refusal(&scheme, &unsigned(Method::POST, "", body)), Some(Refusal::Missing));
    let event = Outgoing { id: "", event_type: "", body: &body.into(), url: None };
    let stale = scheme.sign(&event, &secrets(&[KEY]), NOW - SignedDuration::from_hours(2)).unwrap();
    assert_eq!(refusal(&scheme, &stale), Some(Refusal::Timestamp));
}

#[test]
fn standard_webhooks_answers_a_signed_challenge_with_a_derived_key() {
    let (scheme, key) =
        (builtin("standard-webhooks"), "whsec_ZmFrZS1zZWNyZXQtZm9yLXRlc3RzLTAwMDAwMDAwMDA=");
    let challenged = |request| with_header(request, "webhook-challenge", "fake-challenge-123");
    let verdict =
        judge_with(&scheme, &challenged(sign_sample(&scheme, &[key], NOW)), &[OTHER_KEY, key]);
    let Ok(Verdict::Handshake(reply)) = verdict else { panic!("{verdict:?}") };
    assert_eq!(
        reply.headers()["webhook-challenge-response"],
        "v1,zlccKX5WSurno5psyfhr+cRh8lUctsz+iWKuZ6uN0F0="
    );
    assert_eq!(
        refusal(&scheme, &challenged(unsigned(Method::POST, "", ""))),
        Some(Refusal::Missing)
    );
}

#[test]
fn twitchs_unsigned_message_type_decides_nothing() {
    let scheme = builtin("twitch");
    let relabelled =
        |body, kind| with_header(sign(&scheme, "1", body), "twitch-eventsub-message-type", kind);
    let notification = r#"{"subscription":{"type":"channel.ban"},"event":{}}"#;
    let revocation = r#"{"subscription":{"type":"channel.ban","status":"authorization_revoked"}}"#;
    assert_eq!(handshake(&scheme, &relabelled(r#"{"challenge":"a"}"#, "notification")).body(), "a");
    assert_eq!(
        event(&scheme, &relabelled(notification, "webhook_callback_verification")).event_type(),
        "channel.ban"
    );
    assert_eq!(
        event(&scheme, &relabelled(revocation, "notification")).event_type(),
        "revocation.channel.ban"
    );
}

#[test]
fn slacks_ssl_check_needs_no_signature_but_cannot_hide_in_an_event() {
    let scheme = builtin("slack");
    assert!(
        handshake(&scheme, &unsigned(Method::POST, "", "token=a&ssl_check=1")).body().is_empty()
    );
    let message = sign(&scheme, "", r#"{"event":{"type":"message","text":"&ssl_check=1&"}}"#);
    let mislabelled = with_header(message, "content-type", "application/x-www-form-urlencoded");
    assert_eq!(event(&scheme, &mislabelled).event_type(), "message");
}

#[test]
fn metas_handshake_needs_the_verify_token_and_never_the_signing_key() {
    let scheme = builtin("meta");
    let judge = |given: &str, tokens| {
        let request = unsigned(
            Method::GET,
            &format!("hub.mode=subscribe&hub.challenge=1&hub.verify_token={given}"),
            "",
        );
        scheme
            .verify(
                &request.request(None),
                Keys {
                    signing: &secrets(&[KEY]),
                    verify_token: &secrets(tokens),
                    ..Keys::default()
                },
                NOW,
            )
            .err()
    };
    assert_eq!(judge("token", &["old", "token"]), None);
    assert_eq!(judge(KEY, &["token"]), Some(Refusal::Signature));
    assert_eq!(judge(KEY, &[]), Some(Refusal::UnusableKey));
    assert_eq!(judge("", &[""]), Some(Refusal::Missing));
}

#[test]
fn a_method_for_handshakes_carries_no_events() {
    let scheme = builtin("meta");
    let mut request = sign_sample(&scheme, &[KEY], NOW);
    request.method = Method::GET;
    assert!(scheme.accepts(&Method::GET) && !builtin("stripe").accepts(&Method::GET));
    assert_eq!(refusal(&scheme, &request), Some(Refusal::Missing));
}

#[test]
fn twilio_is_answered_with_empty_twiml() {
    let scheme = builtin("twilio");
    let reply = event(&scheme, &sign_sample(&scheme, &[KEY], NOW)).reply();
    assert_eq!(reply.headers()["content-type"], "text/xml");
    assert_eq!(reply.body(), "<Response/>");
}
