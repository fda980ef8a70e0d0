//! A secret in the endpoint's URL. It is the whole proof where a sender signs nothing, and a second proof where a
//! sender's key signs for all of its customers.

use std::borrow::Cow;

use http::HeaderMap;
use memchr::memmem;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Invalid, OneOrMore, Refusal, Request, Scheme, SettingValue,
    crypto::same_secret,
    fields::Fields,
    place::{Place, place_in_url},
    rules::Rules,
    text::into_text,
    url::{self, SHORTEST_SECRET, fits_a_path, last_segment},
    urlencoded::{url_encode, with_parameter},
};

/// What the secret in a source's URL is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlSecret {
    /// The source's key, which [`Scheme::verify`] checks.
    Key,
    /// A separate secret, in addition to the signature. [`Scheme::check_url`] checks it.
    Extra,
}

/// The URL with the secret in its place.
pub(crate) fn with_secret(url: &str, place: &Place, secret: &str) -> String {
    match (place, url::split(url)) {
        (Place::Query(name), (base, query)) => {
            let query = with_parameter(query.as_bytes(), name, secret.as_bytes());
            format!("{base}?{}", into_text(query))
        }
        (_, (base, "")) => format!("{}/{secret}", base.trim_end_matches('/')),
        (_, (base, query)) => format!("{}/{secret}?{query}", base.trim_end_matches('/')),
    }
}

impl Rules {
    fn url_secret(&self) -> Option<(UrlSecret, &Place)> {
        let is_key = self.algorithm().is_credential()
            && matches!(self.signature, Place::LastSegment | Place::Query(_));
        let extra = self.secret_in.as_ref().map(|place| (UrlSecret::Extra, place));
        extra.or(is_key.then_some((UrlSecret::Key, &self.signature)))
    }
}

impl Scheme {
    /// Whether the source's URL has a secret in it, and which.
    pub fn url_secret(&self) -> Option<UrlSecret> {
        self.rules.url_secret().map(|(kind, _)| kind)
    }

    /// Whether the URL's secret is the last segment of the path. [`Request::url`] must then end in
    /// the segment that the caller sent.
    pub fn has_secret_path(&self) -> bool {
        matches!(self.rules.url_secret(), Some((_, Place::LastSegment)))
    }

    /// The URL to give the sender: the endpoint's, with the secret in its place.
    pub fn secret_url(&self, endpoint: &str, secret: &SecretString) -> String {
        match self.rules.url_secret() {
            Some((_, place)) => with_secret(endpoint, place, secret.expose_secret()),
            None => endpoint.into(),
        }
    }

    /// The URL to verify a request against: the configured URL, plus the last segment of `called` if the path has a secret.
    pub fn as_called(&self, configured: &str, called: &str) -> String {
        match self.has_secret_path() {
            // A segment is always added, because someone may have put the secret at the end of the configured URL.
            true => {
                with_secret(configured, &Place::LastSegment, last_segment(called).unwrap_or("-"))
            }
            false => configured.into(),
        }
    }

    /// Checks that a secret can go in a URL.
    pub fn check_url_secret(secret: &SecretString) -> Result<(), Invalid> {
        fits_a_path(secret.expose_secret()).then_some(()).ok_or_else(|| {
            Invalid::new(
                "key",
                format!(
                    "a secret in a URL is {SHORTEST_SECRET} or more letters, digits, `-` and `_`"
                ),
                "let Pokea make one, with --generate",
            )
        })
    }

    /// Checks an [extra](UrlSecret::Extra) secret. Call this before [`Self::verify`], so that a
    /// caller without the secret causes no other work.
    pub fn check_url(
        &self,
        request: &Request<'_>,
        secrets: &[SecretString],
    ) -> Result<(), Refusal> {
        let Some(place) = &self.rules.secret_in else { return Ok(()) };
        if secrets.is_empty() {
            return Err(Refusal::UnusableKey);
        }
        let given = Fields::new(request, &[], &[]).get(place).ok_or(Refusal::Missing)?;
        let is_given =
            |secret: &SecretString| same_secret(&given, secret.expose_secret().as_bytes());
        secrets.iter().any(is_given).then_some(()).ok_or(Refusal::Signature)
    }

    /// The request's headers, except those in which a proxy has repeated the URL's secret.
    pub fn without_url_secret<'a>(&self, request: &Request<'a>) -> Cow<'a, HeaderMap> {
        let fields = Fields::new(request, &[], &[]);
        let Some(secret) = self.rules.url_secret().and_then(|(_, place)| fields.get(place)) else {
            return Cow::Borrowed(request.headers);
        };
        let spellings = [url_encode(&secret), secret.into_owned()];
        let others = request.headers.iter().filter(|(_, value)| {
            spellings.iter().all(|secret| memmem::find(value.as_bytes(), secret).is_none())
        });
        Cow::Owned(others.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// The scheme with a source's `secret_in`, which moves the URL's secret or adds one.
    pub(crate) fn with_secret_in(
        &self,
        SettingValue(values): &SettingValue,
    ) -> Result<Self, Invalid> {
        let text = values.join(", ");
        let changed = place_in_url("settings", &text).and_then(|_| {
            self.changed(|description| match self.url_secret() {
                Some(UrlSecret::Key) => description.signature = Some(OneOrMore::One(text)),
                _ => description.secret_in = Some(text),
            })
        });
        changed.map_err(|invalid| Invalid { field: "settings", ..invalid })
    }
}
