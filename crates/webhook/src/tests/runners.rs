//! The containers that run a set's commands.

use super::*;

fn checking() -> Fixture {
    let mounts = json!([{"name": "main", "mountPath": "/etc/nginx"}]);
    Fixture::with(json!({"containers": mounts, "effectPolicy": {"type": null, "profile": "nginx"}}))
}

fn application() -> Value {
    let limit = json!({"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}});
    pod(json!({
        "initContainers": [{"name": "first"}],
        "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
        "containers": [{
            "name": "main", "image": "nginx:1", "workingDir": "/w", "env": [limit], "ports": [{"containerPort": 80}],
            "volumeMounts": [{"name": "tls", "mountPath": "/tls"}], "securityContext": {"runAsNonRoot": true},
            "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
        }],
    }))
}

#[test]
fn runner_comes_last_as_its_containers_twin_on_the_staged_files() {
    let admitted = checking().admit(&application());
    let (init, main) = (&admitted["spec"]["initContainers"], &admitted["spec"]["containers"][0]);
    assert_eq!(names(init), ["sluice-seed", "sluice-agent", "first", "sluice-run-0"]);
    let runner = &init[3];
    for field in ["image", "workingDir", "securityContext"] {
        assert_eq!(runner[field], main[field], "{field}");
    }
    let sub_path = |container: &Value| named(&container["volumeMounts"], "sluice-files-0")["subPath"].clone();
    assert_eq!([main, runner].map(sub_path), ["files", "staged"]);
    assert_eq!(names(&runner["volumeMounts"]), ["tls", "sluice-files-0", "sluice-bin", "sluice-run-0"]);
    assert_eq!(runner["env"][0]["valueFrom"]["resourceFieldRef"]["containerName"], "main");
    assert_mentions(runner["env"][1]["value"].as_str().unwrap(), &[r#""paths":["/tls"]"#]);
    assert_eq!((&runner["ports"], &runner["resources"]["limits"]["memory"]), (&Value::Null, &json!("256Mi")));
    assert_eq!(init[1]["securityContext"]["runAsNonRoot"], true);
}

#[test]
fn pod_that_is_sent_again_keeps_one_runner_with_its_containers_image() {
    let fixture = checking();
    let mut admitted = fixture.admit(&application());
    assert_eq!(fixture.admit(&admitted), admitted);
    admitted["spec"]["containers"][0]["image"] = json!("mirror/nginx:1");
    assert_eq!(fixture.admit(&admitted)["spec"]["initContainers"][3]["image"], "mirror/nginx:1");

    let other = Fixture::with(json!({}));
    assert_eq!(
        names(&other.admit(&admitted)["spec"]["initContainers"]),
        ["sluice-seed", "sluice-agent", "first"]
    );
}

#[test]
fn job_gets_the_files_and_no_runner() {
    let mut job = application();
    job["spec"]["restartPolicy"] = json!("Never");
    let admitted = checking().admit(&job);
    assert_eq!(names(&admitted["spec"]["initContainers"]), ["first"]);
    assert_eq!(names(&admitted["spec"]["containers"][0]["volumeMounts"]), ["tls", "sluice-files-0"]);
}

#[test]
fn runner_may_use_what_its_container_may_within_bounds() {
    for (own, expected) in [("16Mi", "64Mi"), ("100Mi", "100Mi"), ("1Gi", "256Mi")] {
        let mut sent = application();
        sent["spec"]["containers"][0]["resources"]["limits"]["memory"] = json!(own);
        assert_eq!(
            checking().admit(&sent)["spec"]["initContainers"][3]["resources"]["limits"]["memory"],
            expected
        );
    }
}
