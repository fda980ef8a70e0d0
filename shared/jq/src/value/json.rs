//! Reads and writes JSON, leaving each number as it is spelt.

use std::io::{self, Write};

use bytes::Bytes;

use super::{Array, Number, Object, Text, Value};
use crate::{
    Limit,
    error::MAX_DEPTH,
    meter::{self, Memory},
};

/// Parses JSON; `None` if it is invalid. As in jq, the last value of a repeated key counts, and
/// broken Unicode becomes U+FFFD.
pub fn read(document: &[u8]) -> Option<Value> {
    if !pokea_json::is_valid(document) {
        return None;
    }
    if !pokea_json::is_container(document) {
        return scalar(pokea_json::without_bom(document).trim_ascii());
    }
    let mut tokens = pokea_json::tokens(document).filter(|token| !matches!(*token, b"," | b":"));
    value(tokens.next()?, &mut tokens, 0)
}

fn value<'a>(
    first: &[u8],
    tokens: &mut impl Iterator<Item = &'a [u8]>,
    depth: usize,
) -> Option<Value> {
    if depth > MAX_DEPTH {
        meter::stop(Limit::Depth);
    }
    match first {
        b"[" => {
            let mut array = Array::new();
            while let Some(item) = tokens.next().filter(|token| *token != b"]") {
                array.push(value(item, tokens, depth + 1)?);
            }
            Some(array.into())
        }
        b"{" => {
            let mut object = Object::new();
            while let Some(key) = tokens.next().filter(|token| *token != b"}") {
                object.insert(string(key)?, value(tokens.next()?, tokens, depth + 1)?);
            }
            Some(object.into())
        }
        token => scalar(token),
    }
}

fn scalar(token: &[u8]) -> Option<Value> {
    Some(match token {
        b"null" => Value::NULL,
        b"true" => Value::Bool(true),
        b"false" => Value::Bool(false),
        [b'"', ..] => Value::String(string(token)?),
        number => Value::Number(Number::from_json(str::from_utf8(number).ok()?)),
    })
}

fn string(quoted: &[u8]) -> Option<Text> {
    if !quoted.contains(&b'\\') {
        return Some(Text::new(String::from_utf8_lossy(&quoted[1..quoted.len() - 1])));
    }
    // As bytes, since a `String` would refuse half a surrogate pair.
    let unescaped: Bytes = serde_json::from_slice(quoted).ok()?;
    Some(Text::new(String::from_utf8_lossy(&unescaped)))
}

/// Writes compact JSON. The run stops if the text is longer than `limit` bytes.
pub fn write(value: &Value, limit: usize) -> String {
    let mut output = Output { bytes: Vec::new(), limit, memory: Memory::reserve(0) };
    output.value(value).expect("writing to memory does not fail");
    String::from_utf8(output.bytes).expect("every piece is UTF-8")
}

struct Output {
    bytes: Vec<u8>,
    limit: usize,
    memory: Memory,
}

impl Output {
    fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::Null(_) => self.write_all(b"null"),
            Value::Bool(flag) => write!(self, "{flag}"),
            Value::Number(number) => self.write_all(number.text().as_bytes()),
            Value::String(text) => self.string(text),
            Value::Array(array) => {
                self.write_all(b"[")?;
                for (index, item) in array.items().iter().enumerate() {
                    self.separate(index)?;
                    self.value(item)?;
                }
                self.write_all(b"]")
            }
            Value::Object(object) => {
                self.write_all(b"{")?;
                for (index, (key, value)) in object.entries().iter().enumerate() {
                    self.separate(index)?;
                    self.string(key)?;
                    self.write_all(b":")?;
                    self.value(value)?;
                }
                self.write_all(b"}")
            }
        }
    }

    fn separate(&mut self, index: usize) -> io::Result<()> {
        if index == 0 { Ok(()) } else { self.write_all(b",") }
    }

    fn string(&mut self, text: &Text) -> io::Result<()> {
        Ok(serde_json::to_writer(self, text.read())?)
    }
}

impl Write for Output {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + piece.len() > self.limit {
            meter::stop(Limit::Output);
        }
        meter::spend(1);
        self.memory.grow(piece.len());
        self.bytes.write(piece)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
