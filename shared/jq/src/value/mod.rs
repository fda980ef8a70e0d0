//! The values that expressions work on.
//!
//! jaq's own type would not do: it is not metered, its errors quote values, it can hold what is not JSON, and it
//! fails where jq lets a field of `null` be set or deleted.

mod access;
mod containers;
pub mod json;
mod number;
mod operators;
mod text;

use std::{fmt, rc::Rc};

use jaq_core::val::Range;

pub use self::{
    access::{position, slice_bounds},
    containers::{Array, Object},
    number::Number,
    text::Text,
};
use crate::meter;

pub type Error = jaq_core::Error<Value>;
pub type Outcome<T = Value> = Result<T, Error>;

#[derive(Clone)]
pub enum Value {
    Null(Presence),
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Rc<Array>),
    Object(Rc<Object>),
}

/// Marks the `null` that an update receives for a missing field. If the update returns that same
/// `null`, as `(.email | strings) |= "x"` does, the field is not created. jaq does not report this
/// case, and expressions see only one kind of `null`.
#[derive(Clone, Copy)]
pub enum Presence {
    Present,
    Absent,
}

impl Default for Value {
    fn default() -> Self {
        Self::NULL
    }
}

impl Value {
    pub const NULL: Self = Self::Null(Presence::Present);

    /// A string that may hold text of the event.
    pub fn string(text: impl Into<String>) -> Self {
        Self::String(Text::new(text))
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null(_) => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::String(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }

    /// The error for a value that is not what an operation wants.
    pub fn is_not(&self, wanted: &'static str) -> Error {
        Error::typ(self.clone(), wanted)
    }

    pub fn as_str(&self) -> Outcome<&str> {
        match self {
            Self::String(text) => Ok(text.read()),
            other => Err(other.is_not("a string")),
        }
    }

    pub fn as_number(&self) -> Outcome<&Number> {
        match self {
            Self::Number(number) => Ok(number),
            other => Err(other.is_not("a number")),
        }
    }

    pub fn as_items(&self) -> Outcome<&[Self]> {
        match self {
            Self::Array(array) => Ok(array.items()),
            other => Err(other.is_not("an array")),
        }
    }
}

/// jaq builds its error messages with this, so it shows nothing that could come from the event.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null(_) => f.write_str("null"),
            Self::String(text) => match text.as_literal() {
                Some(literal) => write!(f, "{:?}", &literal[..literal.floor_char_boundary(64)]),
                None => f.write_str("a string"),
            },
            Self::Bool(_) | Self::Number(_) => write!(f, "a {}", self.type_name()),
            Self::Array(_) | Self::Object(_) => write!(f, "an {}", self.type_name()),
        }
    }
}

/// jaq calls this for the expression's literals and for errors' messages, and for nothing else.
impl From<String> for Value {
    fn from(literal: String) -> Self {
        Self::String(Text::literal(literal))
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<isize> for Value {
    fn from(integer: isize) -> Self {
        Self::Number(Number::Integer(integer as i64))
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(Number::Integer(count as i64))
    }
}

impl From<f64> for Value {
    fn from(float: f64) -> Self {
        Number::from_f64(float).map_or(Self::NULL, Self::Number)
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(Rc::new(array))
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Object(Rc::new(object))
    }
}

/// A slice, as a step of a path.
impl From<Range<Self>> for Value {
    fn from(range: Range<Self>) -> Self {
        let bounds = [("start", range.start), ("end", range.end)];
        Object::of(bounds.map(|(name, bound)| (name, bound.unwrap_or_default()))).into()
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        let mut array = Array::new();
        items.into_iter().for_each(|item| array.push(item));
        array.into()
    }
}

/// jaq's standard library gets at a value only through these methods, so they charge the meter for its work.
impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        let Self::Array(array) = &self else { return Err(self) };
        meter::spend(array.items().len());
        Ok(array.items().iter().cloned().collect())
    }

    fn is_int(&self) -> bool {
        self.as_number().is_ok_and(Number::is_integer)
    }

    fn as_isize(&self) -> Option<isize> {
        match self {
            Self::Number(Number::Integer(integer)) => (*integer).try_into().ok(),
            _ => None,
        }
    }

    fn as_f64(&self) -> Option<f64> {
        self.as_number().ok().map(Number::to_f64)
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::String(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        self.as_str().ok().map(str::as_bytes)
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        Self::string(String::from_utf8_lossy(part))
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::string(String::from_utf8_lossy(bytes.as_ref()))
    }
}
