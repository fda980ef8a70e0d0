//! samconfig.toml, which says where each environment's stack is.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, bail};
use toml::{Table, Value};

use super::SAMCONFIG;
use crate::{error::problem, input, target::TargetArgs};

/// The samconfig.toml of the current folder.
pub struct Samconfig {
    /// The file's text without any byte-order mark, which SAM cannot read.
    pub text: String,
    sections: Table,
}

impl Samconfig {
    pub fn read() -> Result<Self> {
        let help = "go to your project's folder, or start one with `pokea init`";
        let text = input::text_file(SAMCONFIG, help)?;
        let sections: Table = (text.parse())
            .map_err(|error| problem(format!("{SAMCONFIG}: {error}"), "correct that line"))?;
        for (name, section) in &sections {
            check_spelling(section, name)?;
        }
        Ok(Self { text, sections })
    }

    pub fn has(&self, section: &str) -> bool {
        self.sections.contains_key(section)
    }

    pub fn setting(&self, section: &str, key: &str) -> Option<&Value> {
        let under = |command| self.sections.get(section)?.get(command)?.get("parameters")?.get(key);
        under("deploy").or_else(|| under("global"))
    }

    pub fn stack(&self, section: &str) -> Option<String> {
        self.name(section, "stack_name")
    }

    /// A section's profile and Region, which the command line overrules.
    pub fn account(&self, section: &str, args: &TargetArgs) -> (Option<String>, Option<String>) {
        let profile = args.profile.clone().or_else(|| self.name(section, "profile"));
        (profile, args.region.clone().or_else(|| self.name(section, "region")))
    }

    fn name(&self, section: &str, key: &str) -> Option<String> {
        Some(self.setting(section, key)?.as_str()?.to_owned()).filter(|it| !it.is_empty())
    }
}

/// Refuses a `stack_name`, `region` or `profile` that is misspelt or in the wrong table. SAM would
/// ignore the setting, and deploy to the default account and Region.
fn check_spelling(value: &Value, path: &str) -> Result<()> {
    for (key, value) in value.as_table().into_iter().flatten() {
        let meant = key.to_lowercase().replace('-', "_");
        if !["stack_name", "region", "profile"].contains(&meant.as_str()) {
            // A table among the parameters, such as `tags`, has names of the user's own.
            if !path.ends_with(".parameters") {
                check_spelling(value, &format!("{path}.{key}"))?;
            }
        } else if *key != meant || !path.ends_with(".parameters") {
            let section = path.split('.').next().unwrap_or(path);
            bail!(problem(
                format!("{SAMCONFIG} has `{key}` under [{path}], which SAM would ignore"),
                format!("write `{meant}` under [{section}.deploy.parameters]"),
            ));
        }
    }
    Ok(())
}

/// In a project's folder, points `--stack` to where `pokea deploy` put that stack. Otherwise a key
/// or an erasure could go to a stack of the same name in the default account.
pub fn locate_stack(args: &mut TargetArgs) -> Result<()> {
    let is_located = args.profile.is_some() && args.region.is_some();
    let Some(stack) = args.stack.as_ref().filter(|_| !is_located && Path::new(SAMCONFIG).exists())
    else {
        return Ok(());
    };
    let file = Samconfig::read()?;
    let sections = file.sections.keys().filter(|it| file.stack(it).as_ref() == Some(stack));
    let mut accounts: BTreeSet<_> = sections.map(|it| file.account(it, args)).collect();
    if accounts.len() > 1 {
        let message = format!("{SAMCONFIG} has a stack {stack:?} in several accounts or Regions");
        bail!(problem(message, "choose one with --profile and --region"));
    }
    if let Some(account) = accounts.pop_first() {
        (args.profile, args.region) = account;
    }
    Ok(())
}
