//! What `scan` says about one workload.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;
use kube::ResourceExt;
use serde::Serialize;
use sluice_adoption::{Candidate, NotAdopted, Settings, hold, suggested_profile};
use sluice_api::references::{Holder, Reference};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{Amount, Effect, Origin};
use sluice_api::workload::{self, Kind};
use sluice_api::{ConfigMapSetSpec, RolloutPolicy, names, references, words};

use super::inventory::{Inventory, Surroundings, Workload};
use super::pacing::Moves;
use crate::target;

#[derive(Serialize)]
pub struct Verdict {
    pub namespace: String,
    pub kind: Kind,
    pub name: String,
    pub outcome: Outcome,
    pub message: String,
    pub sources: Vec<Source>,
    effect: Option<Effect>,
    pub moves: Option<Moves>,
    /// A profile that would reload it in place.
    #[serde(rename = "suggestedProfile", skip_serializing_if = "Option::is_none")]
    pub suggestion: Option<&'static str>,
    pub catches: Vec<String>,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
pub enum Outcome {
    Adopted,
    /// It or its namespace has the label or annotation, and it has no set yet.
    AsksToBeAdopted,
    CanBeAdopted,
    HasWrittenSet,
    LeftAlone,
}

#[derive(Serialize)]
pub struct Source {
    #[serde(flatten)]
    pub source: SourceRef,
    pub protection: Protection,
    /// Absent if that cannot be told.
    pub exists: Option<bool>,
}

#[derive(Serialize, Clone, Copy, PartialEq)]
pub enum Protection {
    Canary,
    Live,
}

impl Verdict {
    pub fn of(workload: &Workload, inventory: &Inventory, settings: Settings) -> Self {
        let (Workload { kind, namespace, object, pacing }, nothing) = (workload, Surroundings::default());
        let around = inventory.namespaces.get(namespace).unwrap_or(&nothing);
        let candidate = Candidate::read(&object.metadata, &object.spec.selector, &object.spec.template);
        let mut catches = candidate.faults(settings);
        catches.extend(around.faults.iter().map(|fault| format!("namespace {namespace}: {fault}")));
        let (outcome, message, specs) =
            adoption(workload, &candidate, around, &inventory.policies, settings, &mut catches);

        let covered: BTreeSet<_> = specs.iter().flat_map(named_sources).collect();
        let all: BTreeSet<_> = candidate.usage.sources.iter().chain(&covered).cloned().collect();
        let sources = all.into_iter().map(|source| {
            let is_found = around.sources.contains_key(&source);
            let is_sure = is_found || !(inventory.is_of_files || inventory.hidden.contains(&source.kind));
            let protection = if covered.contains(&source) { Protection::Canary } else { Protection::Live };
            Source { source, protection, exists: is_sure.then_some(is_found) }
        });
        let (sources, effect) =
            (sources.collect::<Vec<_>>(), specs.first().map(|spec| spec.effect_policy.kind));
        let moves = effect.map(|effect| pacing.moves(*kind, effect));
        if let (Some(moves), Some(pod)) = (moves, &object.spec.template.spec) {
            catches.extend(missing(pod, &sources));
            let is_variable =
                |it: &Reference| matches!(it.holder, Holder::Container(_)) && covered.contains(&it.source());
            if matches!(moves, Moves::ReloadInPlace | Moves::RestartInPlace)
                && references::all(pod).iter().any(is_variable)
            {
                catches.push(
                    "an edit of what it takes as variables replaces its pods, whatever the effect".into(),
                );
            }
            catches.extend(in_pods(pod, moves, pacing.has_one_pod(*kind)).into_iter().map(Into::into));
            let has_limits =
                pod.containers.iter().any(|it| it.resources.as_ref().is_some_and(|it| it.limits.is_some()));
            if has_limits && specs.iter().any(|spec| spec.effect_policy.runs_commands()) {
                catches.push("each pod gets an agent and a runner, whose limits count against a quota: 136 to 328 MiB with one mount".into());
            }
            if pacing.recreates_several(*kind) {
                catches.push("its strategy is Recreate, but pods with and without an edit run side by side during the canary".into());
            }
            catches.extend(in_annotations(workload, &candidate));
        }
        let is_open = outcome != Outcome::HasWrittenSet && candidate.wishes.effect.is_none();
        let pod = object.spec.template.spec.as_ref().filter(|_| is_open);
        let suggestion = pod.and_then(|pod| suggested_profile(pod, &Vec::from_iter(covered)));
        Self {
            suggestion: suggestion.map(|profile| profile.name),
            namespace: namespace.clone(),
            kind: *kind,
            name: candidate.name,
            outcome,
            message,
            sources,
            effect,
            moves,
            catches,
        }
    }
}

/// With the specs of the sets that it has, or would have if its namespace were labelled.
fn adoption(
    workload: &Workload,
    candidate: &Candidate,
    around: &Surroundings,
    policies: &[RolloutPolicy],
    settings: Settings,
    catches: &mut Vec<String>,
) -> (Outcome, String, Vec<ConfigMapSetSpec>) {
    let own = around.sets.iter().filter(|set| target::serves(set, &workload.object));
    let (adopted, written): (Vec<_>, Vec<_>) = own.partition(|set| workload::is_adopted(&set.metadata));
    if !written.is_empty() {
        let names: Vec<_> = written.iter().map(|set| set.name_any()).collect();
        let message = format!(
            "is not adopted, as it has a set of its own: {}",
            words::list(names.iter().map(String::as_str))
        );
        return (Outcome::HasWrittenSet, message, written.iter().map(|set| set.spec.clone()).collect());
    }
    let mut plan = candidate.plan(around.wish.or(Some(true)), settings, &around.sources);
    if let Ok(plan) = &mut plan {
        let chosen = candidate.wishes.choose(policies.iter(), |it| it.selects(&around.labels));
        plan.spec.update_strategy = candidate.wishes.strategy(chosen);
    }
    catches.extend(plan.iter().flat_map(|plan| plan.catches.clone()));
    let is_asked = candidate.is_asked_for(around.wish, settings) != Err(NotAdopted::NotAsked);
    let (outcome, lead, spec) = match (adopted.first(), plan) {
        (Some(set), _) => {
            (Outcome::Adopted, format!("is adopted, with the set {}", set.name_any()), set.spec.clone())
        }
        (None, Err(why)) => return (Outcome::LeftAlone, format!("is left alone, as {why}"), Vec::new()),
        (None, Ok(plan)) if is_asked => (Outcome::AsksToBeAdopted, "asks to be adopted".into(), plan.spec),
        (None, Ok(plan)) => {
            (Outcome::CanBeAdopted, format!("can be adopted with {}=true", names::AUTO), plan.spec)
        }
    };
    if workload.namespace == "kube-system" && outcome != Outcome::Adopted {
        catches.push("kube-system is adopted only with the syncer's value adoptKubeSystem".into());
    }
    let first = match spec.update_strategy.steps.first().map(|it| (&it.pods, it.bake_seconds)) {
        Some((Amount::Count(1), bake)) => format!("to one pod for {bake}s first"),
        Some((Amount::Count(count), bake)) => format!("to {count} pods for {bake}s first"),
        Some((share, bake)) => format!("to {share} of the pods for {bake}s first"),
        None => "to its pods with no bake".into(),
    };
    (outcome, format!("{lead}; an edit goes {first}, by {}", spec.effect_policy.name()), vec![spec])
}

fn named_sources(spec: &ConfigMapSetSpec) -> impl Iterator<Item = SourceRef> {
    spec.data_from.iter().filter_map(|entry| match entry.origin()? {
        Origin::ConfigMap(by) => Some(SourceRef { kind: SourceKind::ConfigMap, name: by.name.clone() }),
        Origin::Secret(by) => Some(SourceRef { kind: SourceKind::Secret, name: by.name.clone() }),
        Origin::Selector(_) => None,
    })
}

fn missing(pod: &PodSpec, sources: &[Source]) -> Vec<String> {
    let references = references::all(pod);
    let is_needed = |source: &SourceRef| references.iter().any(|it| !it.optional && it.is_to(source));
    let missing = sources.iter().filter(|it| it.exists == Some(false) && is_needed(&it.source));
    missing
        .map(|it| format!("{} does not exist, so new pods wait for it, as they do without Sluice", it.source))
        .collect()
}

fn in_pods(pod: &PodSpec, moves: Moves, has_one_pod: bool) -> Vec<&'static str> {
    let mut ports = pod.containers.iter().flat_map(|it| it.ports.iter().flatten());
    let has_host_port =
        ports.any(|port| port.host_port.is_some_and(|it| it > 0) || pod.host_network == Some(true));
    let has_claim = pod.volumes.iter().flatten().any(|volume| volume.persistent_volume_claim.is_some());
    let has_reloader = pod
        .containers
        .iter()
        .chain(pod.init_containers.iter().flatten())
        .any(|it| it.name.contains("reload"));
    let catches = [
        (
            pod.containers.iter().all(|it| it.readiness_probe.is_none()),
            "it has no readiness probe, so only a crash shows that an edit is bad: add one",
        ),
        (
            has_one_pod && moves == Moves::RestartInPlace,
            "its only pod stops for each edit: add a replica, or use the effect Replace",
        ),
        (
            has_one_pod && moves == Moves::Eviction,
            "its only pod stops for each edit, as it does for a new image: add a replica, or allow a surge",
        ),
        (
            moves == Moves::Surge && (has_host_port || has_claim),
            "if its host port or volume cannot serve two pods at once, the new one does not start: give it the strategy Recreate",
        ),
        (
            moves == Moves::ByHand,
            "it is paused, partitioned or OnDelete, so an edit reaches a pod only when you delete that",
        ),
        (
            has_reloader && moves != Moves::ReloadInPlace,
            "a sidecar seems to reload its files in place, and its pods would restart instead: annotate it with sluice.dev/effect: HotUpdate, or name those sources in sluice.dev/ignore",
        ),
    ];
    catches.into_iter().filter(|(applies, _)| *applies).map(|(_, catch)| catch).collect()
}

fn in_annotations(workload: &Workload, candidate: &Candidate) -> Vec<String> {
    let checksums = hold::checksums(&workload.object.spec.template);
    let checksum = checksums
        .keys()
        .next()
        .filter(|_| !candidate.wishes.holds_checksums && !workload.pacing.has_one_pod(workload.kind));
    let checksum = checksum.map(|key| {
        format!(
            "when {key} changes, every pod but the canary is replaced twice: annotate it with {}: hold",
            names::CHECKSUMS
        )
    });
    let reloader = candidate
        .asks_for_reloader()
        .then(|| "a Reloader that still watches it takes each edit past the canary: remove Reloader".into());
    checksum.into_iter().chain(reloader).collect()
}
