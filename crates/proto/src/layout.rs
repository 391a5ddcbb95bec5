//! What the webhook tells the seed container and the agent about their pod, as JSON in an environment
//! variable. `sluice-agent seed` copies each view from [`seed_dir`] to [`view_dir`] unless files are
//! there already; `sluice-agent run` keeps them current; `sluice-agent ready` is the exec probe.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The variable that holds the [`Layout`].
pub const ENV: &str = "SLUICE_LAYOUT";
/// The variable that holds the pod's address, from the downward API.
pub const POD_IP_ENV: &str = "SLUICE_POD_IP";
/// The directory below which all of Sluice's volumes are mounted.
pub const ROOT: &str = "/sluice";
/// Below the root, in both containers: a memory-backed `emptyDir` for the agent's own state.
pub const STATE_DIR: &str = "state";
/// Below the root, in the agent: a projected volume with [`TOKEN_FILE`] and, optionally, [`CA_FILE`].
pub const HUB_DIR: &str = "hub";
pub const TOKEN_FILE: &str = "token";
pub const CA_FILE: &str = "ca.crt";
/// The directory of a view's volume that holds its files. The volume's root will not do: it is sticky, and
/// with `fs.protected_symlinks` only a link's owner may follow it there.
pub const VIEW_SUB_PATH: &str = "files";
/// The directory beside it that runners mount in its place. It has the same files, or those that are being checked.
pub const STAGE_SUB_PATH: &str = "staged";
/// Below the root, in the seed container: where it leaves a copy of itself for runners, named [`BINARY`].
pub const BIN_DIR: &str = "bin";
pub const BINARY: &str = "sluice-agent";
/// Where a runner has that directory.
pub const RUNNER_BIN_DIR: &str = "/.sluice/bin";
/// Where a runner has the volume with its [`SOCKET`]. The agent has it at [`runner_dir`].
pub const RUNNER_DIR: &str = "/.sluice/run";
pub const SOCKET: &str = "socket";
/// The variable that holds a runner's [`Secrets`].
pub const SECRETS_ENV: &str = "SLUICE_SECRETS";
/// The path of the agent's HTTP readiness probe.
pub const READY_PATH: &str = "/ready";

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    /// `HOST:PORT`. The host is also the name in the hub's certificate.
    pub hub: String,
    /// The port on which to answer the readiness probe, if it is an HTTP probe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_port: Option<u16>,
    pub sets: Vec<Set>,
    /// The application's containers that have a runner, in the order of the runners' numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runners: Vec<String>,
}

/// Where a runner's container has values of Secrets, apart from the files that the agent writes.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Secrets {
    pub variables: Vec<String>,
    /// It takes a whole Secret as variables, so any may be one.
    pub any_variable: bool,
    /// Files and directories.
    pub paths: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Set {
    pub name: String,
    /// The starting revision.
    pub revision: String,
    pub views: Vec<Modes>,
}

/// How one view's directory is made: its files' permissions, and what it holds beside them.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(default)]
pub struct Modes {
    pub mode: u32,
    /// Exceptions, by path in the view.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, u32>,
    /// Directories in the view at which other volumes are mounted. One hides a file of the same name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub mount_points: BTreeSet<String>,
    /// Links by path in the view, to files that the kubelet keeps elsewhere in the application's container.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, String>,
}

impl Default for Modes {
    fn default() -> Self {
        Self { mode: 0o644, files: BTreeMap::new(), mount_points: BTreeSet::new(), links: BTreeMap::new() }
    }
}

impl Layout {
    /// The value of [`ENV`].
    pub fn to_env(&self) -> serde_json::Result<String> {
        to_env(self)
    }
}

/// JSON for a variable. The kubelet expands `$(NAME)` and `$$` there, so `$` is escaped.
pub fn to_env(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string(value)?.replace('$', "\\u0024"))
}

/// In the agent: the volume that it shares with one runner.
pub fn runner_dir(root: &Path, number: usize) -> PathBuf {
    root.join("run").join(number.to_string())
}

/// In both containers: the directory that runners mount read-only.
pub fn stage_dir(root: &Path, set: &str, view: usize) -> PathBuf {
    view_volume(root, set, view).join(STAGE_SUB_PATH)
}

/// In the seed container: where the kubelet projects a view of the starting revision.
pub fn seed_dir(root: &Path, set: &str, view: usize) -> PathBuf {
    root.join("seed").join(set).join(view.to_string())
}

/// In both containers: a view's memory-backed `emptyDir`.
pub fn view_volume(root: &Path, set: &str, view: usize) -> PathBuf {
    root.join("views").join(set).join(view.to_string())
}

/// In both containers: the directory that the application mounts read-only.
pub fn view_dir(root: &Path, set: &str, view: usize) -> PathBuf {
    view_volume(root, set, view).join(VIEW_SUB_PATH)
}
