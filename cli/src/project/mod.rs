//! A user's project folder: `pokea init` writes one, `pokea deploy` hands it to SAM, and
//! `pokea package` prepares it for any other tool.

mod checks;
mod compile;
pub mod concurrency;
mod deploy;
mod environment;
mod failed_stack;
mod init;
mod package;
mod packages;
mod parameters;
pub mod placeholders;
mod preflight;
mod sam;
mod samconfig;
mod scaffold;
mod source;
mod starter;
mod summary;
pub mod template;

use std::{fs, io, path::Path};

pub use self::{
    deploy::Deploy, init::Init, package::Package, parameters::GRANTS, samconfig::locate_stack,
};

/// The command, the template and the functions of a deployment all have this version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const CONFIG: &str = "pokea.toml";
const SAMCONFIG: &str = "samconfig.toml";
/// Where a deployment is put together. `sam build` uses only other folders of `.aws-sam`.
const WORKSPACE: &str = ".aws-sam/pokea";

/// Reads an argument of the form `NAME=VALUE`.
fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it needs an `=` after the name")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// Makes a folder for build output, and tells git to ignore it.
fn make_ignored_folder(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}
