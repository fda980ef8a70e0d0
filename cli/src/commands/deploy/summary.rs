//! What a person needs after a deployment: the URLs, and what is still to do.

use anyhow::Result;
use console::style;
use pokea_delivery::Handlers;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::{
    commands::doctor,
    keys::{self, Purpose},
    output::{self, table::Table},
    project::{VERSION, environment::Environment},
    target::Target,
};

/// Prints the URL to give each source's sender.
pub fn urls(environment: &Environment, target: &Target, json: bool) -> Result<()> {
    let (stack, config) = (&environment.stack, target.config());
    if !json {
        say!("\nStack {stack} runs Pokea {VERSION}, as {}.\n", style(&config.environment).bold());
    }
    let mut table = Table::new(["SOURCE", "SCHEME", "URL"]);
    for (name, source) in &config.sources {
        let url = target.url(&format!("/webhooks/{name}")).map(String::from).unwrap_or_default();
        let scheme = &source.scheme_name;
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
    Ok(())
}

/// Gives a key to each HTTP destination that has never had a key, and prints the key.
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

/// Prints each finding of `pokea doctor` that needs action, and always whom the alarms reach.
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
