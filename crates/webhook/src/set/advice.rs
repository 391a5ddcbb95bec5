//! Warnings about how a valid set fits the workloads that it selects. They are a courtesy: what cannot be
//! read in time is left unsaid.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use sluice_api::spec::Activation;
use sluice_api::workload::Kind;
use sluice_api::{ConfigMapSet, names};
use tokio::time::timeout;

use crate::Webhook;
use crate::inject::{self, bypass};
use crate::pod::model::{self, Pod};
use crate::sets::Set;

const TIMEOUT: Duration = Duration::from_secs(2);
/// Workloads of each kind that are looked at.
const WORKLOADS: u32 = 250;

#[derive(Deserialize)]
struct List {
    items: Vec<Workload>,
}

#[derive(Deserialize)]
struct Workload {
    #[serde(deserialize_with = "model::metadata")]
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    replicas: Option<u32>,
    template: Pod,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct Status {
    desired_number_scheduled: Option<u32>,
}

impl Webhook {
    pub(super) async fn advise(&self, namespace: &str, set: ConfigMapSet) -> Vec<String> {
        let mut set = Set::from(set);
        // They are those of the spec before this one, and matter only as what a selector has chosen.
        if set.spec.data_from.iter().all(|source| source.config_map_selector.is_none()) {
            set.status.sources.clear();
        }
        let advice = async {
            let lists = join_all(Kind::ROLLING.map(|kind| self.about_kind(kind, namespace, &set)));
            let (lists, is_excluded) = tokio::join!(lists, self.is_excluded(namespace));
            let selects_none = lists.iter().all(|list| list.as_ref().is_some_and(Vec::is_empty));
            let mut warnings: Vec<_> = lists.into_iter().flatten().flatten().flatten().collect();
            if is_excluded == Some(true) {
                warnings.push(format!(
                    "no pod gets this set, as the pods of {namespace} are kept from the webhook: see the syncer's adoptKubeSystem and excludedNamespaces"
                ));
            } else if selects_none && self.has_pods(namespace, &set).await == Some(false) {
                warnings.push(
                    "spec.selector matches no workload or pod yet: unless they are still to come, correct it"
                        .into(),
                );
            }
            if let Some(sidecar) = &set.spec.reload_sidecar_config
                && let Err(error) = self.read_template(namespace, sidecar).await
            {
                warnings.push(format!("spec.reloadSidecarConfig: new pods will be refused while {error}"));
            }
            warnings
        };
        timeout(TIMEOUT, advice).await.unwrap_or_default()
    }

    async fn is_excluded(&self, namespace: &str) -> Option<bool> {
        let configurations = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let configuration = configurations.get_metadata(names::WEBHOOK_CONFIGURATION).await.ok()?;
        Some(configuration.annotations().get(names::EXCLUDED)?.split(',').any(|it| it == namespace))
    }

    async fn has_pods(&self, namespace: &str, set: &Set) -> Option<bool> {
        let params = ListParams::default().labels_from(&set.spec.selector.clone().try_into().ok()?).limit(1);
        let pods =
            Api::<core::Pod>::namespaced(self.client.clone(), namespace).list_metadata(&params).await.ok()?;
        Some(!pods.items.is_empty())
    }

    /// The warnings about each workload that the set selects. `None` if there may be one and that cannot be told.
    async fn about_kind(&self, kind: Kind, namespace: &str, set: &Set) -> Option<Vec<Vec<String>>> {
        let path = DynamicObject::url_path(&kind.resource(), Some(namespace));
        let request = kube::core::Request::new(path).list(&ListParams::default().limit(WORKLOADS)).ok()?;
        let list: List = self.client.request(request).await.ok()?;
        let selected = list.items.iter().filter(|it| set.selects(it.spec.template.metadata.labels.as_ref()));
        let warnings = selected.map(|workload| {
            let name = workload.metadata.name.as_deref().unwrap_or_default();
            about(workload, set).into_iter().map(move |warning| format!("{kind} {name}: {warning}")).collect()
        });
        Some(warnings.collect::<Vec<_>>())
            .filter(|all| !all.is_empty() || list.items.len() < WORKLOADS as usize)
    }
}

fn about(workload: &Workload, set: &Set) -> Vec<String> {
    let template = &workload.spec.template;
    if template.is_exempt() {
        return Vec::new();
    }
    if set.activation() != Activation::Replacement
        && !set.spec.finds_its_mounts()
        && set.spec.containers.iter().all(|mount| template.listed(mount).is_none())
    {
        return vec!["it has none of the containers in spec.containers, so its pods get no files".into()];
    }
    let mut warnings = inject::foresee(template, set)
        .unwrap_or_else(|error| vec![format!("new pods will be refused: {error}")]);
    if !set.spec.data_from.is_empty() {
        warnings.extend(bypass::in_annotations(workload.metadata.annotations.as_ref()));
    }
    if workload.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::CHECKSUMS)) {
        warnings.retain(|warning| !warning.ends_with(bypass::OR_HOLD));
    }
    let pods = workload.spec.replicas.or(workload.status.desired_number_scheduled);
    if set.spec.effect_policy.kind.activation() == Activation::Restart && pods == Some(1) {
        warnings.push(
            "ReStart restarts its only pod, so each change is a short outage: add a replica, or use the effect \
             Replace, which starts the new pod first"
                .into(),
        );
    }
    warnings
}
