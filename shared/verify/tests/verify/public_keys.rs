//! The public-key algorithms, the forms of their keys, and where a published key may come from.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use pokea_verify::{
    Cause, Check, Fetched, Gathered, KeyProblem, Refusal, Scheme, Signed, WantedKey, diagnose_with,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{support::*, vectors::case};

fn fixtures() -> Value {
    serde_json::from_str(include_str!("../algorithms.json")).unwrap()
}

fn judge(algorithm: &str, key: &str, signature: &str, body: &str) -> Option<Refusal> {
    let scheme = described(&format!(
        "signature = 'header:S'\nencoding = 'base64'\nalgorithm = '{algorithm}'"
    ));
    judge_with(
        &scheme.unwrap(),
        &with_header(unsigned(Method::POST, "", body), "s", signature),
        &[key],
    )
    .err()
}

fn wanted(scheme: &Scheme, request: &Signed) -> Result<WantedKey, Refusal> {
    scheme.wanted_key(&request.request(Some(URL))).map(Option::unwrap)
}

#[test]
fn each_algorithm_takes_its_own_signatures_and_no_others() {
    let fixtures = fixtures();
    let body = fixtures["body"].as_str().unwrap();
    for entry in fixtures["keys"].as_array().unwrap() {
        let (key, all) = (entry["key"].as_str().unwrap(), entry["signatures"].as_object().unwrap());
        for (made_by, signatures) in all {
            for signature in signatures.as_array().unwrap().iter().map(|it| it.as_str().unwrap()) {
                for algorithm in all.keys() {
                    let refusal = (algorithm != made_by).then_some(Refusal::Signature);
                    assert_eq!(
                        judge(algorithm, key, signature, body),
                        refusal,
                        "{algorithm} {made_by}"
                    );
                }
                assert_eq!(judge(made_by, key, signature, "{}"), Some(Refusal::Signature));
                let zeros = STANDARD.encode(vec![0; STANDARD.decode(signature).unwrap().len()]);
                assert_eq!(judge(made_by, key, &zeros, body), Some(Refusal::Signature));
            }
        }
    }
}

#[test]
fn a_public_key_is_read_as_people_paste_it() {
    let fixtures = fixtures();
    let (rsa, body) = (&fixtures["keys"][0], fixtures["body"].as_str().unwrap());
    let (pem, signature) =
        (rsa["key"].as_str().unwrap(), rsa["signatures"]["rsa-sha256"][0].as_str().unwrap());
    let bare: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    for line_end in ["\n", "\r\n", "", " ", r"\n"] {
        assert_eq!(judge("rsa-sha256", &pem.replace('\n', line_end), signature, body), None);
    }
    assert_eq!(judge("rsa-sha256", &bare, signature, body), None);
    for other in
        [fixtures["keys"][1]["key"].as_str().unwrap(), &bare[..200], "-----BEGIN PUBLIC KEY-----"]
    {
        assert_eq!(judge("rsa-sha256", other, signature, body), Some(Refusal::UnusableKey));
    }
}

#[test]
fn a_url_that_a_request_names_must_be_the_pinned_one() {
    let (scheme, case) = case("paypal", "plain");
    let judge =
        |url: &str| wanted(&scheme, &with_header(case.request(), "paypal-cert-url", url)).err();
    let good = "https://api.paypal.com/v1/notifications/certs/CERT-1";
    assert_eq!((judge(good), judge(&good.replace("api.", "api-m."))), (None, None));
    for (from, to) in [
        ("https", "http"),
        ("api.", "api.sandbox."),
        ("api.", "user@api."),
        (".com", ".com.invalid"),
        (".com", ".com:443"),
        (".com", ".com."),
        ("/v1", "//v1"),
        ("CERT-1", ""),
        ("CERT-1", ".."),
        ("CERT-1", "CERT-1/"),
        ("CERT-1", "CERT-1?a"),
        ("CERT-1", "CERT-1#a"),
        ("CERT-1", "CERT%2D1"),
        ("CERT-1", "{id}"),
        ("CERT-1", &"a".repeat(101)),
    ] {
        assert_eq!(judge(&good.replace(from, to)), Some(Check::KeyUrl.into()), "{to}");
    }
}

#[test]
fn sns_is_asked_only_in_the_region_of_the_topic() {
    let (_, case) = case("amazon-sns", "plain");
    for (place, host) in [
        ("aws:sns:eu-west-1", "eu-west-1.amazonaws.com"),
        ("aws-cn:sns:cn-north-1", "cn-north-1.amazonaws.com.cn"),
    ] {
        let topic = format!("arn:{place}:000000000000:fake-topic");
        let scheme = builtin("amazon-sns")
            .with_values(&[("topic_arn".into(), topic.as_str().into())].into())
            .unwrap();
        let request = edited(&case.request(), "aws:sns:us-east-1", place);
        assert_eq!(wanted(&scheme, &request).err(), Some(Check::KeyUrl.into()));
        let request = edited(&request, "us-east-1.amazonaws.com", host);
        assert!(
            wanted(&scheme, &request)
                .unwrap()
                .url()
                .unwrap()
                .starts_with(&format!("https://sns.{host}/"))
        );
    }
}

#[test]
fn the_manuals_example_is_a_valid_scheme() {
    let page = include_str!("../../../../docs/public-keys.md");
    let (example, _) = page.split_once("[schemes.acme-id]").unwrap().1.split_once("```").unwrap();
    assert_eq!(described(example).unwrap().settings().count(), 1);
}

#[test]
fn no_pattern_lets_an_id_steer_a_fetch() {
    let scheme = "signature = 'header:S'\nalgorithm = 'ed25519'\n[public_key]\nyours_alone = true\nid_at = 'header:K'\nid_pattern = '.*'\n";
    let request = |id| with_header(with_header(unsigned(Method::POST, "", ""), "s", "00"), "k", id);
    let in_path = described(&format!("{scheme}url = 'https://keys.example.com/{{id}}'")).unwrap();
    for id in ["..", "a/b", "a?b", "a#b", "%2e", "a b"] {
        assert_eq!(wanted(&in_path, &request(id)).err(), Some(Check::KeyUrl.into()), "{id}");
    }
    let in_json =
        "url = 'https://keys.example.com/'\njson = { id = '{id}', secret = '{credential}' }";
    let wanted =
        wanted(&described(&format!("{scheme}{in_json}")).unwrap(), &request("{credential}\""))
            .unwrap();
    let fetch = wanted.key_request(Some(&"s3cret".into()), None).unwrap();
    assert_eq!(
        (fetch.method(), &fetch.body()[..]),
        (&Method::POST, &br#"{"id":"{credential}\"","secret":"s3cret"}"#[..])
    );
    assert_eq!(wanted.key_request(None, None).err(), Some(KeyProblem::NoCredential));
}

#[test]
fn a_fetched_certificate_needs_its_root_and_its_dates() {
    let (_, case) = case("paypal", "plain");
    let wanted = wanted(&builtin("paypal"), &case.request()).unwrap();
    let answer = case.fetched.values().next().unwrap().as_bytes();
    let read = |public_roots: &[Vec<u8>], now| {
        wanted.read(Gathered { answer, issuer: None, public_roots }, now)
    };
    let (roots, years) =
        ([der(case.roots.as_ref().unwrap())], SignedDuration::from_hours(24 * 366 * 10));
    let keys = read(&roots, NOW).unwrap();
    assert_eq!((wanted.select(&keys, NOW).len(), wanted.select(&keys, NOW + years).len()), (1, 0));
    assert_eq!(read(&[], NOW), Err(KeyProblem::Untrusted));
    assert_eq!(read(&roots, NOW + years), Err(KeyProblem::Dates));
    assert_eq!(read(&roots, Timestamp::UNIX_EPOCH), Err(KeyProblem::Dates));
}

#[test]
fn only_paypals_sandbox_takes_the_sandboxs_certificate() {
    let chain: Value = serde_json::from_str(include_str!("../fake-paypal-sandbox.json")).unwrap();
    let answer = chain["leaf"].as_str().unwrap().as_bytes();
    let public_roots = &[der(chain["root"].as_str().unwrap())];
    for (environment, host, problem) in
        [("production", "api", Some(KeyProblem::OtherName)), ("sandbox", "api.sandbox", None)]
    {
        let settings = [("webhook_id", "1"), ("environment", environment)];
        let settings = settings.map(|(name, value)| (name.into(), value.into())).into();
        let scheme = Scheme::builtin("paypal").unwrap().with_values(&settings).unwrap();
        let url = format!("https://{host}.paypal.com/v1/notifications/certs/CERT-1");
        let request = with_header(case("paypal", "plain").1.request(), "paypal-cert-url", &url);
        let gathered = Gathered { answer, issuer: None, public_roots };
        assert_eq!(wanted(&scheme, &request).unwrap().read(gathered, NOW).err(), problem);
    }
}

#[test]
fn an_account_id_that_json_may_escape_is_not_refused_before_the_fetch() {
    let (_, case) = case("circle", "plain");
    let settings = [("subscription_id".into(), "a/b".into())].into();
    let scheme = Scheme::builtin("circle").unwrap().with_values(&settings).unwrap();
    let request = Signed { body: r#"{"subscriptionId":"a\/b"}"#.into(), ..case.request() };
    assert!(wanted(&scheme, &request).is_ok());
}

fn der(pem: &str) -> Vec<u8> {
    STANDARD.decode(pem.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap()
}

#[test]
fn a_root_that_is_pinned_by_its_hash_must_have_signed_the_chain() {
    for (name, problem) in [
        ("plain", None),
        ("wrong_key_own_chain", Some(KeyProblem::Untrusted)),
        ("leaf_without_oid", Some(KeyProblem::Extension)),
    ] {
        let (scheme, case) = case("apple-app-store", name);
        let pinned =
            format!("sha256:{}", hex::encode(Sha256::digest(der(case.roots.as_ref().unwrap()))));
        let read = |scheme: &Scheme| {
            wanted(scheme, &case.request()).unwrap().read(Gathered::default(), NOW).err()
        };
        assert_eq!(read(&scheme.trusting(&pinned).unwrap()), problem, "{name}");
        let apples = Scheme::builtin("apple-app-store")
            .unwrap()
            .with_some_values(&Default::default())
            .unwrap();
        assert_eq!(read(&apples), Some(KeyProblem::Untrusted), "{name}");
    }
}

#[test]
fn refusals_of_tokens_and_published_keys_are_explained() {
    for (scheme, name, cause, words) in [
        ("google-pubsub", "wrong_audience", Cause::Recipient, "`settings.audience`"),
        ("google-pubsub", "hs256_with_public_key", Cause::SignatureFormat, "algorithm"),
        ("paypal", "foreign_cert_host", Cause::PublishedKey, "URL"),
        ("apple-app-store", "leaf_without_oid", Cause::PublishedKey, "extension"),
        ("netlify", "tampered_byte", Cause::BodyHash, "hash"),
        ("netlify", "wrong_issuer", Cause::Recipient, "claim:/iss"),
        ("monday", "expired", Cause::ClockSkew, "expired at 2026"),
        ("x-twitter", "crc_token_is_an_event", Cause::Challenge, "challenge"),
    ] {
        let (scheme, case) = case(scheme, name);
        let request = case.request();
        let found = diagnose_with(
            &scheme,
            &request.request(Some(&case.url)),
            case.keys(),
            case.fetched(),
            NOW,
        )
        .findings;
        assert!(found[0].cause == cause && found[0].problem.contains(words), "{name}: {found:?}");
    }
    let (scheme, case) = case("paypal", "plain");
    let nothing = Fetched { answers: &Default::default(), public_roots: &[] };
    let diagnosis =
        diagnose_with(&scheme, &case.request().request(None), case.keys(), nothing, NOW);
    assert_eq!(diagnosis.verdict.err(), Some(Refusal::KeyUnavailable));
    assert!(diagnosis.findings[0].problem.contains("https://api.paypal.com/v1/"));
}

#[test]
fn a_description_that_would_trust_strangers_is_refused() {
    let url = "url = 'https://keys.example.com/set'";
    for (algorithm, key, words) in [
        ("hmac-sha256", format!("{url}, yours_alone = true"), "no secret"),
        ("ed25519", url.into(), "every customer"),
        ("ed25519", "url = 'http://keys.example.com/set'".into(), "https"),
        ("ed25519", "url = 'https://{id}.example.com/'".into(), "fixed host"),
        ("ed25519", "url = 'https://a.example.com/{credential}'".into(), "fixed host"),
        ("ed25519", "url = 'https://a.example.com/{id}', id_at = 'header:K'".into(), "any id"),
        ("ed25519", "chain_at = 'jws:/x5c'".into(), "anyone can put"),
        ("ed25519", format!("{url}, certificate.roots = 'public'"), "anyone can get"),
    ] {
        let text =
            format!("signature = 'header:S'\nalgorithm = '{algorithm}'\npublic_key = {{ {key} }}");
        let problem = described(&text).unwrap_err().problem;
        assert!(problem.contains(words), "{key}: {problem}");
    }
}
