//! `[public_key]`: where a sender publishes its keys.

use std::collections::BTreeMap;

use http::HeaderName;
use serde::Deserialize;

use super::certificate::{CertificateDescription, ChainRules};
use crate::{
    Invalid, OneOrMore,
    json::Pointer,
    pattern::Pattern,
    rules::Rules,
    template::{Place, header_name, pointer},
};

pub(super) const ID: &str = "{id}";
pub(super) const CREDENTIAL: &str = "{credential}";

/// Where the sender's public key comes from, for a sender that changes it without asking.
///
/// Texts may use `{settings.NAME}`. `{id}` is the key's id, and `{credential}` is the source's secret.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct PublicKeyDescription {
    /// The URL to fetch, with `https`. Its path may hold `{id}`. Several need `url_at`.
    pub url: Option<OneOrMore<String>>,
    /// The place where a request names the URL, which must be exactly one of `url`.
    pub url_at: Option<String>,
    /// The place where a request names the key's id.
    pub id_at: Option<String>,
    /// A regular expression that the whole id must match.
    pub id_pattern: Option<String>,
    /// Headers for the fetch.
    pub headers: BTreeMap<String, String>,
    /// Makes the fetch a POST of this JSON object.
    pub json: BTreeMap<String, String>,
    /// Makes the fetch carry a bearer token, which the source's secret buys with OAuth's client credentials.
    pub oauth: Option<OauthDescription>,
    /// A JSON pointer to the key in the answer, or in each entry of a list. Default: all of it.
    pub key: Option<String>,
    /// A JSON pointer to the id in each entry of a list. Default: `/kid`.
    pub id: Option<String>,
    /// A JSON pointer to a value that only a withdrawn key has.
    pub withdrawn: Option<String>,
    /// The place of a list of certificates that the request brings, such as `jws:/x5c`. Nothing is then fetched.
    pub chain_at: Option<String>,
    /// What the key's certificate must be. Default: whatever the pinned URL serves is trusted.
    pub certificate: Option<CertificateDescription>,
    /// States that these keys sign for your account alone, so that nothing else needs to pin it.
    pub yours_alone: bool,
}

/// How a bearer token is got. The source's secret is the client's secret.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct OauthDescription {
    /// The token endpoint, with `https`.
    pub url: String,
    /// The client's id.
    pub client_id: String,
    /// The least scope that can read the keys.
    pub scope: Option<String>,
}

impl PublicKeyDescription {
    pub(crate) fn urls(&self) -> &[String] {
        self.url.as_ref().map_or(&[], OneOrMore::as_slice)
    }

    pub(super) fn issuer_url(&self) -> Option<&String> {
        self.certificate.as_ref()?.issuer_url.as_ref()
    }

    pub(crate) fn certificate_names(&self) -> &[String] {
        self.certificate.as_ref().and_then(|it| it.name.as_ref()).map_or(&[], OneOrMore::as_slice)
    }

    /// The texts from which the requests for a key are made.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let oauth = self.oauth.iter().flat_map(|oauth| [&oauth.url, &oauth.client_id]);
        let own = self.urls().iter().chain(self.headers.values()).chain(self.json.values());
        own.chain(oauth).map(String::as_str)
    }
}

/// A [`PublicKeyDescription`] with its notations parsed.
#[derive(Debug)]
pub(crate) struct KeySource {
    pub(super) url_at: Option<Place>,
    pub(super) id_at: Option<Place>,
    pub(super) chain_at: Option<Place>,
    pub(super) id_pattern: Option<Pattern>,
    pub(super) headers: Vec<(HeaderName, String)>,
    pub(super) key: Pointer,
    pub(super) id: Pointer,
    pub(super) withdrawn: Option<Pointer>,
    pub(super) chain: Option<ChainRules>,
    pub(super) description: PublicKeyDescription,
}

const FIELD: &str = "public_key";

fn ensure(holds: bool, problem: &str, help: &str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(FIELD, problem, help)) }
}

impl KeySource {
    pub(crate) fn new(d: &PublicKeyDescription) -> Result<Self, Invalid> {
        let place =
            |text: &Option<String>| text.as_deref().map(|it| Place::parse(FIELD, it)).transpose();
        let pointer =
            |text: &Option<String>| text.as_deref().map(|it| pointer(FIELD, it)).transpose();
        let header =
            |(name, text): (&String, &String)| Ok((header_name(FIELD, name)?, text.clone()));
        let source = Self {
            url_at: place(&d.url_at)?,
            id_at: place(&d.id_at)?,
            chain_at: place(&d.chain_at)?,
            id_pattern: d.id_pattern.as_deref().map(|it| Pattern::new(FIELD, it)).transpose()?,
            headers: d.headers.iter().map(header).collect::<Result<_, Invalid>>()?,
            key: pointer(&d.key)?.unwrap_or_default(),
            id: pointer(&d.id)?.or(Pointer::parse("/kid")).unwrap_or_default(),
            withdrawn: pointer(&d.withdrawn)?,
            chain: d.certificate.as_ref().map(ChainRules::new).transpose()?,
            description: d.clone(),
        };
        source.check()?;
        Ok(source)
    }

    /// The places that are read to find the key, and so before the signature holds.
    pub(crate) fn places(&self) -> impl Iterator<Item = &Place> {
        self.url_at.iter().chain(&self.id_at).chain(&self.chain_at)
    }

    /// Whether each id has an answer of its own, and not one list for all.
    pub(super) fn is_fetched_by_id(&self) -> bool {
        self.description.texts().any(|text| text.contains(ID))
    }

    pub(super) fn needs_credential(&self) -> bool {
        self.description.oauth.is_some()
            || self.description.texts().any(|it| it.contains(CREDENTIAL))
    }

    fn check(&self) -> Result<(), Invalid> {
        let d = &self.description;
        ensure(
            d.urls().is_empty() == self.chain_at.is_some(),
            "the key has to come from one place",
            "give either `url` or `chain_at`",
        )?;
        ensure(
            self.chain_at.is_none() || self.chain.is_some(),
            "anyone can put a certificate in a request",
            "say what it must chain to, with `certificate.roots`",
        )?;
        ensure(
            (d.urls().iter().chain(d.oauth.as_ref().map(|oauth| &oauth.url)))
                .chain(d.issuer_url())
                .all(|url| is_pinned(url)),
            "a key's URL must be `https://`, a fixed host and a path",
            "keep `{id}` to the path, once, and `{credential}` to `headers` or `json`",
        )?;
        ensure(
            d.urls().len() < 2 || self.url_at.is_some(),
            "nothing says which of the URLs to fetch",
            "give one `url`, or add `url_at`",
        )?;
        let is_in_named_url = self.url_at.is_some() && d.urls().iter().all(|url| url.contains(ID));
        ensure(
            !self.is_fetched_by_id() || self.id_at.is_some() || is_in_named_url,
            "nothing says where a request names the key's id",
            "add `id_at`",
        )?;
        ensure(
            !self.is_fetched_by_id() || self.id_pattern.is_some(),
            "a caller could have any id looked up",
            "give the ids' form with `id_pattern`",
        )
    }
}

fn is_pinned(url: &str) -> bool {
    let parts = url.strip_prefix("https://").and_then(|rest| rest.split_once('/'));
    parts.is_some_and(|(host, path)| {
        !host.is_empty()
            && !host.contains(['@', '?', '#'])
            && !host.contains(ID)
            && path.matches(ID).count() <= 1
            && !url.contains(CREDENTIAL)
    })
}

impl Rules {
    pub(crate) fn check_key_source(&self) -> Result<(), Invalid> {
        let Some(source) = &self.key_source else { return Ok(()) };
        ensure(
            self.algorithm().key_type().is_some(),
            "a published key is no secret, so anyone could sign with it",
            "name a public-key `algorithm`",
        )?;
        ensure(
            source.description.yours_alone || self.pins_account() || self.secret_in.is_some(),
            "a published key signs for every customer of its sender, and nothing pins your account",
            "compare a signed value with a setting in `[[expect]]`, add a secret URL with `secret_in`, or state `yours_alone = true`",
        )
    }
}
