//! Rollouts and pod churn under seeded faults, watched by an observer that checks Sluice's promises.
//! It runs inside the embedded cluster: `cargo xtask chaos`.

mod admissions;
mod changes;
mod faults;
mod files;
mod history;
mod observer;
mod plant;
mod promises;
mod run;
mod schedule;
mod stage;
mod world;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long)]
    faults: usize,
}

fn main() -> ExitCode {
    let Options { seed, faults } = Options::parse();
    let passed = run::run(seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), faults);
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
