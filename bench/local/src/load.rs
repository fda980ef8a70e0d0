//! `pokea dev` from end to end: senders that never pause, and a destination that gets each event.

use std::{
    cell::RefCell,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use crate::{
    Bench,
    dev::Dev,
    report::{heading, median, per_second, percentile, row, time},
    wire::{Connection, Destination},
    workload::{KEY, Sender, lines, payment, project},
};

const CONNECTIONS: usize = 64;
const TURNS: usize = 3;
const SYNCS: u64 = 500;

pub async fn measure(bench: &Bench) -> Result<()> {
    println!("\nThe disk appends 4 KiB and syncs {} times a second.", sync_rate(&bench.folder)?);
    heading(&[
        "Requests",
        "Answered a second",
        "Median",
        "99th percentile",
        "Answered and delivered a second",
        "CPU each",
        "Peak memory",
    ]);
    let commands = match &bench.beside {
        Some(other) => [(&bench.pokea, ""), (other, ", the other command")].repeat(TURNS),
        None => vec![(&bench.pokea, "")],
    };
    let sizes = [(1, bench.events / 2), (20, bench.events / 10)];
    let runs = sizes.iter().flat_map(|size| commands.iter().map(move |command| (*size, command)));
    for ((kilobytes, count), (pokea, label)) in runs {
        let folder = tempfile::tempdir_in(&bench.folder)?;
        let mut destination = Destination::start().await?;
        project(folder.path(), destination.address).await?;
        let dev = Dev::start(pokea, folder.path()).await?;
        let lines = lines(kilobytes * 1_000, count);

        for (kind, key, status) in
            [("new", KEY, 200), ("duplicate", KEY, 200), ("forged", "another key", 401)]
        {
            let (began, cpu, delivered) = (Instant::now(), dev.cpu_time()?, destination.received());
            let sender = Sender::new("payments", "stripe", key);
            let requests = (0..count).map(|number| sender.request(&payment(number, &lines)));
            let mut waits = send(&dev, requests, status).await?;
            let answered = began.elapsed();
            destination.wait_for(count).await?;
            let delivered = destination.received() - delivered;
            row!(
                format!("{count} {kind}, {kilobytes} KB{label}"),
                per_second(count, answered),
                time(median(&mut waits)),
                time(percentile(&mut waits, 99)),
                per_second(delivered, began.elapsed()),
                time((dev.cpu_time()? - cpu).div_f64(count as f64)),
                dev.peak_memory()?,
            );
        }
        ensure!(destination.received() == count, "an event was delivered twice");
    }
    Ok(())
}

/// How long each request waited for its answer.
async fn send(
    dev: &Dev,
    requests: impl Iterator<Item = Result<Vec<u8>>>,
    expected: u16,
) -> Result<Vec<Duration>> {
    let requests = RefCell::new(requests);
    let connection = async |_| {
        let (mut connection, mut waits) = (Connection::to(dev.address).await?, Vec::new());
        for request in std::iter::from_fn(|| requests.borrow_mut().next()) {
            let sent = Instant::now();
            let status = connection.ask(&request?).await?;
            ensure!(status == expected, "a request was answered {status}");
            waits.push(sent.elapsed());
        }
        Ok(waits)
    };
    Ok(try_join_all((0..CONNECTIONS).map(connection)).await?.concat())
}

fn sync_rate(folder: &Path) -> Result<String> {
    let (mut file, began) = (tempfile::tempfile_in(folder)?, Instant::now());
    for _ in 0..SYNCS {
        file.write_all(&[1; 4096])?;
        file.sync_all()?;
    }
    Ok(per_second(SYNCS, began.elapsed()))
}
