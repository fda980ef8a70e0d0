//! A request's values as bytes and as text, and the media types that Pokea writes.

use std::borrow::Cow;

pub(crate) const JSON: &str = "application/json";

pub(crate) const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) type Value<'a> = Cow<'a, [u8]>;

/// Text for a value. Bytes that are not UTF-8 are escaped rather than replaced, so distinct ids stay distinct.
pub(crate) fn into_text(value: Vec<u8>) -> String {
    String::from_utf8(value).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string())
}
