//! One real nginx pod under its profile, beside the same pod replaced by Sluice and by its Deployment.

use std::thread;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Reason;
use sluice_api::names;
use sluice_api::pod::runner_name;
use sluice_tests::{App, Namespace, PodExt, Set, config_map, json, until};

use super::node::{memory, restart};
use super::replace::roll_out;
use crate::gauge::{self, seconds};
use crate::report::{self, Samples, Target, Unit};

pub fn measure(rounds: usize) {
    let namespace = Namespace::new("bench");
    let sides =
        [("reloaded", json!({"type": null, "profile": "nginx"})), ("replaced", json!({"type": "Replace"}))];
    let sets = sides.map(|(name, policy)| {
        namespace.apply(config_map(name, json!({"config": config(rounds)})));
        let source = json!([{"configMapRef": {"name": name}}]);
        // Both would wait as long for further edits.
        let spec = json!({"data": null, "containers": null, "dataFrom": source, "settleSeconds": 0, "effectPolicy": policy});
        let set = namespace.create_set(name, spec);
        namespace.deploy(&nginx(name));
        set
    });
    namespace.apply(config_map("plain", json!({"config": config(rounds)})));
    namespace.deploy(&nginx("plain"));
    let (mut samples, mut restarts) =
        ([(); 2].map(|()| Samples::new(Unit::Seconds)), Samples::new(Unit::Seconds));
    for round in 0..rounds {
        let settle = || {
            until("the old pod is gone", || namespace.list::<Pod>("").len() == 3);
            // The kubelet looks at its containers once a second, and a round must not fall in step with that.
            thread::sleep(Duration::from_secs(1).mul_f64(1.0 + round as f64 / rounds as f64));
        };
        settle();
        restarts.push(seconds(|| restart(&namespace, "plain")));
        for (set, samples) in sets.iter().zip(&mut samples) {
            settle();
            samples.push(seconds(|| roll_out(set, &config(round), Reason::RolledOut)));
            until("the edit is served", || {
                pod(set).get(8080, "/").is_ok_and(|it| it.body == round.to_string())
            });
        }
        assert!(sets[0].reports().iter().all(|report| report.verified));
    }
    report::heading("profile: one real nginx pod, from the edit of its ConfigMap to RolledOut");
    report::figure("checked, reloaded and verified", &samples[0]);
    report::figure("Replace", &samples[1]);
    report::figure("a rolling restart", &restarts);
    report::ratio("time, to Replace", &samples[0], &samples[1], Target::AtMost(0.5));
    report::ratio("time, to the restart", &samples[0], &restarts, Target::AtMost(0.5));
    let reloaded = pod(&sets[0]);
    let runner = gauge::resident(reloaded.pid(&runner_name(0)).expect("the runner is running"));
    memory("the agent's memory, at rest afterwards", &[reloaded], Some(names::AGENT_CONTAINER), 5.0);
    report::figure("the runner's", Samples::of(Unit::Bytes, [runner]));
    namespace.remove();
}

fn config(answer: usize) -> String {
    format!(
        "pid /tmp/pid; daemon off; events {{}} http {{ access_log off; server {{ listen 8080; return 200 {answer}; }} }}"
    )
}

/// With no readiness probe, whose period would count against a new pod.
fn nginx(name: &str) -> App {
    App::new(name, 1).spec(json!({"volumes": [{"name": "config", "configMap": {"name": name}}]})).container(
        json!({
            "image": "localhost/nginx:1",
            "command": ["nginx", "-e", "stderr", "-c", "/etc/app/config"],
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
        }),
    )
}

fn pod(set: &Set) -> Pod {
    set.namespace.ready_pods(&format!("app={}", set.name), 1).remove(0)
}
