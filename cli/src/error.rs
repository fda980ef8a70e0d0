//! Errors that name their fix.

use std::{error::Error, process::ExitCode};

use console::style;
use pokea_inbox::{Fault, callbacks::CallbackError, ports::Unavailable};
use pokea_verify::Invalid;

use crate::output::text::Lines;

/// The exit code when the command could not do its work. Code 1 is for work whose answer is "no".
const TROUBLE: u8 = 2;

/// What is wrong, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    /// The lines of a file that show where the problem is.
    pub snippet: Option<String>,
    pub help: String,
}

/// An error that names its fix.
pub fn problem(message: impl ToString, help: impl ToString) -> anyhow::Error {
    Problem { message: message.to_string(), snippet: None, help: help.to_string() }.into()
}

/// The error for a name that is not among the `known` ones.
pub fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> anyhow::Error {
    problem(format!("there is no {kind} {name:?}"), suggestion(kind, name, known))
}

/// The nearest of the `known` names, or else all of them.
pub fn suggestion<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let distance = |other: &&&str| strsim::damerau_levenshtein(name, other);
    match known.iter().min_by_key(distance) {
        None => format!("the configuration has no {kind}"),
        Some(nearest) if distance(&nearest) <= 2 => format!("did you mean {nearest:?}?"),
        Some(_) => format!("use one of {}", known.join(", ")),
    }
}

/// Prints the error, and gives the exit code for it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    tell!("{} {}", style("error:").for_stderr().red().bold(), Lines(&format!("{error:#}")));
    if let Some(Problem { snippet: Some(snippet), .. }) = error.downcast_ref() {
        tell!("{}", Lines(snippet));
    }
    if let Some(help) = error.chain().find_map(help_for) {
        print_help(help);
    }
    ExitCode::from(TROUBLE)
}

/// Prints something that does not stop the command.
pub fn warn(message: impl AsRef<str>, help: impl AsRef<str>) {
    tell!("{} {}", style("warning:").for_stderr().yellow().bold(), Lines(message.as_ref()));
    print_help(help.as_ref());
}

fn print_help(help: &str) {
    tell!("  {} {}", style("help:").for_stderr().cyan().bold(), Lines(help));
}

fn help_for<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a str> {
    use pokea_operator::Error as Operating;

    let is_outage = error.is::<Unavailable>()
        || matches!(error.downcast_ref(), Some(Fault::Unavailable(_)))
        || matches!(error.downcast_ref(), Some(Operating::Fault(Fault::Unavailable(_))))
        || matches!(error.downcast_ref(), Some(CallbackError::Fault(Fault::Unavailable(_))));
    let outage = "it is safe to try again; on a stack, you need its OperatorPolicy";
    (error.downcast_ref().map(|it: &Problem| it.help.as_str()))
        .or_else(|| error.downcast_ref().map(|it: &Invalid| it.help.as_str()))
        .or_else(|| error.downcast_ref().map(pokea_local::Error::help))
        .or(is_outage.then_some(outage))
}
