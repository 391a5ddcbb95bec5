//! Sets that cannot serve the same pod. Only those evidently meant for the same pods are refused here.
//! For any others, the pod that matches both is refused when it is created.

use sluice_api::spec::Activation;
use sluice_api::{ConfigMapSet, ConfigMapSetSpec};

use super::{Problem, mounts, selector};

/// The conflicts of `set` with those of `others` in its namespace. It may be among them itself.
pub fn conflicts<'a>(set: &ConfigMapSet, others: impl IntoIterator<Item = &'a ConfigMapSet>) -> Vec<Problem> {
    let (own, spec) = (&set.metadata, &set.spec);
    let mut problems = Vec::new();
    for ConfigMapSet { metadata, spec: other, .. } in others {
        if metadata.namespace != own.namespace
            || metadata.name == own.name
            || metadata.deletion_timestamp.is_some()
        {
            continue;
        }
        let name = metadata.name.as_deref().unwrap_or_default();
        if exclude_list(spec).is_some() && exclude_list(spec) == exclude_list(other) {
            let message = format!("the set {name} keeps its own list there: choose another name");
            problems.push(Problem::new("spec.deletionGuard.excludeListConfigMap", message));
        }
        if selector::share_pods(&spec.selector, &other.selector) {
            on_one_pod(spec, other, &format!("the set {name}, which selects the same pods"), &mut problems);
        }
    }
    problems
}

fn on_one_pod(spec: &ConfigMapSetSpec, other: &ConfigMapSetSpec, whose: &str, problems: &mut Vec<Problem>) {
    for (index, mount) in spec.containers.iter().enumerate() {
        if let Some(how) = other.containers.iter().find_map(|theirs| mounts::clash(mount, theirs)) {
            problems.push(Problem::new(
                format!("spec.containers[{index}].mountPath"),
                format!("{how} of {whose}: choose a separate path, or selectors that do not overlap"),
            ));
        }
    }
    if let (Some(user), Some(theirs)) = (signal_user(spec), signal_user(other))
        && user != theirs
    {
        problems.push(Problem::new(
            "spec.effectPolicy.signal.runAsUser",
            format!("a pod's one agent cannot be both user {user} and user {theirs} of {whose}: use PostHook or ReStart for one of them"),
        ));
    }
    if let (Some(sidecar), Some(theirs)) = (spec.sidecar(), other.sidecar())
        && sidecar != theirs
    {
        problems.push(Problem::new(
            "spec.reloadSidecarConfig",
            format!(
                "a pod has one agent, and this differs from that of {whose}: make them equal, or remove one"
            ),
        ));
    }
}

fn exclude_list(spec: &ConfigMapSetSpec) -> Option<&str> {
    spec.deletion_guard.as_ref()?.exclude_list_config_map.as_deref()
}

fn signal_user(spec: &ConfigMapSetSpec) -> Option<u32> {
    let policy = &spec.effect_policy;
    if policy.kind.activation() == Activation::Signal { policy.signal.as_ref()?.run_as_user } else { None }
}
