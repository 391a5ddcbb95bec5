//! Everything that a pod is to get, by name and not by position. Applying a plan adds only what the pod
//! lacks, so applying it twice changes nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use k8s_openapi::api::core::v1::{HostAlias, LocalObjectReference, Volume, VolumeMount};
use sluice_api::json;
use sluice_api::names;
use sluice_api::pod::{Injected, Injection};
use sluice_api::spec::Activation;
use sluice_proto::layout::{self, Modes};

use super::copies::Copies;
use super::environment::Environment;
use super::mounts::{Mounts, below, same_path};
use super::patch::{self, Patch};
use super::runners::{self, Runner};
use super::sidecars::{Needs, Sidecars, text};
use super::{Choice, Error, Inputs, bypass, needs_agent, takeover, undo, volumes};
use crate::pod::model::Pod;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

#[derive(Default)]
pub struct Plan {
    injection: Injection,
    volumes: Vec<Volume>,
    /// By container.
    mounts: Vec<(String, VolumeMount)>,
    environments: Vec<Environment>,
    /// One for each set.
    copies: Vec<Copies>,
    sidecars: Option<Sidecars>,
    runners: Vec<Runner>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// `pod` must be free of earlier injections.
    pub fn new(pod: &Pod, inputs: &Inputs) -> Result<Self, Error> {
        let mut laid = Vec::new();
        for choice in inputs.choices {
            laid.push(Mounts::plan(pod, &choice.set, Some(choice), &laid, |source| {
                choice.inclusion(source)
            })?);
        }
        let (mut plan, mut needs) = (Self::default(), Needs::default());
        for (choice, mounts) in inputs.choices.iter().zip(&laid) {
            plan.warnings.extend_from_slice(&mounts.warnings);
            let unsuited = choice.set.record.unsuited.iter();
            plan.warnings.extend(unsuited.map(|why| format!("ConfigMapSet {}: {why}", choice.set.name)));
            let bypasses = bypass::in_pod(pod, mounts).into_iter();
            plan.warnings
                .extend(bypasses.map(|warning| format!("ConfigMapSet {}: {warning}", choice.set.name)));
            let copies = Copies::plan(pod, choice, mounts, &laid, &plan.copies);
            let why = choice
                .made
                .as_ref()
                .err()
                .map_or("the revision that it starts on lacks some of it", String::as_str);
            let live = copies.live.iter();
            plan.warnings.extend(live.map(|source| {
                format!("ConfigMapSet {}: the pod reads {source} live: {why}", choice.set.name)
            }));
            let inside = |directory| mount_points(pod, &laid, mounts, directory);
            plan.add(choice, mounts, copies, inside, needs_agent(pod, &choice.set).then_some(&mut needs))?;
        }
        if !needs.sets.is_empty() {
            plan.volumes.extend([volumes::in_memory(volumes::STATE), volumes::hub()]);
            plan.runners = runners::plan(pod, &plan.injection, &laid)?;
            plan.volumes.extend(plan.runners.first().map(|_| volumes::bin()));
            plan.volumes.extend(plan.runners.iter().map(Runner::volume));
            let sidecars = Sidecars::plan(pod, needs, &plan.runners, inputs, &mut plan.warnings)?;
            plan.injection.agent = Some(sidecars.agent.name.clone());
            plan.sidecars = Some(sidecars);
            if !pod.uses_cluster_dns() && inputs.hub_alias.is_none() {
                plan.warnings.push(format!(
                    "the pod does not use the cluster's DNS, so it gets no updates unless it can resolve {}",
                    inputs.settings.hub
                ));
            }
        }
        Ok(plan)
    }

    fn add<'a>(
        &mut self,
        choice: &Choice,
        mounts: &'a Mounts<'a>,
        copies: Copies,
        mount_points: impl Fn(usize) -> BTreeSet<String>,
        mut agent: Option<&mut Needs<'a>>,
    ) -> Result<(), Error> {
        let (set, mut containers) = (&choice.set, mounts.containers());
        let is_replaced = set.activation() == Activation::Replacement;
        if containers.is_empty() && copies.uses.is_empty() && !is_replaced {
            return Ok(());
        }
        // An agent restarts the containers in this list, and those only for its files.
        if agent.is_none() {
            containers.extend(copies.containers.iter().cloned());
            containers.sort();
            containers.dedup();
        }
        let mut layouts = Vec::new();
        let first: usize = self.injection.sets.iter().map(|set| set.views.len()).sum();
        for (index, directory) in mounts.directories.iter().enumerate() {
            if let Some(file) = directory.view.missing(&choice.manifest) {
                return Err(Error::MissingFile {
                    set: set.name.clone(),
                    revision: choice.id,
                    file: file.to_owned(),
                });
            }
            if let Some(clash) = directory.view.clash(&choice.manifest) {
                return Err(Error::SameFile { set: set.name.clone(), clash });
            }
            let name = volumes::files_name(first + index, directory.replaces);
            for attachment in mounts.attachments.iter().filter(|attachment| attachment.directory == index) {
                let mut mount = volumes::mount(&name, attachment.path, true);
                mount.sub_path = attachment.sub_path.map(str::to_owned);
                mount.sub_path_expr = attachment.sub_path_expr.map(str::to_owned);
                if agent.is_some() {
                    volumes::enter_view(&mut mount);
                }
                self.mounts.push((attachment.container.to_owned(), mount));
            }
            let Some(needs) = &mut agent else {
                self.volumes.push(volumes::revision(name, choice, &directory.view, &directory.modes));
                continue;
            };
            let mut modes = Modes { mount_points: mount_points(index), ..directory.modes.clone() };
            if let Some(paths) = takeover::paths(&directory.rest).filter(|paths| !paths.is_empty()) {
                let (volume, at) = volumes::rest(first + index, directory.modes.mode, directory.rest.clone());
                modes.links = paths.into_iter().map(|path| (path.into(), format!("{at}/{path}"))).collect();
                let readers = mounts.attachments.iter().filter(|attachment| attachment.directory == index);
                self.mounts.extend(
                    readers.map(|it| (it.container.to_owned(), volumes::mount(&volume.name, &at, true))),
                );
                self.volumes.push(volume);
            }
            layouts.push(modes);
            let (root, seed) = (Path::new(layout::ROOT), volumes::seed_name(first + index));
            needs.seeds.push(volumes::mount(&seed, text(layout::seed_dir(root, &set.name, index)), true));
            needs.views.push(volumes::mount(&name, text(layout::view_volume(root, &set.name, index)), false));
            self.volumes.push(volumes::in_memory(&name));
            self.volumes.push(volumes::revision(seed, choice, &directory.view, &Modes::default()));
        }
        for (container, files) in &mounts.environments {
            self.environments.push(Environment::plan(choice, container, files, &mut self.warnings));
        }
        if let Some(needs) = agent {
            needs.sets.push(layout::Set {
                name: set.name.clone(),
                revision: choice.id.to_string(),
                views: layouts,
            });
            needs.mounts.push(mounts);
        }
        self.injection.sets.push(Injected {
            start: choice.id,
            containers,
            views: mounts.directories.iter().map(|directory| directory.view.clone()).collect(),
            // No spec has this shape, so the set lists the pod as one to restart.
            shape: if mounts.is_incomplete || !copies.live.is_empty() {
                String::new()
            } else {
                set.record.shape.clone()
            },
            uses: copies.uses.clone(),
            exported: !mounts.environments.is_empty(),
            template: choice.template,
            ..set.record.clone()
        });
        self.copies.push(copies);
        Ok(())
    }

    /// Whether the pod has this plan already, but for containers that were added since. If so, what other
    /// webhooks have made of Sluice's containers can stay.
    pub fn is_in(&self, pod: &Pod) -> bool {
        let Some(earlier) = Injection::read(&pod.metadata) else { return false };
        let same_set = |(old, new): (&Injected, &Injected)| {
            (&old.name, &old.shape, old.start, &old.views) == (&new.name, &new.shape, new.start, &new.views)
                && old.containers.iter().all(|name| new.containers.contains(name))
        };
        let ours = pod
            .spec
            .volumes
            .iter()
            .flatten()
            .map(|volume| &volume.name)
            .filter(|name| volumes::is_ours(name));
        let mut before_seed =
            pod.containers().take_while(|container| container.name != names::SEED_CONTAINER);
        earlier.agent == self.injection.agent
            && earlier.sets.len() == self.injection.sets.len()
            && earlier.sets.iter().zip(&self.injection.sets).all(same_set)
            && ours.eq(self.volumes.iter().map(|volume| &volume.name))
            && self.sidecars.as_ref().is_none_or(|sidecars| {
                sidecars.are_in(pod)
                    && !before_seed.any(|it| self.mounts.iter().any(|(name, _)| *name == it.name))
            })
    }

    pub fn apply(self, pod: &mut Pod, patch: &mut Patch, inputs: &Inputs) {
        self.record(pod, patch, inputs.choices);
        self.copies.iter().for_each(|copies| copies.apply(pod, patch));
        for volume in self.volumes {
            patch.ensure("/spec/volumes", &mut pod.spec.volumes, volume, |a, b| a.name == b.name);
        }
        for (container, mount) in self.mounts {
            attach(pod, patch, &container, mount);
        }
        for environment in self.environments {
            export(pod, patch, environment);
        }
        let Some(sidecars) = self.sidecars else { return };
        if sidecars.signals {
            patch.set("/spec/shareProcessNamespace", &mut pod.spec.share_process_namespace, true);
        }
        let stated = sidecars.stated_resources.clone();
        sidecars.apply(pod, patch);
        self.runners.into_iter().for_each(|runner| runner.apply(pod, patch, inputs, stated.as_ref()));
        runners::follow_images(pod, patch, &self.injection);
        for name in &inputs.settings.pull_secrets {
            let secret = LocalObjectReference { name: name.clone() };
            patch.ensure("/spec/imagePullSecrets", &mut pod.spec.image_pull_secrets, secret, PartialEq::eq);
        }
        if let Some((name, address)) = &inputs.hub_alias {
            alias(pod, patch, name, *address);
        }
    }

    fn record(&self, pod: &mut Pod, patch: &mut Patch, choices: &[Choice]) {
        let (mut labels, mut annotations) = (Vec::new(), Vec::new());
        if !self.injection.sets.is_empty() {
            labels.push((names::INJECTED.to_owned(), "true".to_owned()));
            annotations.push((names::INJECTION.to_owned(), json(&self.injection)));
        }
        for choice in choices.iter().filter(|choice| self.injection.set(&choice.set.name).is_some()) {
            labels.push((names::revision(&choice.set.name), choice.id.to_string()));
            annotations
                .extend(choice.assignment.iter().map(|it| (names::assignment(&choice.set.name), json(it))));
        }
        let is_repointed =
            |it: &Injected| !it.uses.is_empty() || it.views.iter().any(|view| !view.sources.is_empty());
        if pod.controller_uid().is_none() && self.injection.sets.iter().any(is_repointed) {
            labels.push((names::REPOINTED.to_owned(), "true".to_owned()));
        }
        if !self.runners.is_empty() {
            labels.push((names::RUNNERS.to_owned(), "true".to_owned()));
        }
        if self.sidecars.is_some() {
            let mut safe: Vec<_> = pod.annotation(SAFE_TO_EVICT).unwrap_or_default().split(',').collect();
            safe.retain(|name| !name.is_empty() && !volumes::is_ours(name));
            safe.extend(self.volumes.iter().filter(|it| it.empty_dir.is_some()).map(|it| it.name.as_str()));
            annotations.push((SAFE_TO_EVICT.to_owned(), safe.join(",")));
        }
        undo::metadata(pod, patch, |key| labels.iter().chain(&annotations).any(|(wanted, _)| wanted == key));
        for (key, value) in labels {
            patch.put("/metadata/labels", &mut pod.metadata.labels, key, value);
        }
        for (key, value) in annotations {
            patch.put("/metadata/annotations", &mut pod.metadata.annotations, key, value);
        }
    }
}

/// The places in one of a set's directories at which the pod, or any of its sets, mounts something else.
fn mount_points(pod: &Pod, laid: &[Mounts], mounts: &Mounts, directory: usize) -> BTreeSet<String> {
    let whole = mounts
        .attachments
        .iter()
        .filter(|it| it.directory == directory && it.sub_path.or(it.sub_path_expr).is_none());
    let inside = whole.flat_map(|outer| {
        let own = pod.container(outer.container).into_iter().flat_map(|it| it.volume_mounts.iter().flatten());
        let added = laid.iter().flat_map(|it| &it.attachments).filter(|it| it.container == outer.container);
        own.map(|it| it.mount_path.as_str())
            .chain(added.map(|it| it.path))
            .filter_map(|path| below(path, outer.path))
    });
    inside.map(Into::into).collect()
}

fn attach(pod: &mut Pod, patch: &mut Patch, container: &str, mount: VolumeMount) {
    let Some((place, container)) = patch::containers(&mut pod.spec).find(|(_, it)| it.name == container)
    else {
        return;
    };
    let mut own = container.volume_mounts.iter_mut().flatten().enumerate();
    match own.find(|(_, own)| same_path(&own.mount_path, &mount.mount_path)) {
        Some((_, own)) if own.name == mount.name => {}
        Some((index, own)) => {
            patch.repoint(format_args!("{place}/volumeMounts/{index}"), own, mount);
        }
        None => patch.ensure(
            format_args!("{place}/volumeMounts"),
            &mut container.volume_mounts,
            mount,
            PartialEq::eq,
        ),
    }
}

fn export(pod: &mut Pod, patch: &mut Patch, environment: Environment) {
    let Environment { container, from, variables } = environment;
    let Some((place, container)) = patch::containers(&mut pod.spec).find(|(_, it)| it.name == container)
    else {
        return;
    };
    if let Some(from) = from {
        patch.ensure(format_args!("{place}/envFrom"), &mut container.env_from, from, PartialEq::eq);
    }
    // In front, so that the container's own variables can refer to them.
    for variable in variables.into_iter().rev() {
        if !container.env.iter().flatten().any(|own| own.name == variable.name) {
            patch.insert(format_args!("{place}/env"), &mut container.env, 0, variable);
        }
    }
}

/// An entry in `/etc/hosts` lets the agent find the hub without changing how the application resolves names.
fn alias(pod: &mut Pod, patch: &mut Patch, name: &str, address: IpAddr) {
    let alias = HostAlias { ip: address.to_string(), hostnames: Some(vec![name.to_owned()]) };
    let aliases = &mut pod.spec.host_aliases;
    patch.remove("/spec/hostAliases", aliases.as_mut(), |it| {
        it.hostnames == alias.hostnames && it.ip != alias.ip
    });
    patch.ensure("/spec/hostAliases", aliases, alias, |own, _| {
        own.hostnames.iter().flatten().any(|it| it == name)
    });
}
