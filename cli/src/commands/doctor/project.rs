//! The checks of a configuration and its keys, which apply to a stack and to a data folder alike.

use anyhow::Result;
use jiff::Timestamp;
use pokea_delivery::Handlers;
use pokea_inbox::{
    Config,
    activity::Activity,
    config::{Address, Target as Kind},
    keys::{KeySet, SEALING},
};

use super::{Finding, MADE_UP};
use crate::{
    http::is_demo,
    http::is_loopback,
    keys::{self, Side, Slot},
    output::words,
    project::placeholders,
    target::{Target, TargetArgs},
};

pub async fn examine(target: &Target, handlers: &Handlers) -> Vec<Finding> {
    let mut findings = configuration(target.config(), &target.args, handlers);
    if target.args.stack.is_some() {
        for (name, source) in &target.config().sources {
            let public = target.url(&format!("/webhooks/{name}"));
            findings.extend(placeholders::in_url(name, source, public.as_ref()).map(Finding::from));
        }
    }
    findings.extend(super::routes::examine(target));
    for side in Side::BOTH {
        match side_keys(target, side).await {
            Ok(found) => findings.extend(found),
            Err(error) => findings.push(Finding::failed("keys", &error)),
        }
    }
    findings
}

/// Checks a configuration that has no data folder yet.
pub async fn examine_file(args: &TargetArgs, handlers: &Handlers) -> Result<Vec<Finding>> {
    let mut findings = configuration(&args.config().await?, args, handlers);
    let message = format!(
        "there is no data folder {}, so no key or event was checked",
        args.data().display()
    );
    findings.push(Finding::warning(
        "data",
        message,
        "`pokea dev` makes one; name another with --data DIR",
    ));
    Ok(findings)
}

fn configuration(config: &Config, args: &TargetArgs, handlers: &Handlers) -> Vec<Finding> {
    const CHECK: &str = "configuration";
    let is_deployed = args.stack.is_some();
    let sources = words::count(config.sources.len(), "source");
    let destinations = words::count(config.destinations.len(), "destination");
    let summary = format!("environment {} has {sources} and {destinations}", config.environment);
    let mut findings = vec![Finding::ok(CHECK, summary)];

    for problem in handlers.problems(config) {
        findings.push(Finding::error(CHECK, problem, "correct its `settings` in pokea.toml"));
    }
    for (name, source) in &config.sources {
        findings.extend(placeholders::in_settings(name, source).into_iter().map(Finding::from));
        if config.routes.iter().all(|route| route.source != *name) {
            let message =
                format!("source {name:?} has no route, so its events are kept as unrouted");
            findings.push(Finding::warning(CHECK, message, "add one under [[routes]]"));
        }
    }
    for (name, destination) in &config.destinations {
        let pause = || args.command(&format!("pause {name}"));
        findings.push(match &destination.target {
            Kind::Http { url: Address::Url(url), .. } if is_deployed && is_demo(url) => {
                Finding::error(
                    CHECK,
                    format!("destination {name:?} is the demo, which only `pokea dev` serves"),
                    "put your application's URL in pokea.toml, and deploy again",
                )
            }
            Kind::Http { url: Address::Url(url), .. } if is_deployed && is_loopback(url) => {
                Finding::warning(
                    CHECK,
                    format!(
                        "destination {name:?} is on loopback, which on AWS is the worker itself"
                    ),
                    "put your application's public URL in pokea.toml, and deploy again",
                )
            }
            Kind::Service { .. } if !is_deployed => Finding::warning(
                CHECK,
                format!("destination {name:?} is on AWS, so attempts from this machine fail"),
                format!("`{}` makes its deliveries wait instead", pause()),
            ),
            Kind::Handler { name: handler, .. } if !handlers.contains(handler) => Finding::warning(
                CHECK,
                format!("destination {name:?} names handler {handler:?}, which this program lacks"),
                "correct the name, or run the crate that passes it to `pokea::main`",
            ),
            _ => continue,
        });
    }
    findings
}

async fn side_keys(target: &Target, side: Side) -> Result<Vec<Finding>> {
    let ring = target.ring(side).await?;
    let slots = keys::slots(target.config()).into_iter().filter(|slot| slot.side == side);
    let mut findings = Vec::new();
    for slot in slots {
        findings.extend(match target.set_in(&ring, &slot) {
            Ok(set) => slot_keys(target, &slot, &set, &target.ledger().activity(&slot.name).await?),
            Err(error) => Some(Finding::failed("keys", &error)),
        });
    }
    Ok(findings)
}

fn slot_keys(target: &Target, slot: &Slot, set: &KeySet, activity: &Activity) -> Option<Finding> {
    let now = Timestamp::now();
    let subject = format!("{} {:?}", slot.kind(), slot.name);
    let add = format!("add one with `{}`", target.args.command(&slot.add_command()));
    let live: Vec<_> = set.keys.iter().filter(|key| key.is_live(now)).collect();
    let (usable, unusable): (Vec<_>, Vec<_>) =
        live.into_iter().partition(|key| slot.check(&key.key).is_ok());
    let ends: Option<Vec<_>> = usable.iter().map(|key| key.expires).collect();

    Some(if usable.is_empty() {
        let key = if unusable.is_empty() { "key" } else { "key that it can use" };
        let quarantines = slot.name == SEALING
            && target.config().sources.values().any(|it| it.quarantine.is_some());
        let effect =
            if quarantines { "refused requests are not kept" } else { slot.without_key()? };
        Finding::error("keys", format!("{subject} has no {key}, so {effect}"), add)
    } else if let Some(end) = ends.and_then(|ends| ends.into_iter().max()) {
        Finding::warning(
            "keys",
            format!("the last key of {subject} retires {}", words::relative(end)),
            add,
        )
    } else if let Some(key) = unusable.first() {
        let arguments = format!("secret retire {} {}", slot.name, key.fingerprint());
        let help = format!("run `{}`", target.args.command(&arguments));
        Finding::warning("keys", format!("{subject} has a key that it cannot use"), help)
    } else if activity.expects_key(set, now.into()) {
        let (what, help) = match activity.awaited {
            Some(_) => {
                ("its new key to verify a request", "have the sender send an event".to_owned())
            }
            None => ("a new key", add),
        };
        Finding::warning("keys", format!("{subject} is waiting for {what}"), help)
    } else if usable
        .iter()
        .all(|key| activity.keys.get(&key.fingerprint()).is_some_and(|it| it.made_up))
    {
        let message = format!(
            "{subject} has only a key that `pokea dev` made up, so a real sender would be refused"
        );
        Finding { check: MADE_UP, ..Finding::warning("keys", message, add) }
    } else {
        Finding::ok("keys", format!("{subject} has {}", words::count(usable.len(), "key")))
    })
}
