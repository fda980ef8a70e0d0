//! Moves through JSON, checking no more of it than it takes to find where a value ends.

use memchr::memchr2;

use super::{Span, without_bom};

pub(super) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: bytes.len() - without_bom(bytes).len() }
    }

    /// Moves to the next byte that is not white space.
    pub fn peek(&mut self) -> Option<u8> {
        self.advance_to(|byte| !byte.is_ascii_whitespace())
    }

    fn advance_to(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let rest = self.bytes.get(self.at..)?;
        self.at += rest.iter().position(|&byte| wanted(byte)).unwrap_or(rest.len());
        self.bytes.get(self.at).copied()
    }

    pub fn eat(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Moves past one value.
    pub fn value(&mut self) -> Option<Span> {
        let opening = self.peek()?;
        let start = self.at;
        match opening {
            b'"' => self.skip_string()?,
            b'{' | b'[' => self.skip_container()?,
            _ => drop(self.advance_to(|byte| {
                byte.is_ascii_whitespace() || matches!(byte, b',' | b']' | b'}')
            })?),
        }
        (self.at > start).then_some(start..self.at)
    }

    fn skip_string(&mut self) -> Option<()> {
        self.at += 1;
        loop {
            self.at += memchr2(b'"', b'\\', self.bytes.get(self.at..)?)? + 1;
            if self.bytes[self.at - 1] == b'"' {
                return Some(());
            }
            self.at += 1;
        }
    }

    fn skip_container(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.advance_to(|byte| matches!(byte, b'"' | b'{' | b'[' | b'}' | b']'))? {
                b'"' => self.skip_string()?,
                b'{' | b'[' => (depth, self.at) = (depth + 1, self.at + 1),
                _ => (depth, self.at) = (depth - 1, self.at + 1),
            }
            if depth == 0 {
                return Some(());
            }
        }
    }
}
