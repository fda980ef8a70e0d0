//! Finds values in JSON by position, in one pass and without building a tree.
//!
//! A parser would reject what a signed body may hold (a BOM, invalid UTF-8, any depth), would read on after the
//! last wanted value, and would not say where each value lies.

use std::{borrow::Cow, fmt, ops::Range};

use memchr::memchr2;
use serde::de::IgnoredAny;

/// The most pointers that one pass can look for.
pub(crate) const MAX_POINTERS: usize = Set::BITS as usize;

/// Some of a pass's pointers, one bit each.
type Set = u64;

/// Where a value lies in its document.
pub(crate) type Span = Range<usize>;

/// A JSON pointer (RFC 6901). The default is the whole document.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pointer(Vec<String>);

impl Pointer {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let steps = text.strip_prefix('/')?.split('/');
        Some(Self(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }

    pub(crate) fn steps(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn find(&self, document: &[u8]) -> Option<Span> {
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

/// Finds each pointer's first value, and stops once none is left to find.
pub(crate) fn find(document: &[u8], pointers: &[Pointer]) -> Vec<Option<Span>> {
    Search::run(document, pointers, false).found
}

/// Finds the pointers in each element of a list.
pub(crate) fn find_in_each(document: &[u8], list: &Pointer, pointers: &[Pointer]) -> Vec<Span> {
    let list = if pointers.is_empty() { None } else { list.find(document) };
    let within = |item: Span| {
        let spans = find(&document[item.clone()], pointers).into_iter().flatten();
        spans.map(move |span| item.start + span.start..item.start + span.end)
    };
    list.and_then(|list| elements(document, &list)).into_iter().flatten().flat_map(within).collect()
}

/// Whether every parser would find the same values: no key on their paths is repeated, even in another case.
pub(crate) fn is_unambiguous(document: &[u8], pointers: &[Pointer]) -> bool {
    !Search::run(document, pointers, true).ambiguous
}

pub(crate) fn is_valid(document: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(&document[Cursor::new(document).at..]).is_ok()
}

/// Whether the document opens as an object or a list does.
pub(crate) fn is_container(document: &[u8]) -> bool {
    matches!(Cursor::new(document).peek(), Some(b'{' | b'['))
}

/// The elements of the list at `list`, if it is one.
pub(crate) fn elements<'a>(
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

/// The text of a string, number or boolean.
pub(crate) fn scalar(value: &[u8]) -> Option<Cow<'_, [u8]>> {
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

struct Search<'a> {
    cursor: Cursor<'a>,
    pointers: &'a [Pointer],
    found: Vec<Option<Span>>,
    pending: Set,
    exhaustive: bool,
    ambiguous: bool,
}

impl<'a> Search<'a> {
    fn run(document: &'a [u8], pointers: &'a [Pointer], exhaustive: bool) -> Self {
        let (cursor, found) = (Cursor::new(document), vec![None; pointers.len()]);
        let all = (0..pointers.len()).fold(0, |set, bit| set | 1 << bit);
        let mut search =
            Self { cursor, pointers, found, pending: all, exhaustive, ambiguous: false };
        if all != 0 {
            search.visit(0, all);
        }
        search
    }

    fn select(&self, set: Set, test: impl Fn(&[String]) -> bool) -> Set {
        bits(set).filter(|&bit| test(self.pointers[bit].steps())).fold(0, |set, bit| set | 1 << bit)
    }

    /// Reads one value, which the first `depth` steps of the `live` pointers lead to. `None` ends the search.
    fn visit(&mut self, depth: usize, live: Set) -> Option<()> {
        let here = self.select(live, |steps| steps.len() == depth);
        let opening = self.cursor.peek()?;
        let start = self.cursor.at;
        match opening {
            b'{' | b'[' if live != here => self.visit_members(opening, depth, live & !here)?,
            _ => _ = self.cursor.value()?,
        }
        bits(here).for_each(|bit| self.found[bit] = Some(start..self.cursor.at));
        self.pending &= !live;
        (self.pending != 0 || self.exhaustive).then_some(())
    }

    fn visit_members(&mut self, opening: u8, depth: usize, live: Set) -> Option<()> {
        let closing = if opening == b'{' { b'}' } else { b']' };
        let (mut seen, mut index) = (0, 0_usize);
        self.cursor.eat(opening)?;
        while self.cursor.eat(closing).is_none() {
            let matching = if opening == b'{' {
                let key = scalar(&self.cursor.bytes[self.cursor.value()?])?;
                self.cursor.eat(b':')?;
                let equal = self.select(live, |steps| steps[depth].as_bytes() == &*key);
                if self.exhaustive {
                    let key = String::from_utf8_lossy(&key);
                    let alike = self.select(live, |steps| folded(&steps[depth]).eq(folded(&key)));
                    self.ambiguous |= alike != equal || equal & seen != 0;
                }
                equal
            } else {
                self.select(live, |steps| steps[depth].parse() == Ok(index))
            };
            self.visit(depth + 1, matching & !seen)?;
            self.cursor.eat(b',');
            seen |= matching;
            index += 1;
        }
        Some(())
    }
}

/// A key as a parser that ignores case sees it. Go's takes `ſ` for `s`, so ASCII is not enough.
fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

fn bits(set: Set) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        const BOM: &[u8] = "\u{feff}".as_bytes();
        Self { bytes, at: if bytes.starts_with(BOM) { BOM.len() } else { 0 } }
    }

    /// Moves to the next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.advance_to(|byte| !byte.is_ascii_whitespace())
    }

    fn advance_to(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let rest = self.bytes.get(self.at..)?;
        self.at += rest.iter().position(|&byte| wanted(byte)).unwrap_or(rest.len());
        self.bytes.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Moves past one value.
    fn value(&mut self) -> Option<Span> {
        let opening = self.peek()?;
        let start = self.at;
        match opening {
            b'"' => self.skip_string()?,
            b'{' | b'[' => self.skip_container()?,
            _ => drop(self.advance_to(|byte| {
                byte.is_ascii_whitespace() || matches!(byte, b',' | b']' | b'}')
            })?),
        }
        (self.at > start).then_some(start..self.at)
    }

    fn skip_string(&mut self) -> Option<()> {
        self.at += 1;
        loop {
            self.at += first_quote_or_escape(self.bytes.get(self.at..)?)? + 1;
            if self.bytes[self.at - 1] == b'"' {
                return Some(());
            }
            self.at += 1;
        }
    }

    fn skip_container(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.advance_to(|byte| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']'))? {
                b'"' => self.skip_string()?,
                b'{' | b'[' => (depth, self.at) = (depth + 1, self.at + 1),
                _ => (depth, self.at) = (depth - 1, self.at + 1),
            }
            if depth == 0 {
                return Some(());
            }
        }
    }
}

/// Most strings end within a few words, before a call to `memchr2` would have paid for itself.
fn first_quote_or_escape(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, _) = bytes[..bytes.len().min(32)].as_chunks();
    for (index, word) in words.iter().enumerate() {
        // The lowest bit that this sets is in the first byte that equals `byte`.
        let equal_to = |byte: u8| {
            let difference = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        if let found @ 1.. = equal_to(b'"') | equal_to(b'\\') {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    memchr2(b'"', b'\\', bytes)
}

/// The document in pieces, with each span's value replaced. A span inside another goes with the outer one.
pub(crate) fn replace<'a>(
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
pub(crate) fn tokens(document: &[u8]) -> impl Iterator<Item = &[u8]> {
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
