//! Getting real events to a developer's machine, reloading, and shaping what `send` sends.

use std::{fs::File, io::Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use pokea_verify::{Keys, Request, Scheme};
use serde_json::Value;

use crate::{
    app::{App, HANG, Received},
    project::{Project, Running, SHIPPED, eventually},
};

const KEY: &str = "whsec_YXBwLWtleS1mb3ItdGVzdHMtMDAwMDAwMDAwMDAwMDA=";

const SENDERS: &str = r#"
    environment = "test"
    schemes.forge = { extends = "github", id = "/sha" }
    sources.code.scheme = "github"
    sources.forge.scheme = "forge"
    sources.pay.scheme = "stripe"
    sources.shop.scheme = "shopify"
    destinations.app.url = "http://127.0.0.1:0/demo"
    routes = [{ source = "pay", to = "app", transform = "{short: .id}" }]
"#;

fn verifies(scheme: &str, Received { headers, body, .. }: &Received) -> bool {
    let request = Request { method: &http::Method::POST, url: None, query: "", headers, body };
    let keys = Keys { signing: &[KEY.into()], ..Keys::default() };
    Scheme::builtin(scheme).unwrap().verify(&request, keys, Timestamp::now()).is_ok()
}

fn body(project: &Project, id: &str) -> Value {
    serde_json::from_str(&project.run(&format!("events show {id} --body")).ok().out).unwrap()
}

#[test]
fn a_past_event_is_forwarded_in_either_form_as_often_as_asked_and_stays_as_it_was() {
    let (app, project) = (App::answering(200), Project::new(SENDERS));
    let _dev = project.dev();
    project.send("", "pay --id a");
    project.wait_for("done", &["a"]);
    let before = project.json("events show a");
    for options in ["--json", "--sign-as sender", "--new-key", "--destination app"] {
        project.pipe(KEY, &format!("events forward a --url {} {options}", app.url)).ok();
    }
    let [plain, as_sender, new_key, as_app] = &app.attempts("a")[..] else {
        panic!("there were not four copies")
    };
    assert!(verifies("standard-webhooks", plain) && verifies("stripe", as_sender));
    assert!(
        plain.headers["webhook-id"] == as_sender.headers["webhook-id"]
            && plain.headers["webhook-id"] != new_key.headers["webhook-id"]
    );
    assert_eq!(as_app.body, r#"{"short":"a"}"#);
    assert_eq!(project.json("events show a"), before);

    app.answer(500);
    assert_eq!(project.pipe(KEY, &format!("events forward a --url {}", app.url)).code, 1);
    project.pipe(KEY, "events forward a --url http://127.0.0.1:0/").fails_with("no answer");
}

#[test]
fn listening_copies_each_new_event_that_matches_once() {
    let (app, project) = (App::answering(200), Project::new(SENDERS));
    let _dev = project.dev();
    project.send("", "pay --id before");
    let log = File::create(project.path("listen.log")).unwrap();
    let mut listen =
        project.command(&format!("listen --source pay --sign-as sender --forward-to {}", app.url));
    let _listen = Running(
        listen
            .env("POKEA_SECRET", KEY)
            .stderr(log.try_clone().unwrap())
            .stdout(log)
            .spawn()
            .unwrap(),
    );
    eventually("it to begin", || project.read("listen.log").contains("Sending copies"));
    project.send("", "shop --id other");
    for id in ["one", "two"] {
        project.send("", &format!("pay --id {id}"));
        eventually("the answer", || {
            project.read("listen.log").contains(&format!("200  pay  {id}"))
        });
    }
    assert_eq!(["before", "other", "one", "two"].map(|id| app.attempts(id).len()), [0, 0, 1, 1]);
    assert!(verifies("stripe", &app.attempts("one")[0]));
}

#[test]
fn an_export_sent_to_another_inbox_gives_the_same_events() {
    let (first, second) = (Project::new(SENDERS), Project::new(SENDERS));
    let _devs = [first.dev(), second.dev()];
    first.send("", "pay --id a");
    first.send("", "shop --id b --header X-Shopify-Shop-Domain:other.example --query tenant=7");
    first.send("", "code --id c --type pull_request.opened");
    let export = |project: &Project| project.run("events export").ok();
    second.write(
        "incident.jsonl",
        format!("\u{feff}{}\r\n", export(&first).out.replace('\n', "\r\n")),
    );
    assert_eq!(second.json("send shop incident.jsonl").len(), 1);
    assert_eq!(second.json("send incident.jsonl").len(), 3);

    let essence = |project: &Project| {
        let mut lines = export(project).lines();
        lines.sort_by_key(|line| line["id"].to_string());
        Vec::from_iter(
            lines
                .iter()
                .map(|it| ["key", "type", "context", "body_base64"].map(|name| it[name].clone())),
        )
    };
    assert_eq!(essence(&first), essence(&second));
    assert_eq!(essence(&second)[1][2]["query"], "tenant=7");
    assert_eq!(essence(&second)[1][2]["headers"]["x-shopify-shop-domain"], "other.example");

    let line = export(&first).lines().remove(0);
    for file in [format!("{line:#}\n{line:#}"), format!("[{line}]"), format!("# Monday\n{line}")] {
        second.write("edited.json", file);
        second.run("send pay edited.json").fails_with("jq -c");
        second.run("routes test edited.json").fails_with("jq -c");
    }
    second.write("damaged.jsonl", export(&first).out + "{\"source\":");
    second.run("send damaged.jsonl").fails_with("line 4");
}

#[test]
fn dev_takes_a_changed_configuration_and_keeps_the_last_good_one() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    project.write("pokea.toml", format!("{SHIPPED}\n[sources.later]\nscheme = 'myazza'"));
    eventually("the mistake", || project.read("dev.log").contains("last good configuration"));
    project.write("good.toml", SHIPPED);
    assert_eq!(project.send("", "kyc --id a --config good.toml")["status"], 200);

    let route = "[[routes]]\nsource = 'later'\nto = 'app'";
    project.write("pokea.toml", format!("{SHIPPED}\n[sources.later]\nscheme = 'myaza'\n{route}"));
    eventually("the reload", || project.read("dev.log").contains("Reloaded"));
    project.run("secret add later --generate").ok();
    project.send("", "later --id b");
    project.wait_for("done", &["a", "b"]);
}

#[test]
fn a_reload_lets_an_attempt_run_to_its_end() {
    let app = App::answering(HANG);
    let destination = format!("{:?}\ntimeout = '8s'\nretries = ['1h']", app.url);
    let config = SHIPPED.replace("\"http://127.0.0.1:0/demo\"", &destination);
    let project = Project::new(&config);
    let _dev = project.dev();
    project.send("", "kyc --id a");
    eventually("the attempt to begin", || !app.attempts("a").is_empty());
    project.write("pokea.toml", config + "\n# A change.");
    eventually("the reload", || project.read("dev.log").contains("Reloaded"));
    assert_eq!(project.json("events show a")[0]["deliveries"][0]["history"][0]["error"], "timeout");
}

#[test]
fn a_sample_fits_its_type_or_is_called_generic() {
    let project = Project::new(SENDERS);
    let _dev = project.dev();
    assert!(
        !project
            .run("send pay --id a --type invoice.paid --set /data/object/total=5")
            .ok()
            .err
            .contains("generic")
    );
    assert_eq!(body(&project, "a")["data"]["object"]["object"], "invoice");
    assert_eq!(body(&project, "a")["data"]["object"]["total"], 5);
    project.send("", "code --id b --type pull_request.opened");
    assert!(body(&project, "b")["pull_request"].is_object());
    assert!(project.run("send pay --type payout.paid").ok().err.contains("generic"));
}

#[test]
fn a_files_type_is_asked_for_and_never_contradicted() {
    let project = Project::new(SENDERS);
    let _dev = project.dev();
    project.write("pr.json", r#"{"action":"closed","pull_request":{}}"#);
    project.run("send code pr.json").fails_with("--type");
    project.run("send code pr.json --type pull_request.opened").fails_with("pull_request.closed");
    assert_eq!(project.send("", "code pr.json --type pull_request")["type"], "pull_request.closed");
    assert!(project.ids("--type issues.*").is_empty());
}

#[test]
fn send_fills_required_headers_takes_a_content_type_and_says_when_an_event_is_held() {
    let project = Project::new(SENDERS);
    let _dev = project.dev();
    assert_eq!(project.send("", "forge")["status"], 200);
    project.send("<a/>", "shop - --id a --type orders/create --content-type application/xml");
    let exported = project.run("events export --source shop").ok().lines().remove(0);
    assert_eq!(exported["content_type"], "application/xml");
    assert_eq!(exported["body_base64"], STANDARD.encode("<a/>"));
    assert_eq!(project.send("<b/>", "shop - --id a --type orders/create")["outcome"], "held");
}

#[test]
fn doctor_checks_a_file_alone_and_finds_a_damaged_page() {
    let project = Project::new(SHIPPED);
    assert!(project.run("doctor").ok().out.contains("no data folder"));
    assert!(!project.path(".pokea").exists());

    let dev = project.dev();
    let large = format!("{{\"id\":\"a\",\"text\":\"{}\"}}", "x".repeat(200_000));
    project.send(&large, "kyc -");
    project.wait_for("done", &["a"]);
    dev.interrupt();
    project.run("doctor").ok();
    let mut bytes = std::fs::read(project.path(".pokea/inbox.db")).unwrap();
    let page = bytes.len() / 4096 / 2 * 4096;
    (&mut bytes[page..]).write_all(&[0xff; 4096]).unwrap();
    project.write(".pokea/inbox.db", bytes);
    let ran = project.run("doctor");
    assert!(ran.code == 1 && ran.out.contains("damaged"), "{ran:?}");
}

#[test]
fn doctor_finds_a_failing_destination() {
    let app = App::answering(500);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    eventually("an error", || {
        project.send("", "kyc");
        let ran = project.run("doctor");
        ran.code == 1 && ran.out.contains("destination \"app\" is failing")
    });
}
