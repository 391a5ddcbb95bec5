//! The oldest supported Kubernetes. Its API server knows fewer fields, and puts a higher cost on a CRD's rules.

use sluice_tests::*;

#[test]
fn kubernetes_1_30_takes_the_crds_manifests_and_examples() {
    let _plane = ControlPlane::api_server("kube-apiserver-1.30");
    assert_eq!(api::get("/version").unwrap().body["minor"], "30");
    let kubectl = |arguments: &[&str]| Program::new("kubectl").args(arguments).succeeds();
    let apply = |path| kubectl(&["apply", "--server-side", "--validate=strict", "-f", path]);
    apply("deploy/crds");
    kubectl(&["wait", "--for=condition=Established", "--timeout=2m", "-f", "deploy/crds"]);
    until("the CRDs are served", || api::get("/apis/sluice.dev/v1alpha1/configmapsets").is_ok());
    apply("deploy/manifests");
    assert!(apply("deploy/examples").contains("configmapset.sluice.dev/web"));

    // No webhook runs here, so it is the schema that answers.
    let ns = Namespace::new("oldest");
    let step = |pods: &Value| Set::manifest("web", json!({"updateStrategy": {"steps": [{"pods": pods}]}}));
    for pods in [json!(1), json!(1_000_000), json!("2"), json!("1%"), json!("100%")] {
        ns.apply(step(&pods));
    }
    for pods in [json!(0), json!(-1), json!(1_000_001), json!("0"), json!("0%"), json!("101%"), json!("many")]
    {
        ns.refused(step(&pods)).assert_mentions(&["spec.updateStrategy.steps[0].pods"]);
    }
}
