//! Sets that share a pod decide one after the other, so that each sees the moves that the others have reserved.
//! A set that has to wait gives up its pass and is marked when its turn has come, so it delays no other set.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sluice_index::{Changes, SetKey};

pub struct Turns {
    changes: Arc<Changes>,
    /// The sets that are between reading and reserving, each with the names of those that wait for it.
    deciding: Mutex<HashMap<SetKey, Vec<String>>>,
}

pub struct Turn<'a> {
    turns: &'a Turns,
    key: &'a SetKey,
}

impl Turns {
    pub fn new(changes: Arc<Changes>) -> Self {
        Self { changes, deciding: Mutex::default() }
    }

    /// `None` if one of the set's `siblings` is deciding.
    pub fn take<'a>(&'a self, key: &'a SetKey, siblings: impl Fn(&str) -> bool) -> Option<Turn<'a>> {
        let mut deciding = self.deciding.lock();
        let mut others = deciding.iter_mut();
        if let Some((_, waiting)) =
            others.find(|(other, _)| other.namespace == key.namespace && siblings(&other.name))
        {
            waiting.push(key.name.clone());
            return None;
        }
        deciding.insert(key.clone(), Vec::new());
        Some(Turn { turns: self, key })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let waiting = self.turns.deciding.lock().remove(self.key).unwrap_or_default();
        waiting.iter().for_each(|name| self.turns.changes.mark(&self.key.namespace, name));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_a_sibling_waits_and_it_is_marked_afterwards() {
        let key = |namespace: &str, name: &str| SetKey { namespace: namespace.into(), name: name.into() };
        let [slow, sibling, neighbour, stranger] =
            [key("n", "a"), key("n", "b"), key("n", "c"), key("m", "b")];
        let turns = Turns::new(Arc::default());
        let turn = turns.take(&slow, |name| name == "b").unwrap();
        assert!(turns.take(&sibling, |name| name == "a").is_none());
        assert!(turns.take(&neighbour, |name| name == "d").is_some());
        assert!(turns.take(&stranger, |name| name == "a").is_some());
        drop(turn);
        assert_eq!(turns.changes.take().now_or_never(), Some([sibling.clone()].into()));
        assert!(turns.take(&sibling, |name| name == "a").is_some());
    }
}
