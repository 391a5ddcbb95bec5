//! The agent's half of `ReStart`: drain, swap, ask, and wait until the leader has replaced the containers.
//! The files are swapped last, and go back if the restart does not come, so that a crash in between does not
//! start on a revision that nobody is watching over. A drain never outlasts the hub by long.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use sluice_proto::v1::assignment::Effect;
use sluice_proto::v1::{Phase, Restart};
use tokio::time::{Instant, sleep};

use super::Worker;
use super::apply::Stored;
use crate::effect::{Cause, Context, busy};
use crate::store::Record;

const TICK: Duration = Duration::from_millis(50);
const SLOW_TICK: Duration = Duration::from_secs(1);

/// Why a restart has to be prepared again.
enum Lapse {
    HubGone,
    Unanswered,
    Abandoned,
}

/// Whether the containers that a restart has left started after the swap.
enum Containers {
    Fresh,
    Stale,
}

impl Worker {
    pub(super) async fn restart(&self, target: &Stored) {
        loop {
            let Err(lapse) = self.try_restart(target).await else { return };
            self.update(|record| {
                record.withdraw_request();
                record.enter(Phase::Applying);
            });
            self.place(&self.accepted()).await;
            self.drain.release();
            match lapse {
                Lapse::HubGone => {
                    self.wait(Cause::new(
                        "DrainExpired",
                        "the hub was out of reach, so the pod served again",
                    ));
                }
                Lapse::Unanswered => {
                    let message =
                        "the restart did not come, so the pod serves again before it asks once more";
                    self.wait(Cause::new("RestartOverdue", message));
                    sleep(self.config.patience.rest).await;
                }
                Lapse::Abandoned => {
                    let message = "the set is deleted, no longer selects the pod or cannot restart it, so it serves again";
                    self.wait(Cause::new("RestartAbandoned", message));
                    while self.restart_settings().abandoned {
                        sleep(SLOW_TICK).await;
                    }
                }
            }
        }
    }

    async fn try_restart(&self, target: &Stored) -> Result<(), Lapse> {
        // A request for the same files carries over from an earlier assignment, or an earlier agent.
        let record = self.record();
        if !record.restart_requested || record.report.delivered_revision != target.revision {
            self.prepare().await?;
            self.place(target).await;
            let fresh_from = next_second_after(self.config.patience.start).await;
            self.update(|record| record.request_restart(fresh_from));
        }
        loop {
            self.update(|record| record.enter(Phase::Restarting));
            self.publish();
            match self.await_containers().await? {
                Containers::Fresh => return Ok(()),
                // Whatever replaces these starts after the swap, even if the node's clock says otherwise.
                Containers::Stale => self.update(|record| record.request_restart(0)),
            }
        }
    }

    /// Waits for the outcome of the open request.
    async fn await_containers(&self) -> Result<Containers, Lapse> {
        let Record { report, fresh_from, .. } = self.record();
        let (request, asked, mut stale_since) = (report.restart_request, Instant::now(), None);
        loop {
            let settings = self.restart_settings();
            if settings.completed_request == request {
                let Some(stale) = settings.instances.filter(|it| it.oldest_start < fresh_from) else {
                    return Ok(Containers::Fresh);
                };
                let waited = stale_since.get_or_insert_with(Instant::now).elapsed();
                if !stale.all_edited || waited >= self.config.patience.replacement {
                    return Ok(Containers::Stale);
                }
            }
            if settings.started_request != request {
                if settings.abandoned {
                    return Err(Lapse::Abandoned);
                }
                if !self.drain.is_held() {
                    return Err(Lapse::HubGone);
                }
                if asked.elapsed() >= self.config.patience.request {
                    return Err(Lapse::Unanswered);
                }
            }
            sleep(TICK).await;
        }
    }

    /// Takes the pod out of its Services, and waits for its requests and jobs to end.
    async fn prepare(&self) -> Result<(), Lapse> {
        if !self.drain.is_held() {
            self.hub.connected().await;
            self.persist(|| self.drain.hold()).await;
        }
        self.update(|record| record.enter(Phase::Draining));
        let seconds = |count: u32| Duration::from_secs(count.into());
        loop {
            let settings = self.restart_settings();
            if settings.abandoned {
                return Err(Lapse::Abandoned);
            }
            let age = self.drain.age(self.config.patience.probe);
            let drained = settings.drain_seconds == 0 || age >= Some(seconds(settings.drain_seconds));
            let held_enough = age >= Some(seconds(settings.max_hold_seconds));
            let busy = if drained && !held_enough { self.busy(&settings).await } else { None };
            if !self.drain.is_held() {
                return Err(Lapse::HubGone);
            }
            match busy {
                None if drained && self.hub.is_connected() => return Ok(()),
                None => {
                    self.publish();
                    sleep(TICK).await;
                }
                Some(cause) => {
                    self.wait(cause);
                    sleep(SLOW_TICK).await;
                }
            }
        }
    }

    async fn busy(&self, settings: &Restart) -> Option<Cause> {
        let probe = settings.busy_probe.as_ref()?;
        match busy::jobs(self.config.pod_ip, probe, self.assignment().confidential).await {
            Ok(0) => None,
            Ok(1) => Some(Cause::new("Busy", "1 job is still running")),
            Ok(jobs) => Some(Cause::new("Busy", format!("{jobs} jobs are still running"))),
            // A pod that needs no drain is broken already, and must not hold up its own repair.
            Err(_) if settings.drain_seconds == 0 => None,
            Err(message) => Some(Cause::new("BusyProbeFailed", message)),
        }
    }

    fn restart_settings(&self) -> Restart {
        match self.assignment().effect {
            Some(Effect::Restart(settings)) => settings,
            _ => Restart::default(),
        }
    }

    /// Ends the drain whenever the hub stays away, whichever step the work is at.
    pub(super) async fn expire_drains(&self) -> Infallible {
        loop {
            self.hub.gone(self.config.patience.hub).await;
            self.drain.release();
            self.hub.connected().await;
        }
    }
}

/// Waits for `margin` and then for a whole second to begin, and returns that second. A pod's status has no
/// finer times, so this is what sets the containers that follow apart from those before.
async fn next_second_after(margin: Duration) -> i64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let second = (now + margin).as_secs() + 1;
    sleep(Duration::from_secs(second) - now).await;
    second.cast_signed()
}

impl Record {
    fn request_restart(&mut self, fresh_from: i64) {
        self.fresh_from = fresh_from;
        self.report.restart_request = format!("{:016x}", fastrand::u64(..));
        self.restart_requested = true;
    }

    /// Takes back a request that is still open, so that the leader does not act on it later.
    pub(super) fn withdraw_request(&mut self) {
        if std::mem::take(&mut self.restart_requested) {
            self.report.restart_request.clear();
        }
    }
}
