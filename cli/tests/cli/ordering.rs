//! The ways out of `superseded`, and of a source that is gone.

use crate::{app::App, project::Project};

fn send_status(project: &Project, id: &str, day: u8) {
    let body = format!(
        r#"{{"verificationId":"ver_1","status":"s","changedAt":"2020-01-0{day}T00:00:00Z"}}"#
    );
    project.send(&body, &format!("kyc - --id {id} --type verification.status_updated"));
}

#[test]
fn a_superseded_event_is_explained_and_released_and_its_mark_reset() {
    let app = App::answering(200);
    let project = Project::delivering_to(&app.url);
    let _dev = project.dev();
    send_status(&project, "newer", 5);
    project.wait_for("done", &["newer"]);
    send_status(&project, "older", 2);
    project.wait_for("superseded", &["older"]);

    let shown = project.run("events show older").ok();
    assert!(
        shown.out.contains("superseded by newer") && shown.err.contains("events release"),
        "{}",
        shown.out
    );
    assert!(project.run("events replay older").ok().err.contains("events release"));
    let again = project.run("events replay older --again --new-key --yes").ok().err;
    assert!(
        again.contains("will end as superseded") && again.contains("events release"),
        "{again}"
    );
    project.wait_for("superseded", &["older"]);
    project.run("events release older --yes").ok();
    app.wait_for("older", 1);

    assert_eq!(project.json("order reset kyc ver_1 --yes")[0]["destinations"][0], "app");
    send_status(&project, "oldest", 1);
    app.wait_for("oldest", 1);
}

#[test]
fn a_renamed_sources_event_shows_its_context_and_how_to_deliver_it() {
    let app = App::answering(500);
    let project = Project::delivering_to(&app.url);
    let dev = project.dev();
    project.send("", "kyc --id a");
    project.wait_for("dead", &["a"]);
    drop(dev);
    project.write("pokea.toml", project.read("pokea.toml").replace("kyc", "identity"));
    app.answer(200);
    let _dev = project.dev();

    assert!(!project.run("events show a").ok().out.contains("x-myaza-event-id"));
    let shown = project.run("events show a --context").ok();
    assert!(
        shown.out.contains("x-myaza-event-id: a") && !shown.out.contains("signature"),
        "{}",
        shown.out
    );
    assert!(shown.err.contains("--to DESTINATION"), "{}", shown.err);
    project.run("events replay a --to app").ok();
    project.wait_for("done", &["a"]);
}
