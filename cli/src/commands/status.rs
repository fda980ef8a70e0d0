use anyhow::Result;
use console::style;
use jiff::Timestamp;
use pokea_inbox::{record::State, status::Health};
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
    let mut table = Table::new(["DESTINATION", "BACKLOG", "OLDEST", "DEAD", "STATUS"]);
    for (name, destination) in &status.destinations {
        table.row([
            Line(name).to_string(),
            cell(destination.backlog, State::Pending),
            age(destination.oldest_pending),
            cell(destination.dead, State::Dead),
            condition(destination),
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
