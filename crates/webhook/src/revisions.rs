//! The lists of files of the revisions that pods have lately started on. A revision is immutable, so a
//! list is fetched once for each generation of its set, and the oldest make way for new ones.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use parking_lot::RwLock;
use sluice_api::revision::{Id, Manifest, Stored};

use crate::sets::Set;

/// Files in all cached lists together: about 3 MiB.
const CAPACITY: usize = 20_000;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    set_uid: String,
    generation: i64,
    id: Id,
}

impl Key {
    fn new(set: &Set, id: Id) -> Self {
        Self { set_uid: set.uid.clone(), generation: set.generation, id }
    }
}

#[derive(Default)]
struct Cache {
    manifests: HashMap<Key, Arc<Manifest>>,
    order: VecDeque<Key>,
    weight: usize,
}

fn weight(manifest: &Manifest) -> usize {
    manifest.files.len() + 3
}

#[derive(Default)]
pub struct Revisions(RwLock<Cache>);

impl Revisions {
    pub fn insert(&self, set: &Set, id: Id, manifest: Arc<Manifest>) {
        let (key, cache) = (Key::new(set, id), &mut *self.0.write());
        if cache.manifests.contains_key(&key) {
            return;
        }
        cache.weight += weight(&manifest);
        cache.manifests.insert(key.clone(), manifest);
        cache.order.push_back(key);
        while cache.weight > CAPACITY
            && let Some(oldest) = cache.order.pop_front()
        {
            cache.weight -= cache.manifests.remove(&oldest).map_or(0, |manifest| weight(&manifest));
        }
    }

    /// `None` if the set has no such revision.
    pub(crate) async fn get(
        &self,
        client: &Client,
        namespace: &str,
        set: &Set,
        id: Id,
    ) -> kube::Result<Option<Arc<Manifest>>> {
        if let Some(manifest) = self.0.read().manifests.get(&Key::new(set, id)) {
            return Ok(Some(manifest.clone()));
        }
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let object = Box::pin(api.get_metadata_opt(&id.object_name(&set.name))).await?;
        let manifest =
            object.and_then(|object| Stored::read(&object.metadata)).map(|it| Arc::new(it.manifest));
        Ok(manifest.inspect(|manifest| self.insert(set, id, manifest.clone())))
    }
}
