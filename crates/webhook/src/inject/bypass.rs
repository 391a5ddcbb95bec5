//! Finds the ways in which an edit to a source would reach a pod around its set's pacing.

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar};
use sluice_adoption::hold;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::{Labels, names};

use super::mounts::{Mounts, same_path};
use super::takeover::Original;
use crate::pod::model::Pod;

/// The other remedy for a checksum.
pub const OR_HOLD: &str = ", or add the annotation sluice.dev/checksums: hold";

pub fn in_pod(pod: &Pod, mounts: &Mounts) -> Vec<String> {
    let set = mounts.set;
    if set.spec.data_from.is_empty() || set.adopter.is_some() {
        return Vec::new();
    }
    let mut warnings: Vec<_> = in_annotations(pod.metadata.annotations.as_ref()).collect();
    for container in pod.containers() {
        let name = &container.name;
        let mut read: Vec<_> = environment_sources(container)
            .filter(|source| set.reads(source) && !set.takes_whole(source))
            .collect();
        read.sort();
        read.dedup();
        warnings.extend(read.iter().map(|source| {
            format!("container {name} takes variables from {source}, of which the set takes only some items, so any restart gives it unchecked edits")
        }));
        for own in container.volume_mounts.iter().flatten() {
            let taken = mounts
                .attachments
                .iter()
                .any(|it| it.container == name && same_path(it.path, &own.mount_path));
            if taken || set.copies_other_mounts || mounts.copied.contains(&&*own.name) {
                continue;
            }
            let parts = Original::behind(pod, own).into_iter().flat_map(|original| original.parts);
            warnings.extend(parts.filter(|part| set.reads(&part.source)).map(|part| {
                format!(
                    "container {name} mounts {} at {}, where edits arrive unpaced: list that path in \
                     spec.containers",
                    part.source, own.mount_path
                )
            }));
        }
    }
    warnings
}

/// Annotations that replace every pod when a source changes.
pub fn in_annotations(annotations: Option<&Labels>) -> impl Iterator<Item = String> {
    let is_held = annotations.is_some_and(|all| all.contains_key(names::CHECKSUMS));
    annotations.into_iter().flatten().filter_map(move |(key, value)| {
        let (domain, name) = key.split_once('/').unwrap_or(("", key));
        let (by, or) = if domain.ends_with("reloader.stakater.com") {
            (["auto", "search", "reload"].contains(&name) && value != "false").then_some(("Reloader", ""))?
        } else {
            (!is_held && hold::is_checksum(key)).then_some(("the workload", OR_HOLD))?
        };
        Some(format!("the annotation {key} has {by} replace every pod when a source changes: remove it{or}"))
    })
}

pub fn environment_sources(container: &Container) -> impl Iterator<Item = SourceRef> {
    let whole = container.env_from.iter().flatten().filter_map(source_of_all);
    whole.chain(container.env.iter().flatten().filter_map(source_of_one))
}

fn source(config_map: Option<&String>, secret: Option<&String>) -> Option<SourceRef> {
    let of = |kind, name: Option<&String>| name.map(|name| SourceRef { kind, name: name.clone() });
    of(SourceKind::ConfigMap, config_map).or_else(|| of(SourceKind::Secret, secret))
}

pub fn source_of_all(from: &EnvFromSource) -> Option<SourceRef> {
    source(from.config_map_ref.as_ref().map(|it| &it.name), from.secret_ref.as_ref().map(|it| &it.name))
}

pub fn source_of_one(variable: &EnvVar) -> Option<SourceRef> {
    let from = variable.value_from.as_ref()?;
    source(
        from.config_map_key_ref.as_ref().map(|it| &it.name),
        from.secret_key_ref.as_ref().map(|it| &it.name),
    )
}
