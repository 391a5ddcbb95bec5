//! A replica of a service beside the benchmark, and what can be read of it.

use rustix::process::Signal;
use sluice_tests::{Launch, Replica, until};

use crate::gauge;

pub struct Process {
    /// Its `--pod-name`.
    pub name: String,
    replica: Replica,
}

impl Process {
    /// Starts it, and waits until it is ready.
    pub fn start(name: &str, launch: Launch, flags: &[String]) -> Self {
        let replica = launch.start(&[flags, &[format!("--pod-name={name}")]].concat());
        replica.wait_ready();
        Self { name: name.into(), replica }
    }

    /// The value of a series, which is zero until it first appears.
    pub fn metric(&self, series: &str) -> f64 {
        self.replica.metric(&format!("{series} "))
    }

    /// Whether a reconciler has taken the lease, and listed everything for its term.
    pub fn is_reconciling(&self) -> bool {
        self.replica.daemon.output().contains(r#""reconciling""#)
    }

    pub fn wait_reconciling(&self) {
        until(&format!("{} reconciles", self.name), || self.is_reconciling());
    }

    pub fn resident(&self) -> f64 {
        gauge::resident(self.replica.daemon.pid())
    }

    pub fn processor(&self) -> f64 {
        gauge::processor(self.replica.daemon.pid())
    }

    /// Ends it in good order, so that it gives up its lease. Dropping it kills it.
    pub fn stop(mut self) {
        self.replica.daemon.signal(Signal::TERM);
        until(&format!("{} has stopped", self.name), || self.replica.daemon.exit_code().is_some());
    }
}
