//! How AWS's services differ from a map and a list, even when no call fails.

mod queue;
mod table;

pub use self::{
    queue::Messages,
    table::{LaggingIndex, MAX_LAG},
};
