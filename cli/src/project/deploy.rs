//! `pokea deploy`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use pokea_delivery::Handlers;

use super::{
    VERSION, WORKSPACE, checks, compile,
    environment::{Environment, parameter},
    packages::{self, Packages},
    parse_pair, sam, summary, template,
};
use crate::{commands::Common, error::problem, input, target::Stack};

/// A stack in one of these states has never run.
const UNBORN: [&str; 2] = ["REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE"];

/// Check this project, deploy it with `sam deploy`, and say what is still to do
///
/// The stack, its Region and its parameters come from the environment's section of samconfig.toml.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea deploy --env sandbox --generate-keys
  pokea deploy --parameter AlarmEmail=you@example.com
  pokea deploy --worker target/lambda/my-worker/bootstrap")]
pub struct Deploy {
    /// The environment, configured in pokea.NAME.toml [default: the one in pokea.toml]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// Make a key for each HTTP destination that has none, and print it this once
    #[arg(long)]
    generate_keys: bool,
    /// A parameter of the template, which later deployments keep
    #[arg(long = "parameter", value_name = "NAME=VALUE", value_parser = parse_pair)]
    parameters: Vec<(String, String)>,
    /// The built functions [default: `packages` beside this command, or else build them]
    #[arg(long, value_name = "DIR")]
    packages: Option<PathBuf>,
    /// Your own worker, with your handlers, as cargo-lambda builds it
    #[arg(long, value_name = "FILE")]
    worker: Option<PathBuf>,
    /// Run the functions on arm64, and build them for it
    #[arg(long)]
    arm64: bool,
}

impl Deploy {
    pub async fn run(self, common: &Common, handlers: &Handlers) -> Result<()> {
        if common.target.data.is_some() {
            bail!(problem("a stack has its own data", "leave out --data"));
        }
        let mut environment = Environment::find(self.env.as_deref(), &common.target)?;
        environment.overrides.extend(self.parameters.iter().map(|(name, it)| parameter(name, it)));
        sam::check_overrides(&environment.overrides)?;
        checks::configuration(&environment, self.worker.as_ref().map(|_| handlers))?;
        let template = template::read()?;
        let ready = self.packages.clone().or_else(packages::beside_the_command);
        let ready = ready.map(|folder| self.open(folder)).transpose()?;

        let region = agree(&environment, common.yes).await?;
        sam::make_workspace().with_context(|| format!("cannot make {WORKSPACE}"))?;
        let packages = match ready {
            Some(packages) => packages,
            None => self.open(compile::functions(self.arm64)?)?,
        };
        sam::deploy(&environment, &region, &template, &packages)?;

        let report = async {
            let target = environment.target.open().await?;
            summary::urls(&environment, &target, common.json)?;
            if self.generate_keys {
                summary::generate_keys(&target, common.json).await?;
            }
            summary::findings(&target, handlers, common.json).await
        };
        report.await.context("the stack is deployed, but")
    }

    fn open(&self, folder: PathBuf) -> Result<Packages> {
        let packages = Packages::open(&folder, self.worker.as_deref())?;
        if self.arm64 && packages.architecture != "arm64" {
            let message = format!("the packages in {} are not for arm64", folder.display());
            bail!(problem(message, "pass --packages with the arm64 archive's `packages` folder"));
        }
        Ok(packages)
    }
}

/// Looks at what is there, and asks. Returns the Region, which SAM might else read differently.
async fn agree(environment: &Environment, yes: bool) -> Result<String> {
    let Environment { config, stack: name, target, .. } = environment;
    let (sdk, region) = Stack::sign_in(target).await?;
    let stack = Stack::look_up(name, sdk).await?;
    let what = format!("stack {name} in {region}, for {}", config.environment);
    let question = match stack.filter(|stack| !UNBORN.contains(&stack.status.as_str())) {
        None => format!("Create {what}?"),
        Some(stack) => {
            checks::update(&stack, config).await?;
            match stack.output("Version")? {
                VERSION => format!("Update {what}?"),
                other => format!("Update {what}, from Pokea {other} to {VERSION}?"),
            }
        }
    };
    input::confirm(&question, yes)?;
    Ok(region)
}
