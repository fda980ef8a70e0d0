//! No expression and no body can hang a thread, exhaust its memory or overflow its stack.

use pokea_jq::{Condition, Failure, Limit};

use crate::{input, run, transform};

fn stops(expression: &str, body: &str) -> Limit {
    match transform(expression, body) {
        Err(Failure::Limit(limit)) => limit,
        other => panic!("{expression} gave {:?}", other.map(|json| json.len())),
    }
}

#[test]
fn endless_work_stops_even_inside_try() {
    let doubled = "reduce range(60) as $_ (0; [., .])";
    for expression in [
        "try last(range(.)) catch 0",
        "[range(0; 1; 0)]?",
        ".  as $n | [] | .[$n] = 1",
        &format!("{doubled} | . == ."),
        &format!("{doubled} | tojson"),
        &format!("{doubled} | contains(.)"),
        &format!("{doubled} | last(..)"),
    ] {
        assert_eq!(stops(expression, "1e15"), Limit::Steps, "{expression}");
    }
}

#[test]
fn work_that_is_quadratic_in_the_body_stops() {
    let body = format!("{:?}", Vec::from_iter(0..2_000));
    assert_eq!(stops(". - .", &body), Limit::Steps);
    assert_eq!(stops(". as $all | sort_by($all[])", &body), Limit::Steps);
}

#[test]
fn growing_values_stop() {
    assert_eq!(stops(r#""x" * ."#, "1e12"), Limit::Memory);
    assert_eq!(stops(r#""x" * ."#, "5000000"), Limit::Output);
    let padded = format!(r#""{}""#, "x".repeat(1 << 20));
    assert_eq!(stops("reduce range(60) as $_ (.; . + .)", &padded), Limit::Memory);
    assert_eq!(stops(r#"[range(200) as $_ | . + "x"]"#, &padded), Limit::Memory);
    // Only what is alive counts, and a run that was stopped leaves nothing behind.
    assert_eq!(transform(r#"last(range(200) as $_ | . + "x" | 1)"#, &padded).unwrap(), "1");
}

#[test]
fn depth_is_bounded() {
    let nested = |levels| format!("{}1{}", r#"{"a":["#.repeat(levels), "]}".repeat(levels));
    for expression in [".", "walk(.)", "del(.. | .b?)", ". * .", "{a: getpath([paths][0])}"] {
        assert_eq!(transform(expression, nested(64)), Ok(nested(64)), "{expression}");
    }
    assert_eq!(stops(".", &nested(65)), Limit::Depth);
    assert_eq!(stops(".", &nested(100_000)), Limit::Depth);
    assert_eq!(
        stops("tojson | fromjson | fromjson", &format!("{:?}", nested(100_000))),
        Limit::Depth
    );
    assert_eq!(stops("reduce range(1e6) as $_ (.; [.])", "0"), Limit::Depth);

    let long_path = format!("{:?}", vec!["a"; 100_000]);
    assert_eq!(stops(". as $p | null | setpath($p; 1)", &long_path), Limit::Depth);
    assert_eq!(stops(". as $p | null | path(getpath($p))", &long_path), Limit::Depth);
}

#[test]
fn ordinary_work_fits_the_largest_body() {
    let item = r#"{"id":12345678901234567890123,"price":19.10,"email":"a@b.test","tax":{"rates":[3]},"sku":"A-1"}"#;
    let count = (3 << 20) / (item.len() + 1) - 1;
    let input = input(format!(r#"{{"items":[{}]}}"#, vec![item; count].join(",")));
    assert_eq!(Condition::compile("all(.items[]; .price > 19)").unwrap().holds(&input), Ok(true));
    let strip = "del(.. | objects | .email, .name, .phone, .address, .ip, .card, .iban, .note)";
    let stripped = run(strip, &input).unwrap();
    assert_eq!((stripped.matches("19.10").count(), stripped.contains("email")), (count, false));
}

#[test]
fn a_body_of_nothing_but_containers_runs_out_of_memory_and_not_the_worker() {
    assert_eq!(stops(".", &format!("[{}{{}}]", "{},".repeat(1 << 20))), Limit::Memory);
}
