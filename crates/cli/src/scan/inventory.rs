//! The workloads to scan and what surrounds them, from a cluster or from manifests. Of a source only the metadata is read.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{DynamicObject, ListParams};
use kube::core::{ApiResource, DeserializeGuard, PartialObjectMeta};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_adoption::{Marks, namespace_faults, namespace_wish};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::workload::{Kind, Templated};
use sluice_api::{ConfigMapSet, Labels, RolloutPolicy};

use super::pacing::Pacing;
use crate::cluster::{self, Cluster, allowed};
use crate::input::{Input, Object};

pub struct Workload {
    pub kind: Kind,
    pub namespace: String,
    pub object: Templated,
    pub pacing: Pacing,
}

#[derive(Default)]
pub struct Surroundings {
    pub wish: Option<bool>,
    pub labels: Labels,
    pub faults: Vec<String>,
    pub sources: BTreeMap<SourceRef, Marks>,
    pub sets: Vec<ConfigMapSet>,
}

#[derive(Default)]
pub struct Inventory {
    pub workloads: Vec<Workload>,
    pub policies: Vec<RolloutPolicy>,
    pub namespaces: HashMap<String, Surroundings>,
    /// The kinds of source that the user may not list.
    pub hidden: Vec<SourceKind>,
    pub is_of_files: bool,
    pub errors: Vec<String>,
}

impl Inventory {
    pub async fn of_cluster(cluster: &Cluster, everywhere: bool) -> Result<Self> {
        let (mut inventory, client) = (Self::default(), || cluster.client.clone());
        for kind in Kind::ROLLING {
            let resource: ApiResource = kind.resource();
            let api = match everywhere {
                true => Api::<DynamicObject>::all_with(client(), &resource),
                false => Api::namespaced_with(client(), &cluster.namespace, &resource),
            };
            for object in pages(api).await? {
                if let Err(error) =
                    inventory.add_workload(kind, serde_json::to_value(&object)?, &cluster.namespace)
                {
                    inventory
                        .errors
                        .push(format!("{kind} {}: {error}", object.metadata.name.unwrap_or_default()));
                }
            }
        }
        inventory.list_sources::<ConfigMap>(cluster, everywhere, SourceKind::ConfigMap).await?;
        inventory.list_sources::<Secret>(cluster, everywhere, SourceKind::Secret).await?;
        let namespaces = Api::<PartialObjectMeta<Namespace>>::all(client());
        let found = match everywhere {
            true => allowed(pages(namespaces).await)?,
            false => allowed(namespaces.get_opt(&cluster.namespace).await)?.map(Vec::from_iter),
        };
        found.into_iter().flatten().for_each(|namespace| inventory.add_namespace(&namespace.metadata));
        match pages(scoped::<DeserializeGuard<ConfigMapSet>>(cluster, everywhere)).await {
            // Sluice need not be installed.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => {}
            sets => sets?
                .into_iter()
                .filter_map(|it| it.0.ok())
                .for_each(|set| inventory.around(&set.metadata, "").sets.push(set)),
        }
        inventory.policies = cluster.policies().await?;
        Ok(inventory)
    }

    async fn list_sources<K: cluster::Kind>(
        &mut self,
        cluster: &Cluster,
        everywhere: bool,
        kind: SourceKind,
    ) -> Result<()> {
        match allowed(pages(scoped::<PartialObjectMeta<K>>(cluster, everywhere)).await)? {
            Some(all) => all.iter().for_each(|source| self.add_source(kind, &source.metadata, "")),
            None => self.hidden.push(kind),
        }
        Ok(())
    }

    pub fn of_files(input: Input, namespace: &str) -> Self {
        let errors = input.malformed.iter().map(ToString::to_string).collect();
        let mut inventory = Self { is_of_files: true, errors, ..Self::default() };
        for Object { file, line, value, .. } in input.objects {
            if let Err(error) = inventory.add(value, namespace) {
                inventory.errors.push(format!("{file}:{line}: {error}"));
            }
        }
        inventory
    }

    fn add(&mut self, mut value: Value, namespace: &str) -> Result<(), String> {
        tidy(&mut value);
        let [version, kind] = ["apiVersion", "kind"].map(|field| value[field].as_str().unwrap_or_default());
        let metadata = || decode::<DynamicObject>(&value).map(|object| object.metadata);
        match (version, kind, Kind::named(kind).filter(|it| Kind::ROLLING.contains(it))) {
            ("apps/v1", _, Some(kind)) => self.add_workload(kind, value, namespace)?,
            ("v1", "ConfigMap", _) => self.add_source(SourceKind::ConfigMap, &metadata()?, namespace),
            ("v1", "Secret", _) => self.add_source(SourceKind::Secret, &metadata()?, namespace),
            ("v1", "Namespace", _) => self.add_namespace(&metadata()?),
            ("sluice.dev/v1alpha1", "RolloutPolicy", _) => self.policies.push(decode(&value)?),
            ("sluice.dev/v1alpha1", "ConfigMapSet", _) => {
                let set: ConfigMapSet = decode(&value)?;
                self.around(&set.metadata, namespace).sets.push(set);
            }
            _ => {}
        }
        Ok(())
    }

    fn around(&mut self, meta: &ObjectMeta, default: &str) -> &mut Surroundings {
        self.namespaces.entry(namespace_of(meta, default)).or_default()
    }

    fn add_workload(&mut self, kind: Kind, value: Value, namespace: &str) -> Result<(), String> {
        let (object, paced): (Templated, kube::core::Object<Pacing, kube::core::NotUsed>) =
            (decode(&value)?, decode(&value)?);
        self.workloads.push(Workload {
            kind,
            namespace: namespace_of(&object.metadata, namespace),
            object,
            pacing: paced.spec,
        });
        Ok(())
    }

    fn add_source(&mut self, kind: SourceKind, meta: &ObjectMeta, namespace: &str) {
        let source = SourceRef { kind, name: meta.name.clone().unwrap_or_default() };
        self.around(meta, namespace).sources.insert(source, Marks::read(meta));
    }

    fn add_namespace(&mut self, meta: &ObjectMeta) {
        let around = self.namespaces.entry(meta.name.clone().unwrap_or_default()).or_default();
        around.labels = meta.labels.clone().unwrap_or_default();
        (around.wish, around.faults) =
            (meta.labels.as_ref().and_then(namespace_wish), namespace_faults(meta));
    }
}

fn namespace_of(meta: &ObjectMeta, default: &str) -> String {
    meta.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(default).into()
}

fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let fix =
            if error.inner().to_string().contains("expected a string") { ": put it in quotes" } else { "" };
        format!("{error}{fix}")
    })
}

/// Drops the nulls that the API server would, and the quantities, which it takes as numbers too and which do not matter here.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, it| {
                !it.is_null() && !["resources", "sizeLimit", "overhead", "divisor"].contains(&key.as_str())
            });
            fields.values_mut().for_each(tidy);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(tidy);
        }
        _ => {}
    }
}

fn scoped<K: cluster::Kind>(cluster: &Cluster, everywhere: bool) -> Api<K> {
    if everywhere { Api::all(cluster.client.clone()) } else { cluster.api() }
}

async fn pages<K: Resource + Clone + DeserializeOwned + std::fmt::Debug>(
    api: Api<K>,
) -> kube::Result<Vec<K>> {
    let (mut all, mut params) = (Vec::new(), ListParams::default().limit(500));
    loop {
        let page = api.list(&params).await?;
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}
