//! What tells events apart besides their ids, and what a partial signature may vouch for.

use pokea_verify::{Outgoing, Signed};

use crate::support::*;

#[test]
fn each_github_app_gets_its_own_copy_of_an_event() {
    let scheme = builtin("github");
    let copy =
        |hook| event(&scheme, &with_header(sign(&scheme, "g1", "{}"), "x-github-hook-id", hook));
    assert_eq!(copy("101").id(), copy("202").id());
    assert_ne!(copy("101").scope(), copy("202").scope());
    assert_eq!(copy("101").scope(), copy("101").scope());
}

#[test]
fn each_stripe_api_version_gets_its_own_copy_of_an_event() {
    let scheme = builtin("stripe");
    let scope = |body: &str| event(&scheme, &sign(&scheme, "", body)).scope();
    let copy = |version| scope(&format!(r#"{{"id":"evt_1","api_version":"{version}"}}"#));
    assert_ne!(copy("2024-06-20"), copy("2025-03-31.basil"));
    assert_eq!(scope(r#"{"id":"evt_1"}"#), None);
}

#[test]
fn without_an_id_the_signed_query_counts_however_it_is_escaped() {
    let scope = |name, query: &str| {
        let (scheme, url) = (builtin(name), format!("{URL}?{query}"));
        let outgoing = Outgoing { id: "", event_type: "", body: &"a=1".into(), url: Some(&url) };
        event(&scheme, &scheme.sign(&outgoing, &secrets(&[KEY]), NOW).unwrap()).scope().unwrap()
    };
    assert_ne!(scope("twilio", "step=1"), scope("twilio", "step=2"));
    assert_ne!(scope("twilio", "ab=c"), scope("twilio", "a=bc"));
    assert_eq!(scope("twilio", "to=a:b+c&n=1"), scope("twilio", "n=1&to=a%3Ab%20c"));
    // Paystack does not sign the query, so anyone could change it.
    assert_eq!(scope("paystack", "step=1"), scope("paystack", "step=2"));
}

#[test]
fn without_an_id_the_type_counts() {
    let scheme = described("signature = 'header:S'\ntype = 'header:Topic'").unwrap();
    let scope =
        |topic| event(&scheme, &with_header(sign(&scheme, "", "{}"), "topic", topic)).scope();
    assert_ne!(scope("order.created"), scope("order.updated"));
}

#[test]
fn a_mailgun_token_is_the_same_beside_any_body() {
    let scheme = builtin("mailgun");
    let request = sign_sample(&scheme, &[KEY], NOW);
    let (honest, forged) =
        (event(&scheme, &request), event(&scheme, &edited(&request, "evt_1", "evt_2")));
    assert_eq!(honest.single_use().unwrap(), forged.single_use().unwrap());
    assert_ne!(honest.content_hash(), forged.content_hash());
    let next = event(&scheme, &sign(&scheme, "", scheme.sample("evt_2", None, NOW).body));
    assert_ne!(honest.single_use(), next.single_use());
}

#[test]
fn an_adyen_item_is_known_by_its_signed_fields() {
    let scheme = builtin("adyen");
    let digest = |request: &Signed| {
        let batch = event(&scheme, request);
        assert_eq!(batch.single_use(), None);
        scheme.split(batch.body()).unwrap().items[0].single_use().unwrap()
    };
    let paid = sign_sample(&scheme, &[KEY], NOW);
    assert_eq!(digest(&paid), digest(&edited(&paid, r#""amount""#, r#""reason":"x","amount""#)));
    let refused = sign(&scheme, "", edited(&paid, r#""true""#, r#""false""#).body);
    assert_ne!(digest(&paid), digest(&refused));
}

#[test]
fn a_signature_that_honest_events_can_share_is_not_single_use() {
    let time_and_type =
        "signature = 'header:S'\nsigned = '{timestamp}{/type}'\nunsigned_body = true
        timestamp = 'header:T'\ntype = '/type'";
    for scheme in [builtin("stripe"), builtin("gitlab-token"), described(time_and_type).unwrap()] {
        assert_eq!(event(&scheme, &sign_sample(&scheme, &[KEY], NOW)).single_use(), None);
    }
}
