//! `when` and `transform`, which stay text here, so that the receiver need not link their compiler.

use std::ops::Range;

use super::{ConfigError, error::Path};

/// The key of a route that holds an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpressionKey {
    /// `when`.
    When,
    /// `transform`.
    Transform,
}

impl ExpressionKey {
    /// As the file spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::When => "when",
            Self::Transform => "transform",
        }
    }
}

/// What a compiler found wrong with an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the `{}` of route {}: {message}", key.as_str(), route + 1)]
pub struct ExpressionMistake {
    /// An index into the routes.
    pub route: usize,
    /// The key that holds the faulty expression.
    pub key: ExpressionKey,
    /// Where, in bytes of the expression.
    pub span: Range<usize>,
    /// What is wrong.
    pub message: String,
    /// How to fix it.
    pub help: String,
}

impl ExpressionMistake {
    /// Its place in the text of the file that the routes were read from.
    pub fn locate(&self, file: &str) -> ConfigError {
        let unix = file.replace("\r\n", "\n");
        let path = Path::default().key("routes").key(self.route).key(self.key.as_str());
        let string = path.mistake("", "").locate(&unix).span;
        let in_file = |offset| string.start + written_offset(&unix[string.clone()], offset);
        let span = in_file(self.span.start)..in_file(self.span.end);
        ConfigError::new(&unix, span, &self.message, &self.help).relative_to(file)
    }
}

/// Converts an offset in a TOML string's value to an offset in its source text, which includes
/// quotes and escapes.
fn written_offset(written: &str, offset: usize) -> usize {
    let has_escapes = written.starts_with('"');
    let mut rest = match written.strip_prefix(if has_escapes { r#"""""# } else { "'''" }) {
        Some(lines) => lines.strip_prefix('\n').unwrap_or(lines),
        None => written.get(1..).unwrap_or_default(),
    };
    let mut read = 0;
    while let Some((written_bytes, value_bytes)) = next_piece(rest, has_escapes)
        && (read < offset || value_bytes == 0)
    {
        (rest, read) = (&rest[written_bytes..], read + value_bytes);
    }
    written.len() - rest.len()
}

/// How many bytes the next character or escape takes in the file, and how many in the value.
fn next_piece(written: &str, has_escapes: bool) -> Option<(usize, usize)> {
    let Some(escape) = written.strip_prefix('\\').filter(|_| has_escapes) else {
        return written.chars().next().map(|it| (it.len_utf8(), it.len_utf8()));
    };
    let digits = match escape.chars().next()? {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        ' ' | '\t' | '\n' => return Some((written.len() - escape.trim_ascii_start().len(), 0)),
        _ => return Some((2, 1)),
    };
    let code = u32::from_str_radix(escape.get(1..=digits)?, 16).ok()?;
    Some((2 + digits, char::from_u32(code)?.len_utf8()))
}
