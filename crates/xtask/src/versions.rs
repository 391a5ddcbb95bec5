//! The suite `paths` on three nodes of each supported Kubernetes, one cluster after another.

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, Version, Wanted};
use crate::process::{interrupted, step};
use crate::workspace::{TestProgram, Workspace};
use crate::{generate, install, test};

pub const SUITE: &str = "paths";
pub const NODES: Wanted = Wanted::nodes(3);

#[derive(clap::Args)]
pub struct Options {
    /// Such as 1.30 [default: all that are supported]
    versions: Vec<Version>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    workspace.build_all()?;
    generate::refresh_crds(workspace)?;
    let programs = workspace.build_tests(&["--test", SUITE])?;
    let versions =
        if options.versions.is_empty() { Version::all().collect() } else { options.versions.clone() };
    let mut outcomes = Vec::new();
    for version in versions {
        step(format_args!("Kubernetes {version}"));
        outcomes.push((version, test_on(workspace, version, &programs)));
        ensure!(!interrupted(), "interrupted");
    }
    for (version, outcome) in &outcomes {
        match outcome {
            Ok(()) => println!("Kubernetes {version}: passed"),
            Err(error) => println!("Kubernetes {version}: {error:#}"),
        }
    }
    ensure!(outcomes.iter().all(|(_, outcome)| outcome.is_ok()), "not every version passed");
    Ok(())
}

fn test_on(workspace: &Workspace, version: Version, programs: &[TestProgram]) -> Result<()> {
    let cluster = Cluster::bare(workspace, Wanted { kubernetes: Some(version), ..NODES })?;
    install::install(workspace, &cluster)?;
    test::run_inside(&cluster, programs, &["--test-threads=6".into()])
}
