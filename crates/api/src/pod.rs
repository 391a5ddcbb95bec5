//! What Sluice records on a pod, as JSON annotations. The webhook writes the [`Injection`]; the leader
//! writes each [`Assignment`] together with the revision label, and each [`Restart`] with the images.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::copy::Use;
use crate::names;
use crate::program::Program;
use crate::revision::{Id, annotation};
use crate::spec::{ConfigMapSet, Effect, PostHook, Signal};
use crate::template::Fingerprint;
use crate::view::View;

/// What the webhook put into a pod. Afterwards it can only gain a [live](Injected::live) set.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
pub struct Injection {
    /// The name of the agent's container, if the pod has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub sets: Vec<Injected>,
}

/// The name of the pod's `number`th container that runs commands.
pub fn runner_name(number: usize) -> String {
    format!("{}{number}", names::RUNNER_PREFIX)
}

/// The image that a container's runner should have, unless the runner has it or a restart has only renamed it.
pub fn image_due<'a>(runner: &Container, container: &'a Container) -> Option<&'a str> {
    let image = container.image.as_deref()?;
    let is_renamed = image.split_once('@').is_some_and(|(name, _)| name.contains(names::RESTART_MARK));
    (!is_renamed && runner.image != container.image).then_some(image)
}

pub fn is_runner(container: &str) -> bool {
    container.strip_prefix(names::RUNNER_PREFIX).is_some_and(|number| number.parse::<usize>().is_ok())
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Injected {
    pub name: String,
    pub effect: Effect,
    /// [`crate::ConfigMapSetSpec::shape`] at the time.
    pub shape: String,
    /// The revision that the kubelet mounts, for the pod's whole life.
    pub start: Id,
    /// The containers that get the files.
    pub containers: Vec<String>,
    /// In the order of the agent's layout.
    pub views: Vec<View>,
    /// The pod's own references that were pointed at copies. Only a new pod sees those change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uses: Vec<Use>,
    /// Whether a container has the revision's files as variables, by `containers[].envFrom`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exported: bool,
    /// The template that the pod was made from, if the set follows its workload's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Fingerprint>,
    /// The pod was created without the set, and reads its sources live. The leader has added this record so that
    /// it can be replaced, and `start` is the revision that was current then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub live: bool,
    /// The effect's settings at the time. They serve only once the set has changed to another effect.
    #[serde(default, rename = "postHook", skip_serializing_if = "Option::is_none")]
    pub post_hook: Option<PostHook>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// The set's profile at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The containers for which the set's commands are run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<Program>,
    /// Why the pod has `Replace` in place of the set's effect, and what to set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsuited: Option<String>,
}

/// What every release's [`Injected`] has.
#[derive(Deserialize, Clone, Debug, PartialEq)]
pub struct Unknown {
    pub name: String,
    pub start: Id,
}

impl Injected {
    /// The record of a set that is injected now.
    pub fn new(set: &ConfigMapSet, start: Id, containers: Vec<String>, views: Vec<View>) -> Self {
        let policy = &set.spec.effect_policy;
        Self {
            name: set.metadata.name.clone().unwrap_or_default(),
            effect: policy.kind,
            shape: set.spec.shape(),
            start,
            containers,
            views,
            uses: Vec::new(),
            exported: false,
            template: None,
            live: false,
            post_hook: policy.post_hook.clone(),
            signal: policy.signal.clone(),
            profile: policy.profile.clone(),
            programs: Vec::new(),
            unsuited: None,
        }
    }

    /// The record of a pod that an adopted workload has created without its set.
    pub fn live(set: &ConfigMapSet, start: Id) -> Self {
        let record = Self::new(set, start, Vec::new(), Vec::new());
        Self { effect: Effect::Replace, shape: String::new(), live: true, ..record }
    }
}

impl Injection {
    pub fn read(meta: &ObjectMeta) -> Option<Self> {
        annotation(meta, names::INJECTION)
    }

    /// As much of the record as this release can read, and the rest: a later release may have written it.
    pub fn read_in_part(meta: &ObjectMeta) -> (Self, Vec<Unknown>) {
        #[derive(Deserialize, Default)]
        struct Record {
            agent: Option<String>,
            sets: Vec<serde_json::Value>,
        }
        if let Some(whole) = Self::read(meta) {
            return (whole, Vec::new());
        }
        let Record { agent, sets: entries } = annotation(meta, names::INJECTION).unwrap_or_default();
        let (mut sets, mut unknown) = (Vec::new(), Vec::new());
        for entry in &entries {
            match Injected::deserialize(entry) {
                Ok(known) => sets.push(known),
                Err(_) => unknown.extend(Unknown::deserialize(entry)),
            }
        }
        (Self { agent, sets }, unknown)
    }

    /// The containers that have a runner, in the order of the runners' numbers.
    pub fn with_runners(&self) -> Vec<&str> {
        let programs = self.sets.iter().flat_map(|set| &set.programs);
        programs.map(|it| it.container.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Each runner in the pod, with the container that it is for.
    pub fn runners<'a>(&self, spec: &'a PodSpec) -> Vec<(&'a Container, &'a Container)> {
        let named = |name: &str| {
            spec.init_containers.iter().flatten().chain(&spec.containers).find(|it| it.name == name)
        };
        let numbered = self.with_runners().into_iter().enumerate();
        numbered.filter_map(|(number, container)| named(&runner_name(number)).zip(named(container))).collect()
    }

    pub fn set(&self, name: &str) -> Option<&Injected> {
        self.sets.iter().find(|set| set.name == name)
    }
}

/// The circumstances in which a pod was given the revision in its label. A pod without one is on
/// assignment 0, its starting revision.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Assignment {
    /// Rises with each assignment, so that going A, B, A does not revive the first confirmation.
    pub number: u32,
    pub at: Timestamp,
    /// When the pod was moved off the last revision that it confirmed, if an earlier assignment did that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began: Option<Timestamp>,
    /// Whether the pod was healthy before, so that what goes wrong now is the revision's fault.
    pub healthy: bool,
    /// Why the pod was unavailable already, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<Outage>,
    /// The containers whose files stay the same, and which are therefore not restarted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchanged: Vec<String>,
    /// The restart cannot be carried out, so the pod is to serve on its old files until its next assignment.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// Only a new pod can have the assigned revision. This is the one that the pod runs until it is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keeps: Option<Id>,
    /// How often each container had restarted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub restarts: BTreeMap<String, u32>,
    /// The UID of the evicted pod whose revision this one started on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Another set evicted that pod, so this set's revision is the one that it already ran.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub carried_over: bool,
    /// The W3C trace context of the edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

/// Why a pod is unavailable.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// Sluice is moving it, or a move has hurt it.
    Move,
    /// It is starting, cannot be scheduled, is a standby, or has a fault of its own.
    Unrelated,
}

impl Assignment {
    pub fn read(meta: &ObjectMeta, set: &str) -> Option<Self> {
        annotation(meta, &names::assignment(set))
    }

    /// Until then the pod had the files of the last revision that it confirmed.
    pub fn start(&self) -> Timestamp {
        self.began.unwrap_or(self.at)
    }

    /// The assignment of a pod that takes the place of the evicted pod with this UID.
    pub fn replacing(uid: String, now: Timestamp) -> Self {
        Self { number: 1, at: now, healthy: true, replaces: Some(uid), ..Self::default() }
    }
}

/// The record of a pod that was taken from its controller, so that the controller makes another while it serves.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Detachment {
    /// The set that is replacing the pod, and that removes it or gives it back.
    pub set: String,
    /// The controller's UID.
    pub owner: String,
    /// The UID of the controller's Deployment, or again its own.
    pub workload: String,
    pub at: Timestamp,
}

impl Detachment {
    /// `None` also for a pod that has the record and that a controller has adopted since, as after a restore.
    pub fn read(meta: &ObjectMeta) -> Option<Self> {
        let keeper = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
        matches!(&*keeper.kind, "Deployment" | "ConfigMapSet").then(|| annotation(meta, names::DETACHED))?
    }
}

/// The latest restart in place.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Restart {
    /// The agent's request that this answers.
    pub request: String,
    /// The `containerID` that each container had before.
    pub replaced: BTreeMap<String, String>,
    /// The image reference that each had before. If one still has it, admission has undone the edit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub references: BTreeMap<String, String>,
    /// Why the original references were put back, if the new ones could not be pulled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_error: Option<String>,
    /// How long the new containers have to run before the pod counts as available. It is set if one was
    /// down at the edit: the kubelet may just have started that one again by itself, and will then replace
    /// it once more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation_seconds: Option<u32>,
}

impl Restart {
    pub fn read(meta: &ObjectMeta, set: &str) -> Option<Self> {
        annotation(meta, &names::restart(set))
    }
}

/// Each container's image as it was before the first restart in place.
pub fn original_images(meta: &ObjectMeta) -> BTreeMap<String, String> {
    annotation(meta, names::ORIGINAL_IMAGES).unwrap_or_default()
}

/// One entry of the `sluice.dev/require` annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requirement<'a> {
    pub set: &'a str,
    /// The `customVersion` that the pod is pinned to.
    pub version: Option<&'a str>,
}

/// The sets that a pod insists on.
pub fn requirements(meta: &ObjectMeta) -> impl Iterator<Item = Requirement<'_>> {
    let value = meta.annotations.as_ref().and_then(|annotations| annotations.get(names::REQUIRE));
    let entries = value.into_iter().flat_map(|value| value.split(',')).map(str::trim);
    entries.filter(|entry| !entry.is_empty()).map(|entry| match entry.split_once('@') {
        Some((set, version)) => Requirement { set, version: Some(version) },
        None => Requirement { set: entry, version: None },
    })
}

/// The `customVersion` of `set` that a pod is pinned to.
pub fn pin<'a>(meta: &'a ObjectMeta, set: &str) -> Option<&'a str> {
    requirements(meta).filter(|required| required.set == set).find_map(|required| required.version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entry_with_a_version_pins_its_set() {
        for (required, expected) in
            [("web", None), ("api@1", None), ("api@1, web@2", Some("2")), ("web, web@2", Some("2"))]
        {
            let annotations = Some([(names::REQUIRE.into(), required.into())].into());
            assert_eq!(pin(&ObjectMeta { annotations, ..Default::default() }, "web"), expected, "{required}");
        }
    }
}
