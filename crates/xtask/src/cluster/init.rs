//! Process 1 of the cluster. It isolates the namespaces, starts the components and restarts any that
//! exits, so a test restarts one by killing the process named in `/run/sluice/<component>.pid`. When
//! this process ends, the kernel ends every other.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use super::node::{self, Node};
use super::{State, control_plane, network, worker};
use crate::process::Run;

const READY_LIMIT: Duration = Duration::from_secs(180);

/// The components that are running.
#[derive(Default)]
pub struct Components(HashMap<Pid, Component>);

struct Component {
    name: String,
    line: String,
}

pub fn init(state: &State) -> Result<()> {
    ensure!(std::process::id() == 1, "this runs only as the first process of the cluster's namespaces");
    let marker = state.marker();
    thread::spawn(move || {
        while marker.exists() {
            thread::sleep(Duration::from_millis(200));
        }
        std::process::exit(0);
    });
    std::env::set_current_dir(state.directory())?;
    own_mounts()?;
    network::connect_first()?;
    let mut components = Components::default();
    control_plane::start(&mut components, state)?;
    let nodes = || state.shape().map(|shape| Node::all(shape.nodes));
    for node in nodes()? {
        // A short path, as a socket needs, and one that tests know.
        symlink(state.node_directory(node), format!("/run/sluice/{node}"))?;
        if node == Node::FIRST {
            node::start(&mut components, state, node)?;
            node::start_dns(&mut components)?;
        } else {
            worker::start(&mut components, state, node)?;
        }
    }
    for node in nodes()? {
        let is_ready = format!("kubectl wait --for=condition=Ready node/{node} --timeout=5s");
        let component = if node == Node::FIRST { "kubelet".into() } else { node.to_string() };
        components.await_success(&component, &is_ready)?;
    }
    components.await_success("kube-controller-manager", "kubectl get serviceaccount default")?;
    File::create(state.ready())?;
    components.supervise()
}

pub fn own_mounts() -> Result<()> {
    // `unshare` has made every mount private, so sharing them again reaches only containers.
    run("mount --make-rshared /")?;
    run("mount -t tmpfs -o mode=755 tmpfs /run")?;
    Ok(fs::create_dir("/run/sluice")?)
}

/// Runs a command line that has no quoting.
pub fn run(line: &str) -> Result<String> {
    command(line)?.read()
}

fn command(line: &str) -> Result<Command> {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().context("empty command")?);
    command.args(words);
    Ok(command)
}

impl Components {
    /// Starts a command line that has no quoting. Paths are relative to the node's directory.
    pub fn start(&mut self, line: &str) -> Result<()> {
        self.start_as(line.split_whitespace().next().unwrap_or_default(), line)
    }

    pub fn start_as(&mut self, name: &str, line: &str) -> Result<()> {
        let log = File::options().create(true).append(true).open(format!("log/{name}.log"))?;
        let child = command(line)?
            // Trades a little memory for much less time in Go's collector.
            .env("GOGC", "200")
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        fs::write(format!("/run/sluice/{name}.pid"), child.id().to_string())?;
        self.0.insert(Pid::from_child(&child), Component { name: name.into(), line: line.into() });
        Ok(())
    }

    /// Waits until `check` succeeds. A failure shows the log of whichever component is to blame.
    pub fn await_success(&self, component: &str, check: &str) -> Result<()> {
        let deadline = Instant::now() + READY_LIMIT;
        while let Err(error) = run(check) {
            if let Some(Component { name, .. }) = reap().find_map(|pid| self.0.get(&pid)) {
                bail!("{name} exited:\n{}", log_tail(name));
            }
            ensure!(Instant::now() < deadline, "{component} is not ready: {error}\n{}", log_tail(component));
            thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    pub fn supervise(mut self) -> Result<()> {
        loop {
            for pid in reap() {
                if let Some(Component { name, line }) = self.0.remove(&pid) {
                    self.start_as(&name, &line)?;
                }
            }
            thread::sleep(Duration::from_millis(250));
        }
    }
}

/// The children that have exited, adopted ones included.
fn reap() -> impl Iterator<Item = Pid> {
    std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten().map(|(pid, _)| pid))
}

fn log_tail(component: &str) -> String {
    let log = fs::read_to_string(format!("log/{component}.log")).unwrap_or_default();
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

/// Process 1 of a pod: it holds the pod's namespaces and reaps its orphans.
pub fn pause() -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGCHLD, SIGINT, SIGTERM])?;
    for _ in signals.forever().take_while(|signal| *signal == SIGCHLD) {
        reap().for_each(drop);
    }
    Ok(())
}
