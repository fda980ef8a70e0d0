//! Results go to standard output, and everything else to standard error.

/// Prints a line of the result. A closed pipe is no error, and stops no work.
macro_rules! say {
    () => { $crate::output::write(b"\n") };
    ($($line:tt)+) => { $crate::output::write((format!($($line)+) + "\n").as_bytes()) };
}

/// Prints a line to standard error.
macro_rules! tell {
    ($($line:tt)+) => {{
        use std::io::Write;
        $crate::output::clear_progress();
        let _ = writeln!(std::io::stderr(), $($line)+);
    }};
}

pub mod table;
pub mod text;
pub mod words;

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Result, anyhow};
use console::Term;
use serde::Serialize;

static FAILURE: OnceLock<io::Error> = OnceLock::new();

static SHOWS_PROGRESS: AtomicBool = AtomicBool::new(false);

/// Shows a line on the terminal, until the next output takes its place.
pub fn show_progress(line: &str) {
    clear_progress();
    if io::stderr().is_terminal() {
        SHOWS_PROGRESS.store(Term::stderr().write_str(line).is_ok(), Relaxed);
    }
}

pub fn clear_progress() {
    if SHOWS_PROGRESS.swap(false, Relaxed) {
        let _ = Term::stderr().clear_line();
    }
}

/// Writes the bytes as they are.
pub fn write(bytes: &[u8]) {
    clear_progress();
    let mut out = io::stdout().lock();
    if is_open()
        && let Err(error) = out.write_all(bytes).and_then(|()| out.flush())
    {
        let _ = FAILURE.set(error);
    }
}

/// Whether anyone still reads the output.
pub fn is_open() -> bool {
    FAILURE.get().is_none()
}

/// Fails if output was lost for any reason but a closed pipe.
pub fn finish() -> Result<()> {
    match FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => Err(anyhow!("cannot write the output: {error}")),
        None => Ok(()),
    }
}

/// Prints one line of JSON Lines.
pub fn json(value: &impl Serialize) -> Result<()> {
    say!("{}", text::safe_json(&serde_json::to_string(value)?));
    Ok(())
}

/// Prints a body: indented and escaped on a terminal, and anywhere else byte for byte.
pub fn body(bytes: &[u8]) {
    if io::stdout().is_terminal() {
        say!("{}", text::Lines(pokea_operator::formatted(bytes).trim_end_matches('\n')));
    } else {
        write(bytes);
    }
}
