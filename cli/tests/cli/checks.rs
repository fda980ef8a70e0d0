//! `pokea check` and `pokea verify`.

use base64::{Engine, engine::general_purpose::STANDARD};
use pokea_verify::Scheme;
use serde_json::{Value, json};

use crate::{
    app::App,
    project::{Project, Ran, SHIPPED, eventually},
};

/// Runs `check` until a busy machine has earned it no 503.
fn check(project: &Project, keys: &str, arguments: &str) -> Ran {
    let mut last = None;
    eventually("a run without a 503", || {
        let ran = last.insert(project.pipe(keys, &format!("check {arguments} --json")));
        ran.lines().iter().all(|line| line["status"] != 503)
    });
    last.unwrap()
}

fn named(ran: &Ran, result: &str) -> Vec<Value> {
    let lines = ran.lines().into_iter();
    lines.filter(|line| line["result"] == result).map(|line| line["check"].clone()).collect()
}

#[test]
fn pokea_passes_all_of_myazas_checks() {
    let project = Project::new(SHIPPED);
    project.pipe("old", "secret add kyc").ok();
    project.pipe("new", "secret add kyc").ok();
    let _dev = project.dev();
    let url = project.read(".pokea/inbox.url");
    let ran = check(&project, "new\nold\n", &format!("{url}/webhooks/kyc --scheme myaza")).ok();
    assert_eq!(named(&ran, "pass").len(), 12, "{ran:?}");
    assert!(ran.err.contains("real test events") && ran.err.contains("cannot be seen"));
}

#[test]
fn pokea_passes_the_checks_of_every_scheme_that_it_can_sign_for() {
    let schemes: Vec<_> =
        Scheme::builtins().filter(|(_, it)| it.can_sign() && !it.hands_over_key()).collect();
    let project = Project::with_sources(&schemes);
    let _dev = project.dev();
    let url = project.read(".pokea/inbox.url");
    let run = |name| (name, check(&project, "", &format!("{url}/webhooks/{name} --source {name}")));
    let failed: Vec<_> =
        schemes.iter().map(|(name, _)| run(*name)).filter(|(_, it)| it.code != 0).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn a_scheme_without_a_shared_key_cannot_be_checked() {
    let project = Project::new(SHIPPED);
    for scheme in ["pawapay", "discord"] {
        let arguments = format!("check http://127.0.0.1:9 --scheme {scheme}");
        project.pipe("00".repeat(32), &arguments).fails_with("a key that you share");
    }
}

#[test]
fn a_receiver_that_takes_anything_fails() {
    let (project, app) = (Project::new(SHIPPED), App::answering(200));
    let ran = check(&project, "key", &format!("{} --scheme alkax", app.url));
    let expected = ["changed byte", "wrong key", "stale", "future", "conflict", "mismatched id"];
    assert_eq!((ran.code, named(&ran, "fail")), (1, expected.map(Value::from).to_vec()));
}

#[test]
fn a_receiver_that_refuses_everything_passes_nothing() {
    let (project, app) = (Project::new(SHIPPED), App::answering(401));
    let ran = check(&project, "key", &format!("{} --scheme alkax", app.url));
    assert_eq!((ran.code, named(&ran, "pass").len()), (1, 0));
}

/// A request that `send` signed with `key`, as `verify` takes it.
fn capture(project: &Project, source: &str, body: &str) -> Value {
    project.pipe("key", &format!("secret add {source}")).ok();
    let event = project
        .pipe(body, &format!("send {source} - --type b --lambda-event"))
        .ok()
        .lines()
        .remove(0);
    let url = "https://hooks.invalid/in";
    json!({ "method": "POST", "url": url, "headers": event["headers"], "body_base64": event["body"] })
}

#[test]
fn verify_names_the_cause_of_a_refusal() {
    let project = Project::new(SHIPPED);
    let body = r#"{"id":"a","event":"b"}"#;
    let mut request = capture(&project, "kyc", body);
    request["headers"]["cf-ipcity"] = "Zürich".into();
    for (key, body, arguments, cause) in [
        ("key\n", body, "--scheme myaza", None),
        ("", body, "--source kyc", None),
        ("key", &format!("{body}\n"), "--scheme myaza", Some("newline")),
        ("key", r#"{"id": "a", "event": "b"}"#, "--scheme myaza", Some("reserialised")),
        (" key", body, "--scheme myaza", Some("key_whitespace")),
        ("key", body, "--scheme myaza --now 1000000000", Some("clock_skew")),
        ("key", body, "--scheme stripe", Some("other_scheme")),
        ("other", body, "--scheme myaza", Some("unknown")),
    ] {
        let mut request = request.clone();
        request["body_base64"] = STANDARD.encode(body).into();
        project.write("request.json", format!("\u{feff}{request:#}").replace('\n', "\r\n"));
        let ran = project.pipe(key, &format!("verify --request request.json {arguments} --json"));
        let verdict = ran.lines().remove(0);
        let found = (ran.code, verdict["findings"][0]["cause"].as_str());
        assert_eq!(found, (cause.is_some().into(), cause), "{ran:?}");
    }
}

#[test]
fn verify_takes_a_scheme_from_the_project() {
    let project = Project::new(
        "environment = 'test'\nsources.shop.scheme = 'acme'\n\
         [schemes.acme]\nextends = 'github'\nsignature = 'header:X-Acme'",
    );
    project.write("request.json", capture(&project, "shop", "{}").to_string());
    project.pipe("key", "verify --scheme acme --request request.json").ok();
    assert_eq!(project.json("schemes").last().unwrap()["name"], "acme");

    project.write("request.json", r#"{"method":"POST","url":"","headers":"MARKER"}"#);
    let failed = project.pipe("key", "verify --scheme acme --request request.json");
    assert!(!failed.fails_with("wrong type").err.contains("MARKER"));
}
