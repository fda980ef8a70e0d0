//! Reads and edits URL-encoded forms and queries.

use std::mem;

use memchr::memchr_iter;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::text::Value;

/// The most fields that a form may have if it must be sorted before its signature is verified.
pub const MAX_FORM_FIELDS: usize = 10_000;

/// What PHP's `urlencode` escapes. It writes a space as `+`.
const ESCAPED_BY_PHP: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b' ');

/// A form's names and values, as bytes: decoding them as text would make different forms equal.
pub(crate) fn pairs(form: &[u8]) -> impl Iterator<Item = (Value<'_>, Value<'_>)> {
    written_pairs(form).filter(|pair| !pair.is_empty()).map(|pair| {
        let mut halves = pair.splitn(2, |&byte| byte == b'=').map(form_decode);
        (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
    })
}

/// Splits at `&` with `memchr`, because `split` would test a long value byte by byte.
fn written_pairs(form: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr_iter(b'&', form).chain([form.len()]);
    ends.scan(0, |start, end| Some(&form[mem::replace(start, end + 1)..end]))
}

fn form_decode(text: &[u8]) -> Value<'_> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

/// The form with this as the only value of the parameter, which comes last.
pub(crate) fn with_parameter(form: &[u8], name: &str, value: &[u8]) -> Vec<u8> {
    let escape = |text| form_urlencoded::byte_serialize(text).collect::<String>();
    let pair = format!("{}={}", escape(name.as_bytes()), escape(value)).into_bytes();
    let others = without_parameter(form, name);
    if others.is_empty() { pair } else { [others, pair].join(&b'&') }
}

/// The form without any parameter of this name; the rest keeps its bytes.
pub(crate) fn without_parameter(form: &[u8], name: &str) -> Vec<u8> {
    let others =
        written_pairs(form).filter(|pair| pairs(pair).all(|(known, _)| known != name.as_bytes()));
    others.collect::<Vec<_>>().join(&b'&')
}

pub(crate) fn url_encode(value: &[u8]) -> Vec<u8> {
    percent_encode(value, ESCAPED_BY_PHP).to_string().replace(' ', "+").into()
}
