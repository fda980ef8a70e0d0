//! Templates: text with a request's values in braces.

use crate::{
    Invalid,
    filter::{Filter, PIPE},
    json::Pointer,
    place::Place,
};

/// The query parameter in which Twilio signs the hash of a body that is not a form.
pub(crate) const BODY_HASH: &str = "bodySHA256";

/// One part of a template: literal text, or a placeholder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(String),
    Value(Place),
    Filtered(Place, Vec<Filter>),
    /// `{?name={place};}`: text around one value. If the value is absent, the text is left out too.
    Optional(Vec<Piece>),
    Pairs,
    /// `{?place}`: adds nothing, but the place must exist.
    Exists(Place),
    Mac(Place),
    Body,
    SortedForm,
    Timestamp,
    Url,
    Method,
    EndpointId,
    Setting(String),
    Path,
    /// The body's CRC-32, in decimal.
    Crc32,
    TokenHeaders,
    VerifyToken,
    Digest,
}

/// What a template is for, which decides the pieces that it may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Signed,
    Name,
    Reply,
    Digest,
}

impl Piece {
    fn parse(field: &'static str, text: &str, purpose: Purpose) -> Result<Self, Invalid> {
        let place = |text| Place::parse(field, text);
        if let Some(name) = text.strip_prefix("settings.").filter(|_| purpose != Purpose::Name) {
            return Ok(Self::Setting(name.into()));
        }
        match (purpose, text) {
            (Purpose::Reply, "digest") => Ok(Self::Digest),
            (Purpose::Digest, "verify_token") => Ok(Self::VerifyToken),
            (Purpose::Digest, "url") => Ok(Self::Url),
            (Purpose::Signed, "path") => Ok(Self::Path),
            (Purpose::Signed, "crc32") => Ok(Self::Crc32),
            (Purpose::Signed, "token_headers") => Ok(Self::TokenHeaders),
            (Purpose::Signed, "body") => Ok(Self::Body),
            (Purpose::Signed, "sorted_form") => Ok(Self::SortedForm),
            (Purpose::Signed, "pairs") => Ok(Self::Pairs),
            (Purpose::Signed, _) if text.starts_with('?') => Self::optional(field, &text[1..]),
            (Purpose::Signed | Purpose::Name, _) if text.contains(PIPE) => Self::filtered(field, text, purpose),
            (Purpose::Signed, "timestamp") => Ok(Self::Timestamp),
            (Purpose::Signed, "url") => Ok(Self::Url),
            (Purpose::Signed, "method") => Ok(Self::Method),
            (Purpose::Signed, "endpoint_id") => Ok(Self::EndpointId),
            (Purpose::Signed, _) => place(text).map(Self::Value).map_err(|invalid| Invalid {
                help: format!(
                    "{}, or one of body, timestamp, url, method, endpoint_id, pairs and sorted_form, in braces",
                    invalid.help
                ),
                ..invalid
            }),
            (Purpose::Name, _) if text.starts_with('?') => place(&text[1..]).map(Self::Exists),
            (Purpose::Reply, _) if text.starts_with("mac:") => place(&text["mac:".len()..]).map(Self::Mac),
            _ => place(text).map(Self::Value),
        }
    }

    pub(crate) fn setting(&self) -> Option<&str> {
        if let Self::Setting(name) = self { Some(name) } else { None }
    }

    fn optional(field: &'static str, text: &str) -> Result<Self, Invalid> {
        let Template(pieces) = Template::parse(field, text, Purpose::Signed)?;
        let others: Vec<_> =
            pieces.iter().filter(|piece| !matches!(piece, Self::Text(_))).collect();
        match others[..] {
            [Self::Value(_) | Self::Filtered(..)] => Ok(Self::Optional(pieces)),
            _ => Err(Invalid::new(
                field,
                format!("the optional part {text:?} must have exactly one place"),
                "write it as in `{?id={/id};}`",
            )),
        }
    }

    fn filtered(field: &'static str, text: &str, purpose: Purpose) -> Result<Self, Invalid> {
        let (place, filters) = text.split_once(PIPE).unwrap_or((text, ""));
        let (place, filters) = (Place::parse(field, place)?, Filter::parse_all(field, filters)?);
        let json = filters.iter().rposition(|filter| *filter == Filter::Json);
        if json.is_some_and(|index| index > 0 || place.pointer().is_none()) {
            let help = "put it straight after a JSON pointer, as in `/data | json`";
            return Err(Invalid::new(field, "the filter `json` has no JSON value to write", help));
        }
        if purpose == Purpose::Signed && filters.iter().any(Filter::selects) {
            let problem = "the rest of this value would look signed, and would not be";
            return Err(Invalid::new(field, problem, "sign the whole value"));
        }
        Ok(Self::Filtered(place, filters))
    }

    /// Whether this piece signs a whole JSON value that contains `inner`.
    pub(crate) fn encloses(&self, inner: &Pointer) -> bool {
        matches!(self, Self::Filtered(Place::Json(outer), filters)
            if filters[0] == Filter::Json && inner.steps().starts_with(outer.steps()))
    }

    pub(crate) fn place(&self) -> Option<&Place> {
        match self {
            Self::Filtered(place, _) => Some(place),
            Self::Optional(pieces) => pieces.iter().find_map(Self::place),
            Self::Value(place) | Self::Exists(place) | Self::Mac(place) => Some(place),
            _ => None,
        }
    }
}

/// Text with values of a request in it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Template(pub(crate) Vec<Piece>);

impl Template {
    pub(crate) fn parse(
        field: &'static str,
        text: &str,
        purpose: Purpose,
    ) -> Result<Self, Invalid> {
        // Text without braces is a single place. If it were literal, `id = "/id"` would make every
        // event a duplicate of the first.
        if purpose != Purpose::Reply && !text.contains('{') {
            return Ok(Self(vec![Piece::parse(field, text, purpose)?]));
        }
        let literal = |text: &str| (!text.is_empty()).then(|| Piece::Text(text.into()));
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, opened)) = rest.split_once('{') {
            let (name, after) = until_closed(opened).ok_or_else(|| {
                Invalid::new(
                    field,
                    format!("{text:?} has a `{{` that is never closed"),
                    "add the `}`",
                )
            })?;
            pieces.extend(literal(before));
            pieces.push(Piece::parse(field, name, purpose)?);
            rest = after;
        }
        pieces.extend(literal(rest));
        Ok(Self(pieces))
    }

    pub(crate) fn has(&self, piece: &Piece) -> bool {
        self.0.contains(piece)
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = &Place> {
        self.0.iter().filter_map(Piece::place)
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(Piece::setting)
    }
}

/// What comes before the brace that closes a piece, and what follows it. Only an optional part has braces inside.
fn until_closed(opened: &str) -> Option<(&str, &str)> {
    let first = opened.find('}')?;
    let nests = opened.starts_with('?') && opened[..first].contains('{');
    let end = if nests { first + 1 + opened[first + 1..].find('}')? } else { first };
    Some((&opened[..end], &opened[end + 1..]))
}
