//! A model of one namespace. The leader, the agents, the kubelet and the pods' controller each act in small
//! steps, which a test or the simulation puts in any order. Whatever the product decides in a pure function, the
//! model decides with that function.

mod controller;
mod fleet;
mod late;
mod leader;
mod node;
mod promises;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

pub use controller::{Controller, Shape};
pub use fleet::Fleet;
use jiff::{SignedDuration, Timestamp};
pub use node::{Ailment, EditPolicy, Fault, ModelPod, NEW_IMAGE};
use serde_json::{Value, json};
use sluice_api::command::Commands;
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::{File, Id, Stored};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, RolloutPolicy};
use sluice_rollout::History;
use sluice_rollout::analysis::Sample;
use sluice_rollout::budget::DisruptionBudget;
use sluice_rollout::fleet::{Ledger, Standing};
use sluice_rollout::mounts::Contents;
use sluice_rollout::notes::Notes;
use sluice_rollout::pod::Life;
use sluice_rollout::rotation::Stock;

pub type Pods = BTreeMap<String, ModelPod>;

#[derive(Clone)]
pub struct World {
    pub now: Timestamp,
    /// Every pod has all of them, in this order.
    pub sets: Vec<Set>,
    pub pods: Pods,
    pub controller: Controller,
    pub disruption_budgets: Vec<DisruptionBudget>,
    pub samples: Vec<Sample>,
    pub policies: Vec<Arc<RolloutPolicy>>,
    /// The leader's, while a [`Fleet`] has it decide here, and the standing that came of that.
    ledger: RefCell<Ledger>,
    standing: RefCell<Option<Standing>>,
    is_settling: bool,
    /// Requests about pods and templates answer 500.
    pub api_fails: bool,
    /// The webhook gets no answer from the hub.
    pub hub_is_silent: bool,
    /// New pods lack the one set, as an adopted workload's do. The leader has enrolled them by its next decision.
    pub webhook_is_down: bool,
    /// What every application does while a backend that they share is down.
    pub outage: Option<Ailment>,
    /// How long the kubelet waits before it restarts a container that has crashed more than once.
    pub backoff_seconds: i64,
    pub bug: Option<Bug>,
    /// How many pods Sluice has evicted or deleted, and how many it has assigned a revision.
    pub evictions: u32,
    pub assignments: u32,
    /// The promises that were broken.
    pub violations: Vec<String>,
    created: u32,
    /// The UIDs of the detached pods that Sluice has removed.
    retired: Vec<String>,
}

/// Faults that can be planted between the model and the product, to show that the simulation finds them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// A set does not learn that another evicts its pod.
    EndlessEviction,
    /// A spec that describes no revision passes for one that describes the last.
    StalledEdit,
    /// An overdue replacement is forgotten, and so is what its owner wants.
    ForgottenPod,
    /// The hub sends a rebooted agent its assignment at once.
    DrainAfterReboot,
    /// A claim never lapses.
    SpentClaim,
    /// Terminating and absent pods are not seen.
    AbsenceIgnored,
    /// A decision does not ask to be woken.
    NoTimer,
    /// A new pod passes for Ready as soon as it exists.
    HastyHandover,
    /// A detached pod is not seen once its replacement is Ready.
    ForgottenStandIn,
    /// The leader is not told which template a pod is of.
    TemplateIgnored,
    /// The leader is not told how containers ended.
    CrashUnseen,
    /// A pod on a silent node passes for one whose probe fails.
    SilenceIsUnreadiness,
    /// A new leader does not read which sets have places.
    PlacesForgotten,
    /// A set is not decided again when its answer changes.
    AnswerUnheard,
    /// Each set has a ledger to itself.
    OwnLedger,
}

#[derive(Clone)]
pub struct Set {
    pub object: ConfigMapSet,
    pub revisions: BTreeMap<Id, Arc<Stored>>,
    /// What the spec and its sources say.
    pub content: Content,
    /// They describe no revision.
    pub is_invalid: bool,
    pub notes: Notes,
    stock: Stock,
    /// Its pods take the password as a variable, so that a rotation replaces them whatever the effect.
    pub has_variable: bool,
    /// Of every revision that was ever stored.
    contents: BTreeMap<Id, Content>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// One that starts with `refused` is refused by every pod, and one that starts with `crash` crashes it.
    /// `late` crashes it some time after loading, and `dull` makes it unready then. A password can do the last three too.
    /// The version `paired` and the password `paired` work only with each other.
    pub version: String,
    /// A Secret tracked `Latest`. Some sets' pods take it as a variable.
    pub password: String,
    /// A file that no container mounts.
    pub remark: String,
}

impl Contents for Set {
    fn file(&self, revision: Id, file: &File) -> Option<&[u8]> {
        let Content { version, password, remark } = self.contents.get(&revision)?;
        let files = [("config", version), ("password", password), ("remark", remark)];
        files.into_iter().find(|(name, _)| *name == file.path).map(|(_, text)| text.as_bytes())
    }
}

impl Set {
    fn new(name: &str, effect: &Value, strategy: &Value) -> Self {
        let mut spec = json!({"selector": {}, "containers": [{"name": "main"}], "effectPolicy": effect, "updateStrategy": strategy});

        if effect["sources"] == true {
            spec["dataFrom"] = json!([{"secretRef": {"name": "source"}}]);
        }
        Self {
            object: ConfigMapSet::new(name, serde_json::from_value(spec).unwrap()),
            revisions: BTreeMap::new(),
            content: Content { version: "a".into(), password: "first".into(), remark: String::new() },
            is_invalid: false,
            has_variable: effect["variable"] == true,
            notes: Notes::default(),
            stock: Stock::default(),
            contents: BTreeMap::new(),
        }
    }

    pub fn name(&self) -> &str {
        self.object.metadata.name.as_ref().unwrap()
    }

    /// What the ledger calls it. Every workload's set has the same name, so the UID tells them apart.
    pub fn key(&self) -> String {
        let meta = &self.object.metadata;
        format!(
            "{}/{}",
            meta.namespace.as_deref().unwrap_or_default(),
            meta.uid.as_deref().unwrap_or_default()
        )
    }

    pub fn status(&self) -> &ConfigMapSetStatus {
        self.object.status.as_ref().unwrap()
    }

    pub fn reason(&self) -> Reason {
        self.status().reason(Kind::Ready).unwrap()
    }

    pub fn message(&self) -> &str {
        &self.status().condition(Kind::Ready).unwrap().message
    }

    pub fn history(&self) -> History {
        self.revisions.values().cloned().collect()
    }

    pub fn content_of(&self, id: Id) -> &Content {
        &self.contents[&id]
    }

    pub fn edit(&mut self, version: &str) {
        (self.content.version, self.is_invalid) = (version.into(), false);
        self.object.metadata.generation = Some(self.object.metadata.generation.unwrap_or(0) + 1);
    }

    pub fn command(&mut self, commands: Commands) {
        let line = self.status().rollout.as_ref().unwrap().line;
        let given =
            commands.annotations(line).into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        self.object.metadata.annotations = Some(given.collect());
    }
}

impl World {
    /// One `HotUpdate` set on version `a`, with this many ready pods that have no owner.
    pub fn new(pods: u32, strategy: Value) -> Self {
        Self::with(Shape::Bare, pods, &[(json!({"type": "HotUpdate"}), strategy)])
    }

    /// Sets on version `a`, each with its effect and strategy, and this many ready pods.
    pub fn with(shape: Shape, pods: u32, sets: &[(Value, Value)]) -> Self {
        let sets = ["web", "other"]
            .iter()
            .zip(sets)
            .map(|(name, (effect, strategy))| Set::new(name, effect, strategy));
        let mut world = Self {
            now: Timestamp::from_second(1_000_000).unwrap(),
            sets: sets.collect(),
            pods: BTreeMap::new(),
            controller: Controller::new(shape, pods),
            disruption_budgets: Vec::new(),
            samples: Vec::new(),
            policies: Vec::new(),
            ledger: RefCell::default(),
            standing: RefCell::default(),
            is_settling: false,
            api_fails: false,
            hub_is_silent: false,
            webhook_is_down: false,
            outage: None,
            backoff_seconds: 0,
            bug: None,
            evictions: 0,
            assignments: 0,
            violations: Vec::new(),
            created: 0,
            retired: Vec::new(),
        };
        world.reconcile();
        for _ in 0..pods {
            let name = world.create_next_pod().unwrap();
            world.run_pod(&name);
        }
        world.wait(100);
        world.reconcile();
        world
    }

    pub fn status(&self) -> &ConfigMapSetStatus {
        self.sets[0].status()
    }

    pub fn reason(&self) -> Reason {
        self.sets[0].reason()
    }

    pub fn version(&self, id: Id) -> &str {
        &self.sets[0].content_of(id).version
    }

    /// The version that the first set assigns to each pod, in the order of their names.
    pub fn versions(&self) -> String {
        self.pods.values().map(|pod| self.version(pod.membership().revision)).collect::<Vec<_>>().join(" ")
    }

    pub fn pod(&mut self, index: usize) -> &mut ModelPod {
        self.pods.values_mut().nth(index).unwrap()
    }

    pub fn ready(&self) -> usize {
        self.pods.values().filter(|pod| pod.is_serving() && pod.pod.ready).count()
    }

    /// The pods that a Service would send requests to.
    pub fn answering(&self) -> usize {
        self.pods.values().filter(|pod| pod.pod.ready && pod.is_running()).count()
    }

    pub fn detached(&self) -> usize {
        self.pods.values().filter(|pod| pod.pod.life == Life::Detached).count()
    }

    pub fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    pub fn edit(&mut self, version: &str) {
        self.sets[0].edit(version);
    }

    pub fn command(&mut self, commands: Commands) {
        self.sets[0].command(commands);
    }

    /// A whole pass over each set with a fresh view. Returns how many pods were assigned a revision.
    pub fn reconcile(&mut self) -> usize {
        let sets = 0..self.sets.len();
        let pass = |set| {
            let seen = self.pods.clone();
            let decision = self.decide(set, &seen);
            self.carry_out(set, &decision, &seen);
            decision.assignments.len()
        };
        sets.map(pass).sum()
    }

    /// Prints the state, if one seed is being looked into.
    pub fn trace(&self) {
        if std::env::var_os("SLUICE_SEED").is_none() {
            return;
        }
        println!(
            "{} {:?} {:?}",
            self.now,
            self.controller,
            self.disruption_budgets.first().map(|it| it.slack)
        );
        for (index, set) in self.sets.iter().enumerate() {
            let (spec, records) = (&set.object.spec, set.status().replacements.iter().map(|it| &it.pod));
            let effect = (spec.effect_policy.kind, spec.effect_policy.restart.as_ref().map(|it| it.method));
            println!(
                "  {effect:?} {} {:?} {}",
                spec.update_strategy.max_unavailable,
                records.collect::<Vec<_>>(),
                set.message()
            );
            let status = set.status();
            println!(
                "    {:?} {:?}",
                status.rotation.as_ref().map(|it| (it.stage, it.retries)),
                status.comparison.as_ref().map(|it| it.stage)
            );
            for seen in &set.status().templates {
                println!("    {} {:?} {:?} {:?}", seen.template, seen.release, seen.earlier, seen.trial);
            }
            for model @ ModelPod { pod, fault, .. } in self.pods.values() {
                let (membership, stage) = (&pod.sets[index], model.observed(index).stage());
                let (version, number) =
                    (self.sets[index].content_of(membership.revision), membership.assignment.number);
                let health = (pod.life, pod.ready, fault, membership.assignment.unavailable, model.connected);
                println!(
                    "    {} {} #{number} {}/{} {stage:?} {health:?}",
                    pod.name, model.fingerprint, version.version, version.password
                );
            }
        }
    }

    pub fn run_pods(&mut self) {
        self.pods.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.run_pod(name));
    }

    /// Runs the leader and the pods until nothing more happens without time passing.
    pub fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..1000 {
            quiet = if self.reconcile() == 0 { quiet + 1 } else { 0 };
            self.run_pods();
            if quiet == 3 {
                return;
            }
        }
        panic!("pods keep moving: {}", self.versions());
    }

    /// Gives everybody one turn, and lets `seconds` pass.
    pub fn round(&mut self, seconds: i64) {
        self.reconcile();
        self.run_controller();
        self.run_pods();
        self.wait(seconds);
    }

    /// Goes round for a time, and returns the fewest pods that answered requests. No promise may be broken meanwhile.
    #[track_caller]
    pub fn run(&mut self, seconds: u32) -> usize {
        let ready = (0..seconds).map(|_| {
            self.round(1);
            self.trace();
            self.answering()
        });
        let fewest = ready.min().unwrap();
        assert_eq!(self.violations, [""; 0]);
        fewest
    }
}
