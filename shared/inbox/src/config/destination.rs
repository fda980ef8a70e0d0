//! `[destinations.NAME]`.

use std::{iter, time::Duration};

use super::{
    Address, Destination, Service, Target,
    error::{Checked, Path},
    file::{self, OrTable},
    headers, limits, names, urls,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_TIMEOUT: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const MAX_WAIT: Duration = HOUR.saturating_mul(30 * 24);
const MAX_RETRIES: usize = 1_000;

pub fn resolve(mut destination: file::Destination, at: &Path) -> Checked<Destination> {
    let timeout = destination.timeout.take().map(|text| timeout(&text, &at.key("timeout")));
    let retries = destination.retries.take().map(|list| retries(list, &at.key("retries")));
    let rate = destination.rate.take().map(|text| limits::rate(&text, &at.key("rate")));
    let concurrency =
        destination.concurrency.map(|number| limits::concurrency(number, &at.key("concurrency")));
    let give_up_on = destination.give_up_on.clone().unwrap_or_default();
    Ok(Destination {
        target: target(destination, at)?,
        timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
        retries: retries.transpose()?.unwrap_or_else(default_retries),
        rate: rate.transpose()?,
        concurrency: concurrency.transpose()?,
        give_up_on: limits::final_statuses(give_up_on, &at.key("give_up_on"))?,
    })
}

/// The waits add up to seven and a half days. Jitter shortens them by a tenth on average.
fn default_retries() -> Vec<Duration> {
    let doubling = iter::successors(Some(Duration::from_secs(5)), |&wait| Some(HOUR.min(wait * 2)));
    doubling.take(190).collect()
}

fn timeout(text: &str, at: &Path) -> Checked<Duration> {
    let timeout = at.duration(text)?;
    if timeout.is_zero() || timeout > MAX_TIMEOUT {
        let help = r#"choose one above zero and up to "60s"; hand longer work to a queue"#;
        return Err(at.mistake("this timeout is out of range", help));
    }
    Ok(timeout)
}

fn retries(list: Vec<String>, at: &Path) -> Checked<Vec<Duration>> {
    if list.len() > MAX_RETRIES {
        let message = format!("there are more than {MAX_RETRIES} retries");
        return Err(at.mistake(message, "use fewer and longer waits").in_key());
    }
    at.list(list, |text, at| wait(&text, at))
}

pub fn wait(text: &str, at: &Path) -> Checked<Duration> {
    match at.duration(text)? {
        wait if wait <= MAX_WAIT => Ok(wait),
        _ => {
            Err(at.mistake("this wait is over 30 days", r#"shorten it; minutes are "m", not "M""#))
        }
    }
}

fn target(destination: file::Destination, at: &Path) -> Checked<Target> {
    let (url, is_secret) = match destination.url {
        Some(OrTable::Table(url)) => (Some(url.secret), true),
        Some(OrTable::Plain(url)) => (Some(url), false),
        None => (None, false),
    };
    let kinds = [
        ("url", url),
        ("sqs", destination.sqs),
        ("eventbridge", destination.eventbridge),
        ("lambda", destination.lambda),
        ("handler", destination.handler),
    ];
    let mut given = kinds.into_iter().filter_map(|(kind, value)| Some((kind, value?)));
    let Some((kind, value)) = given.next() else {
        let help = "add one of `url`, `sqs`, `eventbridge`, `lambda` and `handler`";
        return Err(at.mistake("this destination leads nowhere", help));
    };
    if let Some((other, _)) = given.next() {
        let message = format!("this destination has both `{kind}` and `{other}`");
        let help = "make it two destinations, with a route to each";
        return Err(at.key(other).mistake(message, help).in_key());
    }
    for (key, is_set, owner) in [
        ("headers", destination.headers.is_some(), "url"),
        ("sign_as", destination.sign_as.is_some(), "url"),
        ("give_up_on", destination.give_up_on.is_some(), "url"),
        ("settings", destination.settings.is_some(), "handler"),
    ] {
        if is_set && kind != owner {
            let message = format!("only a destination with `{owner}` takes `{key}`");
            return Err(at.key(key).mistake(message, format!("remove `{key}`")).in_key());
        }
    }

    let here = at.key(kind);
    match kind {
        "url" => Ok(Target::Http {
            url: if is_secret {
                Address::Secret(value)
            } else {
                Address::Url(urls::checked(&value, &here)?)
            },
            headers: headers::resolve(destination.headers, &at.key("headers"))?,
            sign_as: destination.sign_as.unwrap_or_default(),
        }),
        "sqs" => service(Service::Sqs, value, &here),
        "eventbridge" => service(Service::EventBridge, value, &here),
        "lambda" => service(Service::Lambda, value, &here),
        _ => {
            names::well_formed(&value, &here)?;
            let settings = json(destination.settings.unwrap_or_default().into());
            Ok(Target::Handler { name: value, settings })
        }
    }
}

/// The ARN ends up in an IAM policy, so it may hold no wildcard.
fn service(service: Service, arn: String, at: &Path) -> Checked<Target> {
    let (what, namespace, kind, punctuation) = match service {
        Service::Sqs => ("a queue", "sqs", "", "-_."),
        Service::EventBridge => ("an event bus", "events", "event-bus/", "-_./"),
        Service::Lambda => ("a function", "lambda", "function:", "-_.:$"),
    };
    let made_of = |text: &str, punctuation: &str| {
        !text.is_empty()
            && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    };
    if let ["arn", partition, named, region, account, resource] =
        arn.splitn(6, ':').collect::<Vec<_>>()[..]
        && partition.starts_with("aws")
        && made_of(partition, "-")
        && named == namespace
        && made_of(region, "-")
        && account.len() == 12
        && account.bytes().all(|byte| byte.is_ascii_digit())
        && resource.strip_prefix(kind).is_some_and(|name| made_of(name, punctuation))
    {
        return Ok(Target::Service { service, arn });
    }
    let help = format!(r#"write it like "arn:aws:{namespace}:eu-west-1:123456789012:{kind}NAME""#);
    Err(at.mistake(format!("this is not the ARN of {what}"), help))
}

/// Converts by hand, because through serde a TOML date would become an object with a private key.
fn json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(values) => values.into_iter().map(json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, it)| (key, json(it))).collect(),
    }
}
