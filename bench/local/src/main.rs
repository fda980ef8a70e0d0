//! Measures verification, `pokea dev` and the operator on SQLite, and prints Markdown tables.

mod application;
mod backlog;
mod bodies;
mod dev;
mod expressions;
mod growth;
mod history;
mod key_pair;
mod list;
mod load;
mod mechanisms;
mod pace;
mod report;
mod search;
mod verify;
mod wire;
mod workload;

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};

/// Measures verification, `pokea dev` and the operator on SQLite
#[derive(Parser)]
struct Bench {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// The `pokea` command to measure
    #[arg(long)]
    pokea: PathBuf,
    /// Another `pokea`, such as the last release's, to put under the same load in turns
    #[arg(long)]
    beside: Option<PathBuf>,
    /// A folder on the disk to measure. The history that `list` makes stays there for the next run
    #[arg(long)]
    folder: PathBuf,
    /// The events in a load or a backlog. The history has ten times as many
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1_000..))]
    events: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Verify,
    Mechanisms,
    Bodies,
    Expressions,
    Load,
    Growth,
    Backlog,
    List,
    Search,
    Pace,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let bench = Bench::parse();
    fs::create_dir_all(&bench.folder)?;
    for part in if bench.parts.is_empty() { Part::value_variants() } else { &bench.parts } {
        match part {
            Part::Verify => verify::measure()?,
            Part::Mechanisms => mechanisms::measure()?,
            Part::Bodies => bodies::measure()?,
            Part::Expressions => expressions::measure()?,
            Part::Load => load::measure(&bench).await?,
            Part::Growth => growth::measure(&bench).await?,
            Part::Backlog => backlog::measure(&bench).await?,
            Part::Search => search::measure(&bench).await?,
            Part::List => list::measure(&bench).await?,
            Part::Pace => pace::measure(&bench).await?,
        }
    }
    println!();
    Ok(())
}
