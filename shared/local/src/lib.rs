//! Runs a Pokea inbox in one process, on SQLite: the same receiver, worker and sweeper as on AWS.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use pokea_delivery::Handlers;
//! use pokea_inbox::Config;
//! use pokea_local::{Local, Options, interrupted};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let config = Config::parse(&std::fs::read_to_string("pokea.toml")?)?;
//!     let options = Options { handlers: Handlers::builtin(), ..Options::default() };
//!     let inbox = Local::open(".pokea")?.bind(Arc::new(config), options).await?;
//!     println!("listening on http://{}", inbox.address());
//!     inbox.run(interrupted()).await;
//!     Ok(())
//! }
//! ```

mod error;
mod folder;
mod inbox;
mod local;
mod queue;
mod server;
mod signal;
mod sqlite;
mod vault;

pub use self::{
    error::Error,
    inbox::{Inbox, Options},
    local::Local,
    server::{Limits, Socket},
    signal::{interrupted, suspended},
};
