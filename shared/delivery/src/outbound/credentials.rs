//! The secrets that a delivery needs, gathered before it spends an attempt.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use pokea_inbox::{
    Config,
    config::{Address, Header, Target},
    keys::KeyRing,
    ports::Host,
};
use pokea_verify::{Invalid, Scheme};
use secrecy::{ExposeSecret, SecretString};
use url::{Position, Url};

use super::webhook::SCHEME;
use crate::plan::ResolvedRoute;

#[derive(Default)]
pub(crate) struct Credentials {
    /// An HTTP destination's URL, which may be a secret.
    pub url: Option<Url>,
    /// An HTTP destination's live keys.
    pub signing: Vec<SecretString>,
    /// The scheme to sign by, for a destination that gets the sender's signature.
    pub sender: Option<Scheme>,
    pub headers: HeaderMap,
    pub reconcile_headers: HeaderMap,
    /// The secrets that requests carry as they are, which a reply may quote.
    pub secrets: Vec<SecretString>,
}

impl Credentials {
    /// `None` if a secret is missing or unusable.
    pub fn gather(
        name: &str,
        route: &ResolvedRoute<'_>,
        config: &Config,
        ring: &KeyRing,
        now: Timestamp,
    ) -> Option<Self> {
        let mut credentials = Self::default();
        if let Target::Http { url, headers, .. } = &route.destination.target {
            credentials.url = Some(match url {
                Address::Url(url) => url.clone(),
                Address::Secret(name) => {
                    Address::parse_secret(ring.live(name, now).first()?.expose_secret()).ok()?
                }
            });
            if let (Address::Secret(_), Some(url)) = (url, &credentials.url) {
                let parts = url[Position::BeforePath..].split(['/', '?', '&', '=']);
                // Some services give each user a host, whose first label is the secret.
                let host = url.host_str().unwrap_or_default();
                let parts = parts.chain([host]).chain(host.split('.').take(1));
                credentials.secrets.extend(parts.map(SecretString::from));
            }
            if route.destination.signs_as_sender() {
                // A source that has been renamed reaches the destination under its new name.
                let source = route.source.or_else(|| config.sources_of(name).next())?;
                credentials.sender = Some(source.scheme.clone());
            }
            let scheme = credentials.sender.as_ref().unwrap_or(&SCHEME);
            credentials.signing = ring.live(name, now);
            credentials.signing.retain(|key| scheme.can_decode(key));
            credentials.signing.first()?;
            credentials.headers = resolve(headers, ring, now, &mut credentials.secrets)?;
        }
        if let Some(reconcile) = route.reconcile {
            credentials.reconcile_headers =
                resolve(&reconcile.headers, ring, now, &mut credentials.secrets)?;
        }
        Some(credentials)
    }
}

fn resolve(
    headers: &[Header],
    ring: &KeyRing,
    now: Timestamp,
    secrets: &mut Vec<SecretString>,
) -> Option<HeaderMap> {
    let resolve_one = |Header { name, prefix, secret }: &Header| {
        let mut text = prefix.clone();
        if let Some(secret) = secret {
            let secret = ring.live(secret, now).into_iter().next()?;
            text.push_str(secret.expose_secret());
            secrets.push(secret);
        }
        let mut value = HeaderValue::try_from(text).ok()?;
        value.set_sensitive(true);
        Some((name.clone(), value))
    };
    headers.iter().map(resolve_one).collect()
}

/// The names that the destinations' vault must have: each HTTP destination, and each secret that a
/// URL or a header names.
pub fn secrets_needed(config: &Config) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    let mut all_headers: Vec<&Header> = Vec::new();
    for (name, destination) in &config.destinations {
        if let Target::Http { url, headers, .. } = &destination.target {
            if let Address::Secret(secret) = url {
                names.insert(secret.as_str());
            }
            names.insert(name.as_str());
            all_headers.extend(headers);
        }
    }
    all_headers.extend(config.routes.iter().flat_map(|r| &r.reconcile).flat_map(|r| &r.headers));
    names.extend(all_headers.into_iter().filter_map(|header| header.secret.as_deref()));
    names
}

/// A new key for an HTTP destination, as the Standard Webhooks libraries take it.
pub fn generate_signing_key(host: &dyn Host) -> SecretString {
    let bytes: Vec<u8> = (0..4).flat_map(|_| host.random().to_le_bytes()).collect();
    format!("whsec_{}", STANDARD.encode(bytes)).into()
}

/// Whether a key can sign for an HTTP destination.
pub fn check_signing_key(key: &SecretString) -> Result<(), Invalid> {
    SCHEME.check_key(key)
}
