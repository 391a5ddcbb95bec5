//! Runners: for each container that has commands, a sidecar with its image, user, variables and mounts, in which the
//! agent's program waits to start them. They go last among the init containers. For a `subPath` that an init
//! container has yet to write, the kubelet would make a directory.

use std::path::Path;

use k8s_openapi::api::core::v1::{Container, EnvVar, ResourceRequirements, Volume};
use sluice_api::pod::{Injection, image_due, runner_name};
use sluice_api::revision::SourceKind;
use sluice_proto::layout::{self, Secrets};

use super::bypass::{source_of_all, source_of_one};
use super::mounts::{Mounts, same_path};
use super::patch::{self, Patch};
use super::takeover::Original;
use super::{Error, Inputs, resources, volumes};
use crate::pod::model::Pod;

pub struct Runner {
    pub name: String,
    pub container: String,
    secrets: Secrets,
}

pub fn plan(pod: &Pod, injection: &Injection, laid: &[Mounts]) -> Result<Vec<Runner>, Error> {
    let containers = injection.with_runners().into_iter().filter_map(|name| pod.container(name));
    let runner = |(number, container): (usize, &Container)| match runner_name(number) {
        name if pod.container(&name).is_some() => Err(Error::NameTaken(name)),
        name => {
            Ok(Runner { name, container: container.name.clone(), secrets: secrets(pod, container, laid) })
        }
    };
    containers.enumerate().map(runner).collect()
}

/// The agent knows which of a set's own files are secret. This is everything else.
fn secrets(pod: &Pod, container: &Container, laid: &[Mounts]) -> Secrets {
    let has_commands =
        |mounts: &Mounts| mounts.set.record.programs.iter().any(|it| it.container == container.name);
    let attached = laid.iter().flat_map(|mounts| {
        mounts
            .attachments
            .iter()
            .filter(|it| it.container == container.name)
            .map(move |it| (mounts.set, it.path))
    });
    let own = container.volume_mounts.iter().flatten().filter(|mount| {
        let parts = Original::behind(pod, mount).into_iter().flat_map(|original| original.parts);
        let mut secrets = parts.map(|part| part.source).filter(|source| source.kind == SourceKind::Secret);
        let taker = attached.clone().find(|(_, path)| same_path(path, &mount.mount_path));
        secrets.any(|source| taker.is_none_or(|(set, _)| !set.reads(&source)))
    });
    let of_other_sets = attached.clone().filter(|(set, _)| {
        set.spec.has_secrets() && laid.iter().any(|other| other.set.name != set.name && has_commands(other))
    });
    let paths = own.map(|mount| mount.mount_path.as_str()).chain(of_other_sets.map(|(_, path)| path));
    let variables = container.env.iter().flatten();
    Secrets {
        variables: variables
            .filter(|it| source_of_one(it).is_some_and(|source| source.kind == SourceKind::Secret))
            .map(|it| it.name.clone())
            .collect(),
        any_variable: (container.env_from.iter().flatten().filter_map(source_of_all))
            .any(|source| source.kind == SourceKind::Secret),
        paths: paths.map(|path| Path::new("/").join(path)).collect(),
    }
}

impl Runner {
    pub fn volume(&self) -> Volume {
        volumes::in_memory(&self.name)
    }

    /// Adds it to a pod that has everything else. `stated` are the resources that a set gives the agent.
    pub fn apply(
        self,
        pod: &mut Pod,
        patch: &mut Patch,
        inputs: &Inputs,
        stated: Option<&ResourceRequirements>,
    ) {
        let Some(original) = pod.container(&self.container) else { return };
        let mut volume_mounts = original.volume_mounts.clone().unwrap_or_default();
        let is_view = |name: &str| {
            volumes::is_ours(name)
                && pod.spec.volumes.iter().flatten().any(|it| it.name == name && it.empty_dir.is_some())
        };
        volume_mounts.iter_mut().filter(|mount| is_view(&mount.name)).for_each(volumes::enter_stage);
        volume_mounts.push(volumes::mount(volumes::BIN, layout::RUNNER_BIN_DIR, true));
        volume_mounts.push(volumes::mount(&self.name, layout::RUNNER_DIR, false));

        let mut env = original.env.clone().unwrap_or_default();
        for resource in env.iter_mut().filter_map(|it| it.value_from.as_mut()?.resource_field_ref.as_mut()) {
            resource.container_name = resource
                .container_name
                .take()
                .filter(|it| !it.is_empty())
                .or_else(|| Some(original.name.clone()));
        }
        let secrets = layout::to_env(&self.secrets).expect("a pod's paths are text");
        env.push(EnvVar { name: layout::SECRETS_ENV.into(), value: Some(secrets), value_from: None });

        let room = |base| resources::for_commands(base, original.resources.as_ref());
        let standard = || resources::fitted(room(&inputs.settings.resources), pod, inputs.limit_ranges);
        let program = format!("{}/{}", layout::RUNNER_BIN_DIR, layout::BINARY);
        let runner = Container {
            name: self.name,
            image: original.image.clone(),
            image_pull_policy: original.image_pull_policy.clone(),
            command: Some(vec![program, "serve".into(), layout::RUNNER_DIR.into()]),
            working_dir: original.working_dir.clone(),
            env: Some(env),
            env_from: original.env_from.clone(),
            volume_mounts: Some(volume_mounts),
            security_context: original.security_context.clone(),
            resources: Some(stated.map_or_else(standard, room)),
            restart_policy: Some("Always".into()),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            ..Container::default()
        };
        let name = runner.name.clone();
        patch.ensure("/spec/initContainers", &mut pod.spec.init_containers, runner, |a, b| a.name == b.name);
        // A webhook that was built before sidecars existed drops the field.
        if let Some((place, own)) = patch::containers(&mut pod.spec).find(|(_, own)| own.name == name) {
            patch.set(format_args!("{place}/restartPolicy"), &mut own.restart_policy, "Always".into());
        }
    }
}

/// Gives each runner its container's image, after a user or another webhook has changed that.
pub fn follow_images(pod: &mut Pod, patch: &mut Patch, injection: &Injection) {
    let runners = injection.runners(&pod.spec).into_iter();
    let due = runners.filter_map(|(runner, container)| {
        Some((runner.name.clone(), image_due(runner, container)?.to_owned()))
    });
    for (name, image) in due.collect::<Vec<_>>() {
        if let Some((place, runner)) = patch::containers(&mut pod.spec).find(|(_, own)| own.name == name) {
            patch.set(format_args!("{place}/image"), &mut runner.image, image);
        }
    }
}
