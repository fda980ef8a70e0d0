mod copy;
mod dismiss;
mod erase;
mod export;
pub mod filter;
mod follow;
mod forward;
mod list;
mod listen;
mod progress;
mod release;
mod replay;
mod show;
mod verdicts;

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail};
use pokea_inbox::{
    ports::Key,
    record::{Hold, State},
};
use pokea_operator::Summary;

pub use self::filter::When;
pub use self::listen::Listen;
use super::Common;
use crate::{
    error::{problem, warn},
    output::{table::Table, text::Line, words},
    target::Target,
};

/// How many events a person is shown before being asked about all of them.
const PREVIEW: usize = 10;

/// Find, explain, replay, dismiss, export and erase events
#[derive(clap::Args)]
#[command(after_help = "After an outage:
  pokea events list --state dead
  pokea events show evt_123
  pokea events replay --state dead")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    List(list::Args),
    Show(show::Args),
    Replay(replay::Args),
    Release(release::Args),
    Dismiss(dismiss::Args),
    Export(export::Args),
    Forward(forward::Args),
    Erase(erase::Args),
}

impl Args {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let target = &mut common.target.open().await?;
        if matches!(
            self.action,
            Action::Replay(_) | Action::Release(_) | Action::Dismiss(_) | Action::Erase(_)
        ) {
            target.identify_caller().await;
        }
        match self.action {
            Action::List(args) => args.run(common, target).await?,
            Action::Show(args) => args.run(common, target).await?,
            Action::Replay(args) => return args.run(common, target).await,
            Action::Release(args) => args.run(common, target).await?,
            Action::Dismiss(args) => return args.run(common, target).await,
            Action::Export(args) => return args.run(target).await,
            Action::Forward(args) => return args.run(common, target).await,
            Action::Erase(args) => return args.run(common, target).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The events that `id` names. A key names one event. A sender's id names the first event of each
/// scope, and all of those must belong to one source.
async fn find_in_scopes(target: &Target, id: &str, source: Option<&str>) -> Result<Vec<Summary>> {
    let found = target.operator.find(id, source).await?;
    require_one_source(target, id, found.iter().map(|event| event.source.as_str()))?;
    Ok(found)
}

/// `sources` has the source of each thing that was found by `id`.
fn require_one_source<'a>(
    target: &Target,
    id: &str,
    sources: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let sources = BTreeSet::from_iter(sources);
    if sources.len() > 1 {
        let help = format!("say which with --source: {}", Vec::from_iter(sources).join(", "));
        bail!(problem(format!("several sources have an event {id:?}"), help));
    }
    if sources.is_empty() {
        let help = format!("`{}` shows the ids", target.args.command("events list"));
        bail!(problem(format!("there is no event {id:?}, or its retention has ended"), help));
    }
    Ok(())
}

/// The one event that a sender's id or a listing's key names.
async fn find(target: &Target, id: &str, source: Option<&str>) -> Result<Summary> {
    let mut found = find_in_scopes(target, id, source).await?;
    if found.len() > 1 {
        let message =
            format!("several events have the id {id:?}, each for another app, version or query");
        bail!(ambiguous(message, &found));
    }
    Ok(found.remove(0))
}

/// A sender's id names an event and its variants. A key names one event.
async fn find_all(target: &Target, id: &str, source: Option<&str>) -> Result<Vec<Summary>> {
    with_variants(target, id, find(target, id, source).await?).await
}

async fn with_variants(target: &Target, id: &str, first: Summary) -> Result<Vec<Summary>> {
    if first.key.to_string() == id {
        return Ok(vec![first]);
    }
    let mut family = Vec::new();
    for key in target.operator.family(&first.key).await? {
        family.extend(target.ledger().load(&key).await?.as_ref().map(Summary::from));
    }
    Ok(family)
}

/// The error for an id that names several events, where only one can be meant.
fn ambiguous(message: String, events: &[Summary]) -> anyhow::Error {
    let line = |it: &Summary| format!("\n    {}  {}", it.key, words::time(it.received));
    let keys: String = events.iter().take(PREVIEW).map(line).collect();
    problem(message, format!("name one by its key:{keys}"))
}

fn table() -> Table<6> {
    Table::new(["RECEIVED", "SOURCE", "ID", "TYPE", "ATTEMPTS", "STATE"])
}

fn row(event: &Summary) -> [String; 6] {
    let text = |text: &str| if text.is_empty() { "-".into() } else { Line(text).to_string() };
    [
        words::time(event.received),
        text(&event.source),
        text(&event.id),
        text(&event.event_type),
        event.attempts.to_string(),
        words::state(event.state) + if event.variant { " (variant)" } else { "" },
    ]
}

/// Lists events that a command is about to change: all for a dry run, and else the first few.
fn preview<'a>(events: impl ExactSizeIterator<Item = &'a Summary>, is_dry_run: bool) {
    let (count, mut table) = (events.len(), table());
    let shown = if is_dry_run { count } else { count.min(PREVIEW) };
    events.take(shown).for_each(|event| table.row(row(event)));
    table.print();
    if count > shown {
        say!("... and {} more", count - shown);
    }
}

/// Warns if deliveries will wait, because a destination is paused or `pokea dev` is not running.
async fn warn_of_waits(target: &Target, destinations: &BTreeSet<String>) -> Result<()> {
    for (name, status) in target.ledger().statuses().await? {
        if status.paused.is_some() && destinations.contains(&name) {
            let resume = target.args.command(&format!("resume {name}"));
            let message = format!("destination {name:?} is paused, so its deliveries will wait");
            warn(message, format!("run `{resume}` to deliver them"));
        }
    }
    if target.is_stopped() {
        tell!("Delivery begins when `pokea dev` runs.");
    }
    Ok(())
}

/// The command that delivers an event whose source has been renamed or removed.
fn by_hand(target: &Target, event: &Summary, hold: Option<Hold>) -> String {
    let is_in_doubt = event.state == State::Superseded
        || hold.is_some_and(|hold| !matches!(hold, Hold::UnknownSource | Hold::UnsplitBatch));
    let again = if is_in_doubt { " --again" } else { "" };
    target.args.command(&format!("events replay {} --to DESTINATION{again}", event.key))
}

fn warn_of_unreadable(keys: &[Key]) {
    if let Some(first) = keys.first() {
        let message =
            format!("{} could not be read, such as {first}", words::count(keys.len(), "record"));
        warn(message, "a newer version of Pokea may have written them; use that version");
    }
}
