//! Which of a pod's own mounts an effect with an agent takes over, or why it cannot serve the pod.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;
use sluice_api::limits;
use sluice_api::profile::Profile;
use sluice_api::program::{self, Place, Program};
use sluice_api::revision::SourceRef;
use sluice_api::spec::{Effect, EffectPolicy, Mount};

use crate::Usage;

const NONE_MOUNTED: &str = "it mounts none of its sources";

pub(crate) fn by_effect(effect: Effect, places: &[Place]) -> Result<Vec<Mount>, String> {
    let distinct: BTreeSet<_> = places.iter().map(|it| (it.container, it.path)).collect();
    match places.iter().find(|it| it.by_sub_path && !effect.activation().restarts()) {
        Some(it) => Err(format!("container {} mounts {} by subPath", it.container, crate::quoted(it.path))),
        None if distinct.is_empty() => Err(NONE_MOUNTED.into()),
        None if distinct.len() > limits::MOUNTS => {
            Err(format!("it has more than {} mounts of them", limits::MOUNTS))
        }
        None => {
            let mount = |(container, path): (&str, &str)| Mount {
                name: Some(container.into()),
                mount_path: Some(path.into()),
                ..Mount::default()
            };
            Ok(distinct.into_iter().map(mount).collect())
        }
    }
}

/// With the programs that the policy's profile finds behind them.
pub fn by_profile(
    policy: &EffectPolicy,
    pod: &PodSpec,
    sources: &[SourceRef],
) -> Result<(Vec<Mount>, Vec<Program>), String> {
    let usage = Usage::of(pod);
    let places = Some(usage.places(sources)).filter(|places| !places.is_empty()).ok_or(NONE_MOUNTED)?;
    let programs = program::locate(policy, pod, &places)?;
    let reloaded = program::reloaded(policy, pod, &programs, &places);
    match programs.iter().find(|program| reloaded.iter().all(|it| it.container != program.container)) {
        Some(idle) => Err(format!(
            "container {} mounts nothing that a reload is shown to read: mount its main file",
            idle.container
        )),
        None => Ok((by_effect(policy.kind, &reloaded)?, programs)),
    }
}

/// A profile for a program that the pod runs, and that would serve it.
pub fn suggested_profile(pod: &PodSpec, sources: &[SourceRef]) -> Option<&'static Profile> {
    Profile::all().iter().find(|profile| {
        let (_, programs) = by_profile(&EffectPolicy::of(profile), pod, sources).unwrap_or_default();
        let is_found = |name: &String| programs.iter().any(|program| program.container == *name);
        pod.containers.iter().any(|it| is_found(&it.name) && program::runs(profile, it))
    })
}
