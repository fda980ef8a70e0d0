//! Shows bodies, and how two differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use pokea_json as json;
use serde::Serialize;
use serde_json::value::RawValue;
use similar::{ChangeTag, TextDiff};

use crate::is_form;

/// Deeper nesting is neither indented nor compared further, so the cost stays linear.
const MAX_DEPTH: usize = 16;
const MAX_CHANGED_FIELDS: usize = 50;
const CONTEXT_LINES: usize = 3;
// A body of tiny values would otherwise take a hundred times its size in memory.
const MAX_COMPARED_ITEMS: usize = 10_000;
const MAX_DIFF_LINES: usize = 10_000;
const MAX_INDENTED_BYTES: usize = 16 << 20;

/// The kind of a line in a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// In both.
    Same,
    /// Only in the first.
    Removed,
    /// Only in the second.
    Added,
    /// Replaces equal lines that are left out. With text, it says that a final line end is missing.
    Gap,
}

/// One line of a diff, without its line end.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct DiffLine {
    /// Which of the bodies have the line.
    pub change: Change,
    /// The sender's text, which must be escaped before it is shown.
    pub text: String,
}

/// The body as text: JSON indented, and a form with a decoded field on each line.
pub fn formatted(body: &[u8]) -> String {
    if !is_form(body) {
        return indented(body);
    }
    let fields = form_urlencoded::parse(body.trim_ascii_end());
    fields.map(|(name, value)| format!("{name} = {}\n", indented(value.as_bytes()))).collect()
}

/// Unlike a parse and print, this leaves every number, escape and repeated name as it was written.
fn indented(body: &[u8]) -> String {
    let is_json = json::is_container(body) && json::is_valid(body);
    is_json
        .then(|| indented_json(body))
        .flatten()
        .unwrap_or_else(|| String::from_utf8_lossy(body).into_owned())
}

/// `None` if the text would be too large.
fn indented_json(body: &[u8]) -> Option<String> {
    let (mut out, mut depth, mut previous) = (String::with_capacity(body.len()), 0, &b""[..]);
    for token in json::tokens(body) {
        let (opened, closes) = (matches!(previous, b"{" | b"["), matches!(token, b"}" | b"]"));
        depth = depth + usize::from(opened) - usize::from(closes);
        if previous == b"," || opened != closes {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth.min(MAX_DEPTH)));
        } else if previous == b":" {
            out.push(' ');
        }
        out.push_str(&String::from_utf8_lossy(token));
        previous = token;
        if out.len() > MAX_INDENTED_BYTES {
            return None;
        }
    }
    Some(out)
}

/// The first 10,000 lines that differ between two formatted bodies, with a few around them. Empty
/// if the bodies differ only in white space.
pub fn diff(first: &[u8], second: &[u8]) -> Vec<DiffLine> {
    let (first, second) = (formatted(first), formatted(second));
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&first, &second);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        let Some(room @ 1..) = MAX_DIFF_LINES.checked_sub(lines.len()) else { break };
        if !lines.is_empty() {
            lines.push(DiffLine { change: Change::Gap, text: String::new() });
        }
        let changes = group.iter().flat_map(|op| diff.iter_changes(op));
        lines.extend(changes.take(room).map(|line| DiffLine {
            change: match line.tag() {
                ChangeTag::Equal => Change::Same,
                ChangeTag::Delete => Change::Removed,
                ChangeTag::Insert => Change::Added,
            },
            text: line.value().trim_end_matches('\n').to_owned(),
        }));
    }
    if first.ends_with('\n') != second.ends_with('\n') {
        let which = if first.ends_with('\n') { "first" } else { "second" };
        lines.push(DiffLine {
            change: Change::Gap,
            text: format!("only the {which} ends with a line end"),
        });
    }
    lines
}

pub(crate) fn changed_fields(first: &[u8], second: &[u8]) -> Vec<String> {
    let mut changed = Vec::new();
    match (json::document(first), json::document(second)) {
        (Some(first), Some(second)) => collect(first, second, "", &mut changed),
        _ if is_form(first) && is_form(second) => {
            let [first, second] =
                [first, second].map(|form| BTreeSet::from_iter(form_urlencoded::parse(form)));
            let names = first.symmetric_difference(&second).map(|(name, _)| format!("/{name}"));
            changed.extend(BTreeSet::from_iter(names).into_iter().take(MAX_CHANGED_FIELDS));
        }
        _ if first != second => changed.push(String::new()),
        _ => {}
    }
    changed
}

fn collect(first: &RawValue, second: &RawValue, at: &str, changed: &mut Vec<String>) {
    if first.get() == second.get() {
        return;
    }
    let shallow = at.matches('/').count() < MAX_DEPTH;
    let Some((first, second)) = members(first).zip(members(second)).filter(|_| shallow) else {
        return changed.push(at.to_owned());
    };
    for name in first.keys().chain(second.keys()).collect::<BTreeSet<_>>() {
        if changed.len() >= MAX_CHANGED_FIELDS {
            return;
        }
        let at = format!("{at}/{}", name.replace('~', "~0").replace('/', "~1"));
        match first.get(name).zip(second.get(name)) {
            Some((first, second)) => collect(first, second, &at, changed),
            None => changed.push(at),
        }
    }
}

fn members(value: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(value.get()).ok().or_else(|| {
        let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
        let is_small = items.len() <= MAX_COMPARED_ITEMS;
        let named = items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item));
        is_small.then(|| named.collect())
    })
}
