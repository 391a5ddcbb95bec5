//! One run: set the stage, inflict the faults amid edits, churn and admissions, let everything come to
//! rest, plant violations, and sum up. Every wait has a limit, so the run ends whatever Sluice does.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use sluice_tests::{Disruption, Namespace, Service, api, json};

use crate::faults::{self, REPLICAS};
use crate::observer::Observer;
use crate::promises::Promise;
use crate::schedule::{self, Fault};
use crate::stage::{self, ROLES};
use crate::{admissions, changes, plant};

/// The least time between the starts of two faults.
const GAP: Duration = Duration::from_millis(1500);
const ROTATION_WAIT: &str = "--rotation-wait-seconds";

pub struct Run<'a> {
    pub namespace: &'a Namespace,
    pub disruption: &'a Disruption,
    pub observer: &'a Observer,
    pub running: Mutex<Vec<Fault>>,
    /// Held during each trial admission.
    pub admitting: Mutex<()>,
    ending: AtomicBool,
}

/// Returns whether every promise held.
pub fn run(seed: u64, count: usize) -> bool {
    println!("Seed {seed}, {count} faults");
    let mut rng = Rng::with_seed(seed);
    let disruption = &Disruption::begin();
    double_services();
    let namespace = &Namespace::new("chaos");
    let observer = &*Observer::start(&namespace.name);
    stage::build(namespace);
    let run = &Run {
        namespace,
        disruption,
        observer,
        running: Mutex::default(),
        admitting: Mutex::default(),
        ending: false.into(),
    };

    let started = Instant::now();
    let (inflicted, edits, churn, admitted) = thread::scope(|scope| {
        let editors = ROLES.map(|role| {
            let rng = rng.fork();
            scope.spawn(move || changes::keep_editing(run, role, rng))
        });
        let churn_rng = rng.fork();
        let churn = scope.spawn(move || changes::keep_churning(run, churn_rng));
        let admitted = scope.spawn(|| admissions::keep_trying(run));
        let inflicted = run.inflict_all(schedule::deal(&mut rng, count), &mut rng);
        run.ending.store(true, Relaxed);
        observer.log("letting every set roll out once more");
        (
            inflicted,
            editors.map(|editor| editor.join().unwrap()),
            churn.join().unwrap(),
            admitted.join().unwrap(),
        )
    });
    let (seconds, violations) = (started.elapsed().as_secs(), observer.violations());
    let planted = if violations.is_empty() { plant::plant_all(run) } else { 0 };

    let sum = |count: fn(&changes::Tally) -> u32| edits.iter().map(count).sum::<u32>();
    let (out, back) = (sum(|tally| tally.rolled_out), sum(|tally| tally.rolled_back));
    let restarts = violations.iter().filter(|violation| violation.promise == Promise::Restart).count();
    let admissions::Tally { protected, other } = admitted;
    println!("\nSeed {seed}: {} faults in {seconds} s {inflicted:?}", inflicted.values().sum::<usize>());
    println!("Edits: {}, of which {out} rolled out and {back} rolled back", sum(|tally| tally.edits));
    println!("Pod deletions and resizes: {churn}");
    println!(
        "Checked: {} writes, {} directories",
        observer.writes.load(Relaxed),
        observer.sights.load(Relaxed)
    );
    println!("Failed admissions in a rotation or an upgrade: {} of {}", protected.failed, protected.tried);
    println!("Failed admissions at other times: {} of {}", other.failed, other.tried);
    println!("Application restarts that no change asked for: {restarts}");
    println!("Planted violations caught: {planted}");
    println!("Violations: {}", violations.len());
    violations.iter().for_each(|violation| println!("  {violation}"));
    violations.is_empty() && protected.failed == 0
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
        let mut running = self.running.lock();
        if let Some(index) = running.iter().position(|other| *other == fault) {
            running.remove(index);
        }
    }
}
