//! Shutdown has two stages. At the signal the replica turns unready and gives up its lease, but keeps
//! serving while Services stop routing to it. Then it drains: servers stop accepting, and tracked tasks
//! have until a deadline to finish. A second signal ends the process at once.

use std::{io, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TrackedFuture},
};

#[derive(Clone, Debug, Default)]
pub struct Shutdown {
    signalled: CancellationToken,
    draining: CancellationToken,
    tasks: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
#[error("aborted by a second signal")]
pub(crate) struct Aborted;

impl Shutdown {
    pub fn is_signalled(&self) -> bool {
        self.signalled.is_cancelled()
    }

    /// Completes at the first signal.
    pub fn signalled(&self) -> impl Future<Output = ()> + Send + use<> {
        self.signalled.clone().cancelled_owned()
    }

    /// Completes when the drain begins. Responses that would stream for ever must end then.
    pub fn draining(&self) -> impl Future<Output = ()> + Send + use<> {
        self.draining.clone().cancelled_owned()
    }

    /// Makes the drain wait for `task`.
    pub fn track<F: Future>(&self, task: F) -> TrackedFuture<F> {
        self.tasks.track_future(task)
    }

    pub(crate) async fn conduct(
        &self,
        mut signals: Signals,
        delay: Duration,
        deadline: Duration,
    ) -> Result<(), Aborted> {
        signals.next().await;
        tokio::select! {
            () = self.stop(delay, deadline) => Ok(()),
            () = signals.next() => Err(Aborted),
        }
    }

    pub(crate) async fn stop(&self, delay: Duration, deadline: Duration) {
        tracing::info!("shutting down");
        self.signalled.cancel();
        sleep(delay).await;
        self.draining.cancel();
        self.tasks.close();
        if timeout(deadline, self.tasks.wait()).await.is_err() {
            tracing::warn!(unfinished = self.tasks.len(), "the drain ran out of time");
        }
    }
}

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
