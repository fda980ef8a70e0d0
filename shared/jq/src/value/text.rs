//! A metered string.

use std::{
    hash::{Hash, Hasher},
    rc::Rc,
};

use crate::meter::{self, Memory};

/// The overhead of a string's two allocations, whatever its length.
const OVERHEAD: usize = 72;

#[derive(Clone)]
pub struct Text(Rc<Inner>);

#[derive(Clone)]
struct Inner {
    string: String,
    /// Whether the string is known to contain no text from the event.
    is_literal: bool,
    memory: Memory,
}

impl Text {
    pub fn new(text: impl Into<String>) -> Self {
        Self::marked(text.into(), false)
    }

    pub fn literal(text: String) -> Self {
        Self::marked(text, true)
    }

    /// Checks that `at_most` bytes fit the memory limit before `make` runs. For results that can be
    /// far longer than their inputs.
    pub fn of_length(at_most: usize, make: impl FnOnce() -> String) -> Self {
        drop(Memory::reserve(at_most));
        Self::new(make())
    }

    fn marked(string: String, is_literal: bool) -> Self {
        meter::read(string.len());
        let memory = Memory::reserve(OVERHEAD + string.capacity());
        Self(Rc::new(Inner { string, is_literal, memory }))
    }

    /// The string. The meter is charged for one pass over it.
    pub fn read(&self) -> &str {
        meter::read(self.0.string.len());
        &self.0.string
    }

    /// The string, if an error may show it.
    pub fn as_literal(&self) -> Option<&str> {
        self.0.is_literal.then_some(&self.0.string)
    }

    /// Appends in place unless the string is shared, so that joining many strings takes linear
    /// time.
    pub fn append(mut self, more: &str) -> Self {
        if Rc::strong_count(&self.0) > 1 {
            meter::read(self.0.string.len());
        }
        let inner = Rc::make_mut(&mut self.0);
        inner.memory.grow(more.len());
        inner.string.push_str(more);
        inner.is_literal = false;
        self
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Text {}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let (left, right) = (&self.0.string, &other.0.string);
        meter::read(left.len().min(right.len()));
        left.cmp(right)
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.read().hash(hasher);
    }
}
