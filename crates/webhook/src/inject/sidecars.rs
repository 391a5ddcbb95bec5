//! The two containers that Sluice adds: the seed, which copies the starting revision, and the agent.
//! They go first among the init containers, so that the application's own find the files in place.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{
    Container, EnvVar, EnvVarSource, ExecAction, HTTPGetAction, ObjectFieldSelector, Probe,
    ResourceRequirements, SecurityContext, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use sluice_api::names;
use sluice_api::spec::Activation;
use sluice_proto::layout::{self, Layout};

use super::mounts::Mounts;
use super::patch::{self, Patch};
use super::runners::Runner;
use super::security::{self, User};
use super::{Error, Inputs, Template, resources, undo, volumes};
use crate::pod::model::Pod;

const BINARY: &str = "/sluice-agent";
/// The first port tried for the readiness probe. It is unassigned, and below the ephemeral range.
const READY_PORT: u16 = 18790;

/// What the sets with an agent ask of the two containers.
#[derive(Default)]
pub struct Needs<'a> {
    pub mounts: Vec<&'a Mounts<'a>>,
    pub sets: Vec<layout::Set>,
    pub seeds: Vec<VolumeMount>,
    pub views: Vec<VolumeMount>,
}

pub struct Sidecars {
    seed: Container,
    pub agent: Container,
    /// Whether `agent` is the completed form of a container that the pod has.
    completes: bool,
    pub signals: bool,
    /// Those that a set gives the agent.
    pub stated_resources: Option<ResourceRequirements>,
}

pub fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

impl Sidecars {
    pub fn plan(
        pod: &Pod,
        needs: Needs,
        runners: &[Runner],
        inputs: &Inputs,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let Inputs { settings, template, .. } = inputs;
        let sets = || needs.mounts.iter().map(|mounts| mounts.set);
        check_platform(pod, warnings)?;
        let (mut agent, completes) = base(pod, template, warnings);
        let listed =
            || needs.mounts.iter().flat_map(|it| &it.attachments).any(|it| it.container == agent.name);
        if pod.container(names::SEED_CONTAINER).is_some() || agent.name == names::SEED_CONTAINER {
            return Err(Error::NameTaken(names::SEED_CONTAINER.into()));
        }
        if if completes { listed() } else { pod.container(&agent.name).is_some() } {
            return Err(Error::NameTaken(agent.name));
        }

        let user = security::user(pod, &needs.mounts, &agent, completes)?;
        warnings.extend(security::lost_owner(&needs.mounts, user));
        if user == User::Signaller
            && !needs.mounts.iter().flat_map(|it| &it.directories).any(|it| it.is_read_by_group)
        {
            warnings.push(
                "the agent runs as root with the capability KILL, as the pod does not say which user the \
                 signalled process has: set effectPolicy.signal.runAsUser"
                    .into(),
            );
        }
        let signals = sets().any(|set| set.activation() == Activation::Signal);
        let restarts = sets().any(|set| set.activation() == Activation::Restart);
        let ready_port = (restarts && pod.spec.host_network != Some(true)).then(|| free_port(pod, &agent));
        let served = runners.iter().map(|runner| runner.container.clone()).collect();
        let layout = Layout { hub: settings.hub.clone(), ready_port, sets: needs.sets, runners: served };
        let layout = EnvVar {
            name: layout::ENV.into(),
            value: Some(layout.to_env().expect("a layout has only text keys")),
            value_from: None,
        };

        let root = Path::new(layout::ROOT);
        let mut shared = needs.views;
        let standard = resources::with_room_for(shared.len(), &settings.resources);
        let standard = resources::fitted(standard, pod, inputs.limit_ranges);
        shared.push(volumes::mount(volumes::STATE, text(root.join(layout::STATE_DIR)), false));
        let stated_resources = agent.resources.clone().filter(|own| *own != Default::default());
        let resources = stated_resources.clone().unwrap_or(standard);
        let bin =
            runners.first().map(|_| volumes::mount(volumes::BIN, text(root.join(layout::BIN_DIR)), false));

        // Another image serves as the seed too, unless it needs a command, which may do anything.
        let plain = !completes && agent.command.is_none() && agent.args.is_none();
        let (image, pull_policy) =
            if plain { (agent.image.clone(), agent.image_pull_policy.clone()) } else { (None, None) };
        let seed_user = if user == User::Signaller { User::Id(0) } else { user };
        let seed = Container {
            name: names::SEED_CONTAINER.into(),
            image: image.or_else(|| Some(settings.image.clone())),
            image_pull_policy: pull_policy.or_else(|| Some(settings.pull_policy.clone())),
            args: Some(vec!["seed".into()]),
            env: Some(vec![layout.clone()]),
            volume_mounts: Some(needs.seeds.into_iter().chain(shared.iter().cloned()).chain(bin).collect()),
            resources: Some(resources.clone()),
            security_context: Some(security::context(SecurityContext::default(), pod, seed_user)),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            ..Container::default()
        };

        agent.image.get_or_insert_with(|| settings.image.clone());
        agent.image_pull_policy.get_or_insert_with(|| settings.pull_policy.clone());
        if agent.command.iter().flatten().last().is_none_or(|word| word != "run") {
            agent.args.get_or_insert_with(|| vec!["run".into()]);
        }
        let env = agent.env.get_or_insert_default();
        env.retain(|variable| variable.name != layout::ENV && variable.name != layout::POD_IP_ENV);
        env.extend([layout, pod_ip()]);
        shared.push(volumes::mount(volumes::HUB, text(root.join(layout::HUB_DIR)), true));
        let sockets = runners.iter().enumerate();
        shared.extend(
            sockets.map(|(at, it)| volumes::mount(&it.name, text(layout::runner_dir(root, at)), false)),
        );
        agent.volume_mounts.get_or_insert_default().append(&mut shared);
        agent.resources = Some(resources);
        agent.security_context =
            Some(security::context(agent.security_context.take().unwrap_or_default(), pod, user));
        if restarts {
            agent.readiness_probe = Some(probe(&agent, ready_port));
        }
        if !pod.spec.containers.iter().any(|main| main.name == agent.name) {
            agent.restart_policy = Some("Always".into());
        }
        Ok(Self { seed, agent, completes, signals, stated_resources })
    }

    /// Whether the pod has both containers, with this layout.
    pub fn are_in(&self, pod: &Pod) -> bool {
        let same = |ours: &Container| {
            pod.container(&ours.name).is_some_and(|it| undo::layout_of(it) == undo::layout_of(ours))
        };
        same(&self.seed) && same(&self.agent)
    }

    pub fn apply(self, pod: &mut Pod, patch: &mut Patch) {
        let Self { seed, agent, completes, .. } = self;
        let seeded = pod.container(&seed.name).is_some();
        if seeded {
            // A webhook that was built before sidecars existed drops the field, and the pod would wait in Init for ever.
            let own = patch::containers(&mut pod.spec).find(|(_, own)| own.name == agent.name);
            if let Some(((place, own), policy)) = own.zip(agent.restart_policy) {
                patch.set(format_args!("{place}/restartPolicy"), &mut own.restart_policy, policy);
            }
            return;
        }
        patch.insert("/spec/initContainers", &mut pod.spec.init_containers, 0, seed);
        if completes {
            complete(agent, pod, patch);
        } else {
            patch.insert("/spec/initContainers", &mut pod.spec.init_containers, 1, agent);
        }
    }
}

/// Refuses a pod that cannot run the agent, and warns of one that may not.
pub fn check_platform(pod: &Pod, warnings: &mut Vec<String>) -> Result<(), Error> {
    if pod.spec.os.as_ref().is_some_and(|os| os.name == "windows") {
        return Err(Error::Windows);
    }
    if let Some(class) = pod.spec.runtime_class_name.as_ref().filter(|class| class.contains("kata")) {
        warnings.push(format!(
            "under the runtime class {class} the application may see an empty directory, as Kata Containers has no \
             subPath on a volume in memory: use the effect Replace"
        ));
    }
    Ok(())
}

/// The container that the agent starts from, and whether it is in the pod already.
fn base(pod: &Pod, template: &Template, warnings: &mut Vec<String>) -> (Container, bool) {
    let mut agent = match template {
        Template::Stock => Container::default(),
        Template::Shaped(container) => (**container).clone(),
        Template::Injected(name) => {
            if let Some(container) = pod.container(name) {
                return (container.clone(), true);
            }
            // OpenKruise's webhook may run after this one, which is then called again.
            warnings.push(format!(
                "unless its SidecarSet adds the container {name}, the pod runs Sluice's own agent"
            ));
            Container { name: format!("{}-stand-in", names::AGENT_CONTAINER), ..Container::default() }
        }
    };
    if agent.name.is_empty() {
        agent.name = names::AGENT_CONTAINER.into();
    }
    (agent, false)
}

/// Field by field, so that what this version does not know of the container stays.
fn complete(wanted: Container, pod: &mut Pod, patch: &mut Patch) {
    let Some((place, own)) = patch::containers(&mut pod.spec).find(|(_, own)| own.name == wanted.name) else {
        return;
    };
    for variable in wanted.env.into_iter().flatten() {
        patch.ensure(format_args!("{place}/env"), &mut own.env, variable, |a, b| a.name == b.name);
    }
    for mount in wanted.volume_mounts.into_iter().flatten() {
        patch.ensure(format_args!("{place}/volumeMounts"), &mut own.volume_mounts, mount, PartialEq::eq);
    }
    macro_rules! copy {
        ($($field:ident: $name:literal),*) => {$(
            if let Some(value) = wanted.$field {
                patch.set(format_args!("{place}/{}", $name), &mut own.$field, value);
            }
        )*};
    }
    copy!(image: "image", args: "args", resources: "resources", security_context: "securityContext");
    copy!(readiness_probe: "readinessProbe", restart_policy: "restartPolicy");
}

fn pod_ip() -> EnvVar {
    let field = ObjectFieldSelector { api_version: None, field_path: "status.podIP".into() };
    let source = EnvVarSource { field_ref: Some(field), ..EnvVarSource::default() };
    EnvVar { name: layout::POD_IP_ENV.into(), value: None, value_from: Some(source) }
}

fn free_port(pod: &Pod, agent: &Container) -> u16 {
    let ports = pod.containers().chain([agent]).flat_map(|container| container.ports.iter().flatten());
    let declared: std::collections::HashSet<_> = ports.map(|port| port.container_port).collect();
    (READY_PORT..=u16::MAX).find(|port| !declared.contains(&i32::from(*port))).unwrap_or(READY_PORT)
}

/// One failure takes the pod out of its Services, so the timeout is generous: a slow node is not a drain.
fn probe(agent: &Container, port: Option<u16>) -> Probe {
    let mut probe = Probe {
        period_seconds: Some(1),
        failure_threshold: Some(1),
        timeout_seconds: Some(5),
        ..Probe::default()
    };
    match port {
        Some(port) => {
            let (path, port) = (Some(layout::READY_PATH.into()), IntOrString::Int(port.into()));
            probe.http_get = Some(HTTPGetAction { path, port, ..HTTPGetAction::default() });
        }
        None => {
            let mut words = agent.command.iter().flatten();
            let binary = words
                .find(|word| word.ends_with(BINARY) && !word.contains(' '))
                .map_or(BINARY, String::as_str);
            probe.exec = Some(ExecAction { command: Some(vec![binary.into(), "ready".into()]) });
        }
    }
    probe
}
