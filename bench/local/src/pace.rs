//! Backlogs for small, slow and failing applications, while a quick one gets ten events a second.

use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use pokea_inbox::{
    Config, Ledger, Scan,
    ports::Order,
    record::{Lane, State},
};
use pokea_local::Local;
use pokea_operator::Operator;
use tokio::time::sleep;

use crate::{
    Bench,
    application::{Application, Shape, Visit},
    dev::Dev,
    history::{self, Fate},
    report::{heading, median, row, time},
    wire::Connection,
    workload::{KEY, Sender, payment},
};

const SECOND: Duration = Duration::from_secs(1);
const TENTH: Duration = Duration::from_millis(100);

/// What it is called, the destination's keys, the application, the backlog, and the seconds to run.
type Case = (&'static str, &'static str, Shape, u64, u32);

const CASES: [Case; 8] = [
    ("`rate = \"5/s\"`", "rate = '5/s'", Shape::Large(TENTH), 200, 20),
    ("`concurrency = 10`, 100 ms", "concurrency = 10", Shape::Large(TENTH), 2_000, 15),
    ("Takes 10 at once in 100 ms, refuses the rest", "", Shape::Refusing(10, TENTH), 2_000, 15),
    ("Takes 5 a second, refuses the rest", "", Shape::Counting(5), 200, 30),
    ("Ten workers of 1 s behind a queue", "", Shape::Queueing(10, SECOND), 600, 40),
    (
        "503 for 30 s; `retries = [\"5s\", \"10s\"]`",
        "retries = ['5s', '10s']",
        Shape::Down(Duration::from_secs(30)),
        5_000,
        45,
    ),
    (
        "503 for 10 s; `retries = [\"40m\"]`",
        "retries = ['40m']",
        Shape::Down(Duration::from_secs(10)),
        40,
        18,
    ),
    ("Answers after 10 s", "", Shape::Large(Duration::from_secs(10)), 20_000, 35),
];

pub async fn measure(bench: &Bench) -> Result<()> {
    heading(&[
        "Application",
        "Backlog",
        "Requests",
        "Not 200",
        "Delivered a second",
        "Most in a second",
        "Most at once",
        "First to last success",
        "Dead",
        "Quick one's median delay",
    ]);
    for case in CASES {
        run(bench, case).await?;
    }
    Ok(())
}

async fn run(bench: &Bench, (name, settings, shape, backlog, seconds): Case) -> Result<()> {
    let folder = tempfile::tempdir_in(&bench.folder)?;
    let application = Application::start(shape).await?;
    let quick = Application::start(Shape::Large(Duration::ZERO)).await?;
    let text = format!(
        r#"
        environment = "bench"
        sources.payments.scheme = "stripe"
        routes = [
            {{ source = "payments", types = ["waiting"], to = "app" }},
            {{ source = "payments", types = ["invoice.*"], to = "quick" }},
        ]
        destinations.quick.url = "http://{}/"
        [destinations.app]
        url = "http://{}/"
        {settings}
        "#,
        quick.address, application.address
    );
    fs::write(folder.path().join("pokea.toml"), &text)?;
    let local = Local::open(folder.path().join(".pokea"))?;
    local.source_keys().write(format!(r#"{{"payments": "{KEY}"}}"#).into()).await?;
    let keys = format!(r#"{{"app": "whsec_{KEY}", "quick": "whsec_{KEY}"}}"#);
    local.destination_keys().write(keys.into()).await?;
    let ledger = Ledger::new(local.ports(Arc::new(())), Arc::new(Config::parse(&text)?));
    let operator = Operator::new(ledger.clone());

    operator.pause("app").await?;
    let fate = |_| Fate { source: "payments", event_type: "waiting".into(), state: State::Pending };
    history::store(&ledger, backlog, fate).await?;
    let dev = Dev::start(&bench.pokea, folder.path()).await?;
    let new = Scan::new(Order::OldestFirst).lane(&Lane::New, "");
    while !ledger.take(new.clone(), 1).await?.entries.is_empty() {
        sleep(TENTH).await;
    }
    operator.resume("app").await?;
    while application.visits().is_empty() {
        sleep(TENTH / 10).await;
    }

    let end = application.visits()[0].start + SECOND * seconds;
    let (sender, mut sent) = (Sender::new("payments", "stripe", KEY), Vec::new());
    let mut connection = Connection::to(dev.address).await?;
    while Instant::now() < end {
        let request = sender.request(&payment(backlog + sent.len() as u64, "[]"))?;
        sent.push(Instant::now());
        connection.ask(&request).await?;
        sleep(TENTH).await;
    }
    let visits = application.visits();
    let dead = operator.status().await?.total.dead;

    let ends = || visits.iter().filter_map(|visit| visit.end).filter(|(at, _)| *at <= end);
    let successes = || ends().filter(|(_, status)| *status == 200).map(|(at, _)| at);
    let span = successes().max().zip(successes().min()).map(|(last, first)| last - first);
    let in_its_second = |(index, first): (usize, &Visit)| {
        visits.partition_point(|visit| visit.start < first.start + SECOND) - index
    };
    let mut delays: Vec<_> =
        quick.visits().iter().zip(sent).map(|(it, sent)| it.start - sent).collect();
    row!(
        name,
        backlog,
        format!("{} in {seconds} s", visits.len()),
        ends().count() - successes().count(),
        format!("{:.1}", successes().count() as f64 / f64::from(seconds)),
        visits.iter().enumerate().map(in_its_second).max().unwrap_or_default(),
        visits.iter().map(|visit| visit.in_flight).max().unwrap_or_default(),
        time(span.unwrap_or_default()),
        dead,
        time(median(&mut delays)),
    );
    Ok(())
}
