//! Runs `tools/chaos` inside the embedded cluster.

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, Lifetime};
use crate::install;
use crate::process::{Run, step};
use crate::workspace::Workspace;

pub const PROGRAM: &str = "chaos";

#[derive(clap::Args)]
pub struct Options {
    /// Fixes the order of the faults and of the edits [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many faults to inflict
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    faults: u32,
}

impl Options {
    /// For CI: one fault of each kind, which is how every run begins.
    pub const SHORT: Self = Self { seed: Some(1), faults: 13 };
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    workspace.build_all()?;
    workspace.build(&[PROGRAM])?;
    let cluster = Cluster::up(workspace, true, Lifetime::ThisTask)?;
    install::install(workspace, &cluster)?;
    inside(workspace, &cluster, options)
}

/// The program must be built, and Sluice installed in the cluster.
pub fn inside(workspace: &Workspace, cluster: &Cluster, options: &Options) -> Result<()> {
    step("Inflicting faults");
    let mut command = cluster.command(workspace.binaries("dev").join(PROGRAM))?;
    command.arg(format!("--faults={}", options.faults));
    command.args(options.seed.map(|seed| format!("--seed={seed}")));
    ensure!(command.finish()?.success(), "the chaos run failed");
    Ok(())
}
