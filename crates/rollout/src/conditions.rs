//! Saying where a rollout stands: the conditions and the progress deadline.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::Id;
use sluice_api::spec::Effect;

use crate::decide::Input;
use crate::member::{Member, Progress, answer};
use crate::plan::{Course, Plan};
use crate::steps::Standing;
use crate::{Clock, count, words};

/// How long a new agent may take to connect before it is named.
const CONNECT_SECONDS: u32 = 5;

/// Which of `Ready`, `Reconciling` and `Stalled` is true, and why.
struct Summary(Kind, Reason, String);

pub(crate) struct Situation<'a> {
    pub input: &'a Input<'a>,
    pub members: &'a [Member<'a>],
    pub plan: &'a Plan<'a>,
    pub course: Course<'a>,
    pub standing: Standing,
    pub pull_error: Option<String>,
}

impl Situation<'_> {
    /// Completes `status` with its conditions and the deadline's clock.
    pub fn describe(self, status: &mut ConfigMapSetStatus, before: &ConfigMapSetStatus, clock: &Clock) {
        let mut summary = self.summarize(status);
        let waits_for_pods = matches!(
            summary.1,
            Reason::Progressing | Reason::WaitingForPods | Reason::WaitingForDisruptionBudget
        );
        let same_goal = status.observed_generation == before.observed_generation
            && status.update_revision == before.update_revision
            && status.step.as_ref().map(|step| step.number) == before.step.as_ref().map(|step| step.number);
        let behind = status.expected_updated_replicas.saturating_sub(status.updated_ready_replicas);
        let remaining = behind.max(count(0..self.plan.waiting));
        let going_back = self.going_back(status);
        if let Some(rollout) = &mut status.rollout {
            rollout.going_back = going_back;
            let since = rollout.progressed_at.filter(|_| same_goal && remaining >= rollout.remaining);
            rollout.progressed_at =
                (waits_for_pods && status.replicas > 0).then(|| since.unwrap_or(clock.now));
            rollout.remaining = remaining;
            let seconds = self.input.set.spec.update_strategy.progress_deadline_seconds;
            if rollout.progressed_at.is_some_and(|since| clock.elapsed(since, seconds)) {
                let message = format!("no progress for {seconds}s: {}", summary.2);
                summary = Summary(Kind::Stalled, Reason::ProgressDeadlineExceeded, message);
            }
        }
        if let Some(lost) = status.current_revision.filter(|id| self.input.history.get(*id).is_none()) {
            summary.2 += &format!("; the current revision {lost} has been deleted");
        }
        status.conditions = conditions(self.input, summary, before, clock);
    }

    fn going_back(&self, status: &ConfigMapSetStatus) -> u32 {
        let is_away = |member: &&Member| {
            Some(member.revision) == status.update_revision || member.progress == Progress::InFlight
        };
        if matches!(self.course, Course::Retreat) { count(self.members.iter().filter(is_away)) } else { 0 }
    }

    fn summarize(&self, status: &ConfigMapSetStatus) -> Summary {
        let stalled = |reason, message| Summary(Kind::Stalled, reason, message);
        let reconciling = |reason, message| Summary(Kind::Reconciling, reason, message);
        if let Err(stall) = self.input.update {
            return stalled(stall.reason, stall.message.clone());
        }
        let [current, update] =
            [status.current_revision, status.update_revision].map(|id| id.unwrap_or(Id::UNKNOWN));
        let moving = self.members.iter().filter(|member| member.progress == Progress::InFlight).count();
        let busy = moving + self.plan.moves.len() + self.plan.waiting + status.replacements.len() > 0;
        if let Some(failure) = &status.failure {
            let outcome = match (self.course, self.going_back(status)) {
                (Course::Halt, _) => "the rollout is halted".into(),
                (_, 0) => format!("the pods are back on {current}"),
                (_, left) => format!("{} still to go back to {current}", words::pods(left as usize)),
            };
            return stalled(
                failure.reason,
                format!("revision {update} failed: {}; {outcome}", failure.message),
            );
        }
        if let Some(message) = &self.pull_error {
            return stalled(Reason::ImagePullFailed, message.clone());
        }
        let refusing = self.members.iter().find(|member| member.progress == Progress::Refused);
        if let Some(member) = refusing.filter(|_| self.plan.moves.is_empty() && moving == 0) {
            let why = words::excerpt(member.seen.report.map_or("", |report| &report.message), 512);
            return stalled(
                Reason::PodsFailing,
                format!("pod {} refused {}: {why}", member.name(), member.revision),
            );
        }
        if let Standing::Holding(reason, message) = &self.standing {
            return reconciling(*reason, message.clone());
        }
        let (updated, expected, all) =
            (status.updated_ready_replicas, status.expected_updated_replicas, status.replicas);
        let tally = format!("{updated} of {} updated to {update}", words::pods(all as usize));
        let is_behind = |member: &&Member| {
            member.revision == update && !(member.available && member.is_updated_to(update))
        };
        if updated >= expected && !busy && !self.members.iter().any(|member| is_behind(&member)) {
            return match self.course {
                Course::Back if updated == all => Summary(Kind::Ready, Reason::RolledOut, tally),
                Course::Forward { .. } if all == 0 => reconciling(
                    Reason::WaitingForPods,
                    format!("revision {update} waits for a pod to try it"),
                ),
                _ if updated == all => {
                    let message =
                        format!("{tally}; it becomes current once partition and podNames hold no pod back");
                    Summary(Kind::Ready, Reason::PartitionHeld, message)
                }
                _ => {
                    let message =
                        format!("{tally}, which is all that partition, podNames and pinned versions allow");
                    Summary(Kind::Ready, Reason::PartitionHeld, message)
                }
            };
        }
        if matches!(self.course, Course::Forward { paused: true, .. }) {
            let by_spec = self.input.set.spec.update_strategy.paused;
            let remedy =
                if by_spec { "set spec.updateStrategy.paused to false" } else { "run kubectl sluice resume" };
            return reconciling(Reason::Paused, format!("{tally}; paused: {remedy} to go on"));
        }
        let by_workload = self.input.set.spec.effect_policy.kind == Effect::RollingUpdate;
        if by_workload {
            return reconciling(Reason::Progressing, format!("{tally}; the workload is replacing its pods"));
        }
        if moving + self.plan.moves.len() > 0 {
            return reconciling(Reason::Progressing, format!("{tally}; {}", self.in_flight()));
        }
        if let Some(budget) = self.plan.held_by {
            let message = format!("{tally}; PodDisruptionBudget {budget} allows no restart now");
            return reconciling(Reason::WaitingForDisruptionBudget, message);
        }
        let stuck = self.members.iter().filter(|member| member.revision != update).find_map(|member| {
            let no_agent =
                (member.effect() == Effect::RollingUpdate).then_some("it was created without an agent");
            Some((member.name(), member.seen.obstacle.or(no_agent)?))
        });
        if let Some((pod, why)) = stuck {
            return stalled(
                Reason::PodCannotMove,
                format!("{tally}; pod {pod} cannot move: {why}. Replace it"),
            );
        }
        reconciling(Reason::WaitingForPods, format!("{tally}; {}", self.laggards()))
    }

    fn in_flight(&self) -> String {
        let moving = || self.members.iter().filter(|member| member.progress == Progress::InFlight);
        let explained = moving().find_map(|member| {
            let report = answer(member.seen.membership, member.seen.report)?;
            let explains = report.refused_revision.is_none() && !report.message.is_empty();
            explains.then(|| format!(" ({}: {})", member.name(), words::excerpt(&report.message, 200)))
        });
        let planned =
            self.plan.moves.iter().map(|planned| planned.member).filter(|m| m.progress != Progress::InFlight);
        format!(
            "moving {}{}",
            words::list(moving().chain(planned).map(Member::name)),
            explained.unwrap_or_default()
        )
    }

    fn laggards(&self) -> String {
        type Test = fn(&Member) -> bool;
        let causes: [(&str, Test); 4] = [
            ("to be Ready", |member| !member.seen.pod.ready),
            ("to connect", |member| !member.seen.connected),
            ("to finish another set's move", |member| member.seen.moving_elsewhere),
            ("to stay Ready for long enough", |member| !member.available),
        ];
        let cause = causes.into_iter().find(|(_, applies)| self.members.iter().any(applies));
        cause.map_or("waiting for evicted or new pods to report".into(), |(what, applies)| {
            let names = self.members.iter().filter(|member| applies(member)).map(Member::name);
            format!("waiting for {} {what}", words::list(names))
        })
    }
}

/// The status of a set that has no revision at all.
pub(crate) fn without_revision(
    input: &Input,
    before: &ConfigMapSetStatus,
    clock: &Clock,
) -> ConfigMapSetStatus {
    let summary = match input.update {
        Err(stall) => Summary(Kind::Stalled, stall.reason, stall.message.clone()),
        Ok(id) => {
            Summary(Kind::Stalled, Reason::RevisionNotStored, format!("revision {id} has been deleted"))
        }
    };
    ConfigMapSetStatus {
        observed_generation: input.set.metadata.generation.unwrap_or(0),
        uninjected_replicas: count(input.uninjected.iter()),
        conditions: conditions(input, summary, before, clock),
        ..before.clone()
    }
}

fn conditions(input: &Input, summary: Summary, before: &ConfigMapSetStatus, clock: &Clock) -> Vec<Condition> {
    let condition = |kind: Kind, holds: bool, reason: Reason, message: String| {
        let status = if holds { "True" } else { "False" };
        let unchanged = before.condition(kind).filter(|before| before.status == status);
        let now = Time(Timestamp::from_second(clock.now.as_second()).unwrap_or(clock.now));
        Condition {
            type_: kind.to_string(),
            status: status.into(),
            reason: reason.to_string(),
            message,
            observed_generation: input.set.metadata.generation,
            last_transition_time: unchanged.map_or(now, |before| before.last_transition_time.clone()),
        }
    };
    let unless = |kind, fault: Option<(Reason, String)>| match fault {
        Some((reason, message)) => condition(kind, false, reason, message),
        None => condition(kind, true, Reason::AsExpected, String::new()),
    };
    let naming = |reason, names: Vec<&str>, what: &str| {
        (!names.is_empty())
            .then(|| (reason, format!("{} {what}: {}", words::pods(names.len()), words::list(names))))
    };
    let cut_off = input.pods.iter().filter(|seen| {
        seen.membership.injected.effect != Effect::RollingUpdate
            && !seen.connected
            && seen.pod.agent_started.is_some_and(|started| clock.elapsed(started, CONNECT_SECONDS))
    });
    let cut_off = cut_off.map(|seen| seen.pod.name.as_str()).collect();
    let shape = input.set.spec.shape();
    let outdated = input.pods.iter().filter(|seen| seen.membership.injected.shape != shape);
    let outdated = outdated.map(|seen| seen.pod.name.as_str()).collect();
    let injected = naming(
        Reason::PodsNotInjected,
        input.uninjected.to_vec(),
        "must be restarted to get the set's files",
    )
    .or_else(|| {
        naming(Reason::PodsOutdated, outdated, "must be restarted to get the new mounts, effect or agent")
    });
    let flapping = input.flapping.map(|sources| {
        (
            Reason::SourceFlapping,
            format!("{sources} keeps changing, so revisions are made of it at a bounded rate"),
        )
    });
    let Summary(holding, reason, message) = summary;
    let summaries = [Kind::Ready, Kind::Reconciling, Kind::Stalled];
    (summaries.map(|kind| condition(kind, kind == holding, reason, message.clone())).into_iter())
        .chain([
            unless(
                Kind::AgentsConnected,
                naming(Reason::AgentsDisconnected, cut_off, "cannot reach the hub"),
            ),
            unless(Kind::PodsInjected, injected),
            unless(Kind::SourcesSettled, flapping),
        ])
        .collect()
}

/// The conditions of a set whose spec cannot even be decoded.
pub fn undecodable(generation: Option<i64>, message: &str, clock: &Clock) -> [Condition; 3] {
    [Kind::Ready, Kind::Reconciling, Kind::Stalled].map(|kind| Condition {
        type_: kind.to_string(),
        status: if kind == Kind::Stalled { "True" } else { "False" }.into(),
        reason: Reason::InvalidSpec.to_string(),
        message: message.into(),
        observed_generation: generation,
        last_transition_time: Time(clock.now),
    })
}
