use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::Result;
use pokea_inbox::{Time, record::State};
use pokea_operator::{Filter, Summary};

use super::{Common, filter::FilterArgs, row, table, warn_of_unreadable};
use crate::{
    output::{self, table::Table},
    target::Target,
};

const SCREENFUL: usize = 40;
const PAGE: usize = 500;
const BEFORE_FOLLOWING: usize = 10;
const POLL: Duration = Duration::from_secs(1);
/// An index lags, and clocks differ, so an event can turn up behind the newest.
const OVERLAP: Duration = Duration::from_secs(20);

/// List events, newest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events list --state dead --stack pokea
  pokea events list --source kyc --type 'verification.*' --since 2h
  pokea events list --where /data/externalUserId=user-1001 --json
  pokea events list --follow")]
pub struct Args {
    /// At most this many [default: 40 on a terminal, otherwise all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Reverse the order
    #[arg(long)]
    oldest_first: bool,
    /// Show the latest, and then each new one, until Ctrl-C
    #[arg(long, short, conflicts_with_all = ["oldest_first", "until"])]
    follow: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl Args {
    pub async fn run(self, common: &Common, target: &Target) -> Result<()> {
        let filter = Filter { oldest_first: self.oldest_first, ..self.filter.resolve(target) };
        let mut view = View { json: common.json, table: table() };
        if self.follow {
            return follow(target, &filter, self.limit.unwrap_or(BEFORE_FOLLOWING), view).await;
        }
        let is_read = io::stdout().is_terminal() && !common.json;
        let limit = self.limit.unwrap_or(if is_read { SCREENFUL } else { usize::MAX });
        let (count, is_cut) = pages(target, &filter, limit, |events| view.print(&events)).await?;
        if count == 0 && !is_cut && !common.json {
            tell!("No events match.");
        } else if is_cut && self.limit.is_none() && output::is_open() {
            tell!("These are the first {count}. For more, pass --limit or pipe the output.");
        }
        Ok(())
    }
}

struct View {
    json: bool,
    table: Table<6>,
}

impl View {
    fn print(&mut self, events: &[Summary]) -> Result<()> {
        for event in events {
            if self.json { output::json(event)? } else { self.table.row(row(event)) }
        }
        self.table.print();
        Ok(())
    }
}

/// Returns how many events there were, and whether more may follow.
async fn pages(
    target: &Target,
    filter: &Filter,
    limit: usize,
    mut take: impl FnMut(Vec<Summary>) -> Result<()>,
) -> Result<(usize, bool)> {
    let (mut count, mut after) = (0, None);
    while count < limit && output::is_open() {
        let page = target.operator.list(filter, after, PAGE.min(limit - count)).await?;
        count += page.events.len();
        take(page.events)?;
        warn_of_unreadable(&page.unreadable);
        after = page.next;
        if after.is_none() {
            return Ok((count, false));
        }
    }
    Ok((count, true))
}

async fn follow(target: &Target, filter: &Filter, latest: usize, mut view: View) -> Result<()> {
    // An old event can enter any other state, so those are read whole.
    let goes_by_arrival = matches!(filter.state, None | Some(State::Done));
    let poll = async |since: Time| {
        let since = filter.since.max(goes_by_arrival.then(|| (since - OVERLAP).into()));
        let mut events = Vec::new();
        let filter = Filter { since, oldest_first: true, ..filter.clone() };
        target.operator.each(&filter, |event| events.push(Summary::from(event))).await?;
        anyhow::Ok(events)
    };
    let keys = |events: &[Summary]| events.iter().map(|it| it.key.clone()).collect::<BTreeSet<_>>();

    let mut last = target.ledger().now();
    let mut seen = keys(&poll(last).await?);
    let mut recent = Vec::new();
    let collect = |events| {
        recent.extend(events);
        Ok(())
    };
    pages(target, filter, latest, collect).await?;
    recent.reverse();
    view.print(&recent)?;
    seen.extend(keys(&recent));

    while output::is_open() {
        let (began, now) = (Instant::now(), target.ledger().now());
        let mut events = poll(std::mem::replace(&mut last, now)).await?;
        let earlier = std::mem::replace(&mut seen, keys(&events));
        events.retain(|event| !earlier.contains(&event.key));
        view.print(&events)?;
        tokio::time::sleep(POLL.max(began.elapsed())).await;
    }
    Ok(())
}
