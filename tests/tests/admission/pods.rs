//! Injected pods start, and read their files.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ResourceQuota;

use super::*;

#[test]
fn pod_of_another_user_passes_restricted_and_a_quota_and_reads_every_revision() {
    let ns = Namespace::labelled("restricted", json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let hard =
        json!({"requests.cpu": "1", "requests.memory": "1Gi", "limits.cpu": "8", "limits.memory": "1Gi"});
    ns.apply(json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "all"},
        "spec": {"hard": hard},
    }));
    ns.apply(secret("keys", json!({"password": "-secret"})));
    let spec = json!({
        "dataFrom": [{"secretRef": {"name": "keys"}}],
        "effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 0}},
    });
    let set = ns.create_set("web", spec);
    until("the quota is counted", || ns.get::<ResourceQuota>("all").and_then(|it| it.status?.used).is_some());
    let size = json!({"cpu": "10m", "memory": "32Mi"});
    let app = App::new("web", 1).container(json!({
        "resources": {"requests": size, "limits": {"cpu": "1", "memory": "32Mi"}},
        "securityContext": {
            "runAsUser": 1000, "runAsGroup": 1000, "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        },
    }));
    let pod = start(&ns, &app.pod("web"));
    let read = || pod.exec("main", "cat /etc/app/config /etc/app/password").succeeds();
    assert_eq!(read(), "v1-secret");
    assert!(pod.exec("main", "touch /etc/app/mine").fails().contains("Read-only"));

    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(read(), "v2-secret");
}

#[test]
fn longest_names_work_and_init_containers_get_the_files() {
    let ns = Namespace::new("long-names");
    let name = "s".repeat(63);
    let mounts = ["main", "first"].map(|name| json!({"name": name, "mountPath": "/etc/app"}));
    let set = ns.create_set(&name, json!({"containers": mounts}));
    let first =
        json!({"name": "first", "image": "localhost/busybox:1", "command": ["cat", "/etc/app/config"]});
    let app = App::new(&name, 1).spec(json!({"initContainers": [first], "hostname": "short"}));
    // The kubelet's log directory is NAMESPACE_NAME_UID, so it cannot run a pod with a longer name.
    let pod = start(&ns, &app.pod(&"p".repeat(255 - ns.name.len() - 38)));
    assert_eq!(ns.kubectl(&["logs", pod.name(), "-c", "first"]).succeeds(), "v1");

    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(ns.kubectl(&["exec", pod.name(), "--", "cat", "/etc/app/config"]).succeeds(), "v2");
}

#[test]
fn pod_name_of_253_characters_is_injected_and_gets_a_status_object() {
    let ns = Namespace::new("longest-names");
    let (name, pod) = ("s".repeat(63), "p".repeat(253));
    let set = ns.create_set(&name, json!({"deletionGuard": {"mode": "OnlyDuringRollout"}}));
    ns.apply(App::new(&name, 1).spec(json!({"nodeSelector": {"nowhere": "true"}})).pod(&pod));
    let status = set.wait("the pod is counted", |status| status.replicas == 1);
    assert_eq!(ns.pod(&pod).revision(&name), status.current_revision);
    // With no agent, only a refused deletion has the hub write about the pod.
    set.patch(json!({"updateStrategy": {"podNames": ["other"]}}));
    let dry_delete = format!("{}?dryRun=All", ns.path::<Pod>(&pod));
    until("the pod is held", || api::delete(&dry_delete).is_err_and(|it| it.message.contains("podNames")));
    until("the pod is marked", || {
        ns.try_delete::<Pod>(&pod).unwrap_err();
        set.reports().iter().any(|report| report.pod_name == pod && report.draining_since.is_some())
    });
}

#[test]
fn job_reads_its_files_and_completes() {
    let ns = Namespace::new("job");
    let set = ns.create_set("web", json!({}));
    let app = App::new("web", 1).container(json!({"command": ["grep", "v1", "/etc/app/config"]}));
    let template = app.spec(json!({"restartPolicy": "Never"})).template();
    ns.apply(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "once"},
        "spec": {"template": template},
    }));
    until("the Job has completed", || {
        ns.get::<Job>("once").and_then(|job| job.status?.completion_time).is_some()
    });
    assert_eq!(ns.pods("app=web")[0].spec.as_ref().unwrap().init_containers, None);
    assert_eq!((set.status().replicas, set.status().uninjected_replicas), (0, 0));
}

#[test]
fn pod_on_the_hosts_network_finds_the_hub_without_the_clusters_dns() {
    let ns = Namespace::new("host-network");
    let set =
        ns.create_set("web", json!({"effectPolicy": {"type": "ReStart", "restart": {"drainSeconds": 0}}}));
    let pod = start(&ns, &App::new("web", 1).spec(json!({"hostNetwork": true})).pod("web"));
    assert_eq!(pod.spec.unwrap().dns_policy.unwrap(), "ClusterFirst");
    set.patch(json!({"data": {"config": "v2"}}));
    set.wait_ready(1);
    assert_eq!(ns.pod("web").read("/etc/app/config").unwrap(), "v2");
}

#[test]
fn stored_pod_sent_again_gets_nothing_twice_and_the_present_revision() {
    let ns = Namespace::new("copies");
    let mounts = ["main", "proxy"].map(|name| json!({"name": name, "mountPath": "/etc/app"}));
    let set = ns.create_set("web", json!({"containers": mounts}));
    let safe = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    let mut first = ns.dry_run(&App::new("web", 1).annotation(safe, "cache").pod("web")).unwrap().body;
    let volumes = first["spec"]["volumes"].as_array().unwrap().iter().filter(|it| it["emptyDir"].is_object());
    let local: Vec<_> = ["cache"].into_iter().chain(volumes.map(|it| it["name"].as_str().unwrap())).collect();
    assert_eq!((local.len(), &first["metadata"]["annotations"][safe]), (3, &json!(local.join(","))));

    api::merge(&mut first["metadata"], json!({"name": null, "generateName": "web-", "managedFields": null}));
    first["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "proxy", "image": "proxy"}));
    let second = ns.dry_run(&first).unwrap().body;
    assert_eq!(second["spec"]["containers"][1]["volumeMounts"][0]["mountPath"], "/etc/app");
    for list in ["initContainers", "volumes"] {
        assert_eq!(second["spec"][list], first["spec"][list]);
    }

    set.patch(json!({"data": {"config": "v2"}}));
    let present = set.wait_ready(0).current_revision.unwrap().to_string();
    let copy = eventually("the copy starts on the present revision", || {
        Some(ns.dry_run(&first).unwrap().body)
            .filter(|pod| pod["metadata"]["labels"]["revision.sluice.dev/web"] == present)
    });
    assert_eq!(names(&copy["spec"]["volumes"]), names(&first["spec"]["volumes"]));
    assert!(copy["spec"]["volumes"].to_string().contains(&present));
}

#[test]
fn set_with_no_revision_refuses_pods_with_its_reason_until_it_is_deleted() {
    let ns = Namespace::new("no-revision");
    ns.apply(Set::manifest("web", json!({"dataFrom": [{"configMapRef": {"name": "absent"}}]})));
    ns.set("web").wait_reason(sluice_api::condition::Reason::SourceMissing);
    let pod = App::new("web", 1).pod("web");
    eventually("the pod is refused", || ns.dry_run(&pod).err()).assert_mentions(&["no revision", "absent"]);
    ns.dry_run(&App::new("web", 1).label("sluice.dev/inject", "false").pod("exempt")).unwrap();

    ns.delete::<sluice_api::ConfigMapSet>("web");
    let admitted = eventually("the pod is admitted", || ns.dry_run(&pod).ok());
    assert_eq!(admitted.body["spec"]["initContainers"], Value::Null);
}
