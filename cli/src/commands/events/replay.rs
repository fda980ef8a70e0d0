use std::{cell::Cell, num::NonZeroU32, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use pokea_inbox::record::State;
use pokea_operator::{Error, Filter, Replay, Replayed, Run, Selection};
use tokio::time::{Instant, sleep_until};

use super::{
    Common, by_hand,
    filter::{FilterArgs, NOT_WITH_ID},
    find_all, preview,
    progress::Searcher,
    warn_of_unreadable, warn_of_waits,
};
use crate::{
    commands::verdict,
    error::{problem, warn},
    output::{self, words},
    target::Target,
};

const AT_ONCE: usize = 16;
/// `--rate` events are replayed in this time. That is slower than the dispatcher sends them, so
/// that replays do not pile up in front of new events.
const RATE_PERIOD: Duration = Duration::from_millis(1100);
/// The exit code that a shell reports for Ctrl-C.
const INTERRUPTED: u8 = 130;

/// Deliver events again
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
  pokea events replay --destination app --rate 20 --stack pokea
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
    /// At most this many attempts a second at each destination, their retries included
    #[arg(long, value_name = "N", default_value = "50")]
    rate: NonZeroU32,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<ExitCode> {
        if self.to.as_ref().zip(self.filter.destination.as_ref()).is_some_and(|(to, own)| to != own)
        {
            bail!(problem("--to and --destination name different destinations", "leave out one"));
        }
        let to = self.to.clone().or(self.filter.destination.clone());
        to.iter().try_for_each(|name| target.require_destination(name))?;
        let replay = Replay { to, again: self.again, new_key: self.new_key };
        let name = format!("{:?}", (&self.id, &self.filter, &replay));
        let run = target.operator.resumable_run(replay, &name).await?;
        let filter = self.filter.resolve(target).await?;
        let selection = self.plan(target, &run, &filter).await?;
        warn_of_unreadable(&selection.unreadable);
        let (plan, code) = (&selection.events, verdict(selection.unreadable.is_empty()));
        let events = words::count(plan.len(), "event");

        if plan.is_empty() {
            if !self.dry_run {
                target.operator.end(&run).await?;
            }
            tell!(
                "There is nothing to replay: {}.",
                self.why_nothing(target, &filter, &selection).await?
            );
            return Ok(code);
        }
        if !common.json {
            preview(plan.iter().map(|planned| &planned.summary), self.dry_run);
        } else if self.dry_run {
            plan.iter().try_for_each(output::json)?;
        }
        let destinations = plan.iter().flat_map(|planned| planned.destinations.clone()).collect();
        warn_of_waits(target, &destinations).await?;
        if let Some(first) = plan.iter().find(|planned| !planned.withheld.is_empty()) {
            let withheld = words::deliveries(plan.iter().flat_map(|it| &it.withheld));
            let show = target.args.command(&format!("events show {}", first.summary.key));
            let message =
                format!("today's `when` is false or fails, so nothing is sent for {withheld}");
            warn(message, format!("`{show}` gives the routes' verdicts"));
        }
        let deliveries = words::deliveries(plan.iter().flat_map(|it| &it.destinations));
        if self.dry_run {
            tell!("This would replay {events}: {deliveries}.");
            return Ok(code);
        }
        if self.id.is_none() || self.again || self.new_key {
            let keys = if self.new_key { ", under new idempotency keys" } else { "" };
            target.confirm(&format!("Replay {events} ({deliveries}){keys}?"), common.yes)?;
        }

        target.operator.begin(&run).await?;
        for destination in destinations.iter().filter(|_| self.id.is_none()) {
            target.operator.limit_replays(destination, self.rate, plan.len()).await?;
        }
        let bar = ProgressBar::new(plan.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len}, {eta} left")?);
        let outcome = tokio::select! {
            biased;
            () = pokea_local::interrupted() => None,
            () = target.suspended() => None,
            result = self.apply(common, target, &run, plan, &bar) => Some(result),
        };
        bar.finish_and_clear();
        let stopped =
            format!("stopped after {} of {events}; the same command goes on", bar.position());
        let Some(result) = outcome else {
            tell!("The replay {stopped}.");
            return Ok(ExitCode::from(INTERRUPTED));
        };
        let done = result.context(stopped)?;
        target.operator.end(&run).await?;
        let deliveries = words::deliveries(done.iter().flatten());
        tell!("Replayed {}: {deliveries}.", words::count(done.len(), "event"));
        Ok(code)
    }

    async fn why_nothing(
        &self,
        target: &Target,
        filter: &Filter,
        selection: &Selection<Replayed>,
    ) -> Result<&'static str> {
        let is_finished = |state| matches!(state, State::Done | State::Superseded);
        let mut example = None;
        match &self.id {
            Some(id) => {
                example = find_all(target, id, filter.source.as_deref()).await?.into_iter().next()
            }
            // A search of every body is too costly to repeat for a hint.
            None if !filter.search.is_empty() => {}
            None => example = target.operator.list(filter, None, 1).await?.events.pop(),
        }
        Ok(match example.map(|event| event.state) {
            _ if selection.spared > 0 => {
                "the events that match are handlers' effects, or of a removed source, so name their --source"
            }
            None if selection.unchanged == 0 && !filter.search.is_empty() && !self.again => {
                "no unfinished event matches"
            }
            None if selection.unchanged == 0 => "no event matches",
            Some(state)
                if is_finished(state)
                    && !self.again
                    && (selection.unchanged == 0
                        || filter.state.is_some()
                        || self.id.is_some()) =>
            {
                "a finished delivery is repeated only with --again"
            }
            Some(State::Pending | State::Retrying) => {
                "the deliveries are due already, or wait for their destination"
            }
            Some(State::Held) => "a held event needs `pokea events release`",
            Some(State::Erased) => "an erased event has no content",
            Some(State::Dismissed) if selection.unchanged == 0 => {
                "dismissed work is replayed only by its id, or with --state dismissed"
            }
            _ => "no route in pokea.toml calls for such a delivery",
        })
    }

    async fn plan(
        &self,
        target: &Target,
        run: &Run,
        filter: &Filter,
    ) -> Result<Selection<Replayed>> {
        let Some(id) = &self.id else {
            let searcher = Searcher::new(&target.operator);
            let selection = searcher.operator.plan(run, filter).await?;
            searcher.report(filter, true);
            return Ok(selection);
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
                } else if details.hold.is_some() {
                    tell!("A held event is not replayed. To let it through: {release}");
                } else if details.releasable {
                    tell!(
                        "A {} event is not replayed. To deliver it anyway: {release}",
                        event.state
                    );
                }
            }
            plan.push(planned);
        }
        let unchanged = plan.extract_if(.., |planned| planned.destinations.is_empty()).count();
        Ok(Selection { events: plan, unreadable: Vec::new(), spared: 0, unchanged })
    }

    /// Returns the destinations of each event that was changed.
    async fn apply(
        &self,
        common: &Common,
        target: &Target,
        run: &Run,
        plan: &[Replayed],
        bar: &ProgressBar,
    ) -> Result<Vec<Vec<String>>> {
        let (gap, next) = (RATE_PERIOD / self.rate.get(), Cell::new(Instant::now()));
        let replay = |planned: &Replayed| {
            // After a stall, keep to the rate, and do not catch up in a burst.
            let start = next.get().max(Instant::now());
            next.set(start + gap);
            let (key, destinations) = (planned.summary.key.clone(), planned.destinations.clone());
            async move {
                sleep_until(start).await;
                target.operator.replay_to(run, &key, &destinations).await
            }
        };
        let (mut results, mut done) =
            (pin!(stream::iter(plan).map(replay).buffered(AT_ONCE)), Vec::new());
        let mut overtaken = Vec::new();
        while let Some(result) = results.next().await {
            match result {
                Ok(replayed) if !replayed.destinations.is_empty() => {
                    done.push(replayed.destinations.clone());
                    overtaken
                        .extend(replayed.overtaken.first().map(|_| replayed.summary.key.clone()));
                    if common.json {
                        bar.suspend(|| output::json(&replayed))?;
                    }
                }
                // The event was delivered, or expired, since the plan was made.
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
        Ok(done)
    }
}
