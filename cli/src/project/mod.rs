//! A user's project folder: `pokea init` writes one, `pokea deploy` hands it to SAM, and
//! `pokea package` prepares it for any other tool.

pub mod checks;
mod compile;
pub mod concurrency;
pub mod environment;
pub mod failed_stack;
pub mod packages;
pub mod parameters;
pub mod placeholders;
pub mod preflight;
pub mod sam;
pub mod samconfig;
pub mod scaffold;
pub mod source;
pub mod starter;
pub mod template;

use std::{fs, io, path::Path};

/// The command, the template and the functions of a deployment all have this version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub const CONFIG: &str = "pokea.toml";
const SAMCONFIG: &str = "samconfig.toml";
/// Where a deployment is put together. `sam build` uses only other folders of `.aws-sam`.
const WORKSPACE: &str = ".aws-sam/pokea";

const FUNCTIONS: [&str; 4] = ["receive", "worker", "sweep", "admin"];
/// The file that gives the version of a folder of built functions.
const VERSION_FILE: &str = "VERSION";

/// Reads an argument of the form `NAME=VALUE`.
pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it needs an `=` after the name")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// Makes a folder for build output, and tells git to ignore it.
pub fn make_ignored_folder(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        fs::create_dir_all(folder)?;
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}
