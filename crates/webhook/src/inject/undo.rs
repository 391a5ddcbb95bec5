//! Takes an earlier injection out of a pod that was copied or restored from another, so that it can be
//! injected afresh. Only Sluice's own additions go, and mounts that were taken over get their volumes back.

use k8s_openapi::api::core::v1::{Container, VolumeMount};
use sluice_api::pod::{Injection, is_runner};
use sluice_api::revision::SourceRef;
use sluice_api::{copy, names};
use sluice_proto::layout;

use super::bypass::{environment_sources, source_of_all, source_of_one};
use super::patch::{self, Patch};
use super::{references, volumes};
use crate::pod::model::Pod;
use crate::sets::Set;

/// Whether the pod's spec, as opposed to its metadata, shows an injection.
pub fn is_injected(pod: &Pod) -> bool {
    if pod.spec.volumes.iter().flatten().any(|volume| volumes::is_ours(&volume.name)) {
        return true;
    }
    if references::all(&pod.spec).iter().any(|reference| copy::is_one(reference.name)) {
        return true;
    }
    let started = started(pod);
    !started.is_empty() && pod.containers().flat_map(environment_sources).any(|it| started.contains(&it.name))
}

/// Whether the spec shows that the pod, or one that it was copied from, had this set.
pub fn has_traces_of(pod: &Pod, set: &Set) -> bool {
    let mut layouts = pod.containers().filter(|it| runs_the_agent(it)).filter_map(layout_of);
    let is_named = |text: &str| {
        serde_json::from_str(text)
            .is_ok_and(|layout: layout::Layout| layout.sets.iter().any(|it| it.name == set.name))
    };
    let is_copied =
        |it: &references::Reference| copy::is_one(it.name) && set.sources().any(|source| it.is_to(&source));
    layouts.next().map_or_else(|| references::all(&pod.spec).iter().any(is_copied), is_named)
}

/// The names of the revisions that the pod's annotation says it started on.
fn started(pod: &Pod) -> Vec<String> {
    let sets = Injection::read(&pod.metadata).into_iter().flat_map(|injection| injection.sets);
    sets.map(|set| set.start.object_name(&set.name)).collect()
}

pub fn layout_of(container: &Container) -> Option<&str> {
    container.env.iter().flatten().find(|variable| variable.name == layout::ENV)?.value.as_deref()
}

/// The variable alone could be the application's own.
pub fn runs_the_agent(container: &Container) -> bool {
    layout_of(container).is_some()
        && container.volume_mounts.iter().flatten().any(|it| it.name == volumes::STATE)
}

/// References to copies get the names of these `sources` back. `keep` is a container that runs the agent but was
/// added by someone else.
pub fn spec(pod: &mut Pod, patch: &mut Patch, sources: &[SourceRef], keep: Option<&str>) {
    references::rename(&mut pod.spec, patch, |reference| {
        sources.iter().find(|source| reference.is_to(source)).map(|source| source.name.clone())
    });
    let started = started(pod);
    let is_revision = |source: Option<SourceRef>| source.is_some_and(|source| started.contains(&source.name));
    let spec = &mut *pod.spec;
    let added = |container: &Container| {
        let is_runner = container.volume_mounts.iter().flatten().any(|it| it.name == volumes::BIN)
            && is_runner(&container.name);
        is_runner || (runs_the_agent(container) && Some(container.name.as_str()) != keep)
    };
    patch.remove("/spec/initContainers", spec.init_containers.as_mut(), added);
    patch.remove("/spec/containers", Some(&mut spec.containers), added);
    let views: Vec<_> =
        spec.volumes.iter().flatten().filter(|it| it.empty_dir.is_some()).map(|it| it.name.clone()).collect();
    patch.remove("/spec/volumes", spec.volumes.as_mut(), |volume| volumes::is_ours(&volume.name));

    let originals: Vec<_> = spec.volumes.iter().flatten().map(|volume| volume.name.clone()).collect();
    for (place, container) in patch::containers(spec) {
        let completed = runs_the_agent(container);
        for (index, mount) in container.volume_mounts.iter_mut().flatten().enumerate() {
            if let Some(original) =
                originals.iter().find(|original| volumes::stands_in_for(&mount.name, original))
            {
                let mut restored = VolumeMount { name: original.clone(), ..mount.clone() };
                if views.contains(&mount.name) {
                    volumes::leave_view(&mut restored);
                }
                patch.repoint(format_args!("{place}/volumeMounts/{index}"), mount, restored);
            }
        }
        patch.remove(format_args!("{place}/volumeMounts"), container.volume_mounts.as_mut(), |it| {
            volumes::is_ours(&it.name)
        });
        patch.remove(format_args!("{place}/envFrom"), container.env_from.as_mut(), |it| {
            is_revision(source_of_all(it))
        });
        patch.remove(format_args!("{place}/env"), container.env.as_mut(), |it| {
            (completed && it.name == layout::ENV) || is_revision(source_of_one(it))
        });
    }
}

/// Removes the labels and annotations that describe another pod's life, but for those that are `wanted`.
pub fn metadata(pod: &mut Pod, patch: &mut Patch, wanted: impl Fn(&str) -> bool) {
    let per_set =
        |key: &str, name: fn(&str) -> String| key.contains(".sluice.dev/") && key.starts_with(&name(""));
    patch.remove_keys("/metadata/labels", &mut pod.metadata.labels, |key| {
        ([names::INJECTED, names::DETACHED, names::REPOINTED, names::RUNNERS].contains(&key)
            || per_set(key, names::revision))
            && !wanted(key)
    });
    patch.remove_keys("/metadata/annotations", &mut pod.metadata.annotations, |key| {
        ([names::INJECTION, names::DETACHED].contains(&key)
            || per_set(key, names::assignment)
            || per_set(key, names::restart))
            && !wanted(key)
    });
}
