//! A failure can be logged.

use pokea_jq::Failure;

use crate::transform;

#[test]
fn no_failure_quotes_the_event() {
    let body = r#"{"s":"secret","n":987654321,"o":{"secret":987654321},"a":["secret",987654321]}"#;
    let expressions = r#"
        .s.a; .n[0]; .o[.n]; .a[.s]; .n[.s]; .s[]; .s + .n; .o - .s; -.s; .s | tonumber; .s | fromjson;
        .s | fromdate; .n * .n | todate; [.n] | implode; .a | implode; error(.s); error(.o); error("a \(.s)");
        .s | error; error("" + .s); error(.s | ascii_upcase); error(.o | keys[0]); error(.s[:6]); {(.n): 1};
        .s | sort; .n | ltrimstr("a"); .s | floor; path(.s + "x"); .s.a = 1; del(.s[.s]); .a[-.n] = 1;
        .s | contains(1); [.o] | join(","); .s + "!" | @base64d; .s as $s | 1 | strftime($s + "%");
        try .n[.s] catch error; .s | has("a"); .n | test("a"); .o[:.s]; .a[:.s]; error(.n); .n / 0"#;
    for expression in expressions.split(';') {
        let Err(Failure::Error(message)) = transform(expression, body) else {
            panic!("{expression} did not fail");
        };
        assert!(
            !message.to_lowercase().contains("secre") && !message.contains("9876"),
            "{message}"
        );
    }
}

#[test]
fn a_failure_names_types_and_the_expressions_own_words() {
    let message =
        |expression| transform(expression, r#"{"customer":"cus_1"}"#).unwrap_err().to_string();
    assert_eq!(message(".customer.email"), r#"cannot index a string with "email""#);
    assert_eq!(message(".items[]"), "cannot use null as an array or an object");
    assert_eq!(message(r#"error("no amount")"#), "no amount");
    assert_eq!(message("error(.customer)"), "it called `error`");
}
