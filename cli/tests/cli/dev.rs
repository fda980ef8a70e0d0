//! `pokea dev` and `pokea send`.

use std::io::{BufRead, BufReader};

use crate::{
    app::{App, HANG},
    project::{Project, Running, SHIPPED, eventually},
};

#[test]
fn the_shipped_project_delivers_to_its_demo_and_stops_cleanly() {
    let project = Project::new(SHIPPED);
    let dev = project.dev();
    project.send("", "kyc --id a");
    project.send("", "returns --id b");
    project.wait_for("done", &["a", "b"]);
    assert_eq!(dev.interrupt(), Some(0));

    let log = project.read("dev.log");
    for words in
        ["development keys", "pokea send kyc", "accepted   kyc  a", "delivered  returns  b"]
    {
        assert!(log.contains(words), "{log}");
    }
    project.run("send kyc").fails_with("no inbox is running");
}

#[test]
fn each_senders_event_arrives_once_and_byte_for_byte() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    for (source, id, body) in [
        ("kyc", "m", "{ \"id\":\"m\",\r\n\t\"event\":\"verification.completed\", \"n\":1.0 }\n"),
        (
            "returns",
            "a",
            "\u{feff}{\"eventId\":\"a\",\"type\":\"return.received\",\"é\":\"\\u00e9\"}",
        ),
    ] {
        assert_eq!(project.send(body, &format!("{source} -"))["status"], 200);
        assert_eq!(project.send(body, &format!("{source} -"))["outcome"], "duplicate");
        assert_eq!(app.wait_for(id, 1)[0].body, body);
        assert_eq!(project.run(&format!("events show {id} --body")).ok().out, body);
    }
    project.wait_for("done", &["a", "m"]);
    assert_eq!([app.attempts("a").len(), app.attempts("m").len()], [1, 1]);
}

#[test]
fn an_attempt_cut_off_by_kill_9_resumes_before_its_lease_ends() {
    let app = App::answering(HANG);
    let project = Project::new(&SHIPPED.replace(
        "\"http://127.0.0.1:0/demo\"",
        &format!("{:?}\ntimeout = \"60s\"\nretries = [\"1h\"]", app.url),
    ));
    let dev = project.dev();
    project.send("", "kyc --id a");
    eventually("the attempt to begin", || !app.attempts("a").is_empty());
    let keys = project.read(".pokea/source-keys.json");
    drop(dev);

    app.answer(200);
    let _dev = project.dev();
    app.wait_for("a", 1);
    let [first, second] = &app.attempts("a")[..] else { panic!("there were not two attempts") };
    assert_eq!(first.headers["idempotency-key"], second.headers["idempotency-key"]);
    let [began, resumed] = [first, second]
        .map(|it| it.headers["webhook-timestamp"].to_str().unwrap().parse::<u64>().unwrap());
    assert!(resumed < began + 60);
    assert_eq!(project.read(".pokea/source-keys.json"), keys);
}

#[test]
fn no_key_is_made_up_beside_a_real_one_or_for_a_real_application() {
    let project = Project::new(&SHIPPED.replace("http://127.0.0.1:0", "https://app.invalid"));
    project.pipe("real", "secret add kyc").ok();
    let _dev = project.dev();
    let key_counts =
        project.json("secret list").into_iter().map(|it| it["keys"].as_array().unwrap().len());
    assert_eq!(key_counts.collect::<Vec<_>>(), [1, 0, 0, 0]);
    eventually("a warning", || project.read("dev.log").contains("pokea secret add returns"));
}

#[test]
fn a_data_folder_serves_one_environment() {
    let project = Project::new(SHIPPED);
    project.write("sandbox.toml", SHIPPED.replace("\"production\"", "\"sandbox\""));
    project.pipe("key", "secret add kyc").ok();
    project.run("status --config sandbox.toml").fails_with("--data .pokea/sandbox");
    project.run("dev --listen 0 --config sandbox.toml").fails_with("environment \"production\"");
    project.pipe("key", "secret add kyc --config sandbox.toml --data .pokea/sandbox").ok();
    project.run("status").ok();
}

#[test]
fn destinations_that_cannot_work_here_are_reported() {
    let queue = "[destinations.q]\nsqs = 'arn:aws:sqs:us-east-1:123456789012:q'";
    let project = Project::new(&format!("{SHIPPED}\n{queue}"));
    let _dev = project.dev();
    eventually("a warning", || project.read("dev.log").contains("\"q\" is on AWS"));
    project.run("dev --listen 0").fails_with("already running");

    let project = Project::new(&format!("{SHIPPED}\n[destinations.r]\nhandler = 'alkax-refund'"));
    project.run("dev --listen 0").fails_with("alkax-refund");
}

#[test]
fn output_that_nobody_reads_holds_up_no_event() {
    let project = Project::new(&SHIPPED.replace("alkax", "stripe"));
    let mut dev = Running(project.command("dev --listen 0 --json").spawn().unwrap());
    let mut output = BufReader::new(dev.0.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();

    // Escaped, each of these prints well over a kilobyte, and a pipe holds 64.
    let long = "\u{200b}".repeat(150);
    for number in 0..60 {
        project.send("", &format!("returns --id {number}{long} --type {long}"));
    }
    eventually("every delivery", || project.ids("--state done").len() == 60);
    assert_eq!(dev.interrupt(), Some(0));
}

#[test]
fn an_id_that_contradicts_the_body_is_not_sent() {
    let project = Project::new(SHIPPED);
    project.pipe("key", "secret add kyc").ok();
    project.pipe(r#"{"id":"a"}"#, "send kyc - --id b --lambda-event").fails_with("id of its own");
}

#[test]
fn a_handlers_record_can_be_read() {
    let config = SHIPPED.replace("url = \"http://127.0.0.1:0/demo\"", "handler = 'myaza-status'");
    let project = Project::new(&config);
    let _dev = project.dev();
    assert_eq!(project.run("records get verification:v1").code, 1);
    let body = r#"{"verificationId":"v1","status":"approved","changedAt":"2027-01-01T00:00:00Z"}"#;
    project.send(body, "kyc - --id a --type verification.status_updated");
    project.wait_for("done", &["a"]);
    assert_eq!(project.json("records get verification:v1")[0]["status"], "approved");
}
