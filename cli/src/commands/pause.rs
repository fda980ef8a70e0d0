use anyhow::Result;
use serde_json::json;

use super::Common;
use crate::output;

/// Stop delivering to a destination, while receiving goes on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea pause app --stack pokea")]
pub struct Pause {
    /// Its name in pokea.toml
    destination: String,
}

/// Deliver to a paused destination again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea resume app --stack pokea")]
pub struct Resume {
    /// Its name in pokea.toml
    destination: String,
}

impl Pause {
    pub async fn run(self, common: &Common) -> Result<()> {
        let (target, name) = (common.target.open().await?, self.destination);
        target.require_destination(&name)?;
        target.operator.pause(&name).await?;
        if common.json {
            return output::json(&json!({ "destination": name, "paused": true }));
        }
        let resume = common.target.command(&format!("resume {name}"));
        say!("Paused {name}. Its deliveries wait, and spend no attempts, until `{resume}`.");
        Ok(())
    }
}

impl Resume {
    pub async fn run(self, common: &Common) -> Result<()> {
        let (target, name) = (common.target.open().await?, self.destination);
        target.require_destination(&name)?;
        target.operator.resume(&name).await?;
        if common.json {
            return output::json(&json!({ "destination": name, "paused": false }));
        }
        say!("Resumed {name}. What has waited goes out at the destination's pace.");
        Ok(())
    }
}
