//! Editing sets.

use serde_json::{Value, json};
use sluice_api::condition::Kind;
use sluice_tests::client;

use super::{bulk, progress};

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

    /// Edits the sets, and waits until each is Ready with its `pods` updated.
    pub fn roll_out(&self, sets: &[SetName], pods: usize) -> Rollout {
        let (client, patch) = (client(), json!({"spec": self.spec()}));
        let edits = bulk::concurrently(sets, async |set| {
            bulk::insist(&client, &format!("{}/{}", set.collection(), set.name), &patch).await
        });
        let (seconds, refusals) = progress::time(sets, edits, |status| {
            status.current_custom_version == self.version
                && status.is(Kind::Ready)
                && status.updated_replicas as usize == pods
        });
        Rollout { seconds, refused_edits: refusals.into_iter().sum() }
    }
}

pub struct Rollout {
    pub seconds: f64,
    pub refused_edits: usize,
}
