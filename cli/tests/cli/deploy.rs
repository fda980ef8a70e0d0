//! What `pokea deploy` refuses before it needs SAM. The end-to-end tests have the rest.

use std::fs;

use axum::Router;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::project::Project;

fn new_project() -> Project {
    let project = Project::new("");
    fs::remove_file(project.path("pokea.toml")).unwrap();
    project.run("init --forward-to https://app.invalid").ok();
    project
}

#[test]
fn a_file_in_another_encoding_is_named_with_its_fix() {
    for file in ["pokea.toml", "samconfig.toml", "template.yaml"] {
        let project = new_project();
        // As Windows PowerShell's `>` writes it.
        let text = format!("\u{feff}{}", project.read(file));
        project.write(file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        project.run("deploy").fails_with(file).fails_with("save it again, as UTF-8");
    }
}

#[test]
fn a_stack_needs_a_name() {
    let project = new_project();
    let unset = project.run("deploy --stack=");
    assert!(unset.code == 2 && unset.err.contains("a value is required"), "{unset:?}");

    let samconfig = project.read("samconfig.toml");
    for name in ["\"\"", "1"] {
        project.write("samconfig.toml", samconfig.replacen("\"pokea\"", name, 1));
        project.run("deploy").fails_with("names no stack");
    }
}

#[test]
fn an_unfinished_first_deployment_is_not_taken_for_anothers_stack() {
    const STACKS: &str = "<DescribeStacksResponse><DescribeStacksResult><Stacks><member>\
        <StackStatus>CREATE_IN_PROGRESS</StackStatus>\
        </member></Stacks></DescribeStacksResult></DescribeStacksResponse>";
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, Router::new().fallback(STACKS)).into_future());

    let project = new_project();
    let output = project.command("deploy").env("AWS_ENDPOINT_URL", url).output().unwrap();
    let err = String::from_utf8(output.stderr).unwrap();
    assert!(err.contains("CREATE_IN_PROGRESS") && err.contains("has finished"), "{err}");
}
