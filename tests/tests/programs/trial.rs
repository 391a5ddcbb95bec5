//! What every profile has to show, on an adopted workload of two pods whose only setting is the profile's name.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Kind;
use sluice_api::pod_status::PodReport;
use sluice_tests::*;

pub const NAME: &str = "web";

pub struct Trial {
    pub profile: &'static str,
    /// Merged into a container that has the program's image and mounts the ConfigMap.
    pub container: Value,
    /// Where that is mounted.
    pub directory: &'static str,
    /// Its data, with which the program gives this answer.
    pub files: fn(&str) -> Value,
    /// Asks the program, as its clients do.
    pub ask: fn(&Pod) -> anyhow::Result<String>,
}

/// Files that must be refused: good ones, with one text in place of another.
pub struct Bad {
    pub edit: (&'static str, &'static str),
    pub reason: &'static str,
    pub words: &'static str,
}

impl Bad {
    /// One that the program's tools find fault with, in these words.
    pub fn checked(edit: (&'static str, &'static str), words: &'static str) -> Self {
        Self { edit, reason: "CheckFailed", words }
    }
}

impl Trial {
    pub fn app(&self, replicas: usize) -> App {
        let mount = json!({"name": "config", "mountPath": self.directory});
        let image = format!("localhost/{}:real", self.profile);
        App::new(NAME, replicas)
            .spec(json!({"volumes": [{"name": "config", "configMap": {"name": NAME}}]}))
            .container(json!({"image": image, "command": null, "volumeMounts": [mount]}))
            .container(self.container.clone())
    }

    pub fn write(&self, ns: &Namespace, answer: &str) {
        ns.apply(config_map(NAME, (self.files)(answer)));
    }

    pub fn adopt(&self, ns: &Namespace, app: App) -> Vec<Pod> {
        self.write(ns, "111");
        let app = app.annotation("sluice.dev/effect", self.profile);
        ns.deploy(&app.annotation("sluice.dev/bake-seconds", "0"))
    }

    pub fn wait_answer(&self, pods: &[Pod], answer: &str) {
        until(&format!("every pod answers {answer}"), || {
            pods.iter().all(|pod| (self.ask)(pod).is_ok_and(|said| said.contains(answer)))
        });
    }

    pub fn run(&self, bad: impl IntoIterator<Item = Bad>) {
        let ns = Namespace::new(self.profile);
        let (pods, set) = (self.adopt(&ns, self.app(2)), ns.set(NAME));
        self.wait_answer(&pods, "111");
        let first = set.wait_ready(2).current_revision;
        let recorder = ns.record();

        let failures = self.failures_during(&pods, || {
            self.write(&ns, "222");
            set.wait("the edit is current", |it| it.is(Kind::Ready) && it.current_revision != first);
            self.wait_answer(&pods, "222");
        });
        assert_eq!(failures, [""; 0]);
        assert!(set.reports().iter().all(|report| report.verified), "{:?}", set.reports());

        for Bad { edit, reason, words } in bad {
            let before = set.status().failed_revision;
            let good: sluice_api::Labels = serde_json::from_value((self.files)("333")).unwrap();
            let edited = good.into_iter().map(|(key, text)| (key, text.replacen(edit.0, edit.1, 1)));
            ns.apply(config_map(NAME, edited.collect()));
            let status =
                set.wait("the edit has failed", |it| it.is(Kind::Stalled) && it.failed_revision != before);
            assert!(message(&status).contains(words), "{}", message(&status));
            let (failed, moments) = (status.failed_revision, recorder.moments());
            let ever = |has: &dyn Fn(&PodReport) -> bool| {
                let had = |pod: &&Pod| moments.iter().any(|it| it.report(NAME, pod).is_some_and(has));
                pods.iter().filter(had).count()
            };
            assert_eq!(ever(&|it| it.assigned_revision == failed), 1);
            assert_eq!(ever(&|it| it.refused_revision == failed && it.reason == reason), 1);
            assert_eq!(ever(&|it| it.accepted_revision == failed), 0);
            until("the pod is back", || {
                set.reports().iter().all(|it| it.assigned_revision == status.current_revision)
            });
            if reason == "CheckFailed" {
                assert_eq!(ever(&|it| it.delivered_revision == failed), 0);
                assert!(
                    pods.iter().all(|pod| !pod.logs("main").contains(words)),
                    "a server has read the file"
                );
            }
            self.wait_answer(&pods, "222");
        }

        ns.scale(NAME, 3);
        let all = ns.ready_pods("app=web", 3);
        self.wait_answer(&all, "222");
        assert!(pods.iter().all(|old| all.iter().any(|pod| pod.uid() == old.uid() && pod.restarts() == 0)));
    }

    fn failures_during(&self, pods: &[Pod], work: impl FnOnce()) -> Vec<String> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let (stopped, ask) = (AtomicBool::new(false), self.ask);
        thread::scope(|scope| {
            let client = scope.spawn(|| {
                let asked = pods.iter().cycle().take_while(|_| !stopped.load(Ordering::Relaxed));
                let paced = asked.inspect(|_| thread::sleep(Duration::from_millis(10)));
                paced.filter_map(|pod| Some(format!("{:#}", ask(pod).err()?))).collect()
            });
            let stop = Stop(&stopped);
            work();
            drop(stop);
            client.join().unwrap()
        })
    }
}

pub fn page(pod: &Pod, port: u16, path: &str) -> anyhow::Result<String> {
    let answer = pod.get(port, path)?;
    anyhow::ensure!(answer.status == 200, "status {}", answer.status);
    Ok(answer.body)
}

pub fn listening(port: u16) -> Value {
    json!({"tcpSocket": {"port": port}, "periodSeconds": 1})
}
