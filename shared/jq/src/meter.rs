//! Bounds the time, memory and stack that one run takes.
//!
//! jaq hands no context to an operation on values, so the meter is thread-local. It stops a run by unwinding,
//! since jq's `try` could catch an error and go on.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::{Duration, Instant},
};

use crate::{Failure, Limit, error::MAX_MEMORY};

/// Half of the default stack of a Rust or Tokio thread.
const MAX_STACK: usize = 1 << 20;
const MAX_SEARCH_TIME: Duration = Duration::from_secs(5);

/// A step is about the work of evaluating one term.
const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_INPUT_BYTE: usize = 16;
const BYTES_READ_PER_STEP: usize = 32;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static SEARCH_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static STACK_START: Cell<usize> = const { Cell::new(0) };
    /// Includes the inputs, which outlive their runs.
    static MEMORY_IN_USE: Cell<usize> = const { Cell::new(0) };
    static MEMORY_LIMIT: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work` with fresh limits. Values may be made and read only inside `work`.
pub fn run<T>(input_size: usize, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    STEPS_LEFT.set(BASE_STEPS + input_size * STEPS_PER_INPUT_BYTE);
    SEARCH_TIME.set(Duration::ZERO);
    STACK_START.set(stack_position());
    MEMORY_LIMIT.set(MEMORY_IN_USE.get() + MAX_MEMORY);
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|cause| match cause.downcast() {
        Ok(limit) => Err(Failure::Limit(*limit)),
        Err(_) => Err(Failure::Error("the interpreter panicked".to_owned())),
    })
}

/// Ends the run. Unlike a panic, this prints nothing.
#[cold]
pub fn stop(limit: Limit) -> ! {
    resume_unwind(Box::new(limit))
}

pub fn spend(steps: usize) {
    STEPS_LEFT.set(STEPS_LEFT.get().checked_sub(steps).unwrap_or_else(|| stop(Limit::Steps)));
}

/// Charges for one pass over this many bytes.
pub fn read(bytes: usize) {
    spend(1 + bytes / BYTES_READ_PER_STEP);
}

/// Charges for evaluating a term, and checks the stack, since jaq recurses for each term.
pub fn enter() {
    spend(1);
    if STACK_START.get().abs_diff(stack_position()) > MAX_STACK {
        stop(Limit::Depth);
    }
}

/// Limits a regular expression's searches by time. Steps cannot be counted, because a search does
/// not report how far it read beyond its match.
pub fn search<T>(search: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let found = search();
    SEARCH_TIME.set(SEARCH_TIME.get() + started.elapsed());
    if SEARCH_TIME.get() > MAX_SEARCH_TIME {
        stop(Limit::Steps);
    }
    found
}

fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

/// Bytes that count as in use until this is dropped.
pub struct Memory(usize);

impl Memory {
    pub fn reserve(bytes: usize) -> Self {
        let mut memory = Self(0);
        memory.grow(bytes);
        memory
    }

    pub fn grow(&mut self, bytes: usize) {
        let in_use = MEMORY_IN_USE.get().saturating_add(bytes);
        if in_use > MEMORY_LIMIT.get() {
            stop(Limit::Memory);
        }
        MEMORY_IN_USE.set(in_use);
        self.0 += bytes;
    }
}

impl Clone for Memory {
    fn clone(&self) -> Self {
        Self::reserve(self.0)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        MEMORY_IN_USE.set(MEMORY_IN_USE.get() - self.0);
    }
}
