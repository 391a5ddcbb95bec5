//! The deletion guard's list of draining pods: a ConfigMap with each one's name and address.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;
use kube::api::{ObjectMeta, Patch};
use serde_json::json;
use sluice_api::condition::Reason;
use sluice_api::revision::SourceKind;
use sluice_api::{ConfigMapSet, Labels, names};
use sluice_hub::index::Snapshot;
use sluice_rollout::draining;
use sluice_rollout::events::Event;
use sluice_rollout::pod::Life;

use super::Pass;

#[derive(Default)]
pub struct Memory {
    /// The list's name, the version that the watch showed, and the pods, when it was last checked.
    checked: Option<(String, Option<u64>, Labels)>,
}

impl Pass<'_> {
    pub(super) async fn publish_exclude_list(
        &self,
        set: &ConfigMapSet,
        snapshot: &Snapshot,
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        let Some(guard) = &set.spec.deletion_guard else { return Ok(()) };
        let Some(name) = &guard.exclude_list_config_map else { return Ok(()) };
        let pods = snapshot.pods.iter().filter(|seen| {
            seen.pod.life != Life::Finished
                && seen.report().and_then(|report| draining::since(report, guard, &self.clock)).is_some()
        });
        let pods: Labels =
            pods.map(|seen| (seen.pod.name.clone(), seen.pod.ip.clone().unwrap_or_default())).collect();
        let version = self.term.catalog.version(&self.key.namespace, SourceKind::ConfigMap, name);
        let checked = Some((name.clone(), version, pods.clone()));
        if memory.checked == checked {
            return Ok(());
        }
        let is_ours = |list: &ConfigMap| {
            list.metadata.labels.as_ref().and_then(|all| all.get(names::EXCLUDE_LIST)) == Some(&self.key.name)
        };
        match self.reader::<ConfigMap>().get_opt(name).await? {
            None => {
                let metadata = ObjectMeta {
                    name: Some(name.clone()),
                    labels: Some([(names::EXCLUDE_LIST.into(), self.key.name.clone())].into()),
                    owner_references: set.owner_ref(&()).map(|owner| vec![owner]),
                    ..ObjectMeta::default()
                };
                let list = ConfigMap { metadata, data: Some(pods), ..ConfigMap::default() };
                self.writer::<ConfigMap>()?.create(&Default::default(), &list).await?;
            }
            // P8: somebody else's ConfigMap is never edited.
            Some(list) if !is_ours(&list) => {
                let message = format!(
                    "spec.deletionGuard.excludeListConfigMap: ConfigMap {name} is not Sluice's; delete it, or label it {}={}",
                    names::EXCLUDE_LIST,
                    self.key.name
                );
                self.publish(set, Event { warning: true, reason: Reason::ExcludeListTaken, message }).await?;
            }
            Some(list) if list.data.clone().unwrap_or_default() != pods => {
                let patch = serde_json::from_value(json!([{"op": "add", "path": "/data", "value": pods}]))?;
                self.writer::<ConfigMap>()?
                    .patch(name, &Default::default(), &Patch::<()>::Json(patch))
                    .await?;
            }
            Some(_) => {}
        }
        memory.checked = checked;
        Ok(())
    }
}
