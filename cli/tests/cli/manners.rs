//! What every command owes a terminal, a pipe and a person who has made a mistake.

use std::{fs, io};

use serde_json::json;

use crate::project::{Project, SHIPPED};

#[test]
fn outside_text_is_escaped_wherever_it_is_shown() {
    let hostile = "x\u{1b}[2J\u{7}\u{9b}\u{7f}\u{202e}\u{2028}\r";
    let project = Project::new(&SHIPPED.replace("alkax", "stripe"));
    let dev = project.dev();
    let mut shown = String::new();
    for field in ["one", "two"] {
        let body =
            json!({ "id": "a", "event": "b", hostile: field, "text": format!("{hostile}{field}") });
        project.send(&body.to_string(), "kyc -");
    }
    let text = "x\u{202e}y";
    project.send(&json!({ "id": text, "type": hostile }).to_string(), "returns -");
    for command in
        ["list", "list --json", "show a --diff", "show a --diff --json", &format!("show {text}")]
    {
        shown += &project.run(&format!("events {command}")).ok().out;
    }
    shown += &project.run(&format!("events show {hostile}")).fails_with("no event").err;
    assert_eq!(project.json("events list --source returns")[0]["type"], hostile);
    dev.interrupt();
    shown += &project.read("dev.log");

    assert!(shown.contains(r"\u{202e}") && shown.contains(r"\u202e"), "{shown}");
    assert!(
        shown.chars().all(|char| char == '\n' || char == ' ' || char.is_ascii_graphic()),
        "{shown:?}"
    );
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_exit_code() {
    let project = Project::new(SHIPPED);
    project.pipe("key", "secret add kyc").ok();
    for (arguments, code) in [("schemes", 0), ("completions bash", 0), ("status", 0), ("doctor", 1)]
    {
        let (_, writer) = io::pipe().unwrap();
        let output = project.command(arguments).stdout(writer).output().unwrap();
        let err = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(code) && !err.contains("error:"),
            "{arguments}: {err}"
        );
    }
}

#[test]
fn a_mistake_in_the_configuration_is_shown_without_any_secret() {
    let project = Project::new(&format!(
        "\u{feff}{}",
        SHIPPED.replace("\"myaza\"", "\"myza\"").replace('\n', "\r\n")
    ));
    let err = project.run("dev").fails_with("pokea.toml:8:10").err;
    assert!(err.contains("8 | scheme = \"myza\"\n  |          ^^^^^^\n"), "{err}");

    for line in [
        "secret = \"MARKER\"",
        "secret = MARKER",
        "url = 'https://a:MARKER@b.invalid'",
        "MARKER0123456789abcdef0123",
    ] {
        project.write(
            "pokea.toml",
            SHIPPED.replace("[sources.returns]", &format!("{line}\n[sources.returns]")),
        );
        assert!(
            !project.run("status").fails_with("pokea.toml:10").err.contains("MARKER"),
            "{line}"
        );
    }
}

#[test]
fn a_missing_project_or_data_folder_is_named_and_not_made() {
    let project = Project::new(SHIPPED);
    project.run("events erase a --yes --data typo").fails_with("no data folder typo");
    project.run("status --stack live --data here").fails_with("its own data");
    fs::remove_file(project.path("pokea.toml")).unwrap();
    project.run("dev").fails_with("pokea init");
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 0);
}

#[test]
fn the_schema_describes_the_configuration() {
    assert!(Project::new(SHIPPED).json("schema")[0]["properties"]["sources"].is_object());
}

#[test]
fn the_manual_names_every_command() {
    let help = Project::new(SHIPPED).run("--help").ok().out;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names =
        commands.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let manual = include_str!("../../../docs/commands.md");
    let missing: Vec<_> =
        names.filter(|name| !manual.contains(&format!("`pokea {name}"))).collect();
    assert_eq!(missing, [""; 0]);
}
