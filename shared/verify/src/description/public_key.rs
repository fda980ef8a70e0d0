//! `[public_key]`: where a sender publishes its keys.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::one_or_more::OneOrMore;

pub(crate) const ID: &str = "{id}";

pub(crate) const CREDENTIAL: &str = "{credential}";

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

impl PublicKeyDescription {
    pub(crate) fn urls(&self) -> &[String] {
        self.url.as_ref().map_or(&[], OneOrMore::as_slice)
    }

    pub(crate) fn issuer_url(&self) -> Option<&String> {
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

/// What the certificate that holds the key must be.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CertificateDescription {
    /// What its chain must lead to: `public` for the system's roots, a root in PEM, or `sha256:` and the
    /// fingerprint of a root that comes with the chain.
    pub roots: OneOrMore<String>,
    /// Its common name, or several of which it may have any. A name may use `{settings.NAME}`.
    pub name: Option<OneOrMore<String>>,
    /// Where its issuer's certificate may be fetched, if the answer lacks it: a URL with `https` and `{id}`.
    /// The certificate must name that URL.
    pub issuer_url: Option<String>,
    /// An extension that each certificate below the root must have, from the leaf up, as in `1.2.840.1`.
    /// The chain then has just so many certificates, and the root.
    #[serde(default)]
    pub extensions: Vec<String>,
}
