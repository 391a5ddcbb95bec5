//! The promises, checked on what the model knows and with none of the product's own reckoning. What Sluice has
//! done counts as it really is, however stale the leader's view. Failures and scaling count as far as the leader
//! can know of them.

use jiff::SignedDuration;
use sluice_api::ConfigMapSetStatus;
use sluice_api::pod_status::Phase;
use sluice_api::revision::Id;
use sluice_api::spec::{Amount, Effect};
use sluice_api::status::Reservation;
use sluice_rollout::Decision;
use sluice_rollout::pod::{Life, Membership, Pod};
use sluice_rollout::workload::Strategy;

use super::{ModelPod, Pods, Set, Shape, World};

fn share(amount: &Amount, total: usize) -> usize {
    (amount.of(total as u32).unwrap() as usize).min(total)
}

/// The rollout that a revision belongs to.
fn line(set: &Set, id: Id) -> (&str, &str) {
    (&set.content_of(id).version, &set.content_of(id).remark)
}

impl World {
    fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violations.push(violation());
        }
    }

    pub(super) fn check_decision(&mut self, index: usize, view: &Pods, decision: &Decision) {
        let set = &self.sets[index];
        let (Some(before), after) = (&set.object.status, &decision.status) else { return };
        let (update, current) = (after.update_revision.unwrap(), after.current_revision.unwrap());
        let is_held = set.object.spec.update_strategy.partition != Amount::Count(0) || set.is_invalid;
        let is_rollback =
            set.object.metadata.annotations.iter().flatten().any(|(key, _)| key.ends_with("rollback"));
        // The end of a probation goes back to what every pod had before.
        let earlier = before.last_good_revision.into_iter().chain(
            before
                .rotation
                .iter()
                .flat_map(|it| it.earlier.map(|it| it.previous).into_iter().chain([it.previous])),
        );
        let is_undone = earlier.map(|id| line(set, id)).any(|it| it == line(set, current))
            && (before.comparison.is_some()
                || view.values().any(|pod| pod.pod.containers[0].exit.is_some() || !pod.pod.ready));
        let is_promoted =
            line(set, current) != line(set, before.current_revision.unwrap()) && !is_rollback && !is_undone;
        let serving = || view.values().filter(|pod| pod.is_serving());
        let by_workload = set.object.spec.effect_policy.kind == Effect::RollingUpdate;
        let is_confirmed = |pod: &&ModelPod| {
            pod.pod.ready
                && pod.pod.sets[index].revision == update
                && (by_workload || pod.phase(index) == Some(Phase::Accepted))
        };
        let confirmed = serving().filter(is_confirmed).count();
        let needed_pods = after.rollout.as_ref().unwrap().needs_pods && serving().count() > 0;

        let mut found = Vec::new();
        // The exception to P2 and P3: the template has just changed in more than annotations, or did so at most 10 s
        // before the edit and is still rolling out.
        let is_release = after.templates.iter().any(|seen| {
            let lead =
                after.rollout.as_ref().map_or(0, |it| it.started_at.duration_since(seen.seen_at).as_millis());
            let is_changed = before.templates.iter().any(|old| {
                old.template.body != seen.template.body
                    || (!old.earlier.is_empty() && (1..=10_000).contains(&lead))
            });
            let kept = before.templates.first().and_then(|old| old.kept_by(seen.template));
            let together = seen.release.map(|it| it.revision).or(kept);
            is_changed && together.is_some_and(|id| line(set, id) == line(set, current))
        });
        if is_held
            && ((is_promoted && !is_release)
                || (after.start_revision == Some(update) && line(set, update) != line(set, current)))
        {
            found.push("P2: a held revision is current, or offered to new pods".into());
        }
        let is_stale = |pod: &&ModelPod| {
            let (start, update) =
                (set.content_of(pod.pod.sets[index].injected.start), set.content_of(update));
            let is_replaced = set.object.spec.effect_policy.kind == Effect::Replace;
            (is_replaced && start.version != update.version)
                || ((is_replaced || set.has_variable) && start.password != update.password)
        };
        if serving().filter(is_confirmed).any(|pod| is_stale(&pod)) {
            found.push("P3: a pod passes for updated, and keeps other content for life".into());
        }
        if after.updated_replicas as usize > confirmed {
            found.push("P3: more pods count as updated than have confirmed".into());
        }
        if is_promoted
            && !is_release
            && needed_pods
            && confirmed < if by_workload { self.controller.wanted as usize } else { 1 }
        {
            found.push(format!("P3: a revision became current on {confirmed} pods"));
        }
        for reservation in after.reservations.iter().filter(|new| !before.reservations.contains(new)) {
            found.extend(self.past_budget(index, view, after, reservation));
            found.extend(self.past_quota(index, view, after, reservation));
            found.extend(self.past_one_canary(index, view, after, reservation));
            found.extend(self.across_templates(index, view, after, reservation));
        }
        found.extend(self.untold(index, view, after));
        found.extend(self.unearned(index, after).filter(|_| {
            !is_release
                && !is_rollback
                && !is_undone
                && before.templates.iter().chain(&after.templates).all(|it| it.release.is_none())
        }));
        self.violations.extend(found);
    }

    /// A pod of an older image is not given another edit while its workload is replacing it. A StatefulSet
    /// replaces none that is down.
    fn across_templates(
        &self,
        index: usize,
        view: &Pods,
        status: &ConfigMapSetStatus,
        new: &Reservation,
    ) -> Option<String> {
        let (set, moved) = (&self.sets[index], &view[&new.pod]);
        let kept = status.templates.first()?.kept_by(moved.pod.sets[index].injected.template?)?;
        let allowed = [kept, moved.pod.sets[index].revision].map(|id| line(set, id));
        let was_reserved = set.status().reservations.iter().any(|it| it.uid == new.uid);
        let is_stranded =
            moved.pod.ordinal().is_some() && (!moved.pod.ready || moved.phase(index) == Some(Phase::Refused));
        (!allowed.contains(&line(set, new.revision)) && !was_reserved && !is_stranded)
            .then(|| format!("{} is given another template's revision", new.pod))
    }

    /// The pods of the moved pod's group, each as it was seen and as it is, and its outstanding reservation.
    fn group<'a>(
        &'a self,
        index: usize,
        view: &'a Pods,
        status: &'a ConfigMapSetStatus,
        moved: &ModelPod,
    ) -> Vec<(&'a ModelPod, &'a ModelPod, Option<&'a Reservation>)> {
        let alike = view.values().filter(|pod| pod.is_serving() && pod.pod.labels == moved.pod.labels);
        let group = alike.map(|seen| {
            let real =
                self.pods.get(&seen.pod.name).filter(|real| real.pod.uid == seen.pod.uid).unwrap_or(seen);
            let number = real.pod.sets[index].assignment.number;
            (seen, real, status.reservations.iter().find(|it| it.uid == seen.pod.uid && it.number > number))
        });
        group.collect()
    }

    fn past_budget(
        &self,
        index: usize,
        view: &Pods,
        status: &ConfigMapSetStatus,
        new: &Reservation,
    ) -> Option<String> {
        let (set, moved) = (&self.sets[index], &view[&new.pod]);
        let (strategy, from) = (&set.object.spec.update_strategy, moved.pod.sets[index].revision);
        let is_recent = |since| {
            self.now.duration_since(since) < SignedDuration::from_secs(strategy.min_ready_seconds.into())
        };
        let is_settled = |pod: &ModelPod| pod.pod.ready && pod.phase(index) == Some(Phase::Accepted);
        let was_available = is_settled(moved)
            && new.number == moved.pod.sets[index].assignment.number + 1
            && !is_recent(moved.pod.ready_changed)
            && !moved.reports[index].as_ref().and_then(|report| report.since).is_some_and(is_recent);
        let (from, to) = (set.content_of(from), set.content_of(new.revision));
        let effect = set.object.spec.effect_policy.kind;
        // A surge takes nothing out, and is checked when the pod is detached.
        let surges = matches!(self.controller.strategy, Strategy::Rolling { surge: 1.., .. });
        let is_surged = |pod: &ModelPod, to: Id| {
            let (held, to) = (set.content_of(pod.pod.sets[index].injected.start), set.content_of(to));
            let has_changed = (effect == Effect::Replace && held.version != to.version)
                || ((effect == Effect::Replace || set.has_variable) && held.password != to.password);
            surges && (has_changed || pod.pod.sets[index].injected.live) && pod.pod.ready
        };
        if is_surged(moved, new.revision) {
            return None;
        }
        let is_strict = matches!(effect, Effect::ReStart | Effect::Replace)
            && from.version != to.version
            && status.current_revision != Some(new.revision);
        let group = self.group(index, view, status, moved);
        // A rollback or rotation in the same decision may overlook what this move may not, and is checked itself.
        let comes_after = |other: &Reservation| {
            is_strict && other.revision != new.revision && !set.status().reservations.contains(other)
        };
        let is_out = |(seen, real, reserved): &&(&ModelPod, &ModelPod, Option<&Reservation>)| {
            let is_moving =
                |set| real.taken[set] && !matches!(real.phase(set), Some(Phase::Accepted | Phase::Refused));
            if is_surged(seen, reserved.map_or(real.pod.sets[index].revision, |it| it.revision)) {
                return false;
            }
            // A pod that is down on a halted revision does not keep a rotation from the healthy ones.
            if status.failure.is_some()
                && !strategy.auto_rollback
                && !is_strict
                && !seen.pod.ready
                && Some(line(set, seen.pod.sets[index].revision))
                    == status.update_revision.map(|id| line(set, id))
            {
                return false;
            }
            let has_stopped = real.pod.sets[index].assignment.suspended || real.pod.seeded.is_some();
            (reserved.is_some_and(|it| !comes_after(it)) && is_settled(seen))
                || (is_moving(index) && !has_stopped)
                || (is_strict && !seen.pod.ready)
        };
        let absent = match self.controller.shape {
            Shape::Bare | Shape::Custom => 0,
            _ => (self.controller.wanted as usize)
                .saturating_sub(view.values().filter(|pod| pod.is_serving()).count()),
        };
        let out = group.iter().filter(is_out).count() + if is_strict { absent } else { 0 };
        let size = group.len() + absent.max(status.replacements.len());
        (was_available && out > share(&strategy.max_unavailable, size))
            .then(|| format!("P2: {out} of {size} pods are out"))
    }

    fn past_quota(
        &self,
        index: usize,
        view: &Pods,
        status: &ConfigMapSetStatus,
        new: &Reservation,
    ) -> Option<String> {
        let (set, moved) = (&self.sets[index], &view[&new.pod]);
        let (strategy, to) = (&set.object.spec.update_strategy, line(set, new.revision));
        let group = self.group(index, view, status, moved);
        let had_it = |pod: &ModelPod| line(set, pod.pod.sets[index].revision) == to;
        let was_reserved =
            set.status().reservations.iter().any(|it| it.uid == new.uid && line(set, it.revision) == to);
        let is_home = status.templates.iter().flat_map(|it| it.revisions()).any(|id| line(set, id) == to);
        if is_home || to == line(set, status.current_revision.unwrap()) || had_it(moved) || was_reserved {
            return None;
        }
        if status.comparison.as_ref().is_some_and(|it| it.revision == new.revision) {
            let controls = view.values().filter(|pod| {
                let Membership { revision, assignment, .. } = &pod.pod.sets[index];
                pod.is_serving()
                    && *revision == new.revision
                    && status.comparison.as_ref().is_some_and(|it| assignment.at >= it.since)
                    && pod.pod.uid != new.uid
            });
            return (controls.count() > 0
                && set.content_of(new.revision) != set.content_of(status.update_revision?))
            .then(|| "P2: a second pod is sent back for a comparison".into());
        }
        if Some(new.revision) != status.update_revision || status.failure.is_some() || set.is_invalid {
            return Some("P2: a revision that is not the live target is given".into());
        }
        let has_it = group
            .iter()
            .filter(|(_, real, reserved)| reserved.map_or(had_it(real), |it| line(set, it.revision) == to));
        let size = group.len() + status.replacements.len();
        let step = status.step.as_ref().and_then(|step| strategy.steps.get(step.number as usize - 1));
        let allowed =
            (size - share(&strategy.partition, size)).min(step.map_or(size, |step| share(&step.pods, size)));
        (has_it.count() > allowed).then(|| format!("P2: more than {allowed} pods have the update"))
    }

    /// After Sluice has taken `pod` away.
    pub(super) fn check_eviction(&mut self, index: usize, pod: &ModelPod, view: &Pods) {
        self.require(pod.pod.owner.is_some(), || "P12: a pod with no owner was removed".into());
        let is_protected = match self.controller.strategy {
            Strategy::Rolling { surge, .. } => surge > 0,
            Strategy::OnDelete | Strategy::Paused => true,
            Strategy::Recreate => false,
        };
        let is_replaced = pod.pod.sets[index].assignment.keeps.is_some();
        self.require(!(is_replaced && is_protected && pod.pod.ready), || {
            format!("P10: {} was evicted against its workload's strategy", pod.pod.name)
        });
        let (lost, size) = (self.controller.lost.len(), self.pods.len() + self.absent() as usize);
        let budget = share(&self.sets[index].object.spec.update_strategy.max_unavailable, size);
        if self.controller.shape == (Shape::StatefulSet { ordered: true }) {
            // It gives a pod back only once those ahead are Ready, so those may go however many are waiting.
            let ahead =
                view.values().filter(|it| it.is_serving() && it.pod.ready && it.pod.name < pod.pod.name);
            let holds = Some(ahead.count() as u32) == pod.pod.ordinal();
            self.require(holds, || {
                format!("P12: {} was taken while it could not be given back", pod.pod.name)
            });
        } else {
            self.require(lost <= budget, || format!("P12: {lost} pods are lost, with a budget of {budget}"));
        }
    }

    /// After Sluice has detached `pod`.
    pub(super) fn check_detachment(&mut self, pod: &ModelPod) {
        let surge = if let Strategy::Rolling { surge, .. } = self.controller.strategy { surge } else { 0 };
        let detached = self.detached();
        self.require(detached <= surge as usize, || {
            format!("P2: {detached} pods are detached, with a maxSurge of {surge}")
        });
        self.require(pod.pod.ready, || format!("{} was detached although it served nobody", pod.pod.name));
    }

    /// After Sluice has withdrawn or removed a detached pod: its successor is Ready, or no place is left for it to fill. One
    /// that is evicted to make room must be the only pod that is out.
    pub(super) fn check_retirement(&mut self, pod: &ModelPod, view: &Pods, makes_room: bool) {
        let (wanted, since) =
            (self.controller.wanted as usize, pod.pod.detachment.as_ref().unwrap().at.as_second());
        let ready = || view.values().filter(|it| it.is_running() && it.pod.ready);
        let newer = || view.values().filter(|it| it.is_serving() && it.pod.created.as_second() >= since);
        let absent = wanted.saturating_sub(view.values().filter(|it| it.is_serving()).count());
        let is_successor = |it: &ModelPod| {
            it.pod.sets.iter().any(|it| it.assignment.replaces.as_ref() == Some(&pod.pod.uid))
        };
        let stays = |it: &&ModelPod| it.pod.uid != pod.pod.uid && !self.retired.contains(&it.pod.uid);
        let is_standing_in = |it: &&ModelPod| it.pod.life == Life::Detached && stays(it);
        let holds = match self.controller.strategy {
            Strategy::Rolling { unavailable, .. } if makes_room => {
                unavailable > 0 && ready().count() >= wanted
            }
            _ => {
                !pod.pod.ready
                    || ready().filter(stays).count() >= wanted
                    || newer().any(|it| it.pod.ready && is_successor(it))
                    || absent + newer().filter(|it| !it.pod.ready).count()
                        <= view.values().filter(is_standing_in).count()
            }
        };
        self.require(holds, || {
            format!("P10: {} was removed before another served in its place", pod.pod.name)
        });
    }

    /// While the hub answers, a place that an eviction has left goes to one pod, and to the next one.
    pub(super) fn check_admission(&mut self, new: &Pod) {
        for (index, membership) in new.sets.iter().enumerate().filter(|(_, it)| !it.injected.live) {
            // A pod's place is given once. A trial's is for one serving pod at a time.
            let claims = |pod: &ModelPod, uid: &String| {
                pod.pod.sets[index].assignment.replaces.as_ref() == Some(uid)
                    && (pod.is_serving() || !uid.contains('/'))
            };
            let is_open = |uid| {
                !self.pods.values().any(|pod| claims(pod, uid) || (pod.pod.uid == *uid && pod.is_serving()))
            };
            let is_due = membership.injected.effect != Effect::RollingUpdate
                && !self.hub_is_silent
                && self.sets[index].status().replacements.iter().any(|it| {
                    is_open(&it.uid)
                        && ((new.owner.is_some() && new.ordinal().is_none()) || it.pod == new.name)
                });
            let holds = membership.assignment.replaces.as_ref().map_or(!is_due, is_open);
            self.require(holds, || format!("P12: {} has not been given the place that it is due", new.name));
        }
    }

    pub(super) fn check_collection(&mut self, index: usize, in_use: usize) {
        let (set, status) = (&self.sets[index], self.sets[index].status());
        let by_pods = self.pods.values().flat_map(|pod| {
            let (membership, agent) = (&pod.pod.sets[index], &pod.agents[index]);
            [
                membership.revision,
                membership.held(),
                membership.injected.start,
                agent.delivered,
                agent.accepted,
            ]
        });
        let mut needed = by_pods
            .chain(
                [
                    status.current_revision,
                    status.update_revision,
                    status.start_revision,
                    status.last_good_revision,
                ]
                .into_iter()
                .flatten(),
            )
            .chain(status.reservations.iter().map(|it| it.revision))
            .chain(status.replacements.iter().map(|it| it.revision));
        let (gone, kept) = (needed.find(|id| !set.revisions.contains_key(id)), set.revisions.len());
        let limit = set.object.spec.revision_history_limit as usize;
        self.require(gone.is_none(), || format!("P7: {gone:?} was removed"));
        // A revision in use keeps the head of its line as well.
        self.require(kept <= 2 * in_use + limit, || format!("{kept} revisions are kept for {in_use} in use"));
    }

    /// A decision that stands must stay the same until the time at which it asks to be made again.
    pub fn check_timer(&mut self, index: usize) {
        let (mut trial, mut standing) = (self.clone(), None);
        for _ in 0..5 {
            let (decision, notes, next) = trial.ask(index, &self.pods, self.now);
            let set = &mut trial.sets[index];
            if (set.status(), &set.notes) == (&decision.status, &notes) {
                standing = Some((decision, next));
                break;
            }
            (set.object.status, set.notes) = (Some(decision.status), notes);
        }
        let Some((first, next)) = standing else {
            return self.violations.push("a status keeps changing by itself".into());
        };
        let just_before =
            next.unwrap_or(self.now + SignedDuration::from_hours(1000)) - SignedDuration::from_nanos(1);
        let (later, ..) = trial.ask(index, &self.pods, just_before);
        let holds = (&first.status, &first.orders, &first.templates)
            == (&later.status, &later.orders, &later.templates);
        self.require(holds, || {
            format!("timer: the decision changes before {next:?}, from {first:?} to {later:?}")
        });
    }
}
