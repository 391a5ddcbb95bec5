//! Which of the sets that ask may go.
//!
//! A place under a policy's limit is taken when it is granted, and is free only once a status that gives it up has been
//! stored. So the stored statuses never show more rollouts than the limit, and a new leader can start from them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use sluice_api::condition::Reason;
use sluice_api::turn::Wait;

use super::canaries::Canaries;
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

    fn has_place(&self) -> bool {
        self.standing.has_place || self.grant().is_some_and(|ask| ask.counts)
    }
}

type Asker<'a> = (&'a str, &'a Standing, &'a Ask);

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
        if let Some(standing) = standing {
            let terms = |it: &Standing| {
                it.ask.as_ref().map(|ask| (ask.goal, ask.counts, ask.is_stuck, it.policies.clone()))
            };
            let answer = before.filter(|it| terms(&it.standing) == terms(&standing)).and_then(|it| it.answer);
            self.entries.insert(name.into(), Entry { standing, answer });
        }
        self.settle();
    }

    /// Stops waiting for the sets that a new leader has not managed to read. They keep their places.
    pub fn write_off_unread(&mut self) {
        let unread = self.entries.values_mut().filter(|it| it.standing.finding == Finding::Unread);
        unread.for_each(|it| it.standing.finding = Finding::Nothing);
        self.settle();
    }

    /// The sets to decide again.
    pub fn take_due(&mut self) -> HashSet<String> {
        std::mem::take(&mut self.due)
    }

    fn settle(&mut self) {
        let open = self.entries.iter().filter(|(_, it)| it.grant().is_none());
        let askers: Vec<_> =
            open.filter_map(|(name, it)| Some((&**name, &it.standing, it.standing.ask.as_ref()?))).collect();
        if askers.is_empty() {
            return;
        }
        let mut answers = Vec::new();
        let cleared = self.choose_canaries(askers, &mut answers);
        self.give_places(cleared, &mut answers);
        let answers: Vec<_> =
            answers.into_iter().map(|(name, answer)| (name.to_owned(), Some(answer))).collect();
        for (name, answer) in answers {
            if let Some(entry) = self.entries.get_mut(&name).filter(|it| it.answer != answer) {
                entry.answer = answer;
                self.due.insert(name);
            }
        }
    }

    /// Answers those that wait for another set's canary, and returns the rest.
    fn choose_canaries<'a>(
        &'a self,
        mut askers: Vec<Asker<'a>>,
        answers: &mut Vec<(&'a str, Answer)>,
    ) -> Vec<Asker<'a>> {
        let mut canaries = Canaries::default();
        for (name, entry) in &self.entries {
            canaries.add(name, &entry.standing, entry.standing.finding);
            if entry.grant().is_some_and(|ask| ask.spare.runs) {
                canaries.add(name, &entry.standing, Finding::Trying(None));
            }
        }
        let those = |test: fn(&Standing) -> bool| -> Vec<_> {
            self.entries.iter().filter(|(_, it)| test(&it.standing)).collect()
        };
        let (unread, coming) = (those(|it| it.finding == Finding::Unread), those(|it| it.asks_soon));
        askers.sort_by_key(|(_, _, it)| {
            (it.is_stuck, it.yields, !it.has_begun, Reverse(it.spare), it.asked_at)
        });
        askers.retain(|&(name, set, ask)| {
            let is_near = |(other, entry): &(&String, &Entry)| *other != name && entry.standing.is_near(set);
            let is_first = ask.follows && canaries.is_untried(set);
            let is_limited = ask.counts && set.policies.iter().any(|(_, limit)| limit.is_some());
            let answer = match canaries.wait(name, set).filter(|_| ask.follows) {
                _ if (is_first || is_limited) && unread.iter().any(is_near) => Some(Answer::Undecided),
                Some(wait) => Some(Answer::Wait(wait)),
                None if is_first && ask.known_failure.is_some() => {
                    ask.known_failure.clone().map(Answer::Wait)
                }
                None => {
                    if ask.spare.runs {
                        canaries.add(name, set, Finding::Trying(None));
                    }
                    // The edit that is settling may be the fix that the last canary has taken already.
                    let is_outdated = set.asks_soon && !ask.has_begun;
                    (is_first && (is_outdated || (ask.gathers && coming.iter().any(is_near))))
                        .then_some(Answer::Undecided)
                }
            };
            let is_cleared = answer.is_none();
            answers.extend(answer.map(|answer| (name, answer)));
            is_cleared
        });
        askers
    }

    /// First come, first served. The first in a full policy's queue has a place kept under its other policies, or
    /// sets that need only one of them could pass it for ever.
    fn give_places<'a>(&'a self, mut askers: Vec<Asker<'a>>, answers: &mut Vec<(&'a str, Answer)>) {
        let limits =
            |set: &'a Standing| set.policies.iter().filter_map(|(name, limit)| Some((&**name, (*limit)?)));
        let mut taken = HashMap::<_, u32>::new();
        for entry in self.entries.values().filter(|it| it.has_place()) {
            limits(&entry.standing).for_each(|(policy, _)| *taken.entry(policy).or_default() += 1);
        }
        let mut wanted = HashSet::new();
        askers.sort_by_key(|(.., ask)| (ask.is_stuck, ask.asked_at));
        for (name, set, ask) in askers {
            let full = match (ask.counts, set.has_place) {
                (false, _) => None,
                (true, true) => limits(set).find(|(policy, _)| ask.is_stuck && wanted.contains(policy)),
                (true, false) => {
                    let full =
                        limits(set).find(|(policy, limit)| taken.get(policy).is_some_and(|it| it >= limit));
                    if full.is_none_or(|(policy, _)| wanted.insert(policy)) {
                        limits(set).for_each(|(policy, _)| *taken.entry(policy).or_default() += 1);
                    }
                    full
                }
            };
            let wait = full.map(|(policy, _)| Wait::by_policy(Reason::Queued, policy));
            answers.push((name, wait.map_or(Answer::Go, Answer::Wait)));
        }
    }
}
