//! What happens in a pod: its agent with the hub behind it, its application, and the kubelet.

use jiff::{SignedDuration, Timestamp};
use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::revision::Id;
use sluice_api::spec::{Activation, Delivery};
use sluice_api::template::Fingerprint;
use sluice_rollout::pod::{Container, Exit, Life, Membership, Pod, State};
use sluice_rollout::restart;
use sluice_rollout::stage::{self, Observed, Stage};

use super::{Bug, Set, World};

/// An image that needs a version which starts with `new`. No other can read one.
pub const NEW_IMAGE: u32 = 100;

/// How long an application runs on what it has loaded before a late fault shows.
const LATENCY: SignedDuration = SignedDuration::from_secs(20);

/// The lists have one entry for each set.
#[derive(Clone, Debug)]
pub struct ModelPod {
    /// As the API server has it.
    pub pod: Pod,
    pub reports: Vec<Option<PodReport>>,
    pub connected: bool,
    pub fault: Option<Fault>,
    pub edits: EditPolicy,
    pub agents: Vec<Agent>,
    /// What the application runs on.
    pub loaded: Vec<Id>,
    loaded_at: Timestamp,
    /// Since when a silent kubelet has had it as Ready. It reports that time again when it returns.
    ready_before: Option<Timestamp>,
    /// The set has moved the pod while it served, and it has not served since.
    pub taken: Vec<bool>,
    /// The revision that its template named.
    pub template: Option<Id>,
    pub fingerprint: Fingerprint,
    /// Its controller deletes it before any other Ready pod.
    pub is_cheapest: bool,
}

/// What is wrong with a pod whatever its files say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Standby,
    Unschedulable,
    Crashes,
    /// The node controller has marked it unready, and nothing more is heard of it.
    NodeSilent,
}

/// How an application fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ailment {
    CrashesAtOnce,
    CrashesLater,
    TurnsUnready,
}

/// What admission does with an edit of the pod's image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditPolicy {
    Allows,
    Refuses,
    /// It refuses the edit, though not its dry run.
    RefusesLate,
    Undoes,
    Conflicts,
}

#[derive(Clone, Debug)]
pub struct Agent {
    number: u32,
    assigned: Id,
    pub delivered: Id,
    pub accepted: Id,
    phase: Phase,
    request: String,
    /// The request is for the files in place, and has yet to be completed.
    is_asking: bool,
    effect_due: bool,
    pub is_drained: bool,
    /// The hub has said that the leader is carrying the request out.
    has_begun: bool,
}

impl Agent {
    fn seeded(start: Id) -> Self {
        Self {
            number: 0,
            assigned: start,
            delivered: start,
            accepted: start,
            phase: Phase::Accepted,
            request: String::new(),
            is_asking: false,
            effect_due: false,
            is_drained: false,
            has_begun: false,
        }
    }

    fn place(&mut self, revision: Id) {
        if std::mem::replace(&mut self.delivered, revision) != revision {
            self.effect_due = true;
            self.withdraw();
        }
    }

    fn withdraw(&mut self) {
        if std::mem::take(&mut self.is_asking) {
            self.request.clear();
        }
    }

    fn enter(&mut self, phase: Phase) {
        if self.phase != Phase::Refused {
            self.phase = phase;
        }
    }

    fn give_up(&mut self) {
        self.withdraw();
        self.enter(Phase::Applying);
        self.place(self.accepted);
        self.is_drained = false;
    }

    /// The hub's record of what the agent says.
    fn report(&self, before: Option<&PodReport>, now: Timestamp) -> PodReport {
        let before = before.cloned().unwrap_or_default();
        let is_news = (before.assignment, before.phase) != (self.number, self.phase);
        PodReport {
            assignment: self.number,
            assigned_revision: Some(self.assigned),
            delivered_revision: Some(self.delivered),
            accepted_revision: Some(self.accepted),
            phase: self.phase,
            since: if is_news { Some(now) } else { before.since },
            restart_request: self.request.clone(),
            lost_assignment: stage::lost_assignment(&before, self.number, self.phase),
            ..PodReport::default()
        }
    }
}

impl ModelPod {
    pub fn new(pod: Pod, template: Option<Id>, fingerprint: Fingerprint) -> Self {
        let starts: Vec<_> = pod.sets.iter().map(|membership| membership.injected.start).collect();
        let pod = Pod { containers: vec![Container { name: "main".into(), ..Container::default() }], ..pod };
        Self {
            reports: vec![None; starts.len()],
            connected: true,
            fault: None,
            edits: EditPolicy::Allows,
            agents: starts.iter().copied().map(Agent::seeded).collect(),
            taken: vec![false; starts.len()],
            loaded: starts,
            loaded_at: pod.created,
            ready_before: None,
            template,
            fingerprint,
            is_cheapest: false,
            pod,
        }
    }

    /// Of the first set.
    pub fn membership(&self) -> &Membership {
        &self.pod.sets[0]
    }

    pub fn observed(&self, set: usize) -> Observed<'_> {
        let connected = self.connected && self.reports[set].is_some();
        Observed {
            pod: &self.pod,
            membership: &self.pod.sets[set],
            report: self.reports[set].as_ref(),
            connected,
        }
    }

    pub fn is_serving(&self) -> bool {
        self.pod.life == Life::Serving
    }

    pub fn is_running(&self) -> bool {
        matches!(self.pod.life, Life::Serving | Life::Detached)
    }

    /// The phase that it has reported for its present assignment.
    pub fn phase(&self, set: usize) -> Option<Phase> {
        let membership @ Membership { revision, assignment, .. } = &self.pod.sets[set];
        if membership.activation() == Activation::Replacement {
            return assignment.keeps.is_none().then_some(Phase::Accepted);
        }
        let report = self.reports[set].as_ref()?;
        ((report.assignment, report.assigned_revision) == (assignment.number, Some(*revision)))
            .then_some(report.phase)
    }

    /// Whether it has accepted its assignment, or has been told to give it up.
    pub fn is_at_rest(&self, set: usize) -> bool {
        self.phase(set) == Some(Phase::Accepted) || self.pod.sets[set].assignment.suspended
    }

    pub fn set_health(&mut self, state: State, ready: bool, now: Timestamp) {
        let container = &mut self.pod.containers[0];
        if state == State::Crashed {
            let (id, started) = (container.id.clone(), container.started().unwrap_or(now));
            container.exit =
                Some(Exit { id, started, at: now, code: 1, reason: Some("Error".into()) }.into());
        }
        (container.state, container.ready) = (state, ready);
        let ready = ready && !self.agents.iter().any(|agent| agent.is_drained);
        if std::mem::replace(&mut self.pod.ready, ready) != ready {
            self.pod.ready_changed = now;
        }
    }

    pub fn terminate(&mut self, now: Timestamp) {
        self.pod.life = Life::Terminating;
        self.pod.grace_ends.get_or_insert(now + SignedDuration::from_secs(30));
    }

    /// As if its container had crashed, been restarted and crashed again.
    pub fn crash_twice(&mut self, now: Timestamp) {
        self.pod.containers[0].restarts += 1;
        self.set_health(State::Crashed, false, now);
    }

    /// Its processes die and its memory is emptied.
    pub fn reboot(&mut self, now: Timestamp) {
        self.agents =
            self.pod.sets.iter().map(|membership| Agent::seeded(membership.injected.start)).collect();
        (self.pod.seeded, self.connected) = (Some(now), false);
        self.set_health(State::Idle, false, now);
    }

    /// One step of one set's agent. Returns what it should not have done.
    fn run_agent(&mut self, index: usize, set: &Set, now: Timestamp, bug: Option<Bug>) -> Option<String> {
        let (membership, mut agent) = (&self.pod.sets[index], self.agents[index].clone());
        if !self.connected {
            if agent.is_drained && !agent.has_begun {
                self.agents[index].give_up();
            }
            return None;
        }
        let report = agent.report(self.reports[index].as_ref(), now);
        let seen = Observed { pod: &self.pod, membership, report: Some(&report), connected: true };
        // The hub sends such a pod nothing at all.
        if seen.stage() == Stage::Replacing {
            self.reports[index] = Some(report);
            return None;
        }
        let is_sent = seen.stage() != Stage::Reset || bug == Some(Bug::DrainAfterReboot);
        if is_sent && membership.assignment.number > agent.number {
            (agent.number, agent.assigned, agent.phase) =
                (membership.assignment.number, membership.revision, Phase::Applying);
        }
        let target = if agent.phase == Phase::Refused { agent.accepted } else { agent.assigned };
        let mut violation = None;
        if membership.activation() != Activation::Restart {
            agent.place(target);
            (self.loaded[index], agent.effect_due) = (target, false);
        } else if restart::containers(&seen).next().is_none() {
            agent.place(target);
            agent.effect_due = false;
        } else if agent.is_asking && agent.delivered == target {
            agent.enter(Phase::Restarting);
            agent.has_begun = restart::started(&seen) == Some(&agent.request);
            if restart::completed(&seen).is_some_and(|done| done.request == agent.request) {
                (agent.is_asking, agent.effect_due) = (false, self.loaded[index] != target);
            } else if membership.assignment.suspended && !agent.has_begun {
                agent.give_up();
            }
        } else if agent.effect_due || agent.delivered != target {
            if membership.assignment.suspended {
                agent.give_up();
            } else if agent.is_drained {
                agent.place(target);
                (agent.request, agent.is_asking, agent.has_begun) =
                    (format!("{}/{now}", agent.number), true, false);
                agent.enter(Phase::Restarting);
            } else {
                if report.lost_assignment >= Some(agent.number) {
                    violation = Some(format!(
                        "P2: {} drains for an assignment from before its reboot",
                        self.pod.name
                    ));
                }
                agent.is_drained = true;
                agent.enter(Phase::Draining);
            }
        }
        if agent.delivered == target && !agent.effect_due {
            let (content, loaded) = (set.content_of(target), set.content_of(self.loaded[index]));
            if agent.phase != Phase::Refused
                && target != agent.accepted
                && content.version.starts_with("refused")
            {
                agent.phase = Phase::Refused;
                if membership.activation() != Activation::Restart {
                    (agent.delivered, self.loaded[index]) = (agent.accepted, agent.accepted);
                }
            } else {
                let is_running = self.pod.containers[0].started().is_some();
                if is_running && (&content.version, &content.password) != (&loaded.version, &loaded.password)
                {
                    violation =
                        Some(format!("P3: {} confirms {content:?} and runs {loaded:?}", self.pod.name));
                }
                agent.enter(Phase::Accepted);
                (agent.accepted, agent.is_drained) = (target, false);
            }
        }
        self.reports[index] = Some(agent.report(Some(&report), now));
        self.agents[index] = agent;
        violation
    }

    /// Starts the container if it is down or its image was edited, and probes it.
    fn run_kubelet(&mut self, sets: &[Set], outage: Option<Ailment>, backoff_seconds: i64, now: Timestamp) {
        let is_edited =
            (0..sets.len()).any(|set| self.observed(set).is_being_replaced(&self.pod.containers[0]));
        let main = &mut self.pod.containers[0];
        let has_crashed = main.state == State::Crashed;
        let is_waiting = |exit: &Exit| now.duration_since(exit.at).as_secs() < backoff_seconds;
        if has_crashed && !is_edited && main.restarts > 0 && main.exit.as_deref().is_some_and(is_waiting) {
            return;
        }
        if is_edited || main.started().is_none() {
            main.restarts += u32::from(is_edited || has_crashed);
            (main.id, main.state) = (Some(format!("{now}/{}", main.restarts)), State::Running(now));
            (self.loaded, self.loaded_at) = (self.agents.iter().map(|agent| agent.delivered).collect(), now);
        }
        let state = main.state.clone();
        let contents = || sets.iter().zip(&self.loaded).map(|(set, id)| set.content_of(*id));
        let has = |word| contents().any(|it| it.version.starts_with(word) || it.password.starts_with(word));
        let is_misfit =
            contents().any(|it| it.version.starts_with("new") != (self.fingerprint.body == NEW_IMAGE));
        let is_late = now.duration_since(self.loaded_at) >= LATENCY;
        let is_unpaired = contents().any(|it| (it.version == "paired") != (it.password == "paired"));
        let crashes = has("crash")
            || is_unpaired
            || is_misfit
            || self.fault == Some(Fault::Crashes)
            || outage == Some(Ailment::CrashesAtOnce);
        if crashes || (is_late && (has("late") || outage == Some(Ailment::CrashesLater))) {
            self.set_health(State::Crashed, false, now);
        } else {
            let is_dull = (is_late && has("dull")) || outage == Some(Ailment::TurnsUnready);
            self.set_health(state, self.fault.is_none() && !is_dull, now);
        }
    }
}

impl World {
    /// One step of each of a pod's agents, and one of the kubelet.
    pub fn run_pod(&mut self, name: &str) {
        self.now += SignedDuration::from_micros(1);
        let placed = self.pods.values().filter(|pod| pod.pod.containers[0].id.is_some()).count();
        let is_full = self.controller.is_crowded && placed >= self.controller.wanted as usize;
        let Some(pod) = self.pods.get_mut(name) else { return };
        if !pod.is_running() && pod.fault != Some(Fault::NodeSilent) {
            return drop(self.pods.remove(name));
        }
        pod.pod.unschedulable =
            pod.fault == Some(Fault::Unschedulable) || (is_full && pod.pod.containers[0].id.is_none());
        if pod.pod.unschedulable {
            return;
        }
        if pod.fault == Some(Fault::NodeSilent) {
            if std::mem::take(&mut pod.pod.ready) {
                pod.ready_before = Some(std::mem::replace(&mut pod.pod.ready_changed, self.now));
            }
            return pod.connected = false;
        }
        if let Some(since) = pod.ready_before.take() {
            (pod.pod.ready, pod.pod.ready_changed) = (true, since);
        }
        let loaded = pod.loaded.clone();
        for (index, set) in self.sets.iter().enumerate() {
            if pod.pod.sets[index].delivery() == Delivery::Agent {
                self.violations.extend(pod.run_agent(index, set, self.now, self.bug));
            }
        }
        if pod.loaded != loaded {
            pod.loaded_at = self.now;
        }
        pod.run_kubelet(&self.sets, self.outage, self.backoff_seconds, self.now);
        for index in 0..self.sets.len() {
            pod.taken[index] &= !(pod.pod.ready && pod.is_at_rest(index));
        }
    }
}
