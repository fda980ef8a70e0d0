//! The options that change what is sent.

use std::str::FromStr;

use anyhow::Result;
use http::{HeaderName, HeaderValue};
use pokea_json::{self as json, Pointer};
use serde_json::Value;
use url::form_urlencoded;

use crate::error::problem;

/// `NAME: VALUE`.
#[derive(Clone)]
pub struct Header(pub HeaderName, pub HeaderValue);

impl FromStr for Header {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(name, value): (&str, &str)| {
            Some(Self(
                name.trim().parse().ok()?,
                HeaderValue::from_bytes(value.trim().as_bytes()).ok()?,
            ))
        };
        text.split_once(':').and_then(parse).ok_or("write it like 'X-Shop: example'")
    }
}

/// `POINTER=VALUE`. The value is JSON if it reads as JSON, and otherwise a string.
#[derive(Clone)]
pub struct Setting {
    pointer: Pointer,
    value: String,
}

impl FromStr for Setting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(pointer, value): (&str, &str)| {
            Some(Self { pointer: Pointer::parse(pointer)?, value: value.into() })
        };
        text.split_once('=')
            .and_then(parse)
            .ok_or("write a JSON pointer, `=` and a value: /data/amount=999")
    }
}

impl Setting {
    /// The body with this value, and with all its other bytes as they were.
    pub fn apply(&self, body: &[u8]) -> Result<Vec<u8>> {
        let changed = match self.pointer.steps() {
            _ if json::is_container(body) => self.in_json(body),
            [name] if pokea_operator::is_form(body) => Some(self.in_form(name, body)),
            _ => None,
        };
        let help = "name a value of a JSON body, a new member of an object, or a form's field";
        changed.ok_or_else(|| problem(format!("the body has no place for {}", self.pointer), help))
    }

    fn in_json(&self, body: &[u8]) -> Option<Vec<u8>> {
        let is_json = json::is_valid(self.value.as_bytes());
        let mut value =
            if is_json { self.value.clone() } else { Value::from(&*self.value).to_string() };
        if let Some(span) = self.pointer.find(body) {
            return Some(json::replace(body, vec![span], value.as_bytes()).concat());
        }
        // Missing objects are created, as the first member of the nearest object that exists.
        let mut path = self.pointer.to_string();
        for name in self.pointer.steps().iter().rev() {
            let member = format!("{}:{value}", Value::from(&**name));
            path.truncate(path.rfind('/')?);
            if let Some(parent) = Pointer::parse(&path).unwrap_or_default().find(body) {
                let rest = body[parent.start..].strip_prefix(b"{")?;
                let comma = if rest.trim_ascii_start().starts_with(b"}") { "" } else { "," };
                return Some(
                    [&body[..=parent.start], member.as_bytes(), comma.as_bytes(), rest].concat(),
                );
            }
            value = format!("{{{member}}}");
        }
        None
    }

    fn in_form(&self, name: &str, body: &[u8]) -> Vec<u8> {
        let field =
            form_urlencoded::Serializer::new(String::new()).append_pair(name, &self.value).finish();
        let mut fields = Vec::from_iter(body.trim_ascii_end().split(|byte| *byte == b'&'));
        match fields.iter().position(|it| form_urlencoded::parse(it).any(|(own, _)| own == name)) {
            Some(index) => fields[index] = field.as_bytes(),
            None => fields.push(field.as_bytes()),
        }
        fields.join(&b'&')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(body: &str, setting: &str) -> Option<String> {
        String::from_utf8(setting.parse::<Setting>().ok()?.apply(body.as_bytes()).ok()?).ok()
    }

    #[test]
    fn a_value_is_replaced_or_added_and_no_other_byte_changes() {
        for (body, setting, expected) in [
            (r#"{ "a": 1.10, "b": [1, 2] }"#, "/b/1=two", r#"{ "a": 1.10, "b": [1, "two"] }"#),
            (r#"{"a":1}"#, "/a=19.10", r#"{"a":19.10}"#),
            (r#"{"a":1}"#, r#"/a="7""#, r#"{"a":"7"}"#),
            (r#"{"a":{ }}"#, "/a/b/c=true", r#"{"a":{"b":{"c":true} }}"#),
            (r#" {"a":1}"#, "/b=null", r#" {"b":null,"a":1}"#),
            ("a=%20&b=2", "/b=x y", "a=%20&b=x+y"),
            ("a=1", "/c=3", "a=1&c=3"),
        ] {
            assert_eq!(set(body, setting).as_deref(), Some(expected));
        }
        assert_eq!(
            [set(r#"{"a":1}"#, "/a/b=1"), set("[]", "/0=1"), set("text", "/a=1")],
            [None, None, None]
        );
    }
}
