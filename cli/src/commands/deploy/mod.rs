//! `pokea deploy`.

mod summary;

use std::path::Path;

use anyhow::{Context, Result, bail};
use pokea_delivery::Handlers;

use super::Common;
use crate::{
    error::problem,
    input,
    project::{
        VERSION, checks, concurrency,
        environment::{Environment, parameter},
        failed_stack,
        packages::PackagesArgs,
        parameters, parse_pair,
        preflight::Preflight,
        sam,
        template::{self, Template},
    },
    target::{Account, Stack},
};

/// Check this project, deploy it with `sam deploy`, and say what is still to do
///
/// The stack, its Region and its parameters come from the environment's section of samconfig.toml.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea deploy --env sandbox --generate-keys
  pokea deploy --parameter AlarmEmail=you@example.com
  pokea deploy --worker target/lambda/my-worker/bootstrap")]
pub struct Args {
    /// The environment, configured in pokea.NAME.toml [default: the one in pokea.toml]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// Make a key for each HTTP destination that has never had one, and print it this once
    #[arg(long)]
    generate_keys: bool,
    /// A parameter of the template, which later deployments keep
    #[arg(long = "parameter", value_name = "NAME=VALUE", value_parser = parse_pair)]
    parameters: Vec<(String, String)>,
    /// Go ahead although a queue, bus or function that is a destination does not exist yet
    #[arg(long)]
    allow_missing_destinations: bool,
    #[command(flatten)]
    functions: PackagesArgs,
}

impl Args {
    pub async fn run(self, common: &Common, handlers: &Handlers) -> Result<()> {
        if common.target.data.is_some() {
            bail!(problem("a stack has its own data", "leave out --data"));
        }
        let mut environment = Environment::find(self.env.as_deref(), &common.target)?;
        environment.overrides.extend(self.parameters.iter().map(|(name, it)| parameter(name, it)));
        let own_handlers = self.functions.worker.as_ref().map(|_| handlers);
        checks::configuration(&environment.config, &environment.config_path, own_handlers)?;
        let template = Template::read(Path::new(template::FILE))?;
        let given = parameters::given(&environment.overrides, &environment.config, &template)?;
        let ready = self.functions.ready()?;

        let account = Account::sign_in(&environment.target).await?;
        let found = existing_stack(&environment, &account).await?;
        let account_id = &account.id().await?;
        let (failed, stack) = match &found {
            Some(stack) if failed_stack::is_rolled_back(stack) => (Some(stack), None),
            stack => (None, stack.as_ref()),
        };
        let preflight =
            Preflight { account: &account, account_id, template: &template, given: &given, stack };
        preflight.gateway_log_role().await?;
        preflight.destinations(&environment.config, self.allow_missing_destinations).await?;
        if let Some(workers) = preflight.workers().await? {
            // SAM takes a parameter's last value. This value goes first, so that it cannot overrule
            // a value in a file of overrides, which only SAM reads.
            environment
                .overrides
                .insert(0, parameter(concurrency::PARAMETER, &workers.to_string()));
        }
        let place = format!("account {account_id}, {}", account.region);
        confirm(&environment, &place, found.as_ref(), common.yes).await?;

        let packages = ready.map_or_else(|| self.functions.build(), Ok)?;
        if let Some(stack) = failed {
            failed_stack::delete(stack).await?;
        }
        // Without being told, SAM might choose another Region than the one that was checked.
        sam::deploy(&environment, &account.region, &template.text, &packages)?;

        let report = async {
            let target = environment.target.open().await?;
            target.provide_sealing_key().await?;
            summary::urls(&environment, &target, common.json)?;
            if self.generate_keys {
                summary::generate_keys(&target, common.json).await?;
            }
            summary::findings(&target, handlers, common.json).await
        };
        report.await.context("the stack is deployed, but")
    }
}

/// The environment's stack, if it exists. Refuses a stack that this deployment cannot take over.
async fn existing_stack(environment: &Environment, account: &Account) -> Result<Option<Stack>> {
    let stack = Stack::look_up(&environment.stack, account).await?;
    // A change set that was never run leaves a stack in this state, with a name and no resources.
    let stack = stack.filter(|stack| stack.status != "REVIEW_IN_PROGRESS");
    if let Some(stack) = &stack {
        failed_stack::check_status(stack)?;
        checks::ownership(stack, &environment.config)?;
    }
    Ok(stack)
}

/// Says what the deployment will do and in which account, and asks whether to go ahead.
async fn confirm(
    environment: &Environment,
    place: &str,
    stack: Option<&Stack>,
    yes: bool,
) -> Result<()> {
    let Environment { config, stack: name, .. } = environment;
    let what = format!("stack {name} in {place}, for {}", config.environment);
    let question = match stack {
        None => format!("Create {what}?"),
        Some(stack) if failed_stack::is_rolled_back(stack) => {
            failed_stack::explain(stack).await?;
            format!("Delete the failed {what}, and create it again?")
        }
        Some(stack) => {
            checks::removals(stack, config).await;
            match stack.output("Version").unwrap_or(VERSION) {
                VERSION => format!("Update {what}?"),
                other => format!("Update {what}, from Pokea {other} to {VERSION}?"),
            }
        }
    };
    if yes {
        tell!("{question} Yes.");
    }
    input::confirm(&question, yes)
}
