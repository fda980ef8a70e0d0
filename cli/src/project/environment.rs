//! Which configuration goes to which stack.

use std::path::PathBuf;

use anyhow::{Result, bail};
use pokea_inbox::Config;
use toml::Value;

use super::{CONFIG, SAMCONFIG, samconfig::Samconfig};
use crate::{config_file, error::problem, target::TargetArgs};

/// One environment of the project in this folder.
pub struct Environment {
    pub config: Config,
    pub config_path: PathBuf,
    pub samconfig: Samconfig,
    /// The environment's section of samconfig.toml.
    pub section: String,
    /// That section's `parameter_overrides`, as SAM's arguments.
    pub overrides: Vec<String>,
    pub stack: String,
    /// The stack with its profile and Region, in the form that other commands take.
    pub target: TargetArgs,
}

/// The file of an environment other than the one in `pokea.toml`.
fn config_name(environment: &str) -> String {
    format!("pokea.{environment}.toml")
}

/// The configuration of the environment that `--env` names, and its file.
pub fn read_config(name: Option<&str>, args: &TargetArgs) -> Result<(Config, PathBuf)> {
    let own_file = name.map(|name| PathBuf::from(config_name(name))).filter(|it| it.exists());
    let config_path = args.config.clone().or(own_file).unwrap_or_else(|| CONFIG.into());
    let config = config_file::read(&config_path)?;
    let found = &config.environment;
    if let Some(name) = name.filter(|name| name != found) {
        bail!(problem(
            format!("{} is for environment {found:?}, not {name:?}", config_path.display()),
            format!("{name:?} needs a {}, with environment = {name:?}", config_name(name)),
        ));
    }
    Ok((config, config_path))
}

impl Environment {
    /// Reads the environment's files. The command line overrules samconfig.toml.
    pub fn find(name: Option<&str>, args: &TargetArgs) -> Result<Self> {
        let (config, config_path) = read_config(name, args)?;
        let found = &config.environment;
        let samconfig = Samconfig::read()?;
        // A checkout's samconfig.toml has only the section `default`, which deploys production.
        let is_default = found == "production" && !samconfig.has(found);
        let section = if is_default { "default" } else { found };
        let Some(stack) = samconfig.stack(section) else {
            bail!(problem(
                format!("{SAMCONFIG} names no stack for environment {found:?}"),
                format!("copy a section as [{found}.deploy.parameters], with its own stack_name"),
            ));
        };
        let stack = args.stack.clone().unwrap_or(stack);
        let (profile, region) = samconfig.account(section, args);
        let target =
            TargetArgs { stack: Some(stack.clone()), profile, region, ..TargetArgs::default() };
        let overrides = samconfig.setting(section, "parameter_overrides");
        Ok(Self {
            section: section.to_owned(),
            overrides: overrides.map(arguments).unwrap_or_default(),
            stack,
            target,
            samconfig,
            config_path,
            config,
        })
    }
}

/// Turns `parameter_overrides` into arguments. SAM allows a string, a table, or a list of either.
fn arguments(overrides: &Value) -> Vec<String> {
    match overrides {
        Value::Array(items) => items.iter().flat_map(arguments).collect(),
        Value::Table(table) => table.iter().map(|(name, it)| parameter(name, &plain(it))).collect(),
        text => Some(plain(text)).into_iter().filter(|text| !text.trim().is_empty()).collect(),
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// One override, quoted as SAM reads it.
pub fn parameter(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('"', "\\\""))
}
