//! Fits a set that has a profile or commands to one pod. A pod in which it cannot find its programs is not refused:
//! it gets `Replace`, and its record says why.

use std::borrow::Cow;

use sluice_adoption::by_profile;
use sluice_api::program::{self, Place, Program};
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
        Ok(_) if pod.runs_to_completion() => {}
        Ok(programs) => fitted.record.programs = programs,
        Err(why) => {
            fitted.copies_other_mounts = true;
            fitted.record.unsuited = Some(set.spec.effect_policy.fallback(&why));
            (fitted.spec.effect_policy.kind, fitted.record.effect) = (Effect::Replace, Effect::Replace);
        }
    }
    Some(fitted)
}

/// Gives the set the pod's own mounts, if it lists none.
fn find(set: &mut Set, pod: &Pod) -> Result<Vec<Program>, String> {
    let policy = &set.spec.effect_policy;
    if set.spec.finds_its_mounts() {
        let (mounts, programs) = by_profile(policy, &pod.spec, &set.sources().collect::<Vec<_>>())?;
        (set.spec.containers, set.copies_other_mounts) = (mounts, true);
        return Ok(programs);
    }
    let places = set.spec.containers.iter().filter_map(|mount| {
        Some(Place {
            container: &pod.listed(mount)?.name,
            path: mount.mount_path.as_ref()?,
            ..Place::default()
        })
    });
    program::locate(policy, &pod.spec, &places.collect::<Vec<_>>())
}
