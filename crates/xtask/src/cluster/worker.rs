//! Process 1 of a node other than the first, in network, mount and PID namespaces of its own. Killing the
//! process named in `/run/sluice/<node>.pid` is a power cut: everything on the node dies, and only its disk
//! remains. It boots again once no file `off` is in its directory.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Result, ensure};

use super::init::{Components, own_mounts, run};
use super::node::{self, Node};
use super::{State, keeper, network};

/// Starts the node from the cluster's first process.
pub fn start(components: &mut Components, state: &State, node: Node) -> Result<()> {
    let directory = state.node_directory(node);
    fs::create_dir_all(directory.join("log"))?;
    for shared in ["pki", "super-admin.conf"] {
        symlink(state.directory().join(shared), directory.join(shared))?;
    }
    let line = format!(
        "unshare --net --mount --pid --fork --kill-child --mount-proc ./xtask cluster boot {}",
        node.0
    );
    components.start_as(&node.to_string(), &line)
}

pub fn boot(node: Node) -> Result<()> {
    ensure!(std::process::id() == 1, "this runs only as the first process of a node's namespaces");
    let state = State::from(env::current_dir()?);
    env::set_current_dir(state.node_directory(node))?;
    while Path::new("off").exists() || !keeper::remove_cgroups(Path::new(".")) {
        thread::sleep(Duration::from_millis(100));
    }
    // On a real machine the runtime's state is in memory.
    if Path::new("containerd").exists() {
        fs::remove_dir_all("containerd")?;
    }
    network::connect_worker(node)?;
    // These are copies of the first node's mounts, and would keep its pods' volumes and networks alive.
    run("umount --lazy /var/lib /var/log /run")?;
    own_mounts()?;
    let mut components = Components::default();
    node::start(&mut components, &state, node)?;
    components.supervise()
}
