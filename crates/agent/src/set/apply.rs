//! The steps from an assignment to its acceptance or refusal. A step that the record shows to be done is
//! passed over, so the effect runs only if files were swapped since it last succeeded.

use std::io;
use std::time::Duration;

use sluice_proto::layout::view_dir;
use sluice_proto::v1::Phase;
use sluice_proto::v1::assignment::Effect;
use tokio::time::sleep;

use super::Worker;
use crate::effect::verify::{self, Before, Proof};
use crate::effect::{Cause, Context, hook, signal};
use crate::files::{self, Tree};
use crate::log;

/// A revision whose files are in the store.
pub(super) struct Stored {
    pub revision: String,
    pub files: String,
}

impl Worker {
    pub(super) async fn apply(&self) {
        if !matches!(self.record().report.phase(), Phase::Accepted | Phase::Refused) {
            match self.reporting_if_slow(self.attempt()).await {
                Ok(proof) => self.update(|record| record.accept(proof)),
                Err(cause) => self.update(|record| record.refuse(cause)),
            }
        }
        let report = self.record().report;
        if report.phase() == Phase::Refused && report.assigned_revision != report.accepted_revision {
            self.place(&self.accepted()).await;
            if let Err(cause) = self.reporting_if_slow(self.take_effect(&self.accepted(), None)).await {
                let fields = [("set", report.set.as_str()), ("error", &cause.message)];
                log::warn("the effect failed on the restored files too", &fields);
            }
        }
        self.drain.release();
        self.publish();
    }

    /// Each report costs an API write, so prompt work is reported only by its outcome.
    async fn reporting_if_slow<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            () = sleep(self.config.patience.quiet) => self.publish(),
        }
        work.await
    }

    async fn attempt(&self) -> Result<Proof, Cause> {
        let (assigned, mut before) = (self.assigned().await?, Before::default());
        self.check(&assigned).await?;
        self.take_effect(&assigned, Some(&mut before)).await?;
        verify::run(self, before).await
    }

    pub(super) fn accepted(&self) -> Stored {
        let record = self.record();
        Stored { revision: record.report.accepted_revision, files: record.accepted_files }
    }

    /// Checks and stores the assigned files. Without them it waits: their arrival starts the work again.
    async fn assigned(&self) -> Result<Stored, Cause> {
        if self.record().assigned_files.is_empty() {
            let Some(payload) = self.state().payload.clone() else {
                self.state().waiting = Some(Cause::new("AwaitingFiles", "the hub has yet to send the files"));
                return std::future::pending().await;
            };
            if let Err(invalid) = Tree::all(&payload, &self.layout.views) {
                self.state().payload = None;
                return Err(Cause::new("InvalidFiles", invalid.to_string()));
            }
            let stored = self.persist(|| self.store.keep(&payload)).await;
            self.state().payload = None;
            self.update(|record| record.assigned_files = stored);
        }
        let record = self.record();
        Ok(Stored { revision: record.assignment.revision, files: record.assigned_files })
    }

    /// `before` is filled in for `verify`, if that is to follow.
    async fn take_effect(&self, target: &Stored, mut before: Option<&mut Before>) -> Result<(), Cause> {
        self.stage(target).await;
        let record = self.record();
        let is_delivered = record.report.delivered_revision == target.revision;
        if is_delivered && !record.effect_due {
            return Ok(());
        }
        let effect = self.known_effect().await;
        if !matches!(effect, Some(Effect::Restart(_))) {
            if let Some(before) = before.as_mut().filter(|_| !is_delivered) {
                before.swap(self).await;
            }
            self.place(target).await;
        }
        let reloads = matches!(effect, Some(Effect::PostHook(_) | Effect::Signal(_)));
        if let Some(before) = before.as_mut().filter(|_| reloads) {
            before.reload(self).await;
        }
        match effect {
            None => {}
            Some(Effect::PostHook(_)) => hook::run(self).await?,
            Some(Effect::Signal(_)) => {
                let families = signal::run(self).await?;
                if let Some(before) = &mut before {
                    before.signalled(self, families);
                }
            }
            Some(Effect::Restart(_)) => self.restart(target).await,
        }
        // An agent that is killed loses what it compares with, and has to reload again to prove anything.
        let is_due = reloads && before.is_some_and(|before| before.needs_a_reload());
        self.update(|record| (record.effect_due, record.restart_requested) = (is_due, false));
        Ok(())
    }

    /// Waits for as long as the hub asks for an effect that is newer than this agent.
    async fn known_effect(&self) -> Option<Effect> {
        loop {
            let assignment = self.assignment();
            if !assignment.has_unknown_effect() {
                return assignment.effect;
            }
            let name = assignment.effect_name;
            let message = format!("this agent is too old to run the effect {name}; replace the pod");
            self.wait(Cause::new("EffectUnknown", message));
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Swaps the files in, unless they are there.
    pub(super) async fn place(&self, target: &Stored) {
        if self.record().report.delivered_revision == target.revision {
            return;
        }
        // Saved first, so that an agent killed during the swap trusts neither the old files nor the new.
        self.update(|record| {
            record.report.delivered_revision.clear();
            record.effect_due = true;
            record.swapped_at = jiff::Timestamp::now().as_microsecond();
            record.withdraw_request();
        });
        self.persist(|| {
            let trees = self.trees(target)?;
            files::swap((0..).map(|view| view_dir(&self.config.root, &self.layout.name, view)).zip(trees))
        })
        .await;
        self.update(|record| record.report.delivered_revision.clone_from(&target.revision));
    }

    pub(super) fn trees(&self, target: &Stored) -> io::Result<Vec<Tree>> {
        Tree::all(&self.store.payload(&target.files)?, &self.layout.views).map_err(io::Error::other)
    }

    /// Repeats a write until it works. A full volume is no fault of the revision.
    pub(super) async fn persist<T>(&self, write: impl Fn() -> io::Result<T>) -> T {
        loop {
            match write() {
                Ok(value) => return value,
                Err(error) => {
                    self.wait(Cause::new("WriteFailed", format!("cannot write the files: {error}")))
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
    }
}
