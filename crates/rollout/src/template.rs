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
