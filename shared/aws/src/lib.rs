//! Pokea's ports on DynamoDB, SQS, S3 and Secrets Manager.
//!
//! Every adapter takes an [`SdkConfig`]: a function's from [`sdk::for_function`], a person's from
//! `sdk::for_operator` (feature `operator`). No error holds more than AWS's error code and request id.

mod bucket;
#[cfg(feature = "destinations")]
mod destinations;
mod error;
mod function;
mod logs;
mod queue;
pub mod sdk;
mod secret;
mod table;

pub use aws_config::SdkConfig;
// For its features, which compile out the levels at which the SDK and the runtime log bodies.
use tracing as _;

#[cfg(feature = "destinations")]
pub use self::destinations::Destinations;
pub use self::{
    bucket::Bucket,
    error::unavailable,
    function::{Function, SetupError, time_left},
    logs::Logs,
    queue::WorkQueue,
    secret::Secret,
    table::Table,
};
