//! The root process that stays on the host. It creates the cluster's namespaces and, once they are gone
//! for whatever reason, removes what they cannot take along: cgroups and the state directory.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::State;
use super::node::Node;
use crate::process::interrupted;

/// Runs the cluster until it is told to stop, or until the process `owner` is gone.
pub fn keep(state: &State, owner: Option<u32>) -> Result<()> {
    let alive = File::open(state.keeper_lock())?;
    alive.lock()?;
    let outcome = run(state, owner);
    for node in Node::all(state.shape().map_or(0, |shape| shape.nodes)) {
        remove_cgroups(&state.node_directory(node));
    }
    fs::remove_dir_all(state.directory())?;
    outcome
}

fn run(state: &State, owner: Option<u32>) -> Result<()> {
    let mut namespaces = Command::new("unshare")
        .args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .arg(state.xtask())
        .args(["cluster", "init"])
        .arg(state.directory())
        .spawn()?;
    fs::write(state.pid(), namespaces.id().to_string())?;
    while namespaces.try_wait()?.is_none() {
        if interrupted() || owner.is_some_and(|pid| !Path::new(&format!("/proc/{pid}")).exists()) {
            let _ = fs::remove_file(state.marker());
        }
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// Removes the cgroups of a node's containers, in every hierarchy of cgroup v1 or the one of v2.
/// Returns whether all are gone, which they are not while a process is still dying in one.
pub fn remove_cgroups(node_directory: &Path) -> bool {
    let root = Path::new("/sys/fs/cgroup");
    let containers = children(&node_directory.join("containerd/io.containerd.runtime.v2.task/k8s.io"));
    let mut are_gone = true;
    for hierarchy in children(root).into_iter().chain([root.to_owned()]) {
        let parent = hierarchy.join("k8s.io");
        for id in containers.iter().filter_map(|container| container.file_name()) {
            are_gone &= fs::remove_dir(parent.join(id)).is_ok() || !parent.join(id).exists();
        }
        // The kernel refuses while another cluster has containers there.
        let _ = fs::remove_dir(parent);
    }
    are_gone
}

fn children(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
