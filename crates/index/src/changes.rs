//! Which sets have changed since they were last looked at.

use std::collections::HashSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A set's place in the cluster. The set itself may be gone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SetKey {
    pub namespace: String,
    pub name: String,
}

/// Any number of changes to a set count as one. There is one reader.
#[derive(Default)]
pub struct Changes {
    pending: Mutex<HashSet<SetKey>>,
    arrived: Notify,
}

impl Changes {
    pub fn mark(&self, namespace: &str, name: &str) {
        self.pending.lock().insert(SetKey { namespace: namespace.into(), name: name.into() });
        self.arrived.notify_one();
    }

    /// Waits for changes and takes them. Cancelling it loses none.
    pub async fn take(&self) -> HashSet<SetKey> {
        self.arrived.notified().await;
        std::mem::take(&mut self.pending.lock())
    }
}
