//! Runs `tools/bench` in a cluster of its own, with release builds installed.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::cluster::{Cluster, Wanted};
use crate::process::{Run, step};
use crate::workspace::{AGENT, Build, SERVICES, Workspace};
use crate::{commit, install};

const BENCH: &str = "bench";

#[derive(clap::Args)]
pub struct Options {
    /// Measure debug builds, which shows only that the benchmarks work
    #[arg(long)]
    debug: bool,
    /// Measure the binaries that were last built
    #[arg(long)]
    no_build: bool,
    /// Measure this commit instead of the checkout, with its own charts and benchmarks
    #[arg(long)]
    commit: Option<String>,
    /// Rows and sizes: `cargo xtask bench -- --help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let measured = match &options.commit {
        Some(name) => &commit::unpack(workspace, name)?,
        None => workspace,
    };
    let build = if options.debug { Build::Debug } else { Build::Release };
    if !options.no_build {
        step("Building Sluice and the benchmarks");
        match build {
            Build::Debug => measured.build(&[&SERVICES[..], &[BENCH, AGENT]].concat())?,
            Build::Release => measured.build_release(&[BENCH])?,
        }
    }
    // A mistake, or a request for help, should not cost a cluster.
    let program = measured.binary(build, BENCH);
    Command::new(&program).arg("--check").args(&options.arguments).run()?;
    if options.arguments.iter().any(|argument| argument == "--help" || argument == "-h") {
        return Ok(());
    }
    // Made here, so that it belongs to the user and not to root.
    let plot = workspace.target.join("growth.svg");
    fs::File::options().create(true).append(true).open(&plot)?;

    let cluster = Cluster::bare(workspace, Wanted::nodes(1))?;
    install::install_build(measured, &cluster, build)?;
    // The private API servers get the setting that the cluster's own has.
    let mut command = cluster.command("env")?;
    command.arg("GOGC=200").arg(program).arg("--plot").arg(plot).args(&options.arguments).run()
}
