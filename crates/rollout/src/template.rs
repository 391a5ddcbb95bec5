//! `RollingUpdate`: what a workload's pod template should say. A template that names no revision means
//! the current one.

use sluice_api::revision::Id;

use crate::pod::Membership;

#[derive(Debug, PartialEq)]
pub enum Edit {
    Name(Id),
    /// Going back to the template as it was keeps the pods that were made from it.
    Clear,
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
