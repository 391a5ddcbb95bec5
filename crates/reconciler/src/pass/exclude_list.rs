//! The deletion guard's list of pods that should get no new work: a ConfigMap with each one's name and address.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;
use kube::api::{ObjectMeta, Patch};
use serde_json::json;
use sluice_api::condition::Reason;
use sluice_api::revision::SourceKind;
use sluice_api::{ConfigMapSet, Labels, names};
use sluice_index::SeenPod;
use sluice_rollout::events::Event;
use sluice_rollout::guard;
use sluice_rollout::pod::Life;

use super::events;
use super::scope::Scope;

#[derive(Default)]
pub struct ExcludeList {
    /// The generation of the set for which its earlier lists were emptied.
    tidied: Option<i64>,
    /// By name, the version that the watch showed and the pods, when a list was last checked.
    checked: BTreeMap<String, (Option<u64>, Labels)>,
}

impl ExcludeList {
    /// A list that the spec no longer names is emptied, not deleted: pods may still mount it.
    pub async fn publish(
        &mut self,
        scope: &Scope<'_>,
        set: &ConfigMapSet,
        pods: &[SeenPod],
    ) -> anyhow::Result<()> {
        let (catalog, namespace) = (&scope.term.catalog, &scope.key.namespace);
        let guard = set.spec.deletion_guard.as_ref();
        let name = guard.and_then(|guard| guard.exclude_list_config_map.as_ref());
        if self.tidied != set.metadata.generation {
            let lists = catalog
                .exclude_lists(namespace, &scope.key.name)
                .into_iter()
                .chain(self.checked.keys().cloned());
            for earlier in lists.filter(|list| Some(list) != name).collect::<Vec<_>>() {
                if let Some(list) =
                    scope.reader::<ConfigMap>().get_opt(&earlier).await?.filter(|it| is_ours(scope, it))
                {
                    fill(scope, &earlier, list, &Labels::new()).await?;
                }
                self.checked.remove(&earlier);
            }
            self.tidied = set.metadata.generation;
        }
        let (Some(guard), Some(name)) = (guard, name) else { return Ok(()) };
        let marked = pods.iter().filter(|seen| {
            seen.pod.life != Life::Finished
                && seen.report().and_then(|report| guard::marked_since(report, guard, &scope.clock)).is_some()
        });
        let marked =
            marked.map(|seen| (seen.pod.name.clone(), seen.pod.ip.clone().unwrap_or_default())).collect();
        let wanted = (catalog.version(namespace, SourceKind::ConfigMap, name), marked);
        if self.checked.get(name) != Some(&wanted) {
            write(scope, set, name, &wanted.1).await?;
            self.checked.insert(name.clone(), wanted);
        }
        Ok(())
    }
}

async fn write(scope: &Scope<'_>, set: &ConfigMapSet, name: &str, pods: &Labels) -> anyhow::Result<()> {
    match scope.reader::<ConfigMap>().get_opt(name).await? {
        None => {
            let metadata = ObjectMeta {
                name: Some(name.into()),
                labels: Some([(names::EXCLUDE_LIST.into(), scope.key.name.clone())].into()),
                owner_references: set.owner_ref(&()).map(|owner| vec![owner]),
                ..ObjectMeta::default()
            };
            let list = ConfigMap { metadata, data: Some(pods.clone()), ..ConfigMap::default() };
            scope.writer::<ConfigMap>()?.create(&Default::default(), &list).await?;
            Ok(())
        }
        Some(list) if is_ours(scope, &list) => fill(scope, name, list, pods).await,
        // P8: somebody else's ConfigMap is never edited.
        Some(_) => {
            let message = format!(
                "spec.deletionGuard.excludeListConfigMap: ConfigMap {name} is not Sluice's; delete it, or label it {}={}",
                names::EXCLUDE_LIST,
                scope.key.name
            );
            events::publish(scope, set, Event { warning: true, reason: Reason::ExcludeListTaken, message })
                .await
        }
    }
}

async fn fill(scope: &Scope<'_>, name: &str, list: ConfigMap, pods: &Labels) -> anyhow::Result<()> {
    if list.data.unwrap_or_default() != *pods {
        let patch = serde_json::from_value(json!([{"op": "add", "path": "/data", "value": pods}]))?;
        scope.writer::<ConfigMap>()?.patch(name, &Default::default(), &Patch::<()>::Json(patch)).await?;
    }
    Ok(())
}

fn is_ours(scope: &Scope, list: &ConfigMap) -> bool {
    list.metadata.labels.as_ref().and_then(|all| all.get(names::EXCLUDE_LIST)) == Some(&scope.key.name)
}
