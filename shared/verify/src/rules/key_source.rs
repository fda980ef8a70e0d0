//! `[public_key]`, parsed and checked.

use http::HeaderName;

use super::{Rules, certificate::ChainRules};
use crate::{
    Invalid,
    description::public_key::{CREDENTIAL, ID, PublicKeyDescription},
    json::Pointer,
    pattern::Pattern,
    place::{Place, header_name, pointer},
};

/// A [`PublicKeyDescription`] with its notations parsed.
#[derive(Debug)]
pub(crate) struct KeySource {
    pub(crate) url_at: Option<Place>,
    pub(crate) id_at: Option<Place>,
    pub(crate) chain_at: Option<Place>,
    pub(crate) id_pattern: Option<Pattern>,
    pub(crate) headers: Vec<(HeaderName, String)>,
    pub(crate) key: Pointer,
    pub(crate) id: Pointer,
    pub(crate) withdrawn: Option<Pointer>,
    pub(crate) chain: Option<ChainRules>,
    pub(crate) description: PublicKeyDescription,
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

    /// The places that are read to find the key, and so before the signature is verified.
    pub(crate) fn places(&self) -> impl Iterator<Item = &Place> {
        self.url_at.iter().chain(&self.id_at).chain(&self.chain_at)
    }

    /// Whether each key is fetched by its id, and not as one list of all keys.
    pub(crate) fn is_fetched_by_id(&self) -> bool {
        self.description.texts().any(|text| text.contains(ID))
    }

    pub(crate) fn needs_credential(&self) -> bool {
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
