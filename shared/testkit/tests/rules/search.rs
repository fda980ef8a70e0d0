//! Finding events by their content.

use pokea_operator::{FieldMatch, Filter, Search};

use crate::world::*;

async fn found(world: &World, search: Search) -> String {
    world.ids(&Filter { search, oldest_first: true, ..Filter::default() }).await.join(" ")
}

#[tokio::test(start_paused = true)]
async fn contains_finds_a_whole_value_wherever_and_however_it_is_written() {
    let world = World::new(TO_APP);
    let plain = |id| world.myaza_raw(id, "{}");
    let mut posts = Vec::from_iter(
        [
            ("field", r#"{"data":{"object":{"customer":"cus_7"}}}"#),
            ("list", r#"{"lines":[{},{"of":["cus_7"]}]}"#),
            ("escaped", r#"{"a":"cus\u005f7"}"#),
            ("nested", r#"{"Message":"{\"who\":\"cus_7\"}"}"#),
            ("form", "a=1&who=cus%5F7"),
            ("payload", "payload=%7B%22who%22%3A%22cus_7%22%7D"),
            ("xml", "<who>cus_7</who>"),
            ("entity", "<who>cus&#95;7</who>"),
            ("damaged", r#"{"a":[1,,{"who":"cus_7""#),
            ("longer", r#"{"customer":"cus_77","note":"not cus_7"}"#),
            ("name", r#"{"cus_7":1}"#),
            ("longer-xml", "<who>cus_77</who>"),
        ]
        .map(|(id, body)| world.myaza_raw(id, body)),
    );
    posts.push(plain("header").with("x-customer", "cus_7"));
    posts.push(Post { query: "who=cus_7".into(), ..plain("query") });
    for post in posts {
        assert_eq!(world.post(&post).await, "accepted");
        world.wait(SECOND).await;
    }
    let mut search = Search::default();
    search.contains = Some("cus_7".into());
    assert_eq!(
        found(&world, search).await,
        "field list escaped nested form payload xml entity damaged header query"
    );
}

#[tokio::test(start_paused = true)]
async fn conditions_combine() {
    let world = World::new(TO_APP);
    for (id, body) in [
        ("a", r#"{"n":5,"c":"x"}"#),
        ("b", r#"{"n":999,"c":"x"}"#),
        ("c", r#"{"n":999,"c":"y"}"#),
        ("d", "text"),
    ] {
        world.post(&world.myaza_raw(id, body)).await;
        world.wait(SECOND).await;
    }
    let mut both = field("/n=999");
    both.fields.push("/c=x".parse().unwrap());
    assert_eq!(found(&world, both).await, "b");
    assert_eq!(found(&world, Search::default().when(".n >= 999").unwrap()).await, "b c");
    assert_eq!(found(&world, field("/c=x").when(r#"$id != "a""#).unwrap()).await, "b");
}

#[test]
fn a_comparison_that_where_cannot_make_is_refused() {
    for text in ["amount>=999", "/amount>=999", "/a!=b", "/a==b", "/a = b", "/lines/*/sku=b", "/a"]
    {
        assert!(text.parse::<FieldMatch>().is_err(), "{text}");
    }
    assert!("/token=YQ==".parse::<FieldMatch>().is_ok());
}
