//! Proves who sent a webhook: one engine that reads scheme descriptions.

mod refusal;
mod request;
mod scheme;
mod verified;

pub use refusal::{Invalid, Refusal};
pub use request::{Keys, Request};
pub use scheme::{DefaultOrder, Description, Scheme, Settings, Variants};
pub use verified::{Batch, Id, Reply, Verdict, Verified};
