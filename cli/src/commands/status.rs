use std::time::Duration;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use pokea_inbox::{
    dispatcher::{Pace, Reason},
    record::State,
    status::Health,
};
use pokea_operator::{Count, DestinationSummary, Status};

use super::Common;
use crate::output::{self, table::Table, text::Line, words};

/// Show what is waiting, dead or held, by source and destination
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea status --stack pokea")]
pub struct Args {}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let status = common.target.open().await?.operator.status().await?;
        if common.json {
            return output::json(&status);
        }
        print_tables(&status);
        let Status { total, .. } = status;
        for (count, state) in
            [(total.dead, "dead"), (total.held, "held"), (total.unrouted, "unrouted")]
        {
            if count.count > 0 {
                let list = common.target.command(&format!("events list --state {state}"));
                tell!("To see what is {state}: {list}");
            }
        }
        Ok(())
    }
}

fn print_tables(status: &Status) {
    let mut table = Table::new(["SOURCE", "BACKLOG", "OLDEST", "DEAD", "HELD", "UNROUTED"]);
    for (name, source) in &status.sources {
        table.row([
            Line(name).to_string(),
            cell(source.backlog, State::Pending),
            age(source.oldest_pending),
            cell(source.dead, State::Dead),
            cell(source.held, State::Held),
            cell(source.unrouted, State::Unrouted),
        ]);
    }
    table.print();
    say!();
    let mut table = Table::new(["DESTINATION", "BACKLOG", "OLDEST", "DEAD", "STATUS", "PACE"]);
    for (name, destination) in &status.destinations {
        table.row([
            Line(name).to_string(),
            cell(destination.backlog, State::Pending),
            age(destination.oldest_pending),
            cell(destination.dead, State::Dead),
            condition(destination),
            pace(&destination.pace),
        ]);
    }
    table.print();
}

fn cell(count: Count, state: State) -> String {
    if count.count == 0 { count.to_string() } else { words::coloured(count, state).to_string() }
}

fn age(arrival: Option<Timestamp>) -> String {
    arrival.map_or_else(|| "-".into(), words::relative)
}

fn condition(destination: &DestinationSummary) -> String {
    let text = match (destination.paused, destination.health) {
        _ if destination.removed => style("removed from pokea.toml".into()).red(),
        (Some(since), _) => style(format!("paused {}", words::relative(since))).yellow(),
        (None, Health::Healthy) => style("active".into()).green(),
        (None, Health::Failing) => style("failing".into()).red(),
        (None, Health::TimingOut) => style("timing out".into()).red(),
    };
    text.to_string()
}

/// Such as `throttled, 10 at once, 96/s, through in 3m 5s`.
fn pace(pace: &Pace) -> String {
    let reason = match pace.reason {
        None => return "-".into(),
        Some(Reason::Failing) => return "probes only".into(),
        Some(Reason::Throttled) => "throttled",
        Some(Reason::Rate) => "set rate",
        Some(Reason::Concurrency) => "set concurrency",
        Some(Reason::Slow) => "slow",
        Some(Reason::Backlog) => "catching up",
    };
    let rate = pace.per_second.map(|rate| match rate {
        10.0.. => format!("{rate:.0}/s"),
        1.0.. => format!("{rate:.1}/s"),
        _ => format!("{:.1}/m", rate * 60.0),
    });
    let left = pace.seconds_left.map(|seconds| words::span(Duration::from_secs(seconds)));
    let parts = [
        Some(reason.to_owned()),
        pace.limit.map(|limit| format!("{limit} at once")),
        rate,
        left.map(|span| format!("through in {span}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
