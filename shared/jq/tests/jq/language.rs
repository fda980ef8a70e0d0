//! The language is the jq that people know.

use pokea_jq::{Condition, Failure};

use crate::{assert_results, input, transform};

/// The results in the table are those of jq 1.6.
#[test]
fn it_agrees_with_jq() {
    assert_results(include_str!("as_jq.txt"));
}

#[test]
fn it_has_what_later_versions_of_jq_added() {
    assert_results(
        r#"
        {"a":{"b":1,"c":2},"d":[5,6]}  ::  pick(.a.b, .d[1], .z)  ::  {"a":{"b":1},"d":[null,6],"z":null}
        " a "  ::  [trim, (-2 | abs), (if false then 1 end)]  ::  ["a",2," a "]
        "2027-01-04T13:00:00.5+01:00"  ::  fromdate | todate  ::  "2027-01-04T12:00:00Z"
        "#,
    );
}

#[test]
fn outside_text_stays_text() {
    assert_results(
        r#"
        {"n":"\",\"admin\":true,\"x\":\"\\(1)\n\u0000"}  ::  {text: "Hi \(.n)"}  ::  {"text":"Hi \",\"admin\":true,\"x\":\"\\(1)\n\u0000"}
        {"n":"<!channel> & 'co'"}  ::  @slack "<b> \(.n)"  ::  "<b> &lt;!channel&gt; &amp; 'co'"
        {"n":"<a href=\"x\">'"}  ::  @html "\(.n)"  ::  "&lt;a href=&quot;x&quot;&gt;&#39;"
        {"n":"a&b=/c"}  ::  @uri "https://x.test/?q=\(.n)"  ::  "https://x.test/?q=a%26b%3D%2Fc"
        "#,
    );
}

#[test]
fn a_result_is_exactly_one_json_value() {
    assert_eq!(transform(".[]", "[]"), Err(Failure::NoValue));
    assert_eq!(transform(".[]", "[1,2]"), Err(Failure::SeveralValues));
    assert_eq!(transform("range(1e18)", "0"), Err(Failure::SeveralValues));
    for not_json in ["{(1): 2}", "1 / 0", "0 / 0", "1 % 0", ".[0] = 1", "1, error"] {
        assert!(matches!(transform(not_json, "{}"), Err(Failure::Error(_))), "{not_json}");
    }
}

#[test]
fn a_condition_is_false_only_for_false_and_null() {
    let input = input(r#"{"zero":0,"no":false,"text":"x","list":[true,true]}"#);
    let holds = |text| Condition::compile(text).unwrap().holds(&input);
    assert_eq!([".zero", ".no", ".missing"].map(holds), [Ok(true), Ok(false), Ok(false)]);
    assert_eq!(holds(".list[]"), Err(Failure::SeveralValues));
    assert_eq!(holds(".text.a?"), Err(Failure::NoValue));
    assert!(matches!(holds(".text.a"), Err(Failure::Error(_))));
}
