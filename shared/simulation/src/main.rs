//! Runs the simulation over many seeds, traces one, or measures a recovery.

use std::{env, ops::Range, process::ExitCode, time::Instant};

use pokea_simulation::{Counts, Options, recovery, run};

const USAGE: &str = "\
usage: pokea-simulation seeds COUNT [FIRST]   check this many seeds
       pokea-simulation trace SEED            print all that happens in one
       pokea-simulation recovery EVENTS       pile events up behind a dead destination, then drain them
       pokea-simulation overdue EVENTS        sweep events whose messages were all lost";

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1);
    let command = arguments.next().unwrap_or_default();
    let numbers: Option<Vec<u64>> = arguments.map(|text| text.parse().ok()).collect();
    let passed = match (command.as_str(), numbers.as_deref()) {
        ("seeds", Some(&[count])) => check(0..count),
        ("seeds", Some(&[count, first])) => check(first..first.saturating_add(count)),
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
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn check(seeds: Range<u64>) -> bool {
    let (began, mut totals, mut failures) = (Instant::now(), Counts::new(), 0);
    for seed in seeds.clone() {
        let report = run(seed, Options::default());
        if let Some(violation) = report.violation {
            println!("seed {seed}: {violation}");
            failures += 1;
        }
        report
            .counts
            .into_iter()
            .for_each(|(what, count)| *totals.entry(what).or_default() += count);
    }
    totals.iter().for_each(|(what, count)| println!("{count:>12}  {what}"));
    println!("seeds {seeds:?}: {failures} failed, in {:.0?}", began.elapsed());
    failures == 0
}
