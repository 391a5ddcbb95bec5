//! Failures that show late, in the shapes of published outages. Each runs on an adopted workload and with an agent.

/// One test for each [`Flavor`].
macro_rules! for_both {
    ($($scenario:ident),* $(,)?) => {
        mod adopted {
            $(#[test] fn $scenario() { super::$scenario(crate::Flavor::Adopted) })*
        }
        mod agent {
            $(#[test] fn $scenario() { super::$scenario(crate::Flavor::Agent) })*
        }
    };
}

mod bake;
mod edits;
mod probation;
mod rotation;
mod truth;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_api::{ConfigMapSetStatus, names};
use sluice_tests::fixture::*;
use sluice_tests::*;

/// It loads its files anew whenever they change, and serves `CONFIG/PASSWORD` at `/loaded`. A word in them makes it
/// exit at once (`crash`), or once the test has lit its fuse (`late`), or turn unready then (`dull`). It is unready too
/// while its backend is down. Fuse and backend are files on the node, so no test races a timer.
const SCRIPT: &str = r#"trap exit TERM; httpd -p 8080 -h /tmp
while :; do
  read -r config </etc/app/config; read -r password </etc/login/password
  [ "$config/$password" = "$loaded" ] || { loaded=$config/$password; echo -n "$loaded" >/tmp/loaded; }
  case $loaded in *crash*) fail=1;; *late*) [ -e /world/lit ] && fail=1;; esac
  [ "$fail" ] && { echo "in the log: $password" | tee /dev/termination-log; exit 3; }
  [ -e /world/once ] && case $loaded in v1/*) ;; *) rm /world/once; exit 3;; esac
  case $loaded in *dull*) sick=/world/lit;; *) sick=/world/down;; esac
  if [ -e $sick ]; then [ -e /tmp/ready ] && rm /tmp/ready; else : >/tmp/ready; fi
  sleep 0.5 & wait $!
done"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flavor {
    Adopted,
    /// A written set with `HotUpdate`.
    Agent,
}

#[derive(Clone, Copy)]
struct Settings {
    pods: usize,
    bake: u32,
    unhealthy: u32,
    max_size_change: Option<u32>,
}

/// An unready pod is given up on soon only where a test is about that: a busy node takes a while to start one.
const USUAL: Settings = Settings { pods: 2, bake: 0, unhealthy: 10, max_size_change: None };

/// The workload `web`, on `v1` and the password `p1`.
struct Shop {
    ns: Namespace,
    world: tempfile::TempDir,
    pods: usize,
}

impl Shop {
    fn open(flavor: Flavor, Settings { pods, bake, unhealthy, max_size_change }: Settings) -> Self {
        let shop = Self { ns: Namespace::new("late"), world: tempfile::tempdir().unwrap(), pods };
        shop.edit("v1");
        shop.rotate("p1");
        let volumes = json!([
            {"name": "config", "configMap": {"name": "web"}},
            {"name": "login", "secret": {"secretName": "login"}},
            {"name": "world", "hostPath": {"path": shop.world.path()}},
        ]);
        let mounts = [("config", "/etc/app"), ("login", "/etc/login"), ("world", "/world")];
        let mut app = App::new("web", pods).spec(json!({"volumes": volumes})).container(json!({
            "command": ["sh", "-c", SCRIPT],
            "volumeMounts": mounts.map(|(name, path)| json!({"name": name, "mountPath": path})),
            "readinessProbe": {"httpGet": {"port": 8080, "path": "/ready"}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1},
        }));
        if flavor == Flavor::Adopted {
            let numbers = [
                (names::BAKE_SECONDS, Some(bake)),
                (names::UNHEALTHY_SECONDS, Some(unhealthy)),
                (names::MAX_SIZE_CHANGE_PERCENT, max_size_change),
            ];
            let given = numbers.into_iter().filter_map(|(key, number)| Some((key, number?.to_string())));
            app = given
                .fold(app.annotation(names::AUTO, "true"), |app, (key, value)| app.annotation(key, &value));
        } else {
            shop.ns.create_set("web", json!({
                "data": null,
                "dataFrom": [{"configMapRef": {"name": "web"}}, {"secretRef": {"name": "login"}}],
                "containers": [{"name": "main", "mountPath": "/etc/app"}, {"name": "main", "mountPath": "/etc/login"}],
                "settleSeconds": 0,
                "validation": Vec::from_iter(max_size_change.map(|percent| json!({"maxSizeChangePercent": percent}))),
                "updateStrategy": {"steps": [{"pods": 1, "bakeSeconds": bake}], "unhealthySeconds": unhealthy},
            }));
        }
        deploy(&shop.set(), &app);
        shop
    }

    fn set(&self) -> Set<'_> {
        self.ns.set("web")
    }

    fn edit(&self, config: &str) {
        self.ns.apply(config_map("web", json!({"config": config})));
    }

    fn rotate(&self, password: &str) {
        self.ns.apply(secret("login", json!({"password": password})));
    }

    /// Edits the config, and waits until that is the update.
    fn target(&self, config: &str) -> ConfigMapSetStatus {
        let newest = |status: &ConfigMapSetStatus| status.queued_revision.or(status.update_revision);
        let before = newest(&self.set().status());
        self.edit(config);
        self.set().wait("the edit is seen", |status| newest(status) != before)
    }

    /// Edits the config, and waits until every pod runs it.
    fn roll_out(&self, config: &str) -> ConfigMapSetStatus {
        self.target(config);
        self.set().wait_reason(Reason::RolledOut)
    }

    fn switch(&self, name: &str, on: bool) {
        let path = self.world.path().join(name);
        if on { std::fs::write(path, "") } else { std::fs::remove_file(path) }.unwrap();
    }

    #[track_caller]
    fn wait_running(&self, expected: &str) -> Vec<Pod> {
        eventually(&format!("every pod runs {expected}"), || {
            let runs_it = |pod: &Pod| pod.is_ready() && loaded(pod) == expected;
            Some(self.ns.pods("")).filter(|pods| pods.len() == self.pods && pods.iter().all(runs_it))
        })
    }

    /// Waits until the update has failed and the set says that the pods are back, which has to be true by then.
    #[track_caller]
    fn wait_undone(&self, reason: Reason, expected: &str) -> ConfigMapSetStatus {
        // A verdict on probation can take one more crash, and the kubelet's back-offs then add up to 150 s or 310 s.
        let status = wait::within(wait::LIMIT * 3, "the pods are back", || {
            Some(self.set().status()).filter(|status| message(status).contains("the pods are back"))
        });
        assert_eq!((status.reason(Kind::Stalled), status.ready_replicas), (Some(reason), status.replicas));
        self.wait_running(expected);
        status
    }
}

/// The pods that ever crashed.
fn crashed(recorder: &Recorder) -> BTreeSet<String> {
    let has_crashed = |pod: &&Pod| {
        let states = pod.container("main").into_iter().flat_map(|it| [&it.state, &it.last_state]).flatten();
        states.filter_map(|state| state.terminated.as_ref()).any(|end| end.exit_code == 3)
    };
    let moments = recorder.moments();
    moments.iter().flat_map(Moment::live_pods).filter(has_crashed).map(|pod| pod.uid().to_owned()).collect()
}

fn statuses(recorder: &Recorder) -> Vec<ConfigMapSetStatus> {
    recorder.moments().iter().filter_map(|moment| moment.sets.get("web")?.status.clone()).collect()
}
