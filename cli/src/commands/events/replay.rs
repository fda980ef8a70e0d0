use std::{cell::Cell, num::NonZeroU32, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use pokea_inbox::record::State;
use pokea_operator::{Error, Replay, Replayed, Run};
use tokio::time::{Instant, sleep_until};

use super::{
    Common, by_hand,
    filter::{FilterArgs, NOT_WITH_ID},
    find_all, preview, warn_of_waits,
};
use crate::{
    error::warn,
    input,
    output::{self, words},
    target::Target,
};

const AT_ONCE: usize = 16;
/// What a shell reports for Ctrl-C.
const INTERRUPTED: u8 = 130;

/// Send events on their way again
///
/// By default, dead deliveries start afresh, retrying ones become due now, and unrouted events meet
/// today's routes. It is safe to interrupt: the same command goes on where it stopped.
///
/// A handler's effect, such as a refund, is repeated or given a new key only by its own id or with
/// --source outbox. The events of a source that has been renamed or removed have no routes: give
/// their id or --source, and --to.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events replay evt_123
  pokea events replay --state dead --since 6h --dry-run
  pokea events replay --to app --rate 20 --stack pokea
  pokea events replay evt_123 --again")]
pub struct Args {
    /// One event, by the sender's id or by its key [default: all that match]
    #[arg(conflicts_with_all = NOT_WITH_ID)]
    id: Option<String>,
    /// Only to this destination
    #[arg(long, value_name = "DESTINATION")]
    to: Option<String>,
    /// Repeat finished deliveries too, under the same idempotency key
    #[arg(long)]
    again: bool,
    /// Use a new idempotency key, so that the destination acts a second time
    #[arg(long)]
    new_key: bool,
    /// List what would be replayed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// At most this many events a second
    #[arg(long, value_name = "N", default_value = "50")]
    rate: NonZeroU32,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<ExitCode> {
        self.to.iter().try_for_each(|name| target.require_destination(name))?;
        let replay = Replay { to: self.to.clone(), again: self.again, new_key: self.new_key };
        let name = format!("{:?}", (&self.id, &self.filter, &replay));
        let run = target.operator.resumable_run(replay, &name).await?;
        let plan = self.plan(target, &run).await?;
        let events = words::count(plan.len(), "event");

        if plan.is_empty() {
            if !self.dry_run {
                target.operator.end(&run).await?;
            }
            let hint = match self.again {
                true => "",
                false => " A delivery needs a route in pokea.toml, and a finished one --again.",
            };
            tell!("There is nothing to replay.{hint}");
            return Ok(ExitCode::SUCCESS);
        }
        if !common.json {
            preview(plan.iter().map(|planned| &planned.summary), self.dry_run);
        } else if self.dry_run {
            plan.iter().try_for_each(output::json)?;
        }
        let destinations = plan.iter().flat_map(|planned| planned.destinations.clone()).collect();
        warn_of_waits(target, &destinations).await?;
        let to = Vec::from_iter(destinations).join(", ");
        if self.dry_run {
            tell!("This would replay {events} to {to}.");
            return Ok(ExitCode::SUCCESS);
        }
        if self.id.is_none() || self.again || self.new_key {
            let keys = if self.new_key { ", under new idempotency keys" } else { "" };
            input::confirm(&format!("Replay {events} to {to}{keys}?"), common.yes)?;
        }

        target.operator.begin(&run).await?;
        let bar = ProgressBar::new(plan.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left")?);
        let outcome = tokio::select! {
            biased;
            () = pokea_local::interrupted() => None,
            result = self.apply(common, target, &run, &plan, &bar) => Some(result),
        };
        bar.finish_and_clear();
        let stopped =
            format!("stopped after {} of {events}; the same command goes on", bar.position());
        let Some(result) = outcome else {
            tell!("The replay {stopped}.");
            return Ok(ExitCode::from(INTERRUPTED));
        };
        let count = result.context(stopped)?;
        target.operator.end(&run).await?;
        tell!("Replayed {} to {to}.", words::count(count, "event"));
        Ok(ExitCode::SUCCESS)
    }

    async fn plan(&self, target: &Target, run: &Run) -> Result<Vec<Replayed>> {
        let Some(id) = &self.id else {
            return Ok(target.operator.plan(run, &self.filter.resolve(target)).await?);
        };
        let mut family = find_all(target, id, self.filter.source.as_deref()).await?;
        // A finished variant is repeated only when its own key names it.
        family.truncate(if self.again { 1 } else { usize::MAX });
        let mut plan = Vec::new();
        for event in family {
            let planned = target.operator.plan_one(run, &event.key).await?;
            if planned.destinations.is_empty() {
                let details = target.operator.details(&event.key).await?;
                let release = target.args.command(&format!("events release {}", event.key));
                if details.source_removed && !matches!(event.state, State::Done | State::Erased) {
                    let replay = by_hand(target, &event, details.hold);
                    tell!(
                        "Its source is not in pokea.toml, so no route takes it. To deliver it: {replay}"
                    );
                } else if event.state == State::Held {
                    tell!("A held event is not replayed. To let it through: {release}");
                } else if details.releasable {
                    tell!("A superseded event is not replayed. To deliver it anyway: {release}");
                }
            }
            plan.push(planned);
        }
        plan.retain(|planned| !planned.destinations.is_empty());
        Ok(plan)
    }

    /// Returns how many events were changed.
    async fn apply(
        &self,
        common: &Common,
        target: &Target,
        run: &Run,
        plan: &[Replayed],
        bar: &ProgressBar,
    ) -> Result<usize> {
        let (gap, next) = (Duration::from_secs(1) / self.rate.get(), Cell::new(Instant::now()));
        let replay = |planned: &Replayed| {
            // Time lost in a stall is not made up for with a burst.
            let start = next.get().max(Instant::now());
            next.set(start + gap);
            let key = planned.summary.key.clone();
            async move {
                sleep_until(start).await;
                target.operator.replay(run, &key).await
            }
        };
        let (mut results, mut count) = (pin!(stream::iter(plan).map(replay).buffered(AT_ONCE)), 0);
        let mut overtaken = Vec::new();
        while let Some(result) = results.next().await {
            match result {
                Ok(replayed) if !replayed.destinations.is_empty() => {
                    count += 1;
                    overtaken
                        .extend(replayed.overtaken.first().map(|_| replayed.summary.key.clone()));
                    if common.json {
                        bar.suspend(|| output::json(&replayed))?;
                    }
                }
                // It was delivered, or it expired, since the plan was made.
                Ok(_) | Err(Error::NoSuchEvent) => {}
                Err(error) => return Err(error.into()),
            }
            bar.inc(1);
        }
        if let Some(key) = overtaken.first() {
            let events = words::count(overtaken.len(), "event");
            let message =
                format!("{events} will end as superseded, since a newer event has gone out");
            let release = target.args.command(&format!("events release {key}"));
            bar.suspend(|| warn(message, format!("to deliver one anyway, run `{release}`")));
        }
        Ok(count)
    }
}
