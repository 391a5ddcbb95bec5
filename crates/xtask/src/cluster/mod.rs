//! The embedded cluster: real Kubernetes, in network, mount and PID namespaces of its own.
//! It runs for as long as a marker file exists in its state directory. This module is the view from
//! outside; `keeper`, `init` and `worker` are the processes that hold it up.

mod control_plane;
pub mod init;
pub mod keeper;
mod network;
pub mod node;
mod shape;
mod state;
pub mod worker;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, slice, thread};

use anyhow::{Context, Result, bail, ensure};

use self::node::Node;
use self::shape::Shape;
pub use self::shape::{Version, Wanted};
pub use self::state::State;
use crate::image::{Archive, Image, catalog};
use crate::process::{Run, as_root, interrupted, retry, step};
use crate::tools::{self, Tools};
use crate::workspace::Workspace;

pub const NODE_ADDRESS: &str = "10.88.0.1";
const START_LIMIT: Duration = Duration::from_secs(300);
const STOP_LIMIT: Duration = Duration::from_secs(120);

pub struct Cluster {
    pub state: State,
    root: PathBuf,
    images: PathBuf,
    path: OsString,
    /// Whether dropping this value removes the cluster.
    temporary: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// Until `cluster down`, once it has settled.
    UntilDown,
    /// Until the `Cluster` is dropped or this process dies, if this process had to start it.
    ThisTask,
}

impl Cluster {
    fn new(workspace: &Workspace, state: State) -> Result<Self> {
        let ours = [state.kubernetes(), Tools::of(workspace).bin(), workspace.binaries("dev")];
        Ok(Self {
            state,
            root: workspace.root.clone(),
            images: workspace.target.join("images"),
            path: env::join_paths(ours.into_iter().chain(tools::search_path()))?,
            temporary: false,
        })
    }

    pub fn running(workspace: &Workspace) -> Result<Self> {
        let cluster = Self::new(workspace, State::of(workspace)?)?;
        ensure!(cluster.state.is_kept(), "no cluster is running: start one with `cargo xtask cluster up`");
        Ok(cluster)
    }

    /// The running cluster, or else a new one.
    pub fn up(workspace: &Workspace, wanted: Wanted, lifetime: Lifetime) -> Result<Self> {
        Self::new(workspace, State::of(workspace)?)?.ensure_up(workspace, wanted, lifetime)
    }

    /// An empty cluster for this task alone, beside any that is running.
    pub fn bare(workspace: &Workspace, wanted: Wanted) -> Result<Self> {
        let state = workspace.target.join("cluster.bare").join(std::process::id().to_string());
        fs::create_dir_all(state.with_file_name(""))?;
        Self::new(workspace, state.into())?.ensure_up(workspace, wanted, Lifetime::ThisTask)
    }

    fn ensure_up(self, workspace: &Workspace, wanted: Wanted, lifetime: Lifetime) -> Result<Self> {
        let tools = Tools::provide(workspace, tools::catalog::CLUSTER)?;
        let mut cluster = self;
        let starting = File::create(cluster.state.beside("lock"))?;
        starting.lock()?;
        if cluster.state.is_kept() {
            wanted.check(cluster.state.shape()?)?;
            return Ok(cluster);
        }
        let shape = wanted.of_new_cluster();
        if let Some(version) = shape.kubernetes {
            Tools::provide(workspace, slice::from_ref(version.tool()))?;
        }
        step("Starting Kubernetes");
        cluster.down()?;
        cluster.temporary = true;
        cluster.start(&tools, shape, lifetime)?;
        if cluster.has_node() {
            let pause = catalog::pause(&cluster.state.xtask());
            for image in
                [pause, catalog::busybox(&tools)?, catalog::nginx(&tools)?, catalog::prometheus(&tools)?]
            {
                cluster.load(&image)?;
            }
        }
        Ok(cluster)
    }

    /// Lets a new cluster outlive this value, unless the user has interrupted its setup.
    pub fn settle(&mut self) {
        self.temporary &= interrupted();
    }

    fn start(&self, tools: &Tools, shape: Shape, lifetime: Lifetime) -> Result<()> {
        self.state.create(shape)?;
        // A copy, because cargo may replace this program while the cluster runs.
        fs::copy("/proc/self/exe", self.state.xtask())?;
        symlink(tools.bin(), self.state.tools())?;
        if let Some(tool) = shape.kubernetes.map(Version::tool) {
            fs::create_dir(self.state.kubernetes())?;
            for (program, name) in tool.programs.iter().zip(tool.names()) {
                symlink(tools.bin().join(name), self.state.kubernetes().join(program))?;
            }
        }
        let log = self.state.beside("log");
        fs::write(&log, "")?;
        let mut keeper = as_root("env");
        // sudo hangs up its terminal on exit, which may be before the keeper has left it.
        keeper.arg("--ignore-signal=HUP");
        keeper.args(self.environment()).args([
            "setsid",
            "--fork",
            "sh",
            "-c",
            r#"exec "$@" >>"$0" 2>&1 </dev/null"#,
        ]);
        keeper.arg(&log).arg(self.state.xtask()).args(["cluster", "keep"]).arg(self.state.directory());
        if lifetime == Lifetime::ThisTask {
            keeper.arg(format!("--owner={}", std::process::id()));
        }
        keeper.run()?;
        retry("the cluster", START_LIMIT, || match fs::read_to_string(&log)? {
            failure if !self.state.directory().exists() => {
                Ok(Err(anyhow::anyhow!("the cluster failed:\n{failure}")))
            }
            _ if self.state.ready().exists() => Ok(Ok(())),
            output => bail!("it is not ready\n{output}"),
        })?
    }

    pub fn remove(workspace: &Workspace) -> Result<()> {
        Self::new(workspace, State::of(workspace)?)?.down()
    }

    /// Goes on after Ctrl-C, since that is when it matters most.
    fn down(&self) -> Result<()> {
        let _ = fs::remove_file(self.state.marker());
        let deadline = Instant::now() + STOP_LIMIT;
        while self.state.is_kept() {
            ensure!(
                Instant::now() < deadline,
                "the cluster did not stop: see {}",
                self.state.beside("log").display()
            );
            thread::sleep(Duration::from_millis(50));
        }
        // Left by a keeper that never started, or that was killed, as by a reboot.
        if self.state.directory().exists() && fs::remove_dir_all(self.state.directory()).is_err() {
            as_root("rm").args(["-rf", "--one-file-system"]).arg(self.state.directory()).run()?;
        }
        Ok(())
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary
    }

    pub fn has_node(&self) -> bool {
        self.state.shape().is_ok_and(|shape| shape.nodes > 0)
    }

    /// A command that runs inside the cluster, as root, in the current directory.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        self.command_in(&env::current_dir()?, program)
    }

    pub fn command_in(&self, directory: &Path, program: impl AsRef<OsStr>) -> Result<Command> {
        let pid = fs::read_to_string(self.state.pid()).context("the cluster has stopped")?;
        let mut command = as_root("nsenter");
        for (flag, namespace) in [("net", "net"), ("mount", "mnt"), ("pid", "pid_for_children")] {
            command.arg(format!("--{flag}=/proc/{pid}/ns/{namespace}"));
        }
        command.args(["env", "--chdir"]).arg(directory).args(self.environment()).arg(program);
        Ok(command)
    }

    /// Arguments for `env`, since sudo passes no variables on. No proxy is reachable from inside.
    fn environment(&self) -> Vec<OsString> {
        let proxies = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
        let mut arguments = Vec::from(proxies.map(|name| OsString::from(format!("--unset={name}"))));
        let mut set = |name: &str, value: &dyn AsRef<OsStr>| {
            arguments.push([name.as_ref(), value.as_ref()].join(OsStr::new("=")));
        };
        for name in ["NO_COLOR", "RUST_BACKTRACE", "RUST_LOG", "RUST_TEST_THREADS", "SLUICE_KEEP"] {
            if let Some(value) = env::var_os(name) {
                set(name, &value);
            }
        }
        for name in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            set(name, &self.state.directory().join("cache"));
        }
        set("KUBECONFIG", &self.state.kubeconfig());
        set("CONTAINERD_NAMESPACE", &"k8s.io");
        set("SLUICE_CLUSTER", &self.state.directory());
        set("SLUICE_ROOT", &self.root);
        set("PATH", &self.path);
        arguments
    }

    /// Makes an image available to pods.
    pub fn load(&self, image: &Image) -> Result<Archive> {
        let building = File::create(self.images.with_extension("lock"))?;
        building.lock()?;
        let archive = image.cached(&self.images)?;
        Node::all(self.state.shape()?.nodes).try_for_each(|node| self.import(node, &archive))?;
        Ok(archive)
    }

    fn import(&self, node: Node, archive: &Archive) -> Result<()> {
        let images = || -> Result<Command> {
            let mut ctr = self.command("ctr")?;
            ctr.arg(format!("--address=/run/sluice/{node}/containerd/containerd.sock")).arg("images");
            Ok(ctr)
        };
        let reference = archive.reference();
        let digest = || -> Result<Option<String>> {
            let table = images()?.args(["list", &format!("name=={reference}")]).read()?;
            Ok(table.split_whitespace().find(|word| word.starts_with("sha256:")).map(str::to_owned))
        };
        if digest()?.is_none() {
            images()?.arg("import").arg(&archive.path).read()?;
            // A pulled image is also known by its digest, which a restart in place relies on.
            let by_digest =
                format!("localhost/{}@{}", archive.repository, digest()?.context("the import is gone")?);
            images()?.args(["tag", "--force", &reference, &by_digest]).read()?;
        }
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.temporary {
            step("Removing the cluster");
            if let Err(error) = self.down() {
                eprintln!("error: {error:#}");
            }
        }
    }
}
