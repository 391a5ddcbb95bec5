//! The leader's [`Ledger`]. A set whose answer changes gets a pass.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use parking_lot::Mutex;
use sluice_index::{Changes, SetKey};
use sluice_rollout::fleet::{self, Answer, Ledger, Standing};

use crate::context::Term;

/// How long a set whose passes keep failing can hold up its neighbours under a new leader.
const READING: Duration = Duration::from_secs(30);

pub struct Fleet {
    changes: Arc<Changes>,
    ledger: Mutex<Ledger>,
}

fn name(key: &SetKey) -> String {
    format!("{}/{}", key.namespace, key.name)
}

impl Fleet {
    pub fn new(changes: Arc<Changes>) -> Self {
        Self { changes, ledger: Mutex::default() }
    }

    /// Takes in the stored statuses. It comes before the first pass.
    pub fn begin(&self, term: &Term) {
        for set in term.index.all_sets() {
            let key = SetKey { namespace: set.namespace().unwrap_or_default(), name: set.name_any() };
            let policies = term.catalog.policies_of(&key.namespace);
            self.record(&key, fleet::is_governed(&set, &policies).then(|| Standing::unread(&set, &policies)));
            self.changes.add(key);
        }
    }

    pub async fn end_reading(&self) {
        tokio::time::sleep(READING).await;
        self.with(Ledger::write_off_unread);
    }

    pub fn ask(&self, key: &SetKey, standing: Standing) -> Answer {
        self.with(|ledger| ledger.ask(&name(key), standing))
    }

    pub fn record(&self, key: &SetKey, standing: Option<Standing>) {
        self.with(|ledger| ledger.record(&name(key), standing));
    }

    fn with<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = work(&mut ledger);
        let due = ledger.take_due();
        due.iter()
            .filter_map(|it| it.split_once('/'))
            .for_each(|(namespace, set)| self.changes.mark(namespace, set));
        result
    }
}
