//! An event as jq's values.

use std::rc::Rc;

use crate::{
    Failure, meter,
    value::{Object, Text, Value, json},
};

/// The names of [`Values::variables`].
pub(crate) const VARIABLES: [&str; 5] = ["$source", "$id", "$type", "$headers", "$query"];

/// What an expression can see.
#[derive(Clone, Default)]
pub struct Event<'a> {
    /// `$source`.
    pub source: &'a str,
    /// `$id`.
    pub id: &'a str,
    /// `$type`.
    pub event_type: &'a str,
    /// Says whether the body is a form.
    pub content_type: Option<&'a str>,
    /// `.`
    pub body: &'a [u8],
    /// `$headers`, as an object with names in lower case. Repeated headers are joined with commas.
    pub headers: Vec<(&'a str, &'a str)>,
    /// `$query`, which becomes an object as a form does.
    pub query: &'a str,
}

/// An event, parsed once for any number of expressions. It cannot move to another thread.
pub struct Input {
    values: Result<Values, Failure>,
    pub(crate) size: usize,
    /// Whether the body is neither JSON nor a form.
    pub(crate) is_opaque: bool,
}

pub(crate) struct Values {
    pub body: Value,
    pub variables: [Value; VARIABLES.len()],
}

impl Input {
    /// Parses the event. If parsing fails, every expression that runs on this input fails too.
    pub fn new(event: &Event<'_>) -> Self {
        let (size, mut is_opaque) = (event.body.len(), false);
        let values = meter::run(size, || {
            let body = body(event).unwrap_or_else(|| {
                is_opaque = true;
                Value::string(String::from_utf8_lossy(event.body))
            });
            let variables = [
                Value::string(event.source),
                Value::string(event.id),
                Value::string(event.event_type),
                headers(&event.headers),
                form(event.query.as_bytes()),
            ];
            Ok(Values { body, variables })
        });
        Self { values, size, is_opaque }
    }

    pub(crate) fn values(&self) -> Result<&Values, Failure> {
        self.values.as_ref().map_err(Failure::clone)
    }
}

/// Some senders label JSON as a form, so a body that looks like JSON is read as JSON.
fn body(event: &Event<'_>) -> Option<Value> {
    let media_type = event.content_type.and_then(|it| it.split(';').next()).unwrap_or_default();
    let is_form = media_type.trim().eq_ignore_ascii_case("application/x-www-form-urlencoded");
    if is_form && !pokea_json::is_container(event.body) {
        Some(form(pokea_json::without_bom(event.body)))
    } else {
        json::read(event.body)
    }
}

/// Each field is a string, or a list of strings if its name is repeated.
fn form(encoded: &[u8]) -> Value {
    let mut fields = Object::new();
    for (name, value) in form_urlencoded::parse(encoded) {
        let (name, value) = (Text::new(name), Value::string(value));
        let value = match fields.take(&name) {
            None => value,
            Some(Value::Array(mut earlier)) => {
                Rc::make_mut(&mut earlier).push(value);
                Value::Array(earlier)
            }
            Some(first) => Value::from_iter([first, value]),
        };
        fields.insert(name, value);
    }
    fields.into()
}

fn headers(headers: &[(&str, &str)]) -> Value {
    let mut fields = Object::new();
    for &(name, value) in headers {
        let name = Text::new(name.to_ascii_lowercase());
        let value = match fields.take(&name) {
            Some(Value::String(earlier)) => Value::String(earlier.append(", ").append(value)),
            _ => Value::string(value),
        };
        fields.insert(name, value);
    }
    fields.into()
}
