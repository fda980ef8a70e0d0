//! Finding, replaying, releasing and erasing.

use std::fs;

use crate::{
    app::App,
    project::{Project, SHIPPED, eventually},
};

#[test]
fn an_outage_is_found_explained_and_replayed_once() {
    let app = App::answering(502);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    let ids = ["a", "b", "c"];
    for id in ids {
        project.send("", &format!("returns --id {id}"));
    }
    project.wait_for("dead", &ids);
    assert_eq!(project.json("status")[0]["destinations"]["app"]["dead"]["count"], 3);
    assert!(project.run("doctor").out.contains("3 dead"));
    let details = project.run("events show a").ok().out;
    assert!(details.contains("attempt 2") && details.contains("HTTP 502"), "{details}");
    assert!(!details.contains("order-1001"), "{details}");

    app.answer(200);
    assert_eq!(project.json("events replay --dry-run").len(), 3);
    project.run("events replay --state dead").fails_with("no terminal");
    assert_eq!(project.ids("--state dead"), ids);
    assert_eq!(project.json("events replay --state dead --yes").len(), 3);
    project.wait_for("done", &ids);
    assert!(project.json("events replay --yes").is_empty());
    assert_eq!(ids.map(|id| app.deliveries(id).len()), [1, 1, 1]);
}

#[test]
fn a_repeat_keeps_its_idempotency_key_unless_told_otherwise() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    project.send("", "kyc --id a");
    for replay in ["a", "a --again --yes", "a --again --new-key --yes"] {
        project.wait_for("done", &["a"]);
        project.run(&format!("events replay {replay}")).ok();
    }
    project.wait_for("done", &["a"]);
    let keys: Vec<_> =
        app.attempts("a").iter().map(|it| it.headers["idempotency-key"].clone()).collect();
    assert!(matches!(&keys[..], [first, same, new] if first == same && first != new), "{keys:?}");
}

#[test]
fn an_interrupted_replay_goes_on_without_repeating_itself() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    let ids = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
    for id in ids {
        project.send("", &format!("returns --id {id}"));
    }
    project.wait_for("done", &ids);

    let replay =
        project.spawn("events replay --again --since 1h --yes --json --rate 1", "replay.log");
    eventually("the first event", || project.read("replay.log").contains("destinations"));
    assert_eq!(replay.interrupt(), Some(130));
    project.wait_for("done", &ids);
    project.run("events replay --again --since 1h --yes").ok();
    project.wait_for("done", &ids);
    assert_eq!(ids.map(|id| app.deliveries(id).len()), [2; 12]);
}

#[test]
fn a_pause_spends_no_attempts() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    project.run("secret add app --generate").ok();
    project.run("pause ap").fails_with("did you mean \"app\"");
    project.run("pause app").ok();
    let _dev = project.dev();
    project.send("", "kyc --id a");
    eventually("the wait", || {
        project.json("events show a")[0]["deliveries"][0]["wait"] == "paused"
    });
    project.run("resume app").ok();
    assert_eq!(app.wait_for("a", 1)[0].headers["pokea-attempt"], "1");
}

#[test]
fn a_replay_or_a_release_to_a_paused_destination_names_the_pause() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    project.send(r#"{"id":"a","amount":10}"#, "kyc -");
    project.wait_for("done", &["a"]);
    project.send(r#"{"id":"a","amount":99}"#, "kyc -");
    let names_it =
        |action: &str| project.run(&format!("events {action}")).ok().err.contains("resume app");
    assert!(!names_it("replay a --again --dry-run"));

    project.run("pause app").ok();
    let actions = ["replay a --again --dry-run", "replay a --again --yes", "release a --yes"];
    assert_eq!(actions.map(names_it), [true; 3]);
}

#[test]
fn a_variant_is_shown_as_a_diff_and_released_by_its_id() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    project.send(r#"{"id":"a","amount":10}"#, "kyc -");
    project.wait_for("done", &["a"]);
    project.run("events release a --yes").fails_with("not held");
    project.send(r#"{"id":"a","amount":99}"#, "kyc -");

    let details = project.run("events show a").ok().out;
    assert!(details.contains("differs in /amount") && !details.contains("\"amount\""), "{details}");
    assert!(project.run("events show a --diff").ok().out.contains("+   \"amount\": 99"));
    project.run("events release a --yes").ok();
    assert_eq!(app.wait_for("a", 2)[1].body, r#"{"id":"a","amount":99}"#);
}

#[test]
fn filters_choose_by_source_type_time_and_field() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    project.send(r#"{"id":"a","event":"x.made","user":7}"#, "kyc -");
    project.send(r#"{"id":"b","event":"y.made","user":8}"#, "kyc -");
    project.send(r#"{"eventId":"a","type":"x.gone"}"#, "returns -");
    assert_eq!(project.ids("--source kyc"), ["a", "b"]);
    assert_eq!(project.ids("--type x.*"), ["a", "a"]);
    assert_eq!(project.ids("--where /user=8"), ["b"]);
    assert_eq!(project.ids("--since 2020-01-01 --limit 2 --oldest-first"), ["a", "b"]);
    assert_eq!(project.ids("--until 1h"), [""; 0]);
    assert_eq!(project.run("events list --since 2027-01-02T03:04").code, 2);
    project.run("events show a").fails_with("several sources");
    assert_eq!(project.json("events show a --source returns")[0]["type"], "x.gone");
}

#[test]
fn following_shows_each_event_once() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    project.send("", "kyc --id before");
    let _follow = project.spawn("events list --follow", "follow.log");
    for id in ["before", "during", "after"] {
        if id != "before" {
            project.send("", &format!("kyc --id {id}"));
        }
        eventually(id, || project.read("follow.log").contains(id));
    }
    assert_eq!(project.read("follow.log").lines().count(), 4);
}

#[test]
fn an_erasure_leaves_no_trace_in_any_file_and_a_resend_restores_nothing() {
    let config = SHIPPED.replace("url = \"http://127.0.0.1:0/demo\"", "handler = 'myaza-status'");
    let project = Project::new(&config);
    let _dev = project.dev();
    let body = |user: &str, status: &str| {
        let at = "2027-01-01T00:00:00Z";
        format!(r#"{{"verificationId":"{user}","status":"{status}","changedAt":"{at}"}}"#)
    };
    let send = |id: &str, body: &str| {
        project.send(body, &format!("kyc - --id {id} --type verification.status_updated"))
    };
    let holding = |marker: &str| {
        let files = fs::read_dir(project.path(".pokea")).unwrap().map(|file| file.unwrap().path());
        files
            .filter(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(marker))
            .count()
    };
    send("a", &body("u1", "MARKER-first"));
    send("b", &body("u2", "BYSTANDER"));
    project.wait_for("done", &["a", "b"]);
    send("a", &body("u1", "MARKER-variant"));
    assert!(holding("MARKER-first") > 0 && holding("MARKER-variant") > 0);

    assert_eq!(project.run("events erase --where /verificationId=u3 --yes").code, 1);
    project.run("events erase --where /verificationId=u1").fails_with("no terminal");
    let receipt = project.json("events erase --where /verificationId=u1 --yes").remove(0);
    assert_eq!((receipt["events"].as_array().unwrap().len(), &receipt["records"]), (2, &1.into()));
    assert!(receipt["remains"].to_string().contains("backup"));
    assert_eq!(holding("MARKER"), 0);

    assert_eq!(send("a", &body("u1", "MARKER-first"))["outcome"], "duplicate");
    assert_eq!(holding("MARKER"), 0);
    assert!(project.run("events show b --body").ok().out.contains("BYSTANDER"));
}

#[test]
fn a_variant_goes_alone_by_its_key_and_with_its_first_event_by_a_field() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    project.send(r#"{"id":"a"}"#, "kyc -");
    project.wait_for("done", &["a"]);
    project.send(r#"{"id":"a","forged":true}"#, "kyc -");
    let held = project.json("events list --state held").remove(0);
    project.run(&format!("events erase {} --yes", held["key"].as_str().unwrap())).ok();
    assert_eq!(project.ids("--state held"), [""; 0]);
    assert_eq!(project.run("events show a --body").ok().out, r#"{"id":"a"}"#);

    project.send(r#"{"id":"a","user":7}"#, "kyc -");
    assert_eq!(project.json("events erase --where /user=7 --dry-run").len(), 2);
    project.run("events erase --where /user=7 --yes").ok();
    assert_eq!(project.ids("--state erased"), ["a"; 3]);
}
