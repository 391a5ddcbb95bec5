//! One replica's view of the cluster: sets, pods, pod statuses and the metadata of revisions.
//!
//! Four watches write it under one lock. A change marks the sets that it bears on, for the leader, and
//! wakes the session of the pod that it bears on.

mod changes;
pub mod contents;
mod sketch;
pub mod slots;
mod snapshot;
mod state;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use changes::{Changes, SetKey};
use futures::future::join4;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{DeserializeGuard, ObjectMeta, PartialObjectMeta};
use kube::{Api, Client, Resource};
use parking_lot::RwLock;
use sketch::Sketch;
use sluice_api::revision::{Id, Stored};
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names, selector};
use sluice_rollout::History;
use sluice_rollout::pod::Pod;
use sluice_runtime::cache::feed::{self, Feed};
use sluice_runtime::cache::table::{self, Via};
use sluice_runtime::watch::Config;
pub use snapshot::{SeenPod, Snapshot};
use state::{PodEntry, report_key};
pub use state::{SetEntry, State};
use tokio::sync::watch;

pub struct Index {
    state: RwLock<State>,
    pub changes: Arc<Changes>,
    /// The namespaces in which a set has come, gone or been edited.
    pub edited: Arc<Changes<String>>,
    /// The number of the list that is wanted, and of the one that is complete.
    wanted: watch::Sender<u64>,
    listed: watch::Sender<u64>,
}

impl Index {
    /// An empty index for the replica `pod_name` in `namespace`.
    pub fn new(namespace: &str, pod_name: &str) -> Self {
        let state = State { home: namespace.into(), me: pod_name.into(), ..State::default() };
        Self {
            changes: state.changes.clone(),
            edited: state.edited.clone(),
            state: state.into(),
            wanted: watch::Sender::new(1),
            listed: watch::Sender::new(0),
        }
    }

    /// Keeps the index current, for ever.
    pub async fn follow(&self, client: Client) {
        let mut wanted = self.wanted.subscribe();
        loop {
            let number = *wanted.borrow_and_update();
            let done: [AtomicBool; 4] = Default::default();
            let listed = |kind: usize| {
                done[kind].store(true, Ordering::Relaxed);
                if done.iter().all(|done| done.load(Ordering::Relaxed)) {
                    self.listed.send_replace(number);
                }
            };
            let (all, ours) = (Config::default, || Config::default().labels(names::SET));
            let watches = join4(
                feed::follow(
                    &self.state,
                    Api::<DeserializeGuard<ConfigMapSet>>::all(client.clone()),
                    all(),
                    || listed(0),
                ),
                feed::follow(&self.state, Api::<core::Pod>::all(client.clone()), all(), || listed(1)),
                feed::follow(
                    &self.state,
                    Api::<DeserializeGuard<ConfigMapSetPodStatus>>::all(client.clone()),
                    ours(),
                    || listed(2),
                ),
                feed::follow(
                    &self.state,
                    Api::<PartialObjectMeta<core::ConfigMap>>::all(client.clone()),
                    ours(),
                    || listed(3),
                ),
            );
            tokio::select! {
                _ = watches => {}
                _ = wanted.changed() => {}
            }
        }
    }

    /// Waits until everything has been listed.
    pub async fn listed(&self) {
        let wanted = *self.wanted.borrow();
        self.listed.subscribe().wait_for(|listed| *listed >= wanted).await.ok();
    }

    /// Lists everything again and marks every set. A new leader must not decide from a view that is
    /// older than its predecessor's last write.
    pub async fn refresh(&self) {
        self.wanted.send_modify(|wanted| *wanted += 1);
        self.listed().await;
        self.state.read().mark_all();
    }

    /// Takes in the API server's answer to a write.
    pub fn wrote<K: Resource>(&self, object: K)
    where
        State: Feed<K>,
    {
        feed::apply(&self.state, object, true, Via::Write);
    }

    /// Takes in the answer to a patch of labels and annotations that was conditional on the version of `seen`.
    pub fn relabelled(&self, namespace: &str, seen: &Pod, meta: &ObjectMeta) {
        let (entry, version) = (PodEntry::injected(seen.relabelled(meta)), table::version(meta));
        Feed::<core::Pod>::put(
            &mut *self.state.write(),
            namespace,
            &seen.name,
            version,
            Some(entry),
            Via::Write,
        );
    }

    pub fn deleted_revision(&self, key: &SetKey, id: Id) {
        self.state.write().revisions.put(&key.namespace, &id.object_name(&key.name), 0, None, Via::Write);
    }

    pub fn set(&self, namespace: &str, name: &str) -> Option<Arc<ConfigMapSet>> {
        self.state.read().sets.get(namespace, name)?.clone().ok()
    }

    /// The sets of a namespace, each with its metadata alone if it does not decode.
    pub fn sets(&self, namespace: &str) -> Vec<SetEntry> {
        self.state.read().sets.rows(namespace, "").map(|(_, row)| row.value.clone()).collect()
    }

    /// Every set that decodes.
    pub fn all_sets(&self) -> Vec<Arc<ConfigMapSet>> {
        self.state.read().sets.all().filter_map(|(.., entry)| entry.clone().ok()).collect()
    }

    pub fn namespaces_with_sets(&self) -> HashSet<String> {
        self.state.read().sets.all().map(|(namespace, ..)| namespace.into()).collect()
    }

    pub fn deleted_set(&self, namespace: &str, name: &str) {
        Feed::<DeserializeGuard<ConfigMapSet>>::put(
            &mut *self.state.write(),
            namespace,
            name,
            0,
            None,
            Via::Write,
        );
    }

    /// Marks those sets of a namespace that pass a test.
    pub fn mark_where(&self, namespace: &str, test: impl Fn(&ConfigMapSet) -> bool) {
        let state = self.state.read();
        let sets = state.sets.rows(namespace, "").filter(|(_, row)| row.value.as_deref().is_ok_and(&test));
        sets.for_each(|(name, _)| self.changes.mark(namespace, name));
    }

    pub fn history(&self, namespace: &str, set: &str) -> History {
        self.state.read().history(namespace, set)
    }

    /// Marks the sets of those pods of a namespace that a selector matches.
    pub fn mark_sets_of_selected(&self, namespace: &str, wanted: &LabelSelector) {
        let state = self.state.read();
        let pods = state.injected(namespace, Sketch::of_selector(wanted));
        pods.filter(|pod| selector::matches(wanted, &pod.labels))
            .for_each(|pod| state.mark_sets_of(namespace, pod));
    }

    /// Marks the sets of a controller's pods.
    pub fn mark_sets_of_owned(&self, namespace: &str, owner_uid: &str) {
        let state = self.state.read();
        let pods = state.injected(namespace, Sketch::of_owner(owner_uid));
        pods.filter(|pod| pod.owner.as_ref().is_some_and(|owner| owner.uid == owner_uid))
            .for_each(|pod| state.mark_sets_of(namespace, pod));
    }

    pub fn snapshot(&self, key: &SetKey) -> Snapshot {
        Snapshot::take(&self.state.read(), key)
    }

    /// The UIDs of the evicted pods in whose place another has come.
    pub fn replaced(&self, namespace: &str, set: &str) -> HashSet<String> {
        let replaces = |pod: &Arc<Pod>| pod.membership(set)?.assignment.replaces.clone();
        self.state.read().injected(namespace, Sketch::of_set(set)).filter_map(replaces).collect()
    }

    pub fn revision(&self, namespace: &str, set: &str, id: Id) -> Option<Arc<Stored>> {
        self.state.read().revisions.get(namespace, &id.object_name(set)).cloned()
    }

    pub fn pod(&self, namespace: &str, name: &str, uid: &str) -> Option<Arc<Pod>> {
        self.state.read().pod(namespace, name).filter(|pod| pod.uid == uid).cloned()
    }

    pub fn pod_by_uid(&self, namespace: &str, uid: &str) -> Option<Arc<Pod>> {
        self.state.read().injected(namespace, Sketch::default()).find(|pod| pod.uid == uid).cloned()
    }

    pub fn pod_status(
        &self,
        namespace: &str,
        pod_uid: &str,
        set: &str,
    ) -> Option<Arc<ConfigMapSetPodStatus>> {
        self.state.read().reports.get(namespace, &report_key(pod_uid, set)).cloned()
    }

    pub fn replica_address(&self, name: &str) -> Option<String> {
        self.state.read().replica_address(name).map(Into::into)
    }

    /// The namespaces and pods whose status objects name this replica although they have no session here.
    pub fn abandoned(&self) -> Vec<(String, Arc<Pod>)> {
        let state = self.state.read();
        let pods = state.reports.all().filter_map(|(namespace, _, object)| {
            let report = object.status.as_ref().filter(|report| report.hub.as_ref() == Some(&state.me))?;
            let pod = state
                .pod(namespace, &report.pod_name)
                .filter(|pod| !state.sessions.contains_key(&pod.uid))?;
            Some((namespace.into(), pod.clone()))
        });
        pods.collect()
    }

    /// Registers a pod's session, or with `None` its end. The session that it replaces sees its channel close.
    pub fn set_session(&self, namespace: &str, name: &str, uid: &str, wake: Option<watch::Sender<()>>) {
        let mut state = self.state.write();
        match wake {
            Some(wake) => state.sessions.insert(uid.into(), wake),
            None => state.sessions.remove(uid),
        };
        if let Some(pod) = state.pod(namespace, name) {
            state.mark_sets_of(namespace, pod);
        }
    }
}
