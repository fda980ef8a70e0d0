//! Sorts a request's headers and query into what applications read, and credentials that must never be kept.

use http::HeaderName;

use crate::{
    Request, Scheme,
    place::Place,
    rules::{Rules, headers::Credential},
    template::{BODY_HASH, Piece, Template},
    text::into_text,
    urlencoded::without_parameter,
};

impl Scheme {
    /// Whether the sender's applications read this header, so that destinations should get it.
    pub fn forwards(&self, name: &HeaderName) -> bool {
        let named = |rules: &Rules| {
            rules.headers.iter().any(|pattern| pattern.matches(name))
                || rules.read_headers().any(|read| read == name)
        };
        self.forms.iter().any(|rules| named(rules)) && !self.is_credential(name)
    }

    /// Whether this header carries one of the sender's signatures or tokens, or the signed time.
    pub fn is_credential(&self, name: &HeaderName) -> bool {
        let unchecked = |credential: &Credential| match credential {
            Credential::Header(pattern) => pattern.matches(name),
            Credential::Query(_) => false,
        };
        self.forms.iter().any(|rules| {
            rules.credential_places().any(|place| place.header() == Some(name))
                || rules.credentials.iter().any(unchecked)
                || rules.signature_headers.iter().any(|(known, _)| known == name)
        })
    }

    /// The query to keep beside the body.
    pub(crate) fn kept_query(&self, request: &Request<'_>) -> String {
        if request.method.is_safe() || request.query.is_empty() {
            return String::new();
        }
        let dropped = self.forms.iter().flat_map(|rules| rules.proof_parameters());
        into_text(dropped.fold(request.query.into(), |query, name| without_parameter(&query, name)))
    }
}

impl Rules {
    /// The headers that identify an event, that are signed, or that the scheme requires.
    pub(crate) fn read_headers(&self) -> impl Iterator<Item = &HeaderName> {
        let templates = self.ids.iter().chain(&self.types).chain(&self.scope).chain([&self.signed]);
        templates.flat_map(Template::places).chain(&self.require).filter_map(Place::header)
    }

    fn credential_places(&self) -> impl Iterator<Item = &Place> {
        let tokens = self.handshakes.iter().filter_map(|handshake| handshake.token.as_ref());
        let list = self.pairs.iter().filter_map(|pairs| pairs.list.as_ref());
        let own = self.signature_places().chain(self.timestamp_place()).chain(&self.secret_in);
        own.chain(tokens).chain(list)
    }

    /// The query parameters that serve only to prove the request.
    fn proof_parameters(&self) -> impl Iterator<Item = &str> {
        let checked = self.credential_places().filter_map(|place| match place {
            Place::Query(name) => Some(name.as_str()),
            _ => None,
        });
        let unchecked = self.credentials.iter().filter_map(|credential| match credential {
            Credential::Query(name) => Some(name.as_str()),
            Credential::Header(_) => None,
        });
        checked.chain(unchecked).chain(self.signed.has(&Piece::SortedForm).then_some(BODY_HASH))
    }
}
