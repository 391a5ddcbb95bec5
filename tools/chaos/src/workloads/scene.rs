//! The workloads between two writes. Like the world of the agents' sets, it is worked out from stored objects alone.
//! A pod's stamp is that of the object which its spec refers to, so no record of Sluice's is taken on trust.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use sluice_api::pod::{Assignment, Injection};
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSetStatus, names, references};
use sluice_tests::PodExt;

use super::{WORKLOADS, Workload};
use crate::history::Write;
use crate::marks::{self, Upset, Upsets};
use crate::stage::BAD;
use crate::world::RACE;

/// A longer wait for the lease's next renewal means that there was no leader.
const RENEWAL: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Scene {
    pub now: Duration,
    /// How much of that time a reconciler has led.
    pub led: Duration,
    renewed_at: Duration,
    /// The stamps of the ConfigMaps and Secrets that exist, by name.
    pub objects: BTreeMap<String, Arc<str>>,
    pub groups: BTreeMap<&'static str, Group>,
    pub upsets: Upsets,
}

/// One workload's pods and set.
#[derive(Clone, Default)]
pub struct Group {
    pub pods: BTreeMap<String, Pod>,
    pub status: Arc<ConfigMapSetStatus>,
    /// The stamps of the revisions that pods have started on.
    pub revisions: BTreeMap<Id, Arc<str>>,
    /// When Ready pods were lost to something other than a change, as far as the workload is still short of them.
    pub mishaps: Vec<Duration>,
    /// When it last had any.
    pub unlucky_at: Option<Duration>,
    /// Since when, in the leader's time, it has had too few pods.
    pub short_since: Option<Duration>,
    /// How many Ready pods changes have taken.
    pub taken: u32,
}

#[derive(Clone)]
pub struct Pod {
    pub object: Arc<core::Pod>,
    /// The ConfigMap or Secret that it started on, and what that held.
    pub origin: String,
    pub stamp: Arc<str>,
    /// In the leader's time.
    pub created: Duration,
    /// In the leader's time. A node that a fault has does not count against its pods.
    pub well_at: Duration,
    upset: Option<Upset>,
    /// A fault of its node may have restarted its container.
    pub rebooted: bool,
}

impl Scene {
    pub fn after(&self, write: &Write, now: Duration) -> Self {
        let mut scene = Self { now, ..self.clone() };
        match write {
            Write::Renewal => {
                scene.led += (now - self.renewed_at).min(RENEWAL);
                scene.renewed_at = now;
            }
            Write::Node { name, upset } => scene.upsets.set(name, *upset),
            Write::Files { meta, stamp } => {
                scene.objects.insert(meta.name.clone().unwrap_or_default(), stamp.as_str().into());
            }
            Write::FilesGone(name) => drop(scene.objects.remove(name)),
            Write::Set(set) => {
                if let Some(workload) = named(set.metadata.name.as_ref()) {
                    scene.groups.entry(workload.name).or_default().status =
                        Arc::new(set.status.clone().unwrap_or_default());
                }
            }
            Write::Pod(object) => scene.update(object),
            Write::PodGone(name) => {
                for group in scene.groups.values_mut() {
                    if let Some(was) = group.pods.remove(name).filter(Pod::is_up) {
                        group.lose(!is_doomed(&was.object, &self.upsets), now);
                    }
                }
            }
            Write::Report(_) => {}
        }
        scene.take_stock();
        scene
    }

    /// After a leader has done nothing for so long.
    pub fn later(&self, time: Duration) -> Self {
        let mut scene = Self { led: self.led + time, ..self.clone() };
        scene.take_stock();
        scene
    }

    pub fn group(&self, workload: Workload) -> &Group {
        &self.groups[workload.name]
    }

    pub fn workloads(&self) -> impl Iterator<Item = (Workload, &Group)> {
        WORKLOADS.into_iter().filter_map(|workload| Some((workload, self.groups.get(workload.name)?)))
    }

    fn update(&mut self, object: &Arc<core::Pod>) {
        let Some(workload) = named(object.metadata.labels.as_ref().and_then(|labels| labels.get("app")))
        else {
            return;
        };
        let group = self.groups.entry(workload.name).or_default();
        let Some(was) = group.pods.get(object.name()).cloned() else {
            let mut known = references::all(object.spec.as_ref().expect("a pod has a spec"));
            known.retain(|reference| self.objects.contains_key(reference.name));
            let origin =
                known.iter().map(|reference| reference.name).min_by_key(|it| *it == workload.source.name);
            let origin = origin.unwrap_or_default().to_owned();
            let stamp = self.objects.get(&origin).cloned().unwrap_or_default();
            let pod = Pod {
                object: object.clone(),
                origin,
                stamp,
                created: self.led,
                well_at: self.led,
                upset: None,
                rebooted: false,
            };
            if let Some(injection) = Injection::read(&object.metadata).filter(|_| pod.is_covered(workload)) {
                group.revisions.extend(injection.sets.iter().map(|set| (set.start, pod.stamp.clone())));
            }
            group.pods.insert(object.name().into(), pod);
            return;
        };
        let is = Pod { object: object.clone(), ..was.clone() };
        if was.is_up() && !is.is_up() {
            // Sluice itself makes a pod unready only once it has detached it, or given it an assignment.
            let is_taken = !is.is_live() || is.is_detached() || is.is_assigned(workload);
            group.lose(is_taken && !is_doomed(object, &self.upsets), self.now);
        }
        group.pods.insert(object.name().into(), is);
    }

    fn take_stock(&mut self) {
        for workload in WORKLOADS {
            let Some(group) = self.groups.get_mut(workload.name) else { continue };
            for pod in group.pods.values_mut() {
                let upset = self.upsets.of(&pod.object);
                if pod.upset != upset {
                    pod.rebooted |= upset.is_some_and(|upset| upset.may_restart(&pod.object));
                    pod.upset = upset;
                }
                if pod.is_up() || upset.is_some() {
                    pod.well_at = self.led;
                }
            }
            let own = || group.live_pods().filter(|pod| !pod.is_detached());
            let lacking = workload.replicas.saturating_sub(own().filter(|pod| pod.is_up()).count());
            let is_short = own().count() < workload.replicas;
            group.short_since = is_short.then(|| group.short_since.unwrap_or(self.led));
            if !group.mishaps.is_empty() {
                group.unlucky_at = Some(self.now);
            }
            while group.mishaps.len() > lacking && self.now - group.mishaps[0] > RACE {
                group.mishaps.remove(0);
            }
        }
    }
}

fn named(name: Option<&String>) -> Option<Workload> {
    WORKLOADS.into_iter().find(|workload| name.is_some_and(|name| name == workload.name))
}

fn is_doomed(pod: &core::Pod, upsets: &Upsets) -> bool {
    marks::is_doomed(&pod.metadata) || upsets.of(pod).is_some()
}

impl Group {
    pub fn live_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(|pod| pod.is_live())
    }

    pub fn is_bad(&self, revision: Id) -> Option<bool> {
        self.revisions.get(&revision).map(|stamp| stamp.contains(BAD))
    }

    fn lose(&mut self, is_taken: bool, now: Duration) {
        if is_taken {
            self.taken += 1;
        } else {
            self.mishaps.push(now);
        }
    }
}

impl Pod {
    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn is_live(&self) -> bool {
        !self.object.is_terminating()
    }

    pub fn is_up(&self) -> bool {
        self.is_live() && self.object.is_ready()
    }

    pub fn is_bad(&self) -> bool {
        self.stamp.contains(BAD)
    }

    /// Any other pod reads its source live.
    pub fn is_covered(&self, workload: Workload) -> bool {
        self.origin != workload.source.name
    }

    pub fn is_detached(&self) -> bool {
        self.object.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(names::DETACHED))
    }

    /// Whether an agent has been told to swap its files.
    pub fn is_assigned(&self, workload: Workload) -> bool {
        self.object.container(names::AGENT_CONTAINER).is_some()
            && Assignment::read(&self.object.metadata, workload.name).is_some_and(|it| it.number > 0)
    }
}
