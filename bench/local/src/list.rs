//! The first page of each kind of listing, over a long history.

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use pokea_inbox::{Ledger, record::State};
use pokea_operator::{Filter, Operator};

use crate::{
    Bench, dev,
    history::{self, Fate, SPAN},
    report::{heading, median, row, time},
    workload::{DESTINATION, project},
};

const PAGE: usize = 50;
const ROUNDS: usize = 9;
const VERBS: [&str; 5] = ["created", "updated", "paid", "failed", "deleted"];

const FINISHED: &str = "finished";

/// The folder of a project with this many events, which stays for the next run.
pub async fn project_with_history(bench: &Bench, count: u64) -> Result<(PathBuf, Ledger)> {
    let folder = bench.folder.join(format!("history-{count}"));
    let ledger = project(&folder, (Ipv4Addr::LOCALHOST, 1).into()).await?;
    if !folder.join(FINISHED).exists() {
        history::store(&ledger, count, |number| fate(number, count)).await?;
        fs::write(folder.join(FINISHED), "")?;
    }
    Ok((folder, ledger))
}

pub async fn measure(bench: &Bench) -> Result<()> {
    let count = bench.events * 10;
    let (folder, ledger) = project_with_history(bench, count).await?;
    let operator = Operator::new(ledger);

    let made = Timestamp::try_from(folder.join(FINISHED).metadata()?.modified()?)?;
    let [since, until] = [SPAN / 2, SPAN / 3].map(|ago| format!("{:.0}", made - ago));
    let mut filters = vec![
        vec![],
        vec![("--source", "crm")],
        vec![("--type", "kind0.created")],
        vec![("--type", "dispute.lost")],
        vec![("--type", "no.such_type")],
        vec![("--type", "kind3*")],
        vec![("--type", "*.failed")],
        vec![("--type", "*.lost")],
        vec![("--since", &*since), ("--until", &*until)],
        vec![("--source", "code"), ("--type", "*.paid"), ("--state", "dead"), ("--until", &*until)],
    ];
    filters.extend(State::ALL.map(|state| vec![("--state", state.as_str())]));

    let at_destination =
        |state: State| vec![("--destination", DESTINATION), ("--state", state.as_str())];
    filters.extend([State::Dead, State::Retrying, State::Done].map(at_destination));

    heading(&[&format!("First page of {count} events"), "Found", "Query", "Whole command"]);
    for options in filters {
        let arguments: Vec<_> = options.iter().flat_map(|(name, value)| [*name, value]).collect();
        let (found, query) = query(&operator, &filter(&options)?).await?;
        let command = command(bench, &folder, &arguments, found)?;
        row!(format!("`list {}`", arguments.join(" ")), found, time(query), time(command));
    }
    Ok(())
}

/// Two hundred types, of which a few make most of the traffic, and one that has long been silent.
fn fate(number: u64, count: u64) -> Fate {
    let mut random = fastrand::Rng::with_seed(number);
    let rank = (200_f64.powf(random.f64()) as usize) - 1;
    let event_type = match number < count / 2 && number.is_multiple_of(count / 40) {
        true => "dispute.lost".to_owned(),
        false => format!("kind{}.{}", rank / VERBS.len(), VERBS[rank % VERBS.len()]),
    };
    let source = match random.u8(..100) {
        0 => "crm",
        1..20 => "code",
        _ => "payments",
    };
    let state = State::ALL.get(random.usize(..200)).copied().unwrap_or(State::Done);
    Fate { source, event_type, state }
}

fn filter(options: &[(&str, &str)]) -> Result<Filter> {
    let mut filter = Filter::default();
    for &(name, value) in options {
        match name {
            "--source" => filter.source = Some(value.to_owned()),
            "--type" => filter.event_type = Some(value.to_owned()),
            "--destination" => filter.destination = Some(value.to_owned()),
            "--state" => filter.state = Some(value.parse().map_err(anyhow::Error::msg)?),
            "--since" => filter.since = Some(value.parse()?),
            "--until" => filter.until = Some(value.parse()?),
            _ => bail!("there is no filter {name}"),
        }
    }
    Ok(filter)
}

/// Reads on after a short page, as the command does.
async fn query(operator: &Operator, filter: &Filter) -> Result<(usize, Duration)> {
    let (mut times, mut found) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let mut page = operator.list(filter, None, PAGE).await?;
        found = page.events.len();
        while found < PAGE && page.next.is_some() {
            page = operator.list(filter, page.next, PAGE - found).await?;
            found += page.events.len();
        }
        times.push(began.elapsed());
    }
    Ok((found, median(&mut times)))
}

fn command(bench: &Bench, folder: &Path, filter: &[&str], expected: usize) -> Result<Duration> {
    let limit = PAGE.to_string();
    let arguments = [&["events", "list", "--json", "--limit", &limit], filter].concat();
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let listed = dev::run(&bench.pokea, folder, &arguments)?.lines().count();
        times.push(began.elapsed());
        ensure!(listed == expected, "the command listed {listed} events, not {expected}");
    }
    Ok(median(&mut times))
}
