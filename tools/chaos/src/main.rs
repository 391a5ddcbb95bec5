//! Rollouts and pod churn under seeded faults, watched by an observer that checks Sluice's promises.
//! It runs inside the embedded cluster: `cargo xtask chaos`.

mod admissions;
mod changes;
mod conduct;
mod faults;
mod files;
mod history;
mod journal;
mod leftovers;
mod marks;
mod observer;
mod plant;
mod promises;
mod run;
mod schedule;
mod stage;
mod summary;
mod workloads;
mod world;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long)]
    faults: usize,
    /// The last release is installed, and the run begins with an upgrade from it
    #[arg(long)]
    upgrade: bool,
    /// Leave out the faults that take a minute
    #[arg(long)]
    quick: bool,
    /// Where the history of every pod and set is written
    #[arg(long)]
    journal: PathBuf,
}

fn main() -> ExitCode {
    if run::run(&Options::parse()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
