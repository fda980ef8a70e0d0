//! Multipart forms, JSON inside a form, JSON Lines and encrypted content.

use http::Method;
use pokea_verify::{Cause, Id, Keys, Refusal, Scheme, Signed, Verdict, Verified, diagnose};
use serde_json::{Value, json};

use crate::support::*;

fn text(event: &Verified) -> &str {
    str::from_utf8(event.body()).unwrap()
}

#[test]
fn incoming_mail_is_kept_whole_but_for_its_signature() {
    let mail = mailgun_mail("b", "tok1", "--not a boundary\r\n\r\nhello");
    let event = event(&builtin("mailgun"), &mail);
    let (before, rest) =
        str::from_utf8(&mail.body).unwrap().split_once("name=signature\r\n\r\n").unwrap();
    assert_eq!(text(&event), format!("{before}name=signature\r\n\r\n{}", &rest[64..]));
    assert_eq!(
        (event.event_type(), event.content_type()),
        ("inbound", Some(header(&mail, "content-type")))
    );
}

#[test]
fn incoming_mail_is_the_same_under_a_new_boundary_and_signature_but_not_with_another_attachment() {
    let judge = |boundary, token, attachment| {
        let event = event(&builtin("mailgun"), &mailgun_mail(boundary, token, attachment));
        (event.content_hash(), event.single_use().unwrap())
    };
    let (first, retry, forged) =
        (judge("a", "tok1", "hello"), judge("b", "tok2", "hello"), judge("a", "tok1", "virus"));
    assert!(first.0 == retry.0 && first.1 != retry.1);
    assert!(first.0 != forged.0 && first.1 == forged.1);
}

#[test]
fn incoming_mail_without_an_attachment_is_a_plain_form() {
    let mail = mailgun_mail("b", "tok1", "");
    let (_, rest) =
        str::from_utf8(&mail.body).unwrap().split_once("name=signature\r\n\r\n").unwrap();
    let form = format!("recipient=a%40example.com&timestamp={}&token=tok1", NOW.as_second());
    let request = unsigned(Method::POST, "", &format!("{form}&signature={}", &rest[..64]));
    let event = event(&builtin("mailgun"), &request);
    assert_eq!((text(&event), event.event_type()), (&*form, "inbound"));
}

#[test]
fn a_form_that_parsers_could_divide_otherwise_is_refused() {
    let (scheme, mail) = (builtin("mailgun"), mailgun_mail("b", "tok1", "hello"));
    let other_types = [
        "multipart/form-data; boundary=c",
        "multipart/form-data; boundary=b; boundary=c",
        "text/plain",
    ];
    let retyped = other_types.map(|other| with_header(mail.clone(), "content-type", other));
    for request in retyped.into_iter().chain([edited(&mail, "attachment-1", "token")]) {
        assert_eq!(refusal(&scheme, &request), Some(Refusal::Malformed));
    }
}

#[test]
fn a_multipart_form_that_is_cut_short_anywhere_is_judged_without_a_panic() {
    let (scheme, mail) = (builtin("mailgun"), mailgun_mail("b", "tok1", "hello"));
    let is_accepted =
        |end| refusal(&scheme, &Signed { body: mail.body.slice(..end), ..mail.clone() }).is_none();
    let accepted: Vec<_> = (0..=mail.body.len()).filter(|&end| is_accepted(end)).collect();
    let signature = str::from_utf8(&mail.body).unwrap().find("name=signature").unwrap();
    assert!(accepted[0] > signature + 64 && accepted.ends_with(&[mail.body.len()]));
}

#[test]
fn a_signature_in_the_json_of_a_form_is_not_stored() {
    let scheme = builtin("dropbox-sign");
    let mut request = sign_sample(&scheme, &[KEY], NOW);
    let stored = event(&scheme, &request);
    assert!(text(&stored).starts_with("--") && text(&stored).contains(r#""event_hash":"""#));
    assert_eq!(stored.single_use(), None);
    request.body = stored.body().clone();
    assert_eq!(refusal(&scheme, &request), Some(Refusal::Missing));
}

#[test]
fn values_may_be_a_list_lines_or_one_event() {
    let scheme = builtin("auth0-log-stream");
    let ids = |body: &str| {
        let whole = event(&scheme, &sign(&scheme, "", body));
        let events = scheme.split(whole.body()).map_or(vec![whole], |batch| batch.items);
        events.iter().map(|event| event.id().clone()).collect::<Vec<_>>()
    };
    let (a, b) = (r#"{"log_id":"a"}"#, r#"{"log_id":"b"}"#);
    let both = ["a", "b"].map(|id| Id::Given(id.into()));
    assert_eq!(ids(&format!("[{a},{b}]")), both);
    assert_eq!(ids(&format!("\u{feff}{a}\r\n\r\n{b}\r\n")), both);
    assert_eq!(ids(&format!("{a}\n")), both[..1]);
    assert!(!event(&scheme, &sign(&scheme, "", a)).is_batch());
    // Splitting would lose the broken line, so the body is delivered whole.
    assert_eq!(ids(&format!("{a}\n{b}\n{{\"log_id\":")), [Id::Content]);
}

fn encrypting() -> Scheme {
    let scheme = "signature = 'header:S'\nid = '/resource/plaintext/order'
        [encrypted]\nciphertext = '/resource/ciphertext'\nnonce = '/resource/nonce'
        associated_data = '/resource/associated_data'";
    described(scheme).unwrap()
}

fn decrypt(body: &[u8], keys: &[&str]) -> Result<Verified, Refusal> {
    let keys = Keys { signing: &secrets(&[KEY]), decryption: &secrets(keys), ..Keys::default() };
    match encrypting().verify(&sign(&encrypting(), "", body).request(None), keys, NOW)? {
        Verdict::Event(event) => Ok(event),
        Verdict::Handshake(_) => panic!("a handshake"),
    }
}

#[test]
fn encrypted_content_is_stored_beside_its_ciphertext_and_proves_the_recipient() {
    let encrypt = |key: &str| {
        let resource =
            json!({ "ciphertext": { "order": "7" }, "nonce": "", "associated_data": "pay" });
        encrypting()
            .encrypt(&json!({ "resource": resource }).to_string().into(), &key.into())
            .unwrap()
    };
    let body = encrypt(KEY);
    let event = decrypt(&body, &[OTHER_KEY, KEY]).unwrap();
    let mut expected: Value = serde_json::from_slice(&body).unwrap();
    expected["resource"]["plaintext"] = json!({ "order": "7" });
    assert_eq!(serde_json::from_slice::<Value>(event.body()).unwrap(), expected);
    assert_eq!(event.id(), &Id::Given("7".into()));
    assert_eq!(
        event.content_hash(),
        decrypt(&encrypt(OTHER_KEY), &[OTHER_KEY]).unwrap().content_hash()
    );

    let relabelled = str::from_utf8(&body).unwrap().replace(r#""pay""#, r#""refund""#);
    assert_eq!(decrypt(relabelled.as_bytes(), &[KEY]).unwrap_err(), Refusal::Signature);
    assert_eq!(decrypt(&body, &[OTHER_KEY]).unwrap_err(), Refusal::Signature);
    let keys = Keys { signing: &secrets(&[KEY]), ..Keys::default() };
    let findings =
        diagnose(&encrypting(), &sign(&encrypting(), "", &body).request(None), keys, NOW).findings;
    assert_eq!(findings[0].cause, Cause::Decryption);
    assert_eq!(decrypt(&body, &["too short"]).unwrap_err(), Refusal::UnusableKey);
    assert_eq!(decrypt(br#"{"resource":{"plaintext":{}}}"#, &[KEY]).unwrap_err(), Refusal::Missing);
}
