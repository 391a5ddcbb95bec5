//! What the leader knows about a set that no object records: what the API server has answered to its requests,
//! and when it first saw something. A new leader starts without, which costs a wait or a repeated request.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::Clock;
use crate::clock::after;
use crate::disruption::{Action, RETRY_SECONDS};
use crate::fleet::Change;
use crate::history::Line;

/// Each map is by a pod's or a workload's UID.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    goal: Option<Goal>,
    in_place: BTreeMap<String, InPlace>,
    /// Why requests about a pod or a template are refused.
    rebuffs: BTreeMap<String, Noted>,
    /// Why a controller could not create a pod, in the words of its Event.
    create_failures: BTreeMap<String, String>,
    /// How often a detached pod's withdrawal has been asked for, granted or not.
    withdrawals: BTreeMap<String, u32>,
    pub(crate) unready: Sightings,
    pub(crate) absent: Sightings,
    pub(crate) lacking: Sightings,
    /// Why a pod status object cannot be created.
    pub report_refusal: Option<String>,
    /// What differs between two lines, the second of which is the update's.
    pub(crate) change: Option<(Line, Line, Arc<Change>)>,
}

/// What the answers were given under. Any edit or command is a reason to ask again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Goal {
    pub generation: Option<i64>,
    pub line: Line,
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq)]
struct Noted {
    rebuff: Rebuff,
    since: Timestamp,
    /// When its message was taken.
    worded: Timestamp,
}

/// Whether a pod's images can be edited.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum InPlace {
    /// A dry run has passed.
    Works,
    /// An edit has been accepted, though something may still put the images back.
    Edited,
    Impossible(String),
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    /// The object had changed or gone.
    Stale,
    /// It will never work.
    Impossible(String),
    Rebuffed(Rebuff),
}

/// A refusal that may pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Rebuff {
    pub by: Rebuffer,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rebuffer {
    DisruptionBudget,
    /// Something that asks to be tried again later, such as a deletion guard.
    Delay,
    Fault,
}

impl Notes {
    /// Takes in the answer to an order. Returns whether the next decision may differ for it.
    pub fn answered(&mut self, uid: &str, action: &Action, answer: Answer, now: Timestamp) -> bool {
        match (action, answer) {
            (Action::Rehearse { .. }, Answer::Done) => {
                self.rebuffs.remove(uid);
                self.in_place.insert(uid.into(), InPlace::Works) != Some(InPlace::Works)
            }
            (Action::Restart { .. }, Answer::Done) => {
                let is_news = self.in_place.insert(uid.into(), InPlace::Edited) != Some(InPlace::Edited);
                self.note(uid, Answer::Done, now) || is_news
            }
            (Action::Rehearse { .. } | Action::Restart { .. }, Answer::Impossible(why)) => {
                self.rebuffs.remove(uid);
                self.rule_out_in_place(uid, why)
            }
            (Action::Withdraw, Answer::Done | Answer::Rebuffed(_) | Answer::Impossible(_)) => {
                *self.withdrawals.entry(uid.into()).or_default() += 1;
                true
            }
            // It has changed nothing about the budget that refuses the eviction.
            (
                Action::Delete { .. },
                Answer::Rebuffed(Rebuff { message, .. }) | Answer::Impossible(message),
            ) => self.note(uid, Answer::Rebuffed(Rebuff { by: Rebuffer::DisruptionBudget, message }), now),
            (_, answer) => self.note(uid, answer, now),
        }
    }

    /// The same, for any other request about a pod or a workload.
    pub fn note(&mut self, uid: &str, answer: Answer, now: Timestamp) -> bool {
        let rebuff = match answer {
            Answer::Stale => return false,
            Answer::Done => return self.rebuffs.remove(uid).is_some(),
            Answer::Impossible(message) => Rebuff { by: Rebuffer::Fault, message },
            Answer::Rebuffed(rebuff) => rebuff,
        };
        let Some(noted) = self.rebuffs.get_mut(uid).filter(|noted| noted.rebuff.by == rebuff.by) else {
            self.rebuffs.insert(uid.into(), Noted { rebuff, since: now, worded: now });
            return true;
        };
        // The wording may differ each time. Status quotes it, and each write of status brings another request.
        if now >= after(noted.worded, RETRY_SECONDS) {
            (noted.rebuff, noted.worded) = (rebuff, now);
        }
        false
    }

    /// Takes in why a controller could not create a pod. Returns whether that is the first word of it, or the last.
    pub fn create_failed(&mut self, owner: &str, message: Option<String>) -> bool {
        match message {
            Some(message) => self.create_failures.insert(owner.into(), message).is_none(),
            None => self.create_failures.remove(owner).is_some(),
        }
    }

    pub(crate) fn rule_out_in_place(&mut self, uid: &str, why: String) -> bool {
        let before = self.in_place.insert(uid.into(), InPlace::Impossible(why));
        !matches!(before, Some(InPlace::Impossible(_)))
    }

    pub(crate) fn in_place(&self, uid: &str) -> Option<&InPlace> {
        self.in_place.get(uid)
    }

    pub(crate) fn rebuff(&self, uid: &str) -> Option<&Rebuff> {
        self.rebuffs.get(uid).map(|noted| &noted.rebuff)
    }

    /// The rebuff, if it is more than a passing fault of the API server or of a webhook.
    pub(crate) fn lasting_rebuff(&self, uid: &str, clock: &Clock) -> Option<&Rebuff> {
        const SECONDS: u32 = 10;
        self.rebuffs.get(uid).filter(|noted| clock.elapsed(noted.since, SECONDS)).map(|noted| &noted.rebuff)
    }

    pub(crate) fn withdrawals(&self, uid: &str) -> u32 {
        self.withdrawals.get(uid).copied().unwrap_or(0)
    }

    /// Forgets the withdrawals of pods that have gone, or have been given back.
    pub(crate) fn keep_withdrawals(&mut self, is_detached: impl Fn(&str) -> bool) {
        self.withdrawals.retain(|uid, _| is_detached(uid));
    }

    pub(crate) fn create_failure(&self, owner: &str) -> Option<&str> {
        self.create_failures.get(owner).map(String::as_str)
    }

    /// Forgets answers that were given under another goal, or about pods that are gone.
    pub(crate) fn begin<'a>(&mut self, goal: Goal, pods: impl Iterator<Item = &'a str>) {
        if self.goal.replace(goal) != Some(goal) {
            self.in_place.clear();
        }
        if !self.in_place.is_empty() {
            let pods: HashSet<_> = pods.collect();
            self.in_place.retain(|uid, _| pods.contains(uid.as_str()));
        }
    }

    /// Forgets answers to requests that are no longer made.
    pub(crate) fn end(&mut self, is_asked: impl Fn(&str) -> bool, is_awaited: impl Fn(&str) -> bool) {
        self.rebuffs.retain(|uid, _| is_asked(uid));
        self.create_failures.retain(|owner, _| is_awaited(owner));
    }
}

/// Since when each of some objects has been seen in one state.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sightings(HashMap<String, Timestamp>);

impl Sightings {
    /// Keeps exactly these, with `now` for the new ones.
    pub fn update<'a>(&mut self, uids: impl Iterator<Item = &'a str>, now: Timestamp) {
        self.0 = uids.map(|uid| (uid.to_owned(), self.since(uid).unwrap_or(now))).collect();
    }

    pub fn since(&self, uid: &str) -> Option<Timestamp> {
        self.0.get(uid).copied()
    }
}
