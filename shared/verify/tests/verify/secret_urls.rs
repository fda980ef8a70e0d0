//! A secret in the URL, alone or besides a signature.

use pokea_verify::{Cause, Keys, Outgoing, Refusal, Scheme, Signed, UrlSecret, diagnose};

use crate::support::*;

#[test]
fn the_secret_goes_last_in_the_path_or_the_query() {
    let url = |name, endpoint| builtin(name).secret_url(endpoint, &KEY.into());
    assert_eq!(
        url("mollie-classic", "https://a.example/in/"),
        format!("https://a.example/in/{KEY}")
    );
    assert_eq!(
        url("mollie-classic", "https://a.example/in?x=1"),
        format!("https://a.example/in/{KEY}?x=1")
    );
    assert_eq!(
        url("azure-event-grid", "https://a.example/in?x=1"),
        format!("https://a.example/in?x=1&token={KEY}")
    );
    assert_eq!(url("stripe", URL), URL);
}

#[test]
fn a_secret_that_is_short_or_that_a_gateway_might_change_is_refused() {
    for secret in ["guessable", "0123456789abcdef/+="] {
        assert!(builtin("mpesa-daraja").check_key(&secret.into()).is_err());
        assert!(Scheme::check_url_secret(&secret.into()).is_err());
    }
}

#[test]
fn an_extra_secret_is_checked_apart_from_the_signature_and_is_not_kept() {
    for place in ["path", "query:token"] {
        let scheme = described(&format!("extends = 'square'\nsecret_in = '{place}'")).unwrap();
        assert_eq!(scheme.url_secret(), Some(UrlSecret::Extra));
        let url = scheme.secret_url(&format!("{URL}?shop=1"), &OTHER_KEY.into());
        let outgoing = Outgoing { id: "", event_type: "", body: &"{}".into(), url: Some(&url) };
        let mut signed = scheme.sign(&outgoing, &secrets(&[KEY]), NOW).unwrap();
        signed.secret_url = Some(url);
        let check = |keys| scheme.check_url(&signed.request(None), &secrets(keys)).err();
        assert_eq!(check(&[KEY, OTHER_KEY]), None);
        assert_eq!(
            (check(&[KEY]), check(&[])),
            (Some(Refusal::Signature), Some(Refusal::UnusableKey))
        );
        assert_eq!(event(&scheme, &signed).query(), "shop=1");

        let bare = sign(&scheme, "", "{}");
        assert_eq!(
            scheme.check_url(&bare.request(Some(URL)), &secrets(&[KEY])),
            Err(Refusal::Missing)
        );
    }
}

#[test]
fn a_secret_that_was_put_in_the_configured_url_does_not_replace_the_callers() {
    let scheme = builtin("mollie-classic");
    let mut request = sign(&scheme, "", "id=tr_1");
    let configured = request.secret_url.clone().unwrap();
    request.secret_url = Some(scheme.as_called(&configured, "/webhooks/test"));
    assert_eq!(refusal(&scheme, &request), Some(Refusal::Missing));
}

#[test]
fn a_wrong_or_absent_secret_is_diagnosed_without_being_quoted() {
    let scheme = builtin("mpesa-daraja");
    let wrong = sign_sample(&scheme, &[OTHER_KEY], NOW);
    let absent = Signed { secret_url: None, ..wrong.clone() };
    for (request, words) in [(wrong, "is not this source's"), (absent, "does not end in a secret")]
    {
        let keys = Keys { signing: &secrets(&[KEY]), ..Keys::default() };
        let findings = diagnose(&scheme, &request.request(Some(URL)), keys, NOW).findings;
        assert_eq!(findings[0].cause, Cause::UrlSecret);
        assert!(
            findings[0].problem.contains(words) && !format!("{findings:?}").contains(OTHER_KEY)
        );
    }
}

#[test]
fn a_header_that_repeats_the_secret_is_not_kept() {
    let scheme = builtin("mpesa-daraja");
    let request = with_header(sign_sample(&scheme, &[KEY], NOW), "user-agent", "daraja");
    let request = with_header(request, "x-proxied-path", &format!("/webhooks/test/{KEY}"));
    let kept = scheme.without_url_secret(&request.request(None)).into_owned();
    assert_eq!(kept.keys().collect::<Vec<_>>(), ["user-agent"]);
}
