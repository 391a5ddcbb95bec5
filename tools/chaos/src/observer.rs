//! The observer: one thread checks every write of the API's history, another keeps reading the pods'
//! files. It is told nothing about the faults, and it owns the run's clock and its list of violations.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use sluice_api::pod::Assignment;
use sluice_tests::{PodExt, api};

use crate::files::Sight;
use crate::history;
use crate::promises::{self, Promise, Violation};
use crate::stage::{ROLES, Role};
use crate::world::{Pod, World};

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Observer {
    namespace: String,
    started: Instant,
    world: Mutex<Arc<World>>,
    violations: Mutex<Vec<Violation>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    pub writes: AtomicU64,
    pub sights: AtomicU64,
}

impl Observer {
    /// The namespace must be empty. The threads end when the observer is dropped.
    pub fn start(namespace: &str) -> Arc<Self> {
        let observer = Arc::new(Self {
            namespace: namespace.into(),
            started: Instant::now(),
            world: Mutex::default(),
            violations: Mutex::default(),
            threads: Mutex::default(),
            writes: AtomicU64::default(),
            sights: AtomicU64::default(),
        });
        let entries = history::follow(namespace).expect("the cluster's history can be followed");
        let [reader, looker]: [Weak<Self>; 2] = [(); 2].map(|()| Arc::downgrade(&observer));
        let history = thread::spawn(move || {
            for (entry, observer) in entries.iter().map_while(|entry| Some((entry, reader.upgrade()?))) {
                observer.read(&entry);
            }
        });
        let files = thread::spawn(move || {
            while looker.upgrade().inspect(|observer| observer.look()).is_some() {
                thread::sleep(LOOK_EVERY);
            }
        });
        *observer.threads.lock() = vec![history, files];
        observer
    }

    /// The latest world that has been checked.
    pub fn world(&self) -> Arc<World> {
        assert!(!self.threads.lock().iter().any(JoinHandle::is_finished), "the observer has stopped");
        self.world.lock().clone()
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.violations.lock().clone()
    }

    pub fn log(&self, line: impl Display) {
        println!("{:6.1}s  {line}", self.started.elapsed().as_secs_f64());
    }

    /// Records a violation, once however long it lasts.
    pub fn report(&self, violation: Violation, evidence: &str) {
        let mut violations = self.violations.lock();
        if !violations.contains(&violation) {
            self.log(format_args!("VIOLATION of {violation} ({evidence})"));
            violations.push(violation);
        }
    }

    fn read(&self, entry: &history::Entry) {
        let Some(change) = entry.change() else { return };
        let before = self.world.lock().clone();
        let after = before.after(change, entry.at - self.started);
        for violation in promises::check(&before, &after) {
            self.report(violation, &format!("resourceVersion {}", entry.version));
        }
        *self.world.lock() = Arc::new(after);
        self.writes.fetch_add(1, Relaxed);
    }

    fn look(&self) {
        let world = self.world.lock().clone();
        for pod in world.pods.values().filter(|pod| !pod.gone) {
            let Some(pid) = pod.object.pid("main") else { continue };
            let app = pod.object.metadata.labels.as_ref().and_then(|labels| labels.get("app"));
            for role in ROLES.into_iter().filter(|role| app.is_some_and(|app| app == role.app)) {
                let Some(sight) = Sight::take(pid, role) else { continue };
                self.sights.fetch_add(1, Relaxed);
                let member = pod.members.get(role.name).filter(|member| member.is_confirmed());
                let confirmed = member.and_then(|member| world.stamp(member.target.revision));
                let stands = |found: &Violation| found.promise != Promise::P3 || self.is_unmoved(pod, role);
                if let Some(violation) = sight.judge(pod.name(), confirmed).filter(stands) {
                    self.report(violation, "its files");
                }
            }
        }
    }

    /// The history lags behind the files. A confirmation speaks for them only if, after they were read,
    /// the pod still has that assignment.
    fn is_unmoved(&self, pod: &Pod, role: Role) -> bool {
        api::get(&format!("/api/v1/namespaces/{}/pods/{}", self.namespace, pod.name())).is_ok_and(|reply| {
            let now = Assignment::read(&reply.decode::<core::Pod>().metadata, role.name);
            now.unwrap_or_default().number == pod.members[role.name].target.number
        })
    }
}
