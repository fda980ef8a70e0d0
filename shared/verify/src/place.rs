//! Where a request keeps a value, and the notations that name headers, pointers and methods.

use std::fmt;

use http::{HeaderName, Method};

use crate::{Invalid, json::Pointer};

/// Where a request keeps a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Header(HeaderName),
    Query(String),
    Form(String),
    Json(Pointer),
    /// Among the claims of the signature's token.
    Claim(Pointer),
    /// In the header of the signature's token.
    Jws(Pointer),
    /// The last segment of the URL's path. Only a secret is read from there.
    LastSegment,
}

impl Place {
    pub(crate) fn parse(field: &'static str, text: &str) -> Result<Self, Invalid> {
        if !text.starts_with("header:") {
            no_trailing_space(field, text)?;
        }
        match (Pointer::parse(text), text.split_once(':')) {
            (Some(pointer), _) => Ok(Self::Json(pointer)),
            (_, Some(("header", name))) => header_name(field, name).map(Self::Header),
            (_, Some(("query", name))) if !name.is_empty() => Ok(Self::Query(name.into())),
            (_, Some(("form", name))) if !name.is_empty() => Ok(Self::Form(name.into())),
            (_, Some(("claim", rest))) => pointer(field, rest).map(Self::Claim),
            (_, Some(("jws", rest))) => pointer(field, rest).map(Self::Jws),
            _ => Err(Invalid::new(
                field,
                format!("{text:?} is not a place in a request"),
                "write `header:Name`, `/json/pointer`, `form:name` or `query:name`",
            )),
        }
    }

    pub(crate) fn is_in_body(&self) -> bool {
        matches!(self, Self::Form(_) | Self::Json(_))
    }

    pub(crate) fn is_in_token(&self) -> bool {
        matches!(self, Self::Claim(_) | Self::Jws(_))
    }

    pub(crate) fn header(&self) -> Option<&HeaderName> {
        if let Self::Header(name) = self { Some(name) } else { None }
    }

    pub(crate) fn pointer(&self) -> Option<&Pointer> {
        if let Self::Json(pointer) = self { Some(pointer) } else { None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Form(name) => write!(f, "form:{name}"),
            Self::Json(pointer) => pointer.fmt(f),
            Self::Claim(pointer) => write!(f, "claim:{pointer}"),
            Self::Jws(pointer) => write!(f, "jws:{pointer}"),
            Self::LastSegment => f.write_str("path"),
        }
    }
}

/// Reads `path` or `query:name`.
pub(crate) fn place_in_url(field: &'static str, text: &str) -> Result<Place, Invalid> {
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

pub(crate) fn header_name(field: &'static str, name: &str) -> Result<HeaderName, Invalid> {
    name.trim().parse().map_err(|_| {
        Invalid::new(
            field,
            format!("{name:?} is not a header's name"),
            "write the name alone, such as `X-Signature`",
        )
    })
}

pub(crate) fn pointer(field: &'static str, text: &str) -> Result<Pointer, Invalid> {
    no_trailing_space(field, text)?;
    Pointer::parse(text).ok_or_else(|| {
        Invalid::new(
            field,
            format!("{text:?} is not a JSON pointer"),
            "start it with a slash, as in `/data/id`",
        )
    })
}

/// A name that ends in a space would silently match nothing.
fn no_trailing_space(field: &'static str, text: &str) -> Result<(), Invalid> {
    if text.ends_with(char::is_whitespace) {
        return Err(Invalid::new(field, format!("{text:?} ends in a space"), "remove the space"));
    }
    Ok(())
}

pub(crate) fn method(field: &'static str, name: &str) -> Result<Method, Invalid> {
    let known =
        [Method::POST, Method::GET, Method::PUT, Method::PATCH, Method::HEAD, Method::OPTIONS];
    known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name)).ok_or_else(|| {
        Invalid::new(
            field,
            format!("{name:?} is not a method that webhooks use"),
            "use POST, GET, PUT, PATCH, HEAD or OPTIONS",
        )
    })
}
