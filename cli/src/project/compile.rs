//! Builds the functions for a command that came without them, as from `cargo install`.
//!
//! They are built from the source that the command itself was built from, so the two agree.

use std::{
    env, fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};

use super::{
    FUNCTIONS, VERSION, VERSION_FILE, WORKSPACE, make_ignored_folder,
    template::{self, Template},
};
use crate::error::problem;

/// The folder `cli` of a checkout, or the folder where Cargo unpacked this crate from a registry.
const OWN_SOURCE: &str = env!("CARGO_MANIFEST_DIR");
/// The versions that are tested. Without a pin, pip would take any later Zig, which is the linker.
const INSTALL_CARGO_LAMBDA: &str = "pip install cargo-lambda==1.9.2 ziglang==0.17.1";
const INSTEAD: &str = "or pass --packages with the `packages` folder of a release archive";
/// A published crate lacks the workspace's profile, and cargo-lambda's own would abort on a panic.
const PUBLISHED_PROFILE: [&str; 4] = [
    "--disable-optimizations",
    "--config=profile.release.codegen-units=1",
    "--config=profile.release.lto=true",
    "--config=profile.release.strip=true",
];

/// Builds the functions and returns their folder. Cargo's cache makes a second build quick.
pub fn functions(arm64: bool) -> Result<PathBuf> {
    let own = Path::new(OWN_SOURCE);
    let source = fs::read_to_string(own.join(template::FILE)).unwrap_or_default();
    if Template::parse(source).is_err() {
        bail!(problem(
            format!("there are no packages beside this command, and no source in {OWN_SOURCE}"),
            format!("run `cargo install --force` as before, {INSTEAD}"),
        ));
    }
    let found = Command::new("cargo").args(["lambda", "--version"]).output();
    if !found.is_ok_and(|it| it.status.success()) {
        bail!(problem(
            "this command came without the functions, and building them needs cargo-lambda",
            format!("install it (`{INSTALL_CARGO_LAMBDA}`), {INSTEAD}"),
        ));
    }

    tell!("Building the functions of Pokea {VERSION}. The first time takes some minutes.");
    let workspace = path::absolute(WORKSPACE)?;
    make_ignored_folder(&workspace)?;
    let folder = workspace.join("packages");
    let target = target_folder(&workspace)?;
    // A build that stops halfway must not leave a mixture that passes for one version.
    let _ = fs::remove_file(folder.join(VERSION_FILE));
    for name in FUNCTIONS {
        let package = format!("pokea-{name}");
        let (source, profile) = match own.ends_with("cli") {
            true => (own.with_file_name("functions").join(name), [].as_slice()),
            false => (unpack(own, &package)?, PUBLISHED_PROFILE.as_slice()),
        };
        run(Command::new("cargo")
            .current_dir(source)
            .args(["lambda", "build", "--release", "--locked", "--bin", &package])
            .args(profile)
            .arg(if arm64 { "--arm64" } else { "--x86-64" })
            .args([Path::new("--lambda-dir"), &folder])
            // cargo-lambda fails on `--target-dir`.
            .env("CARGO_TARGET_DIR", &target))?;
    }
    fs::write(folder.join(VERSION_FILE), VERSION)?;
    Ok(folder)
}

/// Each copy of the source gets a target folder of its own. Cargo assumes that the sources in its
/// cache never change, so in a shared folder it would reuse the build of an earlier commit.
fn target_folder(workspace: &Path) -> io::Result<PathBuf> {
    let parent = env::var_os("CARGO_TARGET_DIR").map_or(workspace.join("target"), PathBuf::from);
    let source = BuildHasherDefault::<DefaultHasher>::default().hash_one(OWN_SOURCE);
    path::absolute(parent.join(format!("pokea-{source:016x}")))
}

/// The source of a published crate, which Cargo keeps beside this crate's source.
fn unpack(own: &Path, package: &str) -> Result<PathBuf> {
    let unpacked = own.with_file_name(format!("{package}-{VERSION}"));
    if !unpacked.exists() {
        // `cargo info` downloads and unpacks the crate that it describes.
        run(Command::new("cargo").args(["info", "--quiet", &format!("{package}@{VERSION}")]))?;
    }
    if !unpacked.exists() {
        bail!(problem(
            format!("Cargo did not put the source of {package} in {}", unpacked.display()),
            format!("use the CARGO_HOME and the registry that installed this command, {INSTEAD}"),
        ));
    }
    Ok(unpacked)
}

fn run(cargo: &mut Command) -> Result<()> {
    let cause = match cargo.stdout(io::stderr()).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    let message = format!("the functions could not be built ({cause}), so nothing was deployed");
    Err(problem(message, format!("fix what Cargo reports above, {INSTEAD}")))
}
