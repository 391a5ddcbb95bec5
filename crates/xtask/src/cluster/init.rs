//! Process 1 of the cluster. It isolates the namespaces, starts the components and restarts any that
//! exits, so a test restarts one by killing the process named in `/run/sluice/<component>.pid`. When
//! this process ends, the kernel ends every other.

use std::collections::HashMap;
use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};

use super::{NODE_ADDRESS, State, control_plane, node};
use crate::process::Run;

const READY_LIMIT: Duration = Duration::from_secs(180);

/// The components that are running, each with its command line.
#[derive(Default)]
pub struct Components(HashMap<Pid, Vec<String>>);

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
    isolate()?;
    let mut components = Components::default();
    control_plane::start(&mut components, state)?;
    if state.node().exists() {
        node::start(&mut components, state)?;
    }
    components.await_success("kube-controller-manager", "kubectl get serviceaccount default")?;
    File::create(state.ready())?;
    components.supervise()
}

fn isolate() -> Result<()> {
    // `unshare` has made every mount private, so sharing them again reaches only containers.
    run("mount --make-rshared /")?;
    run("mount -t tmpfs -o mode=755 tmpfs /run")?;
    fs::create_dir("/run/sluice")?;
    run("ip link set lo up")?;
    run("ip link add pods type bridge")?;
    // A bridge without an address of its own takes a port's, and changes it as pods come and go.
    run("ip link set pods address 02:00:00:00:00:01 up")?;
    run(&format!("ip address add {NODE_ADDRESS}/16 dev pods"))?;
    run("ip route add default dev pods")?;
    Ok(fs::write("/proc/sys/net/ipv4/ip_forward", "1")?)
}

/// Runs a command line that has no quoting.
pub fn run(line: &str) -> Result<String> {
    let mut words = line.split_whitespace();
    Command::new(words.next().context("empty command")?).args(words).read()
}

impl Components {
    /// Starts a command line that has no quoting. Paths are relative to the state directory.
    pub fn start(&mut self, line: &str) -> Result<()> {
        self.spawn(line.split_whitespace().map(str::to_owned).collect())
    }

    fn spawn(&mut self, words: Vec<String>) -> Result<()> {
        let (name, arguments) = words.split_first().context("empty command")?;
        let log = File::options().create(true).append(true).open(format!("log/{name}.log"))?;
        let child = Command::new(name)
            .args(arguments)
            // Trades a little memory for much less time in Go's collector.
            .env("GOGC", "200")
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        fs::write(format!("/run/sluice/{name}.pid"), child.id().to_string())?;
        self.0.insert(Pid::from_child(&child), words);
        Ok(())
    }

    /// Waits until `check` succeeds. A failure shows the log of whichever component is to blame.
    pub fn await_success(&self, component: &str, check: &str) -> Result<()> {
        let deadline = Instant::now() + READY_LIMIT;
        while let Err(error) = run(check) {
            if let Some(words) = reap().find_map(|pid| self.0.get(&pid)) {
                bail!("{} exited:\n{}", words[0], log_tail(&words[0]));
            }
            ensure!(Instant::now() < deadline, "{component} is not ready: {error}\n{}", log_tail(component));
            thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    fn supervise(mut self) -> Result<()> {
        loop {
            for pid in reap() {
                if let Some(words) = self.0.remove(&pid) {
                    self.spawn(words)?;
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
