//! Pokea's ports on DynamoDB, SQS, S3 and Secrets Manager.
//!
//! Every adapter takes an [`SdkConfig`]: a function's from [`sdk::for_function`], a person's from
//! `sdk::for_operator` (feature `operator`). No error holds more than AWS's error code and request id.
//!
//! A Lambda function of your own, given the stack's variables, reads events like this:
//!
//! ```no_run
//! use pokea_aws::{Function, Logs, sdk::Timeouts};
//! use pokea_inbox::record::event_key;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let Function { ledger, .. } = Function::from_env(Logs::install(), Timeouts::STEADY).await?;
//! let key = event_key(&ledger.config.environment, "pay", "evt_123");
//! if let Some(loaded) = ledger.load(&key).await? {
//!     println!("{}", loaded.event().state());
//! }
//! # Ok(())
//! # }
//! ```

mod bucket;
#[cfg(feature = "destinations")]
mod destinations;
mod error;
mod function;
mod logs;
pub mod probe;
mod queue;
pub mod sdk;
mod secret;
mod table;

pub use aws_config::SdkConfig;
// For its features, which compile out the levels at which the SDK and the runtime log bodies.
use tracing as _;

#[cfg(feature = "destinations")]
pub use self::destinations::{Destinations, Presence, look_for};
pub use self::{
    bucket::Bucket,
    error::unavailable,
    function::{Function, SetupError, time_left},
    logs::Logs,
    queue::WorkQueue,
    secret::Secret,
    table::Table,
};
