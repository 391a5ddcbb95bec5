//! One replica of a service, as a process beside the benchmark.

use std::path::Path;

use rustix::process::Signal;
use sluice_tests::{Daemon, free_port, http, until};

use crate::gauge;

pub struct Process {
    /// Its `--pod-name`.
    pub name: String,
    daemon: Daemon,
    admin: String,
}

impl Process {
    /// Starts `program` with the runtime's flags after `arguments`, and waits until it is ready.
    pub fn start(name: &str, program: &Path, kubeconfig: &Path, arguments: &[String]) -> Self {
        let admin = format!("127.0.0.1:{}", free_port());
        let first = [format!("KUBECONFIG={}", kubeconfig.display()), program.display().to_string()];
        let last = [format!("--pod-name={name}"), format!("--admin-address={admin}")];
        let words: Vec<_> = first.iter().chain(arguments).chain(&last).map(String::as_str).collect();
        let mut process = Self { name: name.into(), daemon: Daemon::start("env", &words), admin };
        until(&format!("{name} is ready"), || {
            assert!(process.daemon.exit_code().is_none(), "{name} has exited");
            http::get(&process.admin, "/readyz").is_ok_and(|response| response.status == 200)
        });
        process
    }

    /// The value of a series, which is zero until it first appears.
    pub fn metric(&self, name: &str) -> f64 {
        let page = http::get(&self.admin, "/metrics").expect("the service answers").body;
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    /// Whether a reconciler has taken the lease, and listed everything for its term.
    pub fn is_reconciling(&self) -> bool {
        self.daemon.output().contains(r#""reconciling""#)
    }

    pub fn wait_reconciling(&self) {
        until(&format!("{} reconciles", self.name), || self.is_reconciling());
    }

    pub fn resident(&self) -> f64 {
        gauge::resident(self.daemon.pid())
    }

    pub fn processor(&self) -> f64 {
        gauge::processor(self.daemon.pid())
    }

    /// Ends it in good order, so that it gives up its lease. Dropping it kills it.
    pub fn stop(mut self) {
        self.daemon.signal(Signal::TERM);
        until(&format!("{} has stopped", self.name), || self.daemon.exit_code().is_some());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.daemon.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
