//! `RollingUpdate`: naming the revision in workloads' pod templates. Workloads are listed when they are
//! needed, and never cached.

use std::collections::BTreeSet;
use std::fmt::Debug;

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::Api;
use kube::api::{ApiResource, ListParams, Patch};
use kube::core::Object;
use serde::Deserialize;
use serde_json::json;
use sluice_api::pod::pin;
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSet, names, selector};
use sluice_hub::index::{SeenPod, Snapshot};
use sluice_rollout::Decision;
use sluice_rollout::template::{self, Edit};

use super::{Namespaced, Pass, unless_stale};

/// What Deployments, StatefulSets, DaemonSets and ReplicaSets have in common.
type Workload = Object<Spec, kube::core::NotUsed>;

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
struct Spec {
    selector: LabelSelector,
    template: Template,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default)]
struct Template {
    metadata: ObjectMeta,
}

/// The data of a StatefulSet's or DaemonSet's ControllerRevision.
#[derive(Deserialize)]
struct Retained {
    spec: Spec,
}

impl Template {
    fn named(&self, set: &str) -> Option<&str> {
        Some(self.metadata.annotations.as_ref()?.get(&names::revision(set))?)
    }
}

fn kinds() -> [ApiResource; 3] {
    [kind::<Deployment>(), kind::<StatefulSet>(), kind::<DaemonSet>()]
}

fn kind<K: Namespaced>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

impl Pass<'_> {
    pub(super) async fn retarget_workloads(
        &self,
        set: &ConfigMapSet,
        decision: &Decision,
        snapshot: &Snapshot,
        members: &[&SeenPod],
        told: &mut Option<Id>,
    ) -> anyhow::Result<()> {
        let name = &self.key.name;
        let Some(target) = decision.template.and_then(|id| snapshot.history.get(id)) else { return Ok(()) };
        let memberships =
            || members.iter().filter_map(|seen| Some((&seen.pod.labels, seen.pod.membership(name)?)));
        if *told == Some(target.id) && memberships().all(|(_, membership)| membership.revision == target.id) {
            return Ok(());
        }
        let is_current = decision.status.current_revision == Some(target.id);
        for kind in kinds() {
            for Workload { metadata, spec, .. } in self.list(self.workloads(&kind)).await? {
                let pod = &spec.template.metadata;
                let labels = pod.labels.clone().unwrap_or_default();
                let follows = selector::matches(&set.spec.selector, &labels)
                    && labels.get(names::INJECT).is_none_or(|inject| inject != "false")
                    && pin(pod, name).is_none_or(|pin| pin == target.manifest.custom_version);
                let own = memberships().filter(|(labels, _)| selector::matches(&spec.selector, labels));
                let value = match template::edit(
                    spec.template.named(name),
                    target.id,
                    is_current,
                    own.map(|(_, m)| m),
                ) {
                    Some(Edit::Name(id)) if follows => Some(id),
                    Some(Edit::Clear) if follows => None,
                    _ => continue,
                };
                let patch = json!({"spec": {"template": {"metadata": {"annotations": {names::revision(name): value}}}}});
                let api = Api::<Workload>::namespaced_with(self.term.writer()?, &self.key.namespace, &kind);
                unless_stale(
                    api.patch(&metadata.name.unwrap_or_default(), &Default::default(), &Patch::Merge(patch))
                        .await,
                )?;
            }
        }
        *told = Some(target.id);
        for seen in members.iter().filter(|seen| decision.stranded.contains(&seen.pod.name)) {
            self.evict(seen).await?;
        }
        Ok(())
    }

    /// The revisions that any pod template names, retained ones included: `kubectl rollout undo` may
    /// bring those back.
    pub(super) async fn revisions_in_templates(&self) -> anyhow::Result<BTreeSet<Id>> {
        let mut specs = Vec::new();
        for kind in kinds().into_iter().chain([kind::<ReplicaSet>()]) {
            specs.extend(self.list(self.workloads(&kind)).await?.into_iter().map(|workload| workload.spec));
        }
        let retained = self.list(self.reader::<ControllerRevision>()).await?.into_iter();
        specs.extend(
            retained
                .filter_map(|old| serde_json::from_value::<Retained>(old.data?.0).ok())
                .map(|old| old.spec),
        );
        Ok(specs.iter().filter_map(|spec| spec.template.named(&self.key.name)?.parse().ok()).collect())
    }

    fn workloads(&self, kind: &ApiResource) -> Api<Workload> {
        Api::namespaced_with(self.term.client.clone(), &self.key.namespace, kind)
    }

    async fn list<K: kube::Resource + Clone + Debug + serde::de::DeserializeOwned>(
        &self,
        api: Api<K>,
    ) -> kube::Result<Vec<K>> {
        let (mut all, mut params) = (Vec::new(), ListParams::default().limit(200));
        loop {
            let page = api.list(&params).await?;
            all.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }
}
