//! The workloads of the cluster, by UID: how many pods each wants, and the little that matters of its template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{Api, Client};
use parking_lot::RwLock;
use serde::Deserialize;
use sluice_api::workload::Kind;
use sluice_api::{ConfigMapSet, names, selector};
use sluice_index::Index;
use sluice_rollout::pod::{Owner, Pod};
use sluice_rollout::workload::{self, Ordinals, Workload};
use sluice_runtime::cache::feed::{self, Feed};
use sluice_runtime::cache::table::{Table, Via};
use sluice_runtime::watch::Config;
use tokio::sync::watch;

/// An annotation that names a container is no longer than this.
const NAME_BYTES: usize = 63;

/// What Deployments, StatefulSets, DaemonSets and ReplicaSets have in common.
pub type Object = kube::core::Object<Spec, Status>;

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    replicas: Option<u32>,
    selector: LabelSelector,
    pub template: Template,
    pod_management_policy: Option<Policy>,
    ordinals: Start,
    #[serde(alias = "strategy")]
    update_strategy: Strategy,
    paused: bool,
    min_ready_seconds: u32,
}

#[derive(Deserialize, Clone, Debug, PartialEq)]
enum Policy {
    OrderedReady,
    #[serde(other)]
    Other,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
struct Start {
    start: u32,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Option<StrategyType>,
    rolling_update: Option<Rolling>,
}

#[derive(Deserialize, Clone, Debug, PartialEq)]
enum StrategyType {
    RollingUpdate,
    Recreate,
    OnDelete,
    #[serde(other)]
    Other,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Rolling {
    partition: u32,
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
pub struct Template {
    pub metadata: ObjectMeta,
    spec: PodSpec,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    #[serde(rename = "hostPID")]
    host_pid: bool,
    os: Option<k8s_openapi::api::core::v1::PodOS>,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    volume_mounts: Vec<k8s_openapi::api::core::v1::VolumeMount>,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: Option<i64>,
    #[serde(alias = "currentNumberScheduled")]
    replicas: u32,
    desired_number_scheduled: u32,
    current_replicas: u32,
    current_revision: String,
    update_revision: String,
    conditions: Vec<Condition>,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
struct Condition {
    r#type: String,
    message: String,
}

pub struct Workloads {
    caches: [RwLock<Cache>; Kind::ALL.len()],
    listed: watch::Sender<BTreeSet<Kind>>,
}

struct Cache {
    kind: Kind,
    index: Arc<Index>,
    table: Table<Arc<Workload>>,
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
        self.caches.iter().find_map(|cache| cache.read().table.get(namespace, uid).cloned())
    }

    /// The workloads that a decision about `set` needs, given the UIDs of its pods' `owners`.
    pub fn of(
        &self,
        namespace: &str,
        set: Option<&ConfigMapSet>,
        owners: BTreeSet<&str>,
    ) -> Vec<Arc<Workload>> {
        let get = |uid: &str| self.get(namespace, uid);
        let all_where = |test: &dyn Fn(&Workload) -> bool| {
            let mut found = Vec::new();
            for cache in &self.caches {
                let cache = cache.read();
                found.extend(
                    cache.table.rows(namespace, "").map(|(_, row)| &row.value).filter(|it| test(it)).cloned(),
                );
            }
            found
        };
        let mut found: Vec<_> = owners.into_iter().filter_map(get).collect();
        found.extend(found.iter().filter_map(|it| get(it.parent.as_ref()?)).collect::<Vec<_>>());
        if let Some(set) = set {
            found.extend(all_where(&|it| {
                it.template.as_ref().is_some_and(|template| template.is_selected_by(set))
            }));
        }
        let mut found: BTreeMap<_, _> = found.into_iter().map(|it| (it.uid.clone(), it)).collect();
        if found.values().any(|it| it.kind == Kind::Deployment) {
            let children =
                all_where(&|it| it.parent.as_ref().is_some_and(|parent| found.contains_key(parent)));
            found.extend(children.into_iter().map(|it| (it.uid.clone(), it)));
        }
        found.into_values().collect()
    }
}

impl Feed<Object> for Cache {
    type Value = Arc<Workload>;

    fn table(&mut self) -> &mut Table<Arc<Workload>> {
        &mut self.table
    }

    fn key(object: &Object) -> String {
        object.metadata.uid.clone().unwrap_or_default()
    }

    fn shrink(object: Object) -> Option<Arc<Workload>> {
        let (Object { metadata, spec, .. }, status) = (&object, object.status.clone().unwrap_or_default());
        let is_deleted = metadata.deletion_timestamp.is_some();
        let wanted = if is_deleted { 0 } else { spec.replicas.unwrap_or(status.desired_number_scheduled) };
        Some(Arc::new(Workload {
            kind: Kind::Deployment,
            name: metadata.name.clone()?,
            uid: metadata.uid.clone()?,
            parent: Owner::read(metadata).filter(|owner| owner.kind.is_some()).map(|owner| owner.uid),
            wanted,
            counted: status.replicas,
            observed: status.observed_generation == metadata.generation,
            ordinals: ordinals(spec, &status),
            strategy: strategy(spec, wanted),
            min_ready_seconds: spec.min_ready_seconds,
            refusal: refusal(&status).map(Into::into),
            template: Some(Box::new(template(object.spec))),
        }))
    }

    /// The items of a list do not say what kind they are, so that is filled in here.
    fn put(&mut self, namespace: &str, uid: &str, version: u64, value: Option<Arc<Workload>>, via: Via) {
        let value = value.map(Arc::unwrap_or_clone).and_then(|it| match self.kind {
            // Most ReplicaSets are a Deployment's history.
            Kind::ReplicaSet if it.wanted == 0 && it.counted == 0 => None,
            Kind::ReplicaSet => Some(Workload { kind: self.kind, template: None, ..it }),
            Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet => {
                Some(Workload { kind: self.kind, ..it })
            }
        });
        if let Some(before) = self.table.put(namespace, uid, version, value.map(Arc::new), via) {
            self.changed(namespace, uid, before);
        }
    }

    fn changed(&mut self, namespace: &str, uid: &str, before: Option<Arc<Workload>>) {
        let after = self.table.get(namespace, uid);
        let Some(workload) = after.or(before.as_ref()) else { return };
        if after == before.as_ref() {
            return;
        }
        let is_its = |pod: &Pod| match &workload.template {
            Some(template) => selector::matches(&template.selector, &pod.labels),
            None => pod.owner.as_ref().is_some_and(|owner| owner.uid == uid),
        };
        self.index.mark_sets_of(namespace, is_its);
        self.index.mark_where(namespace, |set| {
            set.status.iter().flat_map(|status| &status.replacements).any(|record| record.owner == uid)
                || workload.template.as_ref().is_some_and(|template| template.is_selected_by(set))
        });
    }
}

/// Each of the webhook's refusals that another effect would mend names `Replace`. The others may pass by themselves.
fn refusal(status: &Status) -> Option<&str> {
    let failure = status.conditions.iter().find(|condition| condition.r#type == "ReplicaFailure")?;
    let (_, why) = failure.message.split_once(".sluice.dev\" denied the request: ")?;
    why.contains("the effect Replace").then_some(why)
}

/// The API server fills in a Deployment's and a DaemonSet's amounts. A ReplicaSet has no strategy at all.
fn strategy(spec: &Spec, wanted: u32) -> workload::Strategy {
    let Strategy { r#type, rolling_update } = &spec.update_strategy;
    let Rolling { max_surge, max_unavailable, .. } = rolling_update.clone().unwrap_or_default();
    let hundredths = |amount: IntOrString| match amount {
        IntOrString::Int(pods) => u64::from(pods.unsigned_abs()) * 100,
        IntOrString::String(share) => {
            share.trim_end_matches('%').parse::<u32>().map_or(0, u64::from) * u64::from(wanted)
        }
    };
    let pods = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let surge = pods(max_surge.map_or(0, hundredths).div_ceil(100));
    let unavailable = max_unavailable.map_or(100, hundredths);
    // Only a DaemonSet, which has no `replicas`, rounds this one up too.
    let unavailable =
        pods(if spec.replicas.is_some() { unavailable / 100 } else { unavailable.div_ceil(100) });
    match r#type {
        _ if spec.paused => workload::Strategy::Paused,
        Some(StrategyType::RollingUpdate) => {
            workload::Strategy::Rolling { surge, unavailable: unavailable.max(u32::from(surge == 0)) }
        }
        Some(StrategyType::Recreate) => workload::Strategy::Recreate,
        Some(StrategyType::OnDelete) => workload::Strategy::OnDelete,
        Some(StrategyType::Other) | None => workload::Strategy::NONE,
    }
}

/// Without a `rollingUpdate` block, a StatefulSet makes a pod from the old template if its ordinal is below the
/// number of old pods left. So only the last of those would come back on the new one.
fn ordinals(spec: &Spec, status: &Status) -> Ordinals {
    let Strategy { r#type, rolling_update } = &spec.update_strategy;
    let counts_down = *r#type == Some(StrategyType::RollingUpdate)
        && rolling_update.is_none()
        && status.current_revision != status.update_revision;
    let stated = rolling_update.as_ref().map_or(0, |it| it.partition);
    Ordinals {
        start: spec.ordinals.start,
        partition: if counts_down { status.current_replicas.saturating_sub(1) } else { stated },
        ordered: spec.pod_management_policy == Some(Policy::OrderedReady),
    }
}

fn template(Spec { selector, template, .. }: Spec) -> workload::Template {
    let Template { metadata: ObjectMeta { labels, mut annotations, .. }, spec } = template;
    annotations
        .iter_mut()
        .for_each(|all| all.retain(|key, value| key == names::REQUIRE || value.len() <= NAME_BYTES));
    let containers = || spec.init_containers.iter().chain(&spec.containers);
    let sub_paths = containers().flat_map(|container| {
        let partial =
            container.volume_mounts.iter().filter(|it| it.sub_path.is_some() || it.sub_path_expr.is_some());
        partial.map(|mount| (container.name.clone(), mount.mount_path.clone()))
    });
    workload::Template {
        sub_paths: sub_paths.collect(),
        host_pid: spec.host_pid,
        windows: spec.os.as_ref().is_some_and(|os| os.name == "windows"),
        selector,
        metadata: ObjectMeta { labels, annotations, ..ObjectMeta::default() },
        containers: containers().map(|it| it.name.clone()).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use workload::Strategy::{self, Rolling};

    use super::*;

    #[test]
    fn amounts_are_rounded_as_each_controller_rounds_them() {
        let rolling = |surge, unavailable| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let cases = [
            (
                json!({"replicas": 1, "strategy": rolling("25%", "25%")}),
                1,
                Rolling { surge: 1, unavailable: 0 },
            ),
            (
                json!({"replicas": 10, "strategy": rolling("25%", "25%")}),
                10,
                Rolling { surge: 3, unavailable: 2 },
            ),
            (
                json!({"replicas": 3, "strategy": rolling("0%", "25%")}),
                3,
                Rolling { surge: 0, unavailable: 1 },
            ),
            (json!({"updateStrategy": rolling("0%", "25%")}), 10, Rolling { surge: 0, unavailable: 3 }),
            (
                json!({"replicas": 3, "updateStrategy": {"type": "RollingUpdate"}}),
                3,
                Rolling { surge: 0, unavailable: 1 },
            ),
            (json!({"replicas": 3, "strategy": {"type": "Recreate"}}), 3, Strategy::Recreate),
            (json!({"replicas": 3, "paused": true, "strategy": rolling("25%", "25%")}), 3, Strategy::Paused),
            (json!({"updateStrategy": {"type": "OnDelete"}}), 3, Strategy::OnDelete),
            (json!({"replicas": 3}), 3, Strategy::NONE),
        ];
        for (spec, wanted, expected) in cases {
            assert_eq!(strategy(&Spec::deserialize(&spec).unwrap(), wanted), expected, "{spec}");
        }
    }
}
