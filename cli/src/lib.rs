//! The `pokea` command, as a library: a crate with handlers of its own gets all of it, and
//! `dev` then runs those handlers.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     pokea::main(pokea::Handlers::builtin() /* .with("tally", Tally) */)
//! }
//! ```

#[macro_use]
mod output;

mod commands;
mod config_file;
mod console;
mod error;
mod http;
mod input;
mod keys;
mod project;
mod sender;
mod senders;
mod target;

use std::process::ExitCode;

use clap::Parser;
pub use pokea_delivery::Handlers;

use crate::commands::Cli;

/// Runs the command that the process's arguments name. It starts a runtime of its own.
pub fn main(handlers: Handlers) -> ExitCode {
    let cli = Cli::parse();
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let code = runtime.block_on(cli.run(handlers));
        runtime.shutdown_background();
        output::finish().and(code)
    };
    run().unwrap_or_else(|error| error::report(&error))
}
