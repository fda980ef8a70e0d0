//! A mistake is refused when it is compiled, with its place and a fix.

use pokea_jq::{Condition, Transform};

#[test]
fn each_mistake_is_named_at_its_place() {
    // The expression, the part that is blamed, and words of the message or its help.
    let cases = [
        (" # only a comment", " # only a comment", "is empty"),
        (".a >", "", "expected a value"),
        (".a .b c", "c", "expected an operator"),
        ("{a: (.b}", "}", "closing parenthesis"),
        ("[.a, .b", "[", "never closed"),
        (r#".a == "paid"#, "\"", "never closed"),
        (".a == 'paid'", "'", "double quotes"),
        (".a == “paid”", "“", "double quotes"),
        (".a && .b", "&", "`and`"),
        (".a || .b", "||", "`or`"),
        (".a === 1", "===", "`==`"),
        ("1 < .a < 3", "<", "chained"),
        ("if .a then 1", "", "`else` or `end`"),
        (r#"test("\d")"#, "d", "double the backslash"),
        (".status == paid", "paid", "text has quotes"),
        (".a | lenght", "lenght", "did you mean `length`"),
        (r#"startswith(.a; "x")"#, "startswith", "number of arguments"),
        ("$header.x", "$header", "$headers"),
        ("$state.a", "$state", "`reconcile`"),
        (r#".status = "paid" and .live"#, r#".status = "paid" and .live"#, "`==`"),
        (".a | select(.b)", "select", "no value"),
        (r#".a | test("(")"#, "test", "regular expression"),
        (r#".a | test("a"; "q")"#, "test", "flags are"),
        (r#".a | test("a{9999}")"#, "test", "size limit"),
        (r#"{a: sub("\(.b)"; "")}"#, "sub", "written out"),
        ("env.HOME", "env", "no environment"),
        ("$ENV.HOME", "$ENV", "no environment"),
        ("now > .a", "now", "same result"),
        ("input", "input", "only input"),
        ("debug", "debug", "log"),
        ("halt", "halt", "not available"),
        ("halt(1)", "halt", "not available"),
        (r#"import "a" as $a; ."#, "import", "no file"),
        (r#"include "a"; ."#, "include", "no file"),
        ("[repeat(1)]", "repeat", "never end"),
        (r#""\(until(false; .))""#, "until", "never end"),
        ("[recurse(.a)]", "recurse", "never end"),
        ("def f: 1 + f; f", "f", "calls itself"),
        ("def f: def g: .[f]; g; f", "f", "calls itself"),
        ("path(reduce .[] as $_ (.; .a))", "reduce", "inside `del`"),
    ];
    let wrong = cases.iter().filter_map(|&(text, part, words)| {
        let mistake = Condition::compile(text).err();
        let is_right = mistake.as_ref().is_some_and(|mistake| {
            &text[mistake.span.clone()] == part && mistake.to_string().contains(words)
        });
        (!is_right).then(|| format!("{text}: {mistake:?}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn a_deep_or_long_expression_is_refused_without_a_crash() {
    for levels in [999, 4_096] {
        let nested = "[".repeat(levels) + &"]".repeat(levels);
        let negated = "-".repeat(levels * 2 - 1) + "1";
        for text in [nested, negated, "(".repeat(levels * 2), ".|".repeat(levels - 1) + "."] {
            assert!(Transform::compile(&text).is_err());
        }
    }
    assert!(Transform::compile(&" ".repeat(1 << 20)).is_err_and(|it| it.message.contains("8 KiB")));
}

#[test]
fn a_compiled_expression_serves_any_thread() {
    fn shared<T: Send + Sync>(_: &T) {}
    let condition = Condition::compile(r#".a | test("b")"#).unwrap();
    shared(&condition);
    let verdict = std::thread::spawn(move || condition.holds(&crate::input(r#"{"a":"abc"}"#)));
    assert_eq!(verdict.join().unwrap(), Ok(true));
}
