//! The rules of a `format` whose signature comes with claims.

use std::time::Duration;

use super::{Rules, Stamp};
use crate::{Algorithm, Description, Format, Invalid, place::Place, template::Piece};

const DEFAULT_LEEWAY: Duration = Duration::from_secs(5);

/// The rules of any `format` except `plain`.
#[derive(Debug)]
pub(crate) struct TokenRules {
    pub(crate) format: Format,
    pub(crate) body_hash: Option<Place>,
    pub(crate) url_hash: Option<Place>,
    /// Where the token lists the headers that make up `{token_headers}`.
    pub(crate) header_list: Option<Place>,
    pub(crate) leeway: Duration,
}

impl TokenRules {
    pub(crate) fn new(d: &Description) -> Result<Option<Self>, Invalid> {
        let format = d.format.unwrap_or_default();
        let place = |field, text: &Option<String>, needed: Format, name: &str| {
            let Some(text) = text.as_deref().filter(|text| !text.is_empty()) else {
                return Ok(None);
            };
            match Place::parse(field, text)? {
                place if format == needed && place.is_in_token() => Ok(Some(place)),
                _ => Err(Invalid::new(
                    field,
                    format!("`{field}` is read from a token"),
                    format!("set `format = \"{name}\"`, and write `claim:/name` or `jws:/name`"),
                )),
            }
        };
        let rules = Self {
            format,
            body_hash: place("body_hash", &d.body_hash, Format::Jwt, "jwt")?,
            url_hash: place("url_hash", &d.url_hash, Format::Jwt, "jwt")?,
            header_list: place(
                "token_headers",
                &d.token_headers,
                Format::DetachedJws,
                "detached-jws",
            )?,
            leeway: d.leeway.unwrap_or(DEFAULT_LEEWAY),
        };
        Ok((format != Format::Plain).then_some(rules))
    }
}

impl Rules {
    pub(crate) fn format(&self) -> Format {
        self.token.as_ref().map_or(Format::Plain, |token| token.format)
    }

    /// Whether the body is a token whose claims are the event, as Apple's is.
    pub(crate) fn is_wrapped_in_token(&self) -> bool {
        self.format() == Format::Jwt && self.signature.is_in_body()
    }

    pub(crate) fn token_signs_body(&self) -> bool {
        self.is_wrapped_in_token()
            || self.format() == Format::HttpMessageSignature
            || self.token.as_ref().is_some_and(|token| token.body_hash.is_some())
    }

    pub(crate) fn token_signs_query(&self) -> bool {
        self.token.as_ref().is_some_and(|token| token.url_hash.is_some())
    }

    /// Whether the token covers a place outside the body. A token must list each header in `require`.
    pub(crate) fn token_signs(&self, place: &Place) -> bool {
        let lists_headers =
            self.format() == Format::HttpMessageSignature || self.signed.has(&Piece::TokenHeaders);
        match place {
            Place::Claim(_) => self.format().fixes_message(),
            Place::Jws(_) => matches!(self.format(), Format::Jwt | Format::DetachedJws),
            Place::Header(_) => lists_headers && self.require.contains(place),
            Place::Query(_) => self.token_signs_query(),
            _ => false,
        }
    }

    pub(crate) fn check_token(&self) -> Result<(), Invalid> {
        let invalid = |field, problem: &str, help: &str| Err(Invalid::new(field, problem, help));
        let lists_headers = self.token.as_ref().is_some_and(|token| token.header_list.is_some());
        if lists_headers != self.signed.has(&Piece::TokenHeaders) {
            return invalid(
                "signed",
                "`{token_headers}` and `token_headers` go together",
                "give both, or neither",
            );
        }
        let named = |algorithm: &Algorithm| match self.format() {
            Format::Jwt | Format::DetachedJws => algorithm.jose_name().is_some(),
            Format::HttpMessageSignature => algorithm.http_name().is_some(),
            Format::Base64Json => !algorithm.is_credential(),
            Format::Plain => true,
        };
        if !self.algorithms.iter().all(named) {
            return invalid(
                "algorithm",
                "this `format` has no such algorithm",
                "name the one that the sender uses",
            );
        }
        if self.token.is_none() {
            let mut places = self.proof_places().chain(self.event_places());
            return match places.any(Place::is_in_token) {
                true => invalid(
                    "format",
                    "`claim:` and `jws:` are places in a token",
                    "set `format`, as in `format = \"jwt\"`",
                ),
                false => Ok(()),
            };
        }
        if self.format().fixes_message() && !self.signed.0.is_empty() {
            return invalid(
                "signed",
                "this `format` says itself what is signed",
                "remove `signed`, or set it to \"\"",
            );
        }
        if matches!(self.timestamp, Some(Stamp::Part(_))) || !self.other_signatures.is_empty() {
            return invalid(
                "format",
                "a token is alone in its one place",
                "name one `signature`, and read the time as `claim:/iat` or the like",
            );
        }
        if self.is_wrapped_in_token() && self.items.is_some() {
            return invalid("items", "a batch cannot have its token in the body", "remove `items`");
        }
        Ok(())
    }
}
