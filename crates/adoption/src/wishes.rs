//! Sluice's own annotations on a workload and its pod template, as people type them. The template's win. What
//! cannot be understood counts as unsaid, and is described with its fix.

use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_api::names::{
    self, AUTO, BAKE_SECONDS, CHECKSUMS, EFFECT, IGNORE, MAX_SIZE_CHANGE_PERCENT, POLICY, PROBATION_SECONDS,
    UNHEALTHY_SECONDS,
};
use sluice_api::profile::Profile;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{Effect, EffectPolicy};
use sluice_api::{Labels, references};

use crate::{annotations, labels, pod_annotations, pod_labels, quoted};

const KEYS: [&str; 9] = [
    AUTO,
    IGNORE,
    EFFECT,
    BAKE_SECONDS,
    PROBATION_SECONDS,
    UNHEALTHY_SECONDS,
    MAX_SIZE_CHANGE_PERCENT,
    CHECKSUMS,
    POLICY,
];
const EFFECTS: [Effect; 3] = [Effect::Replace, Effect::ReStart, Effect::HotUpdate];
const DAY: u32 = 86_400;
/// Faults that are described for one object.
const SHOWN: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wishes {
    pub auto: Option<bool>,
    /// Those that the template refers to.
    pub ignored: Vec<SourceRef>,
    pub effect: Option<Box<EffectPolicy>>,
    pub bake_seconds: Option<u32>,
    pub probation_seconds: Option<u32>,
    pub unhealthy_seconds: Option<u32>,
    pub max_size_change_percent: Option<u32>,
    pub holds_checksums: bool,
    /// The policy whose strategy it wants.
    pub policy: Option<String>,
    pub faults: Vec<String>,
}

impl Wishes {
    pub fn read(workload: &ObjectMeta, template: &PodTemplateSpec) -> Self {
        let mut wishes = Self::default();
        let places = [
            ("metadata", annotations(workload), labels(workload)),
            ("spec.template.metadata", pod_annotations(template), pod_labels(template)),
        ];
        for (place, annotations, labels) in places {
            let is_template = place != "metadata";
            for (key, value) in annotations {
                let fault = match key.as_str() {
                    names::HELD => None,
                    names::REQUIRE if is_template => None,
                    names::REQUIRE => {
                        Some("has no effect here: move it to spec.template.metadata.annotations".into())
                    }
                    names::INJECT => Some(format!(
                        "has no effect as an annotation: make it a label of the pod template, or write {AUTO}"
                    )),
                    known if KEYS.contains(&known) => wishes.take(known, value.trim(), template).err(),
                    other => misspelling(other, &[&KEYS[..], &[names::REQUIRE]].concat()),
                };
                wishes.faults.extend(fault.map(|fault| format!("{place}.annotations[{key}]: {fault}")));
            }
            for key in labels.keys().filter(|key| KEYS.contains(&key.as_str())) {
                wishes
                    .faults
                    .push(format!("{place}.labels[{key}]: has no effect as a label: make it an annotation"));
            }
        }
        wishes.faults.truncate(SHOWN);
        wishes
    }

    pub fn has_profile(&self) -> bool {
        self.effect.as_ref().is_some_and(|policy| policy.profile.is_some())
    }

    fn take(&mut self, key: &str, value: &str, template: &PodTemplateSpec) -> Result<(), String> {
        let ignored = |fix: &str| format!("{} is ignored: {fix}", quoted(value));
        let number = |unit: char, what: &str, range: RangeInclusive<u32>| {
            let number = value
                .strip_suffix(unit)
                .unwrap_or(value)
                .trim_end()
                .parse()
                .ok()
                .filter(|it| range.contains(it));
            number.ok_or_else(|| ignored(&format!("write {what} from {} to {}", range.start(), range.end())))
        };
        let seconds = |range| number('s', "a number of seconds", range);
        match key {
            AUTO => self.auto = Some(switch(value).ok_or_else(|| ignored(SWITCH))?),
            EFFECT => {
                let effect = EFFECTS.into_iter().find(|it| it.to_string().eq_ignore_ascii_case(value));
                let plain = effect.map(|kind| EffectPolicy { kind, ..EffectPolicy::default() });
                let policy = plain.or_else(|| Profile::named(value).map(EffectPolicy::of));
                let fix = || format!("write Replace, ReStart, HotUpdate or a profile: {}", Profile::names());
                self.effect = Some(policy.ok_or_else(|| ignored(&fix()))?.into());
            }
            BAKE_SECONDS => self.bake_seconds = Some(seconds(0..=7 * DAY)?),
            PROBATION_SECONDS => self.probation_seconds = Some(seconds(0..=7 * DAY)?),
            UNHEALTHY_SECONDS => self.unhealthy_seconds = Some(seconds(1..=DAY)?),
            MAX_SIZE_CHANGE_PERCENT => {
                self.max_size_change_percent = Some(number('%', "a whole percentage", 0..=100_000)?)
            }
            POLICY if value.is_empty() || value.len() > 253 || value.contains([',', ' ']) => {
                return Err(ignored("write the name of one RolloutPolicy"));
            }
            POLICY => self.policy = Some(value.to_ascii_lowercase()),
            CHECKSUMS if value.eq_ignore_ascii_case("hold") => self.holds_checksums = true,
            CHECKSUMS => return Err(ignored("write hold, or remove it")),
            _ => return self.ignore(value, template),
        }
        Ok(())
    }

    /// An entry is a name, or `configmap/NAME` or `secret/NAME`.
    fn ignore(&mut self, list: &str, template: &PodTemplateSpec) -> Result<(), String> {
        let referred: Vec<_> = template.spec.iter().flat_map(references::all).map(|it| it.source()).collect();
        let mut stray = None;
        self.ignored.clear();
        for entry in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty()) {
            let means = |source: &&SourceRef| match entry.split_once('/') {
                None => source.name == entry,
                Some((kind, name)) => source.name == name && source_kind(kind) == Some(source.kind),
            };
            match referred.iter().filter(means).collect::<Vec<_>>()[..] {
                [] => stray = stray.or(Some(entry)),
                ref meant => self.ignored.extend(meant.iter().copied().cloned()),
            }
            self.ignored.sort();
            self.ignored.dedup();
        }
        match stray {
            None => Ok(()),
            Some(entry) if switch(entry).is_some() => {
                Err(format!("on a workload this is a list of sources: to opt out, write {AUTO}: \"false\""))
            }
            Some(entry) => {
                Err(format!("the pod template refers to no source {}: correct or remove it", quoted(entry)))
            }
        }
    }
}

fn source_kind(word: &str) -> Option<SourceKind> {
    match word.to_ascii_lowercase().trim_end_matches('s') {
        "configmap" | "cm" => Some(SourceKind::ConfigMap),
        "secret" => Some(SourceKind::Secret),
        _ => None,
    }
}

const SWITCH: &str = r#"write "true" or "false""#;

pub(crate) fn switch(value: &str) -> Option<bool> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "enabled" | "1" => Some(true),
        "false" | "no" | "off" | "disabled" | "0" => Some(false),
        _ => None,
    }
}

/// What to say about a key that is none of the `known`, if it was meant for Sluice.
fn misspelling(key: &str, known: &[&str]) -> Option<String> {
    let lower = key.to_ascii_lowercase();
    let (domain, name) = lower.split_once('/')?;
    let distance = |known: &&str| strsim::damerau_levenshtein(name, known.trim_start_matches("sluice.dev/"));
    let is_near = |known: &&str| distance(known) <= 2 || (name.len() > 3 && known.contains(name));
    let nearest = || known.iter().copied().filter(is_near).min_by_key(distance);
    let is_like_ours = domain == "sluice"
        || domain.starts_with("sluice.")
        || strsim::damerau_levenshtein(domain, "sluice.dev") <= 2;
    match is_like_ours.then(nearest)? {
        Some(meant) => Some(format!("is unknown: write {meant}")),
        None if domain == "sluice.dev" => Some(format!("is unknown: write one of {}", known.join(", "))),
        None => None,
    }
}

/// What a namespace's labels say.
pub fn namespace_wish(labels: &Labels) -> Option<bool> {
    switch(labels.get(AUTO)?)
}

pub fn namespace_faults(namespace: &ObjectMeta) -> Vec<String> {
    let in_labels = labels(namespace).iter().filter_map(|(key, value)| {
        let fault = match key.as_str() {
            AUTO => switch(value).is_none().then(|| format!("{} is ignored: {SWITCH}", quoted(value)))?,
            other => misspelling(other, &[AUTO])?,
        };
        Some(format!("metadata.labels[{key}]: {fault}"))
    });
    let in_annotations =
        annotations(namespace).keys().filter(|key| KEYS.contains(&key.as_str())).map(|key| {
            let fix = if key == AUTO { "make it a label" } else { "put it on a workload" };
            format!("metadata.annotations[{key}]: has no effect here: {fix}")
        });
    in_labels.chain(in_annotations).take(SHOWN).collect()
}
