//! Takes the context from a proven request, and leaves out what must never be stored.

use std::fmt::Write;

use http::{HeaderMap, HeaderName, Method};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use pokea_json as json;
use pokea_verify::Verified;

use super::{KeptHeader, MAX_CUT_NAME, RequestContext, Role, name_cut};
use crate::config::{Source, suggests_a_secret};

/// These describe the connection, or carry a login. The content type is in the event's record.
const NEVER_KEPT: [&str; 17] = [
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-amz-cf-id",
    "x-real-ip",
];

/// A gateway or a proxy adds headers that start so.
const NEVER_KEPT_PREFIXES: [&str; 4] = ["cloudfront-", "proxy-", "x-amzn-", "x-forwarded-"];

/// What a query must not hold to be a header's value.
const NOT_VISIBLE: &AsciiSet = &CONTROLS.add(b' ');

impl RequestContext {
    /// The context of a request that the source's scheme has verified.
    pub(crate) fn capture(source: &Source, verified: &Verified, headers: &HeaderMap) -> Self {
        let kept =
            headers.iter().filter_map(|(name, value)| {
                if is_transport(name.as_str()) || source.scheme.is_credential(name) {
                    return None;
                }
                // A scheme knows better than a guess: Twilio's id is called a token.
                let role = Role::of(name, source);
                (role == Role::Scheme || !looks_like_a_credential(name.as_str()))
                    .then(|| KeptHeader { name: name.clone(), value: value.clone(), role })
            });
        let mut cut = Vec::new();
        Self {
            method: Some(verified.method()).filter(|method| *method != Method::POST).cloned(),
            query: without_credentials(verified.query(), &mut cut),
            envelope: None,
            headers: kept.collect(),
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

/// Whether a header is left out whatever the source says.
pub(crate) fn is_never_kept(name: &HeaderName) -> bool {
    is_transport(name.as_str()) || looks_like_a_credential(name.as_str())
}

fn is_transport(name: &str) -> bool {
    NEVER_KEPT.contains(&name) || NEVER_KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// `name` is in lower case.
fn looks_like_a_credential(name: &str) -> bool {
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or(name);
    suggests_a_secret(name)
        || ["signature", "hmac", "credential"].iter().any(|word| name.contains(word))
        || ["auth", "jwt", "pass", "passwd", "pwd", "sig"].contains(&last_word)
        || name == "key"
}

/// The query as it is kept. A name is only a guess, so each parameter that is left out is named.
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

/// Valid JSON has such characters only in strings, where an escape means the same.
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
