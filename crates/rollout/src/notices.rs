//! The notifications that follow from a change of status.

use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::condition::{Kind, Reason};
use sluice_api::notice::{LIFETIME_SECONDS, Notice, Occasion};
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSetStatus, RolloutPolicy, words};

use crate::clock::after;
use crate::{Clock, History, events};

/// The most that a status holds. The oldest give way.
const KEPT: usize = 8;
/// A stall that comes and goes, as with a crashing pod, is told once in this time.
const REPEAT_SECONDS: u32 = 1800;

/// The stalls that were told lately.
#[derive(Default)]
pub struct Told(Vec<(Reason, Option<Id>, Timestamp)>);

impl Told {
    /// Takes in the notices of a status that has been stored.
    pub fn remember(&mut self, notices: &[Notice], now: Timestamp) {
        self.0.retain(|(.., at)| after(*at, REPEAT_SECONDS) > now);
        for stall in notices.iter().filter(|it| it.event == Occasion::Stalled) {
            if !self.0.contains(&(stall.reason, stall.revision, stall.at)) {
                self.0.push((stall.reason, stall.revision, stall.at));
            }
        }
    }

    fn has(&self, notice: &Notice) -> bool {
        let is_same = |(reason, revision, at): &(Reason, Option<Id>, Timestamp)| {
            (*reason, *revision) == (notice.reason, notice.revision) && after(*at, REPEAT_SECONDS) > notice.at
        };
        notice.event == Occasion::Stalled && self.0.iter().any(is_same)
    }
}

pub struct Herald<'a> {
    pub policies: &'a [Arc<RolloutPolicy>],
    pub history: &'a History,
    pub told: &'a Told,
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
        for notice in self.news(before, after).filter(|it| !self.told.has(it)) {
            let to = receivers().filter(|(_, it)| it.wants(notice.event)).map(|(id, _)| id).collect();
            all.push(Notice { to, ..notice });
        }
        all.retain(|it| !it.to.is_empty() && !self.clock.elapsed(it.at, LIFETIME_SECONDS));
        all.split_off(all.len().saturating_sub(KEPT))
    }

    fn news(&self, before: &ConfigMapSetStatus, after: &ConfigMapSetStatus) -> impl Iterator<Item = Notice> {
        let notice = |event, revision: Option<Id>, reason, message: &str| Notice {
            event,
            at: self.clock.now,
            revision,
            reason,
            message: words::excerpt(message, 1000),
            edit: revision.and_then(|id| self.history.get(id)?.fate.edit.clone()),
            to: Vec::new(),
        };
        let failed = events::new_failures(before, after);
        let mut news: Vec<_> =
            failed.map(|(id, it)| notice(Occasion::Failed, id, it.reason, &it.message)).collect();
        let (update, reason) = (after.update_revision, after.reason(Kind::Ready));
        let message = after.condition(Kind::Ready).map_or("", |it| &it.message);
        let is_of_a_failure =
            reason == Some(Reason::RotationFailed) || reason == after.failure.as_ref().map(|it| it.reason);
        let occasion = match reason.filter(|_| events::is_news(before, after)) {
            Some(Reason::ReleaseFailed) => Some(Occasion::Failed),
            Some(Reason::AwaitingPromotion) => Some(Occasion::AwaitingPromotion),
            Some(_) if after.is(Kind::Stalled) && !is_of_a_failure => Some(Occasion::Stalled),
            _ => None,
        };
        // A spec that describes no revision is not the fault of the last one's author.
        let is_unmade = after.rollout.as_ref().map(|it| it.line) == before.rollout.as_ref().map(|it| it.line)
            && after.current_revision == update
            && occasion == Some(Occasion::Stalled);
        news.extend(
            occasion
                .zip(reason)
                .map(|(it, reason)| notice(it, update.filter(|_| !is_unmade), reason, message)),
        );
        let was = before.current_revision.map(|id| self.history.line(id));
        if after.current_revision == update && was.is_some() && was != update.map(|id| self.history.line(id))
        {
            news.push(notice(Occasion::RolledOut, update, Reason::RolledOut, message));
        }
        news.into_iter()
    }
}
