//! A chart's life under Helm, adopted and beside the same without Sluice.

use sluice_tests::traffic::Traffic;

use super::*;

/// How long Helm waits for an upgrade that cannot succeed.
const IN_VAIN: &str = "--timeout=10s";

pub struct Release<'a> {
    pub ns: &'a Namespace,
    pub values: Value,
}

impl Release<'_> {
    /// Merges `values` into those so far, and installs or upgrades.
    pub fn upgrade(&mut self, values: Value, flags: &[&str]) -> Program {
        api::merge(&mut self.values, values);
        self.ns
            .helm(&["upgrade", "--install", "web", "tests/charts/app", "--values=-"])
            .args(flags)
            .stdin(&self.values)
    }
}

/// For each step, whether Helm succeeded and what a request then got.
fn life(ns: &Namespace, values: Value, after_each: impl Fn(&str)) -> Vec<(&'static str, bool, String)> {
    let mut release = Release { ns, values };
    release.upgrade(json!({}), &["--wait"]).succeeds();
    after_each("install");
    let address = ns.service_address("web", 8080);
    let (traffic, mut story) = (Traffic::start(address.clone(), "/loaded"), Vec::new());
    let steps = [
        ("config", json!({"text": "v2"}), "--wait", "one v2"),
        ("image", json!({"build": 2}), "--wait", "one v2"),
        ("both", json!({"format": "two"}), "--wait", "two v2"),
        ("broken", json!({"text": "crash"}), IN_VAIN, "two v2"),
        ("fix", json!({"text": "v3"}), "--wait", "two v3"),
        ("rollback", json!({}), "", "one v2"),
    ];
    for (step, values, flag, served) in steps {
        let helm = match step {
            "rollback" => ns.helm(&["rollback", "web", "2", "--wait"]),
            _ => release.upgrade(values, &["--wait", flag]),
        };
        let succeeded = helm.output().code == 0;
        after_each(step);
        until(&format!("after {step}, the Ready pods run {served}"), || {
            let ready: Vec<_> = ns.pods("").iter().filter(|pod| pod.is_ready()).map(loaded).collect();
            ready == [served]
        });
        story.push((step, succeeded, served.to_owned()));
    }
    assert_eq!(traffic.finish().failures, [""; 0]);
    ns.helm(&["uninstall", "web", "--wait"]).succeeds();
    story
}

fn replica_sets(ns: &Namespace) -> usize {
    ns.list::<k8s_openapi::api::apps::v1::ReplicaSet>("").len()
}

/// Waits until the set has done all that it will about a step.
fn settle(ns: &Namespace, step: &str) {
    let set = ns.set("web");
    if step == "broken" {
        set.wait_reason(Reason::CrashLooping);
    } else {
        ns.plugin(&["status", "deploy/web", "--watch", "--timeout=2m"]).succeeds();
        assert_eq!(set.status().uninjected_replicas, 0, "{step}");
    }
}

#[test]
fn chart_with_a_checksum_lives_as_it_does_without_sluice() {
    let (ns, plain) = (adopted("checksum"), Namespace::new("checksum-plain"));
    let recorder = ns.record();
    let (ours, theirs) = std::thread::scope(|scope| {
        let theirs = scope.spawn(|| life(&plain, json!({}), |_| ()));
        (
            life(&ns, json!({"annotations": {names::BAKE_SECONDS: "1"}}), |step| settle(&ns, step)),
            theirs.join().unwrap(),
        )
    });
    assert_eq!(ours, theirs);
    assert_eq!(
        ours.iter().filter(|(_, succeeded, _)| !succeeded).map(|it| it.0).collect::<Vec<_>>(),
        ["broken"]
    );
    // One for each step, as without Sluice, and only the broken one's has crashed.
    let pods: std::collections::BTreeMap<_, _> =
        recorder.moments().into_iter().flat_map(|moment| moment.pods).collect();
    assert_eq!((pods.len(), pods.values().filter(|pod| pod.restarts() > 0).count()), (7, 1));
    until("the set leaves with the release", || ns.list::<ConfigMapSet>("").is_empty());
}

#[test]
fn held_checksum_makes_no_replica_set_and_a_broken_config_is_undone_behind_helm() {
    let ns = adopted("hold");
    let annotations = json!({names::CHECKSUMS: "hold", names::BAKE_SECONDS: "1"});
    let story = life(&ns, json!({"annotations": annotations}), |step| {
        settle(&ns, step);
        let templates = match step {
            "install" | "config" => 1,
            "image" => 2,
            "rollback" => 4,
            _ => 3,
        };
        assert_eq!(replica_sets(&ns), templates, "{step}");
    });
    assert!(story.iter().all(|(_, succeeded, _)| *succeeded), "{story:?}");
}

#[test]
fn held_checksum_alone_restarts_the_pods_and_a_rollback_clears_it() {
    let ns = adopted("hold-alone");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let app = |checksum| {
        let app = mounts_its_source("web", 1)
            .annotation(names::CHECKSUMS, "hold")
            .annotation(names::BAKE_SECONDS, "0");
        app.annotation("checksum/elsewhere", checksum)
    };
    let (set, mut pods) = (ns.set("web"), ns.deploy(&app("a")));
    let first = set.wait_ready(1).current_revision;
    for (checksum, is_held) in [("b", true), ("a", false)] {
        let stored = ns.apply(app(checksum)).objects.remove(0);
        assert_eq!(stored["spec"]["template"]["metadata"]["annotations"]["checksum/elsewhere"], "a");
        assert_eq!(stored["metadata"]["annotations"][names::HELD].is_string(), is_held);
        set.wait("the checksum is in the revision", |status| {
            (status.current_revision != first) == is_held && status.is(Kind::Ready)
        });
        let before = std::mem::replace(&mut pods, wait_running(&ns, &["v1"]));
        assert_ne!(uids(&pods), uids(&before));
    }
    assert_eq!(replica_sets(&ns), 1);
}

#[test]
fn set_in_the_chart_fails_a_broken_release_and_passes_its_fix_by_the_recipe() {
    let ns = Namespace::new("recipe");
    let set = json!({"selector": {"matchLabels": {"app": "web"}}, "dataFrom": [{"configMapRef": {"name": "web"}}], "effectPolicy": {"type": "Replace"}});
    let mut release = Release { ns: &ns, values: json!({"checksum": false, "set": set, "replicas": 0}) };
    let lint = |release: &Release| {
        let rendered =
            ns.helm(&["template", "tests/charts/app", "--values=-"]).stdin(&release.values).succeeds();
        ns.plugin(&["lint", "-f", "-"]).stdin(rendered).succeeds()
    };
    release.upgrade(json!({}), &["--wait"]).succeeds();
    assert!(lint(&release).contains("warning: web: spec.customVersion"));
    release.upgrade(json!({"recipe": true, "replicas": 1}), &["--wait"]).succeeds();
    assert!(lint(&release).ends_with("0 errors, 0 warnings\n"));

    std::thread::scope(|scope| {
        let broken = release.upgrade(json!({"text": "crash"}), &["--wait", IN_VAIN]);
        let helm = scope.spawn(|| broken.fails());
        ns.set("web").wait_reason(Reason::CrashLooping);
        assert!(helm.join().unwrap().contains("ConfigMapSet"));
    });
    release.upgrade(json!({"text": "v2"}), &["--rollback-on-failure"]).succeeds();
    wait_running(&ns, &["one v2"]);
}
