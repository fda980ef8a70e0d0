//! Pokea's configuration, records and receiver, over narrow [`ports`].
//!
//! The store is the truth. [`Receiver`] proves a request, and [`ingest`] stores it with one
//! conditional write, which also marks it due. Everything after that is a change to a
//! [`record::Event`], made through the [`Ledger`].
//!
//! ```
//! let config = pokea_inbox::Config::parse(
//!     r#"
//!     environment = "production"
//!     sources.kyc.scheme = "myaza"
//!     destinations.app.url = "https://app.example.com/hooks"
//!     routes = [{ source = "kyc", types = ["verification.*"], to = "app" }]
//!     "#,
//! )?;
//! assert_eq!(config.routes_for("kyc", "verification.completed").count(), 1);
//! assert_eq!(config.routes_for("kyc", "account.updated").count(), 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod activity;
pub mod callbacks;
pub mod config;
pub mod dispatcher;
pub mod ingest;
pub mod keys;
pub mod ports;
pub mod quarantine;
pub mod record;
pub mod status;

mod context;
mod format1;
mod format1_log;
mod ledger;
mod memory;
mod message;
mod rate_limit;
mod receive;
mod sources;
mod telemetry;
mod text;
mod time;

pub use self::{
    config::Config,
    context::{MAX_CONTEXT, RequestContext, header_texts},
    ledger::{Content, Fault, Keyed, Ledger, Loaded, ObjectName, SaveError, Scan},
    memory::{MemoryBudget, Reservation},
    message::{NewRecord, QueueMessage},
    receive::{Call, FollowUp, MAX_BODY, Receiver, Recovery, unavailable},
    record::About,
    sources::{SourceHistories, SourceHistory},
    telemetry::{Outcome, Sweep, Telemetry},
    text::digest,
    time::Time,
};
