//! Who moves next.
//!
//! First every pod is given a destination: the update revision while its group's quota lasts, the
//! current one if it has to go back, or else the head of its own line. Then the moves are let through
//! in order, as far as the [budgets](crate::budget) allow.

mod errand;

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use sluice_api::pod::Outage;
use sluice_api::revision::{Id, Stored};
use sluice_api::selector;
use sluice_api::spec::{Activation, Amount, Delivery, UpdateStrategy};

pub use self::errand::Errand;
use crate::budget::{Cost, DisruptionBudget, Group};
use crate::disruption::{self, Method};
use crate::history::Line;
use crate::member::Member;
use crate::mounts::{self, Comparer};
use crate::notes::Notes;
use crate::release::Tie;
use crate::stage::Stage;
use crate::surge::StandIn;
use crate::way::{Room, Way};
use crate::workload::Owners;
use crate::{Clock, Input, count, replacement};

/// Where the set is heading.
#[derive(Clone, Copy, Debug)]
pub enum Course<'a> {
    /// Every pod goes to the current revision.
    Back,
    /// Pods go to the update revision, up to the partition and this step.
    Forward { step: Option<&'a Amount>, paused: bool },
    /// The update revision has failed and its pods go back.
    Retreat,
    /// The update revision has failed and its pods stay.
    Halt,
}

pub struct Planner<'a> {
    pub input: &'a Input<'a>,
    pub notes: &'a Notes,
    pub comparer: &'a Comparer<'a>,
    pub owners: &'a Owners<'a>,
    pub stand_ins: &'a [StandIn<'a>],
    pub clock: &'a Clock,
    /// A trial has a place for a canary that its workload is about to create.
    pub awaits_a_canary: bool,
    /// Absent if the current revision has been lost.
    pub current: Option<&'a Stored>,
    pub update: &'a Stored,
    pub course: Course<'a>,
    /// The control comes before the rollout, and the canary of a rotation after it.
    pub control: Option<&'a Errand<'a>>,
    pub canary: Option<&'a Errand<'a>>,
    /// A line whose pods go back although it is not the update's.
    pub demoted: Option<Line>,
    /// The update is kept from the pods, so those that read their sources live have to be covered.
    pub is_withheld: bool,
    /// The update is held, as pods without it are failing too or it is not the set's turn.
    pub is_in_doubt: bool,
    /// When this attempt began. A pod that broke on the update revision before then gets it again.
    pub started_at: Timestamp,
    /// A pod that was taken out has not come back, so no other is.
    pub halted: bool,
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub moves: Vec<Move<'a>>,
    /// Moves that keep their turn until a dry run has shown that the pod can be restarted.
    pub rehearsals: Vec<Move<'a>>,
    /// The UIDs of new pods that do not move, as the pods that they were to replace come back.
    pub dropped: Vec<&'a str>,
    /// Moves that have to wait.
    pub waiting: usize,
    /// A PodDisruptionBudget that one of them waits for.
    pub blocking_budget: Option<&'a str>,
    /// A pod that has to be replaced to get where it belongs, and why.
    pub obstacle: Option<(&'a str, String)>,
    /// How many pods should be on the update revision.
    pub expected: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Move<'a> {
    pub member: &'a Member<'a>,
    pub to: Id,
    /// The pod is unavailable already, so moving it costs nothing.
    free: bool,
}

type Disruptions<'a> = Vec<(&'a DisruptionBudget, u32)>;

/// What the groups share.
struct Limits<'a> {
    /// What is left of each PodDisruptionBudget.
    disruptions: Disruptions<'a>,
    /// The UIDs of the controllers of pods that are moving.
    busy_owners: HashSet<&'a str>,
    room: Room<'a>,
}

impl<'a> Planner<'a> {
    pub fn plan(&self, groups: &[Group<'a>]) -> Plan<'a> {
        let mut plan = Plan::default();
        let disruptions = self.input.disruption_budgets.iter().map(|pdb| (pdb, pdb.left(groups))).collect();
        let control = self.control.and_then(|errand| self.volunteer(errand, |_| true, &mut plan));
        let mut wanted: Vec<_> =
            groups.iter().map(|group| self.destinations(group, control, &disruptions, &mut plan)).collect();
        self.add_errands(control, groups, &mut wanted, &mut plan);
        if self.input.set.spec.effect_policy.kind.activation() == Activation::WorkloadRollout {
            return Plan { expected: plan.expected, ..Plan::default() };
        }
        let is_underway = |it: &Member| !it.available && !it.broken && it.is_reachable();
        let others_first = self.strategy().last.is_some()
            && (wanted.iter().flatten().any(|wanted| !self.is_last(wanted.member))
                || groups
                    .iter()
                    .flat_map(|group| &group.members)
                    .any(|it| !self.is_last(it) && is_underway(it)));
        let moving = groups.iter().flat_map(|group| &group.members).filter(|it| it.stage.is_moving());
        let busy_owners = moving.filter_map(|it| it.owner()).collect();
        let mut limits =
            Limits { disruptions, busy_owners, room: Room::as_planned(self.input, groups, self.owners) };
        for (group, wanted) in groups.iter().zip(wanted) {
            self.admit(group, wanted, others_first, &mut limits, &mut plan);
        }
        plan
    }

    fn strategy(&self) -> &'a UpdateStrategy {
        &self.input.set.spec.update_strategy
    }

    /// Lets a group's moves through in order, as far as the budgets go.
    fn admit(
        &self,
        group: &Group,
        wanted: Vec<Move<'a>>,
        others_first: bool,
        Limits { disruptions, busy_owners, room }: &mut Limits<'a>,
        plan: &mut Plan<'a>,
    ) {
        let (mut allowances, mut taken) = (BTreeMap::new(), 0);
        for candidate in wanted {
            let Move { member, to, free } = candidate;
            let (cost, way) = (self.cost(member, to), self.way(member, to));
            let workload = member.owner().and_then(|it| self.owners.topmost(it)).filter(|_| way.is_some());
            if way.is_some() && self.is_too_early(member, to, way) {
                plan.waiting += 1;
                continue;
            }
            // Dropping a healthy canary of the update for a rotation would only bring the next such canary.
            let goes_on = self.canary.is_some_and(|it| it.to.id == to)
                && member.available
                && !member.has_untried_values;
            if way.is_some() && !goes_on && self.stand_ins.iter().any(|it| it.can_return_for(member)) {
                // While a replacement has come on the wrong revision, the next one would too.
                if self.halted && cost.forward {
                    plan.waiting += 1
                } else {
                    plan.dropped.push(member.uid())
                }
                continue;
            }
            let mut allowance = || *allowances.entry(cost).or_insert_with(|| self.allowance(group, cost));
            let is_on_trial = || cost.forward && member.is_on_trial(self.clock);
            let mut has_room = || match way {
                Some(Way::Surge(workload)) => !self.halted && room.may_surge(workload, self.owners),
                _ => allowance() > taken && workload.is_none_or(|it| room.may_evict(it)),
            };
            let is_in_order = cost.restarts && self.is_replaced_in_order(member, to);
            let must_wait = if free {
                (member.siblings.moving == Some(Outage::Move) && !member.broken)
                    || (!member.seen.pod.ready && is_on_trial())
            } else {
                member.outage().is_some()
                    || (others_first && self.is_last(member))
                    || !has_room()
                    || is_on_trial()
                    || (cost.restarts && self.would_not_return(member, to))
                    || (is_in_order && member.owner().is_some_and(|it| busy_owners.contains(it)))
            };
            let disrupts = !must_wait && cost.restarts && member.seen.pod.ready && !member.stage.is_moving();
            let covering: Vec<_> =
                disruptions.iter_mut().filter(|(pdb, _)| disrupts && pdb.covers(member)).collect();
            let exhausted = covering.iter().find(|(_, left)| *left == 0).map(|(pdb, _)| pdb.name.as_str());
            if must_wait || exhausted.is_some() {
                plan.waiting += 1;
                plan.blocking_budget = plan.blocking_budget.or(exhausted);
                continue;
            }
            covering.into_iter().for_each(|(_, left)| *left -= 1);
            match (way, workload) {
                _ if free => {}
                (Some(Way::Surge(workload)), _) => room.surge(workload),
                (_, workload) => {
                    taken += 1;
                    workload.into_iter().for_each(|it| room.evict(it));
                }
            }
            busy_owners.extend(member.owner());
            let is_untried = disruption::method(member, self.input, self.notes) == Method::Untried;
            if cost.restarts && way.is_none() && is_untried {
                plan.rehearsals.push(candidate);
            } else {
                plan.moves.push(candidate);
            }
        }
    }

    /// How the pod is replaced, if it has to be to get `to`.
    fn way(&self, member: &Member<'a>, to: Id) -> Option<Way<'a>> {
        self.comparer.needs_new_pod(member.seen.membership, to).then(|| Way::of(member, self.owners))
    }

    /// Whether a pod that has to be replaced should first finish what it is doing.
    fn is_too_early(&self, member: &Member, to: Id, way: Option<Way>) -> bool {
        let (history, pod) = (self.input.history, member.seen.pod);
        // Otherwise frequent rotations would let no pod finish starting.
        let is_starting = history.line(to) == history.line(member.revision)
            && !pod.ready
            && !member.broken
            && member.stage != Stage::Replacing
            && !member.stays_down(self.strategy(), self.clock);
        // Its agent hears nothing more once it waits to be replaced, and could leave it drained.
        let is_applying =
            matches!(member.seen.stage(), Stage::Applying | Stage::Draining | Stage::Restarting(_));
        is_starting || (is_applying && (self.halted || matches!(way, Some(Way::Manual(_)))))
    }

    fn would_not_return(&self, member: &Member<'a>, to: Id) -> bool {
        self.is_replaced_in_order(member, to) && replacement::would_be_queued(self.input, member.seen.pod)
    }

    /// Of two such pods that drain together, the later would not be replaced.
    fn is_replaced_in_order(&self, member: &Member<'a>, to: Id) -> bool {
        let is_evicted = matches!(disruption::method(member, self.input, self.notes), Method::Evict(_));
        (is_evicted || self.way(member, to).is_some())
            && self.input.workloads.iter().any(|it| it.ordinals.ordered && member.owner() == Some(&it.uid))
    }

    fn cost(&self, member: &Member<'a>, to: Id) -> Cost {
        let forward = matches!(self.course, Course::Forward { .. })
            && self.is_update(to)
            && (!self.is_update(member.revision) || member.stage == Stage::Suspended);
        let restarts = match self.way(member, to) {
            Some(Way::Surge(_)) => false,
            Some(Way::Evict | Way::Recreate | Way::Manual(_)) => true,
            None => {
                member.activation() == Activation::Restart
                    && self.comparer.unchanged(member, to).len()
                        < member.seen.membership.injected.containers.len()
            }
        };
        Cost { forward, restarts }
    }

    fn allowance(&self, group: &Group, cost: Cost) -> u32 {
        if self.halted && cost.restarts {
            0
        } else {
            group.allowance(cost, self.strategy(), self.started_at, self.clock)
        }
    }

    /// The moves that the group needs, in order.
    fn destinations(
        &self,
        group: &Group<'a>,
        control: Option<Move>,
        disruptions: &Disruptions,
        plan: &mut Plan<'a>,
    ) -> Vec<Move<'a>> {
        let (released, tried): (Vec<&&Member>, Vec<_>) = (group.members.iter())
            .filter(|member| self.is_update(member.revision))
            .partition(|member| matches!(member.tie, Tie::Released(_)));
        let arrived = count(tried.iter())
            + count(group.vacancies.iter().filter(|it| self.is_update(it.record.revision)))
            + u32::from(self.awaits_a_canary);
        let quota = match self.course {
            Course::Back => group.size(),
            Course::Forward { step, .. } => (group.size() - group.share(&self.strategy().partition))
                .min(step.map_or(u32::MAX, |step| group.share(step))),
            Course::Retreat | Course::Halt => 0,
        };
        plan.expected += count(released.iter())
            + quota.min(arrived + count(group.members.iter().filter(|it| self.is_candidate(it))));

        let is_open = matches!(self.course, Course::Back | Course::Forward { paused: false, .. });
        let mut places = if is_open { quota.saturating_sub(arrived) } else { 0 };
        let is_done =
            |it: &Member| it.revision == self.update.id && it.available && !it.stage.awaits_assignment();
        let mut members: Vec<_> =
            group.members.iter().copied().filter(|it| quota == 0 || !is_done(it)).collect();
        members.retain(|it| control.is_none_or(|control| control.member.uid() != it.uid()));
        members.sort_by_cached_key(|member| self.rank(member));

        // A pod that was down already proves nothing. If it has the last place, it gives that to a healthy one.
        let mut displaced = None;
        if is_open
            && (1..group.size()).contains(&quota)
            && let Some(canary) = self.healthy_canary(group, &members, disruptions)
        {
            members[..=canary].rotate_right(1);
            if places == 0 {
                displaced =
                    members.iter().find(|it| self.is_update(it.revision) && it.broken).map(|it| it.uid());
            }
        }

        let mut wanted = Vec::new();
        for member in members {
            let in_trouble = member.broken || member.stage.is_moving();
            if places > 0 && self.is_candidate(member) && self.can_take(member, self.update, plan) {
                places -= 1;
                let free = in_trouble || (matches!(self.course, Course::Back) && is_free_to_return(member));
                wanted.push(Move { member, to: self.update.id, free });
            } else if let Some(to) = self.fallback(member, displaced == Some(member.uid()))
                && (to.id != member.revision || self.needs_it_again(member))
                && self.can_take(member, to, plan)
            {
                wanted.push(Move { member, to: to.id, free: is_free_to_return(member) });
            }
        }
        wanted
    }

    /// The place among `members` of a healthy pod that could move forward now, if none has yet.
    fn healthy_canary(
        &self,
        group: &Group,
        members: &[&Member<'a>],
        disruptions: &Disruptions,
    ) -> Option<usize> {
        let is_canary = |it: &&Member| {
            self.is_update(it.revision)
                && !matches!(it.tie, Tie::Released(_))
                && it.outage() != Some(Outage::Unrelated)
        };
        if self.awaits_a_canary
            || group.members.iter().any(is_canary)
            || group.vacancies.iter().any(|it| self.is_update(it.record.revision))
        {
            return None;
        }
        let place = members.iter().position(|it| {
            it.outage().is_none()
                && !self.is_last(it)
                && self.is_candidate(it)
                && self.can_take(it, self.update, &mut Plan::default())
        })?;
        let (canary, cost) = (members[place], self.cost(members[place], self.update.id));
        let is_protected =
            cost.restarts && disruptions.iter().any(|(pdb, left)| *left == 0 && pdb.covers(canary));
        (self.allowance(group, cost) > 0 && !is_protected && !self.would_not_return(canary, self.update.id))
            .then_some(place)
    }

    /// Where a pod belongs that is not going forward.
    fn fallback(&self, member: &Member, displaced: bool) -> Option<&'a Stored> {
        if let Some(errand) = self.errand_of(member) {
            return Some(errand.to);
        }
        let lacks_it = member.stage.awaits_assignment();
        let goes_back = match self.course {
            _ if member.tie == Tie::Exhibit => false,
            _ if matches!(member.tie, Tie::Released(_)) => true,
            Course::Back if member.tie.is_apart() => member.broken || member.stage.is_moving() || lacks_it,
            Course::Forward { .. } if member.tie.is_apart() && member.broken => true,
            Course::Retreat => true,
            _ if self.demoted == Some(self.input.history.line(member.revision)) => true,
            Course::Halt if self.is_update(member.revision) => lacks_it,
            Course::Forward { paused: true, .. } if member.stage == Stage::Suspended => true,
            _ if self.is_update(member.revision) => displaced,
            _ => member.broken || member.stage.is_moving() || lacks_it,
        };
        let home = member.tie.home().and_then(|id| self.input.history.head(id)).or(self.current);
        home.filter(|home| goes_back && may_run(member, home))
            .or_else(|| self.input.history.head(member.revision))
    }

    /// Whether a pod should be assigned the revision that it is assigned already.
    fn needs_it_again(&self, member: &Member) -> bool {
        let broke_before_the_retry = member.revision == self.update.id
            && member.broken
            && member.stage != Stage::Reserved
            && member.number > 0
            && member.assigned_at() < self.started_at
            && !matches!(self.course, Course::Halt | Course::Retreat);
        // The edit is in the sources, and so in this pod's volumes. Once the pod fails, a new one can tell if that is why.
        let is_exposed = member.is_live()
            && member.stage == Stage::Confirmed
            && !member.tie.is_apart()
            && (matches!(self.course, Course::Retreat)
                || self.is_withheld
                || (member.broken && self.is_in_doubt));
        member.stage.awaits_assignment() || broke_before_the_retry || is_exposed
    }

    /// Whether the pod can be given `to`. If only a new pod could, the plan says why.
    fn can_take(&self, member: &Member<'a>, to: &Stored, plan: &mut Plan<'a>) -> bool {
        let membership = member.seen.membership;
        let is_replaced = self.way(member, to.id).is_some();
        let effects = [member.activation(), self.input.set.spec.effect_policy.kind.activation()];
        let obstacle = match (membership.delivery(), disruption::method(member, self.input, self.notes)) {
            (Delivery::Kubelet, _) if !effects.contains(&Activation::Replacement) => {
                Some("it was created without an agent".into())
            }
            _ if is_replaced => mounts::unstartable(self.input, membership, to),
            (Delivery::Kubelet, _) => None,
            (Delivery::Agent, Method::None(why))
                if self.cost(member, to.id).restarts && !is_left_to_the_kubelet(member) =>
            {
                Some(format!("{why}, and a pod with no owner is never evicted"))
            }
            (Delivery::Agent, _) => mounts::misfit(self.input, membership, to),
        };
        if let Some(why) = obstacle {
            plan.obstacle.get_or_insert((member.name(), why));
            return false;
        }
        // A pod that is cut off is passed over, unless it would otherwise wake up to an abandoned move.
        is_replaced
            || member.is_reachable()
            || (member.stage.is_moving() && self.current.is_some_and(|it| it.id == to.id))
    }

    fn is_update(&self, id: Id) -> bool {
        self.input.history.line(id) == self.update.into()
    }

    fn is_candidate(&self, member: &Member) -> bool {
        let names = &self.strategy().pod_names;
        let named =
            names.is_empty() || matches!(self.course, Course::Back) || names.contains(&member.seen.pod.name);
        named
            && self.errand_of(member).is_none_or(|it| it.yields)
            && !member.tie.is_apart()
            && !self.is_update(member.revision)
            && may_run(member, self.update)
    }

    fn is_last(&self, member: &Member) -> bool {
        self.strategy().last.as_ref().is_some_and(|last| selector::matches(last, &member.seen.pod.labels))
    }

    fn rank(&self, member: &Member<'a>) -> impl Ord + use<'a> {
        let class = match member.stage {
            _ if member.broken => 0,
            stage if stage.is_moving() => 1,
            // It would hold its place until somebody deletes it.
            _ if matches!(self.way(member, self.update.id), Some(Way::Manual(_))) => 6,
            _ if self.is_last(member) => 5,
            Stage::Reset => 2,
            _ if member.available => 3,
            _ => 4,
        };
        let is_anothers_canary = member.siblings.trial_ends.is_some() || member.siblings.moving.is_some();
        // A pod that reads nothing of what has changed would be a canary that proves nothing.
        let is_untouched = self.way(member, self.update.id).is_none();
        // Lost revisions come first, as `None`, then abandoned ones by age, then the rest by the age of their values.
        let is_in_use =
            |head: &Stored| self.current.is_some_and(|it| it.id == head.id) || head.id == self.update.id;
        let revision = self
            .input
            .history
            .head(member.revision)
            .map(|head| if is_in_use(head) { Timestamp::MAX } else { head.fate.targeted_at });
        let values = self.input.history.get(member.revision).map(|stored| stored.fate.targeted_at);
        (class, is_untouched, revision, values, is_anothers_canary, member.order_among_equals())
    }
}

/// A suspended pod is on its way back into service, and has to get there first. A rebooted one that is Ready is
/// serving, for however short a time.
fn is_free_to_return(member: &Member) -> bool {
    match member.stage {
        Stage::Suspended => member.broken,
        Stage::Reset => !member.seen.pod.ready,
        _ => !member.available,
    }
}

/// Whether the pod waits for a restart with a container that is failing. Its next start loads whatever files are there.
fn is_left_to_the_kubelet(member: &Member) -> bool {
    member.broken && member.stage.restart().is_some() && member.seen.pod.containers.iter().any(|it| !it.ready)
}

/// Whether the pod is pinned to no other version.
fn may_run(member: &Member, revision: &Stored) -> bool {
    member.seen.membership.pin.as_ref().is_none_or(|pin| *pin == revision.manifest.custom_version)
}
