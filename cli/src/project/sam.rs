//! Lays a deployment out as the template expects it, and runs `sam deploy` on it.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};

use super::{
    CONFIG, SAMCONFIG, WORKSPACE,
    environment::{Environment, parameter},
    make_ignored_folder,
    packages::Packages,
    parameters, template,
};
use crate::error::problem;

pub fn deploy(
    environment: &Environment,
    region: &str,
    template: &str,
    packages: &Packages,
) -> Result<()> {
    let Environment { config, section, stack, target, overrides, .. } = environment;
    let folder = stage(environment, template, packages)
        .with_context(|| format!("cannot put the deployment together in {WORKSPACE}"))?;
    let derived = parameters::derived(config, packages.architecture);
    let mut sam = Command::new("sam");
    sam.args(["deploy", "--no-confirm-changeset", "--no-fail-on-empty-changeset"])
        .args([Path::new("--template-file"), &folder.join(template::FILE)])
        .args([Path::new("--config-file"), &folder.join(SAMCONFIG)])
        .args(["--config-env", section, "--stack-name", stack, "--region", region])
        .args(target.profile.iter().flat_map(|profile| ["--profile", profile]))
        // This option replaces the whole list in samconfig.toml, so that list is repeated here.
        .arg("--parameter-overrides")
        .args(overrides)
        .args(derived.iter().map(|(name, value)| parameter(name, value)))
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

/// Copies the template, the configuration and the functions into a new folder, and returns it.
fn stage(environment: &Environment, text: &str, packages: &Packages) -> io::Result<PathBuf> {
    make_ignored_folder(Path::new(WORKSPACE))?;
    let folder = path::absolute(WORKSPACE)?.join("stacks").join(&environment.config.environment);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let copy = |from: &Path, to: &str, name: &str| {
        let to = folder.join(to);
        fs::create_dir_all(&to)?;
        fs::copy(from, to.join(name))?;
        // Lambda runs as another user, who must be able to read and run the file.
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
