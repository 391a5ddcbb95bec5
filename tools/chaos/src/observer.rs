//! The observer: one thread checks every write of the API's history, another keeps reading the pods'
//! files and logs. It knows of faults only by their marks, and it owns the run's clock and its list of violations.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1 as core;
use parking_lot::Mutex;
use sluice_api::names::AGENT_CONTAINER;
use sluice_api::pod::Assignment;
use sluice_tests::{PodExt, api};

use crate::conduct::{self, Signatures};
use crate::files::Sight;
use crate::history::{self, Write};
use crate::journal::Journal;
use crate::promises::{self, Promise, Violation};
use crate::stage::{ROLES, Role};
use crate::workloads::scene::Scene;
use crate::workloads::{self, DIRECTORY};
use crate::world::{Change, Pod, World};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Pods that are replaced keep their files, so they and the logs get only one look in so many.
const LONG_LOOK: u64 = 40;
/// Decoding a write can take a request, so those that have piled up are decoded together.
const BATCH: usize = 15;

pub struct Observer {
    /// That of the sets with agents, and then those of the other workloads.
    namespaces: Vec<String>,
    started: Instant,
    world: Mutex<Arc<World>>,
    scene: Mutex<Arc<Scene>>,
    journal: Mutex<Journal>,
    signatures: Mutex<Signatures>,
    violations: Mutex<Vec<Violation>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    muted: AtomicBool,
    pub writes: AtomicU64,
    pub sights: AtomicU64,
    /// The workloads that have had trouble for long enough to try P13.
    pub troubled: Mutex<BTreeSet<&'static str>>,
}

impl Observer {
    /// The namespaces must be empty. The threads end when the observer is dropped.
    pub fn start(namespaces: Vec<String>, journal: Journal) -> Arc<Self> {
        let observer = Arc::new(Self {
            namespaces,
            started: Instant::now(),
            world: Mutex::default(),
            scene: Mutex::default(),
            journal: journal.into(),
            signatures: Mutex::default(),
            troubled: Mutex::default(),
            violations: Mutex::default(),
            threads: Mutex::default(),
            muted: AtomicBool::default(),
            writes: AtomicU64::default(),
            sights: AtomicU64::default(),
        });
        let entries = history::follow().expect("the cluster's history can be followed");
        let [reader, looker]: [Weak<Self>; 2] = [(); 2].map(|()| Arc::downgrade(&observer));
        let history = thread::spawn(move || {
            for (first, observer) in entries.iter().map_while(|entry| Some((entry, reader.upgrade()?))) {
                observer.read_all(&Vec::from_iter([first].into_iter().chain(entries.try_iter().take(BATCH))));
            }
        });
        let files = thread::spawn(move || {
            for (round, observer) in (0..).map_while(|round: u64| Some((round, looker.upgrade()?))) {
                observer.look();
                if round.is_multiple_of(LONG_LOOK) {
                    observer.look_at_workloads();
                    conduct::leaks_in_logs().into_iter().for_each(|leak| observer.report(leak, "a log"));
                }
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

    /// The latest scene that has been checked.
    pub fn scene(&self) -> Arc<Scene> {
        self.world();
        self.scene.lock().clone()
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Goes on as if a leader had done nothing for so long, which saves a planted violation its wait.
    pub fn skip(&self, time: Duration) {
        self.advance("the skipped time", |scene| scene.later(time));
    }

    pub fn violations(&self) -> Vec<Violation> {
        self.violations.lock().clone()
    }

    /// What follows is not judged.
    pub fn mute(&self) {
        self.muted.store(true, Relaxed);
    }

    pub fn log(&self, line: impl Display) {
        println!("{:6.1}s  {line}", self.now().as_secs_f64());
        self.journal.lock().note(self.now(), line);
    }

    /// Records a violation, once however long it lasts.
    pub fn report(&self, violation: Violation, evidence: &str) {
        let mut violations = self.violations.lock();
        if !violations.contains(&violation) && !self.muted.load(Relaxed) {
            self.log(format_args!("VIOLATION of {violation} ({evidence})"));
            violations.push(violation);
        }
    }

    fn read_all(&self, entries: &[history::Entry]) {
        thread::scope(|scope| {
            let decoded =
                Vec::from_iter(entries.iter().map(|it| scope.spawn(|| it.decode(&self.namespaces))));
            for (entry, write) in entries.iter().zip(decoded) {
                self.read(entry, write.join().expect("the write decodes"));
            }
        });
    }

    fn read(&self, entry: &history::Entry, decoded: Option<(Option<&str>, Write)>) {
        let (now, evidence) = (entry.at - self.started, format!("resourceVersion {}", entry.version));
        let report = |violation| self.report(violation, &evidence);
        conduct::leak(&entry.key, &entry.value).into_iter().for_each(report);
        let Some((namespace, write)) = decoded else { return };
        self.journal.lock().record(now, &write);
        let edited = match &write {
            Write::Files { meta, .. } => Some(&**meta),
            Write::Set(set) => Some(&set.metadata),
            _ => None,
        };
        edited.and_then(|meta| self.signatures.lock().judge(meta)).into_iter().for_each(report);
        let has_agents = namespace.map(|namespace| namespace == self.namespaces[0]);
        if has_agents != Some(true) {
            self.advance(&evidence, |scene| scene.after(&write, now));
        }
        if has_agents != Some(false)
            && let Some(change) = Change::of(&write)
        {
            let before = self.world.lock().clone();
            let after = before.after(change, now);
            promises::check(&before, &after).into_iter().for_each(report);
            *self.world.lock() = Arc::new(after);
        }
        self.writes.fetch_add(1, Relaxed);
    }

    fn advance(&self, evidence: &str, step: impl FnOnce(&Scene) -> Scene) {
        let mut scene = self.scene.lock();
        let after = step(&scene);
        for violation in workloads::promises::check(&scene, &after) {
            self.report(violation, evidence);
        }
        let troubled = after
            .workloads()
            .filter(|(it, group)| workloads::promises::trouble(&after, *it, group).is_some());
        self.troubled.lock().extend(troubled.map(|(workload, _)| workload.name));
        *scene = Arc::new(after);
    }

    fn look(&self) {
        let world = self.world.lock().clone();
        for pod in world.pods.values().filter(|pod| !pod.gone) {
            let Some(pid) = pod.object.pid("main") else { continue };
            let app = pod.object.metadata.labels.as_ref().and_then(|labels| labels.get("app"));
            for role in ROLES.into_iter().filter(|role| app.is_some_and(|app| app == role.app)) {
                let Some(sight) = Sight::take(pid, &role.directory(), role.loads()) else { continue };
                self.sights.fetch_add(1, Relaxed);
                let member = pod
                    .members
                    .get(role.name)
                    .filter(|member| member.is_confirmed() && member.undone < Some(member.target.number));
                let confirmed = member.and_then(|member| world.stamp(member.target.revision));
                let stands = |found: &Violation| found.promise != Promise::P3 || self.is_unmoved(pod, role);
                if let Some(violation) = sight.judge(pod.name(), confirmed).filter(stands) {
                    self.report(violation, "its files");
                }
            }
        }
    }

    fn look_at_workloads(&self) {
        let scene = self.scene.lock().clone();
        for (workload, group) in scene.workloads() {
            for pod in group.live_pods().filter(|pod| pod.is_covered(workload)) {
                let Some(sight) = pod.object.pid("main").and_then(|pid| Sight::take(pid, DIRECTORY, true))
                else {
                    continue;
                };
                self.sights.fetch_add(1, Relaxed);
                let has_agent = pod.object.container(AGENT_CONTAINER).is_some();
                if let Some(violation) = sight.judge(pod.name(), (!has_agent).then_some(&*pod.stamp)) {
                    self.report(violation, "its files");
                }
            }
        }
    }

    /// The history lags behind the files. A confirmation speaks for them only if, after they were read,
    /// the pod still has that assignment.
    fn is_unmoved(&self, pod: &Pod, role: Role) -> bool {
        api::get(&format!("/api/v1/namespaces/{}/pods/{}", self.namespaces[0], pod.name())).is_ok_and(
            |reply| {
                let now = Assignment::read(&reply.decode::<core::Pod>().metadata, role.name);
                now.unwrap_or_default().number == pod.members[role.name].target.number
            },
        )
    }
}
