//! A refused request as a whole, and its form as bytes.

use std::net::IpAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use crate::Time;

/// Everything that is needed to judge a request again, including its signature.
pub struct RefusedRequest {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) query: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) peer: Option<IpAddr>,
    pub(crate) arrived: Time,
}

/// One line of JSON, which the body follows.
#[derive(Serialize, Deserialize)]
struct Head {
    method: String,
    path: String,
    query: String,
    /// The values are in base64, since they need not be UTF-8.
    headers: Vec<(String, String)>,
    peer: Option<IpAddr>,
}

impl RefusedRequest {
    /// Whether the value is anywhere in the request as a whole word, plain or escaped as in a URL.
    /// An erasure must find a request without parsing it.
    pub fn mentions(&self, value: &str) -> bool {
        let is_in = |text: &[u8]| {
            let is_word = |at: Option<usize>| {
                at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric)
            };
            memchr::memmem::find_iter(text, value)
                .any(|at| !is_word(at.checked_sub(1)) && !is_word(Some(at + value.len())))
        };
        let unescaped = |text: &[u8]| {
            let spaced =
                Vec::from_iter(text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }));
            Vec::from_iter(percent_decode(&spaced))
        };
        let mut parts = self
            .headers
            .values()
            .map(HeaderValue::as_bytes)
            .chain([self.query.as_bytes(), &self.body]);
        !value.is_empty() && parts.any(|text| is_in(text) || is_in(&unescaped(text)))
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let headers = self.headers.iter().map(|(name, it)| (name.to_string(), STANDARD.encode(it)));
        let head = Head {
            method: self.method.to_string(),
            path: self.path.clone(),
            query: self.query.clone(),
            headers: headers.collect(),
            peer: self.peer,
        };
        [&serde_json::to_vec(&head).expect("a head is plain JSON"), &b"\n"[..], &self.body].concat()
    }

    pub(super) fn decode(bytes: &Bytes, arrived: Time) -> Option<Self> {
        let end = memchr::memchr(b'\n', bytes)?;
        let Head { method, path, query, headers, peer } =
            serde_json::from_slice(&bytes[..end]).ok()?;
        let header = |(name, value): (String, String)| {
            Some((
                HeaderName::try_from(name).ok()?,
                HeaderValue::try_from(STANDARD.decode(value).ok()?).ok()?,
            ))
        };
        let headers = headers.into_iter().map(header).collect::<Option<_>>()?;
        Some(Self {
            method: method.parse().ok()?,
            path,
            query,
            headers,
            body: bytes.slice(end + 1..),
            peer,
            arrived,
        })
    }
}
