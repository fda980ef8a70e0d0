//! Conditions on an event's content. An erasure relies on them, so neither damage, nor a repeated
//! key, nor an escape may hide a value.

use std::{fmt, str::FromStr, sync::Arc};

use html_escape::decode_html_entities;
use memchr::{memchr, memchr3, memmem};
use pokea_delivery::plan::Subject;
use pokea_inbox::{Content, record::Event};
use pokea_jq::{Condition, Mistake};
use pokea_json as json;

/// How many levels deep JSON inside a string is searched.
const MAX_NESTING: usize = 3;

/// What an event's content must have. Every candidate's body is read, which is slow.
#[derive(Clone, Default)]
pub struct Search {
    /// Fields that must all match.
    pub fields: Vec<FieldMatch>,
    /// A whole value, anywhere in the body or the context.
    pub contains: Option<String>,
    when: Option<Arc<Condition>>,
}

impl Search {
    /// Also requires a route's expression to hold. An event on which the expression fails does not match.
    pub fn when(self, expression: &str) -> Result<Self, Mistake> {
        Ok(Self { when: Some(Arc::new(Condition::compile(expression)?)), ..self })
    }

    /// Whether the search has no condition.
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.contains.is_none() && self.when.is_none()
    }

    pub(crate) fn matches(&self, event: &Event, content: &Content) -> bool {
        self.fields.iter().all(|field| field.matches(&content.body))
            && self.contains.as_ref().is_none_or(|value| content_has(content, value.as_bytes()))
            && self.when.as_ref().is_none_or(|when| holds(when, event, content))
    }
}

impl From<FieldMatch> for Search {
    fn from(field: FieldMatch) -> Self {
        Self { fields: vec![field], ..Self::default() }
    }
}

impl fmt::Debug for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Search").finish_non_exhaustive()
    }
}

fn holds(condition: &Condition, event: &Event, content: &Content) -> bool {
    let subject = Subject::new(event, Some(content));
    subject.input().is_ok_and(|input| condition.holds(input).unwrap_or(false))
}

fn content_has(Content { body, context }: &Content, wanted: &[u8]) -> bool {
    let texts =
        [body, context.query().as_bytes(), context.envelope().unwrap_or_default().as_bytes()];
    texts.into_iter().any(|text| document_has(text, wanted, MAX_NESTING))
        || context.headers().values().any(|value| value_has(value.as_bytes(), wanted, MAX_NESTING))
}

/// Whether a value is the wanted one, or is JSON that has it, as SNS's `Message` is.
fn value_has(value: &[u8], wanted: &[u8], nesting: usize) -> bool {
    value == wanted
        || (nesting > 0 && json::is_container(value) && document_has(value, wanted, nesting - 1))
}

fn document_has(text: &[u8], wanted: &[u8], nesting: usize) -> bool {
    // Without escapes a value can only appear literally, and this rules out most bodies.
    let has_escapes = || memchr3(b'\\', b'%', b'+', text).or_else(|| memchr(b'&', text)).is_some();
    if memmem::find(text, wanted).is_none() && !has_escapes() {
        return false;
    }
    if json::is_valid(text) {
        let mut tokens = json::tokens(text).peekable();
        return std::iter::from_fn(|| Some((tokens.next()?, tokens.peek() == Some(&&b":"[..]))))
            .filter(|&(token, is_name)| !is_name && !matches!(token, b"}" | b"]" | b"," | b":"))
            .filter_map(|(token, _)| json::scalar(token))
            .any(|value| value_has(&value, wanted, nesting));
    }
    let mut values = form_urlencoded::parse(text).map(|(_, value)| value);
    values.any(|value| value_has(value.as_bytes(), wanted, nesting))
        || (!is_form(text) && (has_word(text, wanted) || unescaped_has_word(text, wanted)))
}

/// Whether the text has only what an encoded form can have, and at least one field.
pub fn is_form(text: &[u8]) -> bool {
    let text = text.trim_ascii_end();
    // Base64 has its `=` only at the end.
    text.iter().rev().skip_while(|byte| **byte == b'=').any(|byte| *byte == b'=')
        && text.iter().all(|byte| byte.is_ascii_graphic() && !br#""<>{}"#.contains(byte))
}

/// In XML, plain text or damaged JSON, a value is whole if no letter, digit, `_` or `-` adjoins it.
fn has_word(text: &[u8], wanted: &[u8]) -> bool {
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    memmem::find_iter(text, wanted).any(|at| {
        !text[..at].last().is_some_and(is_name) && !text.get(at + wanted.len()).is_some_and(is_name)
    })
}

/// XML writes `O'Brien` as `O&apos;Brien`.
fn unescaped_has_word(text: &[u8], wanted: &[u8]) -> bool {
    has_word(decode_html_entities(&String::from_utf8_lossy(text)).as_bytes(), wanted)
}

/// `POINTER=VALUE`: a string, number or boolean in the body, compared as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldMatch {
    pointer: String,
    value: String,
}

impl FromStr for FieldMatch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (pointer, value) = text.split_once('=').unwrap_or_default();
        if pointer.ends_with(['!', '<', '>', '~']) || value.starts_with('=') {
            Err("it only compares with `=`; for more, use an expression: --when '.amount >= 999'")
        } else if pointer.split('/').any(|step| matches!(step, "*" | "**" | "[]")) {
            Err("a pointer names one place; to look in every place, use --contains VALUE")
        } else if !pointer.starts_with('/') || pointer.ends_with(' ') {
            Err("write a JSON pointer, `=` and a value, with no spaces: /data/customer=cus_1")
        } else {
            Ok(Self { pointer: pointer.to_owned(), value: value.to_owned() })
        }
    }
}

impl FieldMatch {
    /// What the field must be.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// In a form the pointer's one step is a field's name, or it points into the JSON that GitHub
    /// and Slack send as `payload`.
    fn matches(&self, body: &[u8]) -> bool {
        if json::is_container(body) {
            return self.matches_json(body);
        }
        form_urlencoded::parse(body).any(|(name, value)| {
            (name == self.pointer[1..] && value == self.value)
                || (name == "payload" && self.matches_json(value.as_bytes()))
        })
    }

    fn matches_json(&self, body: &[u8]) -> bool {
        let mut values = json::every(body, &self.pointer).into_iter().filter_map(json::scalar);
        values.any(|value| String::from_utf8_lossy(&value) == self.value)
    }
}
