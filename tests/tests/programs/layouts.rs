//! A profile in pods of other shapes.

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::{Kind, Reason};
use sluice_tests::*;

use crate::nginx;
use crate::trial::{NAME, listening, page};

/// A set with nothing but its pods, its source and `policy`.
fn written(policy: Value) -> Value {
    let source = json!([{"configMapRef": {"name": NAME}}]);
    let spec = json!({"data": null, "containers": null, "dataFrom": source, "settleSeconds": 0, "effectPolicy": {"type": null}});
    let mut set = Set::manifest(NAME, spec);
    api::merge(&mut set["spec"], policy);
    set
}

fn create<'a>(ns: &'a Namespace, spec: Value) -> Set<'a> {
    ns.apply(written(spec));
    let set = ns.set(NAME);
    set.wait_in_force();
    set
}

/// A whole configuration for a user who can write only to `/tmp`.
fn unprivileged(port: u16, answer: &str) -> String {
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path /tmp;"))
        .concat();
    format!(
        "pid /tmp/pid; daemon off; events {{}} http {{ access_log off; {paths} server {{ listen {port}; return 200 {answer}; }} }}"
    )
}

fn roll_out(set: &Set, pods: u32, edit: impl FnOnce()) {
    let before = set.wait_ready(pods).current_revision;
    edit();
    set.wait("the edit is current", |status| status.is(Kind::Ready) && status.current_revision != before);
}

#[test]
fn restricted_pod_with_no_shell_is_checked_also_after_its_image_is_edited() {
    let ns = Namespace::labelled("restricted", json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let write = |text: String| drop(ns.apply(config_map(NAME, json!({"main.conf": text}))));
    write(unprivileged(8080, "one"));
    let set = create(&ns, json!({"effectPolicy": {"profile": "nginx"}}));
    let context = json!({
        "runAsNonRoot": true, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    // The user is the image's, and is not the agent's.
    let app = App::new(NAME, 1)
        .spec(json!({"volumes": [{"name": "config", "configMap": {"name": NAME}}, {"name": "tmp", "emptyDir": {}}]}))
        .container(json!({
            "image": "localhost/nginx-unprivileged:real",
            "command": ["/usr/local/sbin/nginx", "-e", "stderr", "-c", "/config/main.conf"],
            "volumeMounts": [{"name": "config", "mountPath": "/config"}, {"name": "tmp", "mountPath": "/tmp"}],
            "securityContext": context,
            "readinessProbe": listening(8080),
        }));
    ns.apply(app.pod(NAME));
    let pod = ns.wait_pod(NAME, "the pod is Ready", Pod::is_ready);
    roll_out(&set, 1, || write(unprivileged(8080, "two")));
    assert_eq!((page(&pod, 8080, "/").unwrap(), set.reports()[0].verified), ("two".into(), true));

    let registry = Registry::start();
    let image = registry.push("localhost/nginx-unprivileged:real", "nginx:next");
    ns.kubectl(&["set", "image", "pod/web", &format!("main={image}")]).succeeds();
    ns.wait_pod(NAME, "both containers have started again", |pod| {
        pod.is_ready()
            && ["main", "sluice-run-0"].iter().all(|name| pod.container(name).unwrap().restart_count == 1)
    });
    assert_eq!(ns.pod(NAME).spec.unwrap().init_containers.unwrap()[2].image, Some(image));
    write(unprivileged(8080, "three").replace("listen", "lisen"));
    assert!(message(&set.wait_reason(Reason::Refused)).contains("unknown directive \"lisen\""));
}

#[test]
fn file_that_an_init_container_writes_is_there_for_the_check() {
    let (ns, trial) = (Namespace::new("prepared"), nginx::trial());
    let first = json!({
        "name": "first", "image": "localhost/busybox:1", "command": ["sh", "-c", "echo 'gzip on;' >/work/made.conf"],
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    });
    let volumes = json!([{"name": "config", "configMap": {"name": NAME}}, {"name": "work", "emptyDir": {}}]);
    let mounts = json!([
        {"name": "config", "mountPath": trial.directory},
        {"name": "work", "mountPath": "/etc/made.conf", "subPath": "made.conf"},
    ]);
    let app = trial
        .app(1)
        .spec(json!({"initContainers": [first], "volumes": volumes}))
        .container(json!({"volumeMounts": mounts}));
    let pods = trial.adopt(&ns, app);
    roll_out(&ns.set(NAME), 1, || trial.write(&ns, "222; include /etc/made.conf"));
    trial.wait_answer(&pods, "222");
}

#[test]
fn one_line_on_a_running_workload_warns_of_the_new_pod_which_then_checks() {
    let (ns, trial) = (Namespace::labelled("one-line", json!({"sluice.dev/auto": "true"})), nginx::trial());
    trial.write(&ns, "111");
    ns.deploy(&trial.app(1).annotation("sluice.dev/bake-seconds", "0"));
    let set = ns.set(NAME);
    roll_out(&set, 1, || {
        let line = json!({"metadata": {"annotations": {"sluice.dev/effect": "nginx"}}});
        let reply =
            api::patch(&format!("/apis/apps/v1/namespaces/{}/deployments/web", ns.name), &line).unwrap();
        assert!(reply.warnings.concat().contains("its pods are now replaced"), "{:?}", reply.warnings);
    });
    trial.write(&ns, "222; lisen 1");
    assert!(message(&set.wait_reason(Reason::Refused)).contains("unknown directive \"lisen\""));
}

#[test]
fn edit_that_no_reload_would_read_replaces_the_pod() {
    let (ns, trial) = (Namespace::new("mixed"), nginx::trial());
    let script = |text: &str| drop(ns.apply(config_map("script", json!({"run.sh": text}))));
    script("one");
    let volumes = json!([{"name": "config", "configMap": {"name": NAME}}, {"name": "script", "configMap": {"name": "script"}}]);
    let mounts = json!([
        {"name": "config", "mountPath": trial.directory},
        {"name": "script", "mountPath": "/run.sh", "subPath": "run.sh"},
    ]);
    let pods = trial.adopt(
        &ns,
        trial.app(1).spec(json!({"volumes": volumes})).container(json!({"volumeMounts": mounts})),
    );
    roll_out(&ns.set(NAME), 1, || trial.write(&ns, "222"));
    trial.wait_answer(&pods, "222");

    roll_out(&ns.set(NAME), 1, || script("two"));
    let new = ns.ready_pods("app=web", 1);
    assert_eq!(new[0].read("/run.sh").as_deref(), Some("two"));
    trial.wait_answer(&new, "222");
}

#[test]
fn signal_reaches_the_program_in_each_listed_container_and_in_no_other() {
    let ns = Namespace::new("several");
    let ports = [("unlisted", 8081), ("first", 8082), ("second", 8083)];
    let write = |answer| {
        let files = ports.iter().map(|(name, port)| (name.to_string(), unprivileged(*port, answer)));
        ns.apply(config_map(NAME, files.collect()));
    };
    write("one");
    let listed = ["first", "second"].map(|name| json!({"name": name, "mountPath": "/config"}));
    let policy =
        json!({"type": "Signal", "signal": {"process": "nginx"}, "verify": {"observe": "NewWorkers"}});
    let set = create(&ns, json!({"containers": listed, "effectPolicy": policy}));
    let containers = ports.map(|(name, port)| json!({
        "name": name, "image": "localhost/nginx:1", "command": ["nginx", "-e", "/dev/stderr", "-c", format!("/config/{name}")],
        "volumeMounts": [{"name": "config", "mountPath": "/config"}], "readinessProbe": listening(port),
    }));
    let volumes = json!([{"name": "config", "configMap": {"name": NAME}}]);
    let spec = json!({"containers": containers, "volumes": volumes, "securityContext": {"runAsUser": 101}});
    let pod = ns.deploy(&App::new(NAME, 1).spec(spec)).remove(0);
    let workers = |name| {
        let master = pod.pid(name).unwrap();
        std::fs::read_to_string(format!("/proc/{master}/task/{master}/children")).unwrap()
    };
    let before = workers("unlisted");
    roll_out(&set, 1, || write("two"));
    assert_eq!(ports.map(|(_, port)| page(&pod, port, "/").unwrap()), ["one", "two", "two"]);
    assert_eq!(workers("unlisted"), before);
}

#[test]
fn pod_in_which_the_file_is_not_found_is_replaced_and_status_says_what_to_set() {
    for is_adopted in [true, false] {
        let (ns, mut trial) = (Namespace::new("unfound"), nginx::trial());
        (trial.directory, trial.container) = ("/elsewhere", json!({}));
        let set = ns.set(NAME);
        let old = if is_adopted {
            trial.adopt(&ns, trial.app(1))
        } else {
            trial.write(&ns, "111");
            create(&ns, json!({"effectPolicy": {"profile": "nginx"}}));
            ns.deploy(&trial.app(1))
        };
        let status = set.wait("status names the cause", |it| {
            it.reason(Kind::PodsInjected) == Some(Reason::EffectUnsuited)
        });
        let said = &status.condition(Kind::PodsInjected).unwrap().message;
        assert!(said.contains("Replace and not nginx") && said.contains("effectPolicy.configFile"), "{said}");
        let annotated = trial.app(0).annotation("sluice.dev/effect", "nginx").workload("StatefulSet");
        assert!(ns.apply(annotated).warnings.concat().contains(said));
        roll_out(&set, 1, || trial.write(&ns, "222"));
        let new = ns.ready_pods("app=web", 1).remove(0);
        assert!(new.uid() != old[0].uid() && new.read("/elsewhere/site.conf").unwrap().contains("222"));
    }
}
