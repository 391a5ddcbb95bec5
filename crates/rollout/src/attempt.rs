//! One attempt to make the update revision current: it is judged, goes through its steps, and ends in
//! promotion or failure. A change of content, or a `retry`, starts the next.

mod delay;
mod verdict;

use jiff::Timestamp;
use sluice_api::author::{Command, Verb};
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::Reason;
use sluice_api::revision::{Id, Stored};
use sluice_api::status::{Failure, Measurement, Promotion, Rollout, Step};
use sluice_api::template::SeenTemplate;
use sluice_api::trial::{Brake, Demotion, Rotation, RotationStage, Watch};
use sluice_api::{ConfigMapSetStatus, words};

use crate::budget::Group;
use crate::clock::after;
use crate::decide::Input;
use crate::history::Line;
use crate::member::Member;
use crate::plan::Course;

use crate::stage::Observed;
use crate::steps::{self, StepState, Steps};

use crate::{Clock, analysis, pace, rotation, sizes};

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
    /// Why a file of the update waits for `promote`.
    pub oversize: Option<String>,
    /// Why the update goes no further for now, though nobody has paused it.
    pub hold: Option<(Reason, String)>,
    pub demotion: Option<Demotion>,
    /// Why the update, which is current, has failed its probation with no `autoRollback`.
    pub standing_failure: Option<Failure>,
    /// Samples are being taken in, so more are worth asking for.
    pub is_measuring: bool,
    pub brake: Option<Brake>,
}

/// What else bears on an attempt.
#[derive(Clone, Copy)]
pub struct Scene<'a, 'b> {
    pub before: &'b ConfigMapSetStatus,
    pub groups: &'b [Group<'b>],
    pub stand_ins: &'b [Observed<'a>],
    /// Pods that workloads have yet to create on the update revision.
    pub absent: u32,
    pub templates: &'b [SeenTemplate],
    pub rotation: Option<&'b Rotation>,
    /// Most pods are failing, so the update may be their repair.
    pub is_failing: bool,
}

fn is_an_order(failure: &Failure) -> bool {
    matches!(failure.reason, Reason::Aborted | Reason::RolledBack)
}

/// Whether a failure of the update's line holds for this attempt, and for the values that the update has now.
pub fn stands(failure: &Failure, update: Id, attempt: u32) -> bool {
    failure.attempt >= attempt && failure.rotated.is_none_or(|id| id == update)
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
            .filter(|rollout| rollout.line == line && rollout.attempt >= commands.attempt)
            .filter(|_| before.failure.as_ref().is_none_or(|it| stands(it, update.id, 0)));
        let overtaken =
            before.rollout.as_ref().filter(|it| it.line != line && pace::is_under_way(input, before));
        let mut rollout = same.cloned().unwrap_or(Rollout {
            line,
            attempt: commands.attempt,
            started_at: now,
            progressed_at: None,
            remaining: 0,
            going_back: 0,
            needs_pods: commands.attempt > 0,
            oversized: false,
            overtakings: overtaken.map_or(0, |it| it.overtakings.saturating_add(1)),
            watch: Watch { outage_since: overtaken.and_then(|it| it.watch.outage_since), ..Watch::default() },
        });
        let recorded = update.fate.failure.clone().filter(|it| stands(it, update.id, rollout.attempt));
        let (current, promotion) = input
            .history
            .current(before)
            .unwrap_or((update.id, Promotion { count: 0, at: now, fallback: None }));
        let is_restoring = is_restoring(input, current, promotion, rollout.started_at);
        rollout.needs_pods |= is_restoring;
        let is_new = input.history.line(current) != Line(line) && commands.promote.is_none();
        let good = input.history.head(promotion.fallback.unwrap_or(current)).filter(|_| is_new);
        Self {
            oversize: good.and_then(|good| {
                sizes::excess(input, good, update, |file| {
                    !file.latest || rotation::came_with(input, update, current)
                })
            }),
            hold: None,
            standing_failure: None,
            is_measuring: false,
            demotion: before.demotion.clone().filter(|it| input.history.line(it.revision) != Line(line)),
            brake: before.brake.clone(),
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

    pub fn is_update(&self, id: Id) -> bool {
        self.input.history.line(id) == Line(self.rollout.line)
    }

    /// Makes a revision current with no way back, as it belongs with the pods' template or is known to be good.
    pub fn release(&mut self, revision: Id, now: Timestamp) {
        if self.input.history.line(self.current) != self.input.history.line(revision) {
            self.promote(revision, false, now);
            self.oversize = None;
        }
    }

    /// Fails the current revision, and makes an earlier one current again.
    pub fn demote(&mut self, to: Id, failure: Failure) {
        let (failed, now) = (self.current, failure.at);
        if self.is_update(failed) {
            self.failure = Some(Failure { attempt: self.rollout.attempt, ..failure });
        } else {
            self.demotion =
                self.input.history.head(failed).map(|head| Demotion { revision: head.id, failure });
        }
        self.promote(to, true, now);
        self.count_failure(self.input.history.line(failed), now);
    }

    /// Lets a failure from after `since` lapse with the update's values, as those were at fault.
    pub fn put_down_to_values(&mut self, since: Timestamp) {
        if let Some(failure) = self.failure.as_mut().filter(|it| it.at >= since && !is_an_order(it)) {
            failure.rotated = Some(self.update.id);
        }
    }

    /// Takes in what the pods, the analyses and the operators say, and tells where the pods are to go.
    pub fn advance(
        &mut self,
        members: &'a [Member<'a>],
        scene: &Scene<'a, '_>,
        clock: &'a Clock,
    ) -> Course<'a> {
        let history = self.input.history;
        self.rollout.needs_pods |= !scene.groups.is_empty();
        let rollback = self.rollback();
        if let Some(to) = rollback {
            self.release(to.id, clock.now);
        }
        let good = self.promotion.fallback.map_or(history.line(self.current), Line);
        self.brake.take_if(|it| ![good, history.line(self.current)].contains(&Line(it.current)));
        if self.is_update(self.current) {
            return self.conclude();
        }
        let order = match rollback {
            Some(to) => {
                Some((Reason::RolledBack, format!("{} rolled back to {}", self.giver(Verb::Rollback), to.id)))
            }
            None => self
                .commands
                .abort
                .then(|| (Reason::Aborted, format!("{} aborted it", self.giver(Verb::Abort)))),
        };
        if self.failure.is_none() {
            let ordered = order.clone().map(|(reason, message)| Failure::new(reason, message, clock.now));
            let failure = ordered.or_else(|| self.judge(members, scene.stand_ins, clock));
            self.failure = failure.map(|failure| Failure { attempt: self.rollout.attempt, ..failure });
            if self.failure.as_ref().is_some_and(|it| !is_an_order(it)) {
                self.count_failure(Line(self.rollout.line), clock.now);
            }
        }
        if scene.rotation.is_some_and(|it| it.stage == RotationStage::Undone)
            && rotation::came_with(self.input, self.update, self.current)
        {
            self.put_down_to_values(self.rollout.started_at.max(self.update.fate.targeted_at));
        }
        if self.failure.is_some() {
            (self.hold, self.rollout.watch, self.rollout.overtakings) = Default::default();
        }
        match self.failure {
            None => self.go_forward(members, scene, clock),
            Some(_) if self.is_halted() => Course::Halt,
            Some(_) => Course::Retreat,
        }
    }

    /// Who gave this command in this attempt.
    fn giver(&self, verb: Verb) -> String {
        let last = Command::last(&self.input.set.metadata, verb);
        let known =
            last.filter(|it| it.revision == Some(self.rollout.line) && it.at >= self.rollout.started_at);
        known.map_or("an operator".into(), |it| words::excerpt(&it.user, 200))
    }

    /// Whether the update has failed, and its pods stay.
    pub fn is_halted(&self) -> bool {
        let is_ordered_back = self.commands.abort || self.rollback().is_some();
        let stays = !self.input.set.spec.update_strategy.auto_rollback && !is_ordered_back;
        stays && self.failure.as_ref().is_some_and(|it| !is_an_order(it))
    }

    fn rollback(&self) -> Option<&'a Stored> {
        self.input.history.head(self.commands.rollback?).filter(|to| to.manifest.line != self.rollout.line)
    }

    fn go_forward(&mut self, members: &[Member], scene: &Scene, clock: &Clock) -> Course<'a> {
        let (strategy, Scene { groups, absent, .. }) = (&self.input.set.spec.update_strategy, *scene);
        self.hold = self.hold.take().or_else(|| self.delay(members, scene, clock));
        self.hold = self.hold.take().or_else(|| self.input.hold.map(|it| (it.reason, it.message.clone())));
        let (update, promote) = (self.update.id, self.commands.promote);
        // While the spec describes no revision, its partition and steps are not meant for this one.
        let paused =
            strategy.paused || self.commands.pause || self.input.update.is_err() || self.hold.is_some();
        let steps = Steps {
            strategy,
            groups,
            update: self.update,
            history: self.input.history,
            measurements: &self.measurements,
            promote,
            paused,
            absent,
        };
        let (step, state) = steps.advance(self.step.as_ref(), clock);
        if self.step.as_ref().is_some_and(|it| it.number != step.number) {
            self.rollout.watch.setbacks.clear();
        }
        let limit = steps::definition(strategy, &step).map(|step| &step.pods);
        // While the spec holds pods back, "every pod is updated" may only mean that those are being replaced.
        let for_every_pod = limit.is_none()
            && strategy.partition.of(100) == Some(0)
            && strategy.pod_names.is_empty()
            && !paused;
        let needs_no_pod = groups.is_empty() && (!self.rollout.needs_pods || promote == Some(Promote::Full));
        if for_every_pod && (state == StepState::Done || needs_no_pod) {
            let is_released =
                scene.templates.iter().any(|it| it.release.is_some_and(|it| self.is_update(it.revision)));
            self.promote(update, !is_released, clock.now);
            self.measurements.clear();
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
            _ if matches!(self.hold, Some((Reason::Baking | Reason::OutageElsewhere, _))) => true,
            StepState::NeedsPods => {
                self.step.is_some()
                    && (step.is_some_and(|it| it.bake_seconds > 0) || !strategy.analysis.is_empty())
            }
            StepState::Waiting(reason, _) => matches!(reason, Reason::Baking | Reason::AwaitingAnalysis),
            StepState::Done => false,
        }
    }

    /// Makes `revision` current. With `on_probation` it can still fail, and the pods then go back to the last good one.
    fn promote(&mut self, revision: Id, on_probation: bool, now: Timestamp) {
        let history = self.input.history;
        let good = self.promotion.fallback.map_or(history.line(self.current), Line);
        let is_watched = on_probation && self.input.set.spec.update_strategy.probation_seconds > 0;
        let fallback = (is_watched && good != history.line(revision)).then_some(good.0);
        self.current = revision;
        self.promotion = Promotion { count: self.promotion.count.saturating_add(1), at: now, fallback };
    }

    /// The update revision is current.
    fn conclude(&mut self) -> Course<'a> {
        (self.step, self.failure, self.rollout.watch, self.rollout.overtakings) = Default::default();
        if self.promotion.fallback.is_none() {
            self.measurements.clear();
        }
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
