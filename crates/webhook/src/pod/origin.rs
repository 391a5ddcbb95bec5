//! The workload and the template that a new pod comes from. A pod shows neither, so its ReplicaSet or
//! ControllerRevision is read. Those never change, and the answer is remembered.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde::Deserialize;
use sluice_api::template::{CONTROLLER_REVISION_HASH, Fingerprint, REPLICA_SET_HASH};
use sluice_api::workload::{Kind, Templated, TemplatedSpec, controller};
use sluice_revision::check::object_name;
use tokio::time::Instant;

use super::model::Pod;

const CAPACITY: usize = 4096;
/// How long the pods of a template are not made to wait again, once that has come to nothing.
const PAUSE: Duration = Duration::from_secs(60);

/// What a pod says about its maker.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Maker {
    /// The controller's UID.
    uid: String,
    pub kind: Kind,
    /// The workload's name. That of a Deployment is guessed from its ReplicaSet's.
    pub name: String,
    /// The ReplicaSet or ControllerRevision.
    holder: String,
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub template: Fingerprint,
}

impl Maker {
    /// `None` unless it is a Deployment, a StatefulSet or a DaemonSet.
    pub fn of(pod: &Pod) -> Option<Self> {
        let owner = controller(&pod.metadata)?;
        let (kind, name, holder) = match Kind::of(owner)? {
            Kind::ReplicaSet => {
                let name = owner.name.strip_suffix(pod.label(REPLICA_SET_HASH)?)?.strip_suffix('-')?;
                (Kind::Deployment, name, owner.name.clone())
            }
            Kind::StatefulSet => {
                (Kind::StatefulSet, &*owner.name, pod.label(CONTROLLER_REVISION_HASH)?.into())
            }
            Kind::DaemonSet => (
                Kind::DaemonSet,
                &*owner.name,
                format!("{}-{}", owner.name, pod.label(CONTROLLER_REVISION_HASH)?),
            ),
            Kind::Deployment => return None,
        };
        // These are a user's text, and go into a URL's path.
        (object_name(&holder).is_ok() && object_name(name).is_ok() && owner.uid.len() <= 64).then(|| Self {
            uid: owner.uid.clone(),
            kind,
            name: name.into(),
            holder,
        })
    }

    async fn read(&self, client: &Client, namespace: &str) -> kube::Result<Option<Origin>> {
        #[derive(Deserialize)]
        struct Retained {
            spec: TemplatedSpec,
        }
        let found = if self.kind == Kind::Deployment {
            let found = templated(client, namespace, Kind::ReplicaSet, &self.holder).await?;
            found.filter(|it| it.metadata.uid.as_ref() == Some(&self.uid)).map(|it| (it.metadata, it.spec))
        } else {
            let found = Api::<ControllerRevision>::namespaced(client.clone(), namespace)
                .get_opt(&self.holder)
                .await?;
            let found =
                found.filter(|it| controller(&it.metadata).is_some_and(|owner| owner.uid == self.uid));
            found
                .and_then(|it| Some((it.metadata, serde_json::from_value::<Retained>(it.data?.0).ok()?.spec)))
        };
        Ok(found.and_then(|(metadata, spec)| {
            let owner = controller(&metadata)
                .filter(|it| Kind::of(it) == Some(self.kind) && object_name(&it.name).is_ok())?;
            Some(Origin {
                kind: self.kind,
                name: owner.name.clone(),
                uid: owner.uid.clone(),
                template: Fingerprint::of(&spec.template),
            })
        }))
    }
}

pub async fn templated(
    client: &Client,
    namespace: &str,
    kind: Kind,
    name: &str,
) -> kube::Result<Option<Templated>> {
    Api::namespaced_with(client.clone(), namespace, &kind.resource()).get_opt(name).await
}

#[derive(Default)]
struct Known {
    origin: Option<Origin>,
    paused_until: Option<Instant>,
}

/// By namespace and maker. The oldest make way for new ones.
#[derive(Default)]
pub struct Origins(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    known: HashMap<(String, Maker), Known>,
    order: VecDeque<(String, Maker)>,
}

impl Origins {
    fn with<T>(&self, namespace: &str, maker: &Maker, work: impl FnOnce(&mut Known) -> T) -> T {
        let (key, Cache { known, order }) = ((namespace.to_owned(), maker.clone()), &mut *self.0.lock());
        if !known.contains_key(&key) {
            order.push_back(key.clone());
            order
                .drain(..order.len().saturating_sub(CAPACITY))
                .for_each(|oldest| drop(known.remove(&oldest)));
        }
        work(known.entry(key).or_default())
    }

    /// `None` if it cannot be told.
    pub async fn get(&self, client: &Client, namespace: &str, maker: &Maker) -> Option<Origin> {
        if let Some(origin) = self.with(namespace, maker, |known| known.origin.clone()) {
            return Some(origin);
        }
        let read = Box::pin(maker.read(client, namespace)).await;
        let origin = read
            .inspect_err(|error| tracing::warn!(%error, "a new pod's template cannot be read"))
            .ok()??;
        Some(self.with(namespace, maker, |known| known.origin.insert(origin).clone()))
    }

    pub fn is_paused(&self, namespace: &str, maker: &Maker) -> bool {
        self.with(namespace, maker, |known| known.paused_until.is_some_and(|until| Instant::now() < until))
    }

    pub fn pause(&self, namespace: &str, maker: &Maker) {
        self.with(namespace, maker, |known| known.paused_until = Some(Instant::now() + PAUSE));
    }
}
