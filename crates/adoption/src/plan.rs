//! Whether a workload is adopted, and the set that it then has.

use std::fmt;

use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{ConfigMapRef, Effect, EffectPolicy, Mount, SecretRef, Source, Track, Validation};
use sluice_api::workload::Kind;
use sluice_api::{ConfigMapSet, ConfigMapSetSpec, Labels, limits, names, words};

use crate::usage::can_be_copied;
use crate::wishes::switch;
use crate::{Usage, Wishes, annotations, pod_annotations, pod_labels, reloader, takeover};

/// What an installation says about adoption.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub honors_reloader: bool,
    pub watches_config_maps: bool,
    pub watches_secrets: bool,
}

impl Settings {
    pub fn watches(self, kind: SourceKind) -> bool {
        match kind {
            SourceKind::ConfigMap => self.watches_config_maps,
            SourceKind::Secret => self.watches_secrets,
        }
    }
}

/// What a ConfigMap or Secret says about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// It asks to stay live, or is one of Sluice's own.
    pub is_ignored: bool,
    pub(crate) reloader_ignores: bool,
    pub(crate) reloader_matches: bool,
}

impl Marks {
    pub fn read(source: &ObjectMeta) -> Self {
        let (annotations, labels) = (annotations(source), crate::labels(source));
        let is_true = |key: &str| annotations.get(key).is_some_and(|value| value == "true");
        let asks = [annotations, labels]
            .iter()
            .any(|all| all.get(names::IGNORE).and_then(|it| switch(it)) == Some(true));
        let is_ours =
            [names::SET, names::COPY, names::EXCLUDE_LIST].iter().any(|key| labels.contains_key(*key))
                || source.name.as_deref() == Some(names::CA_BUNDLE);
        Self {
            is_ignored: asks || is_ours,
            reloader_ignores: is_true(reloader::IGNORE),
            reloader_matches: is_true(reloader::MATCH),
        }
    }
}

/// The ConfigMaps and Secrets of a namespace.
pub trait Sources {
    /// Those of one that does not exist are the default.
    fn marks(&self, source: &SourceRef) -> Marks;
    fn all(&self) -> Vec<SourceRef>;
}

impl Sources for std::collections::BTreeMap<SourceRef, Marks> {
    fn marks(&self, source: &SourceRef) -> Marks {
        self.get(source).copied().unwrap_or_default()
    }

    fn all(&self) -> Vec<SourceRef> {
        self.keys().cloned().collect()
    }
}

/// All of a workload that bears on its adoption.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub uid: String,
    pub selector: LabelSelector,
    pub wishes: Wishes,
    pub usage: Usage,
    is_exempt: bool,
    reloader: Option<Box<reloader::Rules>>,
    /// Kept only if it asks for a profile, which has to find its program there.
    pod: Option<Box<PodSpec>>,
}

/// An adopted workload's set, and what its owner should know about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub sources: Vec<SourceRef>,
    pub spec: ConfigMapSetSpec,
    pub catches: Vec<String>,
    /// The catch that it has `Replace` in place of the effect that it asks for.
    pub unsuited: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotAdopted {
    NotAsked,
    OptedOut,
    Exempt,
    NoSources,
    AllLive,
}

impl fmt::Display for NotAdopted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAsked => write!(f, "neither it nor its namespace says {}", names::AUTO),
            Self::OptedOut => write!(f, "it opts out"),
            Self::Exempt => write!(f, "its pods have the label {}=false", names::INJECT),
            Self::AllLive => {
                write!(f, "all its sources stay live, by its annotations, theirs or the reconciler's values")
            }
            Self::NoSources => write!(f, "it has no ConfigMap or Secret to protect"),
        }
    }
}

impl Candidate {
    pub fn read(meta: &ObjectMeta, selector: &LabelSelector, template: &PodTemplateSpec) -> Self {
        let wishes = Wishes::read(meta, template);
        Self {
            pod: template.spec.as_ref().filter(|_| wishes.has_profile()).cloned().map(Box::new),
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            selector: selector.clone(),
            wishes,
            usage: template.spec.as_ref().map(Usage::of).unwrap_or_default(),
            is_exempt: pod_labels(template).get(names::INJECT).is_some_and(|value| value == "false"),
            reloader: reloader::Rules::read(annotations(meta), pod_annotations(template)).map(Box::new),
        }
    }

    pub fn asks_for_reloader(&self) -> bool {
        self.reloader.as_ref().is_some_and(|rules| rules.asks_for_any())
    }

    /// Whether anything asks for its adoption, given what its `namespace` says. The nearest wins, and Reloader's
    /// annotations come between the workload's own and the namespace's label. Where none of those says anything, naming a profile asks.
    pub fn is_asked_for(&self, namespace: Option<bool>, settings: Settings) -> Result<(), NotAdopted> {
        let said =
            self.wishes.auto.or(self.reloader(settings).map(reloader::Rules::asks_for_any)).or(namespace);
        match said.or(self.wishes.has_profile().then_some(true)) {
            None => Err(NotAdopted::NotAsked),
            Some(false) => Err(NotAdopted::OptedOut),
            Some(true) if self.is_exempt => Err(NotAdopted::Exempt),
            Some(true) => Ok(()),
        }
    }

    fn reloader(&self, settings: Settings) -> Option<&reloader::Rules> {
        self.reloader.as_deref().filter(|_| settings.honors_reloader && self.wishes.auto.is_none())
    }

    /// What is wrong with its annotations.
    pub fn faults(&self, settings: Settings) -> Vec<String> {
        let in_patterns = self.reloader(settings).into_iter().flat_map(|rules| rules.matcher().faults);
        self.wishes.faults.iter().cloned().chain(in_patterns).collect()
    }

    pub fn plan(
        &self,
        namespace: Option<bool>,
        settings: Settings,
        present: &dyn Sources,
    ) -> Result<Plan, NotAdopted> {
        self.is_asked_for(namespace, settings)?;
        let mut catches = Vec::new();
        let mut sources = self.sources(settings, present);
        if sources.len() > limits::SOURCES {
            let live: Vec<_> = sources.drain(limits::SOURCES..).map(|source| source.to_string()).collect();
            let live = words::list(live.iter().map(String::as_str));
            catches
                .push(format!("a set has at most {} sources, so these stay live: {live}", limits::SOURCES));
        }
        if sources.is_empty() {
            return Err(if self.usage.sources.is_empty() {
                NotAdopted::NoSources
            } else {
                NotAdopted::AllLive
            });
        }
        let replace = EffectPolicy { kind: Effect::Replace, ..EffectPolicy::default() };
        let asked = self.wishes.effect.as_deref().unwrap_or(&replace);
        let (effect_policy, containers, unsuited) = match self.mounts(asked, &sources) {
            Ok(containers) => (asked.clone(), containers, None),
            Err(why) => (replace.clone(), Vec::new(), Some(asked.fallback(&why))),
        };
        catches.extend(unsuited.clone());
        let sizes = |percent| Validation { max_size_change_percent: Some(percent), ..Validation::default() };
        let spec = ConfigMapSetSpec {
            validation: self.wishes.max_size_change_percent.map(sizes).into_iter().collect(),
            data_from: sources.iter().map(entry).collect(),
            containers,
            effect_policy,
            update_strategy: self.wishes.strategy(None),
            ..ConfigMapSetSpec::selecting(self.selector.clone())
        };
        Ok(Plan { sources, spec, catches, unsuited })
    }

    /// Those that the template uses come first.
    fn sources(&self, settings: Settings, present: &dyn Sources) -> Vec<SourceRef> {
        let matcher = self.reloader(settings).map(reloader::Rules::matcher);
        let is_used = |source: &SourceRef| self.usage.sources.contains(source);
        let mut sources = self.usage.sources.clone();
        if matcher.as_ref().is_some_and(reloader::Matcher::has_patterns) {
            sources.extend(present.all().into_iter().filter(|it| !is_used(it) && can_be_copied(it)));
        }
        sources.retain(|source| {
            let marks = present.marks(source);
            settings.watches(source.kind)
                && !marks.is_ignored
                && !self.wishes.ignored.contains(source)
                && matcher.as_ref().is_none_or(|it| it.watches(source, marks, is_used(source)))
        });
        sources
    }

    /// The mounts that the effect takes over, or why it cannot serve the pods.
    fn mounts(&self, policy: &EffectPolicy, sources: &[SourceRef]) -> Result<Vec<Mount>, String> {
        match &self.pod {
            _ if policy.kind == Effect::Replace => Ok(Vec::new()),
            // Admission finds them again in each pod.
            Some(pod) => takeover::by_profile(policy, pod, sources).map(|_| Vec::new()),
            None => takeover::by_effect(policy.kind, &self.usage.places(sources)),
        }
    }

    /// The names that its set may have, in the order of preference.
    pub fn set_names(&self, kind: Kind) -> impl Iterator<Item = String> {
        let stem =
            self.name[..self.name.floor_char_boundary(limits::SET_NAME - 16)].trim_end_matches(['-', '.']);
        let apart = format!("{stem}-{}-{}", kind.short_name(), names::short_hash(&self.name, 8));
        [self.name.clone(), apart].into_iter().filter(|name| name.len() <= limits::SET_NAME)
    }

    /// The set to create.
    pub fn set(&self, kind: Kind, name: &str, plan: Plan) -> ConfigMapSet {
        let mut set = ConfigMapSet::new(name, plan.spec);
        set.metadata.labels = Some(Labels::from([(names::ADOPTED.into(), "true".into())]));
        set.metadata.owner_references = Some(vec![OwnerReference {
            api_version: kind.resource().api_version,
            kind: kind.to_string(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }]);
        set
    }
}

/// Every source is optional: whether a pod can do without one is for its own references to say. A Secret is part of
/// the revision, so that an edit of it has a canary and is undone like any other.
fn entry(SourceRef { kind, name }: &SourceRef) -> Source {
    let (name, optional) = (name.clone(), Source { optional: true, ..Source::default() });
    match kind {
        SourceKind::ConfigMap => {
            Source { config_map_ref: Some(ConfigMapRef { name, ..Default::default() }), ..optional }
        }
        SourceKind::Secret => Source {
            secret_ref: Some(SecretRef { name, track: Track::Revision, ..Default::default() }),
            ..optional
        },
    }
}
