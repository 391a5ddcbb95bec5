//! Values that the first to ask fetches, and that the others share for a while.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

#[derive(Clone)]
pub struct Slots<K, V> {
    keep: Duration,
    all: Arc<Mutex<HashMap<K, Arc<OnceCell<V>>>>>,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Send + Sync + 'static> Slots<K, V> {
    pub fn new(keep: Duration) -> Self {
        Self { keep, all: Arc::default() }
    }

    /// The key's slot. A new one is forgotten once `keep` has passed.
    pub fn get(&self, key: K) -> Arc<OnceCell<V>> {
        let mut all = self.all.lock();
        let slot = all.entry(key.clone()).or_insert_with(|| {
            let (all, keep) = (self.all.clone(), self.keep);
            tokio::spawn(async move {
                tokio::time::sleep(keep).await;
                all.lock().remove(&key);
            });
            Arc::default()
        });
        slot.clone()
    }

    pub fn forget(&self, key: &K) {
        self.all.lock().remove(key);
    }
}
