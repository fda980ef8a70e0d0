//! Takes the context from a proven request, and leaves out what must never be stored.

use std::fmt::Write;

use http::{HeaderMap, Method};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use pokea_json as json;
use pokea_verify::Verified;

use super::{KeptHeader, MAX_CUT_NAME, RequestContext, Role, name_cut};
use crate::config::{
    Source,
    never_kept::{is_transport, looks_like_a_credential},
};

/// The characters to encode, so that a query can be a header's value.
const NOT_VISIBLE: &AsciiSet = &CONTROLS.add(b' ');

impl RequestContext {
    /// The context of a request that the source's scheme has verified.
    pub(crate) fn capture(source: &Source, verified: &Verified, headers: &HeaderMap) -> Self {
        let (mut kept, mut cut) = (Vec::new(), Vec::new());
        for (name, value) in headers {
            if is_transport(name.as_str()) || source.scheme.is_credential(name) {
                continue;
            }
            // A header that the scheme names is always kept: Twilio calls its event id a token.
            let role = Role::of(name, source);
            if role == Role::Scheme || !looks_like_a_credential(name.as_str()) {
                kept.push(KeptHeader { name: name.clone(), value: value.clone(), role });
            } else if role == Role::Forwarded {
                // The header matches a pattern in `forward_headers`, so the application may expect
                // it.
                name_cut(&mut cut, format_args!("header:{:.MAX_CUT_NAME$}", name.as_str()));
            }
        }
        Self {
            method: Some(verified.method()).filter(|method| *method != Method::POST).cloned(),
            query: without_credentials(verified.query(), &mut cut),
            envelope: None,
            headers: kept,
            cut,
        }
        .fit()
    }

    /// An exported event's query and headers, to try routes on.
    pub fn restored(query: String, headers: &HeaderMap) -> Self {
        let kept = headers.iter().filter(|(name, _)| !is_transport(name.as_str()));
        let kept = kept.map(|(name, value)| KeptHeader {
            name: name.clone(),
            value: value.clone(),
            role: Role::Unnamed,
        });
        Self { query, headers: kept.collect(), ..Self::default() }
    }

    /// The context of each item of the batch whose context this is.
    pub fn of_items(&self, envelope: &[u8]) -> Self {
        let envelope = json::is_valid(envelope).then(|| ascii_on_one_line(envelope));
        Self { envelope, ..self.clone() }.fit()
    }
}

/// The query without the parameters whose names suggest a credential. That guess can be wrong, so
/// each removed parameter is listed in `cut`.
fn without_credentials(query: &str, cut: &mut Vec<String>) -> String {
    let query = utf8_percent_encode(query, NOT_VISIBLE).to_string();
    let is_kept = |pair: &&str| {
        let name = pair.split_once('=').map_or(*pair, |(name, _)| name);
        let is_credential =
            looks_like_a_credential(&percent_decode_str(name).decode_utf8_lossy().to_lowercase());
        if is_credential {
            name_cut(cut, format_args!("query:{name:.MAX_CUT_NAME$}"));
        }
        !is_credential
    };
    Vec::from_iter(query.split('&').filter(is_kept)).join("&")
}

/// Removes white space between tokens, and escapes all but printable ASCII. Valid JSON has the
/// escaped characters only in strings, so its meaning does not change.
fn ascii_on_one_line(document: &[u8]) -> String {
    let mut text = String::new();
    for token in json::tokens(document) {
        for unit in String::from_utf8_lossy(token).encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ b' '..=b'~') => text.push(byte.into()),
                _ => write!(text, "\\u{unit:04x}").expect("a string takes any text"),
            }
        }
    }
    text
}
