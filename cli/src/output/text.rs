//! Escapes untrusted text, so that it cannot control a terminal or look like other text.

use std::fmt::{self, Display, Write};

/// Untrusted text, escaped onto one line.
pub struct Line<'a>(pub &'a str);

/// Untrusted text, escaped except for its line ends and tabs.
pub struct Lines<'a>(pub &'a str);

impl Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        escape(self.0, &[], f)
    }
}

impl Display for Lines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        escape(self.0, &['\n', '\t'], f)
    }
}

fn escape(text: &str, kept: &[char], out: &mut impl Write) -> fmt::Result {
    text.chars().try_for_each(|char| match is_unsafe(char) && !kept.contains(&char) {
        true => write!(out, "{}", char.escape_default()),
        false => out.write_char(char),
    })
}

/// Control characters, and those that are invisible, break lines or reorder text.
pub fn is_unsafe(char: char) -> bool {
    char.is_control()
        || matches!(char,
            '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}')
}

/// The same JSON on one line, with escapes for the unsafe characters that JSON allows unescaped.
pub fn safe_json(json: &str) -> String {
    // Nearly every line is printable ASCII. Without an early exit, the compiler vectorises this.
    if json.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return json.to_owned();
    }
    let mut safe = String::with_capacity(json.len());
    for char in json.chars() {
        match char {
            '\n' | '\r' | '\t' => safe.push(' '),
            _ if is_unsafe(char) => safe
                .extend(char.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            _ => safe.push(char),
        }
    }
    safe
}

/// Text as one word of a command that a person may paste into a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_./:@".contains(char);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", Line(text).to_string().replace('\'', r"'\''"))
}
