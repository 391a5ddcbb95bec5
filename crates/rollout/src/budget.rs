//! How many more pods may be taken out of service: by a group's `maxUnavailable`, and by PodDisruptionBudgets.
//!
//! The budget counts against the pods that the owners want, so pods that are moving, unready, terminating or
//! absent all use it up. What Sluice has not caused is overlooked where waiting for it would help nobody.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use sluice_api::pod::Outage;
use sluice_api::spec::{Amount, UpdateStrategy};
use sluice_api::{Labels, selector};

use crate::member::Member;
use crate::notes::Sightings;
use crate::pod::Life;
use crate::replacement::Vacancy;
use crate::workload::Owners;
use crate::{Clock, Input, count};

/// Pods with the same values of `matchLabelKeys`.
#[derive(Debug, Default)]
pub(crate) struct Group<'a> {
    pub members: Vec<&'a Member<'a>>,
    /// Evicted pods, which keep their places.
    pub vacancies: Vec<&'a Vacancy<'a>>,
    pub absences: Vec<&'a Absence<'a>>,
}

/// Pods that are wanted, and are terminating or do not exist, through no doing of Sluice's.
#[derive(Debug)]
pub(crate) struct Absence<'a> {
    /// The workload that lacks them, or the one terminating pod.
    pub who: String,
    pub pods: u32,
    since: Timestamp,
    /// The groups that they may belong to.
    groups: BTreeSet<Vec<&'a str>>,
}

/// What a move asks of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    /// It is to an unproven revision: neither a rollback nor a rotation.
    pub forward: bool,
    /// It takes the pod out of service.
    pub restarts: bool,
}

/// A pod's values of `matchLabelKeys`. A missing label is an empty value.
pub(crate) fn group_key<'a>(strategy: &UpdateStrategy, labels: &'a Labels) -> Vec<&'a str> {
    strategy.match_label_keys.iter().map(|key| labels.get(key).map_or("", String::as_str)).collect()
}

pub(crate) fn absences<'a>(
    input: &Input<'a>,
    owners: &Owners<'a>,
    vacancies: &[Vacancy],
    sightings: &mut Sightings,
    now: Timestamp,
) -> Vec<Absence<'a>> {
    let recorded: HashSet<_> = vacancies.iter().map(|it| &it.record.uid).collect();
    let mut evicted = HashMap::<_, u32>::new();
    for workload in vacancies.iter().filter_map(|it| owners.topmost(&it.record.owner)) {
        *evicted.entry(&workload.uid).or_default() += 1;
    }
    let mut absences = BTreeMap::new();
    for pod in input.pods.iter().map(|(seen, _)| seen.pod) {
        let (uid, pods, who): (_, _, &dyn ToString) = match pod.owner.as_ref().filter(|it| it.kind.is_some())
        {
            Some(owner) => {
                let Some(workload) = owners.topmost(&owner.uid) else { continue };
                let pods =
                    owners.absent(workload).saturating_sub(evicted.get(&workload.uid).copied().unwrap_or(0));
                (&workload.uid, pods, workload)
            }
            // Nobody says whether it is wanted.
            None if pod.life == Life::Terminating && !recorded.contains(&pod.uid) => (&pod.uid, 1, &pod.name),
            None => continue,
        };
        if pods > 0 && selector::matches(&input.set.spec.selector, &pod.labels) {
            let since = sightings.since(uid).unwrap_or(now);
            let new = || Absence { who: who.to_string(), pods, since, groups: BTreeSet::new() };
            let group = group_key(&input.set.spec.update_strategy, &pod.labels);
            absences.entry(uid.as_str()).or_insert_with(new).groups.insert(group);
        }
    }
    sightings.update(absences.keys().copied(), now);
    absences.into_values().collect()
}

pub(crate) fn groups<'a>(
    strategy: &UpdateStrategy,
    members: &'a [Member<'a>],
    vacancies: &'a [Vacancy<'a>],
    absences: &'a [Absence<'a>],
) -> Vec<Group<'a>> {
    let mut groups = BTreeMap::<_, Group>::new();
    for member in members {
        groups.entry(group_key(strategy, &member.seen.pod.labels)).or_default().members.push(member);
    }
    for vacancy in vacancies {
        let key = vacancy.record.group.iter().map(String::as_str).collect();
        groups.entry(key).or_default().vacancies.push(vacancy);
    }
    for (key, group) in &mut groups {
        group.absences = absences.iter().filter(|absence| absence.groups.contains(key)).collect();
    }
    groups.into_values().collect()
}

impl Group<'_> {
    pub fn size(&self) -> u32 {
        count(self.members.iter()) + count(self.vacancies.iter())
    }

    /// How many of the group's pods `amount` is. An invalid amount is none.
    pub fn share(&self, amount: &Amount) -> u32 {
        amount.of(self.size()).unwrap_or(0).min(self.size())
    }

    /// How many moves of this cost `maxUnavailable` allows, in a rollout that began at `started_at`.
    pub fn allowance(
        &self,
        cost: Cost,
        strategy: &UpdateStrategy,
        started_at: Timestamp,
        clock: &Clock,
    ) -> u32 {
        let is_overlooked =
            |since: Timestamp, stays_down: &dyn Fn() -> bool| match (cost.forward, cost.restarts) {
                (true, true) => false,
                (true, false) => since <= started_at || stays_down(),
                (false, true) => stays_down(),
                (false, false) => true,
            };
        let down = self.members.iter().filter(|member| match member.outage() {
            None => false,
            Some(Outage::Move) => true,
            Some(Outage::Unrelated) if member.seen.pod.ready => true,
            Some(Outage::Unrelated) => {
                !is_overlooked(member.seen.pod.ready_changed, &|| member.stays_down(strategy, clock))
            }
        });
        let evicted = self.vacancies.iter().filter(|vacancy| cost.restarts || !vacancy.halts());
        let absent = self.absences.iter().filter(|absence| {
            !is_overlooked(absence.since, &|| clock.elapsed(absence.since, strategy.unhealthy_seconds))
        });
        let absent: u32 = absent.map(|absence| absence.pods).sum();
        let wanted = self.size() + absent;
        let budget = strategy.max_unavailable.of(wanted).unwrap_or(0).min(wanted);
        budget.saturating_sub(count(down) + count(evicted) + absent)
    }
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
    /// It needs no pod to be healthy. The API server refuses to evict the last one all the same, once it is unready.
    pub needs_none: bool,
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
            needs_none: status.expected_pods > 0 && status.desired_healthy == 0,
        })
    }

    pub(crate) fn covers(&self, member: &Member) -> bool {
        selector::matches(&self.selector, &member.seen.pod.labels)
    }

    /// Its status lags behind our own restarts and evictions, so those are taken off here.
    pub(crate) fn left(&self, groups: &[Group]) -> u32 {
        let covered = || groups.iter().flat_map(|group| &group.members).filter(|member| self.covers(member));
        let moving = |member: &Member| member.stage.is_moving() || member.siblings.moving.is_some();
        let unseen = count(covered().filter(|member| member.seen.pod.ready && moving(member)));
        let owners: BTreeSet<_> = covered().filter_map(|member| member.owner()).collect();
        let evicted = groups
            .iter()
            .flat_map(|group| &group.vacancies)
            .filter(|it| owners.contains(it.record.owner.as_str()));
        let down = count(covered().filter(|member| !member.seen.pod.ready)) + count(evicted);
        self.allowed.min(self.slack.saturating_sub(down)).saturating_sub(unseen)
    }
}
