//! Points a pod's own references at copies of their sources. Only names change, so the kubelet gives the pod the
//! same files, modes, owners and variables as it would have. With `Replace` that is done to every reference. With
//! other effects it is done to variables, and to the volumes that cannot be taken over or that a profile leaves.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, VolumeMount};
use sluice_api::condition::Kind;
use sluice_api::copy::{Needs, Use};
use sluice_api::revision::{Manifest, SourceRef};

use super::mounts::{Mounts, same_path};
use super::patch::Patch;
use super::references::{self, Holder, Reference};
use super::{Choice, undo};
use crate::pod::model::Pod;
use crate::sets::Set;

/// What one set does to a pod's references.
#[derive(Default)]
pub struct Copies {
    pub uses: Vec<Use>,
    /// The containers that read them.
    pub containers: Vec<String>,
    /// The sources of the set that the pod goes on reading live, as its revision has no copy that would do.
    pub live: Vec<SourceRef>,
    volumes: Vec<String>,
}

/// The mounts of a volume that no set has taken over.
fn mounts_of<'a>(pod: &'a Pod, volume: &str, laid: &[Mounts]) -> Vec<(&'a Container, &'a VolumeMount)> {
    let all = pod.containers().flat_map(|it| it.volume_mounts.iter().flatten().map(move |mount| (it, mount)));
    let is_taken = |container: &Container, mount: &VolumeMount| {
        let mut attachments = laid.iter().flat_map(|mounts| &mounts.attachments);
        attachments.any(|it| it.container == container.name && same_path(it.path, &mount.mount_path))
    };
    all.filter(|(container, mount)| mount.name == volume && !is_taken(container, mount)).collect()
}

/// The references that the set would point at copies, by source. The kubelet ignores a volume that is not mounted.
fn candidates<'a>(pod: &'a Pod, mounts: &Mounts, laid: &[Mounts]) -> BTreeMap<SourceRef, Vec<Reference<'a>>> {
    let (set, mut by_source) = (mounts.set, BTreeMap::<_, Vec<_>>::new());
    let is_candidate = |reference: &Reference| match reference.holder {
        Holder::Container(_) => true,
        Holder::Volume(volume) => {
            (set.copies_other_mounts || mounts.copied.contains(&&*volume.name))
                && !mounts_of(pod, &volume.name, laid).is_empty()
        }
    };
    for reference in references::all(&pod.spec).into_iter().filter(is_candidate) {
        by_source.entry(reference.source()).or_default().push(reference);
    }
    by_source
}

/// The sources of which a hub has to make copies, as the revision is stored without.
pub fn lacking(pod: &Pod, choice: &Choice, mounts: &Mounts) -> Vec<SourceRef> {
    let status = &choice.set.status;
    let is_fresh = status.observed_generation == choice.set.generation;
    // A source of which the revision has no file may also have been added to the set since.
    let is_known = |source: &SourceRef, references: &[Reference]| {
        let exists = status.sources.iter().any(|seen| (seen.kind, &seen.name) == (source.kind, &source.name));
        let is_empty = status.update_revision == Some(choice.id) && !status.is(Kind::Stalled);
        let can_do_without = |it: &Reference| it.optional || (exists && it.keys.is_empty());
        choice.manifest.files_of(source).next().is_some()
            || (is_fresh && (!exists || is_empty) && references.iter().all(can_do_without))
    };
    let sources = candidates(pod, mounts, std::slice::from_ref(mounts)).into_iter();
    let copied =
        sources.filter(|(source, references)| choice.has_whole(source) && is_known(source, references));
    copied.map(|(source, _)| source).collect()
}

/// Whether the pod could not start on copies from this revision.
pub fn cannot_start(pod: &Pod, set: &Set, manifest: &Manifest) -> bool {
    let mounts = Mounts::none(set);
    let mut sources = candidates(pod, &mounts, &[]).into_iter();
    sources.any(|(source, references)| {
        summary(pod, source, String::new(), &references, &[]).missing(manifest).is_some()
    })
}

impl Copies {
    /// A source that one of the `earlier` sets has copied is left to that set.
    pub fn plan(pod: &Pod, choice: &Choice, mounts: &Mounts, laid: &[Mounts], earlier: &[Self]) -> Self {
        let mut copies = Self::default();
        if choice.set.spec.data_from.is_empty() && choice.manifest.copies.is_empty() {
            return copies;
        }
        for (source, references) in candidates(pod, mounts, laid) {
            if earlier.iter().flat_map(|it| &it.uses).any(|used| used.source == source) {
                continue;
            }
            let used = choice
                .copy_of(&source)
                .map(|copy| summary(pod, source.clone(), copy.into(), &references, laid));
            // A copy never gains a key, and the source may have it by now.
            let Some(used) = used.filter(|used| used.missing(&choice.manifest).is_none()) else {
                copies.live.extend(choice.set.takes_whole(&source).then_some(source));
                continue;
            };
            for reference in &references {
                let readers = match reference.holder {
                    Holder::Container(container) => vec![container],
                    Holder::Volume(volume) => {
                        copies.volumes.push(volume.name.clone());
                        mounts_of(pod, &volume.name, laid)
                            .into_iter()
                            .map(|(container, _)| container)
                            .collect()
                    }
                };
                copies.containers.extend(readers.into_iter().map(|container| container.name.clone()));
            }
            copies.uses.push(used);
        }
        if choice.set.adopter.is_some() {
            // Reloader's annotations can name a source that the application reads from the API server.
            let referred = references::all(&pod.spec);
            let mut unreferred: Vec<_> =
                choice.set.sources().filter(|source| !referred.iter().any(|it| it.is_to(source))).collect();
            unreferred.sort();
            unreferred.dedup();
            let object = |source: &SourceRef| choice.copy_of(source).unwrap_or_default().into();
            copies.uses.extend(unreferred.iter().map(|it| summary(pod, it.clone(), object(it), &[], laid)));
        }
        copies
    }

    pub fn apply(&self, pod: &mut Pod, patch: &mut Patch) {
        if self.uses.is_empty() {
            return;
        }
        references::rename(&mut pod.spec, patch, |reference| {
            let is_meant = match reference.holder {
                Holder::Container(container) => !undo::runs_the_agent(container),
                Holder::Volume(volume) => self.volumes.contains(&volume.name),
            };
            self.uses
                .iter()
                .find(|used| is_meant && reference.is_to(&used.source))
                .map(|used| used.object.clone())
        });
    }
}

fn summary(pod: &Pod, source: SourceRef, object: String, references: &[Reference], laid: &[Mounts]) -> Use {
    let sorted = |keys: Vec<&str>| {
        let distinct: std::collections::BTreeSet<_> = keys.into_iter().collect();
        distinct.into_iter().map(Into::into).collect()
    };
    let read: Option<Vec<_>> = references.iter().map(|reference| keys_read(pod, reference, laid)).collect();
    let required = || references.iter().filter(|reference| !reference.optional);
    let keys = sorted(required().flat_map(|reference| reference.keys.clone()).collect());
    let needs = Needs { source: required().next().is_some(), keys };
    Use { source, object, keys: sorted(read.unwrap_or_default().concat()), needs }
}

/// `None` for all. A volume that is only mounted file by file shows no other key.
fn keys_read<'a>(pod: &'a Pod, reference: &Reference<'a>, laid: &[Mounts]) -> Option<Vec<&'a str>> {
    match reference.holder {
        _ if !reference.keys.is_empty() => Some(reference.keys.clone()),
        Holder::Container(_) => None,
        Holder::Volume(volume) => {
            let is_a_key = |path: &&str| {
                !path.is_empty() && *path != "." && !path.starts_with("..") && !path.contains('/')
            };
            let mounts = mounts_of(pod, &volume.name, laid).into_iter();
            mounts.map(|(_, mount)| mount.sub_path.as_deref().filter(is_a_key)).collect()
        }
    }
}
