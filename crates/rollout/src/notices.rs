//! The notifications that follow from a change of status.

use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::author::Edit;
use sluice_api::condition::{Kind, Reason};
use sluice_api::notice::{LIFETIME_SECONDS, Notice, Occasion};
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSetStatus, RolloutPolicy, words};

use crate::{Clock, History, events};

/// The most that a status holds. The oldest give way.
const KEPT: usize = 8;
/// A stall that comes and goes, as with a crashing pod, is told once in this time.
const REPEAT_SECONDS: u32 = 1800;

/// The states that were told lately, each with when.
#[derive(Default)]
pub struct Told(Vec<(State, Timestamp)>);

/// A stall or a gate: its reason, revision, attempt and step. With no revision, its message tells one from another.
#[derive(PartialEq)]
struct State(Reason, Option<Id>, u32, Option<u32>, Option<String>);

impl State {
    fn of(notice: &Notice, status: &ConfigMapSetStatus) -> Self {
        let (attempt, step) =
            (status.rollout.as_ref().map_or(0, |it| it.attempt), status.step.as_ref().map(|it| it.number));
        Self(
            notice.reason,
            notice.revision,
            attempt,
            step,
            notice.revision.is_none().then(|| notice.message.clone()),
        )
    }
}

impl Told {
    /// Takes in a status that was decided at `now`, and has been stored.
    pub fn remember(&mut self, status: &ConfigMapSetStatus, now: Timestamp) {
        for state in status.notices.iter().filter(|it| it.at == now).map(|it| State::of(it, status)) {
            self.0.retain(|(other, _)| *other != state);
            self.0.truncate(KEPT);
            self.0.insert(0, (state, now));
        }
    }
}

pub struct Herald<'a> {
    pub policies: &'a [Arc<RolloutPolicy>],
    pub history: &'a History,
    pub told: &'a Told,
    /// Present if the spec and its sources describe no revision, with the latest edit of them if that is known.
    pub unmade: Option<Option<Edit>>,
    /// Whether this receiver has accepted the notice.
    pub is_delivered: &'a dyn Fn(&Notice, &str) -> bool,
    pub clock: &'a Clock,
}

impl Herald<'_> {
    /// What `after` has to carry: the notices of `before` that are still owed, and the new ones.
    pub fn notices(&self, before: &ConfigMapSetStatus, after: &ConfigMapSetStatus) -> Vec<Notice> {
        let receivers = || {
            self.policies
                .iter()
                .flat_map(|policy| policy.spec.notify.iter().map(move |it| (it.id(policy.name()), it)))
        };
        let mut all = before.notices.clone();
        for notice in &mut all {
            let mut to = std::mem::take(&mut notice.to);
            to.retain(|id| receivers().any(|(known, _)| known == *id) && !(self.is_delivered)(notice, id));
            notice.to = to;
        }
        for notice in self.news(before, after) {
            let to = receivers().filter(|(_, it)| it.wants(notice.event)).map(|(id, _)| id).collect();
            all.push(Notice { to, ..notice });
        }
        all.retain(|it| !it.to.is_empty() && !self.clock.elapsed(it.at, LIFETIME_SECONDS));
        all.split_off(all.len().saturating_sub(KEPT))
    }

    fn news(&self, before: &ConfigMapSetStatus, after: &ConfigMapSetStatus) -> Vec<Notice> {
        let failed = events::new_failures(before, after);
        let failed = failed.map(|(id, it)| self.notice(Occasion::Failed, id, it.reason, &it.message));
        failed.chain(self.of_state(before, after)).collect()
    }

    fn notice(&self, event: Occasion, revision: Option<Id>, reason: Reason, message: &str) -> Notice {
        let edit = match revision {
            Some(id) => self.history.get(id).and_then(|it| it.fate.edit.clone()),
            None => self.unmade.clone().flatten(),
        };
        Notice {
            event,
            at: self.clock.now,
            revision,
            reason,
            message: words::excerpt(message, 1000),
            edit,
            to: Vec::new(),
        }
    }

    fn of_state(&self, before: &ConfigMapSetStatus, after: &ConfigMapSetStatus) -> Option<Notice> {
        let (ready, reason, update) =
            (after.condition(Kind::Ready)?, after.reason(Kind::Ready)?, after.update_revision);
        let line = |id: Option<Id>| id.map(|id| self.history.line(id));
        // A release is current from its start.
        let has_ended = after.current_revision == update
            && (before.current_revision.is_some() && line(before.current_revision) != line(update)
                || (before.reason(Kind::Ready) == Some(Reason::Releasing) && reason == Reason::RolledOut));
        let is_of_a_failure =
            reason == Reason::RotationFailed || after.failure.as_ref().is_some_and(|it| it.reason == reason);
        let event = match reason {
            Reason::ReleaseFailed => Occasion::Failed,
            Reason::AwaitingPromotion => Occasion::AwaitingPromotion,
            _ if after.is(Kind::Stalled) && !is_of_a_failure => Occasion::Stalled,
            Reason::Releasing => return None,
            _ => {
                return has_ended
                    .then(|| self.notice(Occasion::RolledOut, update, Reason::RolledOut, &ready.message));
            }
        };
        let notice = self.notice(event, update.filter(|_| self.unmade.is_none()), reason, &ready.message);
        let state = State::of(&notice, after);
        let is_due = match self.told.0.iter().find(|(other, _)| *other == state) {
            None => events::is_news(before, after),
            // A stall that has come back is told when its time has come, if it still lasts.
            Some((_, at)) => {
                let has_come_back =
                    after.condition(Kind::Stalled).is_some_and(|it| it.last_transition_time.0 > *at);
                event == Occasion::Stalled && has_come_back && self.clock.elapsed(*at, REPEAT_SECONDS)
            }
        };
        is_due.then_some(notice)
    }
}
