//! Another commit of this repository, as a workspace below `target/commits`. Its intermediate files go where
//! the checkout's do, so the two share every dependency that they build alike. Its binaries stay apart.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::workspace::Workspace;

/// The last release.
pub const RELEASED: &str = "ddc787a";

/// Unpacks the commit that `name` means to git, unless that was done before.
pub fn unpack(checkout: &Workspace, name: &str) -> Result<Workspace> {
    let id = resolve(checkout, name)?;
    let commits = checkout.target.join("commits");
    let commit = checkout.of_commit(&commits.join(&id[..12]))?;
    if !commit.root.exists() {
        fs::create_dir_all(&commit.target)?;
        // Renamed when it is whole, so that an interrupted run leaves no half of a tree.
        let staging = tempfile::tempdir_in(&commits)?;
        let (archive, tree) = (staging.path().join("source.tar"), staging.path().join("source"));
        git(checkout).args(["archive", "--output"]).arg(&archive).arg(&id).read()?;
        tar::Archive::new(fs::File::open(archive)?).unpack(&tree)?;
        commit.write_rustc_wrapper()?;
        fs::rename(tree, &commit.root)?;
    }
    Ok(commit)
}

fn resolve(checkout: &Workspace, name: &str) -> Result<String> {
    let shallow = git(checkout)
        .args(["rev-parse", "--is-shallow-repository"])
        .read()
        .with_context(|| format!("{name} is built from git, so this needs a clone of the repository"))?;
    let revision = format!("{name}^{{commit}}");
    let found = git(checkout).args(["rev-parse", "--verify", "--end-of-options", &revision]).read();
    ensure!(
        found.is_ok() || shallow.trim() != "true",
        "this clone is shallow and lacks the commit {name}: run `git fetch --unshallow`"
    );
    Ok(found.with_context(|| format!("this repository has no commit {name}"))?.trim().to_owned())
}

fn git(checkout: &Workspace) -> Command {
    let mut command = Command::new("git");
    command.current_dir(&checkout.root);
    command
}
