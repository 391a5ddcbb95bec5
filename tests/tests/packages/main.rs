//! Getting Sluice onto a cluster that has never seen it. This suite has an empty cluster of its own,
//! and each test leaves it empty.

mod release;
mod story;

use std::sync::Mutex;

use sluice_tests::*;

static EMPTY_CLUSTER: Mutex<()> = Mutex::new(());

fn assert_no_trace_of_sluice() {
    let kinds =
        "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations";
    until("nothing of Sluice is left", || {
        !Program::new("kubectl").args(&["get", kinds, "--output=name"]).succeeds().contains("sluice")
    });
}

#[test]
fn demo_on_an_existing_cluster_tells_its_story_and_leaves_nothing() {
    let _turn = EMPTY_CLUSTER.lock();
    let (registry, kubeconfig) = (Registry::start(), std::env::var("KUBECONFIG").unwrap());
    let demo = ["demo", "--no-build", "--kubeconfig", &kubeconfig, "--registry", &registry.address];
    let story = Program::new("xtask").args(&demo).succeeds();

    let requests = story.lines().find(|line| line.starts_with("Requests: ")).unwrap();
    assert!(requests.contains("answered v2") && requests.ends_with("; 0 failed"), "{requests}");
    let answers: Vec<_> =
        story.lines().filter_map(|line| line.strip_prefix("Asked each pod for /version: ")).collect();
    assert_eq!(
        answers,
        ["10 answer v1", "3 answer v1, 7 answer v2", "10 answer v2", "10 answer v1", "10 answer v1"]
    );
    assert!(!Program::new("kubectl").args(&["get", "namespaces"]).succeeds().contains("sluice"));
    assert_no_trace_of_sluice();
}
