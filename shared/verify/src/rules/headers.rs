//! `headers` and `credentials`, parsed.

use http::HeaderName;

use crate::{Invalid, place::header_name};

/// A header's name, or a prefix of names, as in `X-Acme-*`.
#[derive(Debug)]
pub(crate) struct HeaderPattern {
    name: HeaderName,
    is_prefix: bool,
}

impl HeaderPattern {
    pub(crate) fn parse(field: &'static str, text: &str) -> Result<Self, Invalid> {
        let text = text.strip_prefix("header:").unwrap_or(text).trim();
        let prefix = text.strip_suffix('*');
        let name = header_name(field, prefix.unwrap_or(text))?;
        if name.as_str().contains('*') {
            let problem = format!("{text:?} has a `*` before its end");
            return Err(Invalid::new(field, problem, "put it last, as in `X-Acme-*`"));
        }
        Ok(Self { name, is_prefix: prefix.is_some() })
    }

    pub(crate) fn matches(&self, name: &HeaderName) -> bool {
        self.name == name || (self.is_prefix && name.as_str().starts_with(self.name.as_str()))
    }
}

/// A signature or token that the sender adds and the scheme does not check.
#[derive(Debug)]
pub(crate) enum Credential {
    Header(HeaderPattern),
    Query(String),
}

impl Credential {
    pub(crate) fn parse(text: &str) -> Result<Self, Invalid> {
        match text.strip_prefix("query:") {
            Some(name) if !name.is_empty() => Ok(Self::Query(name.into())),
            _ => HeaderPattern::parse("credentials", text).map(Self::Header),
        }
    }
}
