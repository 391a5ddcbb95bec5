//! What the index keeps of each kind of object, and whom a change wakes.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use sluice_api::author::CHANGE_CAUSE;
use sluice_api::revision::Stored;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names, selector};
use sluice_revision::author;
use sluice_rollout::History;
use sluice_rollout::pod::{Life, Owner, Pod};
use sluice_rollout::workload::{Census, OwnerKey};
use sluice_runtime::cache::feed::Feed;
use sluice_runtime::cache::table::Table;
use tokio::sync::watch;

use crate::changes::Changes;
use crate::sketch::Sketch;

/// The label that marks the reconciler's own pods.
const REPLICA: (&str, &str) = ("app.kubernetes.io/name", names::RECONCILER);

#[derive(Default)]
pub struct State {
    /// The reconciler's own namespace and pod.
    pub(crate) home: String,
    pub(crate) me: String,
    pub(crate) sets: Table<SetEntry>,
    pub(crate) pods: Table<PodEntry>,
    /// By namespace. It changes together with `pods`.
    pub(crate) censuses: HashMap<String, Arc<Census>>,
    /// By [`report_key`].
    pub(crate) reports: Table<Arc<ConfigMapSetPodStatus>>,
    pub(crate) revisions: Table<Arc<Stored>>,
    /// Wakes the session of each agent that is connected here, by pod UID.
    pub(crate) sessions: HashMap<String, watch::Sender<()>>,
    pub(crate) changes: Arc<Changes>,
    pub(crate) edited: Arc<Changes<String>>,
}

/// A set, or why it does not decode.
pub type SetEntry = Result<Arc<ConfigMapSet>, Arc<kube::core::error_boundary::InvalidObject>>;

pub enum PodEntry {
    Injected(Arc<Pod>, Sketch),
    /// A pod that a set could have been injected into: its labels, as `key=value,` over and over, its controller and its age.
    Bystander(Box<str>, Option<OwnerKey>, Sketch, Timestamp),
    /// A pod that has opted out. It still counts among its controller's pods.
    Exempt(OwnerKey),
    /// A ready reconciler, and its address.
    Replica(Box<str>),
}

impl PodEntry {
    pub(crate) fn injected(pod: Pod) -> Self {
        let sketch = Sketch::of_pod(&pod);
        Self::Injected(pod.into(), sketch)
    }

    pub(crate) fn may_have(&self, wanted: Sketch) -> bool {
        match self {
            Self::Injected(_, sketch) | Self::Bystander(_, _, sketch, _) => sketch.may_have(wanted),
            Self::Exempt(_) | Self::Replica(_) => false,
        }
    }

    /// Whether a set with this selector would want the pod.
    pub(crate) fn matches(&self, wanted: &LabelSelector) -> bool {
        match self {
            Self::Injected(pod, _) => pod.life == Life::Serving && selector::matches(wanted, &pod.labels),
            Self::Bystander(labels, ..) => selector::matches_by(wanted, |key| {
                labels.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
            }),
            Self::Exempt(_) | Self::Replica(_) => false,
        }
    }

    pub(crate) fn created(&self) -> Timestamp {
        match self {
            Self::Injected(pod, _) => pod.created,
            Self::Bystander(.., created) => *created,
            Self::Exempt(_) | Self::Replica(_) => Timestamp::default(),
        }
    }

    /// The controller among whose serving pods it counts.
    pub(crate) fn owner(&self) -> Option<OwnerKey> {
        match self {
            Self::Injected(pod, _) if pod.life == Life::Serving => {
                Some(OwnerKey::of(&pod.owner.as_ref()?.uid))
            }
            Self::Bystander(_, owner, ..) => *owner,
            Self::Exempt(owner) => Some(*owner),
            Self::Injected(..) | Self::Replica(_) => None,
        }
    }
}

pub(crate) fn report_key(pod_uid: &str, set: &str) -> String {
    format!("{pod_uid}/{set}")
}

fn own_labels(pod: &Pod) -> impl Iterator<Item = (&String, &String)> {
    pod.labels.iter().filter(|(key, _)| !key.starts_with(names::REVISION_PREFIX))
}

impl State {
    pub(crate) fn wake(&self, pod_uid: &str) {
        if let Some(session) = self.sessions.get(pod_uid) {
            session.send_replace(());
        }
    }

    pub(crate) fn mark_sets_of(&self, namespace: &str, pod: &Pod) {
        let known = pod.sets.iter().map(|membership| &membership.injected.name);
        known
            .chain(pod.unknown_sets.iter().map(|set| &set.name))
            .for_each(|set| self.changes.mark(namespace, set));
    }

    pub(crate) fn history(&self, namespace: &str, set: &str) -> History {
        let stored = self.revisions.rows(namespace, set).map(|(_, row)| &row.value);
        stored.filter(|stored| stored.set == set).cloned().collect()
    }

    fn recount(&mut self, namespace: &str, before: Option<OwnerKey>, after: Option<OwnerKey>) {
        if before != after {
            let census = Arc::make_mut(self.censuses.entry(namespace.into()).or_default());
            before.into_iter().for_each(|owner| census.remove(owner));
            after.into_iter().for_each(|owner| census.add(owner));
            if census.is_empty() {
                self.censuses.remove(namespace);
            }
        }
    }

    pub(crate) fn pod(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        if let PodEntry::Injected(pod, _) = self.pods.get(namespace, name)? { Some(pod) } else { None }
    }

    /// The injected pods that may have what is `wanted`.
    pub(crate) fn injected(&self, namespace: &str, wanted: Sketch) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.rows(namespace, "").filter_map(move |(_, row)| match &row.value {
            PodEntry::Injected(pod, sketch) if sketch.may_have(wanted) => Some(pod),
            _ => None,
        })
    }

    pub(crate) fn replica_address(&self, name: &str) -> Option<&str> {
        if let PodEntry::Replica(ip) = self.pods.get(&self.home, name)? { Some(ip) } else { None }
    }

    /// Marks every set, and every deleted set that has left revisions or detached pods.
    pub(crate) fn mark_all(&self) {
        self.sets.all().for_each(|(namespace, name, _)| self.changes.mark(namespace, name));
        self.revisions.all().for_each(|(namespace, _, stored)| self.changes.mark(namespace, &stored.set));
        for (namespace, _, entry) in self.pods.all() {
            if let PodEntry::Injected(pod, _) = entry
                && let Some(detachment) = &pod.detachment
            {
                self.changes.mark(namespace, &detachment.set);
            }
        }
    }
}

impl Feed<DeserializeGuard<ConfigMapSet>> for State {
    type Value = SetEntry;

    fn table(&mut self) -> &mut Table<SetEntry> {
        &mut self.sets
    }

    fn shrink(mut set: DeserializeGuard<ConfigMapSet>) -> Option<SetEntry> {
        let meta = set.meta_mut();
        author::thin(meta);
        let is_kept = |key: &str| key.starts_with("sluice.dev/") || key == CHANGE_CAUSE;
        meta.annotations.iter_mut().for_each(|all| all.retain(|key, _| is_kept(key)));
        Some(set.0.map(Arc::new).map_err(Arc::new))
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<SetEntry>) {
        self.changes.mark(namespace, name);
        let edition = |entry: Option<&SetEntry>| {
            entry?.as_ref().ok().map(|set| (set.metadata.uid.clone(), set.metadata.generation))
        };
        let members =
            || self.injected(namespace, Sketch::of_set(name)).filter(|pod| pod.membership(name).is_some());
        let (before, after) = (before.as_ref(), self.sets.get(namespace, name));
        let is_edited = edition(before) != edition(after);
        if is_edited {
            self.edited.add(namespace.into());
            members().for_each(|pod| self.wake(&pod.uid));
        }
        if is_edited || seen_by_siblings(before) != seen_by_siblings(after) {
            members().filter(|pod| pod.sets.len() > 1).for_each(|pod| self.mark_sets_of(namespace, pod));
        }
    }
}

/// What the other sets of a set's pods go by, besides the pods themselves.
fn seen_by_siblings(entry: Option<&SetEntry>) -> Option<impl PartialEq> {
    let status = entry?.as_ref().ok()?.status.as_ref()?;
    Some((&status.replacements, status.current_revision, status.failed_revision, &status.step))
}

impl Feed<core::Pod> for State {
    type Value = PodEntry;

    fn table(&mut self) -> &mut Table<PodEntry> {
        &mut self.pods
    }

    fn shrink(pod: core::Pod) -> Option<PodEntry> {
        let label = |key: &str| Some(pod.metadata.labels.as_ref()?.get(key)?.as_str());
        let owner = Owner::read(&pod.metadata).map(|owner| OwnerKey::of(&owner.uid));
        if pod.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::INJECTION)) {
            Some(PodEntry::injected(Pod::read(&pod)))
        } else if Life::of(&pod) != Life::Serving {
            None
        } else if label(REPLICA.0) == Some(REPLICA.1) {
            let replica = Pod::read(&pod);
            replica.ready.then_some(PodEntry::Replica(replica.ip?.into()))
        } else if label(names::INJECT) == Some("false") {
            owner.map(PodEntry::Exempt)
        } else {
            let labels = pod.metadata.labels.iter().flatten().flat_map(|(key, value)| [key, "=", value, ","]);
            let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
            let sketch = Sketch::of_labels(pod.metadata.labels.as_ref());
            Some(PodEntry::Bystander(labels.collect::<String>().into(), owner, sketch, created))
        }
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<PodEntry>) {
        let owner = self.pods.get(namespace, name).and_then(PodEntry::owner);
        self.recount(namespace, before.as_ref().and_then(PodEntry::owner), owner);
        let after = self.pods.get(namespace, name);
        match (&before, after) {
            (Some(PodEntry::Bystander(a, ..)), Some(PodEntry::Bystander(b, ..)))
            | (Some(PodEntry::Replica(a)), Some(PodEntry::Replica(b)))
                if a == b =>
            {
                return;
            }
            _ => {}
        }
        // A set that an injected pod lacks cares only about its labels and its life.
        let same_to_others = matches!((&before, after), (Some(PodEntry::Injected(a, _)), Some(PodEntry::Injected(b, _)))
            if a.life == b.life && own_labels(a).eq(own_labels(b)));
        for entry in before.iter().chain(after) {
            match entry {
                PodEntry::Injected(pod, _) => {
                    self.mark_sets_of(namespace, pod);
                    self.wake(&pod.uid);
                }
                PodEntry::Replica(_) if namespace == self.home => self.mark_all(),
                PodEntry::Replica(_) | PodEntry::Bystander(..) | PodEntry::Exempt(_) => {}
            }
            for (name, row) in self.sets.rows(namespace, "").take_while(|_| !same_to_others) {
                if row.value.as_ref().is_ok_and(|set| entry.matches(&set.spec.selector)) {
                    self.changes.mark(namespace, name);
                }
            }
        }
    }
}

impl Feed<DeserializeGuard<ConfigMapSetPodStatus>> for State {
    type Value = Arc<ConfigMapSetPodStatus>;

    fn table(&mut self) -> &mut Table<Self::Value> {
        &mut self.reports
    }

    fn key(object: &DeserializeGuard<ConfigMapSetPodStatus>) -> String {
        let meta = object.meta();
        let pod = meta.owner_references.iter().flatten().next().map_or("", |owner| &owner.uid);
        report_key(pod, meta.labels.as_ref().and_then(|labels| labels.get(names::SET)).map_or("", |set| set))
    }

    /// A copy restored from a backup has lost its owner, and is about a pod that is gone.
    fn shrink(object: DeserializeGuard<ConfigMapSetPodStatus>) -> Option<Self::Value> {
        let mut object = object.0.ok().filter(|object| object.metadata.owner_references.is_some())?;
        let (name, resource_version) = (object.metadata.name, object.metadata.resource_version);
        object.metadata = kube::core::ObjectMeta { name, resource_version, ..Default::default() };
        Some(Arc::new(object))
    }

    fn changed(&mut self, namespace: &str, key: &str, before: Option<Self::Value>) {
        let (pod_uid, set) = key.split_once('/').unwrap_or_default();
        self.changes.mark(namespace, set);
        self.wake(pod_uid);
        let report =
            self.reports.get(namespace, key).or(before.as_ref()).and_then(|object| object.status.as_ref());
        if let Some(pod) = report.and_then(|report| self.pod(namespace, &report.pod_name)) {
            self.mark_sets_of(namespace, pod);
        }
    }
}

impl Feed<PartialObjectMeta<core::ConfigMap>> for State {
    type Value = Arc<Stored>;

    fn table(&mut self) -> &mut Table<Arc<Stored>> {
        &mut self.revisions
    }

    fn shrink(object: PartialObjectMeta<core::ConfigMap>) -> Option<Arc<Stored>> {
        Stored::read(&object.metadata).map(Arc::new)
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Arc<Stored>>) {
        if let Some(stored) = self.revisions.get(namespace, name).or(before.as_ref()) {
            self.changes.mark(namespace, &stored.set);
        }
    }
}
