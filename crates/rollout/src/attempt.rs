//! One attempt to make the update revision current: it is judged, goes through its steps, and ends in
//! promotion or failure. A change of content, or a `retry`, starts the next.

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::Reason;
use sluice_api::revision::{Id, Stored};
use sluice_api::status::{Failure, Measurement, Promotion, Rollout, Step};

use crate::budget::Group;
use crate::clock::after;
use crate::decide::Input;
use crate::history::Line;
use crate::member::Member;
use crate::plan::Course;
use crate::release::Tie;
use crate::steps::{self, StepState, Steps};
use crate::{Clock, analysis, blame};

/// How long after a backup's current revision the rest of its namespace may take to arrive.
const RESTORE_SECONDS: u32 = 600;

pub struct Attempt<'a> {
    input: &'a Input<'a>,
    update: &'a Stored,
    commands: Commands,
    pub rollout: Rollout,
    pub step: Option<Step>,
    pub measurements: Vec<Measurement>,
    pub failure: Option<Failure>,
    pub current: Id,
    pub promotion: Promotion,
    pub step_state: StepState,
    /// The update revision is meant for every pod and one has proved it, so new pods may start on it.
    pub open_to_new_pods: bool,
    /// It began while the set was being restored.
    pub is_restoring: bool,
}

impl<'a> Attempt<'a> {
    /// The attempt that `before` records, or a new one.
    pub fn resume(
        input: &'a Input<'a>,
        before: &ConfigMapSetStatus,
        update: &'a Stored,
        commands: Commands,
        now: Timestamp,
    ) -> Self {
        let line = update.manifest.line;
        let same = before
            .rollout
            .as_ref()
            .filter(|rollout| rollout.line == line && rollout.attempt >= commands.attempt);
        let mut rollout = same.cloned().unwrap_or(Rollout {
            line,
            attempt: commands.attempt,
            started_at: now,
            progressed_at: None,
            remaining: 0,
            going_back: 0,
            needs_pods: commands.attempt > 0,
        });
        let recorded = update.fate.failure.clone().filter(|failure| failure.attempt >= rollout.attempt);
        let (current, promotion) =
            input.history.current(before).unwrap_or((update.id, Promotion { count: 0, at: now }));
        let is_restoring = is_restoring(input, current, promotion, rollout.started_at);
        rollout.needs_pods |= is_restoring;
        Self {
            step: same.and(before.step.clone()),
            measurements: same.map(|_| before.analysis.clone()).unwrap_or_default(),
            failure: same.and(before.failure.clone()).or(recorded),
            step_state: StepState::NeedsPods,
            open_to_new_pods: false,
            is_restoring,
            input,
            update,
            commands,
            rollout,
            current,
            promotion,
        }
    }

    /// Makes a revision current, as it belongs with the template of every pod's workload.
    pub fn release(&mut self, revision: Id, now: Timestamp) {
        if self.input.history.line(self.current) != self.input.history.line(revision) {
            self.promote(revision, now);
        }
    }

    /// Takes in what the pods, the analyses and the operators say, and tells where the pods are to go.
    /// `absent` pods have yet to be created on the update revision by their workloads.
    pub fn advance(
        &mut self,
        members: &[Member],
        groups: &[Group],
        absent: u32,
        clock: &Clock,
    ) -> Course<'a> {
        let (history, strategy) = (self.input.history, &self.input.set.spec.update_strategy);
        self.rollout.needs_pods |= !groups.is_empty();
        let rollback = self.commands.rollback.and_then(|to| history.head(to));
        let rollback = rollback.filter(|to| to.manifest.line != self.rollout.line);
        if let Some(to) = rollback.filter(|to| Line::from(*to) != history.line(self.current)) {
            self.promote(to.id, clock.now);
        }
        if history.line(self.current) == Line(self.rollout.line) {
            return self.conclude();
        }
        self.measurements = analysis::record(
            &strategy.analysis,
            &self.measurements,
            self.input.samples,
            self.rollout.started_at,
        );
        let order = match rollback {
            Some(to) => Some((Reason::RolledBack, format!("an operator rolled back to {}", to.id))),
            None => self.commands.abort.then(|| (Reason::Aborted, "an operator aborted it".into())),
        };
        if self.failure.is_none() {
            let cause = order.clone().or_else(|| self.judge(members, clock));
            self.failure = cause.map(|(reason, message)| Failure {
                reason,
                message,
                at: clock.now,
                attempt: self.rollout.attempt,
            });
        }
        match self.failure.as_ref().map(|failure| failure.reason) {
            None => self.go_forward(members, groups, absent, clock),
            Some(Reason::Aborted | Reason::RolledBack) => Course::Retreat,
            Some(_) if strategy.auto_rollback || order.is_some() => Course::Retreat,
            Some(_) => Course::Halt,
        }
    }

    fn go_forward(&mut self, members: &[Member], groups: &[Group], absent: u32, clock: &Clock) -> Course<'a> {
        let strategy = &self.input.set.spec.update_strategy;
        let (update, promote) = (self.update.id, self.commands.promote);
        // While the spec describes no revision, its partition and steps are not meant for this one.
        let paused = strategy.paused || self.commands.pause || self.input.update.is_err();
        let steps =
            Steps { strategy, groups, update, measurements: &self.measurements, promote, paused, absent };
        let (step, state) = steps.advance(self.step.as_ref(), clock);
        let limit = steps::definition(strategy, &step).map(|step| &step.pods);
        // While the spec holds pods back, "every pod is updated" may only mean that those are being replaced.
        let for_every_pod = limit.is_none()
            && strategy.partition.of(100) == Some(0)
            && strategy.pod_names.is_empty()
            && !paused;
        let needs_no_pod = groups.is_empty() && (!self.rollout.needs_pods || promote == Some(Promote::Full));
        if for_every_pod && (state == StepState::Done || needs_no_pod) {
            self.promote(update, clock.now);
            return self.conclude();
        }
        self.open_to_new_pods = for_every_pod
            && members
                .iter()
                .any(|member| member.available && member.is_updated_to(update) && !member.tie.is_apart())
            && analysis::pending(&strategy.analysis, &self.measurements, self.rollout.started_at).is_none();
        self.step = (!strategy.steps.is_empty() || !strategy.analysis.is_empty()).then_some(step);
        self.step_state = state;
        Course::Forward { step: limit, paused }
    }

    /// Whether the present step has more in store for its pods than that they turn Ready.
    pub fn is_watching(&self) -> bool {
        let strategy = &self.input.set.spec.update_strategy;
        let step = self.step.as_ref().and_then(|step| steps::definition(strategy, step));
        match self.step_state {
            StepState::NeedsPods => {
                self.step.is_some()
                    && (step.is_some_and(|it| it.bake_seconds > 0) || !strategy.analysis.is_empty())
            }
            StepState::Waiting(reason, _) => matches!(reason, Reason::Baking | Reason::AwaitingAnalysis),
            StepState::Done => false,
        }
    }

    /// Why the pods or analyses of this attempt fail the update revision.
    fn judge(&self, members: &[Member], clock: &Clock) -> Option<(Reason, String)> {
        let strategy = &self.input.set.spec.update_strategy;
        let Rollout { line, started_at, .. } = self.rollout;
        // A pod's creation time has whole seconds only.
        let in_attempt = |member: &Member| match member.number {
            0 => member.assigned_at().as_second() >= started_at.as_second(),
            _ => member.assigned_at() >= started_at,
        };
        let mut trying = members.iter().filter(|m| {
            self.input.history.line(m.revision) == Line(line)
                && in_attempt(m)
                && !matches!(m.tie, Tie::Released(_))
        });
        trying.find_map(|member| blame::failure(member, strategy, clock)).or_else(|| {
            analysis::failure(&strategy.analysis, &self.measurements)
                .map(|message| (Reason::AnalysisFailed, message))
        })
    }

    fn promote(&mut self, revision: Id, now: Timestamp) {
        self.current = revision;
        self.promotion = Promotion { count: self.promotion.count.saturating_add(1), at: now };
    }

    /// The update revision is current, and can no longer fail.
    fn conclude(&mut self) -> Course<'a> {
        (self.step, self.failure, self.measurements) = (None, None, Vec::new());
        Course::Back
    }
}

/// Whether an attempt began while the set was being restored. Its objects come in any order, so having no
/// pods and no record of a failure says nothing then.
fn is_restoring(input: &Input, current: Id, promotion: Promotion, started_at: Timestamp) -> bool {
    let set_created = input.set.metadata.creation_timestamp.as_ref().map_or(Timestamp::MIN, |time| time.0);
    input.history.get(current).is_some_and(|stored| {
        promotion.at < set_created.min(stored.created) && started_at < after(stored.created, RESTORE_SECONDS)
    })
}
