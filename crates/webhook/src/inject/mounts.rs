//! Lays one set's `containers` over a pod: the distinct directories that it needs, and who mounts each
//! where. Paths may not overlap, except that a mount of the set's own sources at the same path is taken over.

use k8s_openapi::api::core::v1::{Container, VolumeMount};
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::SourceRef;
use sluice_api::spec::Mount;
use sluice_api::view::{View, is_within};
use sluice_proto::layout::Modes;

use super::takeover::{self, Original};
use super::{Choice, Error, needs_agent};
use crate::pod::model::Pod;
use crate::sets::Set;

pub struct Directory<'a> {
    pub view: View,
    pub modes: Modes,
    /// The pod's own volume that this stands in for.
    pub replaces: Option<&'a str>,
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
    /// `earlier` are the mounts of the pod's other sets, and `start` is the pod's revision if it has one.
    pub fn plan(
        pod: &'a Pod,
        set: &'a Set,
        start: Option<&'a Choice>,
        earlier: &[Mounts],
        inclusion: impl Fn(&SourceRef) -> Inclusion,
    ) -> Result<Self, Error> {
        let mut mounts = Self {
            set,
            directories: Vec::new(),
            attachments: Vec::new(),
            environments: Vec::new(),
            warnings: Vec::new(),
            is_incomplete: false,
            start,
        };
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
            if let Some(it) = theirs.find(|it| overlap(it.path, path)) {
                return Err(self.clash(container, path, format!("ConfigMapSet {}", other.set.name), it.path));
            }
        }
        Ok(())
    }

    fn attach(
        &mut self,
        pod: &'a Pod,
        container: &'a Container,
        mount: &'a Mount,
        path: &'a str,
        inclusion: impl Fn(&SourceRef) -> Inclusion,
    ) -> Result<(), Error> {
        let mut taken: Option<(&VolumeMount, Original)> = None;
        for own in container.volume_mounts.iter().flatten().filter(|own| overlap(&own.mount_path, path)) {
            let original = Original::behind(pod, own).filter(|original| {
                same_path(&own.mount_path, path)
                    && (mount.sub_path.is_none() || is_partial(own))
                    && original.parts.iter().all(|part| inclusion(&part.source) != Inclusion::Foreign)
            });
            let clash =
                || self.clash(container, path, format!("the pod's volume {}", own.name), &own.mount_path);
            taken = Some((own, original.ok_or_else(clash)?));
        }

        let partial = taken.as_ref().map_or(mount.sub_path.is_some(), |(own, _)| is_partial(own));
        let effect = self.set.spec.effect_policy.kind;
        if partial && !self.set.activation().restarts() && needs_agent(pod, self.set) {
            let (set, container) = (self.set.name.clone(), container.name.clone());
            return Err(Error::SubPath { set, container, path: path.to_owned(), effect });
        }

        let sub_path_expr =
            taken.as_ref().and_then(|(own, _)| own.sub_path_expr.as_deref()).filter(|it| !it.is_empty());
        let (mut directory, sub_path) = match taken {
            None => (
                Directory { view: View::default(), modes: Modes::default(), replaces: None },
                mount.sub_path.as_deref(),
            ),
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
                let mut modes = original.modes();
                if needs_agent(pod, self.set) {
                    modes = takeover::written_by_agent(modes, pod, container);
                }
                let sub_path = own.sub_path.as_deref().filter(|sub_path| !sub_path.is_empty());
                (Directory { view: original.view(), modes, replaces: Some(&own.name) }, sub_path)
            }
        };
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

fn overlap(a: &str, b: &str) -> bool {
    is_within(rooted(a), rooted(b)) || is_within(rooted(b), rooted(a))
}

pub fn same_path(a: &str, b: &str) -> bool {
    std::path::Path::new(rooted(a)) == std::path::Path::new(rooted(b))
}
