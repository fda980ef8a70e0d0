//! Requests that were signed independently of this crate.

use std::{fs, path::Path};

use pokea_verify::{Id, Refusal, Scheme, Signed, Verdict, Verified};
use serde_json::{Value, json};

use crate::{
    case::Case,
    support::{unsigned, with_header},
};

/// The cases in which the sender leaves the verdict to the receiver, and ours is not the vector's.
/// Each scheme's `about.policy` says why.
const POLICY: &str = include_str!("../policy.json");

fn all() -> impl Iterator<Item = (&'static str, Scheme, Case)> {
    Case::all(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors"))
}

pub fn case(scheme: &str, name: &str) -> (Scheme, Case) {
    let mut cases = Case::of(scheme, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors"));
    cases.find(|(_, case)| case.name == name).unwrap()
}

impl Case {
    pub fn request(&self) -> Signed {
        let bare = unsigned(self.method.parse().unwrap(), self.query(), "");
        let mut request = self
            .headers
            .iter()
            .fold(bare, |request, (name, value)| with_header(request, name, value));
        request.body = self.body().into();
        request
    }

    fn judge(&self, scheme: &Scheme) -> Result<Verdict, Refusal> {
        self.verify(scheme, &self.request().request(Some(&self.url)))
    }
}

#[test]
fn every_file_of_schemes_and_vectors_is_built_in() {
    for folder in ["schemes", "tests/vectors"] {
        let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let mut names: Vec<_> =
            files.map(|f| f.unwrap().path().file_stem().unwrap().display().to_string()).collect();
        names.sort();
        let built_in: Vec<_> = Scheme::builtin_names().map(String::from).collect();
        let odd = names.iter().chain(&built_in);
        let odd: Vec<_> = odd.filter(|it| !names.contains(it) || !built_in.contains(it)).collect();
        assert!(names == built_in, "{folder} and builtin.rs differ in {odd:?}, or in order");
    }
}

/// `Scheme::builtins` passes over a scheme that is not valid, and so would every other test.
#[test]
fn every_built_in_scheme_is_valid() {
    let problem = |name| {
        let file = format!("{}/schemes/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let problem = match toml::from_str(&fs::read_to_string(file).unwrap()) {
            Ok(description) => Scheme::new(description).err()?.to_string(),
            Err(error) => error.to_string(),
        };
        Some(format!("{name}: {problem}"))
    };
    assert_eq!(Scheme::builtin_names().filter_map(problem).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_case_gets_its_verdict_for_its_reason() {
    for (name, scheme, case) in all().filter(|(_, _, case)| case.policy.is_none()) {
        let refused = case.judge(&scheme).err().map(Refusal::reason);
        assert_eq!(refused, case.reason.as_deref(), "{name} {}", case.name);
        let check = case.judge(&scheme).err().and_then(Refusal::check);
        assert!(
            check.is_none()
                || check == case.check.as_deref()
                || case.name == "attached_payload_differs",
            "{name} {}",
            case.name
        );
        assert_eq!(refused.is_none(), case.expect == "accept", "{name} {}", case.name);
    }
}

#[test]
fn each_policy_case_gets_the_recorded_choice() {
    let mut verdicts = json!({});
    for (name, scheme, case) in all().filter(|(_, _, case)| case.policy.is_some()) {
        assert!(scheme.about().unwrap().policy.is_some(), "{name} does not explain its choice");
        let verdict = case.judge(&scheme).map_or("reject", |_| "accept");
        if verdict != case.expect {
            verdicts[name][&case.name] = verdict.into();
        }
    }
    assert_eq!(verdicts, serde_json::from_str::<Value>(POLICY).unwrap());
}

#[test]
fn accepted_events_have_the_senders_ids_and_types() {
    for (name, scheme, case) in all().filter(|(_, _, case)| case.expect == "accept") {
        let Ok(Verdict::Event(whole)) = case.judge(&scheme) else { continue };
        let events = scheme.split(whole.body()).map_or(vec![whole], |batch| batch.items);
        let given = events.iter().filter_map(|event| match event.id() {
            Id::Given(id) => Some(id.clone()),
            Id::Content | Id::Fresh => None,
        });
        let expected: Vec<_> =
            case.event_id.iter().chain(case.event_ids.iter().flatten()).cloned().collect();
        // HubSpot's ids are not unique, so its vectors list none.
        if name != "hubspot" {
            assert_eq!(given.collect::<Vec<_>>(), expected, "{name} {}", case.name);
        }
        if let Some(expected) = &case.event_type {
            let expected = if expected.is_array() { expected.clone() } else { json!([expected]) };
            let types: Value = events.iter().map(Verified::event_type).collect();
            assert_eq!(types, expected, "{name} {}", case.name);
        }
    }
}

#[test]
fn a_scheme_names_an_sdk_only_if_its_vectors_were_checked_with_it() {
    let mut firsts: Vec<_> = all().collect();
    firsts.dedup_by_key(|(name, ..)| *name);
    assert_eq!(firsts.len(), Scheme::builtin_names().count());
    for (name, scheme, case) in firsts {
        let about = scheme.about().unwrap();
        let sources = [&about.sdk, &about.basis, &about.second_hand];
        assert_eq!(
            sources.into_iter().flatten().count(),
            1,
            "{name} must name one kind of evidence"
        );
        if let Some(sdk) = &about.sdk {
            assert!(case.origin.contains(sdk) && case.origin.contains("accepts it"), "{name}");
        }
    }
}

#[test]
fn a_public_keys_challenge_is_answered_for_this_endpoint() {
    let (_, scheme, mut case) = all().find(|(name, ..)| *name == "standard-webhooks-v2a").unwrap();
    case.headers.insert("webhook-challenge".into(), "fake-challenge-123".into());
    let Ok(Verdict::Handshake(reply)) = case.judge(&scheme) else { panic!("no handshake") };
    assert_eq!(
        reply.headers()["webhook-challenge-response"],
        "v2a,imMxQmx4luUBr2wwL0fniAJt/7jiKwoyKWt+NWy++3Q="
    );
}
