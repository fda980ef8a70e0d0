use pokea_verify::{Keys, Refusal, Signed};

use crate::support::*;

/// Twilio's verdict on a request that was signed with one query and sent with another.
fn requeried(signed: &str, sent: &str) -> Option<Refusal> {
    let (scheme, url) = (builtin("twilio"), format!("{URL}?{signed}"));
    let sample = scheme.sample("evt_1", None, NOW);
    let request = scheme.sign(&sample.outgoing(Some(&url)), &secrets(&[KEY]), NOW).unwrap();
    refusal(&scheme, &Signed { query: sent.into(), ..request })
}

#[test]
fn a_signed_url_comes_only_from_the_configuration() {
    let scheme = builtin("square");
    let request = with_header(sign_sample(&scheme, &[KEY], NOW), "host", "hooks.example.com");
    let keys = Keys { signing: &secrets(&[KEY]), ..Keys::default() };
    assert_eq!(scheme.verify(&request.request(None), keys, NOW).unwrap_err().status(), 503);
}

#[test]
fn a_public_url_may_be_configured_with_its_query() {
    let url = format!("{URL}?shop=1");
    let keys = Keys { signing: &secrets(&[KEY]), ..Keys::default() };
    for scheme in ["hubspot", "square", "twilio"].map(builtin) {
        let sample = scheme.sample("evt_1", None, NOW);
        let mut request = scheme.sign(&sample.outgoing(Some(&url)), keys.signing, NOW).unwrap();
        assert_eq!(scheme.verify(&request.request(Some(&url)), keys, NOW).err(), None);
        request.query = "shop=2".into();
        let refusal = scheme.verify(&request.request(Some(&url)), keys, NOW).err();
        assert_eq!(refusal, Some(Refusal::Signature));
    }
}

#[test]
fn twilio_may_sign_a_query_with_other_escapes_than_it_sends() {
    let queries = [
        ("to=Sull'Adda", "to=Sull%27Adda"),
        ("to=Sull%27Adda+Nord", "to=Sull'Adda+Nord"),
        ("to=Dar%20es%20Salaam&n=%2B255", "to=Dar+es+Salaam&n=%2b255"),
        ("from=sip:1@example.com&to=a+b", "from=sip%3A1%40example.com&to=a+b"),
    ];
    for (signed, sent) in queries {
        assert_eq!(requeried(signed, sent), None, "{sent}");
    }
}

#[test]
fn twilios_query_may_not_change_its_meaning() {
    let queries = [
        ("a=1&b=2", "a=1%26b%3D2"),
        ("a=1%26b%3D2", "a=1&b=2"),
        ("n=%2B255", "n=+255"),
        ("a=%3A", "a=%253A"),
        ("a=%FF", "a=%FE"),
        ("a=1&a=2", "a=2&a=1"),
    ];
    for (signed, sent) in queries {
        assert_eq!(requeried(signed, sent), Some(Refusal::Signature), "{sent}");
    }
}
