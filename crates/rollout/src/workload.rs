//! What the pods' owners want, and how many of those pods are absent.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use sluice_api::ConfigMapSet;
use sluice_api::template::Fingerprint;
use sluice_api::workload::{Kind, controller, is_adopted};

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    /// The UID of its own controller, such as a ReplicaSet's Deployment.
    pub parent: Option<String>,
    pub wanted: u32,
    /// How many pods its controller has counted. Decisions go by the [`Census`], which is never older than the pods.
    pub counted: u32,
    /// Its controller has seen this version of the spec.
    pub observed: bool,
    pub progress: Progress,
    pub ordinals: Ordinals,
    pub strategy: Strategy,
    pub min_ready_seconds: u32,
    /// Why a Deployment's or a ReplicaSet's new pods are refused, as its status says.
    pub refusal: Option<Box<str>>,
    /// Absent for a ReplicaSet.
    pub template: Option<Box<Template>>,
}

/// Where a workload is in a rollout of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// All its pods are of its newest template.
    Settled,
    Rolling,
    /// A Deployment whose rollout has neither finished nor passed its progress deadline, so Helm is waiting for it.
    Awaited,
}

impl Workload {
    /// Its template, if its pods are the set's. An adopted workload's set has no other's, whatever their labels.
    pub fn template_for(&self, set: &ConfigMapSet) -> Option<&Template> {
        let is_anothers =
            is_adopted(&set.metadata) && controller(&set.metadata).is_none_or(|it| it.uid != self.uid);
        self.template.as_deref().filter(|template| !is_anothers && template.is_selected_by(set))
    }

    /// Whether it replaces all its pods when its template changes.
    pub fn rolls_by_itself(&self) -> bool {
        matches!(self.strategy, Strategy::Rolling { .. } | Strategy::Recreate)
            && !self.ordinals.is_partitioned
    }
}

/// How a workload replaces its own pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    /// With so many pods more than it wants at most, and so many fewer available.
    Rolling {
        surge: u32,
        unavailable: u32,
    },
    Recreate,
    OnDelete,
    Paused,
}

impl Strategy {
    /// That of a ReplicaSet, which has no say.
    pub const NONE: Self = Self::Rolling { surge: 0, unavailable: u32::MAX };

    pub(crate) fn surge(self) -> u32 {
        if let Self::Rolling { surge, .. } = self { surge } else { 0 }
    }

    pub(crate) fn unavailable(self) -> u32 {
        if let Self::Rolling { unavailable, .. } = self { unavailable } else { u32::MAX }
    }
}

/// How a StatefulSet goes through its pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ordinals {
    pub start: u32,
    /// So many pods, from the start, keep the old template.
    pub partition: u32,
    /// Its spec says so.
    pub is_partitioned: bool,
    /// It creates no pod until all before it are Ready.
    pub ordered: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub selector: LabelSelector,
    pub fingerprint: Fingerprint,
    /// A digest of the checksums that were held out of it.
    pub held_checksum: Option<String>,
    /// The pods' labels and annotations.
    pub metadata: ObjectMeta,
    pub containers: Vec<String>,
    /// Each container and path at which something is mounted by `subPath`.
    pub sub_paths: Vec<(String, String)>,
    pub host_pid: bool,
    pub windows: bool,
}

/// Stands for a controller's UID where one is kept for every pod of the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OwnerKey(u64);

impl OwnerKey {
    pub fn of(uid: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(uid))
    }
}

/// How many serving pods each controller of a namespace has, whatever their sets.
#[derive(Clone, Debug, Default)]
pub struct Census(HashMap<OwnerKey, u32>);

impl Census {
    pub fn add(&mut self, owner: OwnerKey) {
        *self.0.entry(owner).or_default() += 1;
    }

    pub fn remove(&mut self, owner: OwnerKey) {
        if let Some(left @ 1..) = self.0.remove(&owner).map(|count| count - 1) {
            self.0.insert(owner, left);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn pods_of(&self, uid: &str) -> u32 {
        self.0.get(&OwnerKey::of(uid)).copied().unwrap_or(0)
    }
}

/// The workloads that bear on one set.
pub(crate) struct Owners<'a> {
    by_uid: HashMap<&'a str, &'a Workload>,
    /// By a workload's UID, its serving pods and those of its ReplicaSets.
    serving: HashMap<&'a str, u32>,
}

impl<'a> Owners<'a> {
    pub fn new(workloads: &'a [Arc<Workload>], census: &Census) -> Self {
        let mut serving = HashMap::new();
        for workload in workloads {
            for uid in workload.parent.iter().chain([&workload.uid]) {
                *serving.entry(uid.as_str()).or_default() += census.pods_of(&workload.uid);
            }
        }
        Self { by_uid: workloads.iter().map(|it| (it.uid.as_str(), &**it)).collect(), serving }
    }

    pub fn get(&self, uid: &str) -> Option<&'a Workload> {
        self.by_uid.get(uid).copied()
    }

    /// The Deployment of a ReplicaSet, or else the workload itself. Its `replicas` are what the user wants.
    pub fn topmost(&self, uid: &str) -> Option<&'a Workload> {
        let workload = self.get(uid)?;
        workload.parent.as_deref().and_then(|parent| self.get(parent)).or(Some(workload))
    }

    /// How many pods that it wants are terminating or do not exist.
    pub fn absent(&self, workload: &Workload) -> u32 {
        workload.wanted.saturating_sub(self.serving(workload))
    }

    /// How many more it has than it wants, as in a rollout of its own.
    pub fn surplus(&self, workload: &Workload) -> u32 {
        self.serving(workload).saturating_sub(workload.wanted)
    }

    fn serving(&self, workload: &Workload) -> u32 {
        self.serving.get(workload.uid.as_str()).copied().unwrap_or(0)
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
