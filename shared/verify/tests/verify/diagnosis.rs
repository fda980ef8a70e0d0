use jiff::SignedDuration;
use pokea_verify::{Cause, Finding, Keys, Scheme, Signed, diagnose};

use crate::support::*;

fn findings(scheme: &Scheme, request: &Signed, url: &str, key: &str) -> Vec<Finding> {
    let keys = Keys { signing: &secrets(&[key]), ..Keys::default() };
    let findings = diagnose(scheme, &request.request(Some(url)), keys, NOW).findings;
    assert!(!format!("{findings:?}").contains(KEY));
    findings
}

fn finding(name: &str, request: &Signed) -> Finding {
    let scheme = builtin(name);
    findings(&scheme, request, URL, &key_for(&scheme, KEY)).remove(0)
}

/// The cause found for a body that was signed as `sent` and captured as `captured`.
fn changed(sent: &str, captured: &str) -> Cause {
    finding(
        "stripe",
        &Signed { body: captured.to_owned().into(), ..sign(&builtin("stripe"), "", sent) },
    )
    .cause
}

fn signed_by(description: &str) -> Signed {
    sign_sample(&described(description).unwrap(), &[KEY], NOW)
}

#[test]
fn a_good_request_has_no_findings() {
    assert_eq!(findings(&builtin("stripe"), &signed_by("extends = 'stripe'"), URL, KEY), []);
}

#[test]
fn reserialised_json_is_found_in_either_direction() {
    let writings = [
        r#"{"z":[1,{}],"a":"é/🦀<"}"#,
        r#"{"z": [1, {}], "a": "\u00e9/\ud83e\udd80<"}"#,
        r#"{"z":[1,{}],"a":"\u00e9\/\ud83e\udd80<"}"#,
        r#"{"z":[1,{}],"a":"é/🦀\u003c"}"#,
        "{\n  \"z\": [\n    1,\n    {}\n  ],\n  \"a\": \"é/🦀<\"\n}\n",
    ];
    for sent in writings {
        for captured in writings.into_iter().filter(|captured| *captured != sent) {
            assert_eq!(changed(sent, captured), Cause::Reserialised, "{sent} as {captured}");
        }
    }
}

#[test]
fn a_newline_added_lost_or_converted_is_found() {
    for (sent, captured) in
        [("{}", "{}\n"), ("{}\r\n", "{}"), ("a\nb", "a\r\nb"), ("{}", "\u{feff}{}")]
    {
        assert_eq!(changed(sent, captured), Cause::Newline, "{captured:?}");
    }
}

#[test]
fn whitespace_around_either_copy_of_the_secret_is_found() {
    let (scheme, padded) = (builtin("stripe"), format!("{KEY}\n"));
    let ours = findings(&scheme, &sign_sample(&scheme, &[KEY], NOW), URL, &padded).remove(0);
    let theirs = finding("stripe", &sign_sample(&scheme, &[&padded], NOW));
    assert_eq!([ours.cause, theirs.cause], [Cause::KeyWhitespace; 2]);
    assert!(ours.problem.starts_with("your") && theirs.problem.starts_with("the sender's"));
}

#[test]
fn a_key_decoded_or_not_is_found() {
    assert_eq!(
        finding("alkax", &signed_by("extends = 'alkax'\nkey_encoding = 'hex'")).cause,
        Cause::KeyEncoding
    );
    assert_eq!(
        finding("svix", &signed_by("extends = 'svix'\nkey_encoding = 'text'")).cause,
        Cause::KeyEncoding
    );
}

#[test]
fn the_wrong_unit_of_time_is_found() {
    let millis = signed_by("extends = 'stripe'\ntimestamp_unit = 'milliseconds'");
    let seconds = signed_by("extends = 'workos'\ntimestamp_unit = 'seconds'");
    assert_eq!(
        [finding("stripe", &millis).cause, finding("workos", &seconds).cause],
        [Cause::TimeUnit; 2]
    );
}

#[test]
fn an_old_request_is_not_in_the_wrong_unit_if_the_scheme_takes_either() {
    let scheme =
        described("extends = 'stripe'\ntimestamp_unit = 'seconds-or-milliseconds'").unwrap();
    let old = sign_sample(&scheme, &[KEY], NOW - SignedDuration::from_secs(3700));
    assert!(findings(&scheme, &old, URL, KEY)[0].problem.contains("(3700 s) old"));
}

#[test]
fn clock_skew_is_measured() {
    let skewed = |seconds| {
        finding(
            "stripe",
            &sign_sample(&builtin("stripe"), &[KEY], NOW + SignedDuration::from_secs(seconds)),
        )
    };
    assert!(skewed(-3700).problem.contains("1h 1m 40s (3700 s) old"));
    assert!(skewed(301).problem.contains("(301 s) in the future"));
    assert!(skewed(301).help.contains("--now 1790000301"));
}

#[test]
fn another_senders_scheme_is_named() {
    let found = finding("myaza", &signed_by("extends = 'myaza-legacy'"));
    assert_eq!(
        (found.cause, found.help.as_str()),
        (Cause::OtherScheme, "set `scheme = \"myaza-legacy\"`")
    );
    let found = finding("myaza", &signed_by("extends = 'lemonsqueezy'"));
    assert!(
        found.problem.contains("clickup or") && found.help.ends_with("your sender's"),
        "{found}"
    );
    let found = findings(&builtin("myaza"), &signed_by("extends = 'stripe'"), URL, OTHER_KEY);
    assert_eq!(found[0].problem, "the header x-myaza-signature-v2 is missing");
    assert_eq!(found[1].problem, "the request carries the signature of stripe");
}

#[test]
fn the_url_that_was_signed_is_named() {
    let request =
        with_header(signed_by("extends = 'square'"), "x-forwarded-host", "hooks.example.com");
    let wrong = [
        "https://hooks.example.com/webhooks/test/",
        "https://hooks.example.com/webhooks/test/?shop=1",
        "http://hooks.example.com:8080/webhooks/test",
        "https://internal.example.com/prod/webhooks/test",
    ];
    for url in wrong {
        let found = findings(&builtin("square"), &request, url, KEY).remove(0);
        assert!(found.cause == Cause::OtherUrl && found.problem.ends_with(URL), "{url}: {found}");
    }
}

#[test]
fn another_way_of_writing_the_signature_is_found() {
    for change in [
        "encoding = 'base64'",
        "algorithm = 'hmac-sha512'",
        "prefix = ''",
        "signed = 'body'\ntimestamp = ''",
    ] {
        let found = finding("alkax", &signed_by(&format!("extends = 'alkax'\n{change}")));
        assert_eq!(found.cause, Cause::SignatureFormat, "{change}");
    }
}

#[test]
fn nothing_is_blamed_without_proof() {
    assert_eq!(changed(r#"{"amount":1}"#, r#"{"amount":9}"#), Cause::Unknown);
    for (name, scheme) in symmetric() {
        assert_eq!(
            finding(name, &sign_sample(&scheme, &[OTHER_KEY], NOW)).cause,
            if scheme.url_secret().is_some() { Cause::UrlSecret } else { Cause::Unknown },
            "{name}"
        );
    }
}

#[test]
fn a_signed_request_is_told_what_else_it_lacks() {
    assert_eq!(
        finding("alkax", &sign(&builtin("alkax"), "a", r#"{"eventId":"b"}"#)).cause,
        Cause::IdMismatch
    );
    assert_eq!(
        finding("github", &sign(&builtin("github"), "", "{}")).problem,
        "the header x-github-delivery is missing"
    );
}
