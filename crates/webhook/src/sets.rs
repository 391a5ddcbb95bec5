//! The cache of sets, kept by one watch. A set is stored without its files, by namespace, and filed under
//! a label value that its selector demands, so that a pod is compared with few sets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::RwLock;
use sluice_api::condition::{Kind, Reason};
use sluice_api::pod::Injected;
use sluice_api::revision::{Id, SourceKind, SourceRef};
use sluice_api::spec::{Activation, Delivery, Origin};
use sluice_api::{ConfigMapSet, ConfigMapSetSpec, ConfigMapSetStatus, Labels, selector, workload};
use sluice_rollout::release;
use sluice_runtime::cache::table;
use sluice_runtime::watch::{self, Event};

/// What admission needs of a set.
#[derive(Clone, Debug)]
pub struct Set {
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// Its `resourceVersion`.
    pub version: u64,
    /// The UID of the adopted workload that it is kept for.
    pub adopter: Option<String>,
    /// Its spec or an operator says which pods get the update.
    pub is_held: bool,
    /// Without `data`, `binaryData` and `validation`.
    pub spec: ConfigMapSetSpec,
    pub status: ConfigMapSetStatus,
    /// What a pod records of the set, but for its revision, containers and views.
    pub record: Injected,
    /// A pod's mounts of its sources that it does not take over are pointed at copies, and do not stay live.
    pub copies_other_mounts: bool,
}

impl From<ConfigMapSet> for Set {
    fn from(set: ConfigMapSet) -> Self {
        let record = Injected::new(&set, Id::UNKNOWN, Vec::new(), Vec::new());
        let line = set.status.as_ref().and_then(|status| Some(status.rollout.as_ref()?.line));
        let is_held = release::is_held(&set, line.unwrap_or(Id::UNKNOWN));
        let ConfigMapSet { metadata, mut spec, status } = set;
        let owner = || workload::controller(&metadata).map(|owner| owner.uid.clone()).unwrap_or_default();
        spec.data.clear();
        spec.binary_data.clear();
        spec.validation = Vec::new();
        Self {
            version: table::version(&metadata),
            adopter: workload::is_adopted(&metadata).then(owner),
            is_held,
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            record,
            copies_other_mounts: spec.effect_policy.kind.activation() == Activation::Replacement,
            spec,
            status: status.unwrap_or_default(),
        }
    }
}

impl Set {
    pub(crate) fn delivery(&self) -> Delivery {
        self.spec.effect_policy.kind.delivery()
    }

    pub(crate) fn activation(&self) -> Activation {
        self.spec.effect_policy.kind.activation()
    }

    /// Whether the leader has found that no revision can be stored of what the sources hold now.
    pub(crate) fn has_no_revision(&self) -> bool {
        use Reason::{InvalidSpec, RevisionNotStored, SourceNotWatched, TooLarge};
        let reason = self.status.reason(Kind::Stalled).filter(|_| self.status.is(Kind::Stalled));
        self.status.observed_generation == self.generation
            && reason.is_some_and(|reason| {
                self.status.current_revision.is_none()
                    || matches!(reason, RevisionNotStored | TooLarge | InvalidSpec | SourceNotWatched)
            })
    }

    pub(crate) fn selects(&self, labels: Option<&Labels>) -> bool {
        selector::matches_by(&self.spec.selector, |key| labels?.get(key).map(String::as_str))
    }

    /// The sources that the spec names, and those that its selectors were seen to choose.
    pub(crate) fn sources(&self) -> impl Iterator<Item = SourceRef> {
        let named = self.spec.data_from.iter().filter_map(|from| match from.origin()? {
            Origin::ConfigMap(by) => Some((SourceKind::ConfigMap, &by.name)),
            Origin::Secret(by) => Some((SourceKind::Secret, &by.name)),
            Origin::Selector(_) => None,
        });
        let seen = self.status.sources.iter().map(|seen| (seen.kind, &seen.name));
        named.chain(seen).map(|(kind, name)| SourceRef { kind, name: name.clone() })
    }

    /// Whether revisions have every key of `source`, so that a copy can stand for it.
    pub(crate) fn takes_whole(&self, source: &SourceRef) -> bool {
        self.reads(source) && self.spec.takes_whole(source.kind, &source.name)
    }

    /// Whether the spec names `source`, or a selector was seen to choose it.
    pub(crate) fn reads(&self, source: &SourceRef) -> bool {
        self.sources().any(|own| own == *source)
    }

    pub(crate) fn resource(&self, namespace: &str) -> ConfigMapSet {
        let (name, namespace) = (Some(self.name.clone()), Some(namespace.to_owned()));
        let metadata = ObjectMeta { name, namespace, ..ObjectMeta::default() };
        ConfigMapSet { metadata, spec: self.spec.clone(), status: None }
    }

    /// A label value that every selected pod has, or the empty text.
    fn anchor(&self) -> &str {
        self.spec.selector.match_labels.iter().flatten().next().map_or("", |(_, value)| value)
    }
}

#[derive(Default)]
struct Namespace {
    by_name: BTreeMap<String, Arc<Set>>,
    by_anchor: HashMap<String, Vec<Arc<Set>>>,
}

#[derive(Default)]
struct Index(HashMap<String, Namespace>);

impl Index {
    fn remove(&mut self, meta: &ObjectMeta) -> Option<()> {
        let key = meta.namespace.as_ref()?;
        let namespace = self.0.get_mut(key)?;
        let old = namespace.by_name.remove(meta.name.as_ref()?)?;
        let peers = namespace.by_anchor.get_mut(old.anchor())?;
        peers.retain(|peer| peer.name != old.name);
        if peers.is_empty() {
            namespace.by_anchor.remove(old.anchor());
        }
        if namespace.by_name.is_empty() {
            self.0.remove(key);
        }
        Some(())
    }

    fn put(&mut self, set: ConfigMapSet) {
        self.remove(&set.metadata);
        if set.metadata.deletion_timestamp.is_none() {
            self.file(set.namespace().unwrap_or_default(), Arc::new(set.into()));
        }
    }

    fn file(&mut self, namespace: String, set: Arc<Set>) {
        let namespace = self.0.entry(namespace).or_default();
        namespace.by_anchor.entry(set.anchor().to_owned()).or_default().push(set.clone());
        namespace.by_name.insert(set.name.clone(), set);
    }

    /// [`Self::apply`] for a new list, which has the last readable forms from the `earlier` one.
    fn list(&mut self, set: DeserializeGuard<ConfigMapSet>, earlier: &Self) {
        let (namespace, name) = (set.namespace().unwrap_or_default(), set.name_any());
        let readable = earlier.0.get(&namespace).and_then(|sets| sets.by_name.get(&name));
        if set.0.is_err()
            && let Some(readable) = readable
        {
            self.file(namespace, readable.clone());
        }
        self.apply(set);
    }

    /// A set that no longer decodes keeps its last readable form, and with it its pods their files.
    fn apply(&mut self, set: DeserializeGuard<ConfigMapSet>) {
        match set.0 {
            Ok(set) => self.put(set),
            Err(invalid) => {
                let (namespace, set) = (invalid.metadata.namespace, invalid.metadata.name);
                tracing::warn!(namespace, set, "ignoring a set that cannot be decoded");
            }
        }
    }
}

#[derive(Default)]
pub struct Sets {
    index: RwLock<Index>,
    /// Whether the first list is in. It is sent again at each change.
    changes: tokio::sync::watch::Sender<bool>,
}

impl Sets {
    pub fn insert(&self, set: ConfigMapSet) {
        self.index.write().put(set);
        self.changes.send_modify(|_| ());
    }

    pub(crate) async fn follow(&self, client: Client) {
        // Small pages, since each set may bring a megabyte of files that are then dropped.
        let config = watch::Config::default().page_size(20);
        let mut events = watch::events(Api::<DeserializeGuard<ConfigMapSet>>::all(client), config);
        let mut listing = Index::default();
        while let Some(event) = events.next().await {
            match event {
                Event::Init => listing = Index::default(),
                Event::InitApply(set) => listing.list(set, &self.index.read()),
                Event::InitDone => {
                    *self.index.write() = std::mem::take(&mut listing);
                    self.changes.send_replace(true);
                }
                Event::Apply(set) => self.index.write().apply(set),
                Event::Delete(set) => drop(self.index.write().remove(set.meta())),
            }
            self.changes.send_modify(|_| ());
        }
    }

    pub(crate) async fn listed(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.changes.subscribe().wait_for(|listed| *listed).await;
    }

    /// Asks `probe` now and after each change to any set, until it has an answer.
    pub(crate) async fn until<T>(&self, mut probe: impl FnMut() -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            match probe() {
                Some(answer) => return answer,
                None => drop(changes.changed().await),
            }
        }
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<Set>> {
        self.index.read().0.get(namespace)?.by_name.get(name).cloned()
    }

    pub(crate) fn all(&self, namespace: &str) -> Vec<Arc<Set>> {
        self.index.read().0.get(namespace).iter().flat_map(|sets| sets.by_name.values()).cloned().collect()
    }

    /// The sets that select a pod, by name.
    pub(crate) fn selecting(&self, namespace: &str, labels: Option<&Labels>) -> Vec<Arc<Set>> {
        let index = self.index.read();
        let Some(namespace) = index.0.get(namespace) else { return Vec::new() };
        let anchors = labels.into_iter().flat_map(Labels::values).map(String::as_str).chain([""]);
        let candidates = anchors.filter_map(|anchor| namespace.by_anchor.get(anchor)).flatten();
        let mut sets: Vec<_> = candidates.filter(|set| set.selects(labels)).cloned().collect();
        sets.sort_by(|a, b| a.name.cmp(&b.name));
        sets.dedup_by(|a, b| a.name == b.name);
        sets
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn set(containers: Value) -> DeserializeGuard<ConfigMapSet> {
        let metadata = json!({"namespace": "shop", "name": "web"});
        from_value(json!({"metadata": metadata, "spec": {"selector": {}, "containers": containers}})).unwrap()
    }

    #[test]
    fn set_that_no_longer_decodes_outlives_a_new_list() {
        let (mut earlier, mut listing) = (Index::default(), Index::default());
        earlier.apply(set(json!([{"name": "main"}])));
        listing.list(set(json!("unreadable")), &earlier);
        assert_eq!(listing.0["shop"].by_name["web"].spec.containers.len(), 1);
    }
}
