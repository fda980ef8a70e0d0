//! Metered arrays and objects, which know how deeply they nest.

use std::mem;

use indexmap::IndexMap;

use super::{Text, Value};
use crate::{
    Limit,
    error::MAX_DEPTH,
    meter::{self, Memory},
};

// Heap sizes, including the spare capacity that a container keeps for growing.
const ARRAY_BYTES: usize = 96;
const ITEM_BYTES: usize = 24;
const OBJECT_BYTES: usize = 256;
const ENTRY_BYTES: usize = 64;
/// Shifting or copying values is far quicker than evaluating terms.
const MOVES_PER_STEP: usize = 8;

pub struct Array {
    items: Vec<Value>,
    depth: Depth,
    memory: Memory,
}

impl Array {
    pub fn new() -> Self {
        Self { items: Vec::new(), depth: Depth(1), memory: Memory::reserve(ARRAY_BYTES) }
    }

    pub fn items(&self) -> &[Value] {
        &self.items
    }

    pub fn push(&mut self, item: Value) {
        meter::spend(1);
        self.memory.grow(ITEM_BYTES);
        self.items.push(self.depth.admit(item));
    }

    /// Takes the item out and leaves `null`, so that the item is unshared and can change in place.
    pub fn take(&mut self, index: usize) -> Value {
        mem::take(&mut self.items[index])
    }

    pub fn set(&mut self, index: usize, item: Value) {
        self.items[index] = self.depth.admit(item);
    }

    pub fn remove(&mut self, index: usize) {
        meter::spend(self.items.len() / MOVES_PER_STEP);
        self.items.remove(index);
    }
}

impl Clone for Array {
    fn clone(&self) -> Self {
        meter::spend(self.items.len() / MOVES_PER_STEP);
        Self { memory: self.memory.clone(), items: self.items.clone(), depth: self.depth }
    }
}

/// An object that keeps its keys in insertion order.
pub struct Object {
    entries: IndexMap<Text, Value>,
    depth: Depth,
    memory: Memory,
}

impl Object {
    pub fn new() -> Self {
        Self { entries: IndexMap::new(), depth: Depth(1), memory: Memory::reserve(OBJECT_BYTES) }
    }

    pub fn of<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut object = Self::new();
        entries.into_iter().for_each(|(key, value)| object.insert(Text::new(key), value));
        object
    }

    pub fn entries(&self) -> &IndexMap<Text, Value> {
        &self.entries
    }

    /// An existing key keeps its position.
    pub fn insert(&mut self, key: Text, value: Value) {
        if self.entries.insert(key, self.depth.admit(value)).is_none() {
            self.memory.grow(ENTRY_BYTES);
        }
    }

    /// Takes the value out and leaves `null`, so that the value is unshared and can change in
    /// place.
    pub fn take(&mut self, key: &Text) -> Option<Value> {
        self.entries.get_mut(key).map(mem::take)
    }

    pub fn remove(&mut self, key: &Text) {
        meter::spend(self.entries.len() / MOVES_PER_STEP);
        self.entries.shift_remove(key);
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        meter::spend(self.entries.len() / MOVES_PER_STEP * 2);
        Self { memory: self.memory.clone(), entries: self.entries.clone(), depth: self.depth }
    }
}

/// The most levels that a container has had, its own included.
#[derive(Clone, Copy)]
struct Depth(usize);

impl Depth {
    /// Counts a new child's depth, and stops the run if it is too deep. Returns the child, with an
    /// absent `null` made present.
    fn admit(&mut self, child: Value) -> Value {
        let Self(levels) = match &child {
            Value::Array(array) => array.depth,
            Value::Object(object) => object.depth,
            Value::Null(_) => return Value::NULL,
            _ => return child,
        };
        if levels >= MAX_DEPTH {
            meter::stop(Limit::Depth);
        }
        self.0 = self.0.max(levels + 1);
        child
    }
}
