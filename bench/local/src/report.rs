//! Markdown tables of times.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

macro_rules! row {
    ($($cell:expr),+ $(,)?) => { println!("| {} |", [$($cell.to_string()),+].join(" | ")) };
}
pub(crate) use row;

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    black_box(work());
    began.elapsed()
}

pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    *samples.select_nth_unstable((samples.len() - 1) * percent / 100).1
}

pub fn median(samples: &mut [Duration]) -> Duration {
    percentile(samples, 50)
}

pub fn time(duration: Duration) -> String {
    format!("{duration:.1?}")
}

pub fn per_second(count: u64, duration: Duration) -> String {
    format!("{:.0}", count as f64 / duration.as_secs_f64())
}
