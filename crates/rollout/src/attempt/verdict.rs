//! What the pods and the analyses say of the update revision.

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::status::Failure;

use super::Attempt;
use crate::member::Member;
use crate::release::Tie;
use crate::stage::Observed;
use crate::watch::{self, Finding, Watcher};
use crate::{Clock, analysis, steps};

impl<'a> Attempt<'a> {
    /// Takes in what the pods and analyses of this attempt say of the update revision.
    pub(super) fn judge(
        &mut self,
        members: &'a [Member<'a>],
        stand_ins: &[Observed<'a>],
        clock: &'a Clock,
    ) -> Option<Failure> {
        let (history, strategy) = (self.input.history, &self.input.set.spec.update_strategy);
        let started_at = self.rollout.started_at;
        // A pod's creation time has whole seconds only.
        let in_attempt = |member: &Member| match member.number {
            0 => member.assigned_at().as_second() >= started_at.as_second(),
            _ => member.assigned_at() >= started_at,
        };
        let is_canary = |it: &&Member| {
            self.is_update(it.revision)
                && in_attempt(it)
                && !it.has_untried_values
                && !matches!(it.tie, Tie::Released(_))
        };
        let is_current = |id| {
            history.line(id) == history.line(self.current)
                && history.get(id).is_some_and(|it| !it.fate.untried)
        };
        let bake = self
            .step
            .as_ref()
            .and_then(|it| Some((it.reached_at?, steps::definition(strategy, it)?.bake_seconds)));
        let watcher = Watcher {
            strategy,
            canaries: members.iter().filter(is_canary).collect(),
            others: watch::others(members, stand_ins.iter().copied(), is_current),
            started_at,
            bake,
            clock,
        };
        match watcher.judge(&mut self.rollout.watch) {
            Finding::Nothing => {}
            Finding::Setback => self.step.iter_mut().for_each(|step| step.reached_at = None),
            Finding::Hold(reason, why) => {
                self.hold = Some((reason, format!("revision {} is held: {why}", self.update.id)))
            }
            Finding::Failed(failure) => return Some(failure),
        }
        // What was measured in an outage says nothing of the revision.
        if self.hold.is_none() {
            self.measure(self.rollout.watch.outage_ended_at.unwrap_or(started_at));
        }
        let message = analysis::failure(&strategy.analysis, &self.measurements)?;
        Some(Failure::new(Reason::AnalysisFailed, message, clock.now))
    }

    /// Takes in the samples that were asked for after `since`.
    pub fn measure(&mut self, since: Timestamp) {
        let analyses = &self.input.set.spec.update_strategy.analysis;
        self.measurements = analysis::record(analyses, &self.measurements, self.input.samples, since);
        self.is_measuring = true;
    }
}
