//! Getting out of trouble: sweeping overdue events, and replaying dead ones.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use pokea_delivery::Sweeper;
use pokea_inbox::{
    Ledger, QueueMessage,
    ports::{Ports, Queue, Unavailable},
    record::State,
};
use pokea_local::Local;
use pokea_operator::{Filter, Operator, Replay};
use tempfile::TempDir;

use crate::{
    Bench,
    dev::{self, Dev},
    history::{self, Fate},
    report::{heading, per_second, row, time},
    wire::Destination,
    workload::project,
};

/// Imitates workers that keep up with the sweeper, but never quite empty the queue.
struct BusyQueue;

#[async_trait]
impl Queue for BusyQueue {
    async fn send(&self, _: &[QueueMessage], _: Duration) -> Result<(), Unavailable> {
        Ok(())
    }

    async fn depth(&self) -> Result<usize, Unavailable> {
        Ok(1_000)
    }
}

pub async fn measure(bench: &Bench) -> Result<()> {
    heading(&[&format!("Of {} events", bench.events), "Time", "A second"]);
    let report = |what: &str, began: Instant| {
        row!(what, time(began.elapsed()), per_second(bench.events, began.elapsed()));
    };

    let (folder, ledger, mut destination) = backlog(bench, State::Pending).await?;
    let ports = Ports {
        queue: Arc::new(BusyQueue),
        ..Local::open(folder.path().join(".pokea"))?.ports(Arc::new(()))
    };
    let sweeper = Sweeper::new(Ledger::new(ports, ledger.config)).with_grace(Duration::ZERO);
    let (began, mut found) = (Instant::now(), 0);
    while let more @ 1.. = sweeper.sweep(Duration::from_secs(60)).await?.enqueued {
        found += more as u64;
    }
    report("The sweeper finds all that are overdue", began);
    ensure!(found == bench.events, "the sweeper sent {found} messages");

    let began = Instant::now();
    let dev = Dev::start(&bench.pokea, folder.path()).await?;
    destination.wait_for(bench.events).await?;
    report("`pokea dev` starts and delivers them", began);
    drop((dev, folder));

    let (folder, ledger, _) = backlog(bench, State::Dead).await?;
    let operator = Operator::new(ledger);
    let began = Instant::now();
    let plan = operator.plan(&operator.run(Replay::default())?, &Filter::default()).await?.events;
    report("A replay finds all that are dead", began);
    ensure!(plan.len() as u64 == bench.events, "the plan has {} events", plan.len());

    let began = Instant::now();
    let replay = ["events", "replay", "--state", "dead", "--rate", "1000000", "--yes"];
    dev::run(&bench.pokea, folder.path(), &replay)?;
    report("`pokea events replay` replays them, uncapped", began);
    let dead = Filter { state: Some(State::Dead), ..Filter::default() };
    ensure!(operator.list(&dead, None, 1).await?.events.is_empty(), "some are still dead");
    Ok(())
}

async fn backlog(bench: &Bench, state: State) -> Result<(TempDir, Ledger, Destination)> {
    let (folder, destination) = (tempfile::tempdir_in(&bench.folder)?, Destination::start().await?);
    let ledger = project(folder.path(), destination.address).await?;
    let fate = |_| Fate { source: "payments", event_type: "invoice.paid".to_owned(), state };
    history::store(&ledger, bench.events, fate).await?;
    Ok((folder, ledger, destination))
}
