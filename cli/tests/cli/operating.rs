//! Dismissing, searching and exporting.

use std::process::Command;

use crate::{
    app::App,
    project::{Project, SHIPPED, eventually},
};

#[test]
fn a_poison_event_is_dismissed_kept_and_replayed_after_all() {
    let app = App::answering(500);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    project.send("", "kyc --id a");
    project.wait_for("dead", &["a"]);
    assert_eq!(project.run("events dismiss --yes").code, 2);
    project.run("events dismiss a").fails_with("Give up 1 delivery to app?");
    project.run("events dismiss --destination app --state dead --reason poison --yes").ok();
    assert_eq!(project.ids("--state dismissed"), ["a"]);
    assert_eq!(project.json("status")[0]["total"]["dead"]["count"], 0);
    assert!(project.run("events show a").ok().out.contains("dismissed for app: poison"));
    assert_eq!(project.run("events dismiss a --yes").code, 1);

    app.answer(200);
    project.run("events replay a").ok();
    app.wait_for("a", 1);
}

#[test]
fn a_customer_is_found_exported_and_erased_at_any_path() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    project.send(r#"{"id":"a","customer":"cus_7","n":5}"#, "kyc -");
    project.send(r#"{"id":"b","object":{"id":"cus_7"},"n":999}"#, "kyc -");
    project.send(r#"{"id":"c","customer":"cus_77","n":999}"#, "kyc -");
    assert_eq!(project.ids("--contains cus_7"), ["a", "b"]);
    assert_eq!(project.ids("--when .n>=999 --where /n=999 --where /id=c"), ["c"]);
    assert!(project.run("events list --contains nobody").ok().err.contains("Searched 3 events"));
    project.run("events list --when .n>=").fails_with("--when");

    let exported = project.run("events export --contains cus_7").ok().lines();
    assert_eq!(Vec::from_iter(exported.iter().map(|it| &it["id"])), ["a", "b"]);
    assert_eq!(exported[0]["body_base64"], "eyJpZCI6ImEiLCJjdXN0b21lciI6ImN1c183IiwibiI6NX0=");
    assert_eq!(exported[0]["context"]["headers"]["x-myaza-event-id"], "a");
    project.run("events erase --contains cus_7 --yes").ok();
    assert_eq!(project.ids("--state erased"), ["a", "b"]);
}

#[test]
fn erasing_an_id_removes_only_that_events_requests_from_quarantine() {
    let project = Project::new(
        r#"environment = "dev"
        sources.a = { scheme = "stripe", quarantine = "1d" }
        sources.b = { scheme = "stripe", quarantine = "1d" }"#,
    );
    let _dev = project.dev();
    project.send(r#"{"id":"1001"}"#, "a -");
    for (source, id) in [("a", "1001"), ("a", "2"), ("b", "1001"), ("b", "2")] {
        project.write("refused.json", format!(r#"{{"id":"{id}","amount":1001}}"#));
        eventually("a refusal", || {
            let mut send = project.command(&format!("send {source} refused.json"));
            let sent = send.env("POKEA_SECRET", "whsec_other").output().unwrap();
            String::from_utf8_lossy(&sent.stdout).contains("401")
        });
    }
    let kept =
        |source| project.json("status")[0]["arrivals"]["sources"][source]["quarantined"].clone();
    eventually("the quarantines to fill", || kept("a") == 2 && kept("b") == 2);

    project.run("events erase 2 --yes").fails_with("several sources");
    project.run("events erase 3 --yes").fails_with("there is no event");
    assert_eq!(project.json("events erase 1001 --yes")[0]["quarantined"], 1);
    assert_eq!([kept("a"), kept("b")], [1, 2]);
    project.run("events erase 2 --source b --yes").ok();
    assert_eq!([kept("a"), kept("b")], [1, 1]);
}

#[test]
fn the_url_of_a_killed_dev_is_not_used() {
    let project = Project::new(SHIPPED);
    drop(project.dev());
    assert!(project.path(".pokea/inbox.url").exists());
    assert!(project.json("callback returns customer first")[0]["url"].is_null());
}

#[test]
fn an_id_is_erased_in_each_of_its_scopes() {
    let project = Project::new(&SHIPPED.replace("alkax", "stripe"));
    let _dev = project.dev();
    for version in ["2025", "2026"] {
        project.send(&format!(r#"{{"id":"a","api_version":"{version}"}}"#), "returns -");
    }
    project.run("events erase a --yes").ok();
    assert_eq!(project.ids("--state erased"), ["a", "a"]);
}

#[test]
fn what_could_mean_two_things_is_refused() {
    let project = Project::new(SHIPPED);
    for (filter, words) in [
        ("--since 30M", "minutes or months"),
        ("--where /a!=b", "--when"),
        ("--where /a/*/b=c", "--contains"),
    ] {
        let ran = project.run(&format!("events replay {filter}"));
        assert!(ran.code == 2 && ran.err.contains(words), "{ran:?}");
    }
}

#[test]
fn an_algorithm_that_pokea_lacks_is_not_taken_for_a_misspelling() {
    let scheme = "[schemes.mine]\nextends = 'github'\nalgorithm = 'hmac-sha224'";
    let ran = Project::new(&format!("{SHIPPED}\n{scheme}")).run("schemes");
    assert!(ran.err.contains("not supported") && !ran.err.contains("did you mean"), "{ran:?}");
}

#[test]
fn a_replay_of_nothing_gives_the_actual_reason() {
    let project = Project::new(&format!("{SHIPPED}\n[sources.idle]\nscheme = 'myaza'"));
    let _dev = project.dev();
    let reason = |filter: &str| project.run(&format!("events replay {filter}")).ok().err;
    assert!(reason("--source kyc").contains("no event matches"));
    project.send("", "kyc --id a");
    project.send("", "idle --id b");
    project.wait_for("done", &["a"]);
    project.wait_for("unrouted", &["b"]);
    assert!(reason("--source kyc").contains("only with --again"));
    assert!(reason("--source idle").contains("no route"));
}

#[test]
fn ctrl_z_ends_a_replay_so_that_it_keeps_no_lock() {
    let project = Project::new(SHIPPED);
    let _dev = project.dev();
    let ids = Vec::from_iter((10..40).map(|number| number.to_string()));
    ids.iter().for_each(|id| drop(project.send("", &format!("kyc --id {id}"))));
    let mut replay = project.spawn("events replay --again --yes --json --rate 1", "replay.log");
    eventually("the first event", || project.read("replay.log").contains("destinations"));
    let id = replay.0.id().to_string();
    assert!(Command::new("sh").args(["-c", "kill -TSTP $0", &id]).status().unwrap().success());
    eventually("its end", || replay.0.try_wait().unwrap().is_some());
    assert!(project.read("replay.log").contains("the same command goes on"));
}
