use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::{Common, verdict};
use crate::output::{self, text::Line};

/// Change what ordering remembers
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Forget an entity's newest version, so that its next event is delivered whatever its version
    #[command(after_help = "Example:\n  pokea order reset kyc ver_123")]
    Reset {
        /// The source of the entity's events
        source: String,
        /// The value of the ordering's `key` in those events
        entity: String,
    },
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let Action::Reset { source, entity } = self.action;
        let target = common.target.open().await?;
        if source != pokea_inbox::config::OUTBOX {
            target.source(&source)?;
        }
        let shown = Line(&entity);
        target
            .confirm(&format!("Let an older event of {shown} follow a newer one?"), common.yes)?;
        let destinations = Vec::from_iter(target.operator.reset_order(&source, &entity).await?);
        if common.json {
            output::json(
                &json!({ "source": source, "entity": entity, "destinations": destinations }),
            )?;
        } else if destinations.is_empty() {
            tell!("No route of {source} remembers a version of {shown}.");
        } else {
            say!("Forgot the newest version of {shown} at {}.", destinations.join(", "));
            let list = target.args.command("events list --state superseded");
            tell!("Its superseded events stay so until you release them: {list}");
        }
        Ok(verdict(!destinations.is_empty()))
    }
}
