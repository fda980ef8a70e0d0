//! Reads fields of a stored body without building a tree, so depth and size cost only a scan.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;

/// The bytes without a leading byte order mark.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// The body's JSON text, if it is JSON.
pub fn document(body: &[u8]) -> Option<&RawValue> {
    serde_json::from_slice(without_bom(body)).ok()
}

/// The value at a JSON pointer, unless it is missing or `null`.
pub fn field<'a>(document: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    let found = pointer.split('/').skip(1).try_fold(document, |value, step| {
        if value.get().starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            items.get(step.parse::<usize>().ok()?).copied()
        } else {
            let members: HashMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
            members.get(&step.replace("~1", "/").replace("~0", "~")).copied()
        }
    })?;
    (found.get() != "null").then_some(found)
}

/// The string at a JSON pointer, or a number or boolean exactly as it is written.
pub fn text<'a>(document: &'a RawValue, pointer: &str) -> Option<Cow<'a, str>> {
    let value = field(document, pointer)?.get();
    match value.as_bytes().first()? {
        b'"' => serde_json::from_str(value).ok().map(Cow::Owned),
        b'{' | b'[' => None,
        _ => Some(Cow::Borrowed(value)),
    }
}
