//! Expressions in `pokea.toml`, and `pokea routes test`.

use serde_json::json;

use crate::{app::App, project::Project};

fn project(route: &str) -> Project {
    Project::new(&format!(
        "environment = 'sandbox'\nsources.pay.scheme = 'stripe'\n\
         destinations.chat.url.secret = 'chat-url'\n\
         [[routes]]\nsource = 'pay'\nto = 'chat'\n{route}"
    ))
}

#[test]
fn each_command_refuses_a_mistake_at_its_line_and_column() {
    let project = project("transform = '''\n{\n  n: $headers | lenght\n}'''");
    for command in ["dev --listen 0", "check http://127.0.0.1:0 --source pay", "routes test"] {
        let ran = project.run(command).fails_with("did you mean `length`?");
        assert!(ran.err.contains("pokea.toml:9:17"), "{ran:?}");
        assert!(ran.err.contains("n: $headers | lenght"), "{ran:?}");
    }
    let doctor = project.run("doctor");
    assert!(doctor.code != 0 && (doctor.out + &doctor.err).contains("did you mean `length`?"));
    project.write(
        "samconfig.toml",
        "version = 0.1\n[production.deploy.parameters]\nstack_name = 'pokea'",
    );
    project.write("template.yaml", project.run("template").ok().out);
    project.run("deploy --yes").fails_with("did you mean `length`?");
}

#[test]
fn a_file_holds_one_body_or_one_on_each_line() {
    let project = project("types = ['a']\nwhen = '.n > 1'\ntransform = '{n}'");
    project.write("one.json", "\u{feff}{\r\n  \"type\": \"a\",\r\n  \"n\": 19.10\r\n}\r\n");
    assert!(project.run("routes test one.json --example").ok().out.contains(r#""n": 19.10"#));
    let json = project.run("routes test one.json --example --json").ok();
    assert!(json.out.contains(r#""example":{"n":19.10}"#), "{json:?}");
    assert!(!project.run("routes test one.json").ok().out.contains("19.10"));

    let lines = "{\"type\":\"a\",\"n\":2}\n\n{\"type\":\"a\",\"n\":1}\n{\"type\":\"b\",\"n\":2}\n";
    let report = &project.pipe(lines, "routes test - --json").ok().lines()[0];
    let route = &report["routes"][0];
    assert_eq!(json!([report["unrouted"], route["candidates"], route["taken"]]), json!([2, 2, 1]));

    project.pipe(format!("{lines}{{\"type\""), "routes test -").fails_with("line 5");
    project.pipe("\n{\n\"n\": 1,\n}", "routes test -").fails_with("line 4");
    project.pipe("{\"n\":2}", "routes test -").fails_with("--type");
    project.pipe("n=2", "routes test - --type a").ok();
    assert!(!project.path(".pokea").exists());
}

#[test]
fn a_route_that_takes_nothing_or_fails_stands_out() {
    let body = r#"{"type":"a","livemode":true,"customer":"cus_1"}"#;
    let misspelt = project("when = '.live_mode'").pipe(body, "routes test -");
    assert!(misspelt.code == 1 && misspelt.out.contains("TAKES NOTHING"), "{misspelt:?}");
    let failing = project("when = '.customer.email'").pipe(body, "routes test -");
    let reason = r#"when_error: cannot index a string with "email""#;
    assert!(failing.code == 1 && failing.out.contains(reason), "{failing:?}");
}

#[test]
fn a_reconciled_routes_transform_is_run_with_a_given_state_or_without_one_that_it_does_not_read() {
    let test = |transform: &str, state: &str, options: &str| {
        let route = format!("reconcile.url = 'https://api.example/1'\ntransform = '{transform}'");
        let project = project(&route);
        project.write("state.json", state);
        project.pipe(r#"{"n":1}"#, &format!("routes test - --example{options}"))
    };
    let (sum, given) = ("{n: (.n + $state.n)}", " --state-file state.json");
    assert!(test("{n}", "", "").ok().out.contains(r#""n": 1"#));
    assert_eq!(test(".n.typo", "", "").code, 1);
    assert!(test(sum, "", "").ok().out.contains("TRANSFORM NOT RUN"));
    assert!(test(sum, "\u{feff}{\"n\": 2}\r\n", given).ok().out.contains(r#""n": 3"#));
    assert_eq!(test(sum, r#"{"n":[]}"#, given).code, 1);
    test(sum, "n=2", given).fails_with("state.json is not JSON");
}

#[test]
fn a_secret_url_is_checked_and_never_repeated() {
    let project = project("");
    for wrong in ["http://chat.example/T0KEN", "chat.example/T0KEN", "https://a:T0KEN@chat.example"]
    {
        let ran = project.pipe(wrong, "secret add chat-url").fails_with("URL");
        assert!(!ran.err.contains("T0KEN"), "{ran:?}");
    }
    project.run("secret add chat-url --generate").fails_with("URL");
    project.pipe("https://chat.example/T0KEN\n", "secret add chat-url").ok();
    for command in ["secret list", "secret list --json", "doctor", "status"] {
        let ran = project.run(command);
        assert!(ran.out.contains("chat") && !format!("{ran:?}").contains("T0KEN"), "{ran:?}");
    }
}

#[test]
fn doctor_points_out_a_chats_token_in_the_file() {
    let project = project("[destinations.team]\nurl = 'https://hooks.slack.com/services/T0KEN'");
    project.run("secret add team --generate").ok();
    let ran = project.run("doctor");
    assert!(ran.out.contains("holds a chat's token") && ran.out.contains("team-url"), "{ran:?}");
    assert!(!format!("{ran:?}").contains("T0KEN"));
}

#[test]
fn stored_and_exported_events_are_tried_with_their_headers_and_a_replay_says_what_it_withholds() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    let plain = project.read("pokea.toml");
    let set = |when: &str| {
        let route = format!("[[routes]]\nwhen = '{when}'");
        project.write("pokea.toml", plain.replace("[[routes]]", &route));
    };
    set("error");
    let dev = project.dev();
    project.send("", "kyc --id a");
    project.send("", "kyc --id b");
    project.wait_for("dead", &["a", "b"]);
    drop(dev);

    set(r#"$headers["x-myaza-event-id"] == "a" and ($headers | has("content-type") | not)"#);
    project.write("all.jsonl", project.run("events export").ok().out);
    for command in ["routes test", "routes test all.jsonl"] {
        let report = &project.json(command)[0];
        assert_eq!(json!([report["events"], report["unrouted"]]), json!([2, 1]), "{command}");
    }
    assert_eq!(project.json("routes test")[0]["changes"][0]["example_id"], "a");
    project.run("routes test all.jsonl --source returns").fails_with("no event");

    let replayed = project.run("events replay --state dead --yes").ok();
    assert!(replayed.err.contains("nothing is sent for 1 "), "{replayed:?}");
    assert_eq!(project.ids("--state unrouted"), ["b"]);
}
