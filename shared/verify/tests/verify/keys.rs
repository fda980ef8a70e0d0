//! The forms of keys.

use pokea_verify::Scheme;

use crate::support::*;

fn problem(scheme: &Scheme, key: &str) -> String {
    let invalid = scheme.check_key(&key.into()).expect_err(key);
    assert!(!format!("{invalid:?}").to_lowercase().contains("marker"), "{invalid:?}");
    invalid.problem
}

#[test]
fn what_was_pasted_by_mistake_is_refused_with_its_cause() {
    let stripe = builtin("stripe");
    for (key, cause) in [
        ("NAME=whsec_marker", "a variable's name"),
        ("STRIPE_WEBHOOK_SECRET = \"whsec_marker\"", "a variable's name"),
        ("export secret=whsec_marker", "a variable's name"),
        ("whsec_••••••marker", "masked"),
        ("whsec_******marker", "masked"),
        ("secret: whsec_marker", "has text before `whsec_`"),
        ("sk_live_marker", "starts with `whsec_`, but this one starts otherwise"),
        ("whsec_", "ends too soon"),
    ] {
        assert!(problem(&stripe, key).contains(cause), "{key}");
    }
    assert!(problem(&builtin("github"), "HOOK_SECRET=marker").contains("a variable's name"));
}

#[test]
fn a_key_that_only_resembles_a_mistake_is_taken() {
    for key in ["ABCDEFG=", "ABCDEF==", "pass=word", "A=b", "two**stars"] {
        assert!(builtin("github").check_key(&key.into()).is_ok(), "{key}");
    }
}

#[test]
fn length_and_characters_are_held_to_the_form() {
    let form = "key_form = { starts = ['k_'], length = [6, 8], characters = 'hex' }";
    let scheme = described(&format!("signature = 'header:S'\n{form}")).unwrap();
    assert!(["k_00ff", "k_00FF00"].iter().all(|&key| scheme.check_key(&key.into()).is_ok()));
    assert!(problem(&scheme, "k_00f").ends_with("this one has 5 characters"));
    assert!(problem(&scheme, "k_00ff00f").ends_with("this one has 9 characters"));
    assert!(problem(&scheme, "k_marker").ends_with("this one has other characters"));
}

#[test]
fn a_form_is_not_inherited_and_never_stops_a_stored_key() {
    assert!(described("extends = 'stripe'").unwrap().check_key(&KEY.into()).is_ok());
    let stripe = builtin("stripe");
    assert!(stripe.check_key(&KEY.into()).is_err());
    assert_eq!(refusal(&stripe, &sign_sample(&stripe, &[KEY], NOW)), None);
}

#[test]
fn every_symmetric_scheme_makes_keys_that_it_takes() {
    for (name, scheme) in symmetric() {
        let [one, other] = [b"one", b"two"].map(|seed| scheme.key_from(seed).expect(name));
        let [one, other] = [&one, &other].map(secrecy::ExposeSecret::expose_secret);
        let request = sign_sample(&scheme, &[one], NOW);
        assert!(judge_with(&scheme, &request, &[one]).is_ok(), "{name}");
        assert!(judge_with(&scheme, &request, &[other]).is_err(), "{name}");
    }
    assert!(builtin("discord").key_from(b"seed").is_none());
}

#[test]
fn a_key_that_may_be_text_or_decoded_signs_and_verifies_both_ways() {
    let (polar, key) = (builtin("polar"), format!("whsec_{KEY}"));
    for one_way in ["standard-webhooks", "increase"].map(builtin) {
        assert!(judge_with(&polar, &sign_sample(&one_way, &[&key], NOW), &[&key]).is_ok());
        assert!(judge_with(&one_way, &sign_sample(&polar, &[&key], NOW), &[&key]).is_ok());
    }
    assert!(!polar.can_decode(&"whsec_".into()));
}
