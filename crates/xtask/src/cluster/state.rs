//! The cluster's state directory. The user owns it, and the keeper removes it when the cluster stops.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::node::Node;
use super::shape::Shape;
use crate::process::{retry, step};
use crate::workspace::Workspace;

#[derive(Clone)]
pub struct State(PathBuf);

impl From<PathBuf> for State {
    fn from(directory: PathBuf) -> Self {
        Self(directory)
    }
}

impl State {
    /// `target/cluster`. `SLUICE_CLUSTER_NAME` selects another, so that two clusters can run at once.
    pub fn of(workspace: &Workspace) -> Result<Self> {
        match std::env::var("SLUICE_CLUSTER_NAME").as_deref() {
            Err(_) | Ok("") => Ok(Self(workspace.target.join("cluster"))),
            Ok(name) if name.chars().all(|c| c.is_ascii_alphanumeric()) => {
                Ok(Self(workspace.target.join(format!("cluster-{name}"))))
            }
            Ok(name) => bail!("SLUICE_CLUSTER_NAME is {name:?}: use letters and digits only"),
        }
    }

    pub fn create(&self, shape: Shape) -> Result<()> {
        fs::create_dir_all(self.0.join("log"))?;
        for file in [self.marker(), self.keeper_lock(), self.0.join("gate.lock"), self.0.join("use.lock")] {
            File::create(file)?;
        }
        Ok(fs::write(self.0.join("shape.json"), serde_json::to_vec(&shape)?)?)
    }

    pub fn shape(&self) -> Result<Shape> {
        let text = fs::read(self.0.join("shape.json"))
            .context("the running cluster is of another commit: remove it with `cargo xtask cluster down`")?;
        Ok(serde_json::from_slice(&text)?)
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    /// A file that outlives the cluster.
    pub fn beside(&self, extension: &str) -> PathBuf {
        self.0.with_extension(extension)
    }

    /// The cluster stops when this file is removed.
    pub fn marker(&self) -> PathBuf {
        self.0.join("running")
    }

    pub fn ready(&self) -> PathBuf {
        self.0.join("ready")
    }

    /// What a real node would have on its disk.
    pub fn node_directory(&self, node: Node) -> PathBuf {
        if node == Node::FIRST { self.0.clone() } else { self.0.join(node.to_string()) }
    }

    /// The programs of a chosen version of Kubernetes, which come before the tools.
    pub fn kubernetes(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Holds the id of the process whose namespaces are the cluster's.
    pub fn pid(&self) -> PathBuf {
        self.0.join("pid")
    }

    pub fn xtask(&self) -> PathBuf {
        self.0.join("xtask")
    }

    pub fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.0.join("super-admin.conf")
    }

    pub fn keeper_lock(&self) -> PathBuf {
        self.0.join("keeper.lock")
    }

    /// Whether a keeper is alive. Unlike a process id, its lock cannot go stale.
    pub fn is_kept(&self) -> bool {
        File::open(self.keeper_lock())
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Waits for running tests, and keeps new ones out until the files are dropped. The tests' harness
    /// has the other half: everyone passes the gate first, so that a stream of tests cannot starve this.
    pub fn exclusive(&self) -> Result<[File; 2]> {
        let locks = [File::open(self.0.join("gate.lock"))?, File::open(self.0.join("use.lock"))?];
        for lock in &locks {
            if lock.try_lock().is_err() {
                step("Waiting for running tests");
                // The kernel queues blocked callers, while polling could miss every opening.
                let queued = lock.try_clone()?;
                let waiter = std::thread::spawn(move || queued.lock());
                retry("running tests", Duration::from_secs(3600), || {
                    if waiter.is_finished() { Ok(lock.try_lock()?) } else { bail!("they still run") }
                })?;
            }
        }
        Ok(locks)
    }
}
