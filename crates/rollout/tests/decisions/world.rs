//! A model of one set's cluster, with the leader's and the agents' parts as small steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sluice_api::command::Commands;
use sluice_api::condition::{Kind, Reason};
use sluice_api::pod::{Assignment, Injected};
use sluice_api::pod_status::{Phase, PodReport};
use sluice_api::revision::{Id, Stored};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_rollout::analysis::Sample;
use sluice_rollout::member::{Observed, answer};
use sluice_rollout::plan::DisruptionBudget;
use sluice_rollout::pod::{Container, Membership, Pod, State};
use sluice_rollout::revision::{Key, assemble};
use sluice_rollout::{Clock, Decision, History, Input, decide};

#[derive(Clone)]
pub struct World {
    pub now: Timestamp,
    pub set: ConfigMapSet,
    pub revisions: BTreeMap<Id, Arc<Stored>>,
    pub pods: BTreeMap<String, ModelPod>,
    pub disruption_budgets: Vec<DisruptionBudget>,
    pub samples: Vec<Sample>,
    /// Pods that are about to be evicted.
    pub evictions: Vec<String>,
    pub created: u32,
}

#[derive(Clone, Debug)]
pub struct ModelPod {
    pub pod: Pod,
    pub report: Option<PodReport>,
    pub connected: bool,
}

impl ModelPod {
    pub fn membership(&self) -> &Membership {
        &self.pod.sets[0]
    }

    pub fn observed(&self) -> Observed<'_> {
        Observed {
            pod: &self.pod,
            membership: self.membership(),
            report: self.report.as_ref(),
            connected: self.connected,
            moving_elsewhere: false,
            obstacle: None,
        }
    }

    pub fn revision(&self) -> Id {
        self.membership().revision
    }

    pub fn phase(&self) -> Option<Phase> {
        answer(self.membership(), self.report.as_ref()).map(|report| report.phase)
    }

    pub fn in_flight(&self) -> bool {
        self.membership().assignment.number > 0
            && !matches!(self.phase(), Some(Phase::Accepted | Phase::Refused))
    }

    pub fn set_health(&mut self, state: State, ready: bool, now: Timestamp) {
        let container = &mut self.pod.containers[0];
        container.restarts += u32::from(state == State::Crashed);
        (container.state, container.ready) = (state, ready);
        if std::mem::replace(&mut self.pod.ready, ready) != ready {
            self.pod.ready_changed = now;
        }
    }
}

impl World {
    /// A set on version `a`, with this many ready pods.
    pub fn new(pods: u32, strategy: Value) -> Self {
        let spec = json!({"selector": {}, "containers": [], "customVersion": "a", "effectPolicy": {"type": "HotUpdate"}, "updateStrategy": strategy});
        let mut world = Self {
            now: Timestamp::from_second(1_000_000).unwrap(),
            set: ConfigMapSet::new("web", serde_json::from_value(spec).unwrap()),
            revisions: BTreeMap::new(),
            pods: BTreeMap::new(),
            disruption_budgets: Vec::new(),
            samples: Vec::new(),
            evictions: Vec::new(),
            created: 0,
        };
        world.reconcile();
        for _ in 0..pods {
            let name = world.create_pod(world.status().start_revision.unwrap());
            world.run_agent(&name);
        }
        world.wait(100);
        world.reconcile();
        world
    }

    pub fn status(&self) -> &ConfigMapSetStatus {
        self.set.status.as_ref().unwrap()
    }

    pub fn reason(&self) -> Reason {
        self.status().reason(Kind::Ready).unwrap()
    }

    pub fn history(&self) -> History {
        self.revisions.values().cloned().collect()
    }

    pub fn version(&self, id: Id) -> &str {
        &self.revisions[&id].manifest.custom_version
    }

    /// The version that each pod is assigned, in the order of their names.
    pub fn versions(&self) -> String {
        self.pods.values().map(|pod| self.version(pod.revision())).collect::<Vec<_>>().join(" ")
    }

    pub fn pod(&mut self, index: usize) -> &mut ModelPod {
        self.pods.values_mut().nth(index).unwrap()
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    /// A version that starts with `refused` is refused by every pod, and one that starts with `crash` crashes it.
    pub fn edit(&mut self, version: &str) {
        self.set.spec.custom_version = version.into();
        self.set.metadata.generation = Some(self.set.metadata.generation.unwrap_or(0) + 1);
    }

    pub fn command(&mut self, commands: Commands) {
        let line = self.status().rollout.as_ref().unwrap().line;
        let given =
            commands.annotations(line).into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        self.set.metadata.annotations = Some(given.collect());
    }

    /// A pod that is starting.
    pub fn create_pod(&mut self, revision: Id) -> String {
        let name = format!("pod-{:03}", self.created);
        self.created += 1;
        let injected = Injected::new(&self.set, revision, vec!["main".into()], Vec::new());
        let membership = Membership {
            injected,
            revision,
            assignment: Assignment::default(),
            restart: None,
            pin: None,
            templated: false,
        };
        let pod = Pod {
            name: name.clone(),
            uid: name.clone(),
            created: self.now,
            ready_changed: self.now,
            containers: vec![Container { name: "main".into(), ..Container::default() }],
            sets: vec![membership],
            ..Pod::default()
        };
        self.pods.insert(name.clone(), ModelPod { pod, report: None, connected: true });
        name
    }

    /// The agent applies its assignment, and the application reacts to the files that it then has.
    pub fn run_agent(&mut self, name: &str) {
        let mut pod = self.pods[name].clone();
        let Membership { revision, assignment, injected, .. } = pod.membership().clone();
        let before =
            pod.report.as_ref().and_then(|report| report.accepted_revision).unwrap_or(injected.start);
        let refuses = self.version(revision).starts_with("refused") && revision != before;
        let holds = if refuses { before } else { revision };
        if pod.connected && pod.phase().is_none() {
            pod.report = Some(PodReport {
                assignment: assignment.number,
                assigned_revision: Some(revision),
                delivered_revision: Some(holds),
                accepted_revision: Some(holds),
                phase: if refuses { Phase::Refused } else { Phase::Accepted },
                since: Some(self.now),
                ..PodReport::default()
            });
        }
        let holds =
            pod.report.as_ref().and_then(|report| report.delivered_revision).unwrap_or(injected.start);
        match self.version(holds).starts_with("crash") {
            true => pod.set_health(State::Crashed, false, self.now),
            false => pod.set_health(State::Running(pod.pod.created), true, self.now),
        }
        self.pods.insert(name.into(), pod);
    }

    /// The leader's pass as far as the status write, seeing `pods`.
    pub fn decide(&mut self, pods: &BTreeMap<String, ModelPod>) -> Decision {
        self.now += SignedDuration::from_millis(1);
        let revision = assemble(&self.set.spec, &[], &Key::default()).unwrap();
        let rollout = self.set.status.as_ref().and_then(|status| status.rollout.as_ref());
        let anew = rollout.is_some_and(|rollout| rollout.line != revision.id);
        let fate = self.history().fate_as_head(revision.id, revision.id, anew, self.now);
        let created = self.revisions.get(&revision.id).map_or(self.now, |stored| stored.created);
        let stored =
            Stored { set: "web".into(), id: revision.id, manifest: revision.manifest, fate, created };
        self.revisions.insert(revision.id, stored.into());
        let observed = pods.values().map(ModelPod::observed);
        let input = Input {
            set: &self.set,
            history: &self.history(),
            update: Ok(revision.id),
            pods: &observed.collect::<Vec<_>>(),
            terminating: &[],
            uninjected: &[],
            evictions: &self.evictions,
            disruption_budgets: &self.disruption_budgets,
            samples: &self.samples,
            flapping: None,
        };
        let decision = decide(&input, &Clock::at(self.now));
        self.set.status = Some(decision.status.clone());
        decision
    }

    /// The rest of the pass. A pod is patched only if it has had no assignment since it was `seen`.
    pub fn carry_out(&mut self, decision: &Decision, seen: &BTreeMap<String, ModelPod>) {
        for (reservation, assignment) in decision.status.reservations.iter().zip(&decision.assignments) {
            let unchanged = |pod: &&mut ModelPod| pod.membership() == seen[&reservation.pod].membership();
            if let Some(pod) = self.pods.get_mut(&reservation.pod).filter(unchanged) {
                pod.pod.sets[0].revision = reservation.revision;
                pod.pod.sets[0].assignment = assignment.clone();
            }
        }
        for (id, fate) in &decision.fates {
            Arc::make_mut(self.revisions.get_mut(id).unwrap()).fate = fate.clone();
        }
        let annotations = self.set.metadata.annotations.get_or_insert_default();
        annotations.retain(|key, _| !decision.lapsed_commands.contains(&key.as_str()));
    }

    /// A whole pass with a fresh view. Returns how many pods it moved.
    pub fn reconcile(&mut self) -> usize {
        let seen = self.pods.clone();
        let decision = self.decide(&seen);
        self.carry_out(&decision, &seen);
        decision.assignments.len()
    }

    pub fn run_agents(&mut self) {
        self.pods.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.run_agent(name));
    }

    /// Runs the leader and the agents until nothing more happens without time passing.
    pub fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..1000 {
            quiet = if self.reconcile() == 0 { quiet + 1 } else { 0 };
            self.run_agents();
            if quiet == 3 {
                return;
            }
        }
        panic!("pods keep moving: {}", self.versions());
    }
}
