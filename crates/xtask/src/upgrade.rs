//! The upgrade test. This installs the last release in a cluster of its own and loads the checkout's images;
//! the suite `upgrade` then makes sets and runs Helm, as a user would.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cluster::{Cluster, Wanted};
use crate::commit::{self, RELEASED};
use crate::process::step;
use crate::workspace::{AGENT, Build, SERVICES, Workspace, files_below};
use crate::{generate, install, test};

pub const SUITE: &str = "upgrade";

#[derive(clap::Args)]
pub struct Options {
    /// Copy what the release had stored before the upgrade into this directory, a file for each set
    #[arg(long, value_name = "DIRECTORY")]
    save_stored: Option<PathBuf>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    workspace.build_all()?;
    generate::refresh_crds(workspace)?;
    let programs = workspace.build_tests(&["--test", SUITE])?;
    let cluster = on_last_release(workspace, Wanted::nodes(1))?;
    // Made here, so that it belongs to the user and not to root.
    let stored = cluster.state.directory().join("stored");
    fs::create_dir(&stored)?;
    test::run_inside(&cluster, &programs, &["--nocapture".into()])?;

    if let Some(directory) = &options.save_stored {
        step(format_args!("Writing what {RELEASED} stored to {}", directory.display()));
        fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
        for file in files_below(&stored)? {
            fs::copy(&file, directory.join(file.strip_prefix(&stored)?))?;
        }
    }
    Ok(())
}

/// A cluster of its own that runs the last release, and has what an upgrade to the checkout's last build needs.
pub fn on_last_release(workspace: &Workspace, wanted: Wanted) -> Result<Cluster> {
    let released = commit::unpack(workspace, RELEASED)?;
    step(format_args!("Building {RELEASED}"));
    released.build(&[&SERVICES[..], &[AGENT]].concat())?;
    let cluster = Cluster::bare(workspace, wanted)?;
    install::install(&released, &cluster)?;
    install::prepare(workspace, &cluster, Build::Debug)?;
    Ok(cluster)
}
