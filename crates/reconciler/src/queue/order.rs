//! Which of the sets that are due goes next: those whose pods are going back, and then one from each line in turn. A
//! namespace has one line, and another for its sets that changed in a crowd.

use std::collections::{HashMap, HashSet, VecDeque};

use sluice_api::ConfigMapSet;
use sluice_api::command::Commands;
use sluice_index::SetKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Usual,
    /// Its pods are going back from a failed revision.
    Retreating,
    /// An operator has told it to go back, and its status does not show that yet.
    Ordered,
}

impl Urgency {
    pub fn of(set: &ConfigMapSet) -> Self {
        let Some((status, rollout)) = set.status.as_ref().and_then(|it| Some((it, it.rollout.as_ref()?)))
        else {
            return Self::Usual;
        };
        let commands =
            set.metadata.annotations.as_ref().map(|all| Commands::read(all, |id| id == rollout.line));
        let is_under_way = status.current_revision != status.update_revision;
        let is_ordered = commands.is_some_and(|it| it.rollback.is_some() || (it.abort && is_under_way));
        match &status.failure {
            None if is_ordered => Self::Ordered,
            _ if rollout.going_back > 0 => Self::Retreating,
            _ => Self::Usual,
        }
    }
}

#[derive(Default)]
pub struct Order {
    /// Those that are due. A line may still hold one that has gone ahead in the other.
    due: HashSet<SetKey>,
    urgent: VecDeque<SetKey>,
    lines: VecDeque<(String, bool)>,
    usual: HashMap<(String, bool), VecDeque<SetKey>>,
}

impl Order {
    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    pub fn add(&mut self, key: SetKey, urgency: Urgency, is_crowded: bool) {
        let is_new = self.due.insert(key.clone());
        match urgency {
            Urgency::Ordered => self.urgent.push_front(key),
            Urgency::Retreating if !self.urgent.contains(&key) => self.urgent.push_back(key),
            Urgency::Usual if is_new => {
                let name = (key.namespace.clone(), is_crowded);
                let line = self.usual.entry(name.clone()).or_default();
                self.lines.extend(line.is_empty().then_some(name));
                line.push_back(key);
            }
            Urgency::Retreating | Urgency::Usual => {}
        }
    }

    pub fn next_urgent(&mut self) -> Option<SetKey> {
        std::iter::from_fn(|| self.urgent.pop_front()).find(|key| self.due.remove(key))
    }

    pub fn next_usual(&mut self) -> Option<SetKey> {
        loop {
            let name = self.lines.pop_front()?;
            let line = self.usual.get_mut(&name)?;
            let key = line.pop_front()?;
            if line.is_empty() {
                self.usual.remove(&name);
            } else {
                self.lines.push_back(name);
            }
            if self.due.remove(&key) {
                return Some(key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abort_goes_first_and_a_crowd_holds_up_no_other_set() {
        let mut order = Order::default();
        let mut add = |namespace: &str, name: &str, urgency| {
            order.add(SetKey { namespace: namespace.into(), name: name.into() }, urgency, name < "e")
        };
        ["a", "b", "c", "d", "a"].into_iter().for_each(|name| add("busy", name, Urgency::Usual));
        add("calm", "e", Urgency::Usual);
        add("busy", "g", Urgency::Usual);
        add("busy", "f", Urgency::Retreating);
        add("busy", "c", Urgency::Ordered);
        let names: Vec<_> = std::iter::from_fn(|| order.next_urgent().or_else(|| order.next_usual()))
            .map(|it| it.name)
            .collect();
        assert_eq!(names, ["c", "f", "a", "e", "g", "b", "d"]);
    }
}
