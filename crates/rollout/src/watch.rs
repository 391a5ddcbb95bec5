//! Watching a change's canaries beside the pods that do not have it. A rollout and a rotation are judged alike.

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::spec::UpdateStrategy;
use sluice_api::status::Failure;
use sluice_api::trial::Watch;

use crate::clock::after;
use crate::member::Member;
use crate::stage::Observed;
use crate::trouble::{self, Trouble};
use crate::{Clock, blame, count};

/// How long the other pods are given to show a trouble that a canary which had been healthy has shown first.
const SHARING_SECONDS: u32 = 10;
/// With no pod to compare with, how long the exit behind a failed probe is waited for.
const LAG_SECONDS: u32 = 3;
/// How far apart a busy kubelet may report the signs of one crash.
const SETTLING_SECONDS: u32 = 10;

pub(crate) struct Watcher<'a> {
    pub strategy: &'a UpdateStrategy,
    pub canaries: Vec<&'a Member<'a>>,
    /// The pods without the change that Sluice is not moving, stand-ins included.
    pub others: Vec<Observed<'a>>,
    /// When the change was first tried.
    pub started_at: Timestamp,
    /// When the bake began, and how long it is.
    pub bake: Option<(Timestamp, u32)>,
    pub clock: &'a Clock,
}

#[derive(Debug)]
pub(crate) enum Finding {
    Nothing,
    /// The bake has to start again.
    Setback,
    /// The change goes no further for now, and is not blamed.
    Hold(Reason, String),
    Failed(Failure),
}

impl<'a> Watcher<'a> {
    pub fn judge(&self, watch: &mut Watch) -> Finding {
        let Self { strategy, clock, .. } = *self;
        if let Some(failure) = self.canaries.iter().find_map(|it| blame::refusal(it, clock.now)) {
            return Finding::Failed(failure);
        }
        let others = self.comparable(watch);
        if let Some(finding) = self.outage(&others, watch) {
            return finding;
        }
        let excused = watch.outage_ended_at.unwrap_or(Timestamp::MIN);
        let failure = self.canaries.iter().find_map(|it| blame::failure(it, excused, strategy, clock));
        let mut finding = Finding::Nothing;
        match (failure.map(|it| it.failure(clock.now)), watch.setbacks.len()) {
            (Some(failure), setbacks) if setbacks == 0 || failure.reason == Reason::Unhealthy => {
                return Finding::Failed(failure);
            }
            (Some(failure), 1) => watch.setbacks.push(failure),
            (None, 0 | 1) => {
                if let Some(setback) = self.setback(excused, watch.setbacks.first()) {
                    watch.setbacks.push(setback.failure(clock.now));
                    finding = Finding::Setback;
                }
            }
            _ => {}
        }
        watch.setbacks.last_mut().into_iter().for_each(|last| self.complete(last));
        let Some(last) = watch.setbacks.get(1) else { return finding };
        let message = format!("{}, its second fault in one bake", last.message);
        let seconds = if others.is_empty() { LAG_SECONDS } else { SHARING_SECONDS };
        if clock.elapsed(last.at, seconds.min(strategy.unhealthy_seconds)) {
            Finding::Failed(Failure { at: clock.now, message, ..last.clone() })
        } else {
            Finding::Hold(Reason::Baking, format!("{message}; it fails unless the other pods do too"))
        }
    }

    /// The kubelet may report a failed probe first, and only then the exit that caused it.
    fn complete(&self, setback: &mut Failure) {
        let uid = setback.evidence.as_ref().filter(|it| it.exit_code.is_none()).map(|it| &it.uid);
        let crash = self
            .canaries
            .iter()
            .find(|it| Some(&it.seen.pod.uid) == uid)
            .and_then(|it| trouble::last_crash(&it.seen));
        let is_that_spell = |crash: &Trouble| {
            after(crash.at(), SETTLING_SECONDS) >= setback.at
                && self.bake.is_none_or(|(began, _)| crash.at() <= began)
        };
        if let Some(crash) = crash.filter(is_that_spell) {
            *setback = crash.failure(setback.at);
        }
    }

    /// A crash, or the start of a spell of unreadiness, during the bake. The kubelet's times have whole seconds only.
    fn setback(&self, excused: Timestamp, earlier: Option<&Failure>) -> Option<Trouble<'a>> {
        let (began, seconds) = self.bake?;
        self.canaries.iter().find_map(|member| {
            let since = blame::answerable_since(member)?.max(began).max(excused);
            // Readiness can flicker as a container comes back, and that is no new spell.
            let is_new =
                |it: &Trouble| earlier.is_none_or(|earlier| it.at() > after(earlier.at, SETTLING_SECONDS));
            let unready =
                trouble::unready(&member.seen).filter(|it| trouble::was_ready(it.pod) && is_new(it));
            let mut troubles = trouble::last_crash(&member.seen).into_iter().chain(unready);
            troubles.find(|it| since < it.at() && it.at() < after(began, seconds))
        })
    }

    /// The other pods that can tell of an outage, each with its trouble.
    fn comparable(&self, watch: &mut Watch) -> Vec<Option<Trouble<'a>>> {
        let since = watch.outage_since.unwrap_or(self.started_at);
        let was_up = |it: &&Observed| it.pod.ready || it.pod.ready_changed.as_second() >= since.as_second();
        let mut others: Vec<_> = self.others.iter().filter(was_up).collect();
        // One that reads its sources live has the change too, so it is heard only until it has been replaced.
        if others.iter().any(|it| !it.membership.injected.live) {
            others.retain(|it| !it.membership.injected.live);
        }
        let is_open = watch.outage_since.is_some();
        if self.canaries.is_empty() && !is_open {
            let crashing =
                count(others.iter().filter_map(|it| trouble::crash_loop(it, self.strategy, self.clock)));
            watch.crashing_before = if crashing * 2 > count(others.iter()) { 0 } else { crashing };
        }
        let troubles = others.into_iter().map(|it| (it.pod.ready, self.trouble(it, Timestamp::MIN, is_open)));
        // A pod that is starting, or whose node is silent, says nothing either way.
        let mut troubles: Vec<_> =
            troubles.filter(|(ready, it)| *ready || it.is_some()).map(|(_, it)| it).collect();
        troubles.sort_by_key(Option::is_none);
        let chronic = troubles.iter().flatten().take(watch.crashing_before as usize).count();
        troubles.split_off(chronic)
    }

    /// What has lately gone wrong in the pod, after `since`. In an outage a pod that has yet to turn Ready counts at once.
    fn trouble(&self, seen: &Observed<'a>, since: Timestamp, in_outage: bool) -> Option<Trouble<'a>> {
        let crash = trouble::recent_crash(seen, self.strategy, self.clock).filter(|it| it.at() >= since);
        crash.or_else(|| {
            let unready = trouble::unready(seen)?;
            let is_overdue = |started| {
                self.clock
                    .elapsed(after(started, unready.container.allowance), self.strategy.unhealthy_seconds)
            };
            (in_outage || trouble::was_ready(seen.pod) || unready.container.started().is_some_and(is_overdue))
                .then_some(unready)
        })
    }

    /// The others share the canaries' trouble if at least half as large a part of them has any.
    fn outage(&self, others: &[Option<Trouble>], watch: &mut Watch) -> Option<Finding> {
        let was_open = watch.outage_since.is_some();
        let fair = || self.canaries.iter().filter(|it| blame::is_a_fair_test(it));
        let hurt = |it: &&Member<'a>| {
            let assigned = Timestamp::from_second(it.assigned_at().as_second()).ok()?;
            self.trouble(&it.seen, assigned, false)
        };
        let hurt: Vec<_> = fair().filter_map(hurt).collect();
        let (part, whole) = if hurt.is_empty() { (1, 1) } else { (hurt.len(), fair().count()) };
        let troubled = others.iter().flatten().count();
        let is_shared = troubled > 0 && 2 * troubled * whole >= part * others.len();
        if !is_shared || (hurt.is_empty() && !was_open) {
            if watch.outage_since.take().is_some() {
                watch.outage_ended_at = Some(self.clock.now);
            }
            return None;
        }
        watch.outage_since.get_or_insert(self.started_at);
        watch.setbacks.clear();
        let (Some(own), Some(other)) = (hurt.first(), others.iter().flatten().next()) else {
            return Some(Finding::Nothing);
        };
        let message = format!(
            "{}, but pods that were not given the change fail too ({troubled} of {}), so the cause is elsewhere: {}",
            own.describe(),
            others.len(),
            other.describe()
        );
        Some(Finding::Hold(Reason::OutageElsewhere, message))
    }
}

/// The pods to compare canaries with: those whose revision `lacks_it`, and that no set is moving.
pub(crate) fn others<'a>(
    members: &[Member<'a>],
    stand_ins: impl Iterator<Item = Observed<'a>>,
    lacks_it: impl Fn(sluice_api::revision::Id) -> bool,
) -> Vec<Observed<'a>> {
    let at_rest = members.iter().filter(|it| !it.stage.is_moving() && it.siblings.moving.is_none());
    let all = at_rest.map(|it| it.seen).chain(stand_ins);
    all.filter(|it| lacks_it(it.membership.held())).collect()
}
