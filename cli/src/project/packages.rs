//! The built functions: `VERSION`, and `pokea-NAME/bootstrap` as cargo-lambda leaves them.

use std::{
    env,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use super::VERSION;
use crate::{error::problem, input};

pub const FUNCTIONS: [&str; 4] = ["receive", "worker", "sweep", "admin"];
pub const VERSION_FILE: &str = "VERSION";

/// Four executables of this version that Lambda can run side by side.
pub struct Packages {
    /// Each function's name and its `bootstrap`.
    pub functions: [(&'static str, PathBuf); 4],
    /// As Lambda names it.
    pub architecture: &'static str,
}

/// The folder that a release archive has next to the command.
pub fn beside_the_command() -> Option<PathBuf> {
    let command = env::current_exe().and_then(fs::canonicalize).ok()?;
    Some(command.with_file_name("packages")).filter(|folder| folder.join(VERSION_FILE).exists())
}

impl Packages {
    /// `worker` takes the place of the folder's own.
    pub fn open(folder: &Path, worker: Option<&Path>) -> Result<Self> {
        let shown = folder.display();
        let help =
            format!("pass --packages with the `packages` folder of Pokea {VERSION}'s archive");
        let text = input::text_file(folder.join(VERSION_FILE), &help)?;
        let version = text.trim();
        if version != VERSION {
            let message = format!("the packages in {shown} are of Pokea {version}, not {VERSION}");
            bail!(problem(message, help));
        }

        let functions = FUNCTIONS.map(|name| match worker {
            Some(own) if name == "worker" => (name, own.to_owned()),
            _ => (name, folder.join(format!("pokea-{name}/bootstrap"))),
        });
        let mut chosen = None;
        for (name, path) in &functions {
            let Some(found) = architecture(path)? else { continue };
            let (first, expected) = *chosen.get_or_insert((name, found));
            if found != expected {
                bail!(problem(
                    format!("the {name} function is built for {found}, and {first} for {expected}"),
                    "build them alike; `cargo lambda build` takes --arm64 or --x86-64",
                ));
            }
        }
        Ok(Self { architecture: chosen.map_or("x86_64", |(_, it)| it), functions })
    }
}

/// `None` for a script, which runs on either.
fn architecture(path: &Path) -> Result<Option<&'static str>> {
    let refuse = |what: String| {
        let help = "a function is the file `bootstrap` that `cargo lambda build --release` makes";
        problem(format!("{}: {what}", path.display()), help)
    };
    let mut head = [0; 20];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut head));
    read.map_err(|error| refuse(error.to_string()))?;
    match head {
        [b'#', b'!', ..] => Ok(None),
        // The header ends in `e_machine`.
        [0x7f, b'E', b'L', b'F', .., 62, 0] => Ok(Some("x86_64")),
        [0x7f, b'E', b'L', b'F', .., 183, 0] => Ok(Some("arm64")),
        _ => Err(refuse("this is not a Linux program for x86_64 or arm64".into())),
    }
}
