//! Editing sets, and timing their rollouts by a watch.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use sluice_api::ConfigMapSet;
use sluice_api::condition::Kind;
use sluice_runtime::watch::{self, Config, Event};
use sluice_tests::{block_on, client};

use super::bulk;

const LIMIT: Duration = Duration::from_secs(1800);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetName {
    pub namespace: String,
    pub name: String,
}

impl SetName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn collection(&self) -> String {
        format!("/apis/sluice.dev/v1alpha1/namespaces/{}/configmapsets", self.namespace)
    }
}

/// A file of 1 KiB that no set has held before.
pub struct Edit {
    version: String,
    pub content: String,
}

impl Edit {
    pub fn new() -> Self {
        let version = format!("v{:015x}", fastrand::u64(..) >> 4);
        Self { content: version.repeat(64), version }
    }

    /// The fields of a spec that make this edit.
    pub fn spec(&self) -> Value {
        json!({"customVersion": self.version, "data": {"config": self.content}})
    }

    /// Edits the sets, and returns the seconds until each is Ready with its `pods` updated.
    pub fn roll_out(&self, sets: &[SetName], pods: usize) -> f64 {
        let client = client();
        let patch = json!({"spec": self.spec()});
        let edit = bulk::concurrently(sets, async |set| {
            bulk::merge(&client, &format!("{}/{}", set.collection(), set.name), &patch).await;
        });
        let mut waiting: HashSet<_> = sets.iter().cloned().collect();
        block_on(async {
            let mut events =
                watch::events(Api::<DeserializeGuard<ConfigMapSet>>::all(client.clone()), Config::default());
            while !matches!(events.next().await, Some(Event::InitDone)) {}
            let start = Instant::now();
            let ready = tokio::time::timeout(LIMIT, async {
                while !waiting.is_empty() {
                    if let Some(Event::Apply(set) | Event::InitApply(set)) = events.next().await
                        && let Ok(set) = set.0
                        && self.has_reached(&set, pods)
                    {
                        waiting.remove(&SetName::new(&set.namespace().unwrap(), &set.name_any()));
                    }
                }
            });
            tokio::join!(edit, ready).1.expect("every set turns Ready");
            start.elapsed().as_secs_f64()
        })
    }

    fn has_reached(&self, set: &ConfigMapSet, pods: usize) -> bool {
        set.status.as_ref().is_some_and(|status| {
            status.current_custom_version == self.version
                && status.is(Kind::Ready)
                && status.updated_replicas as usize == pods
        })
    }
}
