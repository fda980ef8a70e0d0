//! The checks of a configuration and its stack that run before a deployment.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail};
use pokea_delivery::Handlers;
use pokea_inbox::{
    Config,
    config::{Address, Target},
};

use super::{SAMCONFIG, parameters::BUCKET_PARAMETER, placeholders};
use crate::{
    error::{problem, warn},
    http::is_demo,
    target::Stack,
};

/// Refuses a configuration that cannot work on AWS.
///
/// `own_handlers` is given if the user deploys a worker of their own. That worker may have handlers
/// which this command lacks, so an unknown handler is then no mistake.
pub fn configuration(config: &Config, file: &Path, own_handlers: Option<&Handlers>) -> Result<()> {
    let file = file.display();
    let builtin = Handlers::builtin();
    for (name, destination) in &config.destinations {
        match &destination.target {
            Target::Http { url: Address::Url(url), .. } if is_demo(url) => bail!(problem(
                format!("destination {name:?} is the demo, which only `pokea dev` serves"),
                format!("put your application's URL in {file}"),
            )),
            Target::Handler { name: handler, .. }
                if own_handlers.is_none() && !builtin.contains(handler) =>
            {
                bail!(problem(
                    format!(
                        "destination {name:?} names handler {handler:?}, which is not built in"
                    ),
                    "correct the name, or deploy your own worker with --worker FILE",
                ))
            }
            _ => {}
        }
    }
    match own_handlers.unwrap_or(&builtin).problems(config).first() {
        Some(mistake) => Err(problem(mistake, format!("correct its `settings` in {file}"))),
        None => Ok(()),
    }
}

/// Warns of each value that `pokea init` has left for the user to replace.
pub fn placeholders(config: &Config) {
    for (name, source) in &config.sources {
        let url = placeholders::in_url(name, source, None);
        for placeholder in placeholders::in_settings(name, source).into_iter().chain(url) {
            warn(placeholder.message, placeholder.help);
        }
    }
}

/// Refuses a stack that belongs to another program, environment or deployment tool.
///
/// This reads the parameters, because a stack whose creation failed has no outputs.
pub fn ownership(stack: &Stack, config: &Config) -> Result<()> {
    let (name, wanted) = (&stack.name, &config.environment);
    let help = format!("give environment {wanted:?} a stack_name of its own in {SAMCONFIG}");
    match stack.parameters.get("ConfigPath").and(stack.parameters.get("Environment")) {
        None => bail!(problem(format!("stack {name:?} exists, and is not Pokea's"), help)),
        Some(found) if found != wanted => {
            bail!(problem(format!("stack {name:?} is for environment {found:?}"), help))
        }
        Some(_) if stack.parameters.contains_key(BUCKET_PARAMETER) => bail!(problem(
            format!("stack {name:?} was deployed from `pokea package`, as Terraform and CDK do"),
            "deploy it with that tool, whose next run would undo this one",
        )),
        Some(_) => Ok(()),
    }
}

/// Warns of each source and destination that an update removes.
pub async fn removals(stack: &Stack, config: &Config) {
    // An unreadable configuration must not stop the deployment that would replace it.
    let deployed = match stack.config().await {
        Ok(deployed) => deployed,
        Err(error) => {
            let message = format!("cannot compare with the deployed configuration: {error}");
            warn(message, "check that this one leaves out no source or destination");
            return;
        }
    };
    for source in removed(&deployed.sources, &config.sources) {
        let message = format!("this removes source {source:?}, so its sender will get 404");
        warn(message, "if the stack is another project's, choose another stack_name");
    }
    for destination in removed(&deployed.destinations, &config.destinations) {
        let message = format!("this removes destination {destination:?}");
        warn(message, "its unfinished deliveries become dead, and can be replayed once it is back");
    }
}

fn removed<'a, T>(
    before: &'a BTreeMap<String, T>,
    after: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = &'a String> {
    before.keys().filter(|name| !after.contains_key(*name))
}
