//! Reads the values that places name.

use std::cell::OnceCell;

use http::{HeaderMap, HeaderName, header::CONTENT_TYPE};

use crate::{
    Request,
    claim::Token,
    filter::{self, Filter},
    json::{self, Pointer, Span},
    layout::{Layout, PLAIN},
    place::Place,
    template::{Piece, Template},
    text::Value,
    url::last_segment,
    urlencoded::pairs,
};

/// A request, or one item of a batch. The body is not read until one of its values is asked for.
pub(crate) struct Fields<'a> {
    headers: Option<&'a HeaderMap>,
    url: Option<&'a str>,
    query: &'a str,
    pub(crate) body: &'a [u8],
    token: Option<&'a Token>,
    layout: &'a Layout,
    /// The decoded JSON of the form field that the scheme's `document` names.
    wrapped: OnceCell<Option<Vec<u8>>>,
    /// The pointers that are found together, in one pass over the body.
    pointers: &'a [Pointer],
    spans: OnceCell<Vec<Option<Span>>>,
}

impl<'a> Fields<'a> {
    pub(crate) fn of_body(body: &'a [u8], pointers: &'a [Pointer]) -> Self {
        Self {
            headers: None,
            url: None,
            query: "",
            body,
            token: None,
            layout: &PLAIN,
            wrapped: OnceCell::new(),
            pointers,
            spans: OnceCell::new(),
        }
    }

    pub(crate) fn new(request: &Request<'a>, body: &'a [u8], pointers: &'a [Pointer]) -> Self {
        Self {
            headers: Some(request.headers),
            url: request.url,
            query: request.query,
            ..Self::of_body(body, pointers)
        }
    }

    pub(crate) fn with_token<'b>(self, token: Option<&'b Token>) -> Fields<'b>
    where
        'a: 'b,
    {
        Fields { token, ..self }
    }

    pub(crate) fn token(&self) -> Option<&'a Token> {
        self.token
    }

    /// The JSON at a place in the token.
    pub(crate) fn in_token(&self, place: &Place) -> Option<&'a [u8]> {
        let (document, pointer) = match place {
            Place::Claim(pointer) => (&self.token?.claims, pointer),
            Place::Jws(pointer) => (&self.token?.header, pointer),
            _ => return None,
        };
        Some(&document[pointer.find(document)?])
    }

    /// Sets the layout, which says where the body has its form fields and its JSON.
    pub(crate) fn laid_out(self, layout: &'a Layout) -> Self {
        Self { layout, ..self }
    }

    /// The JSON that the scheme's pointers are read from.
    pub(crate) fn json(&self) -> &[u8] {
        self.wrapped().unwrap_or(self.body)
    }

    fn wrapped(&self) -> Option<&[u8]> {
        let unwrap = || self.layout.wrapped(self.body).map(|(_, json)| json.into_owned());
        self.wrapped.get_or_init(unwrap).as_deref()
    }

    pub(crate) fn span(&self, pointer: &Pointer) -> Option<Span> {
        match self.pointers.iter().position(|known| known == pointer) {
            Some(index) => {
                self.spans.get_or_init(|| json::find(self.json(), self.pointers))[index].clone()
            }
            None => pointer.find(self.json()),
        }
    }

    /// The value at `place`. An empty value counts as absent.
    pub(crate) fn get(&self, place: &Place) -> Option<Value<'a>> {
        let value = match place {
            Place::Header(name) => self.header_list(name).map(without_repeats),
            Place::Json(pointer) => match (self.wrapped(), self.span(pointer)?) {
                (None, span) => json::scalar(&self.body[span]),
                (Some(json), span) => json::scalar(&json[span]).map(|it| it.into_owned().into()),
            },
            Place::LastSegment => last_segment(self.url?).map(|segment| segment.as_bytes().into()),
            Place::Query(_) | Place::Form(_) => self.parameters(place).next(),
            Place::Claim(_) | Place::Jws(_) => json::scalar(self.in_token(place)?),
        };
        value.filter(|value| !value.is_empty())
    }

    /// The value that a piece of a template reads, after its filters.
    pub(crate) fn value(&self, piece: &Piece) -> Option<Value<'a>> {
        match piece {
            Piece::Filtered(Place::Json(pointer), filters) if filters[0] == Filter::Json => {
                filter::apply(filters, self.json()[self.span(pointer)?].to_vec().into())
            }
            Piece::Filtered(place, filters) => filter::apply(filters, self.get(place)?),
            other => self.get(other.place()?),
        }
    }

    pub(crate) fn has(&self, place: &Place) -> bool {
        match place {
            Place::Json(pointer) => {
                self.span(pointer).is_some_and(|span| self.json()[span] != *b"null")
            }
            Place::Claim(_) | Place::Jws(_) => self.in_token(place).is_some_and(|it| it != b"null"),
            _ => self.get(place).is_some(),
        }
    }

    /// Whether a destination's parser could find other form fields in the body than we do.
    pub(crate) fn is_ambiguous_form(&self) -> bool {
        let content_type = self.layout.multipart.then(|| self.get(&Place::Header(CONTENT_TYPE)));
        self.layout.is_ambiguous(self.body, &content_type.flatten().unwrap_or_default())
    }

    pub(crate) fn holds_container(&self, pointer: &Pointer) -> bool {
        self.span(pointer).is_some_and(|span| json::is_container(&self.json()[span]))
    }

    /// Every value of a query or form parameter.
    pub(crate) fn parameters(&self, place: &Place) -> impl Iterator<Item = Value<'a>> {
        let (layout, form, name) = match place {
            Place::Query(name) => (None, self.query.as_bytes(), name.as_str()),
            Place::Form(name) => (Some(self.layout), &[][..], name.as_str()),
            _ => (None, &[][..], ""),
        };
        let in_query = pairs(form).filter(move |(known, _)| *known == name.as_bytes());
        let in_body = layout.map(|layout| layout.values(self.body, name));
        in_query.map(|(_, value)| value).chain(in_body.into_iter().flatten())
    }

    /// All of a header's lines, joined by commas as a gateway joins them.
    fn header_list(&self, name: &HeaderName) -> Option<Value<'a>> {
        let lines = self
            .headers?
            .get_all(name)
            .into_iter()
            .map(|line| Value::from(line.as_bytes().trim_ascii()));
        lines
            .reduce(|list, line| [&*list, b",", &*line].concat().into())
            .filter(|list| !list.is_empty())
    }

    /// The text of an id's or a type's template, if the request has all of its places.
    pub(crate) fn render(&self, template: &Template) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        for piece in &template.0 {
            match piece {
                Piece::Text(literal) => text.extend_from_slice(literal.as_bytes()),
                Piece::Exists(place) => self.has(place).then_some(())?,
                other => text.extend_from_slice(&self.value(other)?),
            }
        }
        Some(text)
    }
}

/// Reduces `a,b,a,b` to `a,b`. A proxy may repeat a header and join the copies with commas.
fn without_repeats(list: Value<'_>) -> Value<'_> {
    if !list.contains(&b',') {
        return list;
    }
    let parts: Vec<_> = list.split(|&byte| byte == b',').collect();
    let repeats_every = |&period: &usize| {
        parts.len() % period == 0
            && parts.iter().zip(&parts[period..]).all(|(a, b)| a.trim_ascii() == b.trim_ascii())
    };
    match (1..parts.len()).find(repeats_every) {
        Some(period) => parts[..period].join(&b',').into(),
        None => list,
    }
}
