//! Who moves next.
//!
//! First every pod is given a destination: the update revision while its group's quota lasts, the
//! current one if it has to go back, or else the head of its own line. Then the moves are let through
//! in order, as far as the group's budget and any PodDisruptionBudgets allow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use sluice_api::revision::{Id, Stored};
use sluice_api::spec::{Amount, Effect, UpdateStrategy};
use sluice_api::status::Replacement;
use sluice_api::{Labels, selector};

use crate::History;
use crate::member::{Member, Progress};

/// Pods with the same values of `matchLabelKeys`.
#[derive(Debug, Default)]
pub struct Group<'a> {
    pub members: Vec<&'a Member<'a>>,
    /// The revisions due to the replacements of evicted pods, which hold their places meanwhile.
    pub awaited: Vec<Id>,
}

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

#[derive(Clone, Copy, Debug)]
pub struct Planner<'a> {
    pub strategy: &'a UpdateStrategy,
    pub history: &'a History,
    /// Absent if the current revision has been lost.
    pub current: Option<&'a Stored>,
    pub update: &'a Stored,
    pub course: Course<'a>,
    /// When this attempt began. A pod that broke on the update revision before then gets it again.
    pub started_at: Timestamp,
    /// Take no healthy pod out of service.
    pub frozen: bool,
}

/// What is left of a PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub name: String,
    pub selector: LabelSelector,
    /// Disruptions allowed when its controller last looked.
    pub allowed: u32,
    /// Disruptions allowed when every pod is healthy.
    pub slack: u32,
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub moves: Vec<Move<'a>>,
    /// Moves that have to wait.
    pub waiting: usize,
    /// A PodDisruptionBudget that one of them waits for.
    pub held_by: Option<&'a str>,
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

/// A pod's values of `matchLabelKeys`. A missing label is an empty value.
pub fn group_key<'a>(strategy: &UpdateStrategy, labels: &'a Labels) -> Vec<&'a str> {
    strategy.match_label_keys.iter().map(|key| labels.get(key).map_or("", String::as_str)).collect()
}

pub fn groups<'a>(
    strategy: &UpdateStrategy,
    members: &'a [Member<'a>],
    awaited: impl Iterator<Item = &'a Replacement>,
) -> Vec<Group<'a>> {
    let mut groups = BTreeMap::<_, Group>::new();
    for member in members {
        groups.entry(group_key(strategy, &member.seen.pod.labels)).or_default().members.push(member);
    }
    for replacement in awaited {
        let key = replacement.group.iter().map(String::as_str).collect();
        groups.entry(key).or_default().awaited.push(replacement.revision);
    }
    groups.into_values().collect()
}

impl Group<'_> {
    pub fn size(&self) -> u32 {
        crate::count(self.members.iter()) + crate::count(self.awaited.iter())
    }

    /// How many of the group's pods `amount` is. An invalid amount is none.
    pub fn share(&self, amount: &Amount) -> u32 {
        amount.of(self.size()).unwrap_or(0).min(self.size())
    }
}

impl DisruptionBudget {
    /// `None` for one that selects no pod.
    pub fn read(budget: PodDisruptionBudget) -> Option<Self> {
        let status = budget.status.filter(|status| status.observed_generation == budget.metadata.generation);
        let status = status.unwrap_or_default();
        Some(Self {
            name: budget.metadata.name?,
            selector: budget.spec?.selector?,
            allowed: status.disruptions_allowed.try_into().unwrap_or(0),
            slack: status.expected_pods.saturating_sub(status.desired_healthy).try_into().unwrap_or(0),
        })
    }

    fn covers(&self, member: &Member) -> bool {
        selector::matches(&self.selector, &member.seen.pod.labels)
    }

    /// Its status lags behind our own restarts, so those are taken off here.
    fn left(&self, groups: &[Group]) -> u32 {
        let covered = || groups.iter().flat_map(|group| &group.members).filter(|member| self.covers(member));
        let moving = |member: &Member| member.progress == Progress::InFlight || member.seen.moving_elsewhere;
        let unseen = crate::count(covered().filter(|member| member.seen.pod.ready && moving(member)));
        let down = crate::count(covered().filter(|member| !member.seen.pod.ready));
        self.allowed.min(self.slack.saturating_sub(down)).saturating_sub(unseen)
    }
}

impl<'a> Planner<'a> {
    pub fn plan(&self, groups: &[Group<'a>], disruption_budgets: &'a [DisruptionBudget]) -> Plan<'a> {
        let mut plan = Plan::default();
        let wanted: Vec<_> =
            groups.iter().map(|group| self.destinations(group, &mut plan.expected)).collect();
        let others_first = self.strategy.last.is_some()
            && (wanted.iter().flatten().any(|wanted| !self.is_last(wanted.member))
                || groups.iter().flat_map(|group| &group.members).any(|member| {
                    !self.is_last(member) && !member.available && !member.broken && member.seen.connected
                }));
        let mut disruptions: Vec<_> = disruption_budgets.iter().map(|pdb| (pdb, pdb.left(groups))).collect();
        for (group, wanted) in groups.iter().zip(wanted) {
            let unavailable = group.members.iter().filter(|m| !m.available || m.seen.moving_elsewhere);
            let used = crate::count(unavailable) + crate::count(group.awaited.iter());
            let mut budget = group.share(&self.strategy.max_unavailable).saturating_sub(used);
            for candidate in wanted {
                let Move { member, free, .. } = candidate;
                let must_wait = (member.seen.moving_elsewhere && !member.broken)
                    || (!free && (budget == 0 || self.frozen || !member.available))
                    || (!free && others_first && self.is_last(member));
                let disrupts = member.effect() == Effect::ReStart
                    && member.seen.pod.ready
                    && member.progress != Progress::InFlight;
                let covering =
                    disruptions.iter_mut().filter(|(pdb, _)| !must_wait && disrupts && pdb.covers(member));
                let covering: Vec<_> = covering.collect();
                let exhausted =
                    covering.iter().find(|(_, left)| *left == 0).map(|(pdb, _)| pdb.name.as_str());
                if must_wait || exhausted.is_some() {
                    plan.waiting += 1;
                    plan.held_by = plan.held_by.or(exhausted);
                    continue;
                }
                covering.into_iter().for_each(|(_, left)| *left -= 1);
                budget -= u32::from(!free);
                plan.moves.push(candidate);
            }
        }
        plan
    }

    /// The moves that the group needs, in order.
    fn destinations(&self, group: &Group<'a>, expected: &mut u32) -> Vec<Move<'a>> {
        let line = self.update.manifest.line;
        let on_line = |id: Id| self.history.line(id) == line;
        let arrived = crate::count(group.members.iter().filter(|member| on_line(member.revision)))
            + crate::count(group.awaited.iter().filter(|id| on_line(**id)));
        let quota = match self.course {
            Course::Back => group.size(),
            Course::Forward { step, .. } => (group.size() - group.share(&self.strategy.partition))
                .min(step.map_or(u32::MAX, |step| group.share(step))),
            Course::Retreat | Course::Halt => 0,
        };
        let is_candidate = |member: &Member| {
            let names = &self.strategy.pod_names;
            let named = names.is_empty()
                || matches!(self.course, Course::Back)
                || names.contains(&member.seen.pod.name);
            named && !on_line(member.revision) && may_run(member, self.update)
        };
        *expected +=
            quota.min(arrived + crate::count(group.members.iter().filter(|member| is_candidate(member))));

        let paused = matches!(self.course, Course::Forward { paused: true, .. });
        let mut places = if paused { 0 } else { quota.saturating_sub(arrived) };
        let mut members: Vec<_> = (group.members.iter().copied())
            .filter(|member| member.revision != self.update.id || !member.available || quota == 0)
            .collect();
        members.sort_by_cached_key(|member| self.rank(member));
        let wanted = members.into_iter().filter_map(|member| {
            let in_trouble = member.broken || member.progress == Progress::InFlight;
            if places > 0 && is_candidate(member) && self.can_take(member, self.update) {
                places -= 1;
                let free = in_trouble || (!member.available && matches!(self.course, Course::Back));
                return Some(Move { member, to: self.update.id, free });
            }
            let to = self.fallback(member, in_trouble)?;
            let again = to.id == self.update.id
                && member.broken
                && !member.reserved
                && member.number > 0
                && member.assigned_at() < self.started_at
                && !matches!(self.course, Course::Halt | Course::Retreat);
            ((to.id != member.revision || again) && self.can_take(member, to)).then_some(Move {
                member,
                to: to.id,
                free: !member.available,
            })
        });
        wanted.collect()
    }

    /// Where a pod belongs that is not going forward.
    fn fallback(&self, member: &Member, in_trouble: bool) -> Option<&'a Stored> {
        let goes_back = if self.history.line(member.revision) == self.update.manifest.line {
            matches!(self.course, Course::Retreat)
        } else {
            in_trouble || matches!(self.course, Course::Retreat)
        };
        let current = self.current.filter(|current| goes_back && may_run(member, current));
        current.or_else(|| self.history.head(member.revision))
    }

    /// A pod that is cut off is passed over, unless it would otherwise wake up to an abandoned move.
    fn can_take(&self, member: &Member, revision: &Stored) -> bool {
        let recalled =
            member.progress == Progress::InFlight && self.current.is_some_and(|c| c.id == revision.id);
        (member.seen.connected || recalled)
            && member.seen.obstacle.is_none()
            && member.effect() != Effect::RollingUpdate
            && member
                .seen
                .membership
                .injected
                .views
                .iter()
                .all(|view| view.missing(&revision.manifest).is_none())
    }

    fn is_last(&self, member: &Member) -> bool {
        self.strategy.last.as_ref().is_some_and(|last| selector::matches(last, &member.seen.pod.labels))
    }

    fn rank(&self, member: &Member<'a>) -> impl Ord + use<'a> {
        let pod = member.seen.pod;
        let standing = match member.progress {
            _ if member.broken => 0,
            Progress::InFlight => 1,
            _ if self.is_last(member) => 4,
            _ if member.available => 2,
            _ => 3,
        };
        // Lost revisions come first, as `None`, then abandoned ones by age, then the current one.
        let revision = self
            .history
            .head(member.revision)
            .map(|head| (self.current.is_some_and(|current| current.id == head.id), head.fate.targeted_at));
        let ordinal = pod.owner.as_ref().and_then(|owner| owner.ordinal);
        (standing, revision, Reverse(ordinal), pod.created, pod.name.as_str())
    }
}

/// Whether the pod is pinned to no other version.
fn may_run(member: &Member, revision: &Stored) -> bool {
    member.seen.membership.pin.as_ref().is_none_or(|pin| *pin == revision.manifest.custom_version)
}
