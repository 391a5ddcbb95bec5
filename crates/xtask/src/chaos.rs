//! Runs `tools/chaos` inside the embedded cluster.

use std::ffi::OsStr;
use std::fs;

use anyhow::{Result, ensure};

use crate::cluster::Cluster;
use crate::process::{Run, step};
use crate::workspace::Workspace;
use crate::{generate, install, upgrade, versions};

pub const PROGRAM: &str = "chaos";
/// For CI: one fault of each kind that is over in seconds, which is how every run begins.
pub const SHORT: [&str; 3] = ["--seed=1", "--faults=16", "--quick"];

#[derive(clap::Args)]
pub struct Options {
    /// Fixes the order of the faults and of the edits [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many faults to inflict
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    faults: u32,
    /// Use the running cluster, and leave out the upgrade from the last release
    #[arg(long)]
    running: bool,
    /// Leave out the faults that take a minute
    #[arg(long)]
    quick: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    workspace.build_all()?;
    workspace.build(&[PROGRAM])?;
    generate::refresh_crds(workspace)?;
    let mut arguments = vec![format!("--faults={}", options.faults)];
    arguments.extend(options.seed.map(|seed| format!("--seed={seed}")));
    arguments.extend(options.quick.then(|| "--quick".into()));
    let cluster = if options.running {
        let cluster = Cluster::running(workspace)?;
        install::install(workspace, &cluster)?;
        cluster
    } else {
        arguments.push("--upgrade".into());
        upgrade::on_last_release(workspace, versions::NODES)?
    };
    inside(workspace, &cluster, &arguments)
}

/// The program must be built, and Sluice installed in the cluster.
pub fn inside(workspace: &Workspace, cluster: &Cluster, arguments: &[impl AsRef<OsStr>]) -> Result<()> {
    step("Inflicting faults");
    let mut command = cluster.command(workspace.binaries("dev").join(PROGRAM))?;
    // Made here, so that it belongs to the user and not to root.
    let journal = workspace.target.join("chaos.log");
    fs::File::create(&journal)?;
    let status = command.args(arguments).arg("--journal").arg(&journal).finish()?;
    ensure!(
        status.success(),
        "the chaos run failed: {} has the history of every pod and set",
        journal.display()
    );
    Ok(())
}
