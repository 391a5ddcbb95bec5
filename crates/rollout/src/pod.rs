//! The little that decisions need to know about an injected pod. Caches hold this, not the Pod.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_api::pod::{Assignment, Detachment, Injected, Injection, Restart, Unknown, image_due, pin};
use sluice_api::revision::Id;
use sluice_api::spec::{Activation, Delivery};
use sluice_api::workload::Kind;
use sluice_api::{Labels, names};

use crate::mounts::Mount;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub ip: Option<String>,
    pub created: Timestamp,
    pub labels: Labels,
    pub life: Life,
    /// If it has been deleted, when its grace period ends.
    pub grace_ends: Option<Timestamp>,
    pub owner: Option<Owner>,
    /// Present while it is detached, and `owner` is then the controller that it was taken from.
    pub detachment: Option<Box<Detachment>>,
    /// The node that it is meant for, if its controller is a DaemonSet.
    pub node: Option<Box<str>>,
    pub claims: Claims,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Timestamp,
    /// The pod is about to be evicted or preempted, or its node is gone.
    pub disrupted: bool,
    /// The scheduler has found no node for it.
    pub unschedulable: bool,
    /// When the seed container last ran. It runs again when the node has rebooted.
    pub seeded: Option<Timestamp>,
    /// When the agent started, if it is running.
    pub agent_started: Option<Timestamp>,
    /// The application's containers, init containers included.
    pub containers: Vec<Container>,
    pub runners: Vec<Runner>,
    pub named_ports: Vec<(String, u16)>,
    pub sets: Vec<Membership>,
    /// Sets whose records a later release has written. Their revisions are kept, and nothing else is done.
    pub unknown_sets: Vec<Unknown>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Life {
    /// The only kind of pod that counts and moves.
    #[default]
    Serving,
    /// It still answers requests, but its controller is making another.
    Detached,
    RunsToCompletion,
    Terminating,
    Finished,
}

/// A serving pod that a set selects, and that was created without it.
#[derive(Clone, Debug, PartialEq)]
pub struct Uninjected {
    pub name: String,
    pub created: Timestamp,
    pub owner: Option<crate::workload::OwnerKey>,
}

/// A pod's PersistentVolumeClaims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Claims {
    #[default]
    None,
    /// Its node has yet to mount them.
    Awaited,
    Mounted,
}

/// The pod's controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub uid: String,
    /// Absent for a controller that Sluice does not know.
    pub kind: Option<Kind>,
    /// The pod's ordinal, if the controller is a StatefulSet.
    pub ordinal: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub name: String,
    /// An init container that is not a sidecar.
    pub runs_once: bool,
    pub id: Option<String>,
    pub ready: bool,
    pub restarts: u32,
    pub state: State,
    /// How many seconds its probes allow for starting.
    pub allowance: u32,
    /// The end of its latest run that has ended, unless its work was done or its node went down.
    pub exit: Option<Box<Exit>>,
    /// The kubelet's word for why it cannot create the container.
    pub obstacle: Option<Box<str>>,
}

/// A container that runs commands for one of the application's.
#[derive(Clone, Debug, PartialEq)]
pub struct Runner {
    pub name: String,
    pub has_started: bool,
    /// The application's image, if that was edited and this one's was not.
    pub image_due: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    /// The container's id in that run.
    pub id: Option<String>,
    pub started: Timestamp,
    pub at: Timestamp,
    pub code: i32,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    /// Not started yet, or done.
    #[default]
    Idle,
    Running(Timestamp),
    /// It has exited, and will be started again.
    Crashed,
    PullFailed(String),
}

/// One set on one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub injected: Injected,
    /// The assigned revision. If someone has spoilt the label, an id that no revision has.
    pub revision: Id,
    pub assignment: Assignment,
    pub restart: Option<Restart>,
    /// Admission has turned the image edit of `restart` back, so the kubelet will do nothing.
    pub edit_undone: bool,
    /// Who mounts which view. Only a restart needs to know.
    pub mounts: Vec<Mount>,
    /// The `customVersion` that the pod is pinned to.
    pub pin: Option<String>,
    /// The pod's template named its revision.
    pub templated: bool,
}

impl Pod {
    pub fn read(pod: &core::Pod) -> Self {
        let meta = &pod.metadata;
        let (no_spec, no_status) = Default::default();
        let (spec, status) =
            (pod.spec.as_ref().unwrap_or(&no_spec), pod.status.as_ref().unwrap_or(&no_status));
        let (injection, unknown_sets) = Injection::read_in_part(meta);
        let (runners, Injection { agent, sets }) = (injection.runners(spec), injection);
        let condition = |kind| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let created = meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        let init = spec.init_containers.iter().flatten().map(|container| (container, true));
        let all = init.chain(spec.containers.iter().map(|container| (container, false)));
        let (agent, mut containers): (Vec<_>, Vec<_>) = (all.clone())
            .filter(|(container, _)| container.name != names::SEED_CONTAINER)
            .filter(|(container, _)| runners.iter().all(|(runner, _)| runner.name != container.name))
            .map(|(container, init)| Container::read(container, init, status))
            .partition(|container| Some(&container.name) == agent.as_ref());
        containers.shrink_to_fit();
        let runners = runners.into_iter().map(|(runner, served)| {
            let seen = Container::read(runner, true, status);
            let has_started = seen.id.is_some();
            if let Some(container) = containers.iter_mut().find(|it| it.name == served.name) {
                container.waits_for(seen);
            }
            Runner {
                name: runner.name.clone(),
                has_started,
                image_due: image_due(runner, served).map(Into::into),
            }
        });
        let runners = runners.collect();
        let mut statuses = status.init_container_statuses.iter().flatten();
        let seed = statuses.find(|status| status.name == names::SEED_CONTAINER);
        let ports = all.flat_map(|(container, _)| container.ports.iter().flatten());
        let detachment = Detachment::read(meta).map(Box::new);
        let owner = detachment.as_deref().map(Owner::before).or_else(|| Owner::read(meta));
        let is_daemon = owner.as_ref().is_some_and(|owner| owner.kind == Some(Kind::DaemonSet));
        let has_claims = spec.volumes.iter().flatten().any(|it| it.persistent_volume_claim.is_some());
        let claims = match condition("PodReadyToStartContainers") {
            _ if !has_claims => Claims::None,
            Some(mounted) if mounted.status == "False" => Claims::Awaited,
            _ => Claims::Mounted,
        };
        Self {
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            ip: status.pod_ip.clone(),
            created,
            labels: meta.labels.clone().unwrap_or_default(),
            life: Life::of(pod),
            grace_ends: meta.deletion_timestamp.as_ref().map(|it| it.0),
            owner,
            detachment,
            node: if is_daemon { node(spec).map(Into::into) } else { None },
            claims,
            ready: condition("Ready").is_some_and(|ready| ready.status == "True"),
            ready_changed: condition("Ready")
                .and_then(|ready| ready.last_transition_time.as_ref())
                .map_or(created, |time| time.0),
            disrupted: condition("DisruptionTarget").is_some_and(|target| target.status == "True"),
            unschedulable: condition("PodScheduled").is_some_and(|scheduled| scheduled.status == "False"),
            seeded: seed
                .and_then(|seed| Some(seed.state.as_ref()?.terminated.as_ref()?.started_at.as_ref()?.0)),
            agent_started: agent.first().and_then(Container::started),
            containers,
            runners,
            named_ports: ports
                .filter_map(|port| Some((port.name.clone()?, port.container_port.try_into().ok()?)))
                .collect(),
            sets: Membership::all(meta, spec, sets, unknown_sets.is_empty()),
            unknown_sets,
        }
    }

    /// The pod after a patch of its assignments alone.
    pub fn relabelled(&self, meta: &ObjectMeta) -> Self {
        let mut pod = Self { labels: meta.labels.clone().unwrap_or_default(), ..self.clone() };
        for membership in &mut pod.sets {
            (membership.revision, membership.assignment) = assigned(meta, &membership.injected.name);
        }
        pod
    }

    pub fn membership(&self, set: &str) -> Option<&Membership> {
        self.sets.iter().find(|membership| membership.injected.name == set)
    }

    pub fn ordinal(&self) -> Option<u32> {
        self.owner.as_ref()?.ordinal
    }

    /// The containers that get a set's files.
    pub fn listed<'a>(&'a self, membership: &'a Membership) -> impl Iterator<Item = &'a Container> {
        self.containers.iter().filter(|container| membership.injected.containers.contains(&container.name))
    }
}

impl Life {
    pub fn of(pod: &core::Pod) -> Self {
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let restart_policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
        if matches!(phase, Some("Succeeded" | "Failed")) {
            Self::Finished
        } else if pod.metadata.deletion_timestamp.is_some() {
            Self::Terminating
        } else if restart_policy.is_some_and(|policy| policy != "Always") {
            Self::RunsToCompletion
        } else if Detachment::read(&pod.metadata).is_some() {
            Self::Detached
        } else {
            Self::Serving
        }
    }
}

impl Owner {
    pub fn read(meta: &ObjectMeta) -> Option<Self> {
        let owner = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
        let ordinal = if owner.kind == "StatefulSet" { meta.name.as_deref().and_then(ordinal) } else { None };
        Some(Self { uid: owner.uid.clone(), kind: Kind::of(owner), ordinal })
    }

    fn before(detachment: &Detachment) -> Self {
        let kind = if detachment.owner == detachment.workload { Kind::DaemonSet } else { Kind::ReplicaSet };
        Self { uid: detachment.owner.clone(), kind: Some(kind), ordinal: None }
    }
}

/// A DaemonSet ties each pod to its node by an affinity.
fn node(spec: &core::PodSpec) -> Option<&str> {
    spec.node_name.as_deref().or_else(|| {
        let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
        let terms =
            &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
        Some(terms.first()?.match_fields.as_ref()?.first()?.values.as_ref()?.first()?.as_str())
    })
}

/// The ordinal in the name of a StatefulSet's pod.
pub(crate) fn ordinal(name: &str) -> Option<u32> {
    name.rsplit('-').next()?.parse().ok()
}

impl Container {
    fn read(spec: &core::Container, init: bool, pod: &core::PodStatus) -> Self {
        let statuses = if init { &pod.init_container_statuses } else { &pod.container_statuses };
        let status = statuses.iter().flatten().find(|status| status.name == spec.name);
        let runs_once = init && spec.restart_policy.as_deref() != Some("Always");
        let delay = |probe: &core::Probe| i64::from(probe.initial_delay_seconds.unwrap_or(0));
        let startup = spec.startup_probe.as_ref().map_or(0, |probe| {
            delay(probe)
                + i64::from(probe.period_seconds.unwrap_or(10))
                    * i64::from(probe.failure_threshold.unwrap_or(3))
        });
        let states = || status.into_iter().flat_map(|status| [&status.state, &status.last_state]).flatten();
        let waiting = states().find_map(|state| state.waiting.as_ref()?.reason.as_deref());
        Self {
            exit: states()
                .find_map(|state| state.terminated.as_ref())
                .and_then(|end| Exit::read(end, runs_once))
                .map(Box::new),
            obstacle: waiting.filter(|reason| reason.starts_with("CreateContainer")).map(Into::into),
            name: spec.name.clone(),
            runs_once,
            id: status.and_then(|status| status.container_id.clone()),
            ready: status.is_some_and(|status| status.ready),
            restarts: status.map_or(0, |status| status.restart_count.unsigned_abs()),
            state: status
                .and_then(|status| status.state.as_ref())
                .map_or(State::Idle, |s| State::read(s, runs_once)),
            allowance: (startup + spec.readiness_probe.as_ref().map_or(0, delay))
                .try_into()
                .unwrap_or(u32::MAX),
        }
    }

    /// Its runner starts first, from the same image and variables, and so meets what would have stopped this one.
    fn waits_for(&mut self, runner: Self) {
        if self.id.is_none() && self.state == State::Idle && runner.started().is_none() {
            (self.state, self.obstacle, self.exit) = (runner.state, runner.obstacle, runner.exit);
        }
    }

    pub fn started(&self) -> Option<Timestamp> {
        if let State::Running(since) = self.state { Some(since) } else { None }
    }
}

impl Exit {
    fn read(end: &core::ContainerStateTerminated, runs_once: bool) -> Option<Self> {
        let is_lost = end.reason.as_ref().is_some_and(|reason| reason.ends_with("Unknown"));
        let at = end.finished_at.as_ref().filter(|_| !(is_lost || (runs_once && end.exit_code == 0)))?.0;
        // A container that could not be started has the epoch here.
        let started = end.started_at.as_ref().map(|time| time.0).filter(|it| *it > Timestamp::UNIX_EPOCH);
        Some(Self {
            id: end.container_id.clone(),
            started: started.unwrap_or(at),
            at,
            code: end.exit_code,
            reason: end.reason.as_deref().map(|reason| sluice_api::words::excerpt(reason, 64)),
        })
    }

    /// How long the run took.
    pub(crate) fn seconds(&self) -> u32 {
        self.at.duration_since(self.started).as_secs().try_into().unwrap_or(0)
    }
}

impl State {
    fn read(state: &core::ContainerState, runs_once: bool) -> Self {
        if let Some(running) = &state.running {
            return Self::Running(running.started_at.as_ref().map(|time| time.0).unwrap_or_default());
        }
        if let Some(terminated) = &state.terminated {
            return if runs_once && terminated.exit_code == 0 { Self::Idle } else { Self::Crashed };
        }
        let waiting = state.waiting.clone().unwrap_or_default();
        match waiting.reason.as_deref() {
            Some("CrashLoopBackOff" | "RunContainerError") => Self::Crashed,
            Some(
                reason @ ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"),
            ) => Self::PullFailed(waiting.message.unwrap_or_else(|| reason.into())),
            _ => Self::Idle,
        }
    }
}

impl Membership {
    /// A pod's record of a set that it was created with.
    pub fn new(injected: Injected) -> Self {
        Self {
            revision: injected.start,
            injected,
            assignment: Assignment::default(),
            restart: None,
            edit_undone: false,
            mounts: Vec::new(),
            pin: None,
            templated: false,
        }
    }

    pub fn delivery(&self) -> Delivery {
        self.injected.effect.delivery()
    }

    pub fn activation(&self) -> Activation {
        self.injected.effect.activation()
    }

    /// The revision that the pod has, or that its agent is bringing it.
    pub fn held(&self) -> Id {
        self.assignment.keeps.unwrap_or(self.revision)
    }

    /// Whether Sluice has to replace the pod for some changes, or for all.
    pub(crate) fn may_need_replacing(&self) -> bool {
        self.delivery() == Delivery::Kubelet
            || !self.injected.uses.is_empty()
            || self.assignment.keeps.is_some()
    }

    /// The views' volumes can be told apart only if the list of sets is `complete`.
    fn all(meta: &ObjectMeta, spec: &core::PodSpec, sets: Vec<Injected>, complete: bool) -> Vec<Self> {
        let (mut all, mut first_view) = (Vec::with_capacity(sets.len()), 0);
        for injected in sets {
            let mut membership = Self::read(meta, spec, injected);
            let views = first_view..first_view + membership.injected.views.len();
            first_view = views.end;
            if complete && membership.activation() == Activation::Restart {
                membership.mounts = Mount::all(spec, &membership.injected.containers, views);
            }
            all.push(membership);
        }
        all
    }

    fn read(meta: &ObjectMeta, spec: &core::PodSpec, mut injected: Injected) -> Self {
        // Caches hold one of these for every pod, and a decoded list has room for four.
        injected.views.shrink_to_fit();
        injected.containers.shrink_to_fit();
        injected.uses.shrink_to_fit();
        let set = injected.name.as_str();
        let (revision, assignment) = assigned(meta, set);
        let mut restart = Restart::read(meta, set);
        let edit_undone = restart.as_ref().is_some_and(|done| crate::image::is_undone(spec, done));
        restart.iter_mut().for_each(|done| done.references = Default::default());
        Self {
            revision,
            assignment,
            restart,
            edit_undone,
            pin: pin(meta, set).map(Into::into),
            templated: meta.annotations.as_ref().is_some_and(|all| all.contains_key(&names::revision(set))),
            ..Self::new(injected)
        }
    }
}

fn assigned(meta: &ObjectMeta, set: &str) -> (Id, Assignment) {
    let label = meta.labels.as_ref().and_then(|labels| labels.get(&names::revision(set)));
    (
        label.and_then(|id| id.parse().ok()).unwrap_or(Id::UNKNOWN),
        Assignment::read(meta, set).unwrap_or_default(),
    )
}
