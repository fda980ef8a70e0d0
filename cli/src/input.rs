//! Reads the user's input: prompts, standard input and files.

use std::{
    env,
    fmt::Display,
    fs::{self, File},
    io::{self, IsTerminal, Read},
    path::Path,
};

use anyhow::{Result, bail};
use dialoguer::{Confirm, Password};
use secrecy::{ExposeSecret, SecretString};

use crate::{error::problem, output::text::is_unsafe};

const VARIABLE: &str = "POKEA_SECRET";
const MAX_SECRET: usize = 8 * 1024;
const HOW: &str = "pipe it in, set POKEA_SECRET, or run this on a terminal to be asked for it";

/// Reads one key to store. Refuses stray white space, quotes and invisible characters, because a
/// wrong key loses events.
pub fn secret(what: &str) -> Result<SecretString> {
    let mut keys = secrets(what)?;
    let key = keys[0].expose_secret();
    let is_quoted = |quote| key.len() > 1 && key.starts_with(quote) && key.ends_with(quote);
    let fault = match key {
        _ if keys.len() > 1 => "has several lines",
        _ if key.trim() != key => "starts or ends with white space",
        _ if key.contains(is_unsafe) => "holds an invisible character",
        _ if is_quoted('"') || is_quoted('\'') => "is in quotes",
        _ => return Ok(keys.remove(0)),
    };
    Err(problem(format!("{what} {fault}"), "give the key and nothing else, on one line"))
}

/// One key or more, one to a line: from `POKEA_SECRET`, a prompt or standard input.
/// Never from an argument, which other users and the shell's history could read.
pub fn secrets(what: &str) -> Result<Vec<SecretString>> {
    if let Some(keys) = secrets_in_environment()? {
        return Ok(keys);
    }
    match io::stdin().is_terminal() {
        true => {
            let mut text = Password::new().with_prompt(format!("Paste {what}")).interact()?;
            while is_open_pem(&text) && text.len() < MAX_SECRET {
                text += &Password::new().with_prompt("...").report(false).interact()?;
            }
            lines(text.into(), what)
        }
        false => lines(read(Path::new("-"), MAX_SECRET)?, what),
    }
}

pub fn secrets_in_environment() -> Result<Option<Vec<SecretString>>> {
    let Some(text) = env::var_os(VARIABLE).filter(|text| !text.is_empty()) else { return Ok(None) };
    // The variable may be left over from another command, so say that it is used.
    tell!("Using the key in {VARIABLE}.");
    lines(text.into_encoded_bytes(), VARIABLE).map(Some)
}

/// The line ends and the BOM that an editor or a shell adds are no part of a key.
fn lines(bytes: Vec<u8>, what: &str) -> Result<Vec<SecretString>> {
    if bytes.len() > MAX_SECRET {
        bail!(problem(format!("{what} has over {MAX_SECRET} bytes"), "check that it is a key"));
    }
    let text = String::from_utf8(bytes).map_err(|_| not_text(what))?;
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    let mut keys = Vec::<String>::new();
    for line in lines.filter(|line| !line.trim().is_empty()) {
        match keys.last_mut().filter(|key| is_open_pem(key)) {
            Some(pem) => *pem += line.trim(),
            None => keys.push(line.into()),
        }
    }
    if keys.is_empty() {
        bail!(problem(format!("{what} is empty"), HOW));
    }
    Ok(keys.into_iter().map(Into::into).collect())
}

/// Whether the text has begun a PEM block and not ended it. A block's lines are together one key.
fn is_open_pem(text: &str) -> bool {
    text.trim_start().starts_with("-----BEGIN ") && !text.contains("-----END ")
}

/// A file, or standard input for `-`.
pub fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    read_from(open(path)?, path, limit)
}

/// [`read`], for a caller that reads a part at a time.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| unreadable(path, &error))?))
}

/// Reads the rest of a reader from [`open`], and refuses more than `limit` bytes.
pub fn read_from(reader: impl Read, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(path, &error))?;
    if bytes.len() > limit {
        let message = format!("{} has over {limit} bytes", name_of(path));
        bail!(problem(message, "check that it is the right one"));
    }
    Ok(bytes)
}

pub fn unreadable(path: &Path, error: &io::Error) -> anyhow::Error {
    problem(format!("cannot read {}: {error}", name_of(path)), "check the file's name")
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// A project's file, without the BOM that an editor adds. `if_missing` is the fix for its absence.
pub fn text_file(path: impl AsRef<Path>, if_missing: &str) -> Result<String> {
    let name = path.as_ref().display();
    let text = fs::read_to_string(&path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => problem(format!("there is no {name} here"), if_missing),
        io::ErrorKind::InvalidData => not_text(name),
        _ => problem(format!("cannot read {name}: {error}"), "check that you may read that file"),
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The error for text that is not UTF-8.
pub fn not_text(what: impl Display) -> anyhow::Error {
    problem(format!("{what} is not UTF-8 text"), "save it again, as UTF-8")
}

/// Whether a person can be asked.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Goes on only if a person agrees, now or by `--yes`.
pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !can_ask() {
        let message = format!("there is no terminal to ask on: {question}");
        bail!(problem(message, "pass --yes to go ahead"));
    }
    match Confirm::new().with_prompt(question).default(false).interact()? {
        true => Ok(()),
        false => bail!("cancelled, and nothing was changed"),
    }
}
