use std::time::Duration;

use http::Method;
use pokea_verify::{Description, Id, Refusal, Settings};

use crate::support::*;

#[test]
fn an_unlisted_sender_takes_a_few_lines() {
    let scheme = described(
        r#"
        signature = "header:Acme-Signature"
        algorithm = "hmac-sha1"
        encoding = "base64url"
        signed = "{method} {timestamp} {body}"
        timestamp = "header:Acme-Time"
        timestamp_unit = "rfc3339"
        id = "form:id"
        type = "form:kind"
        "#,
    );
    let request = with_header(
        unsigned(Method::POST, "", "id=7&kind=paid"),
        "acme-time",
        "2026-09-21T17:13:20+03:00",
    );
    let event = event(
        &scheme.unwrap(),
        &with_header(request, "acme-signature", "XC7U29WcsvlFGk05-at6A6LqbkA="),
    );
    assert_eq!((event.id(), event.event_type()), (&Id::Given("7".into()), "paid"));
}

#[test]
fn a_scheme_without_a_sample_gets_one_with_its_own_fields() {
    let shapes = [
        "signature = 'header:S'\nid = '/data/id'\ntype = '/data/kind'\ntimestamp = '/sent'",
        "extends = 'github'\nrequire = []\nid = '/id'\ntype = '/kind'",
        "signature = 'header:S'\nid = 'form:id'\ntype = 'form:kind'",
        "signature = 'query:s'\nid = 'header:Id'\ntype = 'header:Kind'",
        "signature = '/s'\nsigned = '{/id}{/sum}'\nunsigned_body = true\nitems = '/all'\nid = '/id'\ntype = '/kind'",
    ];
    for shape in shapes {
        let scheme = described(shape).unwrap();
        let whole = event(&scheme, &sign_sample(&scheme, &[KEY], NOW));
        let event = scheme.split(whole.body()).map_or(whole, |mut batch| batch.items.remove(0));
        assert_eq!(
            (event.id(), event.event_type()),
            (&Id::Given("evt_1".into()), "sample.created"),
            "{shape}"
        );
    }
}

#[test]
fn extends_replaces_only_the_keys_given() {
    let scheme = described("extends = 'svix'\nsignature = 'header:Acme-Signature'").unwrap();
    let request = sign_sample(&builtin("svix"), &[KEY], NOW);
    assert_eq!(refusal(&scheme, &request), Some(Refusal::Missing));
    let renamed =
        with_header(request.clone(), "acme-signature", header(&request, "svix-signature"));
    assert_eq!(refusal(&scheme, &renamed), None);
}

#[test]
fn an_empty_text_takes_away_what_was_inherited() {
    let scheme =
        described("extends = 'myaza'\nid = ''\ntype = ''\nwindow_header = ''\nrequire = []")
            .unwrap();
    let event = event(&scheme, &sign_sample(&scheme, &[KEY], NOW));
    assert_eq!((event.id(), event.event_type()), (&Id::Content, ""));
    assert_eq!(scheme.window_header(), None);
    assert_eq!(builtin("myaza").window_header().unwrap(), "x-myaza-replay-window");
}

#[test]
fn a_narrower_window_drops_the_inherited_age() {
    let window = described("extends = 'linear'\nwindow = '30s'").unwrap().window().unwrap();
    assert_eq!((window.behind.as_secs(), window.ahead.as_secs()), (30, 30));
}

#[test]
fn mistakes_are_refused_at_their_key() {
    assert_eq!(described("").unwrap_err().field, "signature");
    let mistakes = [
        ("extends", "extends = 'strpe'"),
        ("signed", "signed = '{url}'"),
        ("signed", "signed = '{body'"),
        ("signed", "signed = '{payload}'"),
        ("signed", "signed = '{timestamp}.{body}'"),
        ("signed", "signed = '{sorted_form}'"),
        ("signed", "algorithm = 'token'\nsigned = '{body}'"),
        ("algorithm", "algorithm = 'token'"),
        ("algorithm", "algorithm = []"),
        ("algorithm", "algorithm = ['ed25519', 'hmac-sha256']"),
        ("key_encoding", "algorithm = 'ed25519'\nkey_encoding = 'text'"),
        ("encoding", "encoding = 'text'"),
        ("separator", "separator = '+'"),
        ("methods", "methods = ['GET']"),
        ("timestamp", "timestamp = 'header:Time'"),
        ("timestamp", "timestamp = 'signature:t'\nsigned = '{timestamp}{body}'"),
        ("window", "window = '5m'"),
        ("id", "id = 'event_id'"),
        ("id", "id = 'header:S'"),
        ("id", "id = 'a{?/b}'"),
        ("id", "items = 'body'\nid = 'header:Id'"),
        ("scope", "items = 'body'\nscope = 'header:App'"),
        ("volatile", "id = '/data/id'\nvolatile = ['/data']"),
        ("order", "order = { key = 'id', version = '/at' }"),
        ("order", "order = { key = '/id', version = '/created ' }"),
        ("id", "id = '/id '"),
        ("type", "type = '{/kind }.{/action}'"),
        ("volatile", "volatile = ['/attempt ']"),
        ("scope", "id = '/id'\nscope = 'header:App'"),
        ("headers", "headers = ['*']"),
        ("headers", "headers = ['X-*-Id']"),
        ("credentials", "credentials = ['/token']"),
        ("alternatives", "alternatives = [{ signature = 'header:T', window = '1h' }]"),
        ("alternatives", "alternatives = [{ signature = 'header:T', signed = '{url}' }]"),
        ("signed", "signed = '{body}{?a{/a}{/b}}'"),
        ("signed", "signed = '{body}{/a | /b}'"),
        ("type", "type = '/a | rot13'"),
        ("type", "type = 'header:A | json'"),
        ("document", "document = '/payload'"),
        ("secret_in", "secret_in = 'header:A'"),
        ("callbacks", "secret_in = 'path'\ncallbacks = true"),
        ("encrypted", "items = 'body'\nencrypted = { ciphertext = '/c', nonce = '/n' }"),
        ("reply", "reply = { status = 404 }"),
        ("reply", "reply = { text = '{mac:/id}' }"),
        ("handshakes", "handshakes = [{ text = 'ok' }]"),
        ("handshakes", "handshakes = [{ when = '/a', unsigned = true, text = '{mac:/a}' }]"),
        ("handshakes", "handshakes = [{ when = '/a', text = '{mac:header:A}' }]"),
        ("handshakes", "handshakes = [{ when = 'header:A', text = '{mac:/a}' }]"),
        (
            "handshakes",
            "handshakes = [{ when = '/a', text = '{/a}', headers = { Content-Type = 'text/html' } }]",
        ),
    ];
    for (field, mistake) in mistakes {
        let invalid = described(&format!("signature = 'header:S'\n{mistake}")).expect_err(mistake);
        assert_eq!(invalid.field, field, "{mistake}: {invalid}");
    }
}

#[test]
fn an_account_cannot_be_pinned_in_the_unsigned_envelope_of_signed_items() {
    let pinned = "signature = '/s'\nsigned = '{/account}'\nunsigned_body = true\nid = '/account'
        settings.account = { help = 'The account' }
        expect = [{ at = '/account', equals = '{settings.account}' }]";
    described(pinned).unwrap();
    assert_eq!(described(&format!("{pinned}\nitems = '/all'")).unwrap_err().field, "expect");
}

#[test]
fn unknown_keys_and_values_are_refused_with_the_known_ones() {
    let error = |text| toml::from_str::<Description>(text).unwrap_err().to_string();
    assert!(error("prefx = 'a'").contains("`prefix`"));
    assert!(error("algorithm = 'sha256'").contains("`hmac-sha256`"));
}

#[test]
fn a_setting_that_would_do_nothing_or_is_needed_is_refused() {
    let field = |name, window, endpoint_id| {
        builtin(name).with(Settings { window, endpoint_id }).unwrap_err().field
    };
    assert_eq!(field("github", Some(Duration::from_secs(60)), None), "window");
    assert_eq!(field("stripe", Some(Duration::ZERO), None), "window");
    assert_eq!(field("stripe", None, Some("ep_1".into())), "endpoint_id");
    assert_eq!(field("standard-webhooks-v2a", None, None), "endpoint_id");
}

#[test]
fn a_scheme_names_the_methods_of_its_events_and_handshakes() {
    assert_eq!(builtin("slack").methods(), ["POST"]);
    assert_eq!(described("extends = 'meta'\nmethods = ['PUT']").unwrap().methods(), ["GET", "PUT"]);
}

#[test]
fn a_new_signature_drops_the_headers_that_went_with_the_inherited_one() {
    let scheme = described("extends = 'github'\nsignature = 'header:X-Hub-Signature'").unwrap();
    assert_eq!(refusal(&scheme, &sign_sample(&scheme, &[KEY], NOW)), None);
}
