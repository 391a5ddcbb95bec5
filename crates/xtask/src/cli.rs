//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::cluster::node::Node;
use crate::cluster::{Cluster, Lifetime, Wanted, init, keeper, worker};
use crate::process::{Run, catch_interrupts, exit_code, step};
use crate::workspace::{Build, GENERATOR, PLUGIN, Workspace};
use crate::{bench, chaos, demo, dist, generate, install, test, upgrade, versions};

/// Builds, runs and tests Sluice.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
pub enum Task {
    /// Watch a config change roll out to real pods, and a bad one be stopped
    Demo(demo::Options),
    /// Run everything that CI runs
    Test,
    /// Test an upgrade from the last release, which is built from git
    Upgrade(upgrade::Options),
    /// Run the main paths on three nodes of every supported Kubernetes
    Versions(versions::Options),
    /// Manage the embedded Kubernetes cluster
    #[command(subcommand)]
    Cluster(ClusterTask),
    /// Write the CRDs, the field reference and the plain manifests
    Generate {
        /// Change nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
    /// Make the images, the chart archives and the plugin
    Dist(dist::Options),
    /// Inflict faults on Sluice during rollouts, and check its promises throughout
    Chaos(chaos::Options),
    /// Measure release builds beside what Kubernetes itself can do
    Bench(bench::Options),
}

#[derive(Subcommand)]
pub enum ClusterTask {
    /// Start the cluster if need be, and install or upgrade Sluice in it
    Up {
        /// Install the binaries that were last built
        #[arg(long)]
        no_build: bool,
        /// Install release builds of the services and the agent
        #[arg(long, conflicts_with_all = ["no_sluice", "no_node"])]
        release: bool,
        /// Install nothing
        #[arg(long)]
        no_sluice: bool,
        /// Start only the control plane, and install only the CRDs
        #[arg(long, conflicts_with = "nodes")]
        no_node: bool,
        #[command(flatten)]
        wanted: Wanted,
    },
    /// Run a command inside, as root, with kubectl, helm, ctr and the plugin at hand
    Run {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Build one suite of cluster tests and run it inside
    Test {
        /// A directory of tests/tests
        suite: String,
        /// Filters and options for the test program
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Remove the cluster
    Down,
    #[command(hide = true)]
    Keep {
        state: PathBuf,
        #[arg(long)]
        owner: Option<u32>,
    },
    #[command(hide = true)]
    Init { state: PathBuf },
    #[command(hide = true)]
    Boot { node: u8 },
    #[command(hide = true)]
    Pause,
}

impl Task {
    pub fn run(self) -> Result<ExitCode> {
        catch_interrupts()?;
        match self {
            Self::Demo(options) => demo::run(&Workspace::locate()?, &options)?,
            Self::Test => test::everything(&Workspace::locate()?)?,
            Self::Upgrade(options) => upgrade::run(&Workspace::locate()?, &options)?,
            Self::Versions(options) => versions::run(&Workspace::locate()?, &options)?,
            Self::Cluster(task) => return task.run(),
            Self::Bench(options) => bench::run(&Workspace::locate()?, &options)?,
            Self::Dist(options) => dist::run(&Workspace::locate()?, &options)?,
            Self::Chaos(options) => chaos::run(&Workspace::locate()?, &options)?,
            Self::Generate { check } => generate::run(&Workspace::locate()?, check)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl ClusterTask {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Up { no_build, release, no_sluice, no_node, wanted } => {
                let workspace = Workspace::locate()?;
                if !no_sluice && !no_build {
                    if release {
                        step("Building Sluice for release");
                        workspace.build_release(&[])?;
                        workspace.build(&[PLUGIN, GENERATOR])?;
                    } else {
                        workspace.build_all()?;
                    }
                    generate::refresh_crds(&workspace)?;
                }
                let wanted = if no_node { Wanted { nodes: Some(0), ..wanted } } else { wanted };
                let mut cluster = Cluster::up(&workspace, wanted, Lifetime::UntilDown)?;
                let build = if release { Build::Release } else { Build::Debug };
                let installed =
                    if no_sluice { Ok(()) } else { install::install_build(&workspace, &cluster, build) };
                cluster.settle();
                installed?;
                step("The cluster is up: try `cargo xtask cluster run -- kubectl get pods --all-namespaces`");
            }
            Self::Run { command } => {
                let cluster = Cluster::running(&Workspace::locate()?)?;
                return Ok(exit_code(cluster.command(&command[0])?.args(&command[1..]).finish()?));
            }
            Self::Test { suite, arguments } => test::suite(&Workspace::locate()?, &suite, &arguments)?,
            Self::Down => Cluster::remove(&Workspace::locate()?)?,
            Self::Keep { state, owner } => keeper::keep(&state.into(), owner)?,
            Self::Init { state } => init::init(&state.into())?,
            Self::Boot { node } => worker::boot(Node(node))?,
            Self::Pause => init::pause()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
