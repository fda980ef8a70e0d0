//! What a sound file comes to.

use std::time::Duration;

use pokea_inbox::{
    Config,
    config::{DEFAULT_RETENTION, Ordering, Service, Target, UrlPart},
};
use serde_json::json;

use crate::{BASE, ROUTE};

const HOUR: Duration = Duration::from_secs(3600);

fn with(more: &str) -> Config {
    Config::parse(&format!("{BASE}{more}")).unwrap()
}

fn ordering(key: &str, version: &str, unless: Option<&str>) -> Option<Ordering> {
    Some(Ordering {
        key: key.into(),
        version: version.into(),
        unless: unless.map(Into::into),
        kind: None,
    })
}

#[test]
fn defaults_keep_events_ninety_days_and_retry_for_about_a_week() {
    let config = with(ROUTE);
    assert_eq!(config.retention("kyc"), Some(DEFAULT_RETENTION));
    let app = &config.destinations["app"];
    assert_eq!(app.timeout, Duration::from_secs(15));
    assert_eq!(app.retries[..3], [5, 10, 20].map(Duration::from_secs));
    assert_eq!(app.retries.iter().max(), Some(&HOUR));
    let total: Duration = app.retries.iter().sum();
    assert!(total * 4 / 5 > 6 * 24 * HOUR && total < 8 * 24 * HOUR, "{total:?}");
}

#[test]
fn a_source_takes_its_own_retention_and_addresses() {
    assert_eq!(with("retention = 'forever'").retention("kyc"), None);
    assert_eq!(with("retention = '1d'").retention("kyc"), Some(24 * HOUR));
    let config = with("allow_ips = ['203.0.113.7', '::ffff:192.0.2.1', '2001:db8::/32']");
    let allowed: Vec<_> = config.sources["kyc"].allow_ips.iter().map(|it| it.to_string()).collect();
    assert_eq!(allowed, ["203.0.113.7/32", "192.0.2.1/32", "2001:db8::/32"]);
}

#[test]
fn ordering_is_inherited_field_by_field_from_scheme_to_source_to_route() {
    let of_route = |source: &str, route: &str| {
        with(&format!("{source}\n{ROUTE}{route}")).routes.remove(0).order
    };
    assert_eq!(of_route("", ""), ordering("/verificationId", "/changedAt", Some("/id")));
    assert_eq!(of_route("order.key = '/vid'", ""), ordering("/vid", "/changedAt", Some("/id")));
    assert_eq!(
        of_route("order.key = '/vid'", "order.version = '/n'"),
        ordering("/vid", "/n", Some("/id"))
    );
    assert_eq!(of_route("order = false", ""), None);
    assert_eq!(of_route("", "order = false"), None);
}

#[test]
fn an_ordering_of_other_events_does_not_inherit_the_exception_that_would_void_it() {
    let config = with("order = { key = '/data/id', version = '/createdAt' }");
    assert_eq!(config.sources["kyc"].order, ordering("/data/id", "/createdAt", None));
}

#[test]
fn every_kind_of_destination_is_read() {
    let config = with(
        r#"
        [destinations]
        queue.sqs = "arn:aws:sqs:eu-west-1:123456789012:orders.fifo"
        bus.eventbridge = "arn:aws-cn:events:cn-north-1:123456789012:event-bus/default"
        function.lambda = "arn:aws:lambda:eu-west-1:123456789012:function:refund:live"
        code = { handler = "tally", settings = { since = 2027-01-01, states = [3, "ok"] } }

        [destinations.web]
        url = "http://[::1]:3000/hooks"
        timeout = "2s"
        retries = ["5s", "1m"]
        headers = { X-Team = "pay", authorization = { secret = "token", prefix = "Bearer " } }
        "#,
    );
    let target = |name: &str| &config.destinations[name].target;
    for (name, kind) in
        [("queue", Service::Sqs), ("bus", Service::EventBridge), ("function", Service::Lambda)]
    {
        assert!(matches!(target(name), Target::Service { service, .. } if *service == kind));
    }
    let Target::Handler { settings, .. } = target("code") else { panic!("not a handler") };
    assert_eq!(*settings, json!({ "since": "2027-01-01", "states": [3, "ok"] }));

    let Target::Http { headers, .. } = target("web") else { panic!("not HTTP") };
    let headers: Vec<_> =
        headers.iter().map(|it| (it.name.as_str(), &*it.prefix, it.secret.as_deref())).collect();
    assert_eq!(headers, [("x-team", "pay", None), ("authorization", "Bearer ", Some("token"))]);
    assert_eq!(config.destinations["web"].retries, [5, 60].map(Duration::from_secs));
    assert_eq!(config.destinations["web"].timeout, Duration::from_secs(2));
}

#[test]
fn a_reconcile_url_is_split_at_its_fields() {
    let config =
        with(&format!("{ROUTE}reconcile.url = 'https://x.example/r/{{/data/id}}?v={{/v}}'"));
    let (text, field) = (|it: &str| UrlPart::Text(it.into()), |it: &str| UrlPart::Field(it.into()));
    assert_eq!(
        config.routes[0].reconcile.as_ref().unwrap().url,
        [text("https://x.example/r/"), field("/data/id"), text("?v="), field("/v")]
    );
}

#[test]
fn a_narrow_route_may_precede_a_wide_route_with_other_settings() {
    let config = with(&format!(
        "{ROUTE}types = ['a.*']\nreconcile.url = 'https://x.example/a'\n\
         {ROUTE}reconcile.url = 'https://x.example/any'"
    ));
    assert_eq!(config.routes_for("kyc", "a.made").count(), 2);
    assert_eq!(config.routes_for("kyc", "b.made").count(), 1);
}

#[test]
fn effects_are_routed_from_the_outbox() {
    let config = with("[[routes]]\nsource = 'outbox'\nto = 'app'");
    assert_eq!(config.routes_for("outbox", "refund").count(), 1);
}

#[test]
fn a_source_can_use_a_scheme_of_the_files_own() {
    let config = with("[schemes.mine]\nextends = 'alkax'\n[sources.returns]\nscheme = 'mine'");
    assert!(config.sources["returns"].scheme.callbacks());
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let unix = format!("{BASE}[destinations.code]\nhandler = 'x'\nsettings.text = '''a\nb'''\n");
    let windows = format!("\u{feff}{}", unix.replace('\n', "\r\n"));
    let destinations = |text: &str| format!("{:?}", Config::parse(text).unwrap().destinations);
    assert_eq!(destinations(&windows), destinations(&unix));
}
