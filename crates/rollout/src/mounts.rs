//! What a revision means for the files that a pod has mounted: whether the pod can take it at all, and which
//! of its containers would notice.

use std::cell::RefCell;
use std::ops::Range;

use k8s_openapi::api::core::v1::PodSpec;
use sluice_api::condition::Reason;
use sluice_api::copy::Use;
use sluice_api::revision::{File, Id, Manifest, SourceKind, SourceRef, Stored};
use sluice_api::spec::{Activation, Delivery, Origin};
use sluice_api::view::{Shown, View, is_within};
use sluice_api::workload::is_adopted;
use sluice_api::{ConfigMapSetSpec, Stall, names};

use crate::Input;
use crate::clock::after;
use crate::member::Member;
use crate::pod::{Life, Membership, Pod};
use crate::stage::{Observed, Stage};

/// The content of revisions, as far as it is at hand.
pub trait Contents {
    fn file(&self, revision: Id, file: &File) -> Option<&[u8]>;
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

/// Refuses a new revision that lacks what a serving pod refers to by name, or gives one of its directories a file twice.
pub fn check<'a>(set: &str, pods: impl Iterator<Item = &'a Pod>, manifest: &Manifest) -> Result<(), Stall> {
    for pod in pods.filter(|pod| pod.life == Life::Serving) {
        let Some(membership) = pod.membership(set) else { continue };
        if let Some(clash) = membership.injected.views.iter().find_map(|view| view.clash(manifest)) {
            return Err(Stall::new(
                Reason::DuplicateFile,
                format!("in one directory of pod {}, {clash}", pod.name),
            ));
        }
        // Its workload's next template may need other files.
        if membership.activation() == Activation::WorkloadRollout {
            continue;
        }
        if let Some(what) = missing_key(membership, manifest) {
            let message = format!(
                "pod {} cannot start without {what}, which the revision lacks; keep that until no pod refers to it",
                pod.name
            );
            return Err(Stall::new(Reason::FileMissing, message));
        }
        if let Some(path) = missing_file(membership, manifest) {
            let message = format!(
                "pod {} mounts {path:?}, which the revision lacks; keep that file until the pod is replaced",
                pod.name
            );
            return Err(Stall::new(Reason::FileMissing, message));
        }
    }
    Ok(())
}

/// With no pod to say how the sources are mounted, refuses a revision in which two of them come to share a path.
/// It would be current at once, and the next pod might be refused.
pub fn check_untried(spec: &ConfigMapSetSpec, current: &Manifest, manifest: &Manifest) -> Result<(), Stall> {
    let mounted = spec.containers.iter().filter(|mount| mount.mount_path.is_some());
    let mut views = mounted.map(|mount| View { files: mount.files.clone(), ..View::default() });
    let clash = views.find_map(|view| view.clash(manifest).filter(|_| view.clash(current).is_none()));
    clash.map_or(Ok(()), |clash| Err(Stall::new(Reason::DuplicateFile, clash)))
}

fn missing_file<'a>(membership: &'a Membership, manifest: &Manifest) -> Option<&'a str> {
    membership.injected.views.iter().find_map(|view| view.missing(manifest))
}

fn missing_key(membership: &Membership, manifest: &Manifest) -> Option<String> {
    membership.injected.uses.iter().find_map(|used| used.missing(manifest))
}

/// Why a new pod from the same template as this one could not start on `to`.
pub(crate) fn unstartable(input: &Input, membership: &Membership, to: &Stored) -> Option<String> {
    let lacking = missing_key(membership, &to.manifest)
        .map(|what| format!("it needs {what}, which revision {} lacks", to.id));
    lacking.or_else(|| stale_template(input, membership, to))
}

/// Why the pod would lose files that it needs if it were given `to`.
pub(crate) fn misfit(input: &Input, membership: &Membership, to: &Stored) -> Option<String> {
    if let Some(path) = missing_file(membership, &to.manifest) {
        return Some(format!("it mounts {path:?}, which revision {} lacks", to.id));
    }
    let clash = membership.injected.views.iter().find_map(|view| view.clash(&to.manifest));
    clash.or_else(|| Some(describe_loss(lost_source(input, membership, to)?, to)))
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
    /// Whether what a pod takes from one source differs between two revisions.
    known_uses: RefCell<Vec<(&'a Use, [Id; 2], bool)>>,
}

struct Comparison<'a> {
    revisions: [Id; 2],
    pod: &'a Membership,
    unchanged: Vec<String>,
}

impl<'a> Comparer<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        Self { input, known: RefCell::default(), known_uses: RefCell::default() }
    }

    /// Whether `to` differs in anything that the pod keeps for life.
    pub fn needs_new_pod(&self, pod: &'a Membership, to: Id) -> bool {
        let (injected, history) = (&pod.injected, self.input.history);
        if injected.live {
            return true;
        }
        if to == injected.start || to == pod.held() {
            return false;
        }
        // An annotation changes an adopted workload's effect, and nobody restarts its pods for that.
        let set = self.input.set;
        let policy = &set.spec.effect_policy;
        if is_adopted(&set.metadata) && (injected.effect, &injected.profile) != (policy.kind, &policy.profile)
        {
            return true;
        }
        // It has no runner, and would take the revision unchecked.
        if policy.runs_commands() && pod.delivery() == Delivery::Agent && injected.programs.is_empty() {
            return true;
        }
        if !pod.may_need_replacing() {
            return false;
        }
        let Some((from, to)) = history.get(injected.start).zip(history.get(to)) else { return true };
        let takes_all = !injected.views.is_empty() || injected.exported || injected.shape.is_empty();
        let is_renamed = from.manifest.is_renamed_in(&to.manifest);
        // The pod may be reading a source live that the set did not have then.
        let has_more = || to.manifest.copies.iter().any(|it| from.manifest.copy_of(&it.source).is_none());
        (pod.delivery() == Delivery::Kubelet && (takes_all || is_renamed || has_more()))
            || injected.uses.iter().any(|used| self.differs(used, from, to))
    }

    fn differs(&self, used: &'a Use, from: &'a Stored, to: &'a Stored) -> bool {
        if to.manifest.copy_of(&used.source).is_some_and(|copy| copy.object == used.object) {
            return false;
        }
        let (revisions, mut known) = ([from.id, to.id], self.known_uses.borrow_mut());
        if let Some((.., differs)) = known.iter().find(|it| (it.0, it.1) == (used, revisions)) {
            return *differs;
        }
        let taken = |stored: &'a Stored| -> Option<Vec<_>> {
            let files = stored.manifest.files.iter();
            let read =
                files.filter(|it| it.source.as_ref() == Some(&used.source) && used.reads(it.source_key()));
            read.map(|it| Some((it.source_key(), it.binary, self.input.contents.file(stored.id, it)?)))
                .collect()
        };
        let is_absent =
            |stored: &Stored| stored.manifest.copy_of(&used.source).is_some_and(|copy| copy.absent);
        let differs = (used.needs.source && is_absent(from) != is_absent(to))
            || taken(from).is_none_or(|before| Some(before) != taken(to));
        known.push((used, revisions, differs));
        differs
    }

    /// The containers that have the same files in `to` as in every revision that they may have loaded.
    pub fn unchanged(&self, member: &Member<'a>, to: Id) -> Vec<String> {
        let pod = member.seen.membership;
        let stage = member.seen.stage();
        let was_reset = member.seen.report.is_some_and(|report| report.lost_assignment.is_some());
        if pod.mounts.is_empty() || was_reset || matches!(stage, Stage::Reset | Stage::Unconfirmed) {
            return Vec::new();
        }
        let loaded = if stage == Stage::Suspended { undisturbed_revision(&member.seen) } else { None };
        let (revisions, mut known) = ([loaded.unwrap_or(pod.held()), to], self.known.borrow_mut());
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
        if from.manifest.is_renamed_in(&to.manifest) {
            return None;
        }
        let files = |mount: &Mount, stored: &'a Stored| -> Option<Vec<(String, &[u8])>> {
            let shown = pod.injected.views.get(mount.view)?.project(&stored.manifest).into_iter();
            let with_content =
                |it: Shown| Some((it.path.to_owned(), self.input.contents.file(stored.id, it.file)?));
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
