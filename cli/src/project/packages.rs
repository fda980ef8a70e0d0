//! The built functions: `VERSION`, and `pokea-NAME/bootstrap` as cargo-lambda leaves them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use elf::{ElfBytes, ParseError, abi, endian::AnyEndian};

use super::{FUNCTIONS, VERSION, VERSION_FILE, compile};
use crate::{error::problem, input};

/// The glibc of Amazon Linux 2023, which the functions run on.
const LAMBDA_GLIBC: (u32, u32) = (2, 34);

/// The four functions of this version, all built for one architecture.
pub struct Packages {
    /// Each function's name and its `bootstrap`.
    pub functions: [(&'static str, PathBuf); 4],
    /// `x86_64` or `arm64`, which are Lambda's names.
    pub architecture: &'static str,
}

/// Where the functions come from.
#[derive(clap::Args)]
pub struct PackagesArgs {
    /// The built functions [default: `packages` beside this command, or else build them]
    #[arg(long, value_name = "DIR")]
    packages: Option<PathBuf>,
    /// Your own worker, with your handlers, as cargo-lambda builds it
    #[arg(long, value_name = "FILE")]
    pub worker: Option<PathBuf>,
    /// Run the functions on arm64, and build them for it
    #[arg(long)]
    arm64: bool,
}

impl PackagesArgs {
    /// The built functions, or `None` if they must be built first.
    pub fn ready(&self) -> Result<Option<Packages>> {
        self.packages.clone().or_else(beside_the_command).map(|it| self.open(&it)).transpose()
    }

    pub fn build(&self) -> Result<Packages> {
        self.open(&compile::functions(self.arm64)?)
    }

    fn open(&self, folder: &Path) -> Result<Packages> {
        let packages = Packages::open(folder, self.worker.as_deref())?;
        if self.arm64 && packages.architecture != "arm64" {
            let message = format!("the packages in {} are not for arm64", folder.display());
            bail!(problem(message, "pass --packages with the arm64 archive's `packages` folder"));
        }
        Ok(packages)
    }
}

/// The folder that a release archive has next to the command.
fn beside_the_command() -> Option<PathBuf> {
    let command = env::current_exe().and_then(fs::canonicalize).ok()?;
    Some(command.with_file_name("packages")).filter(|folder| folder.join(VERSION_FILE).exists())
}

impl Packages {
    /// Checks the folder's functions. A `worker` that is given replaces the folder's worker.
    fn open(folder: &Path, worker: Option<&Path>) -> Result<Self> {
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

/// A program's architecture, or `None` for a script. Refuses a program that Lambda could not start.
fn architecture(path: &Path) -> Result<Option<&'static str>> {
    let refuse = |what: String| {
        let help = "a function is the file `bootstrap` that `cargo lambda build --release` makes";
        problem(format!("{}: {what}", path.display()), help)
    };
    let bytes = fs::read(path).map_err(|error| refuse(error.to_string()))?;
    if bytes.starts_with(b"#!") {
        return Ok(None);
    }
    let foreign = || refuse("this is not a Linux program for x86_64 or arm64".into());
    let program = ElfBytes::minimal_parse(&bytes).map_err(|_| foreign())?;
    if let Some((major, minor)) =
        newest_glibc(&program).map_err(|_| foreign())?.filter(|it| *it > LAMBDA_GLIBC)
    {
        let (our_major, our_minor) = LAMBDA_GLIBC;
        return Err(refuse(format!(
            "this needs glibc {major}.{minor} and Lambda has {our_major}.{our_minor}, so it would never start"
        )));
    }
    match program.ehdr.e_machine {
        abi::EM_X86_64 => Ok(Some("x86_64")),
        abi::EM_AARCH64 => Ok(Some("arm64")),
        _ => Err(foreign()),
    }
}

/// The newest version of glibc that the program requires. A static program needs none.
fn newest_glibc(program: &ElfBytes<AnyEndian>) -> Result<Option<(u32, u32)>, ParseError> {
    let (Some(versions), Some((symbols, _))) =
        (program.symbol_version_table()?, program.dynamic_symbol_table()?)
    else {
        return Ok(None);
    };
    let number = |name: &str| {
        let mut parts = name.strip_prefix("GLIBC_")?.split('.').map(str::parse);
        Some((parts.next()?.ok()?, parts.next()?.ok()?))
    };
    let mut newest = None;
    for symbol in 0..symbols.len() {
        let needed =
            versions.get_requirement(symbol)?.filter(|it| it.flags & abi::VER_FLG_WEAK == 0);
        newest = newest.max(needed.and_then(|it| number(it.name)));
    }
    Ok(newest)
}
