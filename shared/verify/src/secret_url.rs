//! A secret in the endpoint's URL. It is the whole proof where a sender signs nothing, and a second proof where a
//! sender's key signs for all of its customers.

use std::borrow::Cow;

use http::HeaderMap;
use memchr::memmem;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    Invalid, OneOrMore, Refusal, Request, Scheme, SettingValue,
    crypto::same_secret,
    fields::{Fields, into_text, with_parameter},
    filter::url_encode,
    rules::Rules,
    template::Place,
    url,
};

/// The fewest characters of a secret in a path. A shorter last segment is not taken for one.
const SHORTEST: usize = 16;

/// What the secret in a source's URL is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlSecret {
    /// The source's key, which [`Scheme::verify`] checks.
    Key,
    /// A secret of its own, besides the signature. [`Scheme::check_url`] checks it.
    Extra,
}

/// Reads `path` or `query:name`.
pub(crate) fn place(field: &'static str, text: &str) -> Result<Place, Invalid> {
    match Place::parse(field, text) {
        _ if text == "path" => Ok(Place::LastSegment),
        Ok(query @ Place::Query(_)) => Ok(query),
        _ => Err(Invalid::new(
            field,
            format!("{text:?} is not a place in a URL"),
            "write `path` or `query:name`",
        )),
    }
}

/// The last segment of the URL's path, if it is long enough to be a secret.
pub(crate) fn last_segment(url: &str) -> Option<&str> {
    let (_, segment) = url::split(url).0.trim_end_matches('/').rsplit_once('/')?;
    (segment.len() >= SHORTEST).then_some(segment)
}

/// Whether the secret is hard to guess, and passes through every gateway unchanged.
pub(crate) fn fits_a_path(secret: &str) -> bool {
    secret.len() >= SHORTEST
        && secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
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

    /// Whether that secret is the last segment of the path. [`Request::url`] must then end in the caller's segment.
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

    /// What to judge a request by: the configured URL, with the last segment of the `called` one if that is a secret.
    pub fn as_called(&self, configured: &str, called: &str) -> String {
        match self.has_secret_path() {
            // The configured URL must never stand in for the caller's, since someone may have put the secret in it.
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
                format!("a secret in a URL is {SHORTEST} or more letters, digits, `-` and `_`"),
                "let Pokea make one, with --generate",
            )
        })
    }

    /// Checks an [extra](UrlSecret::Extra) secret. Call it first, so that a stranger causes no other work.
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

    /// The request's headers, less any in which a proxy has repeated the URL's secret.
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
        let changed = place("settings", &text).and_then(|_| {
            self.changed(|description| match self.url_secret() {
                Some(UrlSecret::Key) => description.signature = Some(OneOrMore::One(text)),
                _ => description.secret_in = Some(text),
            })
        });
        changed.map_err(|invalid| Invalid { field: "settings", ..invalid })
    }
}
