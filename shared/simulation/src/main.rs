//! Runs the simulation over many seeds, traces one, or measures a recovery or the pace.

use std::{
    env,
    ops::Range,
    process::ExitCode,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Instant,
};

use pokea_simulation::{
    Counts, Options,
    pace::{Scenario, scenarios},
    recovery, run,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PROGRESS_EVERY: u64 = 50_000;

const USAGE: &str = "\
usage: pokea-simulation seeds [FIRST] END     check the seeds from FIRST, or 0, up to END, on every core
       pokea-simulation trace SEED            print all that happens in one
       pokea-simulation recovery EVENTS       pile events up behind a dead destination, then drain them
       pokea-simulation overdue EVENTS        sweep events whose messages were all lost
       pokea-simulation pace [LARGEST]        measure the pace, with backlogs of up to this many events";

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1);
    let command = arguments.next().unwrap_or_default();
    let numbers: Option<Vec<u64>> = arguments.map(|text| text.parse().ok()).collect();
    let passed = match (command.as_str(), numbers.as_deref()) {
        ("seeds", Some(&[end])) => check(0..end),
        ("seeds", Some(&[first, end])) if first <= end => check(first..end),
        ("trace", Some(&[seed])) => {
            let report = run(seed, Options { trace: true, ..Options::default() });
            report.trace.iter().for_each(|line| println!("{line}"));
            report.violation.inspect(|violation| println!("{violation}")).is_none()
        }
        ("recovery", Some(&[events])) => {
            let recovery = recovery::after_outage(events as usize, None);
            println!("{recovery:#?}");
            recovery.is_sound()
        }
        ("overdue", Some(&[events])) => {
            let recovery = recovery::after_lost_messages(events as usize);
            println!("{recovery:#?}");
            recovery.is_sound()
        }
        ("pace", Some(&[])) => measure_pace(usize::MAX),
        ("pace", Some(&[largest])) => measure_pace(largest as usize),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints each failing seed as it is found, and then how often each fault and outcome occurred.
fn check(seeds: Range<u64>) -> bool {
    let (began, totals) = (Instant::now(), Mutex::new(Counts::new()));
    let (next, failures) = (AtomicU64::new(seeds.start), AtomicU64::new(0));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|it| seeds.contains(it)) {
            if seed > seeds.start && seed.is_multiple_of(PROGRESS_EVERY) {
                eprintln!("at seed {seed} after {:.0?}", began.elapsed());
            }
            let report = run(seed, Options::default());
            if let Some(violation) = report.violation {
                println!("seed {seed}: {violation}");
                failures.fetch_add(1, Relaxed);
            }
            let mut totals = totals.lock().expect("counting does not panic");
            for (what, count) in report.counts {
                *totals.entry(what).or_default() += count;
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let (totals, failures) = (totals.into_inner().unwrap_or_default(), failures.into_inner());
    totals.iter().for_each(|(what, count)| println!("{count:>12}  {what}"));
    println!("seeds {seeds:?}: {failures} failed, in {:.0?} on {threads} threads", began.elapsed());
    failures == 0
}

fn measure_pace(largest: usize) -> bool {
    println!(
        "| Case | Requests | Failed | A second: all, second half | Most in a second, at once | Dead | Quick one's delay | Lambda time |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut is_sound = true;
    for scenario in scenarios::QUICK.into_iter().chain(scenarios::LARGE) {
        let outcome = Scenario { backlog: scenario.backlog.min(largest), ..scenario }.run(1);
        let end = scenario.seconds as i64;
        println!(
            "| {} | {} in {end} s | {:.1}% | {:.2}, {:.2} | {}, {} | {} | {} ms | {:.0?} |",
            scenario.name,
            outcome.requests(0..end),
            outcome.failed_share() * 100.0,
            outcome.rate(0..end),
            outcome.rate(end / 2..end),
            outcome.peak_rate(),
            outcome.peak_concurrency(),
            outcome.status.total.dead,
            outcome.quick_delay,
            outcome.lambda_time,
        );
        outcome.violations.iter().for_each(|it| println!("{it:?} does not hold"));
        is_sound &= outcome.violations.is_empty();
    }
    is_sound
}
