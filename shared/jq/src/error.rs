//! What can be wrong with an expression, and what can go wrong when it runs.

use std::ops::Range;

pub(crate) const MAX_MEMORY: usize = 96 << 20;
pub(crate) const MAX_OUTPUT: usize = 4 << 20;
/// Depth is limited because values are compared, written and dropped by recursion.
pub(crate) const MAX_DEPTH: usize = 128;

/// Why an expression was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}\n  help: {help}")]
pub struct Mistake {
    /// What is wrong.
    pub message: String,
    /// How to fix it.
    pub help: String,
    /// Where, in bytes of the expression. It may be empty.
    pub span: Range<usize>,
}

impl Mistake {
    /// A mistake at `part`, which is a slice of the expression's `text`.
    pub(crate) fn at(
        text: &str,
        part: &str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self { message: message.into(), help: help.into(), span: jaq_core::load::span(text, part) }
    }
}

/// Why an expression has no result for an event. It holds no text of the event, so it can be logged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The body is of a kind that has no fields.
    #[error("the body is neither JSON nor a form")]
    Unreadable,
    /// jq raised an error. The message names the event's values only by their types.
    #[error("{0}")]
    Error(String),
    /// The expression gave no result, as `empty` or a false `select` does.
    #[error("it gave no value")]
    NoValue,
    /// The expression gave several results, as `.items[]` may.
    #[error("it gave several values")]
    SeveralValues,
    /// The run was stopped at a limit.
    #[error(transparent)]
    Limit(Limit),
}

/// The limit that an expression reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    /// The amount of work. The limit grows with the body's size.
    #[error("it took too many steps")]
    Steps,
    /// The memory of all values that are in use at the same time.
    #[error("it needed more than {} MiB of memory", MAX_MEMORY >> 20)]
    Memory,
    /// Nesting, of the body, of a new value or of calls.
    #[error("a value has more than {MAX_DEPTH} levels, or calls are nested too deeply")]
    Depth,
    /// The size of a transform's result.
    #[error("its result is larger than {} MiB", MAX_OUTPUT >> 20)]
    Output,
}
