//! One run: set the stage, inflict the faults amid edits, churn and admissions, let everything come to
//! rest, plant violations, and sum up. Every wait has a limit, so the run ends whatever Sluice does.

use std::collections::BTreeMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use sluice_tests::{Disruption, Namespace, Node, Service, api, charts, json, until};

use crate::faults::{self, REPLICAS};
use crate::journal::Journal;
use crate::observer::Observer;
use crate::promises::Promise;
use crate::schedule::{self, Fault};
use crate::stage::{self, ROLES};
use crate::summary::Summary;
use crate::workloads::{Places, SOURCES, edits, requests};
use crate::world::RACE;
use crate::{Options, admissions, changes, leftovers, plant};

/// The least time between the starts of two faults.
const GAP: Duration = Duration::from_millis(1500);
const ROTATION_WAIT: &str = "--rotation-wait-seconds";

pub struct Run<'a> {
    pub namespace: &'a Namespace,
    pub places: &'a Places,
    pub disruption: &'a Disruption,
    pub observer: &'a Observer,
    pub running: Mutex<Vec<Fault>>,
    /// Held during each trial admission.
    pub admitting: Mutex<()>,
    /// Held while the bystander rolls, so that two outages do not ask for two sizes at once.
    pub rolling: Mutex<()>,
    proxies_misled_at: Mutex<Option<Instant>>,
    ending: AtomicBool,
}

/// Returns whether every promise held.
pub fn run(options: &Options) -> bool {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let nodes = Node::workers().len() + 1;
    println!("Seed {seed}, {} faults, {nodes} node(s)", options.faults);
    let mut rng = Rng::with_seed(seed);
    let is_wanted = |fault: Fault| (nodes > 1 || !fault.needs_nodes()) && !(options.quick && fault.is_slow());
    let faults = schedule::deal(&mut rng, options.faults, is_wanted);

    let disruption = &Disruption::begin();
    double_services();
    let (namespace, places) = (&Namespace::new("chaos"), &Places::new());
    let watched = [namespace].into_iter().chain(places.all()).map(|namespace| namespace.name.clone());
    let journal = Journal::new(File::create(&options.journal).expect("the journal can be written"));
    let observer = &*Observer::start(watched.collect(), journal);
    stage::build(namespace);
    let run = &Run {
        namespace,
        places,
        disruption,
        observer,
        running: Mutex::default(),
        admitting: Mutex::default(),
        rolling: Mutex::default(),
        proxies_misled_at: Mutex::default(),
        ending: false.into(),
    };
    let mut summary = run.play(faults, options.upgrade, &mut rng);
    println!("\nSeed {seed}: {summary}\n");
    if summary.violations.is_empty() {
        summary.planted = plant::plant_all(run);
        observer.mute();
        summary.leftovers = Some(leftovers::after_deleting_everything(run));
    }
    println!("\n{}", summary.ending());
    summary.has_passed()
}

/// Two replicas of each service, and a CA rotation that takes seconds. The `Disruption` undoes it.
fn double_services() {
    for service in Service::ALL {
        let mut spec = api::get(&service.deployment()).unwrap().body["spec"].take();
        spec["replicas"] = REPLICAS.into();
        for argument in spec["template"]["spec"]["containers"][0]["args"].as_array_mut().into_iter().flatten()
        {
            if argument.as_str().is_some_and(|argument| argument.starts_with(ROTATION_WAIT)) {
                *argument = format!("{ROTATION_WAIT}=6").into();
            }
        }
        faults::patch(&service.deployment(), &json!({"spec": spec}));
    }
    Service::ALL.into_iter().for_each(Service::wait_settled);
}

impl Run<'_> {
    pub fn is_ending(&self) -> bool {
        self.ending.load(Relaxed)
    }

    pub fn are_proxies_right(&self) -> bool {
        !self.running.lock().iter().any(|fault| fault.misleads_proxies())
            && self.proxies_misled_at.lock().is_none_or(|at| at.elapsed() > requests::UNANSWERED + RACE)
    }

    fn play(&self, faults: Vec<Fault>, upgrade: bool, rng: &mut Rng) -> Summary {
        struct Ending<'a>(&'a AtomicBool);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let started = Instant::now();
        thread::scope(|scope| {
            // The scope waits for the threads, also after a panic.
            let ending = Ending(&self.ending);
            let mut editors = Vec::from(ROLES.map(|role| {
                let rng = rng.fork();
                scope.spawn(move || changes::keep_editing(self, role, rng))
            }));
            let [agents_rng, workloads_rng] = [rng.fork(), rng.fork()];
            let admitted = scope.spawn(|| admissions::keep_trying(self));
            if upgrade {
                self.upgrade_from_release();
            }
            self.places.build();
            editors.extend(SOURCES.map(|source| {
                let rng = rng.fork();
                scope.spawn(move || edits::keep_editing(self, source, rng))
            }));
            let churn = [
                scope.spawn(move || changes::keep_churning(self, agents_rng)),
                scope.spawn(move || edits::keep_churning(self, workloads_rng)),
            ];
            requests::forget_unanswered_connections();
            let requests = requests::ASKED.map(|workload| {
                let address = requests::address(self, workload);
                scope.spawn(move || requests::keep_asking(self, workload, &address))
            });
            let inflicted = self.inflict_all(faults, rng);
            drop(ending);
            self.observer.log("letting every set roll out once more");
            Summary {
                inflicted,
                edits: editors.into_iter().map(|editor| editor.join().unwrap()).collect(),
                churn: churn.map(|churn| churn.join().unwrap()).iter().sum(),
                admitted: admitted.join().unwrap(),
                requests: requests.map(|asker| asker.join().unwrap()).into(),
                time: started.elapsed(),
                writes: self.observer.writes.load(Relaxed),
                sights: self.observer.sights.load(Relaxed),
                taken: self.observer.scene().workloads().map(|(_, group)| group.taken).sum(),
                troubled: self.observer.troubled.lock().len(),
                violations: self.observer.violations(),
                planted: 0,
                leftovers: None,
            }
        })
    }

    /// In the middle of the release's rollouts. Its agents then stay in their pods for as long as those live.
    fn upgrade_from_release(&self) {
        until("the release has moved pods", || {
            let world = self.observer.world();
            ROLES.iter().all(|role| world.members(role.name).any(|(_, member)| member.target.number > 0))
        });
        self.observer.log("upgrading from the last release");
        self.running.lock().push(Fault::Upgrade);
        charts::upgrade(&[&format!("--set=replicas={REPLICAS}"), "--force-conflicts"]);
        self.disruption.keep_deployments();
        double_services();
        self.running.lock().clear();
    }

    /// Stops early if Sluice does not recover from a fault. Returns how many of each kind there were.
    fn inflict_all(&self, faults: Vec<Fault>, rng: &mut Rng) -> BTreeMap<Fault, usize> {
        let mut rngs: Vec<_> = faults.iter().map(|_| rng.fork()).collect();
        let (mut waiting, mut inflicted) = (faults, BTreeMap::new());
        thread::scope(|scope| {
            while !waiting.is_empty() && !self.is_ending() {
                let Some(index) = schedule::next(&waiting, &self.running.lock()) else {
                    sleep(Duration::from_millis(50));
                    continue;
                };
                let (fault, rng) = (waiting.remove(index), rngs.remove(index));
                self.running.lock().push(fault);
                *inflicted.entry(fault).or_default() += 1;
                let number = inflicted.values().sum();
                scope.spawn(move || self.inflict(number, fault, rng));
                sleep(GAP);
            }
        });
        inflicted
    }

    fn inflict(&self, number: usize, fault: Fault, mut rng: Rng) {
        let started = Instant::now();
        self.observer.log(format_args!("fault {number}: {fault:?}"));
        if catch_unwind(AssertUnwindSafe(|| faults::inflict(self, fault, &mut rng))).is_err() {
            let promise = if fault == Fault::StopHubs { Promise::P5 } else { Promise::P6 };
            self.observer.report(promise.broken(format!("no recovery from {fault:?}")), "see above");
            self.ending.store(true, Relaxed);
        } else if started.elapsed() > GAP {
            self.observer.log(format_args!("  {number} is over after {:.0?}", started.elapsed()));
        }
        // An admission that began under this fault must end before the next one can spoil it.
        let _answered = fault.must_not_fail_admissions().then(|| self.admitting.lock());
        if fault.misleads_proxies() {
            *self.proxies_misled_at.lock() = Some(Instant::now());
        }
        let mut running = self.running.lock();
        if let Some(index) = running.iter().position(|other| *other == fault) {
            running.remove(index);
        }
    }
}
