//! Filters change a value before a template uses it, as in `/message/data | base64 | /type`.

use sha1::{Digest, Sha1};
use xmlparser::{ElementEnd, Token, Tokenizer};

use crate::{
    Invalid,
    crypto::Encoding,
    json::{self, Pointer},
    place::pointer,
    text::Value,
    urlencoded::url_encode,
};

/// Separates a place from its filters. The spaces distinguish it from a `|` in a JSON key.
pub(crate) const PIPE: &str = " | ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    /// A JSON value's own text, without the white space between its parts.
    Json,
    Lower,
    UrlEncode,
    Base64,
    Sha1,
    Pointer(Pointer),
    /// The path of element names to the wanted text.
    Xml(Vec<String>),
}

impl Filter {
    pub(crate) fn parse_all(field: &'static str, text: &str) -> Result<Vec<Self>, Invalid> {
        text.split(PIPE).map(|name| Self::parse(field, name.trim())).collect()
    }

    fn parse(field: &'static str, text: &str) -> Result<Self, Invalid> {
        if let Some(path) = text.strip_prefix("xml:/") {
            return Ok(Self::Xml(path.split('/').map(Into::into).collect()));
        }
        match text {
            "json" => Ok(Self::Json),
            "lower" => Ok(Self::Lower),
            "urlencode" => Ok(Self::UrlEncode),
            "base64" => Ok(Self::Base64),
            "sha1" => Ok(Self::Sha1),
            _ if text.starts_with('/') => pointer(field, text).map(Self::Pointer),
            _ => Err(Invalid::new(
                field,
                format!("{text:?} is not a filter"),
                "use json, lower, urlencode, base64, sha1, `/json/pointer` or `xml:/element/path`",
            )),
        }
    }

    /// Whether the filter keeps one part of its input and drops the rest.
    pub(crate) fn selects(&self) -> bool {
        matches!(self, Self::Pointer(_) | Self::Xml(_))
    }

    fn apply(&self, value: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Json if json::is_container(value) => {
                Some(json::tokens(value).flatten().copied().collect())
            }
            Self::Json => Some(value.to_vec()),
            Self::Lower => Some(value.to_ascii_lowercase()),
            Self::UrlEncode => Some(url_encode(value)),
            Self::Base64 => {
                let unbroken = value.iter().copied().filter(|byte| !byte.is_ascii_whitespace());
                Encoding::Base64.decode(&unbroken.collect::<Vec<_>>())
            }
            Self::Sha1 => Some(Sha1::digest(value).to_vec()),
            Self::Pointer(pointer) => Some(json::scalar(&value[pointer.find(value)?])?.into()),
            Self::Xml(path) => Some(xml_text(str::from_utf8(value).ok()?, path)?.into()),
        }
    }
}

/// Applies the filters in order; `None` if any filter fails or the result is empty.
pub(crate) fn apply<'a>(filters: &[Filter], value: Value<'a>) -> Option<Value<'a>> {
    let step = |value: Value<'a>, filter: &Filter| filter.apply(&value).map(Value::from);
    filters.iter().try_fold(value, step).filter(|value| !value.is_empty())
}

/// The first text in the element at `path`, as it is written: no entity is expanded.
fn xml_text<'a>(document: &'a str, path: &[String]) -> Option<&'a str> {
    let mut open = Vec::new();
    for token in Tokenizer::from(document) {
        match token.ok()? {
            Token::ElementStart { local, .. } => open.push(local.as_str()),
            Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => {
                open.pop();
            }
            Token::Text { text } | Token::Cdata { text, .. }
                if open == path && !text.as_str().trim().is_empty() =>
            {
                return Some(text.as_str().trim());
            }
            _ => {}
        }
    }
    None
}
