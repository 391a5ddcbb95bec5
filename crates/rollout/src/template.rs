//! `RollingUpdate`: what a workload's pod template should say. A template that names no revision means
//! the current one.

use sluice_api::revision::Id;

use crate::member::Member;
use crate::plan::Course;
use crate::pod::Membership;

#[derive(Debug, PartialEq)]
pub enum Edit {
    Name(Id),
    /// Going back to the template as it was keeps the pods that were made from it.
    Clear,
}

/// The revision that templates should name, unless they are to be left as they are.
pub(crate) fn target(course: Course, current: Option<Id>, update: Id) -> Option<Id> {
    match course {
        Course::Forward { paused: false, .. } => Some(update),
        Course::Back | Course::Retreat => current,
        Course::Forward { paused: true, .. } | Course::Halt => None,
    }
}

/// StatefulSets' pods that are broken on another revision. A StatefulSet would wait for them for ever.
pub(crate) fn stranded(members: &[Member], target: Id) -> Vec<String> {
    let stranded = members.iter().filter(|member| {
        let ordered = member.seen.pod.owner.as_ref().is_some_and(|owner| owner.ordinal.is_some());
        ordered && member.broken && member.seen.membership.pin.is_none() && member.revision != target
    });
    stranded.map(|member| member.name().into()).collect()
}

/// The edit that brings a workload to `target`, given what its template names and its pods.
pub fn edit<'a>(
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
            Membership {
                injected,
                revision,
                assignment: Default::default(),
                restart: None,
                pin: None,
                templated,
            }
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
