//! What an event keeps of its request besides the body: the query and the sender's headers.

mod capture;
mod encoding;

use std::{collections::BTreeMap, fmt};

use http::{HeaderMap, HeaderName, HeaderValue, Method};

use crate::config::Source;

/// The most bytes of query, envelope and headers that an event keeps.
pub const MAX_CONTEXT: usize = 8 * 1024;

/// At most this many of the parts that were cut are named, each by the start of its name.
const MAX_NAMED_CUTS: usize = 16;
const MAX_CUT_NAME: usize = 64;

/// An event's context. It is event data: erased with the body, shown on request, and never logged.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RequestContext {
    /// `None` for POST.
    method: Option<Method>,
    query: String,
    envelope: Option<String>,
    headers: Vec<KeptHeader>,
    cut: Vec<String>,
}

#[derive(Clone, PartialEq, Eq)]
struct KeptHeader {
    name: HeaderName,
    value: HeaderValue,
    /// The header's role when the event arrived.
    role: Role,
}

/// Why a header is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The scheme names it.
    Scheme,
    /// The source's `forward_headers` names it.
    Forwarded,
    /// Nothing names it, so it is only stored.
    Unnamed,
}

impl Role {
    fn of(name: &HeaderName, source: &Source) -> Self {
        // The body is kept as it came, and cannot be read without its encoding.
        if source.scheme.forwards(name) || name == http::header::CONTENT_ENCODING {
            Self::Scheme
        } else if source.forward_headers.iter().any(|pattern| pattern.matches(name.as_str())) {
            Self::Forwarded
        } else {
            Self::Unnamed
        }
    }
}

impl RequestContext {
    /// The method that the event came by.
    pub fn method(&self) -> &Method {
        self.method.as_ref().unwrap_or(&Method::POST)
    }

    /// The query without its `?` and its credentials, in visible ASCII. Empty if there was none.
    pub fn query(&self) -> &str {
        &self.query
    }

    /// For an item of a batch, the JSON around the items, in ASCII on one line.
    pub fn envelope(&self) -> Option<&str> {
        self.envelope.as_deref()
    }

    /// Every header that was kept.
    pub fn headers(&self) -> HeaderMap {
        self.headers.iter().map(|header| (header.name.clone(), header.value.clone())).collect()
    }

    /// The headers that destinations get: those that the source names today or, if it has been
    /// removed, those that it named when the event arrived.
    pub fn forwarded_headers(&self, source: Option<&Source>) -> HeaderMap {
        let role =
            |header: &KeptHeader| source.map_or(header.role, |it| Role::of(&header.name, it));
        let named = self.headers.iter().filter(|header| role(header) != Role::Unnamed);
        named.map(|header| (header.name.clone(), header.value.clone())).collect()
    }

    /// What was not kept: `query`, `envelope` or `header:NAME` if it did not fit [`MAX_CONTEXT`],
    /// and `query:NAME` or a forwarded `header:NAME` if it looked like a credential. A last `...`
    /// means that more was cut.
    pub fn cut(&self) -> &[String] {
        &self.cut
    }

    /// Keeps each part that still fits, taking the parts that applications need most first.
    fn fit(mut self) -> Self {
        let mut budget = Budget { left: MAX_CONTEXT, cut: &mut self.cut };
        budget.retain(&mut self.headers, Role::Scheme);
        if !budget.take(self.query.len(), "query") {
            self.query.clear();
        }
        self.envelope.take_if(|envelope| !budget.take(envelope.len(), "envelope"));
        budget.retain(&mut self.headers, Role::Forwarded);
        budget.retain(&mut self.headers, Role::Unnamed);
        self
    }
}

/// Headers as JSON shows them: a repeated header's values joined with commas, as HTTP allows.
pub fn header_texts(headers: &HeaderMap) -> BTreeMap<&str, String> {
    let text = |name| {
        let values = headers.get_all(name).iter().map(HeaderValue::as_bytes);
        String::from_utf8_lossy(&Vec::from_iter(values).join(&b", "[..])).into_owned()
    };
    headers.keys().map(|name| (name.as_str(), text(name))).collect()
}

struct Budget<'a> {
    left: usize,
    cut: &'a mut Vec<String>,
}

impl Budget<'_> {
    fn retain(&mut self, headers: &mut Vec<KeptHeader>, of: Role) {
        headers.retain(|KeptHeader { name, value, role }| {
            let size = name.as_str().len() + value.len() + ": \n".len();
            *role != of || self.take(size, format_args!("header:{:.MAX_CUT_NAME$}", name.as_str()))
        });
    }

    /// Says whether a part fits, and records it as cut if it does not.
    fn take(&mut self, size: usize, part: impl fmt::Display) -> bool {
        if let Some(left) = self.left.checked_sub(size) {
            self.left = left;
            return true;
        }
        name_cut(self.cut, part);
        false
    }
}

fn name_cut(cut: &mut Vec<String>, part: impl fmt::Display) {
    if cut.len() < MAX_NAMED_CUTS {
        cut.push(part.to_string());
    } else if cut.len() == MAX_NAMED_CUTS {
        cut.push("...".to_owned());
    }
}

impl fmt::Debug for RequestContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestContext").finish_non_exhaustive()
    }
}
