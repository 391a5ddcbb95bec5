//! Many workloads, each a [`World`] with one set, under one leader. A set that waits is decided again only when the
//! product would: after a change that it watches, when the ledger says so, or at the time that it asked for.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_api::condition::Reason;
use sluice_api::turn::{Stage, Wait};
use sluice_api::{ConfigMapSet, Labels, RolloutPolicy, names};
use sluice_rollout::fleet::{self, Ledger, Standing};
use sluice_rollout::notes::Notes;
use sluice_rollout::pod::Pod;
use sluice_rollout::workload::Strategy;

use super::{Bug, Content, Shape, World};

#[derive(Default)]
pub struct Fleet {
    /// By the name that a test gives each.
    pub worlds: BTreeMap<String, World>,
    policies: BTreeMap<String, Arc<RolloutPolicy>>,
    ledger: Ledger,
    due: HashSet<String>,
    /// What each set's last pass saw, and when it asked for the next.
    last: BTreeMap<String, (Seen, Option<Timestamp>)>,
    /// Every pod that was ever assigned a version, by that version.
    pub reached: BTreeMap<String, HashSet<String>>,
    pub bug: Option<Bug>,
    pub violations: Vec<String>,
}

type Seen = (ConfigMapSet, Content, Vec<Pod>, Vec<Arc<RolloutPolicy>>, bool);

impl Fleet {
    /// A Deployment in the namespace that its name has before the slash.
    pub fn add(&mut self, name: &str, pods: u32, effect: &str, strategy: Value) -> &mut World {
        let mut world =
            World::with(Shape::Deployment, pods, &[(json!({"type": effect, "sources": true}), strategy)]);
        world.controller.strategy = Strategy::Rolling { surge: 1, unavailable: 0 };
        world.now = Timestamp::from_second(1_000_200).unwrap();
        let (meta, (namespace, uid)) = (&mut world.sets[0].object.metadata, name.split_once('/').unwrap());
        (meta.namespace, meta.uid) = (Some(namespace.into()), Some(uid.into()));
        self.worlds.entry(name.into()).or_insert(world)
    }

    pub fn adopt(&mut self, name: &str) {
        let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "top", "controller": true}]);
        let meta = &mut self.world(name).sets[0].object.metadata;
        meta.labels = Some([(names::ADOPTED.into(), "true".into())].into());
        meta.owner_references = serde_json::from_value(owner).unwrap();
    }

    pub fn world(&mut self, name: &str) -> &mut World {
        self.worlds.get_mut(name).unwrap()
    }

    /// A namespace has the label `name`.
    pub fn apply_policy(&mut self, name: &str, spec: Value) {
        self.policies
            .insert(name.into(), RolloutPolicy::new(name, serde_json::from_value(spec).unwrap()).into());
    }

    pub fn freeze(&mut self, name: &str, frozen: bool) {
        Arc::make_mut(self.policies.get_mut(name).unwrap()).spec.frozen = frozen;
    }

    fn policies_of(&self, name: &str) -> Vec<Arc<RolloutPolicy>> {
        let labels = Labels::from([("name".into(), name.split('/').next().unwrap().into())]);
        self.policies.values().filter(|it| it.selects(&labels)).cloned().collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.worlds.keys().cloned().collect()
    }

    /// One edit of a source that these sets share. Each sees it settling before any takes it.
    pub fn edit(&mut self, names: &[impl AsRef<str>], version: &str) {
        for name in names.iter().map(AsRef::as_ref) {
            self.world(name).is_settling = true;
            self.pass(name);
        }
        for name in names.iter().map(AsRef::as_ref) {
            self.world(name).is_settling = false;
            self.world(name).edit(version);
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.worlds.remove(name);
        self.ledger.record(name, None);
    }

    pub fn change_leader(&mut self) {
        (self.ledger, self.due, self.last) = Default::default();
        for name in self.names() {
            self.world(&name).sets[0].notes = Notes::default();
            let (policies, set) = (self.policies_of(&name), &self.worlds[&name].sets[0].object);
            if fleet::is_governed(set, &policies) && self.bug != Some(Bug::PlacesForgotten) {
                self.ledger.record(&name, Some(Standing::unread(set, &policies)));
            }
        }
    }

    /// A pass whose status is refused as stale.
    pub fn lose_pass(&mut self, name: &str) {
        let policies = self.policies_of(name);
        let world = self.worlds.get_mut(name).unwrap();
        world.policies = policies;
        world.sets[0].store_revisions(world.now);
        world.ledger.replace(std::mem::take(&mut self.ledger));
        world.ask(0, &world.pods, world.now);
        self.ledger = world.ledger.take();
        self.last.remove(name);
    }

    pub fn pass(&mut self, name: &str) {
        let policies = self.policies_of(name);
        self.due.extend(self.ledger.take_due().into_iter().filter(|_| self.bug != Some(Bug::AnswerUnheard)));
        let world = self.worlds.get_mut(name).unwrap();
        let pods = world.pods.values().map(|it| it.pod.clone()).collect();
        let seen = (
            world.sets[0].object.clone(),
            world.sets[0].content.clone(),
            pods,
            policies.clone(),
            world.is_settling,
        );
        let is_quiet =
            |(was, timer): &(Seen, Option<Timestamp>)| *was == seen && timer.is_none_or(|at| at > world.now);
        if !self.due.remove(name) && wait(world).is_some() && self.last.get(name).is_some_and(is_quiet) {
            return;
        }
        world.policies = policies;
        let is_shared = self.bug != Some(Bug::OwnLedger);
        world.ledger.replace(if is_shared { std::mem::take(&mut self.ledger) } else { Ledger::default() });
        let (pods, before) = (world.pods.clone(), world.status().clone());
        let decision = world.decide(0, &pods);
        world.ledger.borrow_mut().record(name, world.standing.take());
        let timer = wait(world).and_then(|_| world.clone().ask(0, &pods, world.now).2);
        self.ledger = world.ledger.take();
        world.carry_out(0, &decision, &pods);
        self.last.insert(name.into(), (seen, timer));
        self.check(name, &before, &pods);
    }

    /// Gives everybody one turn, and lets `seconds` pass.
    pub fn round(&mut self, seconds: i64) {
        self.names().iter().for_each(|name| self.pass(name));
        self.wait(seconds);
    }

    /// The same, but for the leader.
    pub fn wait(&mut self, seconds: i64) {
        let now = self.worlds.values().map(|it| it.now).max().unwrap_or_default();
        for (name, world) in &mut self.worlds {
            world.now = now;
            world.run_controller();
            world.run_pods();
            world.wait(seconds);
            self.violations.extend(world.violations.drain(..).map(|it| format!("{name}: {it}")));
            for pod in world.pods.values() {
                let version = world.version(pod.membership().injected.start);
                let is_replaced = pod.membership().activation() == sluice_api::spec::Activation::Replacement;
                let version = if is_replaced { version } else { world.version(pod.membership().revision) };
                self.reached.entry(version.into()).or_default().insert(format!("{name}/{}", pod.pod.uid));
            }
            if std::env::var_os("SLUICE_SEED").is_some() {
                println!(
                    "{} {name} {} {:?} {}",
                    world.now,
                    world.versions(),
                    world.status().turn.as_ref().map(|it| it.stage),
                    world.sets[0].message()
                );
            }
        }
    }

    #[track_caller]
    pub fn run(&mut self, seconds: u32) {
        (0..seconds / 2).for_each(|_| self.round(2));
        assert_eq!(self.violations, [""; 0]);
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.worlds.values().map(World::reason).collect()
    }

    /// The limits, held against the stored statuses and against the pods that a decision moves forward.
    fn check(&mut self, name: &str, before: &sluice_api::ConfigMapSetStatus, pods: &super::Pods) {
        let (world, mut found) = (&self.worlds[name], Vec::new());
        let stage = |world: &World| world.status().turn.as_ref().map(|it| it.stage);
        for policy in &world.policies {
            let is_under = |other: &str| self.policies_of(other).contains(policy);
            let going = self
                .worlds
                .iter()
                .filter(|(other, it)| is_under(other) && stage(it) == Some(Stage::Going))
                .count();
            if policy.spec.max_concurrent_rollouts.is_some_and(|limit| going > limit as usize) {
                found.push(format!("the limit of {} is passed: {going} roll out", policy.name()));
            }
        }
        let (status, version) = (world.status(), |id: Option<_>| world.version(id.unwrap()));
        let update = version(status.update_revision);
        let is_forward = |it: &sluice_api::status::Reservation| {
            !before.reservations.contains(it)
                && world.version(it.revision) == update
                && update != version(status.current_revision)
                && world.version(pods[&it.pod].membership().revision) != update
        };
        let has_override =
            world.sets[0].object.metadata.annotations.iter().flatten().any(|it| it.0.ends_with("override"));
        let is_frozen = world.policies.iter().any(|it| it.spec.frozen);
        let is_governed = fleet::is_governed(&world.sets[0].object, &world.policies);
        let may_move = match stage(world) {
            Some(Stage::Exempt) => true,
            Some(Stage::Going) => !is_frozen,
            Some(Stage::Beside) => {
                has_override || (world.sets[0].object.metadata.labels.is_some() && !is_frozen)
            }
            Some(Stage::Waiting) | None => !is_governed,
        };
        if status.reservations.iter().any(is_forward) && !may_move {
            found.push("a pod moves forward out of turn".into());
        }
        let was_exempt = before.turn.as_ref().is_some_and(|it| it.stage == Stage::Exempt);
        let is_urgent = pods.values().filter(|it| !it.pod.ready).count() * 2
            > pods.values().filter(|it| it.is_serving()).count()
            || world.sets[0].revisions[&status.update_revision.unwrap()].fate.promotion.is_some()
            || status.templates.iter().any(|it| it.release.is_some());
        if stage(world) == Some(Stage::Exempt) && !was_exempt && !is_urgent {
            found.push("an ordinary rollout passes for a repair".into());
        }
        if status.failure.is_some() && status.turn.is_some() {
            found.push("a rollback has to take a turn".into());
        }
        if wait(world).is_some() && world.reason() == Reason::ProgressDeadlineExceeded {
            found.push("waiting uses up the progress deadline".into());
        }
        self.violations.extend(found.into_iter().map(|it| format!("{name}: {it}")));
    }
}

fn wait(world: &World) -> Option<&Wait> {
    world.status().turn.as_ref()?.wait.as_ref()
}
