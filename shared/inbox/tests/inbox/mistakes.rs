//! Each mistake is shown at its place, with its fix.

use pokea_inbox::Config;

use crate::{BASE, ROUTE};

/// The error must point at the text between « and », on Unix and on Windows, and say `expected`.
#[track_caller]
fn refuses_file(marked: &str, expected: &str) {
    for marked in [marked.to_owned(), format!("\u{feff}{}", marked.replace('\n', "\r\n"))] {
        let (before, rest) = marked.split_once('«').unwrap();
        let (blamed, after) = rest.split_once('»').unwrap();
        let text = format!("{before}{blamed}{after}");
        let error = Config::parse(&text).map(drop).expect_err(&marked);
        assert_eq!(&text[error.span.clone()], blamed, "{error}");
        assert_eq!((error.span.start, error.line), (before.len(), before.split('\n').count()));
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[track_caller]
pub fn refuses(more: &str, expected: &str) {
    refuses_file(&format!("{BASE}{more}"), expected);
}

#[track_caller]
pub fn refuses_destination(keys: &str, expected: &str) {
    refuses(&format!("[destinations.other]\n{keys}"), expected);
}

#[track_caller]
fn refuses_headers(headers: &str, expected: &str) {
    refuses_destination(&format!("url = 'https://x.example'\nheaders = {{ {headers} }}"), expected);
}

#[test]
fn an_apis_header_is_checked_like_a_destinations() {
    let api = "[apis.acme]\nurl = 'https://api.example.com'\nlist = '/events'\nid = '/id'\n\
               time = '/at'\nnext.parameter = 'after'\ndays = 3\nrequests_per_second = 1";
    refuses(&format!("{api}\nheaders.X-Api-Key = «'hush'»"), "holds a credential");
    refuses(&format!("{api}\nheaders.«'X Version'» = '2'"), "not a header's name");
}

#[test]
fn a_misspelt_word_gets_the_nearest_one() {
    refuses("«retension» = '9d'", "did you mean `retention`?");
    refuses("order = { «kye» = '/a' }", "did you mean `key`?");
    refuses("«colour» = 'red'", "choose from `scheme`, `url`");
    refuses("[[«route»]]", "did you mean `routes`?");
    refuses("[sources.returns]\nscheme = «'Alkx'»", "did you mean `alkax`?");
    refuses("[[routes]]\nsource = «'kcy'»\nto = 'app'", "did you mean `kyc`?");
    refuses("[[routes]]\nsource = 'kyc'\nto = «'ap'»", "did you mean `app`?");
}

#[test]
fn a_limit_that_could_not_be_kept_is_refused() {
    let refuses = |key: &str, expected| {
        refuses_destination(&format!("url = 'https://x.example'\n{key}"), expected);
    };
    for rate in ["5", "5/d", "0.5/s", "-1/s", "/s", "5 per second"] {
        refuses(&format!("rate = «'{rate}'»"), r#""5/s", "30/m""#);
    }
    refuses("rate = «5»", r#""5/s""#);
    refuses("rate = «'0/s'»", "pokea pause");
    refuses("concurrency = «'10'»", "expected a whole number");
    refuses("concurrency = «0»", "from 1 to 4096");
    refuses("concurrency = «-3»", "from 1 to 4096");
    refuses("give_up_on = [410, «200»]", "from 300 to 599");
    refuses("give_up_on = «410»", "expected a list");
    refuses_destination("handler = 'x'\n«give_up_on» = [410]", "with `url`");
}

#[test]
fn a_value_of_the_wrong_shape_is_explained() {
    refuses("window = «300»", "has a unit");
    refuses("window = «'300'»", "a number and a unit");
    refuses("order = «'no'»", "expected false or a table");
    refuses(&format!("{ROUTE}types = «'a.*'»"), "expected a list");
    refuses("«[routes]»\nsource = 'kyc'", "[[routes]]");
    refuses("«[sources.returns]»", "`scheme` is missing");
    refuses("«environment» = 'sandbox'", "top of the file");
    refuses("«secret» = 'hunter2'", "pokea secret add");
    refuses("«scheme» = 'alkax'", "give each key and table once");
}

#[test]
fn a_file_from_a_word_processor_or_with_nothing_in_it_is_explained() {
    let help = |text: &str| Config::parse(text).map(drop).unwrap_err().help;
    assert!(help("environment = “production”").contains("curly quotes"));
    assert!(help("environment\u{a0}= 'production'").contains("no-break space"));
    assert!(help("e\0n\0v\0").contains("UTF-8"));
    assert!(help("environment = 'a'\r[sources]\r").contains("lone CR"));
    assert!(help("```toml\nenvironment = 'a'\n```").contains("code fence"));
    assert!(help("").contains("start the file with environment"));
}

#[test]
fn names_are_plain_unreserved_and_distinct() {
    refuses_file("environment = «'Prod 1'»", "not a valid name");
    refuses("[sources.«'a/b'»]\nscheme = 'alkax'", "not a valid name");
    refuses("[sources.«outbox»]\nscheme = 'alkax'", "reserved");
    refuses("[sources.«callback-sealing»]\nscheme = 'alkax'", "reserved");
    refuses("[destinations.«kyc»]\nhandler = 'x'", "same name");
}

#[test]
fn source_settings_that_would_do_harm_are_refused() {
    refuses("retention = «'23h'»", "count as a new event");
    refuses("«[sources.returns]»\nscheme = 'alkax'\nwindow = '60d'", "\"120d\"");
    refuses("[sources.checks]\nscheme = 'persona'\nretention = «'2d'»", "\"4d\"");
    refuses("retention = «'never'»", "\"forever\"");
    refuses("retention = «'9999y'»", "\"forever\"");
    refuses("allow_ips = «[]»", "nobody");
    refuses("allow_ips = ['192.0.2.1', «'example.com'»]", "not an IP address");
    refuses("order.key = «'data.id'»", "JSON pointer");
    refuses("order.version = «'/created '»", "remove the space");
    refuses("[sources.returns]\nscheme = 'alkax'\norder = «{ key = '/id' }»", "both");
    refuses("[schemes.mine]\nalgorithm = «'hmac-sha224'»", "Pokea has `hmac-");
    refuses("[schemes.mine]\nalgorithm = «'HMAC_SHA256'»", "did you mean `hmac-sha256`?");
    refuses("[schemes.mine]\nextends = «'our-own-shop'»", "`pokea schemes` lists");
    refuses("[schemes.mine]\nextends = «'strpe'»", "did you mean `stripe`?");
    refuses("[sources.texts]\nscheme = «'twilio'»", "signs the public URL");
}

#[test]
fn a_header_that_could_never_be_forwarded_is_refused() {
    for name in ["Authorization", "x-api-key", "X-Myaza-Signature-V2", "x-forwarded-for"] {
        refuses(&format!("forward_headers = ['x-a', «'{name}'»]"), "never keeps");
    }
    refuses("forward_headers = [«'pokea-*'»]", "Pokea controls");
    refuses("forward_headers = [«'x-a, x-b'»]", "not a header's name");
}

#[test]
fn a_route_that_cannot_be_signed_as_its_sender_is_refused() {
    let route = |source| {
        format!(
            "[sources.bot]\nscheme = 'discord'\n\
             [destinations.same]\nurl = 'https://x.example'\nsign_as = 'sender'\n\
             [[routes]]\nsource = '{source}'\nto = «'same'»"
        )
    };
    refuses(&route("bot"), "private key");
    refuses(&route("outbox"), "has no sender");
    refuses_destination("handler = 'x'\n«sign_as» = 'sender'", "only a destination with `url`");
    refuses_destination("url = 'https://x.example'\nsign_as = «'stripe'»", "`sender`");
}

#[test]
fn a_destination_is_exactly_one_thing() {
    refuses("«[destinations.other]»", "leads nowhere");
    refuses_destination("url = 'https://x.example'\n«handler» = 'x'", "both `url` and `handler`");
    refuses_destination("handler = 'x'\n«headers» = {}", "only a destination with `url`");
    refuses_destination("url = 'https://x.example'\n«settings» = {}", "with `handler`");
    refuses_destination("handler = 'x'\ntimeout = «'61s'»", "out of range");
    refuses_destination("handler = 'x'\nretries = ['1s', «'5M'»]", "minutes are");
}

#[test]
fn an_arn_names_one_resource_of_the_right_service() {
    for arn in [
        "https://sqs.eu-west-1.amazonaws.com/123456789012/orders",
        "arn:aws:sns:eu-west-1:123456789012:orders",
        "arn:aws:sqs:eu-west-1:123456789012:*",
        "arn:aws:sqs:*:123456789012:orders",
        "arn:aws:sqs:eu-west-1:1234:orders",
    ] {
        refuses_destination(&format!("sqs = «'{arn}'»"), "not the ARN of a queue");
    }
    let rule = "eventbridge = «'arn:aws:events:eu-west-1:123456789012:rule/x'»";
    refuses_destination(rule, "event-bus/NAME");
}

#[test]
fn a_url_is_encrypted_or_stays_on_this_machine() {
    for (url, expected) in [
        ("http://app.example.com", "use https://"),
        ("http://localhost.example.com", "use https://"),
        ("http://127.0.0.1.example.com", "use https://"),
        ("http://192.168.0.1", "use https://"),
        ("app.example.com/hooks", "not an HTTPS URL"),
        ("ftp://localhost", "not an HTTPS URL"),
        ("https://user:word@app.example.com", "credentials"),
        ("https://app.example.com/#hooks", "never sent"),
        ("https://app.example.com/ ", "white space"),
    ] {
        refuses_destination(&format!("url = «'{url}'»"), expected);
        refuses(&format!("{ROUTE}reconcile.url = «'{url}'»"), expected);
    }
}

#[test]
fn no_event_can_choose_where_a_reconciliation_goes() {
    for (url, expected) in [
        ("https://{/shop}.example.com/x", "host or port"),
        ("https://api.example.com{/path}", "host or port"),
        ("https://api.example.com:{/port}/x", "host or port"),
        ("https:///{/host}", "host or port"),
        ("{/url}", "not an HTTPS URL"),
        ("https://api.example.com/{id}", "JSON pointer"),
        ("https://api.example.com/{/id", "no partner"),
        ("https://api.example.com/id}", "no partner"),
    ] {
        refuses(&format!("{ROUTE}reconcile.url = «'{url}'»"), expected);
    }
}

#[test]
fn headers_hold_no_credential_and_none_of_pokeas_own() {
    for name in ["Webhook-Signature", "pokea-source", "idempotency-key", "Host", "content-length"] {
        refuses_headers(&format!("«{name}» = 'x'"), "Pokea controls");
    }
    for name in ["Authorization", "x-api-key", "x-auth-token", "cookie"] {
        refuses_headers(&format!("{name} = «'x'»"), "pokea secret add");
    }
    refuses_headers("X-A = '1', «x-a» = '2'", "twice");
    refuses_headers("«'x-a:'» = '1'", "not a header's name");
    refuses_headers(r#"x-a = «"1\r\nx-b: 2"»"#, "one line");
    refuses_headers("authorization.secret = «'app'»", "signing key");
    refuses_headers("authorization.secret = «'9f86d081884c7d659a2feaa0'»", "looks like a secret");
}

#[test]
fn a_route_that_could_not_do_what_it_says_is_refused() {
    refuses(&format!("{ROUTE}types = «[]»"), "no event");
    refuses(&format!("{ROUTE}types = [«'a, b'»]"), "its own quotes");
    let (wide, narrow) = (format!("{ROUTE}types = ['a.*']\n"), format!("{ROUTE}types = ['a.b']\n"));
    refuses(
        &format!(
            "{wide}reconcile.url = 'https://a.example'\n{narrow}«reconcile».url = 'https://b.example'"
        ),
        "route 1 takes the same events",
    );
    refuses(&format!("{wide}{narrow}«order».key = '/other'"), "narrower route first");
    refuses(&format!("{narrow}«order» = false\n{wide}"), "route 2 takes the same events");
}

#[test]
fn a_source_reaches_at_most_thirty_two_destinations() {
    let route =
        |n| format!("[destinations.d{n}]\nhandler = 'x'\n[[routes]]\nsource = 'kyc'\nto = ");
    let most: String = (0..32).map(|n| format!("{}'d{n}'\n", route(n))).collect();
    assert!(Config::parse(&format!("{BASE}{most}")).is_ok());
    refuses(&format!("{most}{}«'d32'»", route(32)), "at most 32");
}

#[test]
fn a_secret_pasted_anywhere_is_never_repeated() {
    let file = format!(
        "{BASE}url = 'https://x.example'\nwindow = '5m'\nretention = '9d'\nallow_ips = ['::1']\n\
         {ROUTE}types = ['a']\norder = {{ key = '/k', version = '/v' }}\n\
         reconcile = {{ url = 'https://x.example', headers = {{ a = {{ secret = 's' }} }} }}\n\
         [destinations.queue]\nsqs = 'arn:aws:sqs:r:123456789012:q'\nretries = ['1s']\n\
         [schemes.mine]\nextends = 'alkax'"
    );
    assert!(Config::parse(&file).is_ok());
    let mut refused = 0;
    for secret in ["whsec_MARKER0123456789abcdef", "marker77", "98765432109876543"] {
        for word in file.split([' ', '\n', '[', ']']).filter(|word| !word.is_empty()) {
            for pasted in [secret.to_owned(), format!("'{secret}'")] {
                let Err(error) = Config::parse(&file.replacen(word, &pasted, 1)) else { continue };
                assert!(!format!("{error} {error:?}").contains(secret), "for {word}: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 200, "{refused}");
}
