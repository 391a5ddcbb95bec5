//! The workloads of the cluster, by UID.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use kube::{Api, Client};
use parking_lot::RwLock;
use sluice_adoption::Candidate;
use sluice_api::ConfigMapSet;
use sluice_api::workload::{Kind, controller, is_adopted};
use sluice_index::Index;
use sluice_rollout::workload::Workload;
use sluice_runtime::cache::feed::{self, Feed};
use sluice_runtime::cache::table::{Table, Via};
use sluice_runtime::watch::Config;
use tokio::sync::watch;

use super::workload::{self, Object};

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub workload: Arc<Workload>,
    /// Absent for a ReplicaSet, and for a workload that is being deleted.
    pub candidate: Option<Arc<Candidate>>,
}

pub struct Workloads {
    caches: [RwLock<Cache>; Kind::ALL.len()],
    listed: watch::Sender<BTreeSet<Kind>>,
}

struct Cache {
    kind: Kind,
    index: Arc<Index>,
    table: Table<Entry>,
}

impl Workloads {
    pub fn new(index: &Arc<Index>) -> Self {
        let cache = |kind| RwLock::new(Cache { kind, index: index.clone(), table: Table::default() });
        Self { caches: Kind::ALL.map(cache), listed: watch::Sender::default() }
    }

    pub async fn follow(&self, client: &Client) {
        join_all(Kind::ALL.into_iter().zip(&self.caches).map(|(kind, cache)| {
            let api = Api::<Object>::all_with(client.clone(), &kind.resource());
            feed::follow(cache, api, Config::default(), move || {
                self.listed.send_modify(|all| all.extend([kind]))
            })
        }))
        .await;
    }

    pub async fn listed(&self) {
        self.listed.subscribe().wait_for(|listed| listed.len() == Kind::ALL.len()).await.ok();
    }

    pub fn wrote(&self, kind: Kind, object: Object) {
        if let Some(cache) = self.caches.iter().find(|cache| cache.read().kind == kind) {
            feed::apply(cache, object, true, Via::Write);
        }
    }

    pub fn get(&self, namespace: &str, uid: &str) -> Option<Arc<Workload>> {
        Some(self.entry(namespace, uid)?.workload)
    }

    pub fn entry(&self, namespace: &str, uid: &str) -> Option<Entry> {
        self.caches.iter().find_map(|cache| cache.read().table.get(namespace, uid).cloned())
    }

    /// The Deployment of a ReplicaSet, or else the workload itself.
    pub fn topmost(&self, namespace: &str, uid: &str) -> Option<Arc<Workload>> {
        let workload = self.get(namespace, uid)?;
        workload.parent.as_ref().and_then(|parent| self.get(namespace, parent)).or(Some(workload))
    }

    pub fn matching(&self, namespace: &str, test: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let mut found = Vec::new();
        for cache in &self.caches {
            let cache = cache.read();
            found.extend(
                cache.table.rows(namespace, "").map(|(_, row)| &row.value).filter(|it| test(it)).cloned(),
            );
        }
        found
    }

    /// Those whose templates the set selects, by UID.
    pub fn selected(&self, namespace: &str, set: &ConfigMapSet) -> Vec<Arc<Workload>> {
        if is_adopted(&set.metadata) {
            return controller(&set.metadata)
                .and_then(|owner| self.get(namespace, &owner.uid))
                .into_iter()
                .collect();
        }
        let found = self.matching(namespace, |it| it.workload.template_for(set).is_some());
        let mut found: Vec<_> = found.into_iter().map(|it| it.workload).collect();
        found.sort_by(|a, b| a.uid.cmp(&b.uid));
        found
    }

    /// The workloads that a decision about `set` needs, given the UIDs of its pods' `owners`.
    pub fn of(
        &self,
        namespace: &str,
        set: Option<&ConfigMapSet>,
        owners: BTreeSet<&str>,
    ) -> Vec<Arc<Workload>> {
        let get = |uid: &str| self.get(namespace, uid);
        let mut found: Vec<_> = owners.into_iter().filter_map(get).collect();
        found.extend(found.iter().filter_map(|it| get(it.parent.as_ref()?)).collect::<Vec<_>>());
        found.extend(set.into_iter().flat_map(|set| self.selected(namespace, set)));
        let mut found: BTreeMap<_, _> = found.into_iter().map(|it| (it.uid.clone(), it)).collect();
        if found.values().any(|it| it.kind == Kind::Deployment) {
            let children = self.matching(namespace, |it| {
                it.workload.parent.as_ref().is_some_and(|parent| found.contains_key(parent))
            });
            found.extend(children.into_iter().map(|it| (it.workload.uid.clone(), it.workload)));
        }
        found.into_values().collect()
    }
}

impl Feed<Object> for Cache {
    type Value = Entry;

    fn table(&mut self) -> &mut Table<Entry> {
        &mut self.table
    }

    fn key(object: &Object) -> String {
        object.metadata.uid.clone().unwrap_or_default()
    }

    fn shrink(object: Object) -> Option<Entry> {
        let candidate = workload::candidate(&object).map(Arc::new);
        Some(Entry { workload: workload::read(object)?.into(), candidate })
    }

    /// The items of a list do not say what kind they are, so that is filled in here.
    fn put(&mut self, namespace: &str, uid: &str, version: u64, value: Option<Entry>, via: Via) {
        // Most ReplicaSets are a Deployment's history.
        let is_history = |it: &Workload| self.kind == Kind::ReplicaSet && it.wanted == 0 && it.counted == 0;
        let mut value = value.filter(|it| !is_history(&it.workload));
        value.iter_mut().for_each(|it| Arc::make_mut(&mut it.workload).kind = self.kind);
        if let Some(before) = self.table.put(namespace, uid, version, value, via) {
            self.changed(namespace, uid, before);
        }
    }

    fn changed(&mut self, namespace: &str, uid: &str, before: Option<Entry>) {
        let (before, after) = (before.as_ref(), self.table.get(namespace, uid));
        let Some(Entry { workload, .. }) = after.or(before).filter(|_| after != before) else { return };
        let adoptable = |entry: Option<&Entry>| {
            Some((entry?.candidate.clone()?, entry?.workload.template.as_ref()?.fingerprint))
        };
        if adoptable(before) != adoptable(after) {
            self.index.edited.add(namespace.into());
        }
        match &workload.template {
            Some(template) => self.index.mark_sets_of_selected(namespace, &template.selector),
            None => self.index.mark_sets_of_owned(namespace, uid),
        }
        self.index.mark_where(namespace, |set| {
            set.status.iter().flat_map(|status| &status.replacements).any(|record| record.owner == uid)
                || workload.template_for(set).is_some()
        });
    }
}
