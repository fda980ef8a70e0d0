//! Lays a deployment out as the template expects it, and runs `sam deploy` on it.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};
use pokea_inbox::{
    Config,
    config::{Service, Target},
};

use super::{
    CONFIG, SAMCONFIG, WORKSPACE,
    environment::{Environment, parameter},
    packages::Packages,
    template,
};
use crate::error::problem;

/// The template's parameters that let the worker reach each service.
pub const GRANTS: [(Service, &str); 3] = [
    (Service::Sqs, "DestinationQueueArns"),
    (Service::EventBridge, "DestinationBusArns"),
    (Service::Lambda, "DestinationFunctionArns"),
];

/// Refuses an override of what [`deploy`] works out, since one of the two would be wrong.
pub fn check_overrides(overrides: &[String]) -> Result<()> {
    let ours = ["Environment", "Architecture"].into_iter().chain(GRANTS.map(|(_, name)| name));
    for name in ours {
        let forms = [format!("{name}="), format!("ParameterKey={name},")];
        let mut words = overrides.iter().flat_map(|text| text.split_whitespace());
        if words.any(|word| forms.iter().any(|form| word.starts_with(form))) {
            bail!(problem(
                format!("the parameter {name} follows from the configuration and the packages"),
                format!("take it out of --parameter and of {SAMCONFIG}"),
            ));
        }
    }
    Ok(())
}

pub fn deploy(
    environment: &Environment,
    region: &str,
    template: &str,
    packages: &Packages,
) -> Result<()> {
    let Environment { config, section, stack, target, overrides, .. } = environment;
    let folder = stage(environment, template, packages)
        .with_context(|| format!("cannot put the deployment together in {WORKSPACE}"))?;
    let mut sam = Command::new("sam");
    sam.args(["deploy", "--no-confirm-changeset", "--no-fail-on-empty-changeset"])
        .args([Path::new("--template-file"), &folder.join(template::FILE)])
        .args([Path::new("--config-file"), &folder.join(SAMCONFIG)])
        .args(["--config-env", section, "--stack-name", stack, "--region", region])
        .args(target.profile.iter().flat_map(|profile| ["--profile", profile]))
        // These replace the list in samconfig.toml as a whole, so that is repeated.
        .arg("--parameter-overrides")
        .args(overrides)
        .arg(parameter("Environment", &config.environment))
        .arg(parameter("Architecture", packages.architecture))
        .args(GRANTS.map(|(service, name)| parameter(name, &arns(config, service))))
        .stdout(io::stderr());
    let status = sam.status().map_err(|error| {
        let help = "install the AWS SAM CLI (`pip install aws-sam-cli`), so that `sam` is on PATH";
        problem(format!("cannot run `sam`: {error}"), help)
    })?;
    if !status.success() {
        let help = "fix what SAM reports above, and deploy again";
        bail!(problem(format!("`sam deploy` failed ({status})"), help));
    }
    Ok(())
}

/// Empty if there are none, which withdraws what an earlier deployment granted.
fn arns(config: &Config, wanted: Service) -> String {
    let arns = config.destinations.values().filter_map(|destination| match &destination.target {
        Target::Service { service, arn } if *service == wanted => Some(arn.as_str()),
        _ => None,
    });
    arns.collect::<Vec<_>>().join(",")
}

/// Makes the folder for all that is built, which no repository should take in.
pub fn make_workspace() -> io::Result<()> {
    fs::create_dir_all(WORKSPACE)?;
    fs::write(Path::new(WORKSPACE).join(".gitignore"), "*\n")
}

/// Returns the folder.
fn stage(environment: &Environment, text: &str, packages: &Packages) -> io::Result<PathBuf> {
    let folder = path::absolute(WORKSPACE)?.join("stacks").join(&environment.config.environment);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let copy = |from: &Path, to: &str, name: &str| {
        let to = folder.join(to);
        fs::create_dir_all(&to)?;
        fs::copy(from, to.join(name))?;
        // Lambda runs as another user, whatever a download or the umask made of the mode.
        #[cfg(unix)]
        fs::set_permissions(to.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        io::Result::Ok(())
    };
    copy(&environment.config_path, "infra/layer", CONFIG)?;
    for (name, bootstrap) in &packages.functions {
        copy(bootstrap, &format!("functions/{name}"), "bootstrap")?;
    }
    fs::write(folder.join(template::FILE), text)?;
    fs::write(folder.join(SAMCONFIG), &environment.samconfig.text)?;
    Ok(folder)
}
