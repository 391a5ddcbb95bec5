//! What `status` says about one set, as data. `-o json` prints it, and the text is drawn from it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde::Serialize;
use sluice_api::author::Edit;
use sluice_api::command::{Commands, Promote};
use sluice_api::condition::{Kind, Reason};
use sluice_api::pod_status::PodReport;
use sluice_api::revision::Id;
use sluice_api::spec::{self, Effect};
use sluice_api::status::{Failure, Measurement};
use sluice_api::trial::RotationStage;
use sluice_api::turn::Wait;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, ConfigMapSetStatus, names, selector, workload};
use sluice_rollout::History;
use sluice_rollout::pod::{Life, Membership, Pod};
use sluice_rollout::stage::{Observed, Stage};

use super::freshness;
use crate::cluster::{Cluster, allowed, owned_by};
use crate::revision;

/// The objects around a set. Without the right to read its pods or their reports, they are `None`.
#[derive(Default)]
pub struct Details {
    pub history: History,
    pub pods: Option<Vec<Arc<core::Pod>>>,
    pub reports: Option<Vec<Arc<ConfigMapSetPodStatus>>>,
}

impl Details {
    pub async fn read(cluster: &Cluster, set: &str) -> kube::Result<Self> {
        let (assigned, owned) = (names::revision(set), owned_by(set));
        let (history, pods, reports) =
            futures::join!(cluster.history(set), cluster.list(&assigned), cluster.list(&owned));
        Ok(Self {
            history: allowed(history)?.unwrap_or_default(),
            pods: allowed(pods)?.map(|pods| pods.into_iter().map(Arc::new).collect()),
            reports: allowed(reports)?.map(|reports| reports.into_iter().map(Arc::new).collect()),
        })
    }
}

#[derive(Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub namespace: String,
    /// The adopted workload that the set is kept for, as `deploy/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    pub state: State,
    pub reason: String,
    pub message: String,
    pub replicas: u32,
    pub updated_replicas: u32,
    /// Pods that lack the set.
    pub uninjected_replicas: u32,
    pub expected_updated_replicas: u32,
    pub current: Option<Revision>,
    pub update: Option<Revision>,
    /// While the current revision is on probation, the one that its pods would go back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<Revision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probation_ends_at: Option<Timestamp>,
    /// The same, for the latest rotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation_probation_ends_at: Option<Timestamp>,
    pub failure: Option<Failure>,
    /// The edit that asked for the update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
    /// The policy or the other set that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    pub steps: Vec<Step>,
    pub analysis: Vec<Measurement>,
    /// The conditions beside the state that are not as they should be.
    pub warnings: Vec<String>,
    /// What a user can do next.
    pub advice: Vec<String>,
    pub groups: Vec<Group>,
    pub pods: Vec<PodLine>,
}

#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
pub enum State {
    Ready,
    Reconciling,
    Stalled,
    /// The status predates an edit or a command.
    Pending,
}

#[derive(Serialize, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub state: revision::State,
    pub id: Id,
    pub custom_version: String,
}

#[derive(Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(flatten)]
    pub spec: spec::Step,
    pub stage: StepPlace,
    pub bake_ends_at: Option<Timestamp>,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
pub enum StepPlace {
    Passed,
    Present,
    Ahead,
}

/// The pods of one `matchLabelKeys` group that are assigned one revision.
#[derive(Serialize, PartialEq)]
pub struct Group {
    pub group: String,
    pub revision: Revision,
    pub pods: usize,
    pub ready: usize,
}

#[derive(Serialize, PartialEq)]
pub struct PodLine {
    pub name: String,
    pub group: String,
    pub revision: Revision,
    pub state: PodState,
    pub ready: bool,
    pub message: String,
}

/// Those that most need a look come first.
#[derive(Serialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodState {
    Refused,
    Disconnected,
    Draining,
    Restarting,
    /// A new pod is to take its place.
    Replacing,
    Applying,
    Unready,
    Starting,
    Running,
}

impl Report {
    /// `unseen` names an edit of a source that the status does not show yet.
    pub fn new(set: &ConfigMapSet, details: &Details, unseen: Option<&str>) -> Self {
        let status = set.status.clone().unwrap_or_default();
        let summary = status.condition(Kind::Ready);
        let pending = freshness::pending(set)
            .or(unseen.map(|source| format!("waiting for the reconciler to read {source}")));
        let state = match () {
            () if pending.is_some() => State::Pending,
            () if status.is(Kind::Ready) => State::Ready,
            () if status.is(Kind::Stalled) => State::Stalled,
            () => State::Reconciling,
        };
        let (reason, message) = match pending {
            Some(message) => ("Pending".into(), message),
            None => summary.map(|ready| (ready.reason.clone(), ready.message.clone())).unwrap_or_default(),
        };
        let revision = |id| revision(id, &status, &details.history);
        let pods = pods(set, &status, details);
        let faults = [Kind::PodsHealthy, Kind::AgentsConnected, Kind::PodsInjected, Kind::SourcesSettled]
            .map(|kind| status.condition(kind));
        let on_probation = status.promotion.filter(|it| it.fallback.is_some());
        let probation = jiff::SignedDuration::from_secs(set.spec.update_strategy.probation_seconds.into());
        let rotated = status.rotation.as_ref().filter(|it| it.stage == RotationStage::Probation);
        let is_unsaid = |fault: &String| !message.contains(fault.as_str());
        let warnings = faults
            .into_iter()
            .flatten()
            .filter(|c| c.status == "False")
            .map(|c| c.message.clone())
            .filter(is_unsaid)
            .collect();
        Self {
            rotation_probation_ends_at: rotated.and_then(|it| it.since.checked_add(probation).ok()),
            last_good: on_probation.and(status.last_good_revision).map(revision),
            probation_ends_at: on_probation.and_then(|it| it.at.checked_add(probation).ok()),
            name: set.name_any(),
            namespace: set.namespace().unwrap_or_default(),
            workload: workload::controller(&set.metadata)
                .filter(|_| workload::is_adopted(&set.metadata))
                .and_then(|owner| {
                    Some(format!("{}/{}", workload::Kind::of(owner)?.short_name(), owner.name))
                }),
            effect: set.spec.effect_policy.kind,
            profile: set.spec.effect_policy.known_profile().map(|profile| profile.name.into()),
            advice: Reason::parse(&reason).map(|reason| advice(reason, set, &status)).unwrap_or_default(),
            state,
            reason,
            message,
            replicas: status.replicas,
            updated_replicas: status.updated_replicas,
            uninjected_replicas: status.uninjected_replicas,
            expected_updated_replicas: status.expected_updated_replicas,
            current: status.current_revision.map(revision),
            update: status.update_revision.map(revision),
            steps: steps(set, &status),
            warnings,
            groups: groups(&pods),
            pods,
            failure: status.failure,
            edit: status.edit,
            wait: status.turn.and_then(|it| it.wait),
            analysis: status.analysis,
        }
    }
}

fn revision(id: Id, status: &ConfigMapSetStatus, history: &History) -> Revision {
    let custom_version = match history.get(id) {
        _ if status.current_revision == Some(id) => &status.current_custom_version,
        _ if status.update_revision == Some(id) => &status.update_custom_version,
        stored => stored.map_or("", |stored| &stored.manifest.custom_version),
    };
    Revision { id, custom_version: custom_version.into(), state: revision::State::of(id, status, history) }
}

/// Steps are shown only while a rollout is on them.
fn steps(set: &ConfigMapSet, status: &ConfigMapSetStatus) -> Vec<Step> {
    let Some(present) = &status.step else { return Vec::new() };
    let step = |(number, spec): (u32, &spec::Step)| {
        let stage = match number.cmp(&present.number) {
            std::cmp::Ordering::Less => StepPlace::Passed,
            std::cmp::Ordering::Equal => StepPlace::Present,
            std::cmp::Ordering::Greater => StepPlace::Ahead,
        };
        let reached =
            if stage == StepPlace::Present && status.failure.is_none() { present.reached_at } else { None };
        let bake = jiff::SignedDuration::from_secs(spec.bake_seconds.into());
        Step { spec: spec.clone(), stage, bake_ends_at: reached.and_then(|at| at.checked_add(bake).ok()) }
    };
    (1..).zip(&set.spec.update_strategy.steps).map(step).collect()
}

fn pods(set: &ConfigMapSet, status: &ConfigMapSetStatus, details: &Details) -> Vec<PodLine> {
    let Some((pods, reports)) = details.pods.as_ref().zip(details.reports.as_ref()) else {
        return Vec::new();
    };
    let reports: HashMap<_, _> =
        reports.iter().filter_map(|object| Some((&object.spec.pod_uid, object.status.as_ref()?))).collect();
    let name = set.name_any();
    let pods = pods.iter().map(|pod| Pod::read(pod));
    let serving = pods.filter(|pod| {
        matches!(pod.life, Life::Serving | Life::Detached)
            && selector::matches(&set.spec.selector, &pod.labels)
    });
    let line = |pod: Pod| {
        let membership = pod.membership(&name)?;
        let (state, message) = pod_state(&pod, membership, reports.get(&pod.uid).copied());
        let label = |key| format!("{key}={}", pod.labels.get(key).map_or("", String::as_str));
        let group = set.spec.update_strategy.match_label_keys.iter().map(label).collect::<Vec<_>>().join(",");
        let revision = revision(membership.held(), status, &details.history);
        Some(PodLine { name: pod.name.clone(), group, revision, state, ready: pod.ready, message })
    };
    let mut lines: Vec<_> = serving.filter_map(line).collect();
    lines.sort_by(|a, b| (&a.group, &a.name).cmp(&(&b.group, &b.name)));
    lines
}

fn pod_state(pod: &Pod, membership: &Membership, report: Option<&PodReport>) -> (PodState, String) {
    let is_cut_off = report.is_some_and(|report| report.hub.is_none());
    let state = match (Observed { pod, membership, report, connected: !is_cut_off }).stage() {
        Stage::Replacing => {
            let how = if pod.life == Life::Detached {
                "serves until its replacement does"
            } else {
                "is to be replaced"
            };
            return (PodState::Replacing, format!("{how}, on {}", membership.revision));
        }
        Stage::Refused(_) => PodState::Refused,
        _ if is_cut_off => PodState::Disconnected,
        Stage::Draining => PodState::Draining,
        Stage::Restarting(_) => PodState::Restarting,
        Stage::Reserved | Stage::Applying | Stage::Reset | Stage::Suspended => PodState::Applying,
        Stage::Unconfirmed if pod.ready => PodState::Disconnected,
        Stage::Unconfirmed => PodState::Starting,
        Stage::Confirmed if pod.ready => PodState::Running,
        Stage::Confirmed => PodState::Unready,
    };
    let message = report.map(|report| match report.refused_revision {
        Some(id) if state != PodState::Refused => format!("refused {id} earlier"),
        _ if report.lost_assignment.is_some() && report.message.is_empty() => {
            "lost its files in a reboot, and is being brought back".into()
        }
        _ if report.draining_since.is_some() && report.message.is_empty() => {
            "held by the deletion guard".into()
        }
        _ => report.message.clone(),
    });
    (state, message.unwrap_or_default())
}

fn groups(pods: &[PodLine]) -> Vec<Group> {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    for pod in pods {
        let (all, ready) = counts.entry((&pod.group, &pod.revision)).or_default();
        *all += 1;
        *ready += usize::from(pod.ready);
    }
    let group = |((group, revision), (pods, ready)): ((&String, &Revision), _)| Group {
        group: group.clone(),
        revision: revision.clone(),
        pods,
        ready,
    };
    counts.into_iter().map(group).collect()
}

fn advice(reason: Reason, set: &ConfigMapSet, status: &ConfigMapSetStatus) -> Vec<String> {
    let namespace = set.namespace().unwrap_or_default();
    let run =
        |what: &str, verb: &str| format!("{what}: kubectl sluice {verb} {} -n {namespace}", set.name_any());
    let doctor = format!("Ask about a pod: kubectl sluice doctor POD -n {namespace}");
    let commands =
        Commands::read(set.annotations(), |id| status.rollout.as_ref().is_some_and(|r| r.line == id));
    match reason {
        _ if status.failure.is_some()
            && status.failure.as_ref().map(|failure| failure.reason) == Some(reason) =>
        {
            let halted =
                !set.spec.update_strategy.auto_rollback && !commands.abort && commands.rollback.is_none();
            let verb = if status.current_revision == status.update_revision { "rollback" } else { "abort" };
            let back = halted.then(|| run("Move its pods back", verb));
            let retry = run("Fix the content, or try it again", "retry");
            [run("See what changed", "diff"), retry].into_iter().chain(back).collect()
        }
        Reason::ReleaseFailed => vec![run("See the revisions", "history"), doctor],
        Reason::RotationFailed => {
            vec![
                run("Correct the Secret, or try it again", "retry --rotation"),
                run("Force it", "promote --rotation"),
            ]
        }
        _ if Wait::REASONS.contains(&reason) => {
            let canary = status.wait().and_then(|it| it.canary.as_ref()?.split_once('/'));
            let look =
                canary.map(|(home, set)| format!("See the canary: kubectl sluice status {set} -n {home}"));
            let retry = canary.map(|(home, set)| {
                format!("Correct the source, or try it there again: kubectl sluice retry {set} -n {home}")
            });
            let next = if reason == Reason::CanaryFailed {
                retry
            } else {
                Some(run("Go on without waiting", "promote"))
            };
            look.into_iter().chain(next).collect()
        }
        Reason::BackingOff => vec![run("See why they failed", "history"), run("Try it now", "retry")],
        Reason::AwaitingPromotion if status.current_revision == status.update_revision => {
            vec![run("Go on", "promote")]
        }
        Reason::AwaitingPromotion => vec![run("Go on", "promote"), run("Go back", "abort")],
        Reason::AwaitingAnalysis if commands.promote != Some(Promote::Full) => {
            let in_step = status
                .step
                .as_ref()
                .is_some_and(|step| step.number as usize <= set.spec.update_strategy.steps.len());
            vec![run("Go on without it", if in_step { "promote" } else { "promote --full" })]
        }
        Reason::Paused if commands.pause => vec![run("Go on", "resume")],
        Reason::ProgressDeadlineExceeded | Reason::PodCannotMove | Reason::PodsFailing => vec![doctor],
        _ => Vec::new(),
    }
}
