//! Reads `pokea.toml`, and points at its mistakes.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anyhow::Result;
use pokea_inbox::{Config, config::ConfigError};

use crate::{error::Problem, input};

/// A line with one of these may hold a secret that was pasted where none belongs.
const SENSITIVE: [&str; 8] = ["secret", "key", "token", "password", "auth", "header", "@", "?"];
/// No name that Pokea knows is longer, so a longer word may be a secret too.
const LONGEST_NAME: usize = 21;

pub fn read(path: &Path) -> Result<Config> {
    let help = "start a project with `pokea init`, or name one with --config FILE or --stack NAME";
    parse(&input::text_file(path, help)?, &path.display().to_string())
}

/// `origin` says where the text is from.
pub fn parse(text: &str, origin: &str) -> Result<Config> {
    Config::parse(text).map_err(|error| {
        let snippet = Some(snippet(text, origin, &error));
        Problem { message: error.message, snippet, help: error.help }.into()
    })
}

fn snippet(text: &str, origin: &str, error: &ConfigError) -> String {
    let at = text.floor_char_boundary(error.span.start);
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let line = masked(text[start..].lines().next().unwrap_or_default());
    let within = |offset: usize| line.floor_char_boundary(offset.saturating_sub(start));
    let mark = AnnotationKind::Primary.span(within(at)..within(error.span.end));
    let source = Snippet::source(&line).path(origin).line_start(error.line).annotation(mark);
    Renderer::plain().render(&[Group::with_level(Level::ERROR).element(source)])
}

/// Stars out what could be a secret, and keeps every offset.
fn masked(line: &str) -> String {
    let is_sensitive = SENSITIVE.iter().any(|word| line.to_lowercase().contains(word));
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
