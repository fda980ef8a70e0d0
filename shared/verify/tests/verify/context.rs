//! What is kept and forwarded of a request besides its body.

use http::{HeaderName, Method};
use pokea_verify::{Id, Outgoing, Refusal, Scheme};

use crate::support::*;

fn name(text: &str) -> HeaderName {
    text.parse().unwrap()
}

#[test]
fn the_headers_that_applications_read_are_forwarded() {
    let cases = [
        ("shopify", "X-Shopify-Shop-Domain X-Shopify-API-Version X-Shopify-Topic Shopify-Event-Id"),
        ("github", "X-GitHub-Delivery X-GitHub-Event X-GitHub-Hook-ID"),
        ("twilio", "I-Twilio-Idempotency-Token"),
        ("svix", "svix-id webhook-id"),
    ];
    for (scheme, headers) in cases {
        let scheme = builtin(scheme);
        assert!(headers.split(' ').all(|header| scheme.forwards(&name(header))), "{headers}");
        assert!(!scheme.forwards(&name("x-user-id")));
    }
}

#[test]
fn no_pattern_forwards_a_credential() {
    let cases = [
        ("github", "X-Hub-Signature X-Hub-Signature-256"),
        ("myaza", "X-Myaza-Signature X-Myaza-Signature-V2"),
        ("myaza-legacy", "X-Myaza-Signature X-Myaza-Signature-V2"),
        ("hubspot", "X-HubSpot-Signature X-HubSpot-Signature-v3 X-HubSpot-Request-Timestamp"),
        ("slack", "X-Slack-Signature X-Slack-Request-Timestamp"),
        ("gitlab-token", "X-Gitlab-Token"),
        ("shopify", "X-Shopify-Hmac-Sha256 Shopify-Hmac-Sha256"),
        ("sumsub", "X-Payload-Digest X-Payload-Digest-Alg"),
    ];
    for (base, headers) in cases {
        let scheme = described(&format!("extends = '{base}'\nheaders = ['X-*', 'S*']")).unwrap();
        assert!(scheme.forwards(&name("x-other")) && !scheme.is_credential(&name("x-other")));
        for header in headers.split(' ').map(name) {
            assert!(scheme.is_credential(&header) && !scheme.forwards(&header), "{header}");
        }
    }
}

#[test]
fn the_query_is_kept_as_it_came_less_what_proves_the_request() {
    let kept = |scheme: &Scheme, query: &str| {
        let url = format!("{URL}?{query}");
        let outgoing = Outgoing { id: "1", event_type: "", body: &"{}".into(), url: Some(&url) };
        let request = scheme.sign(&outgoing, &secrets(&[KEY]), NOW).unwrap();
        assert_ne!(request.query, query);
        event(scheme, &request).query().to_owned()
    };
    assert_eq!(kept(&builtin("twilio"), "b=%7e&a=x+y"), "b=%7e&a=x+y");
    let own = "signature = 'query:sig'\nsigned = '{timestamp}{body}'\ntimestamp = 'query:t'";
    let own = described(&format!("{own}\ncredentials = ['query:old']")).unwrap();
    assert_eq!(kept(&own, "shop=1&%6Fld=secret"), "shop=1");

    let by_get = described("extends = 'twilio'\nmethods = ['GET']").unwrap();
    let event = event(&by_get, &sign(&by_get, "1", "Body=hello"));
    assert_eq!((event.method(), event.query()), (&Method::GET, ""));
}

#[test]
fn shopifys_events_come_with_other_headers() {
    let (scheme, request) = (builtin("shopify"), shopify_event());
    let event = event(&scheme, &request);
    assert_eq!((event.id(), event.event_type()), (&Id::Given("w1".into()), "Product.update"));
    assert_eq!(refusal(&scheme, &edited(&request, "{}", "[]")), Some(Refusal::Signature));
}

#[test]
fn svix_takes_either_family_of_headers_and_finds_each_products_type() {
    for signer in ["svix", "standard-webhooks"].map(builtin) {
        for field in ["type", "event_type", "eventType", "event"] {
            let request = sign(&signer, "msg_1", format!(r#"{{"{field}":"invoice.paid"}}"#));
            assert_eq!(event(&builtin("svix"), &request).event_type(), "invoice.paid");
        }
    }
}

#[test]
fn a_mailgun_subaccounts_event_verifies_by_either_key_and_keeps_neither_signature() {
    let scheme = builtin("mailgun");
    let parent: serde_json::Value =
        serde_json::from_slice(&sign_sample(&scheme, &[KEY], NOW).body).unwrap();
    let parent = format!(r#""parent-signature":{},"token""#, parent["signature"]["signature"]);
    let request = edited(&sign_sample(&scheme, &[OTHER_KEY], NOW), r#""token""#, &parent);
    assert!(judge_with(&scheme, &request, &[OTHER_KEY]).is_ok());
    let stored: serde_json::Value =
        serde_json::from_slice(event(&scheme, &request).body()).unwrap();
    assert_eq!(stored["signature"]["signature"], "");
    assert_eq!(stored["signature"]["parent-signature"], "");
}
