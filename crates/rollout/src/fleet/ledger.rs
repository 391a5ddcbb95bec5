//! The sets' standings, and the answers that they have been given.
//!
//! A place under a policy's limit is taken when it is granted, and is free only once a status that gives it up has been
//! stored. So the stored statuses never show more rollouts than the limit, and a new leader can start from them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sluice_api::turn::Wait;

use super::arbiter::{self, Seat};
use super::standing::{Ask, Finding, Standing};

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Go,
    Wait(Wait),
    /// Sets that may have the same change have yet to be heard.
    Undecided,
}

/// The sets that bear on others, each by its `NAMESPACE/NAME`.
#[derive(Clone, Default)]
pub struct Ledger {
    entries: BTreeMap<String, Entry>,
    /// The sets whose answers have changed since they were given them.
    due: HashSet<String>,
}

#[derive(Clone)]
struct Entry {
    standing: Standing,
    answer: Option<Answer>,
}

impl Entry {
    /// What it has been granted and has yet to store. That is not taken back.
    fn grant(&self) -> Option<&Ask> {
        self.standing.ask.as_ref().filter(|ask| !ask.is_stuck && self.answer == Some(Answer::Go))
    }
}

impl Ledger {
    /// Answers a set that is being decided.
    pub fn ask(&mut self, name: &str, standing: Standing) -> Answer {
        self.record(name, Some(standing));
        self.due.remove(name);
        self.entries.get(name).and_then(|it| it.answer.clone()).unwrap_or(Answer::Undecided)
    }

    /// Takes in a set's standing as of its stored status, or with `None` that it is gone or on its own.
    pub fn record(&mut self, name: &str, standing: Option<Standing>) {
        let standing = standing.filter(|it| !it.is_idle());
        if self.entries.get(name).map(|it| &it.standing) == standing.as_ref() {
            return;
        }
        let before = self.entries.remove(name);
        let standings = before.iter().map(|it| &it.standing).chain(&standing);
        let realms: BTreeSet<_> = standings.map(|it| it.realm().map(String::from)).collect();
        if let Some(standing) = standing {
            let terms = |it: &Standing| {
                it.ask.as_ref().map(|ask| (ask.goal, ask.counts, ask.is_stuck, it.policies.clone()))
            };
            let answer = before.filter(|it| terms(&it.standing) == terms(&standing)).and_then(|it| it.answer);
            self.entries.insert(name.into(), Entry { standing, answer });
        }
        realms.iter().for_each(|realm| self.settle(realm.as_deref()));
    }

    /// Stops waiting for the sets that a new leader has not managed to read. They keep their places.
    pub fn write_off_unread(&mut self) {
        let unread = self.entries.iter().filter(|(_, it)| it.standing.finding == Finding::Unread);
        let read = |(name, it): (&String, &Entry)| {
            (name.clone(), Standing { finding: Finding::Nothing, ..it.standing.clone() })
        };
        unread
            .map(read)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(name, standing)| self.record(&name, Some(standing)));
    }

    /// The sets to decide again.
    pub fn take_due(&mut self) -> HashSet<String> {
        std::mem::take(&mut self.due)
    }

    fn settle(&mut self, realm: Option<&str>) {
        let prefix = realm.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let near = self.entries.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
        let near = near.filter(|(_, it)| it.standing.realm() == realm);
        let seats: Vec<_> =
            near.map(|(name, it)| Seat { name, set: &it.standing, grant: it.grant() }).collect();
        for (name, answer) in arbiter::answers(&seats) {
            if let Some(entry) = self.entries.get_mut(&name).filter(|it| it.answer.as_ref() != Some(&answer))
            {
                entry.answer = Some(answer);
                self.due.insert(name);
            }
        }
    }
}
