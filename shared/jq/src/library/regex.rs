//! The searches behind jaq's `test`, `capture`, `sub` and similar functions. The patterns are
//! compiled with the expression.

use jaq_core::{Cv, ValXs};
use regex_lite::{Captures, Regex};

use super::{Native, call};
use crate::{
    meter,
    program::Metered,
    value::{Array, Object, Value},
};

pub const NATIVES: &[Native] = &[
    ("matches", 2, |it| search(it, Wanted { matches: true, gaps: false })),
    ("split_matches", 2, |it| search(it, Wanted { matches: true, gaps: true })),
    ("split_", 2, |it| search(it, Wanted { matches: false, gaps: true })),
];

#[derive(Clone, Copy)]
struct Wanted {
    matches: bool,
    /// The text before, between and after the matches.
    gaps: bool,
}

fn search(arguments: Cv<'_, Metered>, wanted: Wanted) -> ValXs<'_, Value> {
    let patterns = &arguments.0.data().program.patterns;
    call(arguments, |text, [pattern, flags]| {
        let flags = if matches!(flags, Value::Null(_)) { "" } else { flags.as_str()? };
        Ok(pieces(text.as_str()?, patterns.get(pattern.as_str()?, flags)?, flags, wanted))
    })
}

fn pieces(text: &str, regex: &Regex, flags: &str, wanted: Wanted) -> Value {
    meter::spend(text.len());
    let mut all = regex.captures_iter(text);
    let found = std::iter::from_fn(|| meter::search(|| all.next()))
        .filter(|captures| !(flags.contains('n') && captures[0].is_empty()))
        .take(if flags.contains('g') { usize::MAX } else { 1 });

    let (mut pieces, mut bytes_before, mut characters_before) = (Array::new(), 0, 0);
    for captures in found {
        let whole = captures.get(0).expect("a match is its own first group");
        let gap = &text[bytes_before..whole.start()];
        characters_before += gap.chars().count();
        if wanted.gaps {
            pieces.push(Value::string(gap));
        }
        if wanted.matches {
            pieces.push(groups(regex, &captures, whole.start(), characters_before));
        }
        bytes_before = whole.end();
        characters_before += whole.as_str().chars().count();
    }
    if wanted.gaps {
        pieces.push(Value::string(&text[bytes_before..]));
    }
    pieces.into()
}

/// Describes each group of a match, which starts at the byte `start` and the character `offset`.
fn groups(regex: &Regex, captures: &Captures<'_>, start: usize, offset: usize) -> Value {
    let groups = captures.iter().zip(regex.capture_names()).map(|(group, name)| {
        let before = group.map(|group| captures[0][..group.start() - start].chars().count());
        let text = group.map(|group| group.as_str());
        Value::from(Object::of([
            ("offset", before.map_or(-1, |before| (offset + before) as isize).into()),
            ("length", text.map_or(0, |text| text.chars().count()).into()),
            ("string", text.map(Value::string).unwrap_or_default()),
            ("name", name.map(Value::string).unwrap_or_default()),
        ]))
    });
    groups.collect()
}
