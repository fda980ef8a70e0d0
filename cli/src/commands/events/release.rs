use anyhow::{Result, bail};
use pokea_inbox::record::{Hold, State};
use serde_json::json;

use super::{Common, ambiguous, by_hand, find_all, warn_of_waits};
use crate::{
    error::problem,
    output::{self, text::Line},
    target::Target,
};

/// Deliver a held or superseded event
///
/// A held event goes to today's routes as an event of its own, under its own idempotency key. A
/// superseded one goes out although a newer event has, and moves no ordering mark.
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
        let mut releasable = Vec::new();
        for event in find_all(target, &self.id, self.source.as_deref()).await? {
            releasable.push(target.operator.details(&event.key).await?);
        }
        releasable.retain(|details| details.releasable);
        let details = match &releasable[..] {
            [details] => details,
            [] => {
                let list = target.args.command("events list --state held");
                let message = format!("event {:?} is not held or superseded", self.id);
                bail!(problem(message, format!("run `{list}`")));
            }
            _ => {
                let events = Vec::from_iter(releasable.into_iter().map(|details| details.summary));
                bail!(ambiguous(format!("several held events have the id {:?}", self.id), &events))
            }
        };
        let event = &details.summary;
        if details.source_removed {
            let message = format!(
                "source {:?} is not in pokea.toml, so no route takes its events",
                event.source
            );
            let replay = by_hand(target, event, details.hold);
            bail!(problem(message, format!("put the source back, or run `{replay}`")));
        }
        if let Some(loaded) = target.ledger().load(&event.key).await? {
            let plan = target.operator.todays_plan(&loaded).await?;
            warn_of_waits(target, &plan.destinations().cloned().collect()).await?;
        }
        let id = Line(&event.id);
        let doubt = match details.hold {
            None if event.state == State::Dismissed => ", although it was dismissed",
            None => ", although it is out of date",
            Some(Hold::UnknownSource | Hold::UnsplitBatch) => "",
            Some(Hold::OtherShape) => ", although your application may not expect its shape",
            Some(Hold::ReusedSignature) => ", although its signature does not prove all of it",
            Some(Hold::Variant | Hold::RepeatedContent) => {
                ", although an earlier event may have had its effect"
            }
        };
        target.confirm(&format!("Deliver {id}{doubt}?"), common.yes)?;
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
