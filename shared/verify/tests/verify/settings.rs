//! `settings.NAME`, and the signed values that must equal them.

use pokea_verify::{Check, Invalid, Keys, LocalKey, Outgoing, Refusal, Scheme};
use serde_json::json;

use crate::{support::*, vectors::case};

const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:mail";

fn with(scheme: &str, settings: &str) -> Result<Scheme, Invalid> {
    Scheme::builtin(scheme).unwrap().with_values(&toml::from_str(settings).unwrap())
}

/// The refusal of a body that the sender has really signed.
fn judge(scheme: &Scheme, body: impl ToString) -> Option<Refusal> {
    let (scheme, key, body) =
        (scheme.local().unwrap(), LocalKey::from_seed(&[1; 32]), body.to_string().into());
    let event = Outgoing { id: "1", event_type: "", body: &body, url: Some(URL) };
    let signed = key.sign(&scheme, &event, NOW).unwrap();
    scheme
        .verify(&signed.request(Some(URL)), Keys { signing: key.public(), ..Keys::default() }, NOW)
        .err()
}

#[test]
fn a_mistaken_setting_is_named_with_its_fix() {
    for (scheme, settings, words) in [
        ("paypal", "", "settings.webhook_id = "),
        ("paypal", "webhook_id = ''", "settings.webhook_id"),
        ("paypal", "webhookid = 'A'", "environment, webhook_id"),
        ("paypal", "webhook_id = ['A', 'B']", "source of its own"),
        ("paypal", "webhook_id = 'A'\nenvironment = 'live'", "production, sandbox"),
        ("wise", "subscription_id = []", "settings.subscription_id = "),
        ("apple-app-store", "bundle_id = 'a'", "settings.app_apple_id = "),
        ("stripe", "account = 'a'", "no settings"),
    ] {
        let invalid = with(scheme, settings).unwrap_err();
        assert!(
            invalid.field == "settings" && invalid.help.contains(words),
            "{settings}: {invalid:?}"
        );
    }
}

#[test]
fn a_scheme_that_has_not_been_given_its_settings_accepts_nothing() {
    for name in ["google-pubsub", "paypal", "wise", "monday"] {
        let (_, case) = case(name, "plain");
        let bare = Scheme::builtin(name).unwrap();
        assert_eq!(
            case.verify(&bare, &case.request().request(None)).err(),
            Some(Refusal::Unconfigured),
            "{name}"
        );
    }
}

#[test]
fn any_account_in_a_list_is_accepted() {
    let scheme = with("wise", "subscription_id = [' a ', 7]").unwrap();
    for (id, accepted) in [
        (json!("a"), true),
        (json!("7"), true),
        (json!("b"), false),
        (json!(["a"]), false),
        (json!(null), false),
    ] {
        let expected = (!accepted).then_some(Check::Recipient.into());
        assert_eq!(judge(&scheme, json!({ "subscription_id": id })), expected, "{id}");
    }
}

#[test]
fn a_senders_test_is_answered_before_the_account_is_known() {
    let (wise, circle) = (builtin("wise"), builtin("circle"));
    assert_eq!(
        judge(&wise, json!({ "subscription_id": "00000000-0000-0000-0000-000000000000" })),
        None
    );
    assert_eq!(
        judge(&circle, json!({ "subscriptionId": "new", "notificationType": "webhooks.test" })),
        None
    );
    assert!(judge(&circle, json!({ "subscriptionId": "new", "notificationType": "a" })).is_some());
}

#[test]
fn an_sns_message_for_another_topic_cannot_be_cut_up_to_name_ours() {
    let (scheme, key) = (
        with("amazon-sns", &format!("topic_arn = '{TOPIC}'")).unwrap(),
        LocalKey::from_seed(&[1; 32]),
    );
    let message = |text: &str, topic: &str, kind: &str| json!({ "Message": text, "MessageId": "1", "Timestamp": "t", "TopicArn": topic, "Type": kind, "SignatureVersion": "2", "Signature": "" });
    let tail =
        |topic| format!("\nMessageId\n1\nTimestamp\nt\nTopicArn\n{topic}\nType\nNotification");
    let theirs = message(&format!("a{}", tail(TOPIC)), "theirs", "Notification").to_string().into();
    let event = Outgoing { id: "1", event_type: "", body: &theirs, url: None };
    let scheme = scheme.local().unwrap();
    let mut signed = key.sign(&scheme, &event, NOW).unwrap();
    let mut forged = message("a", TOPIC, &format!("Notification{}", tail("theirs")));
    forged["Signature"] =
        serde_json::from_slice::<serde_json::Value>(&signed.body).unwrap()["Signature"].take();
    signed.body = forged.to_string().into();
    let keys = Keys { signing: key.public(), ..Keys::default() };
    assert_eq!(
        scheme.verify(&signed.request(None), keys, NOW).err(),
        Some(Check::Recipient.into())
    );
}

#[test]
fn apple_events_are_held_to_the_app_and_the_environment_wherever_they_name_them() {
    let production = with("apple-app-store", "bundle_id = 'b'\napp_apple_id = 1").unwrap();
    let sandbox = with("apple-app-store", "bundle_id = 'b'\nenvironment = 'sandbox'").unwrap();
    let external = |id| json!({ "externalPurchaseToken": { "bundleId": "b", "appAppleId": 1, "externalPurchaseId": id } });
    for (payload, expected) in [
        (
            json!({ "summary": { "bundleId": "b", "appAppleId": 1, "environment": "Production" } }),
            [true, false],
        ),
        (json!({ "appData": { "bundleId": "b", "environment": "Sandbox" } }), [false, true]),
        (
            json!({ "data": { "bundleId": "b", "appAppleId": 2, "environment": "Production" } }),
            [false, false],
        ),
        (json!({ "data": { "bundleId": "b", "appAppleId": 1 } }), [false, false]),
        (external("b2158121"), [true, false]),
        (external("SANDBOX_b2158121"), [false, true]),
        (json!({}), [false, false]),
    ] {
        assert_eq!(
            [&production, &sandbox].map(|scheme| judge(scheme, &payload).is_none()),
            expected,
            "{payload}"
        );
    }
}

#[test]
fn a_description_must_declare_its_settings_and_compare_only_signed_values() {
    for (text, words) in [
        ("signed = '{settings.a}{body}'", "does not declare"),
        ("signed = '{settings.a}{body}'\nsettings.a.list = true", "exactly one"),
        ("settings.a = {}\nexpect = [{ at = 'header:A', equals = '{settings.a}' }]", "not signed"),
        ("expect = [{ at = 'claim:/aud' }]", "in a token"),
        ("expect = [{ at = '/a', matches = 'a)|(b' }]", "regular expression"),
    ] {
        let problem = described(&format!("signature = 'header:S'\n{text}")).unwrap_err().problem;
        assert!(problem.contains(words), "{text}: {problem}");
    }
}
