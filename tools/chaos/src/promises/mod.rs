//! The promises that the API's history can show to be broken. Each check is a function of the world before
//! and after one write.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use sluice_api::spec::Amount;
use sluice_tests::PodExt;

use crate::marks::Upset;
use crate::world::{Member, Pod, STALE, Set, World};

/// How long a pod may stay on a bad revision, whatever the faults.
pub const REPAIR: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    P1,
    P2,
    P3,
    P4,
    P5,
    P6,
    P7,
    P8,
    P9,
    P10,
    P11,
    P12,
    P13,
    /// The part of P6 that is counted apart: no application restarts unless a change asks for it.
    Restart,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub promise: Promise,
    pub what: String,
}

impl Promise {
    pub fn broken(self, what: impl Into<String>) -> Violation {
        Violation { promise: self, what: what.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.what)
    }
}

pub fn check(before: &World, after: &World) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut note =
        |promise: Promise, what: Option<String>| found.extend(what.map(|what| promise.broken(what)));
    for (name, set) in &after.sets {
        let old = before.sets.get(name);
        if old.is_none_or(|old| old.status != set.status) {
            note(Promise::P2, unproven_start(after, name, set));
            note(Promise::P3, overcounted(after, name, set));
            note(Promise::P3, bad_promotion(after, name, set));
            note(Promise::P6, old.and_then(|old| forgotten(name, old, set)));
            note(Promise::P6, wrongly_blamed(after, set));
        }
        for (pod, member) in after.members(name) {
            note(Promise::P4, unrepaired(after, pod, member));
            let Some(was) = before.pods.get(pod.name()).and_then(|pod| pod.members.get(name)) else {
                note(Promise::P2, wrong_start(set, pod, member));
                continue;
            };
            note(Promise::P6, went_back(pod, was, member));
            if member.taken && !was.taken {
                note(Promise::P2, past_budget(after, name, set));
            }
            if member.target.revision != was.target.revision {
                note(Promise::P2, past_quota(after, name, set, member));
            }
        }
    }
    for (name, pod) in &after.pods {
        note(Promise::Restart, before.pods.get(name).and_then(|was| restarted(was, pod)));
    }
    for (id, user) in after.in_use() {
        let kept = after.revisions.get(&id).is_some_and(|revision| revision.stored || revision.doomed);
        note(Promise::P7, (!kept).then(|| format!("revision {id} is gone, though {user} uses it")));
    }
    found
}

/// The most that `amount` can have meant, as pods come and go.
fn most(set: &Set, amount: impl Fn(u32) -> u32) -> usize {
    set.sizes.keys().map(|size| amount(*size)).max().unwrap_or(0) as usize
}

fn share(amount: &Amount, size: u32) -> u32 {
    amount.of(size).unwrap_or(0).min(size)
}

/// After a healthy pod was moved.
fn past_budget(world: &World, name: &str, set: &Set) -> Option<String> {
    let is_out = |pod: &Pod, member: &Member| {
        pod.upset != Some(Upset::Off) && (member.taken || world.now - pod.ready_at > STALE)
    };
    let out: Vec<_> = world.members(name).filter(|(p, m)| is_out(p, m)).map(|(pod, _)| pod.name()).collect();
    let budget = most(set, |size| share(&set.strategy.max_unavailable, size));
    (out.len() > budget).then(|| format!("{name} has {out:?} unavailable, and a budget of {budget}"))
}

/// After `moved` was given another revision.
fn past_quota(world: &World, name: &str, set: &Set, moved: &Member) -> Option<String> {
    let revision = moved.target.revision;
    let step = set.status.step.as_ref().and_then(|step| set.strategy.steps.get(step.number as usize - 1));
    let quota = most(set, |size| {
        (size - share(&set.strategy.partition, size)).min(step.map_or(size, |step| share(&step.pods, size)))
    });
    let quota = if set.status.update_revision == Some(revision) { quota } else { 0 };
    let given = world.members(name).filter(|(_, member)| member.target.revision == revision).count();
    (set.status.current_revision != Some(revision) && given > quota)
        .then(|| format!("{name} gave the unproven {revision} to {given} pods, and may give it to {quota}"))
}

/// New pods may start on an unproven revision only once it is meant for all, and one has accepted it.
fn unproven_start(world: &World, name: &str, set: &Set) -> Option<String> {
    let start = set.status.start_revision.filter(|start| Some(*start) != set.status.current_revision)?;
    let mut members = world.pods.values().filter_map(|pod| pod.members.get(name));
    let proved = members.any(|member| member.target.revision == start && member.is_confirmed());
    let for_all = set.strategy.partition.of(100) == Some(0)
        && set.status.step.as_ref().is_none_or(|step| step.number as usize > set.strategy.steps.len());
    (!proved || !for_all).then(|| format!("{name} starts new pods on the unproven {start}"))
}

fn wrong_start(set: &Set, pod: &Pod, member: &Member) -> Option<String> {
    (!set.starts.contains_key(&member.start))
        .then(|| format!("{} started on {}, which its set did not offer", pod.name(), member.start))
}

fn overcounted(world: &World, name: &str, set: &Set) -> Option<String> {
    let (update, counted) = (set.status.update_revision?, set.status.updated_replicas as usize);
    let lately_ready = world.pods.values().filter(|pod| pod.was_ready && world.now - pod.ready_at <= STALE);
    let members = lately_ready.filter_map(|pod| pod.members.get(name));
    let confirmed =
        members.filter(|member| member.target.revision == update && member.is_confirmed()).count();
    (counted > confirmed)
        .then(|| format!("{name} counts {counted} pods as updated to {update}, and {confirmed} are"))
}

fn bad_promotion(world: &World, name: &str, set: &Set) -> Option<String> {
    let current = set.status.current_revision.filter(|id| world.is_bad(*id))?;
    Some(format!("{name} made {current} current, which no pod can run"))
}

fn unrepaired(world: &World, pod: &Pod, member: &Member) -> Option<String> {
    let revision = member.target.revision;
    (world.is_bad(revision) && world.now - member.targeted_at > REPAIR)
        .then(|| format!("{} has been left on the bad {revision} for {REPAIR:?}", pod.name()))
}

fn forgotten(name: &str, old: &Set, new: &Set) -> Option<String> {
    let (old, new) = (&old.status, &new.status);
    let promotions =
        |status: &sluice_api::ConfigMapSetStatus| status.promotion.map(|promotion| promotion.count);
    let lost = if promotions(new) < promotions(old) {
        "a promotion"
    } else if old.update_revision != new.update_revision {
        return None;
    } else if old.failed_revision.is_some() && new.failed_revision.is_none() {
        "a failure"
    } else if old.step.as_ref().zip(new.step.as_ref()).is_some_and(|(old, new)| new.number < old.number) {
        "its step"
    } else {
        return None;
    };
    Some(format!("{name} has lost {lost}"))
}

fn wrongly_blamed(world: &World, set: &Set) -> Option<String> {
    let failed = set.status.failed_revision.filter(|id| !world.is_bad(*id))?;
    Some(format!("the good {failed} has failed: {}", set.status.failure.as_ref()?.message))
}

fn went_back(pod: &Pod, was: &Member, is: &Member) -> Option<String> {
    let reported = |member: &Member| member.report.as_ref().map(|report| report.assignment);
    let has_rebooted = is.undone.is_some() && reported(is) == Some(0);
    (is.assigned.number < was.assigned.number || (reported(is) < reported(was) && !has_rebooted))
        .then(|| format!("the record of {} went back to an earlier assignment", pod.name()))
}

fn restarted(was: &Pod, is: &Pod) -> Option<String> {
    let is_evicted = |pod: &Pod| {
        let mut conditions = pod.object.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.reason.as_deref() == Some("EvictionByEvictionAPI"))
    };
    if is_evicted(is) && !is_evicted(was) && is.upset != Some(Upset::Drained) {
        return Some(format!("{} was evicted", is.name()));
    }
    let restarts = is.object.restarts();
    (is.is_live() && restarts > was.object.restarts().max(is.restarts_allowed + is.reboots) && !is.poisoned)
        .then(|| format!("no change asked for restart {restarts} of {}", is.name()))
}
