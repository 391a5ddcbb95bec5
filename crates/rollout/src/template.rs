//! Delivery by the kubelet: what a workload's pod template should say. A template that names no revision means
//! the current one.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_api::pod::pin;
use sluice_api::revision::{Id, Stored};
use sluice_api::spec::{Field, Mount};
use sluice_api::workload::Kind;
use sluice_api::{ConfigMapSet, Labels, names, selector};

use crate::member::Member;
use crate::plan::Course;
use crate::pod::Membership;
use crate::release::Tie;
use crate::workload::{Template, Workload};
use crate::{Input, mounts};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Name(Id),
    /// Going back to the template as it was keeps the pods that were made from it.
    Clear,
}

/// A workload whose pods get the set's files, and would get them of one revision.
pub(crate) struct Follower<'a> {
    pub workload: &'a Arc<Workload>,
    pods: Vec<&'a Member<'a>>,
    named: Option<&'a str>,
}

/// The revision that templates should name, unless they are to be left as they are. A template names one revision
/// only, so a rotation ends a halt: the healthy pods could not get it otherwise.
pub(crate) fn target<'a>(
    input: &Input<'a>,
    members: &[Member],
    course: Course,
    current: Option<&'a Stored>,
    update: &'a Stored,
    errand: Option<&'a Stored>,
) -> Option<&'a Stored> {
    let is_update = |it: &Member| input.history.line(it.revision) == update.into();
    let is_stale = |it: &Member| input.history.head(it.revision).is_some_and(|head| head.id != it.revision);

    match course {
        _ if errand.is_some() => errand,
        Course::Forward { paused: false, .. } => Some(update),
        Course::Back | Course::Retreat => current,
        Course::Forward { paused: true, .. } if members.iter().any(is_update) => {
            members.iter().any(is_stale).then_some(update)
        }
        Course::Forward { paused: true, .. } | Course::Halt => current.filter(|current| {
            let is_abandoned =
                |it: &Member| it.broken && input.history.line(it.revision) != (*current).into();
            members.iter().any(|it| (is_stale(it) || is_abandoned(it)) && !is_update(it))
        }),
    }
}

pub(crate) fn followers<'a>(
    input: &Input<'a>,
    members: &'a [Member<'a>],
    revision: &Stored,
) -> Vec<Follower<'a>> {
    let all = input.workloads.iter().filter_map(|workload| {
        let template = workload.template_for(input.set)?;
        let pods: Vec<_> =
            members.iter().filter(|it| selector::matches(&template.selector, &it.seen.pod.labels)).collect();
        // Another webhook may add the listed container, and then only the pods show it.
        let gets_files =
            !pods.is_empty() || input.set.spec.containers.iter().any(|mount| template.has(mount));
        let may_run =
            pin(&template.metadata, &revision.set).is_none_or(|pin| pin == revision.manifest.custom_version);
        (gets_files && may_run).then(|| Follower { workload, pods, named: template.named(&revision.set) })
    });
    all.collect()
}

impl Template {
    pub fn is_selected_by(&self, set: &ConfigMapSet) -> bool {
        let label = |key: &str| value(&self.metadata.labels, key);
        selector::matches_by(&set.spec.selector, label) && label(names::INJECT) != Some("false")
    }

    /// The revision of `set` that it names.
    pub fn named(&self, set: &str) -> Option<&str> {
        value(&self.metadata.annotations, &names::revision(set))
    }

    pub(crate) fn has(&self, mount: &Mount) -> bool {
        let from_field = || match mount.name_from.as_ref()?.field_ref.field()? {
            Field::Label(key) => value(&self.metadata.labels, key),
            Field::Annotation(key) => value(&self.metadata.annotations, key),
        };
        mount
            .name
            .as_deref()
            .or_else(from_field)
            .is_some_and(|name| self.containers.iter().any(|it| it == name))
    }
}

fn value<'a>(map: &'a Option<Labels>, key: &str) -> Option<&'a str> {
    Some(map.as_ref()?.get(key)?)
}

/// What it takes to bring the workloads to `target`.
#[derive(Default)]
pub(crate) struct Retargeting<'a> {
    pub edits: Vec<(Arc<Workload>, Edit)>,
    /// By UID, StatefulSets' pods that are broken on another revision and would come back on the target.
    pub stranded: BTreeMap<&'a str, Id>,
    /// A pod whose workload is left alone, since its new pods would be refused, and why.
    pub obstacle: Option<(&'a str, String)>,
}

pub(crate) fn retarget<'a>(
    input: &Input,
    followers: &[Follower<'a>],
    to: &Stored,
    is_current: bool,
) -> Retargeting<'a> {
    let target = to.id;
    let mut all = Retargeting::default();
    for Follower { workload, pods, named } in followers {
        if pods.iter().any(|it| matches!(it.tie, Tie::Released(_))) {
            continue;
        }
        // Pods of an older template have no say in what the new one names.
        let staying = || pods.iter().filter(|it| !matches!(it.tie, Tie::Leaving(_)));
        let stale =
            |it: &&Member<'a>| Some((it.name(), mounts::stale_template(input, it.seen.membership, to)?));
        if let Some(obstacle) = staying().find_map(stale) {
            all.obstacle = Some(obstacle);
        } else if let Some(edit) = edit(*named, target, is_current, staying().map(|it| it.seen.membership)) {
            all.edits.push((Arc::clone(workload), edit));
        } else if workload.kind == Kind::StatefulSet && workload.observed {
            let first_updated = Some(workload.ordinals.start.saturating_add(workload.ordinals.partition));
            let stranded = pods
                .iter()
                .filter(|it| it.broken && it.revision != target && it.seen.pod.ordinal() >= first_updated);
            all.stranded.extend(stranded.map(|member| (member.uid(), target)));
        }
    }
    all
}

/// The edit that brings a workload to `target`, given what its template names and its pods.
fn edit<'a>(
    named: Option<&str>,
    target: Id,
    is_current: bool,
    pods: impl Iterator<Item = &'a Membership>,
) -> Option<Edit> {
    let original: Vec<_> = pods.filter(|pod| !pod.templated).map(|pod| pod.revision).collect();
    let original_serves = is_current && original.iter().all(|revision| *revision == target);
    match named {
        Some(named) if named == target.to_string() => None,
        None if original_serves => None,
        Some(_) if original_serves && !original.is_empty() => Some(Edit::Clear),
        _ => Some(Edit::Name(target)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn template_is_edited_only_when_its_pods_would_be_wrong() {
        let pod = |(revision, templated): (u64, bool)| {
            let revision = Id::from(revision);
            let injected = json!({"name": "web", "effect": "RollingUpdate", "shape": "", "start": revision, "containers": [], "views": []});
            let injected = serde_json::from_value(injected).unwrap();
            Membership { templated, ..Membership::new(injected) }
        };
        let name = || Some(Edit::Name(1.into()));
        let cases = [
            // what the template names, whether the target (1) is current, the pods
            (None, true, vec![(1, false)], None),
            (None, true, vec![(1, false), (2, true)], None),
            (None, true, vec![(2, false)], name()),
            (None, false, vec![], name()),
            (Some(1), false, vec![(2, false)], None),
            (Some(2), true, vec![(1, true), (2, true)], name()),
            (Some(2), true, vec![(1, false), (2, true)], Some(Edit::Clear)),
        ];
        for (named, is_current, pods, expected) in cases {
            let named = named.map(|id| Id::from(id).to_string());
            let pods: Vec<_> = pods.into_iter().map(pod).collect();
            assert_eq!(
                edit(named.as_deref(), 1.into(), is_current, pods.iter()),
                expected,
                "{named:?} {pods:?}"
            );
        }
    }
}
