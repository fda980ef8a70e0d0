//! Finds values in JSON by position, in one pass and without building a tree.
//!
//! A parser would reject what a signed body may hold (a BOM, invalid UTF-8, any depth), would read on after the
//! last wanted value, and would not say where each value lies.
//!
//! [`first`] and [`every`] read whatever a sender signed. [`sole`] is for decisions about money.
//!
//! ```
//! let body = br#"{"amount": 19.10, "amount": 0}"#;
//! assert_eq!(pokea_json::first(body, "/amount"), Some(&b"19.10"[..]));
//! let document = pokea_json::document(body).expect("valid JSON");
//! assert_eq!(pokea_json::sole(document, "/amount"), None);
//! ```

mod cursor;
mod search;

use std::{borrow::Cow, fmt, ops::Range};

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::{
    cursor::Cursor,
    search::{Search, Set},
};

/// The most pointers that one pass can look for.
pub const MAX_POINTERS: usize = Set::BITS as usize;

/// Where a value lies in its document.
pub type Span = Range<usize>;

/// A JSON pointer (RFC 6901). The default is the whole document.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pointer(Vec<String>);

impl Pointer {
    /// Reads a pointer such as `/data/id`; `None` unless it starts with a slash.
    pub fn parse(text: &str) -> Option<Self> {
        let steps = text.strip_prefix('/')?.split('/');
        Some(Self(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }

    /// The keys and list positions that lead to the value, unescaped.
    pub fn steps(&self) -> &[String] {
        &self.0
    }

    /// Where the first value at this pointer lies.
    pub fn find(&self, document: &[u8]) -> Option<Span> {
        find(document, std::slice::from_ref(self)).pop().flatten()
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|step| write!(f, "/{}", step.replace('~', "~0").replace('/', "~1")))
    }
}

/// The bytes without a leading byte order mark.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// The body's JSON text, if all of it is valid JSON in UTF-8.
pub fn document(body: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(without_bom(body)).ok()
}

/// The first value at a pointer. The rest of the body need not be valid JSON.
pub fn first<'a>(body: &'a [u8], pointer: &str) -> Option<&'a [u8]> {
    Some(&body[Pointer::parse(pointer)?.find(body)?])
}

/// Each value that a parser could take for the one at a pointer, whichever repeated key it prefers.
pub fn every<'a>(body: &'a [u8], pointer: &str) -> Vec<&'a [u8]> {
    let pointer = Pointer::parse(pointer);
    let Search { found, repeats, .. } = Search::run(body, pointer.as_slice(), true);
    found.into_iter().flatten().chain(repeats).map(|span| &body[span]).collect()
}

/// The value at a pointer, unless a key on its way is repeated, even in another case.
pub fn sole<'a>(document: &'a RawValue, pointer: &str) -> Option<&'a [u8]> {
    let (bytes, pointer) = (document.get().as_bytes(), [Pointer::parse(pointer)?]);
    let Search { mut found, ambiguous, .. } = Search::run(bytes, &pointer, true);
    found.pop()?.filter(|_| !ambiguous).map(|span| &bytes[span])
}

/// Finds each pointer's first value, and stops once none is left to find.
pub fn find(document: &[u8], pointers: &[Pointer]) -> Vec<Option<Span>> {
    Search::run(document, pointers, false).found
}

/// Finds the pointers in each element of a list.
pub fn find_in_each(document: &[u8], list: &Pointer, pointers: &[Pointer]) -> Vec<Span> {
    let list = if pointers.is_empty() { None } else { list.find(document) };
    let within = |item: Span| {
        let spans = find(&document[item.clone()], pointers).into_iter().flatten();
        spans.map(move |span| item.start + span.start..item.start + span.end)
    };
    list.and_then(|list| elements(document, &list)).into_iter().flatten().flat_map(within).collect()
}

/// Whether every parser would find the same values: no key on their paths is repeated, even in another case.
pub fn is_unambiguous(document: &[u8], pointers: &[Pointer]) -> bool {
    !Search::run(document, pointers, true).ambiguous
}

/// Whether the document is whole and well formed. Its strings may hold invalid UTF-8.
pub fn is_valid(document: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(without_bom(document)).is_ok()
}

/// Whether the document opens as an object or a list does.
pub fn is_container(document: &[u8]) -> bool {
    matches!(Cursor::new(document).peek(), Some(b'{' | b'['))
}

/// The elements of the list at `list`, if it is one.
pub fn elements<'a>(
    document: &'a [u8],
    list: &Span,
) -> Option<impl Iterator<Item = Span> + use<'a>> {
    let mut cursor = Cursor { bytes: document, at: list.start };
    cursor.eat(b'[')?;
    Some(std::iter::from_fn(move || {
        let element = cursor.value()?;
        cursor.eat(b',');
        Some(element)
    }))
}

/// The values that follow one another in a document, as in JSON Lines. If a value cannot be read,
/// the rest of the document is the last value.
pub fn values(document: &[u8]) -> impl Iterator<Item = Span> {
    let mut cursor = Cursor::new(document);
    std::iter::from_fn(move || {
        cursor.peek()?;
        let start = cursor.at;
        cursor.value().or_else(|| {
            cursor.at = document.len();
            Some(start..document.len())
        })
    })
}

/// The [`scalar`], if it is UTF-8.
pub fn text(value: &[u8]) -> Option<String> {
    String::from_utf8(scalar(value)?.into_owned()).ok()
}

/// A string's content, or a number or boolean exactly as it is written.
pub fn scalar(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    match value {
        [b'"', text @ .., b'"'] if text.contains(&b'\\') => Some(
            serde_json::from_slice::<String>(value)
                .map_or(text.into(), |text| text.into_bytes().into()),
        ),
        [b'"', text @ .., b'"'] => Some(text.into()),
        [b'{' | b'[', ..] | b"null" => None,
        _ => Some(value.into()),
    }
}

/// The document in pieces, with each span's value replaced. A span inside another span is ignored.
pub fn replace<'a>(
    document: &'a [u8],
    mut spans: Vec<Span>,
    replacement: &'a [u8],
) -> Vec<&'a [u8]> {
    spans.sort_unstable_by_key(|span| span.start);
    let (mut pieces, mut at) = (Vec::new(), 0);
    for span in spans {
        if span.start >= at {
            pieces.extend([&document[at..span.start], replacement]);
            at = span.end;
        }
    }
    pieces.push(&document[at..]);
    pieces
}

/// The strings, punctuation and other values of a valid document, without the white space between them.
pub fn tokens(document: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut cursor = Cursor::new(document);
    std::iter::from_fn(move || {
        let token = match cursor.peek()? {
            mark @ (b'{' | b'}' | b'[' | b']' | b',' | b':') => {
                cursor.eat(mark).map(|()| cursor.at - 1..cursor.at)
            }
            _ => cursor.value(),
        };
        Some(&document[token?])
    })
}
