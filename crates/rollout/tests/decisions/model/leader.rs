//! The leader's pass, and the API server's answers to it.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sluice_api::Stall;
use sluice_api::condition::Reason;
use sluice_api::pod::Restart;
use sluice_api::revision::{Fate, Id, Stored};
use sluice_rollout::disruption::Action;
use sluice_rollout::history::{self, Line};
use sluice_rollout::notes::{Answer, Notes, Rebuff, Rebuffer};
use sluice_rollout::pod::Life;
use sluice_rollout::rotation::{self, Stock};
use sluice_rollout::siblings::Siblings;
use sluice_rollout::template::Edit;
use sluice_rollout::workload::{Census, OwnerKey};
use sluice_rollout::{Clock, Decision, Input, fleet};

use super::controller::{OWNER, REFUSAL};
use super::{Bug, Content, EditPolicy, Fault, ModelPod, Pods, Set, World};

fn id(of: impl Hash) -> Id {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish().into()
}

fn rebuffed(by: Rebuffer, message: &str) -> Answer {
    Answer::Rebuffed(Rebuff { by, message: message.into() })
}

impl Content {
    fn line(&self) -> Line {
        Line(id((&self.version, &self.remark)))
    }

    fn id(&self) -> Id {
        id((&self.version, &self.remark, &self.password))
    }
}

impl Set {
    /// Stores the update revision, keeps the heads on the password in force, and gives them candidates with the present one.
    pub(super) fn store_revisions(&mut self, now: Timestamp) {
        let (history, status, line) =
            (self.history(), self.object.status.clone().unwrap_or_default(), self.content.line());
        let current = history.current(&status).and_then(|(id, _)| history.head(id));
        let anew = history::is_anew(&self.object, &history, line);
        let stays =
            |head: &Stored| head.id != self.content.id() && (!anew || current.map(Line::from) == Some(line));
        if !self.is_invalid && !history.head(line.0).is_some_and(stays) {
            self.store(self.content.clone(), history.fate_as_head(self.content.id(), line, anew, now), now);
        }
        self.stock = Stock { applied: rotation::wanted(&status), ..Stock::default() };
        let in_force = self.stock.applied.into_iter().chain(current.map(|head| head.id));
        let in_force: Vec<_> = in_force.map(|id| self.content_of(id).password.clone()).collect();
        for head in self.history().heads() {
            let base = self.content_of(head.id).clone();
            let present = Content { password: self.content.password.clone(), ..base.clone() };
            let password = if in_force.contains(&base.password) { &in_force[0] } else { &present.password };
            let next = Content { password: password.clone(), ..base };
            self.store(next.clone(), self.history().fate_as_head(next.id(), next.line(), false, now), now);
            if present != next {
                self.stock.candidates.push(present.id());
                self.store(present.clone(), self.history().fate_as_candidate(present.id(), now), now);
            }
        }
    }

    fn store(&mut self, content: Content, fate: Fate, now: Timestamp) {
        let (id, line) = (content.id(), content.line());
        if let Some(stored) = self.revisions.get_mut(&id) {
            return Arc::make_mut(stored).fate = fate;
        }
        let files = ["config", "password", "remark"]
            .map(|path| json!({"path": path, "source": {"kind": "Secret", "name": "source"}, "latest": path == "password"}));
        let manifest = json!({"customVersion": content.version, "line": line.0, "files": files, "tracked": [{"name": "source"}]});
        let manifest = serde_json::from_value(manifest).unwrap();
        self.revisions
            .insert(id, Stored { set: self.name().into(), id, manifest, fate, created: now }.into());
        self.contents.insert(id, content);
    }
}

impl World {
    /// A pass as far as the status write, seeing `pods`.
    pub fn decide(&mut self, set: usize, pods: &Pods) -> Decision {
        self.now += SignedDuration::from_millis(1);
        self.sets[set].store_revisions(self.now);
        if self.bug == Some(Bug::ForgottenPod) {
            let records = self.sets[set].object.status.iter_mut().map(|status| &mut status.replacements);
            records.for_each(|all| all.retain(|it| it.expires_at.is_none_or(|at| at > self.now)));
        }
        let (decision, notes, _) = self.ask(set, pods, self.now);
        self.check_decision(set, pods, &decision);
        (self.sets[set].object.status, self.sets[set].notes) = (Some(decision.status.clone()), notes);
        decision
    }

    /// The decision at `now`, the notes after it, and when it asks to be made again.
    pub fn ask(&self, index: usize, pods: &Pods, now: Timestamp) -> (Decision, Notes, Option<Timestamp>) {
        let mut pods = Cow::Borrowed(pods);
        match self.bug {
            Some(Bug::HastyHandover) => {
                let new = pods.to_mut().values_mut().filter(|pod| pod.pod.containers[0].id.is_none());
                new.for_each(|pod| (pod.pod.ready, pod.pod.ready_changed) = (true, Timestamp::UNIX_EPOCH));
            }
            Some(Bug::CrashUnseen) => {
                let all = pods.to_mut().values_mut().flat_map(|pod| &mut pod.pod.containers);
                all.for_each(|it| (it.exit, it.restarts) = (None, 0));
            }
            Some(Bug::SilenceIsUnreadiness) => {
                let silent = pods.to_mut().values_mut().filter(|pod| pod.fault == Some(Fault::NodeSilent));
                silent.for_each(|pod| (pod.pod.containers[0].ready, pod.connected) = (false, true));
            }
            Some(Bug::TemplateIgnored) => {
                let all = pods.to_mut().values_mut().flat_map(|pod| &mut pod.pod.sets);
                all.for_each(|it| it.injected.template = Some(self.controller.fingerprint));
            }
            Some(Bug::ForgottenStandIn) if self.ready() >= self.controller.wanted as usize => {
                pods.to_mut().retain(|_, pod| pod.pod.life != Life::Detached);
            }
            _ => {}
        }
        let (set, mut census) = (&self.sets[index], Census::default());
        pods.values()
            .filter(|pod| pod.is_serving() && pod.pod.owner.is_some())
            .for_each(|_| census.add(OwnerKey::of(OWNER)));
        let siblings = |pod: &ModelPod| {
            let others = self.sets.iter().enumerate().filter(|(other, _)| *other != index);
            let siblings = Siblings::of(others.map(|(other, set)| (&set.object, pod.observed(other))));
            match self.bug {
                Some(Bug::EndlessEviction) => Siblings { evicting: None, unprepared: false, ..siblings },
                _ => siblings,
            }
        };
        let siblings: Vec<_> = pods.values().map(siblings).collect();
        let mut workloads = self.controller.workloads(&pods);
        if matches!(self.bug, Some(Bug::AbsenceIgnored | Bug::ForgottenPod)) {
            let evicted = set.object.status.as_ref().map_or(0, |status| status.replacements.len());
            let present = pods.values().filter(|pod| pod.is_serving()).count();
            let wanted = self.controller.wanted.min((present + evicted) as u32);
            workloads.iter_mut().for_each(|workload| Arc::make_mut(workload).wanted = wanted);
        }
        let mut disruption_budgets = self.disruption_budgets.clone();
        for budget in &mut disruption_budgets {
            let ready = pods.values().filter(|pod| pod.is_running() && pod.pod.ready).count() as u32;
            budget.needs_none = budget.slack >= self.controller.wanted;
            budget.allowed =
                budget.allowed.min((ready + budget.slack).saturating_sub(self.controller.wanted));
        }
        let (stall, history) = (Stall::new(Reason::InvalidFile, "invalid"), set.history());
        let update = match (set.is_invalid, self.bug) {
            (false, _) => Ok(history.head(set.content.line().0).map_or(set.content.id(), |head| head.id)),
            (true, Some(Bug::StalledEdit)) => Ok(set.status().update_revision.unwrap()),
            (true, _) => Err(&stall),
        };
        let input = Input {
            set: &set.object,
            history: &history,
            stock: &set.stock,
            update,
            sources: &[],
            contents: set,
            pods: &pods.values().map(|pod| pod.observed(index)).zip(&siblings).collect::<Vec<_>>(),
            uninjected: &[],
            workloads: &workloads,
            census: &census,
            disruption_budgets: &disruption_budgets,
            samples: &self.samples,
            flapping: None,
            unsuited: None,
            policies: &self.policies,
            is_settling: self.is_settling,
            hold: None,
        };
        let (mut notes, clock) = (set.notes.clone(), Clock::at(now));
        let ask = |standing| self.ledger.borrow_mut().ask(&set.key(), standing);
        let (decision, standing) = fleet::decide(&input, &mut notes, &clock, ask);
        self.standing.replace(standing);
        (decision, notes, if self.bug == Some(Bug::NoTimer) { None } else { clock.next() })
    }

    /// The rest of the pass. An assignment names the pod's `resourceVersion`, so it fails after any change to
    /// the pod that was `seen`, also to its status.
    pub fn carry_out(&mut self, set: usize, decision: &Decision, seen: &Pods) {
        let now = self.now;
        for (reservation, assignment) in decision.status.reservations.iter().zip(&decision.assignments) {
            let was = &seen[&reservation.pod];
            let answer = if self.api_fails {
                rebuffed(Rebuffer::Fault, "etcd")
            } else if let Some(pod) = self.pods.get_mut(&was.pod.name).filter(|it| it.pod == was.pod) {
                if was.is_at_rest(set) {
                    pod.taken[set] = was.pod.ready;
                }
                (pod.pod.sets[set].revision, pod.pod.sets[set].assignment) =
                    (reservation.revision, assignment.clone());
                self.assignments += 1;
                Answer::Done
            } else {
                Answer::Stale
            };
            self.sets[set].notes.note(&reservation.uid, answer, now);
        }
        for order in &decision.orders {
            let was = seen.values().find(|pod| pod.pod.uid == order.uid).unwrap();
            let answer = if self.api_fails {
                rebuffed(Rebuffer::Fault, "etcd")
            } else {
                self.act(set, was, seen, &order.action)
            };
            self.sets[set].notes.answered(&order.uid, &order.action, answer, now);
        }
        for (workload, edit) in &decision.templates {
            let answer = if self.api_fails { rebuffed(Rebuffer::Fault, "etcd") } else { Answer::Done };
            if answer == Answer::Done {
                self.controller.template = if let Edit::Name(id) = edit { Some(*id) } else { None };
            }
            self.sets[set].notes.note(&workload.uid, answer, now);
        }
        let set = &mut self.sets[set];
        if !decision.inquiries.is_empty() {
            let is_told = self.controller.is_refused && !self.controller.sends_no_events;
            set.notes.create_failed(OWNER, is_told.then(|| REFUSAL.into()));
        }
        for (id, fate) in &decision.fates {
            Arc::make_mut(set.revisions.get_mut(id).unwrap()).fate = fate.clone();
        }
        let annotations = set.object.metadata.annotations.get_or_insert_default();
        annotations.retain(|key, _| !decision.lapsed_commands.contains(&key.as_str()));
    }

    fn unchanged(&mut self, was: &ModelPod) -> Option<&mut ModelPod> {
        let state = |pod: &ModelPod| (pod.pod.uid.clone(), pod.pod.life, pod.pod.sets.clone());
        self.pods.get_mut(&was.pod.name).filter(|pod| state(pod) == state(was))
    }

    fn act(&mut self, set: usize, was: &ModelPod, view: &Pods, action: &Action) -> Answer {
        let is_protected = self.disruption_budgets.iter().any(|pdb| {
            let needed = self.controller.wanted.saturating_sub(pdb.slack) as usize;
            self.answering() < needed + usize::from(was.pod.ready) || self.answering() == 0
        });
        let now = self.now;
        let Some(pod) = self.unchanged(was) else { return Answer::Stale };
        match (action, pod.edits) {
            (Action::Evict { .. }, _) if is_protected => {
                return rebuffed(Rebuffer::DisruptionBudget, "needs more healthy pods");
            }
            (
                Action::Delete { .. }
                | Action::Detach(_)
                | Action::Reattach { .. }
                | Action::Withdraw
                | Action::Retire,
                _,
            ) if pod.pod != was.pod => return Answer::Stale,
            (Action::Detach(record), _) => {
                (pod.pod.life, pod.pod.detachment) = (Life::Detached, Some(Box::new(record.clone())));
                self.evictions += 1;
                self.check_detachment(was);
            }
            (Action::Reattach { revision, assignment }, _) => {
                (pod.pod.life, pod.pod.detachment, pod.taken[set]) = (Life::Serving, None, false);
                (pod.pod.sets[set].revision, pod.pod.sets[set].assignment) = (*revision, assignment.clone());
                for pod in self.pods.values_mut() {
                    for membership in &mut pod.pod.sets {
                        pod.is_cheapest |=
                            membership.assignment.replaces.take_if(|uid| *uid == was.pod.uid).is_some();
                    }
                }
                self.evictions += 1;
                self.scale(self.controller.wanted);
            }
            (Action::Retire | Action::Evict { .. }, _) if was.pod.life == Life::Detached => {
                pod.terminate(now);
                self.evictions += 1;
                self.check_retirement(was, view, matches!(action, Action::Evict { .. }));
                self.retired.push(was.pod.uid.clone());
            }
            // The kubelet undoes it at its next step.
            (Action::Withdraw, _) if was.pod.life == Life::Detached => {
                (pod.pod.ready, pod.pod.ready_changed) = (false, now);
                self.evictions += 1;
                self.check_retirement(was, view, false);
            }
            (Action::Withdraw | Action::Retire, _) => unreachable!("only a detached pod is retired"),
            (Action::Evict { .. } | Action::Delete { .. }, _) => {
                pod.terminate(now);
                self.evictions += 1;
                self.controller.lost.push(was.pod.ordinal());
                self.scale(self.controller.wanted);
                self.check_eviction(set, was, view);
            }
            (Action::Suspend(assignment), _) => pod.pod.sets[set].assignment = assignment.clone(),
            (Action::Restore { .. }, _) => unreachable!("the model's registry is never down"),
            (Action::Rehearse { .. } | Action::Restart { .. }, EditPolicy::Conflicts) => {
                return rebuffed(Rebuffer::Delay, "conflict");
            }
            (Action::Rehearse { .. }, EditPolicy::Allows | EditPolicy::RefusesLate) => {}
            (Action::Rehearse { .. }, _)
            | (Action::Restart { .. }, EditPolicy::Refuses | EditPolicy::RefusesLate) => {
                return Answer::Impossible("a policy refuses it".into());
            }
            (Action::Restart { .. }, _) if pod.pod.containers != was.pod.containers => return Answer::Stale,
            (Action::Restart { request, .. }, policy) => {
                let replaced =
                    pod.pod.containers[0].id.iter().map(|id| ("main".into(), id.clone())).collect();
                pod.pod.sets[set].restart =
                    Some(Restart { request: request.clone(), replaced, ..Restart::default() });
                // It may be undone after the answer, so the pod's own record has to tell.
                pod.pod.sets[set].edit_undone = policy == EditPolicy::Undoes;
            }
        }
        Answer::Done
    }

    /// Removes the revisions that nothing uses.
    pub fn collect(&mut self, index: usize) {
        let (set, history) = (&self.sets[index], self.sets[index].history());
        let mut in_use: std::collections::BTreeSet<_> = history::named_in(set.status()).collect();
        for pod in self.pods.values() {
            let report = pod.reports[index].as_ref();
            in_use.extend(history::used_by(&pod.pod, set.name(), report));
            in_use.extend(history.perhaps_run_by(&pod.pod, set.name(), report));
        }
        in_use.extend(self.controller.template);
        in_use.extend(&set.stock.candidates);
        let surplus = history.surplus(&in_use, set.object.spec.revision_history_limit);
        self.sets[index].revisions.retain(|id, _| !surplus.contains(id));
        self.check_collection(index, in_use.len());
    }
}
