//! The namespace of the sets with agents between two writes, with as much of its past as the promises refer to. It is worked out
//! from the stored objects alone, and shares no decision with the code that it judges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;

use sluice_api::pod::{Assignment, Injection};
use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::revision::{Id, Stored};
use sluice_api::spec::{Effect, UpdateStrategy};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_tests::PodExt;

use crate::history::Write;
use crate::marks::{self, Upset, Upsets};
use crate::stage::BAD;

/// A write that is younger than this may have crossed with a decision.
pub const RACE: Duration = Duration::from_secs(2);
/// How old a view may be: watches back off while the API server restarts.
pub const STALE: Duration = Duration::from_secs(30);

/// The pods' grace period, and the time for the kubelet to start a container and report it.
const REPAIR_RESTART: Duration = Duration::from_secs(8);

pub enum Change {
    Pod(Arc<core::Pod>),
    PodGone(String),
    Set(Box<ConfigMapSet>),
    Report { set: String, pod_uid: String, report: Box<PodReport> },
    Revision { id: Id, stamp: String, doomed: bool },
    RevisionGone(Id),
    Node { name: String, upset: Option<Upset> },
}

impl Change {
    pub fn of(write: &Write) -> Option<Self> {
        Some(match write {
            Write::Pod(object) => Self::Pod(object.clone()),
            Write::PodGone(name) => Self::PodGone(name.clone()),
            Write::Set(set) => Self::Set(set.clone()),
            Write::Report(object) => Self::Report {
                set: object.spec.set_name.clone(),
                pod_uid: object.spec.pod_uid.clone(),
                report: object.status.clone()?.into(),
            },
            Write::Files { meta, stamp } => Self::Revision {
                id: Stored::read(meta)?.id,
                stamp: stamp.clone(),
                doomed: marks::is_doomed(meta),
            },
            Write::FilesGone(name) => Self::RevisionGone(name.rsplit_once('-')?.1.parse().ok()?),
            Write::Node { name, upset } => Self::Node { name: name.clone(), upset: *upset },
            Write::Renewal => return None,
        })
    }
}

/// Times count from the start of the run.
#[derive(Clone, Default)]
pub struct World {
    pub now: Duration,
    /// By name. Those that are gone stay for as long as a stale view could show them.
    pub pods: BTreeMap<String, Pod>,
    pub sets: BTreeMap<String, Set>,
    /// All that there have ever been.
    pub revisions: BTreeMap<Id, Revision>,
    upsets: Upsets,
}

#[derive(Clone)]
pub struct Revision {
    pub stamp: Arc<str>,
    pub stored: bool,
    /// A fault has deleted it, or is about to.
    pub doomed: bool,
}

#[derive(Clone, Default)]
pub struct Set {
    pub generation: i64,
    pub strategy: UpdateStrategy,
    pub status: Arc<ConfigMapSetStatus>,
    /// When it last had each number of pods.
    pub sizes: BTreeMap<u32, Duration>,
    /// When each revision was last the one to start on.
    pub starts: BTreeMap<Id, Duration>,
}

#[derive(Clone, Default)]
pub struct Pod {
    pub object: Arc<core::Pod>,
    pub gone: bool,
    /// When it was last neither terminating nor gone.
    pub live_at: Duration,
    /// When it was last Ready, or else when it was created.
    pub ready_at: Duration,
    pub was_ready: bool,
    /// Restarts that changes have asked for.
    pub restarts_allowed: i32,
    /// It has been given a bad revision, and has not confirmed a good one since.
    pub poisoned: bool,
    /// Until when the restart that its repair asked for may still come. The kubelet's own retry of a
    /// crashed container can get in first, on the good files.
    pub repair_ends: Duration,
    /// What a fault is doing to its node.
    pub upset: Option<Upset>,
    upset_at: Duration,
    /// How often that may have restarted its container, until it has long been back.
    pub reboots: i32,
    /// By set.
    pub members: BTreeMap<String, Member>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Given {
    pub number: u32,
    pub revision: Id,
}

#[derive(Clone)]
pub struct Member {
    pub effect: Effect,
    pub start: Id,
    pub assigned: Given,
    /// The assignment, or a reservation that will replace it.
    pub target: Given,
    pub targeted_at: Duration,
    pub report: Option<PodReport>,
    pub available_since: Option<Duration>,
    /// Sluice moved it when it was healthy, and it is not back yet.
    pub taken: bool,
    /// The last assignment from before its node came back. A reboot undoes that one, whatever the pod has reported.
    pub undone: Option<u32>,
}

impl World {
    pub fn after(&self, change: Change, now: Duration) -> Self {
        let mut world = Self { now, ..self.clone() };
        // What held before the change has held until now.
        world.follow_moves();
        world.take_stock();
        match change {
            Change::Pod(object) => {
                let new = || Pod { ready_at: now, live_at: now, ..Pod::default() };
                world.pods.entry(object.name().to_owned()).or_insert_with(new).update(object, now);
            }
            Change::PodGone(name) => world.pods.get_mut(&name).into_iter().for_each(|pod| pod.gone = true),
            Change::Set(object) => {
                let set = world.sets.entry(object.metadata.name.unwrap_or_default()).or_default();
                set.generation = object.metadata.generation.unwrap_or(0);
                set.strategy = object.spec.update_strategy;
                set.status = Arc::new(object.status.unwrap_or_default());
            }
            Change::Report { set, pod_uid, report } => {
                let pod = world.pods.values_mut().find(|pod| pod.object.uid() == pod_uid);
                if let Some(member) = pod.and_then(|pod| pod.members.get_mut(&set)) {
                    member.report = Some(*report);
                }
            }
            Change::Revision { id, stamp, doomed } => {
                world.revisions.insert(id, Revision { stamp: stamp.into(), stored: true, doomed });
            }
            Change::Node { name, upset } => world.upsets.set(&name, upset),
            Change::RevisionGone(id) => {
                world.revisions.get_mut(&id).into_iter().for_each(|revision| revision.stored = false);
            }
        }
        world.follow_moves();
        world.take_stock();
        world
    }

    pub fn stamp(&self, id: Id) -> Option<&str> {
        self.revisions.get(&id).map(|revision| &*revision.stamp)
    }

    pub fn is_bad(&self, id: Id) -> bool {
        self.stamp(id).is_some_and(|stamp| stamp.contains(BAD))
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| pod.is_live())
    }

    /// The live pods of a set.
    pub fn members<'a>(&'a self, set: &'a str) -> impl Iterator<Item = (&'a Pod, &'a Member)> {
        self.live_pods().filter_map(move |pod| Some((pod, pod.members.get(set)?)))
    }

    /// The revisions that are current, targeted, run or mounted, each with one who uses it.
    pub fn in_use(&self) -> BTreeMap<Id, &str> {
        let mut used = BTreeMap::new();
        for (name, pod) in self.pods.iter().filter(|(_, pod)| !pod.gone && !pod.is_finished()) {
            for member in pod.members.values() {
                let run = member.report.as_ref().and_then(|report| report.delivered_revision);
                let ids = [member.start, member.assigned.revision, member.target.revision];
                used.extend(ids.into_iter().chain(run).map(|id| (id, name.as_str())));
            }
        }
        for (name, Set { status, .. }) in &self.sets {
            let ids = [status.current_revision, status.update_revision, status.start_revision];
            used.extend(ids.into_iter().flatten().map(|id| (id, name.as_str())));
        }
        used
    }

    fn follow_moves(&mut self) {
        let now = self.now;
        let is_bad = |id| self.revisions.get(&id).is_some_and(|revision| revision.stamp.contains(BAD));
        for (name, pod) in &mut self.pods {
            for (set, member) in &mut pod.members {
                let reservations = self.sets.get(set).into_iter().flat_map(|set| &set.status.reservations);
                let reserved = reservations.filter(|reservation| reservation.pod == *name);
                let reserved = reserved.map(|r| Given { number: r.number, revision: r.revision });
                let latest = reserved.chain([member.assigned]).max_by_key(|given| given.number);
                if let Some(target) = latest.filter(|latest| latest.number > member.target.number) {
                    member.taken |= member.available_since.is_some_and(|since| now - since >= RACE);
                    (member.target, member.targeted_at) = (target, now);
                    if member.effect == Effect::ReStart {
                        pod.restarts_allowed += 1;
                        pod.poisoned |= is_bad(target.revision);
                    }
                }
                if member.effect == Effect::ReStart && member.is_confirmed() {
                    if pod.poisoned {
                        pod.restarts_allowed = pod.object.restarts() + 1;
                        pod.repair_ends = now + REPAIR_RESTART;
                    } else if now >= pod.repair_ends {
                        pod.restarts_allowed = pod.restarts_allowed.min(pod.object.restarts());
                    }
                    pod.poisoned = is_bad(member.target.revision);
                }
            }
        }
    }

    fn take_stock(&mut self) {
        let now = self.now;
        self.pods.retain(|_, pod| !pod.gone || now - pod.live_at <= STALE);
        for pod in self.pods.values_mut() {
            let upset = self.upsets.of(&pod.object);
            let stops_it = upset.is_some_and(|upset| upset.may_restart(&pod.object));
            pod.reboots += i32::from(stops_it && pod.upset != upset);
            if upset == Some(Upset::Off) {
                pod.members.values_mut().for_each(|member| member.undone = Some(member.target.number));
            }
            if upset.is_some() {
                pod.upset_at = now;
            }
            let is_settled = |member: &Member| member.is_confirmed() || member.target.number == 0;
            if now - pod.upset_at > STALE
                && pod.reboots > 0
                && pod.object.is_ready()
                && pod.members.values().all(is_settled)
            {
                (pod.restarts_allowed, pod.reboots) = (pod.restarts_allowed.max(pod.object.restarts()), 0);
            }
            pod.upset = upset;
        }
        for pod in self.pods.values_mut().filter(|pod| pod.is_live()) {
            let ready = pod.object.is_ready();
            pod.live_at = now;
            if ready {
                (pod.ready_at, pod.was_ready) = (now, true);
            }
            for member in pod.members.values_mut() {
                let settled = member.is_confirmed() || member.target.number == 0;
                member.available_since = (settled && ready).then(|| member.available_since.unwrap_or(now));
                member.taken &= !(settled && now - pod.ready_at < RACE);
            }
        }
        let sizes: Vec<_> = self.sets.keys().map(|name| self.members(name).count() as u32).collect();
        for (set, size) in self.sets.values_mut().zip(sizes) {
            set.sizes.insert(size, now);
            set.starts.extend(set.status.start_revision.map(|id| (id, now)));
            set.sizes.retain(|_, at| now - *at <= RACE);
            set.starts.retain(|_, at| now - *at <= STALE);
        }
    }
}

impl Pod {
    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn is_live(&self) -> bool {
        !self.gone && !self.object.is_terminating()
    }

    fn is_finished(&self) -> bool {
        let phase = self.object.status.as_ref().and_then(|status| status.phase.as_deref());
        matches!(phase, Some("Succeeded" | "Failed"))
    }

    fn update(&mut self, object: Arc<core::Pod>, now: Duration) {
        for injected in Injection::read(&object.metadata).into_iter().flat_map(|injection| injection.sets) {
            let assigned = Given {
                number: Assignment::read(&object.metadata, &injected.name).map_or(0, |given| given.number),
                revision: object.revision(&injected.name).unwrap_or(injected.start),
            };
            let new = Member {
                effect: injected.effect,
                start: injected.start,
                assigned,
                target: assigned,
                targeted_at: now,
                report: None,
                available_since: None,
                taken: false,
                undone: None,
            };
            self.members.entry(injected.name).or_insert(new).assigned = assigned;
        }
        self.object = object;
    }
}

impl Member {
    /// Whether the pod has accepted its latest assignment, and no other is reserved.
    pub fn is_confirmed(&self) -> bool {
        self.report.as_ref().is_some_and(|report| {
            (report.phase, report.assignment, report.accepted_revision)
                == (Phase::Accepted, self.target.number, Some(self.target.revision))
        })
    }
}
