//! A request on its way to being signed, and how a value is written to each kind of place.

use std::fmt;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header::CONTENT_TYPE};

use crate::{
    Invalid, Request,
    fields::Fields,
    json,
    layout::{Layout, PLAIN},
    place::Place,
    rules::Rules,
    template::{Piece, Template},
    text::into_text,
    url,
    urlencoded::{pairs, with_parameter, without_parameter},
};

/// An event to sign.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// The id for the scheme's id header, if it has one. An id in the body is left as it is:
    /// see [`Scheme::id_in`](crate::Scheme::id_in).
    pub id: &'a str,
    /// The type for the scheme's type header, if it has one.
    pub event_type: &'a str,
    /// The body.
    pub body: &'a Bytes,
    /// The public URL, with any query, for a scheme that signs it.
    pub url: Option<&'a str>,
}

/// A signed request.
#[derive(Clone)]
pub struct Signed {
    /// The method to send it by.
    pub method: Method,
    /// The query to send it with, without `?`: the URL's own, and whatever the scheme adds.
    pub query: String,
    /// The scheme's headers. The content type is the caller's to add, unless the scheme has wrapped the body.
    pub headers: HeaderMap,
    /// The body. It differs from the given body only if the scheme wraps the body, sends it as a
    /// query, or writes its time or signature there.
    pub body: Bytes,
    /// The public URL with the key added to its path, if that is the scheme's only proof.
    pub secret_url: Option<String>,
}

impl Signed {
    /// The request as a receiver at the public URL `url` sees it.
    pub fn request<'a>(&'a self, url: Option<&'a str>) -> Request<'a> {
        Request {
            method: &self.method,
            url: self.secret_url.as_deref().or(url),
            query: &self.query,
            headers: &self.headers,
            body: &self.body,
        }
    }

    /// A request that is not signed yet. An event sent by GET is put in the query, and the URL's own parameters win.
    pub(crate) fn start(method: &Method, url: Option<&str>, content: Bytes) -> Self {
        let own = url.map_or("", |url| url::split(url).1);
        let (query, body) = if method.is_safe() {
            let names = pairs(own.as_bytes()).map(|(name, _)| into_text(name.into()));
            let rest = names.fold(content.to_vec(), |rest, name| without_parameter(&rest, &name));
            ([own, &into_text(rest)].join("&").trim_matches('&').into(), Bytes::new())
        } else {
            (own.into(), content)
        };
        Self { method: method.clone(), query, headers: HeaderMap::new(), body, secret_url: None }
    }

    /// Wraps a JSON body in a form, if the sender does.
    pub(crate) fn wrap(&mut self, layout: &Layout) {
        if let Some((form, content_type)) = layout.wrap(&self.body) {
            self.body = form.into();
            self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
    }

    pub(crate) fn has(&self, layout: &Layout, place: &Place) -> bool {
        Fields::new(&self.request(None), &self.body, &[]).laid_out(layout).has(place)
    }

    pub(crate) fn put(
        &mut self,
        layout: &Layout,
        place: &Place,
        value: &str,
    ) -> Result<(), Invalid> {
        match place {
            Place::Header(name) => {
                let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
                    Invalid::new(
                        "id",
                        format!("the header {name} cannot hold a control character"),
                        "remove it",
                    )
                })?;
                self.headers.insert(name, value);
            }
            Place::Query(name) => {
                self.query =
                    into_text(with_parameter(self.query.as_bytes(), name, value.as_bytes()))
            }
            Place::Form(name) => {
                self.body = layout.with_field(&self.body, name, value.as_bytes()).into()
            }
            // Only `sign` adds a secret to the path. A destination's URL is never changed.
            Place::LastSegment => {}
            Place::Json(pointer) => {
                let json = layout.json(&self.body);
                let span = pointer.find(&json).ok_or_else(|| lacks(pointer))?;
                let numeric = json[span.start].is_ascii_digit() && value.parse::<u64>().is_ok();
                let text =
                    if numeric { value.into() } else { serde_json::Value::from(value).to_string() };
                self.body = layout.with_json(&self.body, vec![span], text.as_bytes()).into();
            }
            // A token is written whole, with its signature.
            Place::Claim(_) | Place::Jws(_) => {}
        }
        Ok(())
    }

    /// Writes the id and the type to each place outside the body that the scheme reads and the request lacks.
    pub(crate) fn put_names(
        &mut self,
        rules: &Rules,
        id: &str,
        event_type: &str,
    ) -> Result<(), Invalid> {
        rules.ids.iter().try_for_each(|template| self.put_name(template, id))?;
        // A header cannot hold a control character. Skip such a type, so that the event is still
        // delivered.
        let mut types = rules.types.iter().filter(|_| !event_type.contains(char::is_control));
        types.try_for_each(|template| self.put_name(template, event_type))
    }

    /// Splits `name` at the template's literal text, and writes each part to its place.
    fn put_name(&mut self, template: &Template, mut name: &str) -> Result<(), Invalid> {
        for (index, piece) in template.0.iter().enumerate() {
            match piece {
                Piece::Text(text) => name = name.strip_prefix(text).unwrap_or(name),
                Piece::Value(place) => {
                    let end = match template.0.get(index + 1) {
                        Some(Piece::Text(joint)) => name.find(joint),
                        _ => None,
                    };
                    let (own, rest) = name.split_at(end.unwrap_or(name.len()));
                    if !own.is_empty() && !place.is_in_body() && !self.has(&PLAIN, place) {
                        self.put(&PLAIN, place, own)?;
                    }
                    name = rest;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Signed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signed").field("method", &self.method).finish_non_exhaustive()
    }
}

pub(crate) fn lacks(pointer: &json::Pointer) -> Invalid {
    let problem = format!("the body has nothing at {pointer}, which this scheme signs or fills in");
    Invalid::new("sample", problem, "add that field; its value will be replaced")
}
