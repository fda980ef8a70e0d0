//! The error that a worker returns to the queue.

use pokea_inbox::Fault;

/// Why a message should come again. The event is safe either way, and the cause has been reported.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfinished {
    /// An attempt might not have ended before the deadline, so none was started.
    #[error("too little time is left")]
    OutOfTime,
    /// Pokea's own code panicked.
    #[error("the worker panicked")]
    Panicked,
    /// The store failed.
    #[error(transparent)]
    Fault(#[from] Fault),
}
