//! A user's project folder: `pokea init` writes one, and `pokea deploy` hands it to SAM.

mod checks;
mod compile;
mod deploy;
mod environment;
mod init;
mod packages;
mod sam;
mod samconfig;
mod scaffold;
mod source;
mod summary;
pub mod template;

pub use self::{deploy::Deploy, init::Init, sam::GRANTS, samconfig::locate_stack};

/// The command, the template and the functions of a deployment all have this version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

const CONFIG: &str = "pokea.toml";
const SAMCONFIG: &str = "samconfig.toml";
/// Where a deployment is put together. `sam build` keeps to other folders of `.aws-sam`.
const WORKSPACE: &str = ".aws-sam/pokea";

/// Reads an argument of the form `NAME=VALUE`.
fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it needs an `=` after the name")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
