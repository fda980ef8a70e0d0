//! Reads the keys in a key server's answer: a JWK set, a JWK, a list of keys, PEM or certificates.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fetched, Origin, WantedKey};
use crate::{
    KeyProblem,
    crypto::Encoding,
    json::{Pointer, without_bom},
    public::pem_blocks,
    rules::certificate::ChainRules,
};

/// The most keys that are kept from one answer.
const MAX_KEYS: usize = 32;

/// A key that has passed the scheme's checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedKey {
    /// The key's id, if the answer was a list of keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
    /// The key, written as a user would paste it.
    pub(super) key: String,
    /// When the first certificate in the key's chain expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) expires: Option<Timestamp>,
}

/// What has been gathered for a [`WantedKey`]. A part that the scheme does not need is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gathered<'a> {
    /// The answer to the [key request](WantedKey::key_request).
    pub answer: &'a [u8],
    /// The answer to the [issuer request](WantedKey::issuer_request), in DER.
    pub issuer: Option<&'a [u8]>,
    /// The system's root certificates in DER, if [needed](WantedKey::needs_public_roots).
    pub public_roots: &'a [Vec<u8>],
}

impl WantedKey {
    /// Whether [`read`](Self::read) needs the system's root certificates.
    pub fn needs_public_roots(&self) -> bool {
        self.source().chain.as_ref().is_some_and(ChainRules::needs_public_roots)
    }

    /// The keys in the key server's answer or, if there is no [URL](Self::url), in the request's certificates.
    pub fn read(
        &self,
        gathered: Gathered<'_>,
        now: Timestamp,
    ) -> Result<Vec<PublishedKey>, KeyProblem> {
        if let Origin::Chain(chain) = &self.origin {
            return Ok(vec![self.in_chain(chain, gathered.public_roots, now)?]);
        }
        let answer = without_bom(gathered.answer);
        let document: Value = serde_json::from_slice(answer)
            .unwrap_or_else(|_| String::from_utf8_lossy(answer).into());
        let read = |entry| self.in_entry(entry, gathered, now);
        let Value::Array(entries) = document.get("keys").unwrap_or(&document) else {
            return Ok(vec![read(&document)?]);
        };
        // A set may also hold keys of other types, and for other uses.
        let listed = entries.iter().filter_map(|entry| {
            let id = at(entry, &self.source().id).and_then(Value::as_str).map(Into::into);
            Some(PublishedKey { id, ..read(entry).ok()? })
        });
        let keys: Vec<_> = listed.take(MAX_KEYS).collect();
        if keys.is_empty() { Err(KeyProblem::EmptyList) } else { Ok(keys) }
    }

    pub(crate) fn read_among(
        &self,
        fetched: Fetched<'_>,
        now: Timestamp,
    ) -> Result<Vec<PublishedKey>, KeyProblem> {
        let answer = self.url().map(|url| fetched.answers.get(url).ok_or(KeyProblem::NotFetched));
        let answer = answer.transpose()?.map_or(&[][..], String::as_bytes);
        self.read(Gathered { answer, issuer: None, public_roots: fetched.public_roots }, now)
    }

    fn in_entry(
        &self,
        entry: &Value,
        gathered: Gathered<'_>,
        now: Timestamp,
    ) -> Result<PublishedKey, KeyProblem> {
        let source = self.source();
        if source.withdrawn.as_ref().and_then(|it| at(entry, it)).is_some_and(|it| !it.is_null()) {
            return Err(KeyProblem::Withdrawn);
        }
        let key_type = self.scheme.rules.algorithm().key_type().ok_or(KeyProblem::Unreadable)?;
        let key = match (at(entry, &source.key), &source.chain) {
            (Some(Value::String(pem)), Some(_)) => {
                let chain: Option<Vec<_>> =
                    pem_blocks(pem).chain(gathered.issuer.map(|der| Some(der.to_vec()))).collect();
                return self.in_chain(
                    &chain.ok_or(KeyProblem::Unreadable)?,
                    gathered.public_roots,
                    now,
                );
            }
            (Some(Value::String(text)), None) => key_type.decode(text, Encoding::Base64),
            (Some(jwk), None) => key_type.in_jwk(jwk),
            (None, _) | (Some(_), Some(_)) => None,
        };
        self.published(key, None)
    }

    fn in_chain(
        &self,
        chain: &[Vec<u8>],
        public_roots: &[Vec<u8>],
        now: Timestamp,
    ) -> Result<PublishedKey, KeyProblem> {
        let rules = self.source().chain.as_ref().ok_or(KeyProblem::Untrusted)?;
        let expires = rules.check(chain, public_roots, &self.scheme.values, now)?;
        let key_type = self.scheme.rules.algorithm().key_type();
        self.published(key_type.and_then(|it| it.in_der(chain.first()?)), Some(expires))
    }

    fn published(
        &self,
        key: Option<Vec<u8>>,
        expires: Option<Timestamp>,
    ) -> Result<PublishedKey, KeyProblem> {
        let key = self.scheme.rules.key_encoding.encode(&key.ok_or(KeyProblem::Unreadable)?);
        Ok(PublishedKey { id: None, key, expires })
    }
}

fn at<'a>(value: &'a Value, pointer: &Pointer) -> Option<&'a Value> {
    value.pointer(&pointer.to_string())
}
