//! Everything that takes a pod's containers down: the edit of its images, its eviction and its deletion, and the
//! detachment that begins a [surge](crate::surge). They are decided here, and the leader carries them out once the status is written.

use std::collections::{BTreeMap, HashMap};

use sluice_api::pod::{Assignment, Detachment, Outage};
use sluice_api::revision::Id;
use sluice_api::spec::{Activation, RestartMethod};
use sluice_api::status::{Departure, Replacement};

use crate::budget::{self, Group};
use crate::history::Line;
use crate::member::Member;
use crate::notes::{InPlace, Notes, Rebuffer};
use crate::release::Tie;
use crate::replacement::{self, State, Vacancy};
use crate::stage::{Restart, Stage};
use crate::way::{Room, Way};
use crate::workload::Owners;
use crate::{Clock, Input, count, image, restart};

/// How soon an order is given again if nothing has come of it.
pub(crate) const RETRY_SECONDS: u32 = 5;
/// How long a record of a replacement is given to reach every hub and webhook before its pod is evicted.
const SPREAD_SECONDS: u32 = 1;
/// The most canaries that have a record in case somebody deletes them. Any other comes back on the current revision.
const MAX_CANARY_RECORDS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    /// The pod's UID.
    pub uid: String,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Try the edit of these containers' images as a dry run.
    Rehearse {
        containers: Vec<String>,
    },
    /// Edit their images, in answer to the agent's request.
    Restart {
        containers: Vec<String>,
        request: String,
        may_restart_again: bool,
    },
    /// Put the original images back, as the edited ones cannot be pulled.
    Restore {
        error: String,
    },
    Evict {
        why: String,
    },
    /// Delete an unready pod whose eviction a PodDisruptionBudget refuses, though it gains nothing by that.
    Delete {
        why: String,
    },
    /// Write this assignment, which ends the pod's drain.
    Suspend(Assignment),
    /// Take the pod from its controller, with this record.
    Detach(Detachment),
    /// Give a detached pod back, with the revision that it runs. Its controller is to drop the pod that came for it.
    Reattach {
        revision: Id,
        assignment: Assignment,
    },
    /// Mark a detached pod that is no longer needed as unready, which takes it out of its Services.
    Withdraw,
    /// Delete a detached pod that is no longer needed.
    Retire,
}

/// How a pod can be restarted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method<'a> {
    InPlace,
    /// It has no owner, so it is not drained before a dry run has shown that it can be restarted in place.
    Untried,
    /// With why it cannot be restarted in place.
    Evict(&'a str),
    None(&'a str),
}

pub(crate) fn method<'a>(member: &Member, input: &Input, notes: &'a Notes) -> Method<'a> {
    let settings = input.set.spec.effect_policy.restart.as_ref();
    let known = notes.in_place(member.uid());
    let impossible = match (settings.map(|settings| settings.method), known) {
        (Some(RestartMethod::Evict), _) => Some("restart.method is Evict"),
        (_, Some(InPlace::Impossible(why))) => Some(why.as_str()),
        (Some(RestartMethod::InPlace) | None, Some(InPlace::Works | InPlace::Edited) | None) => None,
    };
    match (impossible, &member.seen.pod.owner) {
        (Some(why), Some(_)) => Method::Evict(why),
        (Some(why), None) => Method::None(why),
        (None, None) if known.is_none() => Method::Untried,
        (None, _) => Method::InPlace,
    }
}

/// Notes since when pods are unready, and which cannot be restarted in place.
pub(crate) fn observe(members: &[Member], notes: &mut Notes, clock: &Clock) {
    let restarting = || members.iter().filter(|member| member.activation() == Activation::Restart);
    notes.unready.update(restarting().filter(|it| !it.seen.pod.ready).map(Member::uid), clock.now);
    for member in restarting() {
        let why = match member.stage.restart() {
            // An edit that was made under another goal is tried once more.
            Some(Restart::Undone) if notes.in_place(member.uid()) == Some(&InPlace::Edited) => {
                Some(image::UNDONE.into())
            }
            // A pod with an owner is worth waiting for, as the alternative is to evict it.
            Some(Restart::Requested | Restart::Undone) if member.seen.pod.owner.is_none() => {
                notes.lasting_rebuff(member.uid(), clock).map(|rebuff| image::refused(&rebuff.message))
            }
            _ => None,
        };
        if let Some(why) = why {
            notes.rule_out_in_place(member.uid(), why);
        }
    }
}

pub(crate) struct Disruptor<'a> {
    pub input: &'a Input<'a>,
    pub notes: &'a Notes,
    pub owners: &'a Owners<'a>,
    /// The update's line, while a new pod would not start on it by itself.
    pub canary: Option<Line>,
    /// The same holds for the revisions of a rotation's canary and a probation's control.
    pub errands: Vec<Id>,
    /// The status's records, by their pods' UIDs.
    pub before: HashMap<&'a str, &'a Replacement>,
    pub vacancies: &'a [Vacancy<'a>],
    /// Pods that a workload cannot replace by itself, and the revision that they are due.
    pub stranded: &'a BTreeMap<&'a str, Id>,
    /// A pod that was evicted has not come back, so no other is evicted.
    pub halted: bool,
    pub clock: &'a Clock,
}

#[derive(Default)]
pub(crate) struct Disruptions {
    pub orders: Vec<Order>,
    /// The records of serving pods that this set or another is about to take out, and of canaries.
    pub records: Vec<Replacement>,
}

impl<'a> Disruptor<'a> {
    /// A pod that `is_reassigned` is left alone, as it would restart on files that are no longer wanted.
    pub fn decide(&self, groups: &[Group], is_reassigned: impl Fn(&str) -> bool) -> Disruptions {
        let strategy = &self.input.set.spec.update_strategy;
        let (mut all, mut room) = (Disruptions::default(), Room::as_seen(self.input));
        for group in groups {
            // Pods that are down move outside the budget, but may not all be lost at once.
            let evicted = count(group.vacancies.iter().filter(|vacancy| vacancy.state != State::Queued));
            let mut evictions = group.share(&strategy.max_unavailable).saturating_sub(evicted);
            // A move that was let through as a surge may have become an eviction since.
            let down = count(
                group.members.iter().filter(|it| !it.seen.pod.ready && it.outage() == Some(Outage::Move)),
            );
            let mut members = group.members.clone();
            members.sort_by_cached_key(|member| (self.decided(member).is_none(), member.seen.pod.ordinal()));
            for member in members {
                let wanted = match member.stage {
                    _ if is_reassigned(member.uid()) => None,
                    Stage::Replacing => self.replace(member, &mut room, evictions > down),
                    _ => self.action(member),
                };
                let (action, record) = match wanted {
                    Some(Action::Evict { why }) if evictions > 0 => {
                        evictions -= 1;
                        self.eviction(member, why)
                    }
                    Some(Action::Evict { .. }) => (None, self.record_for_others(member, &all)),
                    Some(action @ Action::Detach(_)) => {
                        self.once_recorded(member, Some(Departure::Surge), action)
                    }
                    action => (action, self.record_for_others(member, &all)),
                };
                all.orders.extend(action.map(|action| Order { uid: member.uid().into(), action }));
                all.records.extend(record);
            }
        }
        all
    }

    /// How a pod that has to be replaced leaves, if it may now.
    fn replace(&self, member: &Member, room: &mut Room<'a>, may_take_a_ready_pod: bool) -> Option<Action> {
        match Way::of(member, self.owners) {
            _ if !self.would_return(member) => None,
            Way::Surge(workload) if room.may_surge(workload, self.owners) => {
                room.surge(workload);
                Some(Action::Detach(Detachment {
                    set: self.input.set.metadata.name.clone()?,
                    owner: member.owner()?.into(),
                    workload: workload.uid.clone(),
                    at: self.decided(member).unwrap_or(self.clock.now),
                }))
            }
            Way::Evict | Way::Recreate if may_take_a_ready_pod || !member.seen.pod.ready => {
                Some(Action::Evict { why: format!("only a new pod can have revision {}", member.revision) })
            }
            Way::Surge(_) | Way::Evict | Way::Recreate | Way::Manual(_) => None,
        }
    }

    fn action(&self, member: &Member) -> Option<Action> {
        if self.stranded.contains_key(member.uid()) {
            let why = "it is broken, and its StatefulSet would wait for it for ever".into();
            return self.would_return(member).then_some(Action::Evict { why });
        }
        let restore = || Some(Action::Restore { error: member.seen.pull_failure()?.into() });
        match member.stage.restart()? {
            Restart::Requested | Restart::Undone if member.seen.connected && self.is_drained(member) => {
                self.answer(member)
            }
            Restart::Requested | Restart::Undone | Restart::Queued | Restart::PullFailed => restore(),
            Restart::Edited | Restart::Restored => None,
        }
    }

    /// The answer to an agent's request for a restart.
    fn answer(&self, member: &Member) -> Option<Action> {
        let (pod, assignment) = (member.seen.pod, &member.seen.membership.assignment);
        match method(member, self.input, self.notes) {
            _ if assignment.suspended && !member.stage.is_refused() => None,
            Method::InPlace | Method::Untried => Some(Action::Restart {
                containers: restart::containers(&member.seen).cloned().collect(),
                request: member.seen.answer()?.restart_request.clone(),
                may_restart_again: restart::may_restart_again(pod, self.clock),
            }),
            Method::Evict(why) if self.would_return(member) && !self.is_needed(member) => {
                Some(Action::Evict { why: why.into() })
            }
            // A pod that could not serve anyway keeps its new files, for the kubelet's next try.
            Method::Evict(_) | Method::None(_) => {
                let could_serve = !member.stage.is_refused() && pod.containers.iter().all(|it| it.ready);
                could_serve.then(|| Action::Suspend(Assignment { suspended: true, ..assignment.clone() }))
            }
        }
    }

    /// P12: as far as can be known, the pod would be given back.
    fn would_return(&self, member: &Member) -> bool {
        !self.halted && !replacement::would_be_queued(self.input, member.seen.pod)
    }

    /// Whether a PodDisruptionBudget has run out since the pod was drained, so that it is better off serving.
    fn is_needed(&self, member: &Member) -> bool {
        let rebuff = self.notes.lasting_rebuff(member.uid(), self.clock);
        rebuff.is_some_and(|it| it.by == Rebuffer::DisruptionBudget)
            && !self.is_dispensable(member)
            && member.seen.pod.containers.iter().all(|container| container.ready)
    }

    /// Whether the pod is down for another reason than its drain, or its PodDisruptionBudget needs no pod at all.
    fn is_dispensable(&self, member: &Member) -> bool {
        let mut budgets = self.input.disruption_budgets.iter().filter(|it| it.covers(member)).peekable();
        member.broken
            || member.seen.membership.assignment.unavailable.is_some()
            || (budgets.peek().is_some() && budgets.all(|budget| budget.needs_none))
    }

    fn is_drained(&self, member: &Member) -> bool {
        let seconds = self.input.set.spec.effect_policy.restart.clone().unwrap_or_default().drain_seconds;
        restart::is_drained(&member.seen, seconds, self.notes.unready.since(member.uid()), self.clock)
    }

    fn eviction(&self, member: &Member, why: String) -> (Option<Action>, Option<Replacement>) {
        let is_protected =
            self.notes.rebuff(member.uid()).is_some_and(|it| it.by == Rebuffer::DisruptionBudget);
        let action = if is_protected && self.is_dispensable(member) && !member.seen.pod.ready {
            Action::Delete { why }
        } else {
            Action::Evict { why }
        };
        let stops_first = member.stage == Stage::Replacing && Way::of(member, self.owners) == Way::Recreate;
        self.once_recorded(member, stops_first.then_some(Departure::Recreate), action)
    }

    /// The pod goes only once every one of its sets has recorded what its replacement is due.
    fn once_recorded(
        &self,
        member: &Member,
        departure: Option<Departure>,
        action: Action,
    ) -> (Option<Action>, Option<Replacement>) {
        let revision = self.stranded.get(member.uid()).copied().unwrap_or(member.revision);
        let record = self.record(member, revision, departure, None);
        // For `Replace` a hub reads the set from the API server.
        let is_read_afresh = member.seen.pod.sets.len() == 1
            && self.input.set.spec.effect_policy.kind.activation() == Activation::Replacement;
        let seconds = if is_read_afresh { 0 } else { SPREAD_SECONDS };
        let is_ready = self.clock.elapsed(record.decided_at.unwrap_or(self.clock.now), seconds)
            && !member.siblings.unprepared;
        (is_ready.then_some(action), Some(record))
    }

    /// The record that a pod needs although this set is not taking it out now.
    fn record_for_others(&self, member: &Member, so_far: &Disruptions) -> Option<Replacement> {
        let membership = member.seen.membership;
        // A reservation has not reached the pod, and will be made again for its replacement.
        if let Some(set) = &member.siblings.evicting {
            return Some(self.record(member, membership.revision, None, Some(set)));
        }
        // A pod that still seems to be serving may have been evicted, and its place claimed, a moment ago.
        if let Some(claimed) =
            self.earlier(member).filter(|record| replacement::is_claimed(record, self.clock))
        {
            return Some(claimed.clone());
        }
        // Moving such a pod again would cost another replacement.
        let is_canary = membership.may_need_replacing()
            && member.stage != Stage::Reserved
            // Its trial keeps its place.
            && member.tie != Tie::Exhibit
            && (self.canary == Some(self.input.history.line(member.revision))
                || self.errands.contains(&member.revision))
            && (member.stage == Stage::Replacing || so_far.records.len() < MAX_CANARY_RECORDS);
        is_canary.then(|| self.record(member, member.revision, Some(Departure::ByOthers), None))
    }

    fn record(
        &self,
        member: &Member,
        revision: Id,
        departure: Option<Departure>,
        evicted_by: Option<&String>,
    ) -> Replacement {
        let (pod, membership) = (member.seen.pod, member.seen.membership);
        let (strategy, earlier) = (&self.input.set.spec.update_strategy, self.earlier(member));
        let (assignment, owner) = (&membership.assignment, member.owner().unwrap_or_default());
        let owner_pods = || {
            let records = self.vacancies.iter().map(|it| &it.record).chain(earlier);
            let own = records.filter(|it| it.owner == owner && it.departure != Some(Departure::ByOthers));
            own.filter_map(|it| it.owner_pods).fold(self.input.census.pods_of(owner), u32::max)
        };
        let is_counted = pod.owner.as_ref().is_some_and(|it| it.kind.is_none() && it.ordinal.is_none());
        let may_stay_down = pod.sets.len() > 1 || membership.may_need_replacing();
        let decided_at = self.decided(member).unwrap_or(self.clock.now);
        Replacement {
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            owner: owner.into(),
            owner_kind: pod.owner.as_ref().and_then(|owner| owner.kind),
            owner_pods: is_counted.then(owner_pods),
            group: budget::group_key(strategy, &pod.labels).into_iter().map(Into::into).collect(),
            revision,
            evicted_by: evicted_by.cloned(),
            departure,
            was_down: assignment.number > 0 && !assignment.healthy && may_stay_down,
            decided_at: (departure != Some(Departure::ByOthers)).then_some(decided_at),
            claimed: earlier.is_some_and(|it| it.claimed),
            claimed_at: earlier.and_then(|it| it.claimed_at),
            expires_at: None,
        }
    }

    /// When a set decided to take the pod out.
    fn decided(&self, member: &Member) -> Option<jiff::Timestamp> {
        self.earlier(member)?.decided_at
    }

    fn earlier(&self, member: &Member) -> Option<&Replacement> {
        self.before.get(member.uid()).copied()
    }
}
