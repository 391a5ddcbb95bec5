//! The sets that live through the upgrade. Each has a Deployment, a ConfigMap and a Secret of its own name, and
//! its pods serve the `config` that they have loaded at `/loaded`.

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Reason;
use sluice_api::pod_status::Phase;
use sluice_tests::*;

pub const HOT: &str = "hot-update";
const EVICT: &str = "evict";
const ROLLING: &str = "rolling-update";
/// The sets whose effect replaces the pod.
pub const REPLACING: [&str; 2] = [EVICT, ROLLING];

/// The ways in which an application loads its file, as shell commands.
const WATCHES: &str = "ln -s /etc/app/config /tmp/loaded";
const AT_START: &str = "cp /etc/app/config /tmp/loaded";
const ON_SIGNAL: &str = "load() { cp /etc/app/config /tmp/loaded; }; load; trap load HUP";
const ON_CALL: &str = r#"mkdir /tmp/cgi-bin; cat >/tmp/cgi-bin/reload <<'END'
#!/bin/sh
cp /etc/app/config /tmp/loaded; printf 'Status: 200 OK\r\n\r\n'
END
chmod +x /tmp/cgi-bin/reload; /tmp/cgi-bin/reload"#;

pub struct Sets<'a> {
    /// One for each effect, with one pod that has gone from `v1` to `v2`.
    pub effects: [Set<'a>; 6],
    /// One of two pods has `v2`, at a manual step.
    pub gated: Set<'a>,
    /// One of two pods has `v2`, by a partition.
    pub partitioned: Set<'a>,
    /// Its pod has refused the update, and is back on `v1`.
    pub failed: Set<'a>,
}

impl<'a> Sets<'a> {
    pub fn create(ns: &'a Namespace) -> Self {
        let effect =
            |name, loading, policy: Value| create(ns, name, 1, loading, json!({"effectPolicy": policy}));
        let canary =
            |name, strategy: Value| create(ns, name, 2, WATCHES, json!({"updateStrategy": strategy}));
        let restart = |method| json!({"type": "ReStart", "restart": {"method": method, "drainSeconds": 0}});
        let hook = json!({"httpGet": {"port": "http", "path": "/cgi-bin/reload"}});
        let verify =
            json!({"httpGet": {"port": "http", "path": "/loaded"}, "bodyContains": "v", "timeoutSeconds": 3});
        let sets = Self {
            effects: [
                effect(HOT, WATCHES, json!({"type": "HotUpdate"})),
                effect("post-hook", ON_CALL, json!({"type": "PostHook", "postHook": hook, "verify": verify})),
                effect(
                    "signal",
                    ON_SIGNAL,
                    json!({"type": "Signal", "signal": {"name": "SIGHUP", "process": "sh"}}),
                ),
                effect("in-place", AT_START, restart("InPlace")),
                effect(EVICT, AT_START, restart("Evict")),
                effect(ROLLING, AT_START, json!({"type": "RollingUpdate"})),
            ],
            gated: canary("gated", json!({"steps": [{"pods": 1, "manual": true}]})),
            partitioned: canary("partitioned", json!({"partition": 1})),
            failed: effect("failed", WATCHES, json!({"verify": verify})),
        };
        sets.effects.iter().chain([&sets.failed]).for_each(|set| drop(set.wait_ready(1)));
        for canary in [&sets.gated, &sets.partitioned] {
            canary.wait_ready(2);
            canary.patch(version("v2"));
        }
        sets.effects.iter().for_each(|set| set.patch(version("v2")));
        sets.failed.patch(version("bad"));

        for set in &sets.effects {
            wait_loaded(set, &["v2"]);
            set.wait_ready(1);
        }
        sets.gated.wait_reason(Reason::AwaitingPromotion);
        sets.partitioned.wait_reason(Reason::PartitionHeld);
        let current = sets.failed.wait_reason(Reason::Refused).current_revision;
        sets.failed.wait_report(pods(&sets.failed)[0].name(), "the pod is back", |report| {
            report.phase == Phase::Accepted && report.assigned_revision == current
        });
        sets
    }

    pub fn all(&self) -> impl Iterator<Item = &Set<'a>> {
        self.effects.iter().chain([&self.gated, &self.partitioned, &self.failed])
    }
}

/// Creates a set with text and binary files, inline and from both kinds of source, and its Deployment.
fn create<'a>(ns: &'a Namespace, name: &str, replicas: usize, loading: &str, more: Value) -> Set<'a> {
    ns.apply(config_map(name, json!({"site": "one"})));
    let password = json!({"password": "swordfish"});
    ns.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": password}),
    );
    let track = if REPLACING.contains(&name) { "Revision" } else { "Latest" };
    let mut spec = json!({
        "customVersion": "v1",
        "binaryData": {"logo": "AP8="},
        "dataFrom": [
            {"configMapRef": {"name": name, "items": [{"key": "site", "path": "conf.d/site"}]}},
            {"secretRef": {"name": name, "track": track}},
        ],
    });
    api::merge(&mut spec, more);
    let set = ns.create_set(name, spec);
    let script = format!("trap exit TERM\n{loading}\nhttpd -f -p 8080 -h /tmp &\nwhile :; do wait; done");
    ns.apply(App::new(name, replicas).serving("/tmp").container(json!({"command": ["sh", "-c", script]})));
    set
}

/// An edit to the file and the version alike.
pub fn version(name: &str) -> Value {
    json!({"customVersion": name, "data": {"config": name}})
}

pub fn pods(set: &Set) -> Vec<Pod> {
    set.namespace.pods(&format!("app={}", set.name))
}

/// What each pod has loaded, sorted.
pub fn loaded(set: &Set) -> Vec<String> {
    let ask =
        |pod: &Pod| pod.get(8080, "/loaded").map_or_else(|error| error.to_string(), |answer| answer.body);
    let mut loaded: Vec<_> = pods(set).iter().map(ask).collect();
    loaded.sort();
    loaded
}

/// Waits until the pods are Ready with these versions loaded, and have the Secret's file.
#[track_caller]
pub fn wait_loaded(set: &Set, versions: &[&str]) {
    until(&format!("the pods of {} have loaded {versions:?}", set.name), || {
        loaded(set) == versions
            && pods(set).iter().all(|pod| pod.is_ready() && pod.read("/etc/app/password").is_some())
    });
}
