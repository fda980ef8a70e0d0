//! What one request costs `pokea dev`, up to its last delivery, as it grows tenfold.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::{
    Bench,
    dev::Dev,
    report::{heading, median, row, time},
    wire::{Connection, Destination},
    workload::{KEY, Sender, batch, lines, payment, project},
};

pub async fn measure(bench: &Bench) -> Result<()> {
    heading(&["One request", "Until delivered", "CPU", "Peak memory"]);
    let sender = Sender::new("payments", "stripe", KEY);
    for (kilobytes, rounds) in [(30, 500), (300, 100), (3_000, 30)] {
        let bodies = (0..rounds).map(|round| payment(round, &lines(kilobytes * 1_000, round)));
        one_by_one(bench, &format!("A body of {kilobytes} KB"), &sender, bodies, 1).await?;
    }
    let sender = Sender::new("crm", "hubspot", KEY);
    for (items, rounds) in [(100, 50), (1_000, 9), (10_000, 3)] {
        let bodies = (0..rounds).map(|round| batch(round * items..(round + 1) * items));
        one_by_one(bench, &format!("A batch of {items}"), &sender, bodies, items).await?;
    }
    Ok(())
}

async fn one_by_one(
    bench: &Bench,
    name: &str,
    sender: &Sender,
    bodies: impl Iterator<Item = Bytes>,
    events_in_each: u64,
) -> Result<()> {
    let folder = tempfile::tempdir_in(&bench.folder)?;
    let mut destination = Destination::start().await?;
    project(folder.path(), destination.address).await?;
    let dev = Dev::start(&bench.pokea, folder.path()).await?;

    let (mut times, idle) = (Vec::new(), dev.cpu_time()?);
    for (body, round) in bodies.zip(1..) {
        let (request, sent) = (sender.request(&body)?, Instant::now());
        let status = Connection::to(dev.address).await?.ask(&request).await?;
        ensure!(status == 200, "a request was answered {status}");
        destination.wait_for(round * events_in_each).await?;
        times.push(sent.elapsed());
    }
    let cpu = (dev.cpu_time()? - idle).div_f64(times.len() as f64);
    row!(name, time(median(&mut times)), time(cpu), dev.peak_memory()?);
    Ok(())
}
