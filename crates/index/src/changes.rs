//! Which sets, or other things, have changed since they were last looked at.

use std::collections::HashSet;
use std::hash::Hash;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A set's place in the cluster. The set itself may be gone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetKey {
    pub namespace: String,
    pub name: String,
}

/// Any number of changes to one thing count as one. There is one reader.
pub struct Changes<K = SetKey> {
    pending: Mutex<HashSet<K>>,
    arrived: Notify,
}

impl<K> Default for Changes<K> {
    fn default() -> Self {
        Self { pending: Mutex::default(), arrived: Notify::new() }
    }
}

impl<K: Eq + Hash> Changes<K> {
    pub fn add(&self, key: K) {
        self.pending.lock().insert(key);
        self.arrived.notify_one();
    }

    /// Waits for changes and takes them. Cancelling it loses none.
    pub async fn take(&self) -> HashSet<K> {
        self.arrived.notified().await;
        std::mem::take(&mut self.pending.lock())
    }
}

impl Changes {
    pub fn mark(&self, namespace: &str, name: &str) {
        self.add(SetKey { namespace: namespace.into(), name: name.into() });
    }
}
