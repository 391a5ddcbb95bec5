//! A set's stored revisions.
//!
//! Revisions that differ only in Secrets tracked `Latest` form a line, whose head has the values in force.
//! Rollouts, failures and commands are about lines; but for a canary or a control, pods are sent to a head.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use sluice_api::command::Commands;
use sluice_api::pod::Assignment;
use sluice_api::pod_status::PodReport;
use sluice_api::revision::{Fate, Id, Stored};
use sluice_api::spec::Delivery;
use sluice_api::status::Promotion;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, names};

use crate::pod::{Life, Pod};

/// Revisions that differ only in Secrets tracked `Latest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line(pub Id);

impl From<&Stored> for Line {
    fn from(stored: &Stored) -> Self {
        Self(stored.manifest.line)
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    revisions: BTreeMap<Id, Arc<Stored>>,
    heads: BTreeMap<Line, Arc<Stored>>,
}

impl FromIterator<Arc<Stored>> for History {
    fn from_iter<T: IntoIterator<Item = Arc<Stored>>>(revisions: T) -> Self {
        let revisions: BTreeMap<_, _> = revisions.into_iter().map(|stored| (stored.id, stored)).collect();
        let mut by_age: Vec<_> = revisions.values().cloned().collect();
        by_age.sort_by_key(|stored| (!stored.fate.untried, stored.fate.targeted_at));
        Self { heads: by_age.into_iter().map(|stored| (Line::from(&*stored), stored)).collect(), revisions }
    }
}

impl History {
    pub fn iter(&self) -> impl Iterator<Item = &Stored> {
        self.revisions.values().map(Arc::as_ref)
    }

    pub fn heads(&self) -> impl Iterator<Item = &Stored> {
        self.heads.values().map(Arc::as_ref)
    }

    pub fn get(&self, id: Id) -> Option<&Stored> {
        self.revisions.get(&id).map(Arc::as_ref)
    }

    /// The line of a revision. A line's own id, and that of a lost revision, stand for themselves.
    pub fn line(&self, id: Id) -> Line {
        self.get(id).map_or(Line(id), Line::from)
    }

    /// The head of the line of a revision, or of a line.
    pub fn head(&self, id: Id) -> Option<&Stored> {
        self.heads.get(&self.line(id)).map(Arc::as_ref)
    }

    /// The revision that is current, by the status or, where that was lost, by the revisions' own
    /// record. In a restore the set may be applied before its revisions and promote its first one
    /// anew, so of two equal counts the earlier wins.
    pub fn current(&self, status: &ConfigMapSetStatus) -> Option<(Id, Promotion)> {
        let recorded = self.iter().filter_map(|stored| Some((stored.id, stored.fate.promotion?)));
        let all = recorded.chain(status.current_revision.zip(status.promotion));
        all.max_by_key(|(_, promotion)| (promotion.count, Reverse(promotion.at)))
    }

    /// The stored revision that was most recently current, and has not failed since.
    pub fn last_promoted(&self) -> Option<&Stored> {
        let proven = self.heads().filter(|head| head.fate.promotion.is_some() && head.fate.failure.is_none());
        proven.max_by_key(|head| head.fate.promotion.map(|promotion| promotion.count))
    }

    pub fn without(&self, id: Id) -> Self {
        self.revisions.values().filter(|stored| stored.id != id).cloned().collect()
    }

    /// The fate to store with revision `id` of `line` so that it is the line's head. With `anew`, a
    /// rollout to it is starting, and the line's earlier failure lapses.
    pub fn fate_as_head(&self, id: Id, line: Line, anew: bool, now: Timestamp) -> Fate {
        let head = self.heads.get(&line);
        if let Some(head) = head.filter(|head| head.id == id && !anew) {
            return Fate { untried: false, ..head.fate.clone() };
        }
        let newest = self.iter().map(|stored| stored.fate.targeted_at).max();
        let later = newest.and_then(|newest| newest.checked_add(SignedDuration::from_millis(1)).ok());
        let mut earlier =
            [self.get(id), head.map(Arc::as_ref)].into_iter().flatten().filter(|it| !it.fate.untried);
        Fate {
            targeted_at: later.map_or(now, |later| later.max(now)),
            promotion: head.and_then(|head| head.fate.promotion),
            failure: if anew { None } else { earlier.find_map(|stored| stored.fate.failure.clone()) },
            untried: false,
            edit: [self.get(id), head.map(Arc::as_ref)]
                .into_iter()
                .flatten()
                .find_map(|it| it.fate.edit.clone()),
        }
    }

    /// The fate to store with a rotation's candidate.
    pub fn fate_as_candidate(&self, id: Id, now: Timestamp) -> Fate {
        let new = Fate { targeted_at: now, promotion: None, failure: None, untried: true, edit: None };
        self.get(id).filter(|it| it.fate.untried).map_or(new, |it| it.fate.clone())
    }

    /// The revision that a pod pinned to `version` starts on.
    pub fn start_for(&self, status: &ConfigMapSetStatus, version: &str) -> Option<Id> {
        let usable = |stored: &&Stored| {
            stored.manifest.custom_version == version
                && stored.fate.failure.is_none()
                && status.failed_revision != Some(stored.id)
        };
        let preferred = [status.start_revision, status.current_revision];
        let preferred = preferred.into_iter().flatten().filter_map(|id| self.get(id)).find(usable);
        let proven_first =
            |stored: &&Stored| (stored.fate.promotion.map(|p| p.count), stored.fate.targeted_at);
        preferred.or_else(|| self.heads().filter(usable).max_by_key(proven_first)).map(|stored| stored.id)
    }

    /// What a pod may run without having reported it. Its label shows only its latest assignment, so if earlier
    /// ones went unanswered, it may have any revision that was there to be given.
    pub fn perhaps_run_by(&self, pod: &Pod, set: &str, report: Option<&PodReport>) -> Vec<Id> {
        let by_agent = pod.membership(set).filter(|it| it.delivery() == Delivery::Agent);
        let Some(Assignment { number, at, .. }) = by_agent.map(|it| &it.assignment) else {
            return Vec::new();
        };
        let answered = report.map_or(0, |report| report.assignment.max(report.lost_assignment.unwrap_or(0)));
        if pod.life == Life::Finished || number.saturating_sub(answered) <= 1 {
            return Vec::new();
        }
        self.iter().filter(|stored| stored.created <= *at).map(|stored| stored.id).collect()
    }

    /// What may be removed, oldest first, when `limit` revisions are kept beside those `in_use`. A
    /// revision that a rotation has superseded is of no use as history.
    pub fn surplus(&self, in_use: &BTreeSet<Id>, limit: u32) -> Vec<Id> {
        let heads_in_use: BTreeSet<_> = in_use.iter().filter_map(|id| Some(self.head(*id)?.id)).collect();
        let mut idle: Vec<_> = self
            .iter()
            .filter(|stored| !in_use.contains(&stored.id) && !heads_in_use.contains(&stored.id))
            .collect();
        idle.sort_by_key(|stored| stored.fate.targeted_at);
        let is_head = |id| self.head(id).is_some_and(|head| head.id == id);
        let ids = idle.iter().map(|stored| stored.id);
        let kept: BTreeSet<_> = ids.clone().rev().filter(|id| is_head(*id)).take(limit as usize).collect();
        ids.filter(|id| !kept.contains(id)).collect()
    }
}

/// Whether a rollout to `line` is starting: the status does not know of it, or it has failed and is being retried.
pub fn is_anew(set: &ConfigMapSet, history: &History, line: Line) -> bool {
    let Some((status, rollout)) = set.status.as_ref().and_then(|it| Some((it, it.rollout.as_ref()?))) else {
        return false;
    };
    if Line(rollout.line) != line {
        return status.queued_revision.is_none_or(|id| history.line(id) != line);
    }
    let commands =
        set.metadata.annotations.as_ref().map(|all| Commands::read(all, |id| history.line(id) == line));
    status.failure.is_some() && commands.is_some_and(|it| it.attempt > rollout.attempt)
}

/// The revisions that a status refers to.
pub fn named_in(status: &ConfigMapSetStatus) -> impl Iterator<Item = Id> {
    let targets = [
        status.current_revision,
        status.update_revision,
        status.start_revision,
        status.last_good_revision,
        status.queued_revision,
    ];
    (targets.into_iter().flatten())
        .chain(status.rotation.iter().flat_map(|it| [it.revision, it.previous]))
        .chain(status.rotation.iter().filter_map(|it| Some(it.earlier?.previous)))
        .chain(status.comparison.iter().map(|it| it.revision))
        .chain(status.demotion.iter().map(|it| it.revision))
        .chain(status.reservations.iter().map(|reservation| reservation.revision))
        .chain(status.replacements.iter().map(|replacement| replacement.revision))
        .chain(status.templates.iter().flat_map(|seen| seen.revisions()))
}

/// The revisions of `set` that a pod is assigned, holds, or has the kubelet mount.
pub fn used_by(pod: &Pod, set: &str, report: Option<&PodReport>) -> impl Iterator<Item = Id> + use<> {
    let known =
        pod.membership(set).map(|it| [Some(it.revision), Some(it.injected.start), it.assignment.keeps]);
    let unknown = || {
        let start = pod.unknown_sets.iter().find(|it| it.name == set)?.start;
        Some([pod.labels.get(&names::revision(set)).and_then(|id| id.parse().ok()), Some(start), None])
    };
    let recorded = if pod.life == Life::Finished { None } else { known.or_else(unknown) };
    let reported = report.map(|it| [it.assigned_revision, it.delivered_revision, it.accepted_revision]);
    let used = recorded.map(|recorded| recorded.into_iter().chain(reported.unwrap_or_default()));
    used.into_iter().flatten().flatten()
}
