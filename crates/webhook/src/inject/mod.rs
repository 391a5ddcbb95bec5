//! Injection, as a pure function from a pod and its sets to a JSON Patch. It is planned against the pod as
//! its author wrote it, so a pod that is sent again gets only what it lacks, and one that was copied from
//! an injected pod is injected afresh.

pub mod bypass;
mod copies;
mod environment;
mod mounts;
pub mod patch;
mod plan;
mod programs;
pub mod reapply;
mod references;
mod resources;
mod runners;
mod security;
mod sidecars;
mod takeover;
mod undo;
mod volumes;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Container, LimitRangeItem, ResourceRequirements};
use sluice_api::copy::SourceCopy;
use sluice_api::limits;
use sluice_api::pod::Assignment;
use sluice_api::revision::{Id, Manifest, SourceRef};
use sluice_api::spec::{Activation, Delivery, Effect, Origin};
use sluice_api::template::Fingerprint;

pub use self::copies::cannot_start;
use self::mounts::{Inclusion, Mounts, same_path};
use self::patch::Patch;
use self::plan::Plan;
pub use self::programs::fitted;
pub use self::undo::{has_traces_of, is_injected};
use crate::pod::model::Pod;
use crate::review::Allowed;
use crate::sets::Set;

/// What an installation says about the agent, and about adopted workloads.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `HOST:PORT`.
    pub hub: String,
    pub image: String,
    pub pull_policy: String,
    pub pull_secrets: Vec<String>,
    pub resources: ResourceRequirements,
    /// How long no reconciler may have led before adopted workloads' pods are left alone.
    pub leaderless_seconds: u32,
}

/// A set, and the revision of it that the pod starts on.
pub struct Choice {
    pub set: Arc<Set>,
    pub id: Id,
    pub manifest: Arc<Manifest>,
    /// Present if the pod takes an evicted pod's place.
    pub assignment: Option<Assignment>,
    /// The pod's template, if the set follows its workload's.
    pub template: Option<Fingerprint>,
    /// The copies that a hub has made for this pod, or why it has not.
    pub made: Result<Vec<SourceCopy>, String>,
}

impl Choice {
    /// Those of the set, and those that the revision has copies of.
    fn sources(&self) -> Vec<SourceRef> {
        self.set.sources().chain(self.manifest.copies.iter().map(|copy| copy.source.clone())).collect()
    }

    /// The name of the copy that can stand for `source`.
    fn copy_of(&self, source: &SourceRef) -> Option<&str> {
        let is_whole = self.has_whole(source) || !(self.set.reads(source) || self.is_partial(source));
        let mut copies = self.manifest.copies.iter().filter(|_| is_whole).chain(self.made.iter().flatten());
        copies.find(|copy| copy.source == *source).map(|copy| copy.object.as_str())
    }

    /// Whether the revision has every key that the source had.
    fn has_whole(&self, source: &SourceRef) -> bool {
        self.set.takes_whole(source) && !self.is_partial(source)
    }

    fn is_partial(&self, source: &SourceRef) -> bool {
        let status = &self.set.status;
        status.current_revision == Some(self.id) && status.partial_sources.contains(source)
    }

    fn inclusion(&self, source: &SourceRef) -> Inclusion {
        let status = &self.set.status;
        let is_empty = || {
            status.update_revision == Some(self.id)
                && status.sources.iter().any(|seen| (seen.kind, &seen.name) == (source.kind, &source.name))
        };
        if self.manifest.files_of(source).next().is_some()
            || self.manifest.copy_of(source).is_some_and(|it| !it.absent)
        {
            Inclusion::Included
        } else if !self.set.reads(source) {
            Inclusion::Foreign
        } else if is_empty() {
            Inclusion::Included
        } else {
            Inclusion::Upcoming
        }
    }
}

/// Where the agent's container comes from.
pub enum Template {
    Stock,
    /// This container, with what it leaves open filled in.
    Shaped(Box<Container>),
    /// The container of this name, which a SidecarSet adds to the pod.
    Injected(String),
}

pub struct Inputs<'a> {
    pub choices: &'a [Choice],
    pub template: &'a Template,
    pub settings: &'a Settings,
    /// What the namespace's LimitRanges ask.
    pub limit_ranges: &'a [LimitRangeItem],
    /// The hub's name and address, for a pod that cannot look it up.
    pub hub_alias: Option<(String, IpAddr)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "in container {container}, ConfigMapSet {set} mounts {path} and {other} mounts {other_path}: \
         move one of them (only a mount of the set's own sources at the same path is taken over, and a \
         mount by subPath can neither hold another nor be inside one that Sluice adds), or use the effect Replace with no containers"
    )]
    Clash { set: String, container: String, path: String, other: String, other_path: String },
    #[error(
        "container {container} mounts {path} by subPath, which changes only when the container restarts: \
         give ConfigMapSet {set} the effect Replace or ReStart in place of {effect}, or mount the \
         directory"
    )]
    SubPath { set: String, container: String, path: String, effect: Effect },
    #[error(
        "the pod mounts the file {file:?} by name, but revision {revision} of ConfigMapSet {set} does not \
         have it"
    )]
    MissingFile { set: String, revision: Id, file: String },
    #[error(
        "ConfigMapSet {set} cannot show all its files in one directory: {clash}; or use the effect Replace"
    )]
    SameFile { set: String, clash: String },
    #[error(
        "the name {0} is that of one of the application's containers, which Sluice never replaces: rename \
         it, or name the agent otherwise in reloadSidecarConfig, or use the effect Replace"
    )]
    NameTaken(String),
    #[error(
        "ConfigMapSet {set} has the effect Signal, which cannot serve a pod with hostPID: use the effect Replace, \
         PostHook, HotUpdate or ReStart"
    )]
    HostPid { set: String },
    #[error(
        "the agent must run as the user of container {container} to signal it, and the pod does not say who \
         that is: set effectPolicy.signal.runAsUser in ConfigMapSet {set}, or use the effect Replace"
    )]
    UnknownUser { set: String, container: String },
    #[error(
        "ConfigMapSets {first} and {second} signal processes of different users, and the pod's one agent \
         runs as one: give either another effect, or use the effect Replace"
    )]
    TwoUsers { first: String, second: String },
    #[error("the agent runs only on Linux: use the effect Replace for Windows pods")]
    Windows,
    #[error(
        "with Sluice's record of its mounts, the pod's annotations have {0} bytes, and the limit is {limit}: \
         list fewer files in the containers[].files of its ConfigMapSets, or fewer items in its volumes",
        limit = limits::ANNOTATION_BYTES
    )]
    Annotations(usize),
}

pub fn needs_agent(pod: &Pod, set: &Set) -> bool {
    match set.delivery() {
        Delivery::Agent => !pod.runs_to_completion(),
        Delivery::Kubelet => false,
    }
}

/// Whether Sluice brings later revisions to such a pod, or has it replaced for them.
pub fn moves(pod: &Pod, set: &Set) -> bool {
    set.activation() != Activation::WorkloadRollout && !pod.runs_to_completion()
}

/// The sources of which the pod needs copies that its revision is stored without.
pub fn lacking_copies(pod: &Pod, choice: &Choice) -> Vec<SourceRef> {
    if choice.set.spec.data_from.is_empty() || !choice.manifest.copies.is_empty() {
        return Vec::new();
    }
    let mut pod = Cow::Borrowed(pod);
    if undo::is_injected(&pod) {
        undo::spec(pod.to_mut(), &mut Patch::default(), &choice.sources(), None);
    }
    let mounts = Mounts::plan(&pod, &choice.set, Some(choice), &[], |source| choice.inclusion(source));
    mounts.map(|mounts| copies::lacking(&pod, choice, &mounts)).unwrap_or_default()
}

pub fn inject(mut pod: Pod, inputs: &Inputs) -> Result<Allowed, Error> {
    let mut patch = Patch::default();
    let as_sent = undo::is_injected(&pod).then(|| pod.clone());
    if as_sent.is_some() {
        let keep = match inputs.template {
            Template::Injected(name) => Some(name.as_str()),
            Template::Stock | Template::Shaped(_) => None,
        };
        let sources: Vec<_> = inputs.choices.iter().flat_map(Choice::sources).collect();
        undo::spec(&mut pod, &mut patch, &sources, keep);
    }
    let mut plan = Plan::new(&pod, inputs)?;
    if let Some(as_sent) = as_sent.filter(|as_sent| plan.is_in(as_sent)) {
        (pod, patch) = (as_sent, Patch::default());
    }
    let warnings = std::mem::take(&mut plan.warnings);
    plan.apply(&mut pod, &mut patch, inputs);
    let bytes = pod.metadata.annotations.iter().flatten().map(|(key, value)| key.len() + value.len()).sum();
    if bytes > limits::ANNOTATION_BYTES {
        return Err(Error::Annotations(bytes));
    }
    Ok(Allowed { patch: patch.finish(), warnings })
}

/// The patch for a pod that no set selects. One that is wholly injected stays so, as when it is restored
/// before its set; one that only claims to be loses the claim.
pub fn disown(mut pod: Pod) -> Option<Vec<u8>> {
    let mut patch = Patch::default();
    if !undo::is_injected(&pod) {
        undo::metadata(&mut pod, &mut patch, |_| false);
    }
    patch.finish()
}

/// Whether a mount that the set takes over shows a source of which `update` has files and `start` has none.
pub fn mounts_new_source(pod: &Pod, set: &Set, start: &Manifest, update: &Manifest) -> bool {
    let has = |manifest: &Manifest, source: &SourceRef| {
        manifest.files.iter().any(|file| file.source.as_ref() == Some(source))
    };
    let taken_over = set.spec.containers.iter().filter_map(|mount| {
        let (container, path) = (pod.listed(mount)?, mount.mount_path.as_ref()?);
        let own = container.volume_mounts.iter().flatten().find(|own| same_path(&own.mount_path, path))?;
        takeover::Original::behind(pod, own)
    });
    taken_over.flat_map(|it| it.parts).any(|part| has(update, &part.source) && !has(start, &part.source))
}

/// What a set would run into in pods made from `template`, as far as that is known without a revision.
pub fn foresee(template: &Pod, set: &Set) -> Result<Vec<String>, Error> {
    let fitted = fitted(set, template);
    let set = fitted.as_ref().unwrap_or(set);
    let by_selector =
        set.spec.data_from.iter().any(|source| matches!(source.origin(), Some(Origin::Selector(_))));
    let inclusion = |source: &SourceRef| {
        let may_be_selected = by_selector && source.kind == sluice_api::revision::SourceKind::ConfigMap;
        if set.reads(source) || may_be_selected { Inclusion::Included } else { Inclusion::Foreign }
    };
    let mounts = Mounts::plan(template, set, None, &[], inclusion)?;
    let mut warnings = bypass::in_pod(template, &mounts);
    warnings.extend(set.record.unsuited.clone());
    let is_ours = |reference: &references::Reference| inclusion(&reference.source()) == Inclusion::Included;
    let references: Vec<_> = references::all(&template.spec).into_iter().filter(is_ours).collect();
    if needs_agent(template, set) {
        let needs = [&mounts];
        let user = security::user(template, &needs, &Container::default(), false)?;
        sidecars::check_platform(template, &mut warnings)?;
        warnings.extend(security::lost_owner(&needs, user));
        let is_variable = |it: &references::Reference| matches!(it.holder, references::Holder::Container(_));
        if !mounts.copied.is_empty()
            || references.iter().any(|it| is_variable(it) && set.takes_whole(&it.source()))
        {
            warnings.push(
                "a change to its variables, or to a volume that the agent cannot fill, replaces its pods"
                    .into(),
            );
        }
    } else if set.activation() == Activation::Replacement
        && references.is_empty()
        && mounts.containers().is_empty()
    {
        warnings.push("it refers to none of the set's sources, so Replace changes nothing: correct the names in dataFrom, or give containers to mount the files".into());
    }
    Ok(warnings)
}
