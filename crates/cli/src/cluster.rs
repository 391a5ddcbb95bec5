//! The reads that several commands share.

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ListParams;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use sluice_api::revision::Stored;
use sluice_api::{ConfigMapSet, RolloutPolicy, names};
use sluice_rollout::History;

use crate::args::Connection;
use crate::{connect, freeze};

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
}

/// A namespaced kind of object.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + DeserializeOwned
    + Clone
    + Debug
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + DeserializeOwned
        + Clone
        + Debug
        + Send
        + Sync
        + 'static
{
}

impl Cluster {
    pub async fn connect(connection: &Connection) -> Result<Self> {
        let client = connect::client(connection).await?;
        let namespace = connection.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        Ok(Self { client, namespace })
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.into() }
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn list<K: Kind>(&self, labels: &str) -> kube::Result<Vec<K>> {
        Ok(self.api().list(&ListParams::default().labels(labels)).await?.items)
    }

    pub async fn set(&self, name: &str) -> Result<ConfigMapSet> {
        let namespace = &self.namespace;
        let set = self.api().get_opt(name).await?;
        set.ok_or_else(|| {
            anyhow!("the namespace {namespace} has no set {name}: kubectl sluice status -A lists them all")
        })
    }

    /// A set that cannot be decoded is named on standard error, and does not hide the others.
    pub async fn sets(&self, everywhere: bool) -> Result<Vec<ConfigMapSet>> {
        let api: Api<DeserializeGuard<ConfigMapSet>> =
            if everywhere { Api::all(self.client.clone()) } else { self.api() };
        let listed = match api.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                return Err(anyhow!(
                    "the cluster does not know ConfigMapSets: install the chart sluice-crds"
                ));
            }
            listed => listed?,
        };
        let mut sets = Vec::new();
        for DeserializeGuard(set) in listed {
            match set {
                Ok(set) => sets.push(set),
                Err(bad) => {
                    let name = bad.metadata.name.as_deref().unwrap_or_default();
                    eprintln!("warning: the set {name} cannot be read: {}", crate::screen::text(&bad.error));
                }
            }
        }
        Ok(sets)
    }

    /// There are none if the user may not list them, or the cluster has no such kind.
    pub async fn policies(&self) -> kube::Result<Vec<RolloutPolicy>> {
        match Api::<DeserializeGuard<RolloutPolicy>>::all(self.client.clone())
            .list(&ListParams::default())
            .await
        {
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(Vec::new()),
            listed => Ok(listed?.into_iter().filter_map(|it| it.0.ok()).collect()),
        }
    }

    /// Those that select the namespace, or did while `freeze` kept them, as far as the user may tell.
    pub async fn policies_here(&self) -> kube::Result<Vec<RolloutPolicy>> {
        let home =
            allowed(Api::<Namespace>::all(self.client.clone()).get_metadata_opt(&self.namespace).await)?
                .flatten();
        let (mut all, own) = (self.policies().await?, [None, Some(&*self.namespace)].map(freeze::name));
        let labels = home.and_then(|it| it.metadata.labels);
        all.retain(|it| {
            labels.as_ref().is_some_and(|labels| it.selects(labels)) || own.iter().any(|own| own == it.name())
        });
        Ok(all)
    }

    pub async fn history(&self, set: &str) -> kube::Result<History> {
        let revisions = self.list::<PartialObjectMeta<ConfigMap>>(&owned_by(set)).await?;
        Ok(revisions.iter().filter_map(|object| Stored::read(&object.metadata).map(Arc::new)).collect())
    }
}

/// How long one watch request lasts. A connection that is silent for longer is given up.
pub const WATCH_SECONDS: u32 = 45;

/// Selects a set's revisions and pod statuses.
pub fn owned_by(set: &str) -> String {
    format!("{}={set}", names::SET)
}

/// `None` if the user may not make the request.
pub fn allowed<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

/// An error with its causes, each once, and the API server's refusals in its own words.
pub fn explain(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => {
                parts.push(status.message.clone());
                break;
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => {
                parts.push("cannot reach the API server".into())
            }
            _ if parts.iter().any(|part| part.contains(&cause.to_string())) => {}
            _ => parts.push(cause.to_string()),
        }
    }
    parts.join(": ")
}
