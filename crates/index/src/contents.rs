//! Revisions' content, fetched when it is wanted and kept for a while. A wave of pods costs one fetch.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::ObjectMeta;
use kube::{Api, Client};
use sluice_api::revision::{Id, SourceKind, Stored};
use sluice_revision::source::Content;
use sluice_revision::{CopyObject, Revision};

use crate::slots::Slots;

const KEEP: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Contents {
    client: Client,
    /// By namespace and object name.
    slots: Slots<(String, String), Arc<Revision>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("revision {0} is not stored")]
    Missing(String),
    #[error("{0} does not hold the revision that its name promises; delete it")]
    Forged(String),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl Contents {
    pub fn new(client: Client) -> Self {
        Self { client, slots: Slots::new(KEEP) }
    }

    pub async fn get(&self, namespace: &str, set: &str, id: Id) -> Result<Arc<Revision>, Error> {
        let slot = self.slots.get((namespace.into(), id.object_name(set)));
        slot.get_or_try_init(|| async { self.fetch(namespace, set, id).await.map(Arc::new) }).await.cloned()
    }

    /// Spares the fetch of a revision that this process has just stored.
    pub fn offer(&self, namespace: &str, set: &str, revision: Arc<Revision>) {
        let key = (namespace.into(), revision.id.object_name(set));
        self.slots.forget(&key);
        self.slots.get(key).set(revision).ok();
    }

    /// Reads a revision from the API server, and checks its content against its id.
    pub async fn fetch(&self, namespace: &str, set: &str, id: Id) -> Result<Revision, Error> {
        let name = id.object_name(set);
        let missing = || Error::Missing(name.clone());
        let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        let config_map = config_maps.get_opt(&name).await?.ok_or_else(missing)?;
        let stored = Stored::read(&config_map.metadata).filter(|stored| stored.set == set);
        let mut secret = None;
        if stored.as_ref().is_some_and(|stored| stored.manifest.has_secrets()) {
            let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
            secret = Some(secrets.get_opt(&name).await.map_err(without_body)?.ok_or_else(missing)?);
        }
        let mut copies = Vec::new();
        for copy in stored.iter().flat_map(|stored| &stored.manifest.copies).filter(|copy| !copy.absent) {
            copies.push(self.read(namespace, copy.source.kind, &copy.object).await?.ok_or_else(missing)?);
        }
        let or_copy = if copies.is_empty() { "" } else { ", or a copy that it lists," };
        let revision = stored.and_then(|_| Revision::from_objects(config_map, secret, copies));
        revision.ok_or_else(|| Error::Forged(format!("the ConfigMap or Secret {name}{or_copy}")))
    }

    /// Reads any ConfigMap or Secret from the API server.
    pub async fn read(&self, namespace: &str, kind: SourceKind, name: &str) -> kube::Result<Option<Content>> {
        let client = self.client.clone();
        Ok(match kind {
            SourceKind::ConfigMap => {
                Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(Content::from)
            }
            SourceKind::Secret => {
                let found = Api::<Secret>::namespaced(client, namespace).get_opt(name).await;
                found.map_err(without_body)?.map(Content::from)
            }
        })
    }
}

/// Creates a copy, and returns its metadata as it was stored.
pub async fn create_copy(client: Client, namespace: &str, copy: &CopyObject) -> kube::Result<ObjectMeta> {
    let params = Default::default();
    Ok(match copy {
        CopyObject::ConfigMap(it) => Api::namespaced(client, namespace).create(&params, it).await?.metadata,
        CopyObject::Secret(it) => {
            Api::namespaced(client, namespace).create(&params, it).await.map_err(without_body)?.metadata
        }
    })
}

/// Why the API server refused an object. Admission policies can quote one that holds a Secret's values.
pub fn why_refused(status: &kube::core::Status, is_secret: bool) -> String {
    if is_secret && !status.message.contains("exceeded quota") {
        format!("the API server answered {} {}", status.code, status.reason)
    } else {
        status.message.clone()
    }
}

/// An error about a Secret, without the decoder's quotation of the text that it stumbled on.
pub fn without_body(error: kube::Error) -> kube::Error {
    match error {
        kube::Error::SerdeError(_) => {
            kube::Error::SerdeError(serde::de::Error::custom("a Secret did not decode"))
        }
        other => other,
    }
}
