//! Fits a set that has a profile or commands to one pod. A pod in which it cannot find its programs is not refused:
//! it gets `Replace`, and its record says why.

use std::borrow::Cow;

use sluice_adoption::Usage;
use sluice_api::program::{self, Program};
use sluice_api::spec::Effect;

use super::patch::Patch;
use super::undo;
use crate::pod::model::Pod;
use crate::sets::Set;

/// `None` if the set is the same for every pod.
pub fn fitted(set: &Set, pod: &Pod) -> Option<Set> {
    if !set.spec.effect_policy.runs_commands() {
        return None;
    }
    let (mut fitted, mut pod) = (set.clone(), Cow::Borrowed(pod));
    if undo::is_injected(&pod) {
        undo::spec(pod.to_mut(), &mut Patch::default(), &set.sources().collect::<Vec<_>>(), None);
    }
    match find(&mut fitted, &pod) {
        Ok(programs) => fitted.record.programs = programs,
        Err(why) => {
            fitted.spec.containers.clone_from(&set.spec.containers);
            fitted.record.unsuited = Some(set.spec.effect_policy.fallback(&why));
            (fitted.spec.effect_policy.kind, fitted.record.effect) = (Effect::Replace, Effect::Replace);
        }
    }
    Some(fitted)
}

/// Gives the set the pod's own mounts, if it lists none.
fn find(set: &mut Set, pod: &Pod) -> Result<Vec<Program>, String> {
    if set.spec.finds_its_mounts() {
        let sources: Vec<_> = set.sources().collect();
        set.spec.containers = Usage::of(&pod.spec).taken_over(set.spec.effect_policy.kind, &sources)?;
    }
    if pod.runs_to_completion() {
        return Ok(Vec::new());
    }
    let mounts = set.spec.containers.iter();
    let places =
        mounts.filter_map(|mount| Some((pod.listed(mount)?.name.as_str(), mount.mount_path.as_deref()?)));
    program::locate(&set.spec.effect_policy, &pod.spec, &places.collect::<Vec<_>>())
}
