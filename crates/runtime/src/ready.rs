//! Readiness is a set of named guards. The replica is ready when none is held, and until then `/readyz`
//! lists their names.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<Vec<Weak<str>>>>);

/// Keeps the replica unready until it is dropped.
#[derive(Debug)]
#[must_use = "a dropped guard holds nothing back"]
pub struct Guard {
    _name: Arc<str>,
}

impl Readiness {
    /// `name` completes the sentence "waiting for ...".
    pub fn guard(&self, name: impl Into<Arc<str>>) -> Guard {
        let name = name.into();
        let mut guards = self.0.lock();
        guards.retain(|guard| guard.strong_count() > 0);
        guards.push(Arc::downgrade(&name));
        Guard { _name: name }
    }

    pub fn waiting_for(&self) -> Vec<String> {
        self.0.lock().iter().filter_map(Weak::upgrade).map(|name| name.to_string()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Readiness;

    #[test]
    fn dropped_guard_is_no_longer_waited_for() {
        let ready = Readiness::default();
        let (sets, pods) = (ready.guard("sets"), ready.guard("pods"));
        drop(sets);
        assert_eq!(ready.waiting_for(), ["pods"]);
        drop(pods);
        assert!(ready.waiting_for().is_empty());
    }
}
