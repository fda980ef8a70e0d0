//! Guesses the body that was signed, before a proxy, parser or editor changed it.

use super::Cause;
use crate::json;

/// Indenting costs the square of the depth, and no sender's JSON is nearly this deep.
const MAX_INDENT: usize = 32;

/// How a serialiser lays JSON out.
#[derive(Clone, Copy)]
enum Layout {
    Compact,
    /// Python's default: a space after each comma and colon.
    Spaced,
    Indented(&'static str),
}

/// The characters that a serialiser escapes, although JSON does not require it.
#[derive(Clone, Copy)]
struct Escapes {
    non_ascii: bool,
    /// PHP escapes `/`, and Go `<>&`.
    marks: &'static str,
}

/// Each possible original body, with the change that would have turned it into `body`.
pub(super) fn originals(body: &[u8]) -> impl Iterator<Item = (Cause, &'static str, Vec<u8>)> {
    const ADDED: &str = "a newline was added to the end of the body after it was signed";
    const LOST: &str = "the body lost its final newline after it was signed";
    const ENDINGS: &str = "the body's line endings were changed after it was signed";
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let without = |ending: &[u8]| body.strip_suffix(ending).unwrap_or(body).to_vec();
    let lines =
        body.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let lines: Vec<_> = lines.collect();
    let edits = [
        (ADDED, without(b"\n")),
        (ADDED, without(b"\r\n")),
        (ADDED, body.trim_ascii_end().to_vec()),
        (LOST, [body, b"\n"].concat()),
        (LOST, [body, b"\r\n"].concat()),
        (ENDINGS, lines.join(&b"\n"[..])),
        (ENDINGS, lines.join(&b"\r\n"[..])),
        (
            "a byte order mark was added to the body",
            body.strip_prefix(BOM).unwrap_or(body).to_vec(),
        ),
        ("the body lost its byte order mark", [BOM, body].concat()),
    ];
    let rewritten = reserialised(body).map(|original| {
        (Cause::Reserialised, "the JSON was parsed and re-serialised after it was signed", original)
    });
    edits
        .into_iter()
        .map(|(problem, original)| (Cause::Newline, problem, original))
        .chain(rewritten)
}

/// The same JSON, with its keys in the same order, as the common serialisers write it.
fn reserialised(body: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    use Layout::{Compact, Indented, Spaced};
    let styles = [(false, ""), (true, ""), (false, "/"), (true, "/"), (false, "<>&")];
    let escapes = [None]
        .into_iter()
        .chain(styles.map(|(non_ascii, marks)| Some(Escapes { non_ascii, marks })));
    let layouts = [Compact, Spaced, Indented("  "), Indented("    "), Indented("\t")];
    let valid = json::is_valid(body);
    escapes
        .filter(move |_| valid)
        .flat_map(move |escapes| {
            layouts.into_iter().map(move |layout| write(body, layout, escapes))
        })
        .flat_map(|text| [[&text[..], b"\n"].concat(), text])
}

fn write(body: &[u8], layout: Layout, escapes: Option<Escapes>) -> Vec<u8> {
    let (mut text, mut depth, mut previous) = (Vec::new(), 0_usize, &b""[..]);
    for token in json::tokens(body) {
        let (opened, closes) = (matches!(previous, b"{" | b"["), matches!(token, b"}" | b"]"));
        depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
        match (layout, previous) {
            (Layout::Indented(indent), _) if previous == b"," || opened != closes => {
                text.push(b'\n');
                text.extend(indent.repeat(depth.min(MAX_INDENT)).bytes());
            }
            (Layout::Spaced, b"," | b":") | (Layout::Indented(_), b":") => text.push(b' '),
            _ => {}
        }
        let escaped =
            escapes.filter(|_| token.starts_with(b"\"")).and_then(|escapes| escapes.apply(token));
        text.extend_from_slice(escaped.as_ref().map_or(token, String::as_bytes));
        previous = token;
    }
    text
}

impl Escapes {
    fn apply(self, string: &[u8]) -> Option<String> {
        let plain = serde_json::from_slice::<serde_json::Value>(string).ok()?.to_string();
        Some(plain.chars().fold(String::new(), |mut text, c| {
            match (self.marks.contains(c) || (self.non_ascii && !c.is_ascii()), c) {
                (true, '/') => text.push_str("\\/"),
                (true, _) => text.extend(
                    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
                ),
                (false, _) => text.push(c),
            }
            text
        }))
    }
}
