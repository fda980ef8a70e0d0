//! Keys that a sender publishes. This module says which key a request needs, builds the request for
//! that key, and reads the answer. The caller does the fetching.

mod document;
mod fetch;

use std::collections::BTreeMap;

use jiff::Timestamp;
use secrecy::SecretString;

pub use self::document::{Gathered, PublishedKey};
use crate::{
    Check, Invalid, KeyProblem, Keys, OneOrMore, Refusal, Request, Scheme,
    crypto::{Encoding, sha256},
    description::public_key::ID,
    fields::Fields,
    json,
    place::Place,
    rules::{certificate::MAX_CHAIN, key_source::KeySource},
};

const MAX_ID: usize = 256;

/// What a source's own secret is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUse {
    /// The secret verifies requests.
    Signing,
    /// The secret authenticates Pokea to the sender's key server, and verifies nothing.
    Credential,
    /// The source needs no secret.
    None,
}

/// The key that a request claims to be signed with. Its URL is one that the scheme pins, and may be fetched.
#[derive(Clone, Debug)]
pub struct WantedKey {
    scheme: Scheme,
    id: Option<String>,
    origin: Origin,
}

#[derive(Clone, Debug)]
enum Origin {
    Url(String),
    /// Certificates in DER, from the leaf up.
    Chain(Vec<Vec<u8>>),
}

/// What key servers answered, to judge a request without fetching.
#[derive(Clone, Copy, Debug)]
pub struct Fetched<'a> {
    /// The answer of each URL.
    pub answers: &'a BTreeMap<String, String>,
    /// The system's root certificates, in DER.
    pub public_roots: &'a [Vec<u8>],
}

impl Scheme {
    /// What a source's own secret is for. Unless the secret is for signing, ask for the [wanted key](Self::wanted_key).
    pub fn key_use(&self) -> KeyUse {
        match &self.rules.key_source {
            None => KeyUse::Signing,
            Some(source) if source.needs_credential() => KeyUse::Credential,
            Some(_) => KeyUse::None,
        }
    }

    /// The published key to [verify](Self::verify) a request with. `None` if the scheme's keys are not
    /// published, or if the request can only be a handshake that needs no signature.
    pub fn wanted_key(&self, request: &Request<'_>) -> Result<Option<WantedKey>, Refusal> {
        let rules = &*self.rules;
        let Some(source) = &rules.key_source else { return Ok(None) };
        let fields = Fields::new(request, request.body, &rules.proof_pointers);
        if !rules.methods.contains(request.method) || !fields.has(&rules.signature) {
            return Ok(None);
        }
        let token = self.token(request, &fields)?;
        let fields = fields.with_token(token.as_ref());
        if let Err(refusal) = self.check_account_early(request, &fields) {
            // A sender's test request may come before the account's id is known.
            return match self.unsigned_handshake(request, Keys::default(), refusal) {
                Err(same) if same == refusal => Err(refusal),
                Ok(_) | Err(_) => Ok(None),
            };
        }

        let (origin, id) = match &source.chain_at {
            Some(place) => (Origin::Chain(chain(&fields, place)?), None),
            None => self.judged_url(source, &fields).map(|(url, id)| (Origin::Url(url), id))?,
        };
        Ok(Some(WantedKey { scheme: self.clone(), id, origin }))
    }

    /// The keys to [verify](Self::verify) a request with: `own`, unless the scheme's keys are published.
    pub fn keys_among(
        &self,
        request: &Request<'_>,
        own: &[SecretString],
        fetched: Fetched<'_>,
        now: Timestamp,
    ) -> Result<Vec<SecretString>, Refusal> {
        if self.key_use() == KeyUse::Signing {
            return Ok(own.to_vec());
        }
        let Some(wanted) = self.wanted_key(request)? else { return Ok(Vec::new()) };
        let published =
            wanted.read_among(fetched, now).map_err(|problem| wanted.refusal(problem))?;
        Some(wanted.select(&published, now))
            .filter(|keys| !keys.is_empty())
            .ok_or(Refusal::KeyUnavailable)
    }

    /// The scheme with these roots, in PEM, in place of those that its certificates must chain to.
    pub fn trusting(&self, roots: &str) -> Result<Self, Invalid> {
        self.changed(|description| {
            let certificate =
                description.public_key.as_mut().and_then(|key| key.certificate.as_mut());
            if let Some(certificate) = certificate {
                certificate.roots = OneOrMore::One(roots.into());
            }
        })
    }

    /// Refuses a request for another account, so that it causes no fetch.
    fn check_account_early(
        &self,
        request: &Request<'_>,
        fields: &Fields<'_>,
    ) -> Result<(), Refusal> {
        let rules = &*self.rules;
        let may_be_read =
            |place: &Place| place.is_in_token() || rules.proof_places().any(|it| it == place);
        let is_body_plain = rules.encrypted.is_none() && !rules.is_wrapped_in_token();
        for expectation in &rules.expectations {
            if expectation.places.iter().all(may_be_read) {
                expectation.check(fields, &self.values)?;
            } else if is_body_plain {
                // The rest of the body must not be parsed before the signature is verified.
                expectation.check_unparsed(&self.content(request), &self.values)?;
            }
        }
        Ok(())
    }

    /// The key's URL and id. The URL is always built from the scheme's own text, and a request
    /// supplies only an id of the allowed form.
    fn judged_url(
        &self,
        source: &KeySource,
        fields: &Fields<'_>,
    ) -> Result<(String, Option<String>), Refusal> {
        let text = |place: &Place| {
            let value = fields.get(place).ok_or(Refusal::Missing)?;
            String::from_utf8(value.into_owned()).map_err(|_| Refusal::from(Check::KeyUrl))
        };
        let named_url = source.url_at.as_ref().map(text).transpose()?;
        let named_id = source.id_at.as_ref().map(text).transpose()?;
        for pinned in source.description.urls() {
            let pinned = self.values.fill(pinned).ok_or(Refusal::Unconfigured)?;
            let id_in_url = pinned
                .split_once(ID)
                .zip(named_url.as_ref())
                .and_then(|((before, after), url)| url.strip_prefix(before)?.strip_suffix(after));
            let id = named_id.as_deref().or(id_in_url);
            let url = pinned.replace(ID, id.unwrap_or_default());
            let has_form = |id: &str| {
                id.len() <= MAX_ID
                    && source
                        .id_pattern
                        .as_ref()
                        .is_none_or(|pattern| pattern.matches(id.as_bytes()))
                    && (!pinned.contains(ID) || is_one_segment(id))
            };
            if id.map_or(!pinned.contains(ID), has_form)
                && named_url.as_ref().is_none_or(|named| *named == url)
            {
                return Ok((url, id.map(Into::into)));
            }
        }
        Err(Check::KeyUrl.into())
    }
}

/// Keeps an id from changing the rest of a URL, whatever the scheme's `id_pattern` allows.
fn is_one_segment(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn chain(fields: &Fields<'_>, place: &Place) -> Result<Vec<Vec<u8>>, Refusal> {
    let list = fields.in_token(place).ok_or(Refusal::Missing)?;
    let elements = json::elements(list, &(0..list.len())).ok_or(Refusal::Malformed)?;
    let der = |span| Encoding::Base64.decode(&json::scalar(&list[span])?);
    let chain: Option<_> = elements.take(MAX_CHAIN + 1).map(|span: json::Span| der(span)).collect();
    chain.ok_or(Refusal::Malformed)
}

impl WantedKey {
    /// The URL that has the key; `None` if the request brought its certificates.
    pub fn url(&self) -> Option<&str> {
        if let Origin::Url(url) = &self.origin { Some(url) } else { None }
    }

    /// What the source's own secret is for.
    pub fn key_use(&self) -> KeyUse {
        self.scheme.key_use()
    }

    /// Whether the request names the key by an id.
    pub fn is_named(&self) -> bool {
        self.id.is_some()
    }

    /// Whether the answer is for this id alone, and not a list of all the sender's keys.
    pub fn is_fetched_by_id(&self) -> bool {
        self.source().is_fetched_by_id()
    }

    /// The name under which to cache the answer's keys. The name changes when the rules for reading them do.
    pub fn cache_name(&self) -> String {
        let (d, algorithm) = (&self.source().description, self.scheme.rules.algorithm());
        let names =
            Vec::from_iter(d.certificate_names().iter().map(|it| self.scheme.values.fill(it)));
        let certificate =
            d.certificate.as_ref().map(|it| (it.roots.as_slice(), names, &it.extensions));
        let id = self.id.as_ref().filter(|_| self.is_fetched_by_id());
        let encoding = self.scheme.rules.key_encoding.name();
        let rules = serde_json::json!([
            algorithm.name(),
            encoding,
            d.key,
            d.id,
            d.withdrawn,
            certificate,
            id,
            self.url()
        ]);
        let chain = if let Origin::Chain(chain) = &self.origin { &chain[..] } else { &[] };
        let parts = chain.iter().map(|der| sha256(&[der])).chain([sha256(&[rules.to_string()])]);
        hex::encode(sha256(&parts.collect::<Vec<_>>()))
    }

    /// The keys in an answer that may have signed the request.
    pub fn select(&self, keys: &[PublishedKey], now: Timestamp) -> Vec<SecretString> {
        let is_named =
            |key: &&PublishedKey| key.id.is_none() || self.id.is_none() || key.id == self.id;
        let live =
            keys.iter().filter(is_named).filter(|key| key.expires.is_none_or(|end| now <= end));
        live.map(|key| key.key.as_str().into()).collect()
    }

    /// A bad chain in a request is the caller's fault. A bad answer from the sender's server is not.
    pub fn refusal(&self, problem: KeyProblem) -> Refusal {
        match self.origin {
            Origin::Chain(_) => Check::Chain.into(),
            Origin::Url(_) if problem == KeyProblem::Withdrawn => Refusal::Signature,
            Origin::Url(_) => Refusal::KeyUnavailable,
        }
    }

    fn source(&self) -> &KeySource {
        self.scheme.rules.key_source.as_ref().expect("only a scheme with published keys wants one")
    }
}
