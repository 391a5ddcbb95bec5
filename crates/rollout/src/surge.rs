//! Replacing a pod with the new one first.
//!
//! The old pod is detached from its controller, which then makes another. It goes on serving as a *stand-in*, and
//! is no member of the set meanwhile. It is retired once the new pod has proved itself, or given back if the new
//! pod has to go. Its own annotation is all the state there is, so any leader finds it, with or without the set.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use sluice_api::pod::{Assignment, Detachment};
use sluice_api::revision::Id;
use sluice_api::status::Replacement;

use crate::disruption::{Action, Order};
use crate::history::Line;
use crate::member::Member;
use crate::mounts::Comparer;
use crate::notes::Notes;
use crate::pod::{Claims, Life, Pod};
use crate::replacement::{self, PATIENCE_SECONDS, State, Vacancy};
use crate::stage::Observed;
use crate::workload::{Owners, Strategy, Workload};
use crate::{Clock, Input, count};

/// How long a workload's only pod stays Ready beside the new one, so that every node's proxy hears of that.
const OVERLAP_SECONDS: u32 = 2;
/// How long it then stays unready. A condition's time has whole seconds, which can cost one of these, and kube-proxy
/// may wait for another before it starts to change its rules.
const WITHDRAWN_SECONDS: u32 = 3;
/// The kubelet undoes a withdrawal at its next check, every 10 s, so the second one lasts.
const WITHDRAWALS: u32 = 2;

pub(crate) struct StandIn<'a> {
    pub seen: Observed<'a>,
    record: &'a Detachment,
    /// The pod that has come in its place or, if none says so, the likeliest.
    pub successor: Option<&'a Member<'a>>,
    /// Its revision is sound, and its controller would keep it.
    is_wanted: bool,
    /// It is Ready too.
    can_return: bool,
}

impl<'a> StandIn<'a> {
    /// The pods that this set has detached. `failed` is the update's line, if that has failed.
    pub fn all(
        input: &Input<'a>,
        members: &'a [Member<'a>],
        owners: &Owners,
        failed: Option<Line>,
    ) -> Vec<Self> {
        let set = input.set.metadata.name.as_deref().unwrap_or_default();
        let stand_in = |seen: &Observed<'a>| {
            let (record, held) = (detached_by(seen.pod, set)?, seen.membership.held());
            let is_sound = input.history.head(held).is_some_and(|head| head.fate.failure.is_none())
                && input.history.get(held).is_none_or(|it| !it.fate.untried)
                && failed != Some(input.history.line(held));
            let is_wanted = is_sound
                && !seen.pod.disrupted
                && owners.get(&record.owner).is_some_and(|owner| owner.wanted > 0);
            let claimed =
                |it: &&Member| it.seen.membership.assignment.replaces.as_ref() == Some(&seen.pod.uid);
            let can_return = is_wanted && seen.pod.ready;
            Some(Self { seen: *seen, record, successor: members.iter().find(claimed), is_wanted, can_return })
        };
        let mut all: Vec<_> = input.pods.iter().filter_map(|(seen, _)| stand_in(seen)).collect();
        // Somebody may have deleted the first new pod, and the next one does not say whose place it has.
        let mut paired: HashSet<_> = all.iter().filter_map(|it| Some(it.successor?.uid())).collect();
        for stand_in in all.iter_mut().filter(|it| it.successor.is_none()) {
            let candidates = members.iter().filter(|it| {
                it.owner() == Some(&stand_in.record.owner)
                    && stand_in.is_newer(it)
                    && !paired.contains(it.uid())
            });
            stand_in.successor = candidates.max_by_key(|it| (!it.seen.pod.ready, it.seen.pod.created));
            paired.extend(stand_in.successor.map(Member::uid));
        }
        all
    }

    /// Whether `member` could be dropped for this pod.
    pub fn can_return_for(&self, member: &Member) -> bool {
        self.can_return && self.successor.is_some_and(|it| it.uid() == member.uid())
    }

    /// The pod that was admitted in its place. Any other may have come for an earlier stand-in.
    fn claimant(&self) -> Option<&'a Member<'a>> {
        self.successor
            .filter(|it| it.seen.membership.assignment.replaces.as_ref() == Some(&self.seen.pod.uid))
    }

    /// Whether `member` was created for the same place after this pod had left it. That time has whole seconds only.
    fn is_newer(&self, member: &Member) -> bool {
        let pod = member.seen.pod;
        pod.node == self.seen.pod.node && pod.created.as_second() >= self.record.at.as_second()
    }

    /// Why its successor does not start while it is there, once that has lasted for `seconds`.
    pub fn obstruction(&self, seconds: u32, clock: &Clock) -> Option<&'static str> {
        let pod = self.successor?.seen.pod;
        match (pod.unschedulable, pod.claims) {
            (true, _) => clock.elapsed(pod.created, seconds).then_some("cannot be scheduled"),
            // Attaching a volume takes a while at the best of times.
            (false, Claims::Awaited) => {
                clock.elapsed(pod.created, seconds.max(60)).then_some("cannot mount its volumes")
            }
            (false, Claims::None | Claims::Mounted) => None,
        }
    }

    fn order(&self, action: Action) -> Order {
        Order { uid: self.seen.pod.uid.clone(), action }
    }
}

/// The pods that the set has detached.
pub(crate) fn detached<'a>(input: &Input<'a>) -> Vec<Observed<'a>> {
    let set = input.set.metadata.name.as_deref().unwrap_or_default();
    input.pods.iter().map(|(seen, _)| *seen).filter(|seen| detached_by(seen.pod, set).is_some()).collect()
}

fn detached_by<'a>(pod: &'a Pod, set: &str) -> Option<&'a Detachment> {
    pod.detachment.as_deref().filter(|record| pod.life == Life::Detached && record.set == set)
}

fn reattach(seen: &Observed, record: &Detachment) -> Action {
    let restarted = seen.pod.containers.iter().filter(|container| container.restarts > 0);
    let assignment = Assignment {
        number: seen.membership.assignment.number.saturating_add(1),
        at: record.at,
        healthy: seen.pod.ready,
        restarts: restarted.map(|container| (container.name.clone(), container.restarts)).collect(),
        ..Assignment::default()
    };
    Action::Reattach { revision: seen.membership.held(), assignment }
}

/// Gives a pod back if its controller wants any, and leaves it to that which ones stay.
fn release(seen: &Observed, record: &Detachment, workloads: &[Arc<Workload>]) -> Action {
    let is_wanted = workloads.iter().any(|it| it.uid == record.owner && it.wanted > 0);
    if is_wanted { reattach(seen, record) } else { Action::Retire }
}

/// The orders for the pods that a set has left detached, when it is gone or has no revision.
pub fn abandon<'a>(
    set: &str,
    pods: impl Iterator<Item = Observed<'a>>,
    workloads: &[Arc<Workload>],
    clock: &Clock,
) -> Vec<Order> {
    let order = |seen: Observed| {
        let action = release(&seen, detached_by(seen.pod, set)?, workloads);
        Some(Order { uid: seen.pod.uid.clone(), action })
    };
    let orders: Vec<_> = pods.filter_map(order).collect();
    if !orders.is_empty() {
        clock.wake_in(crate::disruption::RETRY_SECONDS);
    }
    orders
}

#[derive(Clone, Copy)]
pub(crate) enum Doubt {
    /// A bake or an analysis is still watching it.
    Watched,
    Failed,
}

/// Decides what becomes of the stand-ins.
pub(crate) struct Handover<'a, 'b> {
    pub input: &'a Input<'a>,
    pub notes: &'a Notes,
    pub owners: &'a Owners<'a>,
    pub comparer: &'a Comparer<'a>,
    pub members: &'a [Member<'a>],
    pub vacancies: &'a [Vacancy<'a>],
    /// The records of the next status, with the revisions that they are due.
    pub records: &'b [Replacement],
    /// The UIDs of new pods that are to be dropped for their stand-ins.
    pub dropped: &'a [&'a str],
    /// What is known of a new pod's revision, if being Ready on it is no proof.
    pub doubt: &'b dyn Fn(Id) -> Option<Doubt>,
    pub clock: &'a Clock,
}

impl<'a> Handover<'a, '_> {
    pub fn decide(&self, stand_ins: &'a [StandIn<'a>]) -> Vec<Order> {
        let (mut orders, mut unpaired) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for stand_in in stand_ins {
            let workload = self.owners.get(&stand_in.record.workload);
            let give_back = || Some(reattach(&stand_in.seen, stand_in.record));
            let action = match (workload.filter(|it| it.strategy != Strategy::Recreate), stand_in.successor) {
                (None, _) => Some(release(&stand_in.seen, stand_in.record, self.input.workloads)),
                (_, Some(new)) if self.dropped.contains(&new.uid()) => give_back(),
                _ if stand_in.claimant().is_none() && self.is_due_back(stand_in) => give_back(),
                (_, Some(new)) if self.is_watched(stand_in, new) => None,
                (Some(workload), Some(new)) if stand_in.claimant().is_some() => {
                    let is_spare = || self.is_spare(stand_in, workload, stand_ins, &orders);
                    (self.is_available(new, workload) && is_spare()).then_some(Action::Retire)
                }
                (Some(workload), _) => {
                    unpaired.entry((&workload.uid, &stand_in.seen.pod.node)).or_default().push(stand_in);
                    None
                }
            };
            orders.extend(action.map(|action| stand_in.order(action)));
        }
        for mut alike in unpaired.into_values() {
            alike.sort_by_key(|it| !it.seen.pod.ready);
            let needed = self.places_to_fill(&alike, stand_ins) as usize;
            orders.extend(alike.iter().skip(needed).map(|it| it.order(Action::Retire)));
        }
        if orders.is_empty() {
            orders.extend(self.make_room(stand_ins));
        }
        let gently = |order: Order| match stand_ins.iter().find(|it| it.seen.pod.uid == order.uid) {
            Some(stand_in) if order.action == Action::Retire => Some(stand_in.order(self.retire(stand_in)?)),
            _ => Some(order),
        };
        orders.into_iter().filter_map(gently).collect()
    }

    /// A deleted pod gets SIGTERM before proxies stop sending it requests, so a workload's only pod leaves its Services
    /// first. Any other would hold up the pod that waits for its room.
    fn retire(&self, stand_in: &StandIn) -> Option<Action> {
        let pod = stand_in.seen.pod;
        if self.owners.get(&stand_in.record.workload).is_none_or(|it| it.wanted != 1) {
            Some(Action::Retire)
        } else if pod.ready {
            Some(if self.notes.withdrawals(&pod.uid) < WITHDRAWALS {
                Action::Withdraw
            } else {
                Action::Retire
            })
        } else {
            self.clock.elapsed(pod.ready_changed, WITHDRAWN_SECONDS).then_some(Action::Retire)
        }
    }

    /// One that is failing stays through a bake too, as it shows that the new pod's troubles have another cause. Two pods
    /// share a persistent volume no longer than in the workload's own rollout.
    fn is_watched(&self, stand_in: &StandIn, new: &Member) -> bool {
        stand_in.seen.pod.claims == Claims::None
            && match (self.doubt)(new.revision) {
                Some(Doubt::Watched) => stand_in.is_wanted,
                Some(Doubt::Failed) => stand_in.can_return,
                None => false,
            }
    }

    /// Whether the workload stays within its `maxUnavailable` without the stand-in and those that `orders` retire.
    /// Others may have gone down on the strength of its being there. Those that were down before are not waited for.
    fn is_spare(&self, stand_in: &StandIn, workload: &Workload, all: &[StandIn], orders: &[Order]) -> bool {
        let (pod, since) = (stand_in.seen.pod, stand_in.record.at.as_second());
        let stays = |it: &&StandIn| {
            let other = it.seen.pod;
            it.record.workload == workload.uid
                && other.uid != pod.uid
                && other.ready
                && orders.iter().all(|order| order.uid != other.uid)
        };
        let is_down = |it: &&Member| {
            !it.seen.pod.ready && it.seen.pod.ready_changed.as_second() >= since && !it.inherits_an_outage()
        };
        let down = self.owners.absent(workload) + count(self.members_of(workload).filter(is_down));
        let spare = self.owners.surplus(workload) + count(all.iter().filter(stays));
        // A DaemonSet's pod stands in for no other node's.
        !pod.ready || pod.node.is_some() || down.saturating_sub(spare) <= workload.strategy.unavailable()
    }

    fn members_of(&self, workload: &Workload) -> impl Iterator<Item = &'a Member<'a>> {
        let is_own = move |it: &&Member| {
            it.owner().and_then(|uid| self.owners.topmost(uid)).is_some_and(|top| top.uid == workload.uid)
        };
        self.members.iter().filter(is_own)
    }

    fn is_available(&self, member: &Member, workload: &Workload) -> bool {
        let overlap = if workload.wanted == 1 { OVERLAP_SECONDS } else { 0 };
        let seconds = self.input.set.spec.update_strategy.min_ready_seconds.max(workload.min_ready_seconds);
        member.seen.pod.ready && self.clock.elapsed(member.seen.pod.ready_changed, seconds.max(overlap))
    }

    /// Whether no new pod has come yet, and one would have no more than the stand-in has.
    fn is_due_back(&self, stand_in: &StandIn<'a>) -> bool {
        let is_missed = self.owners.get(&stand_in.record.owner).is_some_and(|it| self.owners.absent(it) > 0);
        let has_it = |id: Id| !self.comparer.needs_new_pod(stand_in.seen.membership, id);
        let record = self.records.iter().find(|record| record.uid == stand_in.seen.pod.uid);
        stand_in.can_return
            && is_missed
            && record.is_none_or(|it| !replacement::is_claimed(it, self.clock) && has_it(it.revision))
    }

    /// How many stand-ins with no claimant are still needed: for pods that are absent, or that another ReplicaSet
    /// is starting. `alike` have the same workload and node.
    fn places_to_fill(&self, alike: &[&StandIn], all: &[StandIn]) -> u32 {
        let Some(workload) = alike.first().and_then(|it| self.owners.get(&it.record.workload)) else {
            return 0;
        };
        let own = || self.members_of(workload);
        let is_paired =
            |member: &Member| all.iter().any(|it| it.claimant().is_some_and(|new| new.uid() == member.uid()));
        let starting = own().filter(|it| {
            alike.iter().any(|stand_in| stand_in.is_newer(it))
                && !is_paired(it)
                && !self.is_available(it, workload)
        });
        // Nothing is known about the health of a pod that was created without the set.
        let unknown =
            alike.iter().filter(|it| self.vacancy(it).is_some_and(|it| it.state == State::NotInjected));
        let lacking =
            workload.wanted.saturating_sub(count(own().filter(|it| self.is_available(it, workload))));
        (self.owners.absent(workload) + count(starting) + count(unknown)).min(lacking)
    }

    fn vacancy(&self, stand_in: &StandIn) -> Option<&Vacancy<'a>> {
        self.vacancies.iter().find(|vacancy| vacancy.record.uid == stand_in.seen.pod.uid)
    }

    /// A new pod may lack only the quota, node, port or volume that the old one holds. Then that one goes first, if
    /// its workload may have a pod unavailable and no other is.
    fn make_room(&self, stand_ins: &[StandIn]) -> Option<Order> {
        let is_down = |pod: &Pod| !pod.ready;
        let workloads: HashSet<_> = stand_ins.iter().map(|it| &it.record.workload).collect();
        let absent: u32 =
            workloads.iter().filter_map(|it| self.owners.get(it)).map(|it| self.owners.absent(it)).sum();
        let down = count(self.members.iter().filter(|it| is_down(it.seen.pod)))
            + absent.max(count(self.vacancies.iter()));
        if down > count(stand_ins.iter().filter(|it| !is_down(it.seen.pod))) {
            return None;
        }
        let may_go = |it: &&StandIn| {
            self.owners
                .get(&it.record.workload)
                .is_some_and(|it| it.strategy.unavailable() > 0 && it.strategy != Strategy::Paused)
        };
        stand_ins.iter().filter(may_go).find_map(|stand_in| {
            let lacks_quota = self.vacancy(stand_in).is_some_and(|it| lacks_quota(it, self.notes));
            let why = stand_in
                .obstruction(PATIENCE_SECONDS, self.clock)
                .or(lacks_quota.then_some("gets no quota"))?;
            Some(stand_in.order(Action::Evict { why: format!("its replacement {why} beside it") }))
        })
    }
}

pub(crate) fn lacks_quota(vacancy: &Vacancy, notes: &Notes) -> bool {
    vacancy.state == State::Overdue
        && notes.create_failure(&vacancy.record.owner).is_some_and(|why| why.contains("exceeded quota"))
}
