//! What a revision means for the files that a pod has mounted: whether the pod can take it at all, and which
//! of its containers would notice.

use std::cell::RefCell;
use std::ops::Range;

use k8s_openapi::api::core::v1::PodSpec;
use sluice_api::condition::Reason;
use sluice_api::revision::{Id, Manifest, SourceKind, SourceRef, Stored};
use sluice_api::spec::{Delivery, Origin};
use sluice_api::view::{Shown, is_within};
use sluice_api::{Stall, names};

use crate::Input;
use crate::clock::after;
use crate::member::Member;
use crate::pod::{Life, Membership, Pod};
use crate::stage::{Observed, Stage};

/// The content of revisions, as far as it is at hand.
pub trait Contents {
    fn file(&self, revision: Id, path: &str) -> Option<&[u8]>;
}

/// One container's mount of one of a set's views.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub container: String,
    pub view: usize,
    /// The file or directory of the view that it shows. Empty for all of it.
    pub sub_path: String,
}

impl Mount {
    /// The mounts of the `listed` containers, for a set that has the pod's `views`.
    pub(crate) fn all(spec: &PodSpec, listed: &[String], views: Range<usize>) -> Vec<Self> {
        let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
        let mut all = Vec::new();
        for container in containers.filter(|container| listed.contains(&container.name)) {
            all.extend(container.volume_mounts.iter().flatten().filter_map(|mount| {
                let number = mount.name.strip_prefix(names::FILES_VOLUME)?.split('-').next()?.parse().ok()?;
                // The first part of the path is the view's directory in its volume.
                let sub_path =
                    mount.sub_path.as_ref().and_then(|path| path.split_once('/')).unwrap_or_default().1;
                views.contains(&number).then(|| Self {
                    container: container.name.clone(),
                    view: number - views.start,
                    sub_path: sub_path.split('/').filter(|part| *part != ".").collect::<Vec<_>>().join("/"),
                })
            }));
        }
        all.shrink_to_fit();
        all
    }
}

/// Refuses a new revision that lacks a file which a serving pod mounts by name.
pub fn check<'a>(set: &str, pods: impl Iterator<Item = &'a Pod>, manifest: &Manifest) -> Result<(), Stall> {
    for pod in pods.filter(|pod| pod.life == Life::Serving) {
        let membership = pod.membership(set).filter(|membership| membership.delivery() == Delivery::Agent);
        if let Some(path) = membership.and_then(|membership| missing_file(membership, manifest)) {
            let message = format!(
                "pod {} mounts {path:?}, which the revision lacks; keep that file until the pod is replaced",
                pod.name
            );
            return Err(Stall::new(Reason::FileMissing, message));
        }
    }
    Ok(())
}

fn missing_file<'a>(membership: &'a Membership, manifest: &Manifest) -> Option<&'a str> {
    membership.injected.views.iter().find_map(|view| view.missing(manifest))
}

/// Why the pod would lose files that it needs if it were given `to`.
pub(crate) fn misfit(input: &Input, membership: &Membership, to: &Stored) -> Option<String> {
    if let Some(path) = missing_file(membership, &to.manifest) {
        return Some(format!("it mounts {path:?}, which revision {} lacks", to.id));
    }
    Some(describe_loss(lost_source(input, membership, to)?, to))
}

/// Why a new pod from the same template as this one would be refused on `to`.
pub(crate) fn stale_template(input: &Input, membership: &Membership, to: &Stored) -> Option<String> {
    lost_source(input, membership, to)
        .filter(|source| !reads(input, source))
        .map(|source| describe_loss(source, to))
}

fn describe_loss(source: &SourceRef, to: &Stored) -> String {
    format!("it mounts {source}, which is not a source of revision {}", to.id)
}

/// A source whose mount was taken over, and which `to` would leave empty.
fn lost_source<'a>(input: &Input, membership: &'a Membership, to: &Stored) -> Option<&'a SourceRef> {
    let has = |stored: &Stored, source| {
        stored.manifest.files.iter().any(|file| file.source.as_ref() == Some(source))
    };
    let mounted = membership.injected.views.iter().flat_map(|view| &view.sources).map(|taken| &taken.source);
    mounted.filter(|source| !has(to, source)).find(|source| {
        let held = [membership.injected.start, membership.revision].map(|id| input.history.get(id));
        // A source that the set still reads is just empty, unless the revision is from before it was added.
        let with_files = held.into_iter().flatten().find(|held| has(held, source));
        with_files.is_some_and(|held| {
            !reads(input, source) || (to.created < held.created && input.update != Ok(to.id))
        })
    })
}

fn reads(input: &Input, source: &SourceRef) -> bool {
    let is = |kind, name: &String| (source.kind, &source.name) == (kind, name);
    input.sources.iter().any(|seen| is(seen.kind, &seen.name))
        || input.set.spec.data_from.iter().any(|entry| match entry.origin() {
            Some(Origin::ConfigMap(by)) => is(SourceKind::ConfigMap, &by.name),
            Some(Origin::Secret(by)) => is(SourceKind::Secret, &by.name),
            Some(Origin::Selector(_)) | None => false,
        })
}

/// The revision that the pod confirmed last, if its containers have been running since before it was moved.
fn undisturbed_revision(seen: &Observed) -> Option<Id> {
    // A container's start has whole seconds only.
    let is_older = |started| after(started, 1) <= seen.membership.assignment.start();
    let is_undisturbed = seen.pod.listed(seen.membership).all(|it| it.started().is_some_and(is_older));
    seen.answer()?.accepted_revision.filter(|_| is_undisturbed)
}

/// Finds the containers that a move leaves as they are. Most pods of a set have the same mounts, so each
/// answer is worked out once.
pub(crate) struct Comparer<'a> {
    input: &'a Input<'a>,
    known: RefCell<Vec<Comparison<'a>>>,
}

struct Comparison<'a> {
    revisions: [Id; 2],
    pod: &'a Membership,
    unchanged: Vec<String>,
}

impl<'a> Comparer<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        Self { input, known: RefCell::default() }
    }

    /// The containers that have the same files in `to` as in every revision that they may have loaded.
    pub fn unchanged(&self, member: &Member<'a>, to: Id) -> Vec<String> {
        let pod = member.seen.membership;
        let stage = member.seen.stage();
        if pod.mounts.is_empty() || matches!(stage, Stage::Reset | Stage::Unconfirmed) {
            return Vec::new();
        }
        let loaded = if stage == Stage::Suspended { undisturbed_revision(&member.seen) } else { None };
        let (revisions, mut known) = ([loaded.unwrap_or(pod.revision), to], self.known.borrow_mut());
        let is_alike = |it: &&Comparison| {
            it.revisions == revisions
                && it.pod.mounts == pod.mounts
                && it.pod.injected.views == pod.injected.views
        };
        let mut unchanged = known.iter().find(is_alike).map(|it| it.unchanged.clone()).unwrap_or_else(|| {
            let unchanged = self.compare(pod, revisions).unwrap_or_default();
            known.push(Comparison { revisions, pod, unchanged: unchanged.clone() });
            unchanged
        });
        if stage != Stage::Confirmed && loaded.is_none() {
            unchanged.retain(|name| !crate::restart::containers(&member.seen).any(|due| due == name));
        }
        unchanged
    }

    /// `None` if all must be taken as changed.
    fn compare(&self, pod: &Membership, [from, to]: [Id; 2]) -> Option<Vec<String>> {
        let (from, to) = (self.input.history.get(from)?, self.input.history.get(to)?);
        if from.manifest.custom_version != to.manifest.custom_version {
            return None;
        }
        let files = |mount: &Mount, stored: &'a Stored| -> Option<Vec<(String, &[u8])>> {
            let shown = pod.injected.views.get(mount.view)?.project(&stored.manifest).into_iter();
            let with_content =
                |it: Shown| Some((it.path.to_owned(), self.input.contents.file(stored.id, &it.file.path)?));
            let mounted = shown.filter(|it| is_within(it.path.trim_start_matches("./"), &mount.sub_path));
            mounted.map(with_content).collect()
        };
        let is_same = |mount| files(mount, from).is_some_and(|before| Some(before) == files(mount, to));
        let is_unchanged = |name: &&String| {
            let mut mounts = pod.mounts.iter().filter(|mount| mount.container == **name).peekable();
            mounts.peek().is_some() && mounts.all(is_same)
        };
        Some(pod.injected.containers.iter().filter(is_unchanged).cloned().collect())
    }
}
