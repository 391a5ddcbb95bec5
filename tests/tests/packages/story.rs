//! From `helm install` to `helm uninstall`, with packages only. It is one test because each install takes long.

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Kind;
use sluice_api::names;
use sluice_tests::fixture::{identities, kill, loaded, mounts_its_source, reads_at_start};
use sluice_tests::*;

use crate::release::Release;
use crate::{EMPTY_CLUSTER, assert_no_trace_of_sluice};

#[test]
fn one_install_and_one_label_undo_a_bad_edit_and_an_uninstall_stops_nothing() {
    let _turn = EMPTY_CLUSTER.lock();
    let (shop, written) = (Namespace::new("shop"), Namespace::new("written"));
    shop.apply(config_map("web", json!({"config": "v1"})));
    shop.apply(mounts_its_source("web", 2));
    let release = Release::publish();

    release.helm("install", &["--create-namespace", "--wait"]);
    until("doctor finds no problem", || release.plugin(&shop, &["doctor"]).output().code == 0);
    shop.ready_pods("", 2);
    shop.kubectl(&["label", "namespace", &shop.name, "sluice.dev/auto=true"]).succeeds();
    shop.set("web").wait("the workload is adopted", |status| status.is(Kind::Ready));
    bad_edit_is_undone(&release, &shop);
    leases_are_renewed_in_their_own_flow();
    doctor_knows_the_agents_architectures(&release, &shop);

    // The only values that are not the defaults. A low port is the hardest, as the webhook is not root.
    release.helm("upgrade", &["--set=sluice-webhook.port=443,sluice-webhook.agent.architectures={s390x}"]);
    assert_eq!(agent_check(&release, &shop, &[]).0, "warning", "the value wins over the package's record");
    until("only webhooks on the new port are left", || {
        let ports = "--output=jsonpath={.items[*].spec.containers[0].ports[1].containerPort}";
        let pods = ["get", "pods", "-n", SYSTEM, "--selector=app.kubernetes.io/name=sluice-webhook", ports];
        release.run("kubectl", &pods).succeeds() == "443 443"
    });
    written_set_gets_the_packaged_agent(&release, &written);

    let before = [&shop, &written].map(|ns| ns.pods(""));
    release.run("helm", &["uninstall", "sluice", "--namespace", SYSTEM]).succeeds();
    until("no service runs and no webhook is registered", || {
        let kinds = "pods,mutatingwebhookconfigurations,validatingwebhookconfigurations";
        release.run("kubectl", &["get", kinds, "-n", SYSTEM, "--output=name"]).succeeds().is_empty()
    });
    for (ns, before) in [&shop, &written].into_iter().zip(&before) {
        let after = ns.pods("");
        assert_eq!(identities(&after), identities(before));
        assert!(after.iter().all(|pod| pod.is_ready() && pod.restarts() == 0), "{after:#?}");
    }
    containers_restart_on_the_files_they_had(&[(&shop, "v1"), (&written, "v2")]);

    // P11. New pods read the source, so the bad edit has to be mended first.
    shop.apply(config_map("web", json!({"config": "v3"})));
    shop.scale("web", 3);
    shop.kubectl(&["rollout", "restart", "deployment/web"]).succeeds();
    until("three new pods run v3", || shop.pods("").iter().map(loaded).eq(["v3"; 3]));

    drop((shop, written));
    remove_the_rest_as_the_manual_says(&release);
    assert_no_trace_of_sluice();
}

fn bad_edit_is_undone(release: &Release, shop: &Namespace) {
    let recorder = shop.record();
    shop.apply(config_map("web", json!({"config": "crash"})));
    shop.set("web").wait("the edit has failed, and the pods are back", |status| {
        status.failure.is_some() && status.uninjected_replicas == 0
    });
    until("only two pods on v1 are left", || {
        let pods = shop.pods("");
        pods.iter().all(Pod::is_ready)
            && pods.iter().map(loaded).eq(["v1"; 2])
            && shop.pods(names::DETACHED).is_empty()
    });
    let ready = |moment: &Moment| moment.live_pods().filter(|pod| pod.is_ready()).count();
    assert_eq!(recorder.moments().iter().map(ready).min(), Some(2));
    let history = release.plugin(shop, &["history", "deploy/web"]).succeeds();
    assert!(history.contains("keeps crashing"), "{history}");
}

fn leases_are_renewed_in_their_own_flow() {
    let metrics = api::get("/metrics").unwrap().body;
    for service in ["sluice-reconciler", "sluice-syncer"] {
        let sample = format!(
            r#"apiserver_flowcontrol_dispatched_requests_total{{flow_schema="{service}",priority_level="leader-election"}}"#
        );
        assert!(metrics.as_str().unwrap().contains(&sample), "there is no {sample}");
    }
}

/// doctor's verdict on the agent's image, and its message.
fn agent_check(release: &Release, ns: &Namespace, more: &[&str]) -> (String, String) {
    let output = release.plugin(ns, &["doctor", "--output=json"]).args(more).output();
    let checks: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let check = checks.iter().find(|check| check["subject"] == "agent image").unwrap();
    ["verdict", "message"].map(|field| check[field].as_str().unwrap().to_owned()).into()
}

fn doctor_knows_the_agents_architectures(release: &Release, ns: &Namespace) {
    let expect = |more: &[&str], verdict: &str, phrase: &str| {
        let check = agent_check(release, ns, more);
        assert!(check.0 == verdict && check.1.contains(phrase), "{check:?}");
    };
    let add_node = |name: &str, os: &str, architecture: &str| {
        let labels = json!({"kubernetes.io/os": os, "kubernetes.io/arch": architecture});
        let node = json!({"metadata": {"name": name, "labels": labels}, "spec": {"unschedulable": true}});
        api::post("/api/v1/nodes", &node).unwrap();
    };
    add_node("desktop", "windows", "386");
    expect(&[], "ok", &format!("{}/sluice-agent:", release.home));
    add_node("big-1", "linux", "s390x");
    add_node("big-2", "linux", "s390x");
    expect(&[], "warning", "not s390x (node big-1 and 1 more)");

    let binding = ["create", "clusterrolebinding", "viewer", "--clusterrole=view", "--user=viewer"];
    release.run("kubectl", &binding).succeeds();
    until("the viewer may look", || release.plugin(ns, &["status", "--as=viewer"]).output().code == 0);
    expect(&["--as=viewer"], "skipped", "you may not list nodes");
    release
        .run("kubectl", &["delete", "node/desktop", "node/big-1", "node/big-2", "clusterrolebinding/viewer"])
        .succeeds();

    // The same chart with another registry's image, in a namespace where nothing may start.
    let (mirror, chart) = (Namespace::new("mirror"), format!("oci://{}/charts/sluice-webhook", release.home));
    let values = "--set=replicas=0,global.imageRegistry=localhost/mirror";
    let render = ["template", &chart, "--plain-http", "--show-only=templates/deployment.yaml", values];
    let rendered = release.run("helm", &render).args(&["--namespace", &mirror.name]).succeeds();
    mirror.apply(&rendered[rendered.find("---").unwrap()..]);
    expect(
        &["--sluice-namespace", &mirror.name],
        "skipped",
        "architectures of localhost/mirror/sluice-agent:",
    );
}

fn written_set_gets_the_packaged_agent(release: &Release, ns: &Namespace) {
    eventually("the webhook answers", || ns.try_apply(Set::manifest("web", json!({}))).ok());
    let set = ns.set("web");
    set.wait_ready(0);
    let pod = ns.deploy(&reads_at_start("web", 1)).remove(0);
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(pod.read("/etc/app/config").as_deref(), Some("v2"));
    // Not `imageID`: the other test pushes the same image, and the node names it by whichever came first.
    let mut containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let agent = containers.find(|container| container.name == names::AGENT_CONTAINER).unwrap();
    let image = agent.image.as_ref().unwrap();
    assert!(image.starts_with(&format!("{}/sluice-agent", release.home)), "{image}");
}

fn containers_restart_on_the_files_they_had(workloads: &[(&Namespace, &str)]) {
    for (ns, _) in workloads {
        ns.pods("").iter().for_each(|pod| kill(pod, "main"));
    }
    for (ns, content) in workloads {
        let is_back = |pod: &Pod| pod.restarts() == 1 && pod.is_ready() && loaded(pod) == *content;
        until(&format!("the containers in {} are back", ns.name), || ns.pods("").iter().all(is_back));
    }
}

fn remove_the_rest_as_the_manual_says(release: &Release) {
    let manual = std::fs::read_to_string(checkout("docs/install.md")).unwrap();
    let commands = manual.split("```sh\n").find(|block| block.starts_with("kubectl delete crd")).unwrap();
    release.run("sh", &["-ec", commands.split("```").next().unwrap()]).succeeds();
}
