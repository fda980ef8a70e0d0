use std::io::{self, IsTerminal};

use anyhow::Result;
use pokea_inbox::Loaded;
use pokea_operator::{Filter, Operator, Summary};

use super::{
    Common, filter::FilterArgs, follow::Feed, progress::Searcher, row, table, warn_of_unreadable,
};
use crate::{
    output::{self, table::Table},
    target::Target,
};

const SCREENFUL: usize = 40;
const BEFORE_FOLLOWING: usize = 10;

/// List events, newest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea events list --destination app --state dead --stack pokea
  pokea events list --source kyc --type 'verification.*' --since 2h
  pokea events list --contains cus_1001 --json
  pokea events list --when '.data.amount >= 999'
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
        let filter =
            Filter { oldest_first: self.oldest_first, ..self.filter.resolve(target).await? };
        let mut view = View { json: common.json, table: table() };
        if self.follow {
            return follow(target, &filter, self.limit.unwrap_or(BEFORE_FOLLOWING), view).await;
        }
        let is_read = io::stdout().is_terminal() && !common.json;
        let limit = self.limit.unwrap_or(if is_read { SCREENFUL } else { usize::MAX });
        let searcher = Searcher::new(&target.operator);
        let print =
            async |events: Vec<Loaded>| view.print(events.iter().map(|it| filter.summary(it)));
        let Read { count, is_cut, .. } = read(&searcher.operator, &filter, limit, print).await?;
        searcher.report(&filter, !is_cut);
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
    fn print(&mut self, events: impl IntoIterator<Item = Summary>) -> Result<()> {
        for event in events {
            if self.json { output::json(&event)? } else { self.table.row(row(&event)) }
        }
        self.table.print();
        Ok(())
    }
}

/// How a listing ended.
#[derive(Default)]
pub struct Read {
    pub count: usize,
    pub unreadable: usize,
    /// More events may follow.
    pub is_cut: bool,
}

/// Passes up to `limit` events to `take`, a page at a time.
pub async fn read(
    operator: &Operator,
    filter: &Filter,
    limit: usize,
    mut take: impl AsyncFnMut(Vec<Loaded>) -> Result<()>,
) -> Result<Read> {
    let (mut pages, mut read, mut examined) =
        (operator.pages(filter, None).await?, Read::default(), 0);
    read.is_cut = true;
    while read.count < limit && output::is_open() {
        let wanted = limit - read.count;
        // The rarer the matches, the more records are read at once.
        let Some(found) = pages.next(wanted.max(examined / 2)).await? else { break };
        read.is_cut = found.events.len() > wanted || pages.position().is_some();
        read.count += found.events.len().min(wanted);
        read.unreadable += found.unreadable.len();
        examined += found.examined;
        take(found.events.into_iter().take(wanted).map(|(_, loaded)| loaded).collect()).await?;
        warn_of_unreadable(&Vec::from_iter(found.unreadable.into_iter().map(|(_, key)| key)));
    }
    Ok(read)
}

async fn follow(target: &Target, filter: &Filter, latest: usize, mut view: View) -> Result<()> {
    let mut follower = target.operator.follow(filter, None).await?;
    let mut recent = Vec::new();
    let collect = async |events: Vec<Loaded>| {
        recent.extend(events.iter().map(|it| filter.summary(it)));
        Ok(())
    };
    read(&target.operator, filter, latest, collect).await?;
    follower.skip(recent.iter().map(|event| event.key.clone()));
    view.print(recent.into_iter().rev())?;

    let mut feed = Feed::new(follower);
    while output::is_open() {
        view.print(feed.next().await.iter().map(|it| filter.summary(it)))?;
    }
    Ok(())
}
