//! Searching, exporting and listening, over a short history and a long one.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use pokea_inbox::{
    About, Ledger,
    ingest::{self, Proven},
    record::{Event, Stage},
};

use crate::{
    Bench, dev,
    list::project_with_history,
    report::{heading, median, row, time},
    wire::Destination,
    workload::{KEY, payment},
};

const ROUNDS: u64 = 9;

pub async fn measure(bench: &Bench) -> Result<()> {
    for count in [1_000, bench.events * 10] {
        let (folder, ledger) = project_with_history(bench, count).await?;
        heading(&[
            &format!("Whole command, {count} events of 1 KB"),
            "Lines",
            "Time",
            "Peak memory",
        ]);
        for arguments in [
            "events list --limit 50",
            "events list --limit 50 --destination app --state retrying",
            "events list --contains evt_7",
            "events list --where /id=evt_7",
            "events list --when .id==\"evt_7\"",
            "events export",
        ] {
            let (lines, took, memory) = run(bench, &folder, arguments)?;
            row!(format!("`{arguments}`"), lines, time(took), memory);
        }
        let (delay, memory) = listen(bench, &folder, &ledger).await?;
        row!("`listen`: from stored to received, median", ROUNDS, time(delay), memory);
    }
    Ok(())
}

/// Ends the process when it is dropped.
struct Process(Child);

impl Process {
    fn start(bench: &Bench, folder: &Path, arguments: &str) -> Result<Self> {
        let mut command = Command::new(bench.pokea.canonicalize()?);
        command.args(arguments.split(' ')).arg("--json").current_dir(folder);
        command
            .env("POKEA_SECRET", format!("whsec_{KEY}"))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(Self(command.spawn()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The memory is as it was at one of the last lines, since a process that has ended reports none.
fn run(bench: &Bench, folder: &Path, arguments: &str) -> Result<(usize, Duration, String)> {
    let (began, mut process) = (Instant::now(), Process::start(bench, folder, arguments)?);
    let (mut lines, mut memory) = (0_usize, "-".to_owned());
    for line in BufReader::new(process.0.stdout.take().context("no output")?).split(b'\n') {
        if line.is_ok() && lines.is_multiple_of(500) {
            memory = dev::peak_memory(&process.0).unwrap_or(memory);
        }
        lines += 1;
    }
    ensure!(process.0.wait()?.success(), "`pokea {arguments}` failed");
    Ok((lines, began.elapsed(), memory))
}

async fn listen(bench: &Bench, folder: &Path, ledger: &Ledger) -> Result<(Duration, String)> {
    let mut app = Destination::start().await?;
    let mut process =
        Process::start(bench, folder, &format!("listen --forward-to http://{}/", app.address))?;
    let mut notes = BufReader::new(process.0.stderr.take().context("no output")?).lines();
    ensure!(
        notes.any(|line| line.is_ok_and(|line| line.starts_with("Sending copies"))),
        "`pokea listen` failed"
    );
    let mut delays = Vec::new();
    for round in 1..=ROUNDS {
        // Events arrive at any point between two polls.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        let id = format!("evt_listen_{}", ledger.random());
        let about = About { source: "payments", id: &id, event_type: "invoice.paid" };
        let event = Event {
            stage: Stage::Unrouted,
            ..Event::new(about, None, id.as_bytes(), ledger.now())
        };
        let creation =
            ingest::creation(ledger, Proven::assumed(event, payment(round, "[]"))).await?;
        ledger.write(vec![creation]).await?;
        let stored = Instant::now();
        app.wait_for(round).await?;
        delays.push(stored.elapsed());
    }
    Ok((median(&mut delays), dev::peak_memory(&process.0)?))
}
