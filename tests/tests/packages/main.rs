//! Getting Sluice onto a cluster that has never seen it. This suite has an empty cluster of its own,
//! and each test leaves it empty.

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
fn packages_pushed_to_a_registry_install_with_nothing_from_the_checkout() {
    let _turn = EMPTY_CLUSTER.lock();
    let (registry, scratch) = (Registry::start(), tempfile::tempdir().unwrap());
    let (home, output) = (format!("{}/team", registry.address), scratch.path().to_str().unwrap());
    Program::new("xtask")
        .args(&["dist", "--debug", "--no-build", "--output", output, "--push", &home])
        .succeeds();

    let system = Namespace::new("system");
    let chart = format!("oci://{home}/charts/sluice");
    system
        .helm(&["install", "sluice", &chart, "--plain-http", "--wait", "--set=sluice-crds.keep=false"])
        .succeeds();
    until("the webhook is registered", || {
        system
            .kubectl(&["get", "mutatingwebhookconfigurations", "--output=name"])
            .succeeds()
            .contains("sluice")
    });

    let ns = Namespace::new("user");
    eventually("the webhook answers", || ns.try_apply(Set::manifest("web", json!({}))).ok());
    let set = ns.set("web");
    set.wait_ready(0);
    let pod = ns.deploy(&App::new("web", 1)).remove(0);
    set.patch(json!({"customVersion": "second", "data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(pod.read("/etc/app/config").as_deref(), Some("v2"));
    // Not `imageID`: the other test pushes the same image, and the node names it by whichever came first.
    let mut containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let agent = containers.find(|container| container.name == sluice_api::names::AGENT_CONTAINER).unwrap();
    assert!(agent.image.as_ref().unwrap().starts_with(&format!("{home}/sluice-agent")), "{:?}", agent.image);

    Program::new("sh").args(&["-c", r#"tar -C "$0" -xzf "$0"/kubectl-sluice-*.tar.gz"#, output]).succeeds();
    let plugin = Program::new(&format!("{output}/kubectl-sluice"));
    assert!(plugin.args(&["history", "web", "--namespace", &ns.name]).succeeds().contains("second"));

    let adopted = Namespace::labelled("adopted", json!({"sluice.dev/auto": "true"}));
    adopted.apply(config_map("app", json!({"config": "v1"})));
    let covered = adopted.deploy(&fixture::mounts_its_source("app", 1)).remove(0);
    assert!(covered.revision("app").is_some());

    system.helm(&["uninstall", "sluice"]).succeeds();
    assert_no_trace_of_sluice();

    // P11: its pod restarts on its copy, and it scales and rolls.
    fixture::kill(&covered, "main");
    adopted.wait_pod(covered.name(), "the container is back", |pod| pod.restarts() == 1 && pod.is_ready());
    adopted.apply(config_map("app", json!({"config": "v2"})));
    adopted.apply(fixture::mounts_its_source("app", 2).annotation("checksum/config", "v2"));
    until("both pods run v2", || adopted.pods("").iter().map(fixture::loaded).eq(["v2", "v2"]));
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
