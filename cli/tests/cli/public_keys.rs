//! Senders that have a key pair, or that hand their key over.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use pokea_verify::{KeyUse, Scheme};
use serde_json::{Value, json};

use crate::project::Project;

fn cases(scheme: &str) -> Vec<Value> {
    let path =
        format!("{}/../shared/verify/tests/vectors/{scheme}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn send_plays_every_sender_that_has_a_private_key() {
    let schemes: Vec<_> = Scheme::builtins().filter(|(_, scheme)| !scheme.can_sign()).collect();
    let project = Project::with_sources(&schemes);
    let _dev = project.dev();
    for (name, _) in &schemes {
        assert_eq!(project.json(&format!("send {name}"))[0]["outcome"], "accepted", "{name}");
    }
    project.run("send paypal --lambda-event").fails_with("only the sender");
}

#[test]
fn verify_takes_a_vector_as_it_is() {
    let project = Project::new("environment = 'test'");
    let is_new = |name: &str, scheme: &Scheme| {
        scheme.key_use() != KeyUse::Signing
            || [
                "wise",
                "asana",
                "sendgrid",
                "http-message-signatures",
                "mpesa-daraja",
                "wechat-pay",
            ]
            .contains(&name)
    };
    for (name, scheme) in Scheme::builtins().filter(|(name, scheme)| is_new(name, scheme)) {
        for case in cases(name).into_iter().filter(|case| case.get("policy").is_none()) {
            project.write("request.json", case.to_string());
            let key = match scheme.key_use() {
                KeyUse::Signing => case.get("secret").or(case.get("public_key")),
                KeyUse::Credential | KeyUse::None => None,
            };
            let arguments = format!(
                "verify --scheme {name} --request request.json --now {} --json",
                case["now"]
            );
            let ran = project.pipe(key.and_then(Value::as_str).unwrap_or_default(), &arguments);
            let context = format!("{name} {}: {ran:?}", case["name"]);
            assert_eq!(ran.code == 0, case["expect"] == "accept", "{context}");
            let mut verdict = ran.lines().remove(0);
            if verdict["check"].is_null() {
                verdict["check"] = verdict["findings"][0]["cause"].clone();
            }
            for field in ["id", "type", "event_ids", "types", "reason", "check"] {
                assert!(
                    case[field].is_null() || case[field] == verdict[field],
                    "{field} of {context}"
                );
            }
        }
    }
}

#[test]
fn verify_says_what_it_could_not_check() {
    let (project, mut case) = (Project::new("environment = 'test'"), cases("fireblocks").remove(0));
    case["settings"] = json!({});
    project.write("request.json", case.to_string());
    let ran = project.run("verify --scheme fireblocks --request request.json").ok();
    assert!(ran.err.contains("settings.workspace_id"), "{ran:?}");
}

#[test]
fn a_key_in_pem_is_one_key() {
    let project = Project::new(
        "environment = 'test'\nsources.a = { scheme = 'wise', settings.subscription_id = 'fake' }",
    );
    let case = cases("wise").remove(0);
    project.pipe(case["public_key"].as_str().unwrap().replace('\n', "\r\n"), "secret add a").ok();
    project.write("request.json", case.to_string());
    project.run("verify --source a --request request.json").ok();
}

#[test]
fn a_key_that_a_handshake_brings_is_moved_to_the_vault_and_shown() {
    let project = Project::new("environment = 'test'\nsources.pages.scheme = 'notion'");
    let _dev = project.dev();
    let handshake = || {
        let body = r#"{"verification_token":"secret_handed"}"#;
        let mut stream =
            TcpStream::connect(project.read(".pokea/inbox.url").trim_start_matches("http://"))
                .unwrap();
        let head = format!("host: a\r\nconnection: close\r\ncontent-length: {}", body.len());
        write!(stream, "POST /webhooks/pages HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    assert_eq!(handshake(), "503");
    project.run("secret add pages --handshake").fails_with("secret expect pages");
    assert!(project.run("secret expect pages").ok().out.contains("--handshake"));
    assert_eq!(handshake(), "200");
    assert_eq!(project.json("secret add pages --handshake")[0]["key"], "secret_handed");
    assert_eq!(project.json("send pages")[0]["outcome"], "accepted");
    assert_eq!(handshake(), "401");
}
