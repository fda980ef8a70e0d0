use anyhow::{Result, bail};
use pokea_delivery::plan::Plan;
use pokea_inbox::record::State;
use serde_json::json;

use super::{Common, ambiguous, find_all, warn_of_waits};
use crate::{
    error::problem,
    input,
    output::{self, text::Line},
    target::Target,
};

/// Let a held event through to today's routes
///
/// It is delivered as an event of its own, under its own idempotency key.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  pokea events show evt_123 --diff\n  pokea events release evt_123"
)]
pub struct Args {
    /// The sender's id, or the key that names a variant
    id: String,
    /// Which source's, if several have the id
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<()> {
        let mut held = find_all(target, &self.id, self.source.as_deref()).await?;
        held.retain(|event| event.state == State::Held);
        let event = match &held[..] {
            [event] => event,
            [] => {
                let list = target.args.command("events list --state held");
                bail!(problem(format!("event {:?} is not held", self.id), format!("run `{list}`")));
            }
            _ => bail!(ambiguous(format!("several held events have the id {:?}", self.id), &held)),
        };
        if let Some(loaded) = target.ledger().load(&event.key).await? {
            let plan = Plan::new(loaded.event(), target.config());
            warn_of_waits(target, &plan.destinations().cloned().collect()).await?;
        }
        let id = Line(&event.id);
        let question = format!("Deliver {id}, although an earlier event may have had its effect?");
        input::confirm(&question, common.yes)?;
        target.operator.release(&event.key).await?;
        if common.json {
            let (source, id, key) = (&event.source, &event.id, &event.key);
            return output::json(
                &json!({ "source": source, "id": id, "key": key, "released": true }),
            );
        }
        say!("Released {id}.");
        Ok(())
    }
}
