//! Reads `pokea.toml`, and points at its mistakes.

use std::{path::Path, sync::Arc};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anyhow::Result;
use pokea_delivery::plan::Planner;
use pokea_inbox::{Config, config::ConfigError};

use crate::{error::Problem, input};

/// A line that contains one of these strings may hold a secret that was pasted by mistake.
const SENSITIVE: [&str; 8] = ["secret", "key", "token", "password", "auth", "header", "@", "?"];
/// No name that Pokea knows is longer, so a longer word may be a secret too.
const LONGEST_NAME: usize = 21;

/// Reads a local file, and also refuses a mistake in an expression.
pub fn read(path: &Path) -> Result<Config> {
    let help = "start a project with `pokea init`, or name one with --config FILE or --stack NAME";
    let (text, origin) = (input::text_file(path, help)?, path.display().to_string());
    let config = parse(&text, &origin)?;
    match Planner::new(Arc::new(config.clone())).mistakes().next() {
        // Expressions often contain the `SENSITIVE` strings, so those do not cause masking here.
        Some(mistake) => Err(refusal(&text, &origin, mistake.locate(&text), &[])),
        None => Ok(config),
    }
}

/// `origin` says where the text is from. Expressions are not checked, so that a stack with a faulty
/// expression can still be operated.
pub fn parse(text: &str, origin: &str) -> Result<Config> {
    Config::parse(text).map_err(|error| refusal(text, origin, error, &SENSITIVE))
}

fn refusal(text: &str, origin: &str, error: ConfigError, sensitive: &[&str]) -> anyhow::Error {
    let snippet = Some(snippet(text, origin, &error, sensitive));
    Problem { message: error.message, snippet, help: error.help }.into()
}

fn snippet(text: &str, origin: &str, error: &ConfigError, sensitive: &[&str]) -> String {
    let at = text.floor_char_boundary(error.span.start);
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let line = masked(text[start..].lines().next().unwrap_or_default(), sensitive);
    let within = |offset: usize| line.floor_char_boundary(offset.saturating_sub(start));
    let mark = AnnotationKind::Primary.span(within(at)..within(error.span.end));
    let source = Snippet::source(&line).path(origin).line_start(error.line).annotation(mark);
    Renderer::plain().render(&[Group::with_level(Level::ERROR).element(source)])
}

/// Replaces possible secrets with asterisks, and keeps every byte offset.
fn masked(line: &str, sensitive: &[&str]) -> String {
    let is_sensitive = sensitive.iter().any(|word| line.to_lowercase().contains(word));
    let is_word = |char: char| char.is_alphanumeric() || "-_+/".contains(char);
    let hide = |piece: &str, all: bool| {
        let word = piece.trim_end_matches(|char| !is_word(char));
        match all || word.len() > LONGEST_NAME {
            true => "*".repeat(word.len()) + &piece[word.len()..],
            false => piece.to_owned(),
        }
    };
    let (name, value) = line.split_at(line.find('=').unwrap_or(line.len()));
    let pieces = |text, all| {
        str::split_inclusive(text, |char| !is_word(char)).map(move |piece| hide(piece, all))
    };
    pieces(name, false).chain(pieces(value, is_sensitive)).collect()
}
