//! Finds a body's form fields and its JSON, and edits a value without changing other bytes.

use crate::{
    crypto::sha256_framed,
    json::{self, Span},
    multipart,
    text::{FORM, Value},
    urlencoded::{pairs, with_parameter, without_parameter},
};

const BOUNDARY: &[u8] = b"pokea-boundary";
const MULTIPART: &str = "multipart/form-data; boundary=pokea-boundary";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Whether a form may be multipart.
    pub(crate) multipart: bool,
    /// The field of a form whose JSON the pointers read.
    pub(crate) document: Option<String>,
    /// Fields of a form that change when an event is sent again.
    pub(crate) volatile: Vec<String>,
}

/// A body that is JSON or a URL-encoded form, and is compared by its bytes.
pub(crate) static PLAIN: Layout = Layout { multipart: false, document: None, volatile: Vec::new() };

impl Layout {
    fn boundary<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        multipart::boundary(body).filter(|_| self.multipart)
    }

    /// Each name and value of a form. A JSON body has none, so that text inside a JSON string is
    /// never read as a field.
    fn fields<'a>(&self, body: &'a [u8]) -> impl Iterator<Item = (Value<'a>, Value<'a>)> + use<'a> {
        let (parts, encoded): (&[u8], &[u8]) = match self.boundary(body) {
            Some(_) => (body, &[]),
            None if json::is_container(body) => (&[], &[]),
            None => (&[], body),
        };
        let parts = (!parts.is_empty()).then(|| multipart::parts(parts)).into_iter().flatten();
        parts.map(|part| (part.name().into(), body[part.content].into())).chain(pairs(encoded))
    }

    /// Every value of a form's field.
    pub(crate) fn values<'a, 'n>(
        &self,
        body: &'a [u8],
        name: &'n str,
    ) -> impl Iterator<Item = Value<'a>> + use<'a, 'n> {
        self.fields(body).filter(move |(known, _)| *known == name.as_bytes()).map(|(_, it)| it)
    }

    /// The field that holds this body's JSON, and that JSON.
    pub(crate) fn wrapped<'a>(&self, body: &'a [u8]) -> Option<(&str, Value<'a>)> {
        let name = self.document.as_deref()?;
        Some((name, self.values(body, name).next()?))
    }

    /// The JSON that the scheme's pointers are read from.
    pub(crate) fn json<'a>(&self, body: &'a [u8]) -> Value<'a> {
        self.wrapped(body).map_or(body.into(), |(_, json)| json)
    }

    /// The body with these values of its JSON replaced.
    pub(crate) fn with_json(&self, body: &[u8], spans: Vec<Span>, text: &[u8]) -> Vec<u8> {
        match self.wrapped(body) {
            Some((name, json)) => {
                self.with_field(body, name, &json::replace(&json, spans, text).concat())
            }
            None => json::replace(body, spans, text).concat(),
        }
    }

    pub(crate) fn with_field(&self, body: &[u8], name: &str, value: &[u8]) -> Vec<u8> {
        let Some(boundary) = self.boundary(body) else { return with_parameter(body, name, value) };
        let named = multipart::parts(body).filter(|part| part.name() == name.as_bytes());
        match named.map(|part| part.content).collect::<Vec<_>>() {
            none if none.is_empty() => [&multipart::field(boundary, name, value), body].concat(),
            contents => json::replace(body, contents, value).concat(),
        }
    }

    /// The body without a field's value. A multipart form keeps the empty part.
    pub(crate) fn without_field(&self, body: &[u8], name: &str) -> Vec<u8> {
        match self.boundary(body) {
            Some(_) if self.values(body, name).next().is_none() => body.to_vec(),
            Some(_) => self.with_field(body, name, b""),
            None => without_parameter(body, name),
        }
    }

    /// Wraps JSON in the form field that the sender uses. Returns the form and its media type.
    pub(crate) fn wrap(&self, json: &[u8]) -> Option<(Vec<u8>, &'static str)> {
        let name = self.document.as_deref().filter(|_| json::is_container(json))?;
        Some(if self.multipart {
            let part = multipart::field(BOUNDARY, name, json);
            ([&part[..], b"--", BOUNDARY, b"--\r\n"].concat(), MULTIPART)
        } else {
            (with_parameter(b"", name, json), FORM)
        })
    }

    /// Whether a destination's parser could find other fields in the body than we do.
    pub(crate) fn is_ambiguous(&self, body: &[u8], content_type: &[u8]) -> bool {
        (self.multipart && !multipart::agrees_with(body, content_type))
            || self.document.iter().any(|name| self.values(body, name).nth(1).is_some())
    }

    /// A hash of the body that a resend does not change. `of_json` hashes JSON without its volatile values.
    pub(crate) fn hash(&self, body: &[u8], of_json: impl Fn(&[u8]) -> [u8; 32]) -> [u8; 32] {
        if *self == PLAIN || json::is_container(body) {
            return of_json(body);
        }
        // Hash field by field, since the sender picks a new multipart boundary for each retry.
        let mut is_first_document = true;
        let lasting = |(name, value): (Value<'_>, Value<'_>)| {
            let is_named = |known: &String| known.as_bytes() == &*name;
            if self.volatile.iter().any(is_named) {
                return None;
            }
            let is_json =
                self.document.iter().any(is_named) && std::mem::take(&mut is_first_document);
            let value = if is_json { Value::from(of_json(&value).to_vec()) } else { value };
            Some(sha256_framed([name, value]))
        };
        sha256_framed(self.fields(body).filter_map(lasting))
    }
}
