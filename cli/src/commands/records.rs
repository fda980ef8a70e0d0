use std::process::ExitCode;

use anyhow::Result;

use super::{Common, verdict};
use crate::output::{self, text::safe_json};

/// Read the records that handlers keep
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print one record as JSON, or exit with 1 if there is none
    #[command(after_help = "Example:\n  pokea records get verification:ver_123")]
    Get {
        /// The name that the handler gave it
        name: String,
    },
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let Action::Get { name } = self.action;
        let record = common.target.open().await?.operator.record(&name).await?;
        match &record {
            Some(record) if common.json => output::json(record)?,
            Some(record) => output::body((safe_json(record.get()) + "\n").as_bytes()),
            None => tell!("There is no record {name:?}."),
        }
        Ok(verdict(record.is_some()))
    }
}
