//! Requests that were signed independently of this crate.

use std::{collections::BTreeMap, fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_verify::{Id, Keys, Refusal, Scheme, Settings, Verdict, Verified};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{builtin, unsigned, with_header};

/// Our verdict on each case that the sender leaves to the receiver. Each scheme's `about.policy` says why.
const POLICY: &str = include_str!("../policy.json");

#[derive(Deserialize)]
struct Case {
    name: String,
    #[serde(alias = "public_key")]
    secret: SecretString,
    verify_token: Option<SecretString>,
    endpoint_id: Option<String>,
    now: i64,
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    body_base64: String,
    expect: String,
    reason: Option<String>,
    event_id: Option<String>,
    event_ids: Option<Vec<String>>,
    response: Option<Value>,
    policy: Option<String>,
    origin: String,
}

impl Case {
    fn judge(&self, scheme: &Scheme) -> Result<Verdict, Refusal> {
        let scheme =
            scheme.with(Settings { endpoint_id: self.endpoint_id.clone(), window: None }).unwrap();
        let (url, query) = self.url.split_once('?').unwrap_or((&self.url, ""));
        let bare = unsigned(self.method.parse().unwrap(), query, "");
        let mut request = self
            .headers
            .iter()
            .fold(bare, |request, (name, value)| with_header(request, name, value));
        request.body = STANDARD.decode(&self.body_base64).unwrap().into();
        let keys = Keys {
            signing: std::slice::from_ref(&self.secret),
            verify_token: self.verify_token.as_slice(),
        };
        scheme.verify(&request.request(Some(url)), keys, Timestamp::from_second(self.now).unwrap())
    }

    /// The event, or the items that it is delivered as.
    fn events(&self, scheme: &Scheme) -> Vec<Verified> {
        match self.judge(scheme).unwrap() {
            Verdict::Event(batch) if batch.is_batch() => scheme.split(batch.body()).unwrap().items,
            Verdict::Event(event) => vec![event],
            Verdict::Handshake(_) => Vec::new(),
        }
    }
}

fn cases(scheme: &str) -> Vec<Case> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/vectors/{scheme}.json"));
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn all() -> impl Iterator<Item = (&'static str, Scheme, Case)> {
    Scheme::builtin_names().flat_map(|name| {
        let scheme = builtin(name);
        cases(name).into_iter().map(move |case| (name, scheme.clone(), case))
    })
}

#[test]
fn every_file_of_schemes_and_vectors_is_built_in() {
    for folder in ["schemes", "tests/vectors"] {
        let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
        let mut names: Vec<_> =
            files.map(|f| f.unwrap().path().file_stem().unwrap().display().to_string()).collect();
        names.sort();
        assert_eq!(names, Scheme::builtin_names().collect::<Vec<_>>());
    }
}

#[test]
fn each_case_gets_its_verdict_for_its_reason() {
    for (name, scheme, case) in all().filter(|(_, _, case)| case.policy.is_none()) {
        let refused = case.judge(&scheme).err().map(Refusal::reason);
        assert_eq!(refused, case.reason.as_deref(), "{name} {}", case.name);
        assert_eq!(refused.is_none(), case.expect == "accept", "{name} {}", case.name);
    }
}

#[test]
fn each_policy_case_gets_the_recorded_choice() {
    let mut verdicts = json!({});
    for (name, scheme, case) in all().filter(|(_, _, case)| case.policy.is_some()) {
        assert!(scheme.about().unwrap().policy.is_some(), "{name} does not explain its choice");
        verdicts[name][&case.name] = case.judge(&scheme).map_or("reject", |_| "accept").into();
    }
    assert_eq!(verdicts, serde_json::from_str::<Value>(POLICY).unwrap());
}

#[test]
fn accepted_events_have_the_senders_ids() {
    for (name, scheme, case) in all().filter(|(_, _, case)| case.expect == "accept") {
        let Ok(Verdict::Event(_)) = case.judge(&scheme) else { continue };
        let given = case.events(&scheme).into_iter().filter_map(|event| match event.id() {
            Id::Given(id) => Some(id.clone()),
            Id::Content | Id::Fresh => None,
        });
        let expected: Vec<_> =
            case.event_id.iter().chain(case.event_ids.iter().flatten()).cloned().collect();
        // HubSpot's ids are not unique, so its vectors list none.
        assert!(given.eq(expected) || name == "hubspot", "{name} {}", case.name);
    }
}

#[test]
fn senders_get_the_replies_that_they_require() {
    for (name, scheme, case) in all() {
        let Some(expected) = &case.response else { continue };
        let (status, body) = match case.judge(&scheme) {
            Ok(Verdict::Event(event)) => {
                (event.reply().status().as_u16(), event.reply().into_body())
            }
            Ok(Verdict::Handshake(reply)) => (reply.status().as_u16(), reply.into_body()),
            Err(refusal) => (refusal.status(), "".into()),
        };
        assert_eq!(expected["status"], status, "{name} {}", case.name);
        match expected.get("json") {
            Some(json) => assert_eq!(
                *json,
                serde_json::from_slice::<Value>(&body).unwrap(),
                "{name} {}",
                case.name
            ),
            None => assert_eq!(expected["text"].as_str().unwrap(), body, "{name} {}", case.name),
        }
    }
}

#[test]
fn redeliveries_are_duplicates_and_twins_are_both_delivered() {
    let mut pairs = 0;
    for (name, scheme, first) in all() {
        let Some(pair) =
            first.name.strip_suffix("_first").filter(|pair| !pair.starts_with("rotation"))
        else {
            continue;
        };
        let second =
            cases(name).into_iter().find(|case| case.name == format!("{pair}_second")).unwrap();
        let (a, b) = (first.events(&scheme).remove(0), second.events(&scheme).remove(0));
        let duplicate =
            a.id() == b.id() && *a.id() != Id::Fresh && a.content_hash() == b.content_hash();
        if matches!(pair, "identical_body" | "shared_data_id") {
            assert!(
                !matches!(a.id(), Id::Given(_)) || a.id() != b.id(),
                "{name} {pair} is a variant"
            );
            assert!(!duplicate && !b.guards_content(), "{name} {pair}");
        } else {
            assert!(duplicate, "{name} {pair}");
        }
        pairs += 1;
    }
    assert!(pairs >= 10);
}

#[test]
fn a_scheme_names_an_sdk_only_if_its_vectors_were_checked_with_it() {
    for name in Scheme::builtin_names() {
        let (scheme, origin) = (builtin(name), cases(name).remove(0).origin);
        let about = scheme.about().unwrap();
        match &about.sdk {
            Some(sdk) => assert!(origin.contains(&format!("{sdk} accepts it")), "{name}"),
            None => assert!(about.basis.is_some(), "{name}"),
        }
    }
}

#[test]
fn a_public_keys_challenge_is_answered_for_this_endpoint() {
    let mut case = cases("standard-webhooks-v2a").remove(0);
    case.headers.insert("webhook-challenge".into(), "fake-challenge-123".into());
    let Ok(Verdict::Handshake(reply)) = case.judge(&builtin("standard-webhooks-v2a")) else {
        panic!("no handshake")
    };
    assert_eq!(
        reply.headers()["webhook-challenge-response"],
        "v2a,imMxQmx4luUBr2wwL0fniAJt/7jiKwoyKWt+NWy++3Q="
    );
}
