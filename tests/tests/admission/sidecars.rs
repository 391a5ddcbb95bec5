//! The three types of `reloadSidecarConfig`, each with an agent that takes an update.

use super::*;

/// The image that the installed webhook injects.
fn agent_image() -> String {
    let webhook = api::get(&Service::Webhook.deployment()).unwrap().body;
    let mut args = webhook["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().iter();
    args.find_map(|arg| arg.as_str()?.strip_prefix("--agent-image=")).unwrap().to_owned()
}

/// Starts the pod, checks that a change reaches it, and returns its spec.
#[track_caller]
fn takes_an_update(set: &Set, pod: &Value) -> Value {
    let pod = start(set.namespace, pod);
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(pod.read("/etc/app/config").unwrap(), "v2");
    json!(pod.spec)
}

#[test]
fn k8s_type_names_and_sizes_the_agent() {
    let ns = Namespace::new("sidecar-k8s");
    let resources =
        json!({"requests": {"cpu": "1m", "memory": "9Mi"}, "limits": {"cpu": 1, "memory": "99Mi"}});
    let config = json!({
        "name": "reload",
        "image": agent_image(),
        "command": ["/sluice-agent"],
        "resources": resources,
    });
    let set = ns.create_set("web", json!({"reloadSidecarConfig": {"type": "k8s", "config": config}}));
    let spec = takes_an_update(&set, &App::new("web", 1).pod("web"));
    assert_eq!(names(&spec["initContainers"]), ["sluice-seed", "reload"]);
    assert_eq!(spec["initContainers"][1]["resources"]["limits"], json!({"cpu": "1", "memory": "99Mi"}));
}

#[test]
fn custom_type_reads_another_namespace_and_says_what_is_wrong_there() {
    let (ns, shared) = (Namespace::new("sidecar-custom"), Namespace::new("sidecar-shared"));
    let sidecar =
        json!({"type": "custom", "config": {"configMapRef": {"name": "agent", "namespace": shared.name}}});
    let what = format!("ConfigMap {}/agent", shared.name);
    assert_warned(
        &ns.apply(Set::manifest("web", json!({"reloadSidecarConfig": sidecar}))).warnings,
        &[&what],
    );
    let (set, pod) = (ns.set("web"), App::new("web", 1).pod("web"));
    set.wait_ready(0);
    ns.dry_run(&pod).unwrap_err().assert_mentions(&[&what, "does not exist"]);

    let define = |text: &str| shared.apply(config_map("agent", json!({"reload-sidecar": text})));
    define("name: reload\nimag: typo");
    ns.dry_run(&pod).unwrap_err().assert_mentions(&[&what, "imag"]);
    define(r#"{"name": "main"}"#);
    ns.dry_run(&pod).unwrap_err().assert_mentions(&["main", "never replaces"]);

    define("name: reload\nsecurityContext: {runAsUser: 4321}\nenv:\n- {name: TEAM, value: shop}\n");
    let added = &takes_an_update(&set, &pod)["initContainers"];
    assert_eq!(names(added), ["sluice-seed", "reload"]);
    assert_eq!(added[1]["env"][0], json!({"name": "TEAM", "value": "shop"}));
}

#[test]
fn sidecarset_type_completes_only_a_container_that_the_sidecar_set_declares() {
    let ns = Namespace::new("sidecar-set");
    ns.apply(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sidecarsets.apps.kruise.io}
spec:
  group: apps.kruise.io
  scope: Cluster
  names: {kind: SidecarSet, plural: sidecarsets}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
",
    );
    let container = json!({"name": "reload", "image": agent_image()});
    let sidecar_set = json!({
        "apiVersion": "apps.kruise.io/v1alpha1", "kind": "SidecarSet",
        "metadata": {"name": "sluice-test"}, "spec": {"containers": [container]},
    });
    eventually("SidecarSets are served", || ns.try_apply(&sidecar_set).ok());
    let naming = |container| {
        let reference = json!({"name": "sluice-test", "containerName": container});
        json!({"reloadSidecarConfig": {"type": "sidecarset", "config": {"sidecarSetRef": reference}}})
    };
    let mut pod = App::new("web", 1).pod("web");
    pod["spec"]["containers"].as_array_mut().unwrap().push(container);

    let set = ns.create_set("web", naming("helper"));
    ns.dry_run(&pod).unwrap_err().assert_mentions(&["SidecarSet sluice-test has no container \"helper\""]);
    set.patch(naming("reload"));
    until("the pod is admitted", || ns.dry_run(&pod).is_ok());
    let spec = takes_an_update(&set, &pod);
    assert_eq!(
        (names(&spec["initContainers"]), names(&spec["containers"])),
        (vec!["sluice-seed"], vec!["main", "reload"])
    );
}
