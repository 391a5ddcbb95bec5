//! Lays one set's `containers` over a pod: the distinct directories that it needs, and who mounts each
//! where. A mount of the set's own sources at the same path is taken over, and any other at that path is a clash.

use std::collections::BTreeSet;
use std::path::Path;

use k8s_openapi::api::core::v1::{Container, VolumeMount, VolumeProjection};
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::SourceRef;
use sluice_api::spec::{Activation, Mount};
use sluice_api::view::View;
use sluice_proto::layout::Modes;

use super::takeover::{self, Original};
use super::{Choice, Error, needs_agent, references};
use crate::pod::model::Pod;
use crate::sets::Set;

#[derive(Default)]
pub struct Directory<'a> {
    pub view: View,
    pub modes: Modes,
    /// The pod's own volume that this stands in for.
    pub replaces: Option<&'a str>,
    /// The sources of that volume that are not the set's. The kubelet goes on serving those.
    pub rest: Vec<VolumeProjection>,
    /// Whether a program may need root to own its files.
    pub is_read_by_group: bool,
}

pub struct Attachment<'a> {
    pub container: &'a str,
    pub path: &'a str,
    pub sub_path: Option<&'a str>,
    pub sub_path_expr: Option<&'a str>,
    /// An index into the directories.
    pub directory: usize,
}

pub struct Mounts<'a> {
    pub set: &'a Set,
    pub directories: Vec<Directory<'a>>,
    pub attachments: Vec<Attachment<'a>>,
    /// The containers that get variables, and of which files.
    pub environments: Vec<(&'a Container, &'a [String])>,
    /// The pod's own volumes that are listed and cannot be taken over, and are pointed at copies instead.
    pub copied: Vec<&'a str>,
    pub warnings: Vec<String>,
    /// A mount was left out, as its file is not in the revision that the pod starts on.
    pub is_incomplete: bool,
    start: Option<&'a Choice>,
}

/// Whether a ConfigMap or Secret is part of the revision that a pod starts on.
#[derive(Clone, Copy, PartialEq)]
pub enum Inclusion {
    Foreign,
    Included,
    /// It is a source of the set, but only of a later revision.
    Upcoming,
}

impl<'a> Mounts<'a> {
    pub fn none(set: &'a Set) -> Self {
        Self {
            set,
            directories: Vec::new(),
            attachments: Vec::new(),
            environments: Vec::new(),
            copied: Vec::new(),
            warnings: Vec::new(),
            is_incomplete: false,
            start: None,
        }
    }

    /// `earlier` are the mounts of the pod's other sets, and `start` is the pod's revision if it has one.
    pub fn plan(
        pod: &'a Pod,
        set: &'a Set,
        start: Option<&'a Choice>,
        earlier: &[Mounts],
        inclusion: impl Fn(&SourceRef) -> Inclusion,
    ) -> Result<Self, Error> {
        let mut mounts = Self { start, ..Self::none(set) };
        for (index, mount) in set.spec.containers.iter().enumerate() {
            let Some(container) = pod.listed(mount) else {
                let name =
                    mount.name.as_ref().map_or("that its nameFrom names".into(), |name| format!("{name:?}"));
                mounts
                    .warn(format!("spec.containers[{index}] is skipped, as the pod has no container {name}"));
                continue;
            };
            if mount.env_from && !needs_agent(pod, set) {
                mounts.environments.push((container, &mount.files));
            }
            if let Some(path) = &mount.mount_path {
                mounts.check_against_sets(earlier, container, path)?;
                mounts.attach(pod, container, mount, path, &inclusion)?;
            }
        }
        // A directory of all files need not hold those that the pod gets in another way.
        if start.is_some_and(|start| !start.manifest.copies.is_empty()) {
            let referred = references::all(&pod.spec).into_iter().map(|reference| reference.source());
            let elsewhere: BTreeSet<_> = referred.filter(|source| set.reads(source)).collect();
            let whole = mounts.directories.iter_mut().filter(|directory| directory.replaces.is_none());
            whole.for_each(|directory| directory.view.elsewhere.extend(elsewhere.iter().cloned()));
        }
        Ok(mounts)
    }

    /// The names of the containers that get anything.
    pub fn containers(&self) -> Vec<String> {
        let mounting = self.attachments.iter().map(|attachment| attachment.container);
        let mut names = Vec::<String>::new();
        for name in mounting.chain(self.environments.iter().map(|(container, _)| container.name.as_str())) {
            if !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
        names
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(format!("ConfigMapSet {}: {warning}", self.set.name));
    }

    fn clash(&self, container: &Container, path: &str, other: String, other_path: &str) -> Error {
        let (set, container) = (self.set.name.clone(), container.name.clone());
        Error::Clash { set, container, path: path.to_owned(), other, other_path: other_path.to_owned() }
    }

    fn check_against_sets(&self, earlier: &[Mounts], container: &Container, path: &str) -> Result<(), Error> {
        for other in earlier.iter().chain([self]) {
            let mut theirs = other.attachments.iter().filter(|it| it.container == container.name);
            if let Some(it) = theirs.find(|it| same_path(it.path, path)) {
                return Err(self.clash(container, path, format!("ConfigMapSet {}", other.set.name), it.path));
            }
        }
        Ok(())
    }

    /// The container's own mount at `path`, with the set's share of its volume.
    fn own_mount(
        &self,
        pod: &'a Pod,
        container: &'a Container,
        mount: &Mount,
        path: &str,
        inclusion: impl Fn(&SourceRef) -> Inclusion,
    ) -> Result<Option<(&'a VolumeMount, Original<'a>)>, Error> {
        let clash = |own: &VolumeMount| {
            self.clash(container, path, format!("the pod's volume {}", own.name), &own.mount_path)
        };
        let all = || container.volume_mounts.iter().flatten();
        let Some(own) = all().find(|own| same_path(&own.mount_path, path)) else {
            // Only a directory can be made ready for a mount in a read-only one.
            let inner = all().find(|own| {
                below(&own.mount_path, path).is_some() && (is_partial(own) || mount.sub_path.is_some())
            });
            return inner.map_or(Ok(None), |own| Err(clash(own)));
        };
        let mut original = Original::behind(pod, own).ok_or_else(|| clash(own))?;
        original.parts.retain(|part| inclusion(&part.source) != Inclusion::Foreign);
        if original.parts.is_empty() || (mount.sub_path.is_some() && !is_partial(own)) {
            return Err(clash(own));
        }
        Ok(Some((own, original)))
    }

    fn attach(
        &mut self,
        pod: &'a Pod,
        container: &'a Container,
        mount: &'a Mount,
        path: &'a str,
        inclusion: impl Fn(&SourceRef) -> Inclusion,
    ) -> Result<(), Error> {
        let taken = self.own_mount(pod, container, mount, path, &inclusion)?;
        let by_agent = needs_agent(pod, self.set);
        if self.set.activation() == Activation::Replacement && taken.is_some() && mount.files.is_empty() {
            return Ok(());
        }
        let partial = taken.as_ref().map_or(mount.sub_path.is_some(), |(own, _)| is_partial(own));
        let effect = self.set.spec.effect_policy.kind;
        if partial && !self.set.activation().restarts() && by_agent {
            let (set, container) = (self.set.name.clone(), container.name.clone());
            return Err(Error::SubPath { set, container, path: path.to_owned(), effect });
        }

        let sub_path_expr =
            taken.as_ref().and_then(|(own, _)| own.sub_path_expr.as_deref()).filter(|it| !it.is_empty());
        let (mut directory, sub_path) = match taken {
            None => (Directory::default(), mount.sub_path.as_deref()),
            Some((own, original)) => {
                let mut needed = original.parts.iter().filter(|part| !part.optional);
                if let Some(part) = needed.find(|part| inclusion(&part.source) == Inclusion::Upcoming) {
                    self.warn(format!(
                        "{path} in container {} is not taken over, as the pod starts on a revision with no \
                         file of {}",
                        container.name, part.source
                    ));
                    return Ok(());
                }
                let (rest, mut modes) = (original.rest(), original.modes());
                // The agent links to the rest by name, and the kubelet follows no link out of a volume for a subPath.
                let can_link = by_agent && !partial && takeover::paths(&rest).is_some();
                if !rest.is_empty() && !can_link {
                    self.copied.push(&own.name);
                    return Ok(());
                }
                let is_read_by_group = by_agent && takeover::is_read_by_group(&modes, pod);
                if by_agent {
                    modes = takeover::written_by_agent(modes, pod, container);
                }
                let sub_path = own.sub_path.as_deref().filter(|sub_path| !sub_path.is_empty());
                let (view, replaces) = (original.view(), Some(&*own.name));
                (Directory { view, modes, replaces, rest, is_read_by_group }, sub_path)
            }
        };
        let by_items = directory.view.clone();
        directory.view.files.clone_from(&mount.files);
        directory
            .view
            .required
            .extend(sub_path.map(|it| it.trim_start_matches("./").to_owned()).filter(|it| it != "."));
        if let Some(file) = self.later_file(pod, &directory) {
            let name = &container.name;
            self.warn(format!("{path} in container {name} is left as it is, as the pod starts on a revision without {file:?}"));
            self.is_incomplete = true;
            return Ok(());
        }
        // For a subPath that its volume lacks, the kubelet makes an empty directory.
        if let Some((start, volume)) = self.start.zip(directory.replaces)
            && mount.files.is_empty()
            && directory.view.missing(&start.manifest).is_some()
            && by_items.missing(&start.manifest).is_none()
        {
            self.copied.push(volume);
            return Ok(());
        }
        let directory = self.share(directory);
        self.attachments.push(Attachment {
            container: &container.name,
            path,
            sub_path,
            sub_path_expr,
            directory,
        });
        Ok(())
    }

    /// A file that the mount needs and only another revision can have. The pod starts without Sluice's mount, since
    /// that revision may never become current. A pod that would then have no file at all waits instead if it is a
    /// Job's, or if the set has found that no such revision can be made, as when the name is mistyped.
    fn later_file(&self, pod: &Pod, directory: &Directory) -> Option<String> {
        let (start, status) = (self.start?, &self.set.status);
        let is_behind = status.update_revision != Some(start.id) || status.is(Kind::Stalled);
        let must_wait = pod.runs_to_completion() || status.reason(Kind::Stalled) == Some(Reason::FileMissing);
        let may_start_without = is_behind && (directory.replaces.is_some() || !must_wait);
        if may_start_without { directory.view.missing(&start.manifest).map(Into::into) } else { None }
    }

    /// Mounts that show the same files share one directory, and so one copy in memory.
    fn share(&mut self, new: Directory<'a>) -> usize {
        let same = |it: &Directory| {
            (&it.view.files, &it.modes, it.replaces) == (&new.view.files, &new.modes, new.replaces)
        };
        let index = self.directories.iter().position(same).unwrap_or(self.directories.len());
        match self.directories.get_mut(index) {
            Some(known) => known.view.required.extend(new.view.required),
            None => self.directories.push(new),
        }
        let required = &mut self.directories[index].view.required;
        required.sort();
        required.dedup();
        index
    }
}

fn is_partial(mount: &VolumeMount) -> bool {
    [&mount.sub_path, &mount.sub_path_expr].into_iter().flatten().any(|path| !path.is_empty())
}

/// The kubelet takes a relative `mountPath` from the root.
fn rooted(path: &str) -> &str {
    path.trim_start_matches('/')
}

/// The way from `outer` to `inner`, if that is inside it.
pub fn below<'a>(inner: &'a str, outer: &str) -> Option<&'a str> {
    Path::new(rooted(inner)).strip_prefix(rooted(outer)).ok()?.to_str().filter(|way| !way.is_empty())
}

pub fn same_path(a: &str, b: &str) -> bool {
    Path::new(rooted(a)) == Path::new(rooted(b))
}
