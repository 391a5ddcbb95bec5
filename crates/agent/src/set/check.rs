//! `check`: the program's own tools judge a revision that only the runners can see yet.

use std::io;
use std::time::Duration;

use sluice_proto::layout::stage_dir;
use sluice_proto::v1::Command;
use tokio::time::{Instant, sleep};

use super::Worker;
use super::apply::Stored;
use crate::effect::command::RUNNER_ABSENT;
use crate::effect::{Cause, Context, Miss, command};
use crate::files;

/// The longest pause between the attempts of a check that cannot judge.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const UNUSABLE: &str = "CheckUnusable";

impl Worker {
    pub(super) async fn check(&self, target: &Stored) -> Result<(), Cause> {
        let report = self.record().report;
        if [report.accepted_revision, report.delivered_revision].contains(&target.revision) {
            return Ok(());
        }
        let (retry, mut pause) = (self.config.patience.retry, self.config.patience.retry);
        let began = Instant::now();
        loop {
            let assignment = self.assignment();
            let application = assignment.application.clone().unwrap_or_default();
            // P4. Where no check can judge, a pod takes what may be its repair.
            let may_be_repair = application.unready || assignment.is_proven;
            let is_stuck = application.initializing && began.elapsed() >= self.config.patience.init;
            if assignment.checks.is_empty() || is_stuck {
                return Ok(());
            }
            let cause = match application.check_obstacle.as_str() {
                obstacle if !obstacle.is_empty() && !may_be_repair => Cause::new("RunnerOutdated", obstacle),
                _ => match self.judge(target, &assignment.checks).await {
                    Ok(()) => return Ok(()),
                    Err(Miss::Wrong(how)) => return Err(Cause::new("CheckFailed", how)),
                    Err(Miss::Wait(cause)) if may_be_repair && cause.reason != RUNNER_ABSENT => {
                        return Ok(());
                    }
                    Err(Miss::Wait(cause)) => cause,
                },
            };
            pause = if cause.reason == UNUSABLE { (pause * 2).min(LONGEST_PAUSE) } else { retry };
            self.wait(cause);
            let since = Instant::now();
            while since.elapsed() < pause && self.assignment() == assignment {
                sleep(retry).await;
            }
        }
    }

    /// The revision is blamed only if the accepted one passes between two failures. Otherwise the fault may be the
    /// command's, or that of something that it asks, such as a name server.
    async fn judge(&self, target: &Stored, checks: &[Command]) -> Result<(), Miss> {
        let Err(miss) = self.run_checks(target, checks).await else { return Ok(()) };
        let Miss::Wrong(how) = miss else { return Err(miss) };
        self.run_checks(&self.accepted(), checks).await.map_err(|miss| match miss {
            Miss::Wrong(_) => Miss::Wait(Cause::new(
                UNUSABLE,
                format!(
                    "mend the check or use the effect Replace, as it fails on the files in use too: {how}"
                ),
            )),
            waiting @ Miss::Wait(_) => waiting,
        })?;
        self.run_checks(target, checks).await
    }

    async fn run_checks(&self, target: &Stored, checks: &[Command]) -> Result<(), Miss> {
        self.stage(target).await;
        for check in checks {
            command::run(self, check).await?;
        }
        Ok(())
    }

    /// Shows a revision to the runners, if the pod has any.
    pub(super) async fn stage(&self, target: &Stored) {
        if self.config.layout.runners.is_empty() || self.state().staged.as_ref() == Some(&target.files) {
            return;
        }
        self.state().staged = None;
        self.persist(|| -> io::Result<()> {
            let dirs = (0..).map(|view| stage_dir(&self.config.root, &self.layout.name, view));
            dirs.zip(self.trees(target)?).try_for_each(|(dir, tree)| files::stage(&dir, &tree))
        })
        .await;
        self.state().staged = Some(target.files.clone());
    }
}
