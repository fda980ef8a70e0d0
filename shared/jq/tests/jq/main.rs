//! Expressions, through the crate's public names.

mod inputs;
mod language;
mod limits;
mod mistakes;
mod numbers;
mod privacy;

use pokea_jq::{Event, Failure, Input, Transform};

fn input(body: impl AsRef<[u8]>) -> Input {
    Input::new(&Event { body: body.as_ref(), ..Event::default() })
}

fn run(expression: &str, input: &Input) -> Result<String, Failure> {
    let transform = Transform::compile(expression);
    transform.unwrap_or_else(|mistake| panic!("{expression}: {mistake}")).apply(input, None)
}

fn transform(expression: &str, body: impl AsRef<[u8]>) -> Result<String, Failure> {
    run(expression, &input(body))
}

/// Checks each line of a table of `BODY  ::  EXPRESSION  ::  RESULT`, and reports all that differ.
fn assert_results(table: &str) {
    let wrong = table.lines().filter(|line| !line.trim().is_empty()).filter_map(|line| {
        let cells: Vec<_> = line.split("  ::  ").map(str::trim).collect();
        let result = transform(cells[1], cells[0]);
        (result.as_deref() != Ok(cells[2])).then(|| format!("{line}\n  gave {result:?}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
