//! The program in each pod. [`seed`] puts the starting revision in place with no network, and [`run`] then
//! takes assignments from the hub, swaps the files, runs the effect and reports. All that an agent knows is
//! in its [`Config`] and below its root directory, so one process can run many. The same program is the
//! runner, which starts commands in the application's image.

pub mod command;
mod config;
mod effect;
mod files;
mod hub;
pub mod log;
mod process;
mod readiness;
mod runner;
mod secrets;
mod seed;
mod set;
mod store;
#[cfg(test)]
mod testing;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

pub use config::{Config, Patience};
pub use seed::seed;
use tokio::task::JoinSet;

/// Why the agent cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not set: this program runs in the containers that Sluice's webhook adds to a pod")]
    Unset(&'static str),
    #[error("{variable} is malformed: {cause}")]
    Malformed { variable: &'static str, cause: String },
    #[error("cannot copy the starting revision of the set {set}: {cause}")]
    Seed { set: String, cause: io::Error },
    #[error("cannot read the state of the set {set}, which `sluice-agent seed` writes: {cause}")]
    State { set: String, cause: io::Error },
    #[error("cannot copy this program for the containers that run commands: {0}")]
    HandOver(io::Error),
    #[error("cannot start: {0}")]
    Start(io::Error),
}

/// Keeps a seeded pod's files current until the future is dropped. Only a state directory that cannot be
/// read at the start ends it: trouble with the hub, the token or the CA never does.
pub async fn run(config: Config) -> Result<Infallible, Error> {
    let config = Arc::new(config);
    let mut link = hub::Link::new(config.clone());
    let mut tasks = JoinSet::new();
    for layout in &config.layout.sets {
        let (port, assignments) = link.port(&layout.name);
        let worker = set::Worker::open(config.clone(), layout.clone(), port)
            .map_err(|cause| Error::State { set: layout.name.clone(), cause })?;
        tasks.spawn(worker.run(assignments));
    }
    if let Some(port) = config.layout.ready_port {
        tasks.spawn(readiness::serve(config.clone(), port));
    }
    tasks.spawn(link.run());
    match tasks.join_next().await {
        Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        _ => std::future::pending().await,
    }
}
