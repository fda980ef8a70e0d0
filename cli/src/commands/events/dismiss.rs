use std::{pin::pin, process::ExitCode};

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use futures_util::{StreamExt, stream};
use pokea_inbox::ports::Key;
use pokea_operator::{Dismissal, Error, MAX_REASON};

use super::{
    Common,
    filter::{FilterArgs, NOT_WITH_ID},
    find_all, preview,
    progress::Searcher,
    warn_of_unreadable,
};
use crate::{
    commands::verdict,
    error::problem,
    output::{self, words},
    target::Target,
};

const AT_ONCE: usize = 16;

/// Give up dead, held or waiting work, and keep the event
///
/// The event's retention starts and its alarm ends. It can still be replayed or released. With
/// --state or --destination, other deliveries of the same events are left alone. Exits with 1 if
/// there is nothing to dismiss, or if a record could not be read.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events dismiss evt_123 --reason 'refunded by hand'
  pokea events dismiss --destination billing --state dead --dry-run")]
#[command(group(ArgGroup::new("events").args(["id", "source", "destination"]).args(NOT_WITH_ID).required(true).multiple(true)))]
pub struct Args {
    /// One event, by the sender's id or by its key [default: all that match]
    #[arg(conflicts_with_all = NOT_WITH_ID)]
    id: Option<String>,
    /// Why, for the event's timeline
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// List what would be dismissed, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<ExitCode> {
        if self.reason.as_ref().is_some_and(|reason| reason.chars().count() > MAX_REASON) {
            bail!(problem(Error::ReasonTooLong, "shorten it, or name a ticket"));
        }
        let (plan, unreadable) = self.plan(target).await?;
        warn_of_unreadable(&unreadable);
        if plan.is_empty() {
            tell!("There is nothing to dismiss: no dead, held or waiting work matches.");
            return Ok(ExitCode::FAILURE);
        }
        if !common.json {
            preview(plan.iter().map(|planned| &planned.summary), self.dry_run);
        } else if self.dry_run {
            plan.iter().try_for_each(output::json)?;
        }
        if self.dry_run {
            tell!("This would dismiss {}.", describe(&plan));
            return Ok(verdict(unreadable.is_empty()));
        }
        target.confirm(&format!("Give up {}?", describe(&plan)), common.yes)?;

        let dismiss = |it: &Dismissal| {
            let (key, destinations, reason) =
                (it.summary.key.clone(), it.destinations.clone(), self.reason.as_deref());
            async move { target.operator.dismiss(&key, &destinations, reason).await }
        };
        let (mut results, mut done) =
            (pin!(stream::iter(&plan).map(dismiss).buffered(AT_ONCE)), Vec::new());
        while let Some(result) = results.next().await {
            let stopped = || {
                format!("stopped after {} of {}; it is safe to run again", done.len(), plan.len())
            };
            // The event may have been delivered, or have expired, since the plan was made.
            if result.as_ref().err() != Some(&Error::NoSuchEvent)
                && let Some(dismissed) = result.with_context(stopped)?
            {
                if common.json {
                    output::json(&dismissed)?;
                }
                done.push(dismissed);
            }
            output::show_progress(&format!("Dismissed {} of {}", done.len(), plan.len()));
        }
        tell!("Dismissed {}.", describe(&done));
        Ok(verdict(unreadable.is_empty() && !done.is_empty()))
    }

    async fn plan(&self, target: &Target) -> Result<(Vec<Dismissal>, Vec<Key>)> {
        let filter = self.filter.resolve(target).await?;
        let Some(id) = &self.id else {
            let searcher = Searcher::new(&target.operator);
            let selection = searcher.operator.plan_dismissal(&filter).await?;
            searcher.report(&filter, true);
            return Ok((selection.events, selection.unreadable));
        };
        let mut plan = Vec::new();
        for event in find_all(target, id, filter.source.as_deref()).await? {
            let loaded = target.ledger().load(&event.key).await?;
            plan.extend(loaded.and_then(|loaded| Dismissal::plan(&loaded, &filter)));
        }
        Ok((plan, Vec::new()))
    }
}

/// Such as `2 deliveries to app, 1 held or new event`.
fn describe(plan: &[Dismissal]) -> String {
    let deliveries = words::deliveries(plan.iter().flat_map(|it| &it.destinations));
    match plan.iter().filter(|it| it.destinations.is_empty()).count() {
        0 => deliveries,
        all if all == plan.len() => words::count(all, "held or new event"),
        some => format!("{deliveries}, {}", words::count(some, "held or new event")),
    }
}
