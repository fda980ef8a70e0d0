//! The keys of routes that filter, reshape and wait, and URLs that are secrets.

use pokea_inbox::{
    Config,
    config::{ExpressionKey, ExpressionMistake},
};

use crate::{
    BASE, ROUTE,
    mistakes::{refuses, refuses_destination},
};

#[test]
fn a_place_in_an_expression_is_found_in_every_kind_of_string() {
    let strings = [
        r#"'.a == "é\n" and «oops»'"#,
        r#"".a == \"\u00e9\\n\U0001F600\" and\t«oops»""#,
        "'''\n  .a # \"é\"\n  and «oops»\n'''",
        "\"\"\"\n  .a \\\n   \n  and \\  \n  «oops»\"\"\"",
    ];
    for string in strings {
        let marked = format!("{BASE}{ROUTE}{ROUTE}when = {string}\n");
        for marked in [format!("\u{feff}{}", marked.replace('\n', "\r\n")), marked] {
            let file = marked.replace(['«', '»'], "");
            let when = Config::parse(&file).unwrap().routes[1].when.clone().unwrap();
            let start = when.find("oops").unwrap();
            let (key, message, help) = (ExpressionKey::When, String::new(), String::new());
            let mistake =
                ExpressionMistake { route: 1, key, span: start..start + 4, message, help };

            let (error, before) = (mistake.locate(&file), marked.split_once('«').unwrap().0);
            assert_eq!(error.span, before.len()..before.len() + 4, "{string}");
            assert_eq!(error.line, before.split('\n').count());
        }
    }
}

#[test]
fn routes_that_share_a_delivery_must_agree_on_it() {
    let (a, b) = (format!("{ROUTE}types = ['a.*']\n"), format!("{ROUTE}types = ['x', '*.b']\n"));
    refuses(&format!("{a}transform = '.a'\n{b}«transform» = '.b'"), "route 1 can take the same");
    refuses(&format!("{a}{ROUTE}when = '.a'\n«transform» = '.b'"), "jq's `if`");
    refuses(
        &format!("{ROUTE}transform = '.a'\n«[[routes]]»\nsource = 'kyc'\nto = 'app'"),
        "`transform`",
    );
    refuses(&format!("{a}{b}«delay» = '1s'"), "another `delay`");
    refuses(&format!("{a}when = '.a'\n{b}«reconcile».url = 'https://a.example'"), "`reconcile`");

    let apart = format!("{a}transform = '.a'\n{ROUTE}types = ['b.*', '?', 'a']\ntransform = '.b'");
    let alike = format!("{a}when = '.a'\ntransform = '.'\n{a}when = '.b'\ntransform = '.'");
    for routes in [apart, alike] {
        let routes = Config::parse(&format!("{BASE}{routes}")).unwrap().routes;
        assert_ne!(routes[0].id, routes[1].id);
    }
}

#[test]
fn a_delay_or_condition_that_could_not_work_is_refused() {
    refuses(&format!("{ROUTE}delay = «'1M'»"), "minutes are");
    refuses(&format!("{ROUTE}delay = «'30'»"), "a number and a unit");
    refuses("[[routes]]\nsource = 'outbox'\nto = 'app'\n«when» = '.a'", "its handler chose");
}

#[test]
fn a_url_can_name_a_secret_but_no_variable() {
    refuses_destination("url = «'https://chat.example/${TOKEN}'»", r#"{ secret = "NAME" }"#);
    refuses_destination("url = «'${CHAT_URL}'»", "does not expand");
    refuses(&format!("{ROUTE}reconcile.url = «'https://${{HOST}}/{{/id}}'»"), "does not expand");
    refuses_destination("url.secret = «'https://chat.example/T0/B0'»", "looks like a secret");
    refuses_destination("url.secret = «'app'»", "signing key");
    refuses_destination("url = { secret = «'a'» }\nheaders.x.secret = 'a'", "a header");
}
