use std::time::Duration;

use anyhow::Result;
use console::style;
use jiff::Timestamp;
use pokea_inbox::{
    dispatcher::{Pace, Reason},
    record::State,
    status::Health,
};
use pokea_operator::{Arrivals, Count, DestinationSummary, SourceArrivals, Status};

use super::{Common, doctor};
use crate::{
    error::warn,
    output::{self, table::Table, text::Line, words},
};

/// Show what has arrived or been refused, and what is waiting, dead or held
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pokea status --stack pokea")]
pub struct Args {}

impl Args {
    pub async fn run(self, common: &Common) -> Result<()> {
        let operator = common.target.open().await?.operator;
        let (status, arrivals) = tokio::try_join!(operator.status(), operator.arrivals())?;
        if common.json {
            let mut json = serde_json::to_value(&status)?;
            json["arrivals"] = serde_json::to_value(&arrivals)?;
            return output::json(&json);
        }
        print_tables(&status, &arrivals);
        print_refusals(&arrivals);
        for finding in doctor::arrivals::remedies(&arrivals, &common.target) {
            finding.help.inspect(|help| warn(&finding.message, help));
        }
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

fn print_tables(status: &Status, arrivals: &Arrivals) {
    let mut table =
        Table::new(["SOURCE", "BACKLOG", "OLDEST", "DEAD", "HELD", "UNROUTED", "LAST EVENT"]);
    for (name, source) in &status.sources {
        table.row([
            Line(name).to_string(),
            cell(source.backlog, State::Pending),
            age(source.oldest_pending),
            cell(source.dead, State::Dead),
            cell(source.held, State::Held),
            cell(source.unrouted, State::Unrouted),
            arrivals.sources.get(name).map_or_else(|| "-".into(), last_event),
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

fn last_event(source: &SourceArrivals) -> String {
    let trouble = [(source.refusing, ", refusing"), (source.silent, ", silent")];
    let trouble =
        String::from_iter(trouble.into_iter().filter_map(|(is, word)| is.then_some(word)));
    let last = source.last_accepted.map_or_else(|| "none".into(), words::relative);
    if trouble.is_empty() { last } else { style(last + &trouble).red().to_string() }
}

fn print_refusals(arrivals: &Arrivals) {
    let by_source = arrivals.sources.iter().map(|(name, it)| (name.as_str(), &it.refusals));
    let unknown = arrivals.latest_unknown_path.as_deref().unwrap_or("-");
    let all = by_source.chain([(unknown, &arrivals.unknown_paths)]);
    let rows = Vec::from_iter(all.flat_map(|(name, all)| all.iter().map(move |it| (name, it))));
    if rows.is_empty() {
        return;
    }
    say!();
    let mut table = Table::new(["REFUSED AT", "ANSWER", "TIMES", "LAST", "WHY"]);
    for (source, it) in rows {
        let answer = format!("{} {}", it.status, Line(&it.reason));
        table.row([
            source.into(),
            answer,
            it.count.to_string(),
            words::relative(it.last),
            it.meaning.into(),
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
