//! What an expression sees of an event.

use pokea_jq::{Condition, Event, Failure, Input, Transform};

use crate::{input, run, transform};

fn labelled_as_a_form(body: &str) -> Input {
    let content_type = Some("Application/X-WWW-Form-Urlencoded; charset=utf-8");
    Input::new(&Event { content_type, body: body.as_bytes(), ..Event::default() })
}

#[test]
fn variables_describe_the_event() {
    let input = Input::new(&Event {
        source: "shop",
        id: "7",
        event_type: "orders/paid",
        body: b"{}",
        headers: vec![("X-Shop", "a"), ("via", "1"), ("via", "2")],
        query: "tenant=a%20b",
        content_type: None,
    });
    let transform =
        Transform::compile_with_state("[$source, $id, $type, $headers, $query, $state]");
    assert_eq!(
        transform.unwrap().apply(&input, Some(r#"{"n":1.50}"#)).unwrap(),
        r#"["shop","7","orders/paid",{"x-shop":"a","via":"1, 2"},{"tenant":"a b"},{"n":1.50}]"#
    );
}

#[test]
fn a_form_is_an_object_of_strings() {
    let form = labelled_as_a_form("To=%2B44+1&n=1&tag=a&tag=b&tag=c&empty");
    assert_eq!(
        run(".", &form).unwrap(),
        r#"{"To":"+44 1","n":"1","tag":["a","b","c"],"empty":""}"#
    );
    assert_eq!(run(".a", &labelled_as_a_form(r#"{"a":1}"#)).unwrap(), "1");
    assert_eq!(run(".", &labelled_as_a_form(r#"{"a":1"#)), Err(Failure::Unreadable));
}

#[test]
fn odd_json_is_read_as_jq_reads_it() {
    let body = b"\xef\xbb\xbf { \"a\" : 1 , \"\\u0062\" : \"\xff\\u00e9\" , \"a\" : [ ] }\r\n";
    assert_eq!(transform(".", body).unwrap(), "{\"a\":[],\"b\":\"\u{fffd}é\"}");
    assert_eq!(transform(".[-1:]", r#""cut \ud83d""#).unwrap(), "\"\u{fffd}\"");
    assert_eq!(transform(".", " 12\n").unwrap(), "12");
}

#[test]
fn another_kind_of_body_is_never_transformed_and_has_no_fields() {
    for body in ["<email>a@b.test</email>", "", r#"{"a":1} {"a":2}"#, r#"{"a":"#] {
        assert_eq!(transform("del(.. | .email?)", body), Err(Failure::Unreadable));
        let holds = |text| Condition::compile(text).unwrap().holds(&input(body));
        assert_eq!(holds(".a == 1"), Err(Failure::Unreadable));
        assert_eq!(holds(r#"$type == """#), Ok(true));
    }
}

#[test]
fn no_expression_changes_the_input_of_the_next() {
    let input = input(r#"{"a":{"b":[1]},"s":"x"}"#);
    run(r#".a.b[0] = 2 | .s += "y" | del(.a)"#, &input).unwrap();
    assert_eq!(run(".", &input).unwrap(), r#"{"a":{"b":[1]},"s":"x"}"#);
}
