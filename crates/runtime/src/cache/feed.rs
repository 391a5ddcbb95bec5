//! Feeding a [`Table`] from a watch.

use std::fmt::Debug;

use futures::StreamExt;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::table::{self, Table, Via};
use crate::watch::{self, Config, Event};

/// A cache `Self` that keeps objects of kind `K` in a table.
pub trait Feed<K: Resource> {
    type Value;

    fn table(&mut self) -> &mut Table<Self::Value>;

    /// The row's key, if it is not the object's name.
    fn key(object: &K) -> String {
        object.meta().name.clone().unwrap_or_default()
    }

    /// What to keep of an object. `None` keeps nothing.
    fn shrink(object: K) -> Option<Self::Value>;

    /// Called after a row has changed, with its earlier value.
    fn changed(&mut self, namespace: &str, key: &str, before: Option<Self::Value>);

    /// Stores a version of a row or, with `None`, its deletion.
    fn put(&mut self, namespace: &str, key: &str, version: u64, value: Option<Self::Value>, via: Via) {
        if let Some(before) = self.table().put(namespace, key, version, value, via) {
            self.changed(namespace, key, before);
        }
    }
}

/// Puts a version of an object into a cache, or takes the object out.
pub fn apply<K: Resource, F: Feed<K>>(cache: &parking_lot::RwLock<F>, object: K, exists: bool, via: Via) {
    let namespace = object.meta().namespace.clone().unwrap_or_default();
    let (key, version) = (F::key(&object), table::version(object.meta()));
    let value = exists.then(|| F::shrink(object)).flatten();
    cache.write().put(&namespace, &key, version, value, via);
}

/// Lists and then watches for ever, calling `listed` after each complete list.
pub async fn follow<K, F: Feed<K>>(
    cache: &parking_lot::RwLock<F>,
    api: Api<K>,
    config: Config,
    listed: impl Fn(),
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    // A page is held whole while it is decoded, and objects can be large.
    let mut events = watch::events(api, config.page_size(100));
    while let Some(event) = events.next().await {
        match event {
            Event::Init => cache.write().table().begin_list(),
            Event::Apply(object) | Event::InitApply(object) => apply(cache, object, true, Via::Watch),
            Event::Delete(object) => apply(cache, object, false, Via::Watch),
            Event::InitDone => {
                let mut cache = cache.write();
                for (namespace, key, before) in cache.table().end_list() {
                    cache.changed(&namespace, &key, Some(before));
                }
                drop(cache);
                listed();
            }
        }
    }
}
