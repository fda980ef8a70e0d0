//! Mistakes, and where in the file they are.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use toml::de::{DeTable, DeValue};

/// The first mistake in a `pokea.toml`.
///
/// It repeats no value from the file, since that could be a secret pasted in the wrong place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}\n  help: {help}")]
pub struct ConfigError {
    /// What is wrong.
    pub message: String,
    /// How to fix it.
    pub help: String,
    /// Where, in bytes of the text that was parsed. It may be empty.
    pub span: Range<usize>,
    /// The line that the span starts on, counted from one.
    pub line: usize,
}

impl ConfigError {
    pub(super) fn new(text: &str, span: Range<usize>, message: &str, help: &str) -> Self {
        let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        // A library's message may quote the value that it is about.
        let value = text.get(span.clone()).and_then(|value| value.strip_prefix(['"', '\'']));
        let message = match value.map(|value| value.trim_matches(['"', '\''])) {
            Some(value) if !value.is_empty() => {
                ["`", "\""].iter().fold(message.to_owned(), |message, quote| {
                    message.replace(&format!("{quote}{value}{quote}"), r#""...""#)
                })
            }
            _ => message.to_owned(),
        };
        Self { message, help: help.to_owned(), span, line }
    }

    /// Moves a span in the text with Unix line ends to the same place in the original.
    pub(super) fn relative_to(self, original: &str) -> Self {
        let shift = |offset| {
            let line_ends = original.match_indices("\r\n").map(|(at, _)| at);
            line_ends.fold(offset, |offset, at| offset + usize::from(at < offset))
        };
        Self { span: shift(self.span.start)..shift(self.span.end), ..self }
    }
}

pub type Checked<T> = Result<T, Mistake>;

/// The keys and list positions that lead to a value.
#[derive(Clone, Default)]
pub struct Path(Vec<String>);

impl Path {
    pub fn key(&self, key: impl ToString) -> Self {
        Self([&self.0[..], &[key.to_string()]].concat())
    }

    /// A mistake in the value here.
    pub fn mistake(&self, message: impl Into<String>, help: impl Into<String>) -> Mistake {
        Mistake { path: self.clone(), in_key: false, message: message.into(), help: help.into() }
    }

    /// Checks every entry of the table here.
    pub fn each<T, U>(
        &self,
        table: BTreeMap<String, T>,
        check: impl Fn(T, &Self) -> Checked<U>,
    ) -> Checked<BTreeMap<String, U>> {
        let entry = |(name, value)| check(value, &self.key(&name)).map(|value| (name, value));
        table.into_iter().map(entry).collect()
    }

    /// Checks every element of the list here.
    pub fn list<T, U>(
        &self,
        list: Vec<T>,
        check: impl Fn(T, &Self) -> Checked<U>,
    ) -> Checked<Vec<U>> {
        list.into_iter().enumerate().map(|(index, value)| check(value, &self.key(index))).collect()
    }

    /// Reads the value here as a length of time.
    pub fn duration(&self, text: &str) -> Checked<Duration> {
        humantime::parse_duration(text).map_err(|_| {
            let help = r#"write a number and a unit, such as "30s", "5m", "12h" or "90d""#;
            self.mistake("this is not a length of time", help)
        })
    }
}

/// A mistake whose line is not yet known.
pub struct Mistake {
    path: Path,
    in_key: bool,
    message: String,
    help: String,
}

impl Mistake {
    /// Blames the key instead of its value.
    pub fn in_key(self) -> Self {
        Self { in_key: true, ..self }
    }

    /// Finds the mistake's place in the file. If the file lacks the end of the path, the place is
    /// the last key or element that it has.
    pub fn locate(self, text: &str) -> ConfigError {
        let root = DeValue::Table(DeTable::parse_recoverable(text).0.into_inner());
        let (mut value, mut span) = (&root, 0..0);
        for step in &self.path.0 {
            let found = match value {
                DeValue::Table(table) => table
                    .get_key_value(step.as_str())
                    .map(|(key, next)| (next, if self.in_key { key.span() } else { next.span() })),
                list => {
                    step.parse().ok().and_then(|n: usize| list.get(n)).map(|it| (it, it.span()))
                }
            };
            let Some((next, next_span)) = found else { break };
            (value, span) = (next.get_ref(), next_span);
        }
        ConfigError::new(text, span, &self.message, &self.help)
    }
}
