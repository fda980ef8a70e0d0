//! What a person needs after a deployment: the URLs, and what is still to do.

use std::fs;

use anyhow::Result;
use console::style;
use pokea_delivery::Handlers;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{VERSION, environment::Environment, source::NO_ENDPOINT_ID};
use crate::{
    commands::doctor,
    error::warn,
    http::{is_loopback, parse_url},
    keys::{self, Purpose},
    output::{self, table::Table},
    target::Target,
};

pub fn urls(environment: &Environment, target: &Target, json: bool) -> Result<()> {
    let (stack, config) = (&environment.stack, target.config());
    if !json {
        say!("\nStack {stack} runs Pokea {VERSION}, as {}.\n", style(&config.environment).bold());
    }
    let mut table = Table::new(["SOURCE", "SCHEME", "URL"]);
    for (name, source) in &config.sources {
        let url = target.url(&format!("/webhooks/{name}")).map(String::from).unwrap_or_default();
        let scheme = &source.scheme_name;
        let signed = source.url.as_deref().and_then(|it| parse_url(it).ok());
        if signed.is_some_and(|it| is_loopback(&it) && it.as_str() != url) {
            let message = format!("the sender of {name:?} signs a URL, and `url` is a local one");
            warn(message, format!("set url = \"{url}\" and deploy again, before you add its key"));
        }
        match json {
            true => output::json(&json!({ "source": name, "scheme": scheme, "url": url }))?,
            false => table.row([
                name.clone(),
                scheme.clone(),
                source.scheme.secret_url(&url, &"SECRET".into()),
            ]),
        }
    }
    table.print();
    if fs::read_to_string(&environment.config_path)?.contains(NO_ENDPOINT_ID) {
        let help =
            "put in the sender's id for the endpoint and deploy again, before you add its key";
        warn(format!("an `endpoint_id` is still {NO_ENDPOINT_ID:?}"), help);
    }
    Ok(())
}

/// Gives a key to each HTTP destination that has never had one, and prints it.
pub async fn generate_keys(target: &Target, json: bool) -> Result<()> {
    let slots = keys::slots(target.config());
    for slot in slots.iter().filter(|slot| matches!(slot.purpose, Purpose::Destination)) {
        let Some(key) = target.generate_if(slot, |set| set.keys.is_empty()).await? else {
            continue;
        };
        let (name, key) = (&slot.name, key.expose_secret());
        match json {
            true => output::json(&json!({ "destination": name, "key": key }))?,
            false => say!("\nDestination {name} verifies with this key, shown once:\n{key}"),
        }
    }
    Ok(())
}

/// What `pokea doctor` would have a person do, and in any case whom the alarms reach.
pub async fn findings(target: &Target, handlers: &Handlers, json: bool) -> Result<()> {
    let findings = doctor::examine(target, handlers).await;
    if !json {
        say!();
    }
    for finding in findings.iter().filter(|it| it.help.is_some() || it.check == "alarms") {
        if json { output::json(finding)? } else { doctor::print(finding) }
    }
    Ok(())
}
