//! `PostHook`, and what follows a refusal.

use std::fs;

use sluice_api::condition::Reason;

use super::*;

/// Its hook notes each call with the file that it finds, and answers 500 to a file that says `bad`. The
/// port opens once the shell condition `gate` holds.
fn app(replicas: usize, gate: &str) -> App {
    let script = format!(
        r#"cp /etc/app/config /tmp/started-on; mkdir -p /tmp/cgi-bin
cat >/tmp/cgi-bin/reload <<'END'
#!/bin/sh
config=`cat /etc/app/config`
echo $REQUEST_METHOD $config $HTTP_USER_AGENT >>/tmp/calls
case $config in bad*) printf 'Status: 500 Bad\r\n\r\ncannot load %s' $config;; *) printf 'Status: 200 OK\r\n\r\n';; esac
END
chmod +x /tmp/cgi-bin/reload
until {gate}; do sleep 0.2; done
httpd -f -p 8080 -h /tmp"#
    );
    App::new("web", replicas)
        .script(&script)
        .container(json!({"ports": [{"name": "admin", "containerPort": 8080}]}))
}

fn hooked(more: Value) -> Value {
    let hook = json!({"httpGet": {"port": "admin", "path": "/cgi-bin/reload"}});
    let mut spec = json!({"effectPolicy": {"type": "PostHook", "postHook": hook}});
    api::merge(&mut spec, more);
    spec
}

/// The file that each call found.
fn calls(pod: &Pod) -> Vec<String> {
    let log = pod.read("/tmp/calls").unwrap_or_default();
    log.lines().map(|line| line.split(' ').nth(1).unwrap().to_owned()).collect()
}

#[test]
fn change_before_the_port_opens_is_reloaded_once_it_does() {
    let ns = Namespace::new("late-port");
    let agent = json!([{"name": "User-Agent", "value": "custom"}]);
    let hook = json!({
        "httpPost": [{"port": 8080, "path": "/cgi-bin/reload", "httpHeaders": agent}],
        "tcpSocket": {"port": "admin"},
    });
    let set = ns.create_set("web", hooked(json!({"effectPolicy": {"postHook": hook}})));
    let pod = deploy(&set, &app(1, "[ -e /tmp/open ]")).remove(0);

    edit(&set, "v2");
    set.wait_report(pod.name(), "it waits for the port", |report| report.reason == "PortClosed");
    assert_eq!(set.status().updated_replicas, 0);
    fs::write(pod.path("main", "/tmp/open").unwrap(), "").unwrap();
    set.wait_ready(1);
    assert_eq!(pod.read("/tmp/calls").unwrap(), "GET v2 sluice-agent\nPOST v2 custom\n");
}

#[test]
fn refused_revision_is_tried_no_more_and_the_hook_runs_for_the_old_or_the_next_one() {
    let ns = Namespace::new("hook-500");
    let set = ns.create_set("web", hooked(json!({"updateStrategy": {"autoRollback": false}})));
    let pod = deploy(&set, &app(1, "true")).remove(0);

    edit(&set, "bad1");
    let status = set.wait_reason(Reason::Refused);
    assert_eq!(status.failed_revision, status.update_revision);
    let report = set.wait_report(pod.name(), "it has refused", |report| report.phase == Phase::Refused);
    assert!(report.message.ends_with("answered 500: cannot load bad1"), "{}", report.message);
    assert!(ns.wait_event("Refused").contains("cannot load bad1"));
    edit(&set, "v1");
    set.wait_ready(1);

    edit(&set, "bad2");
    set.wait_reason(Reason::Refused);
    until("the old file is reloaded", || calls(&pod).last().is_some_and(|call| call == "v1"));
    edit(&set, "v3");
    set.wait_ready(1);
    let mut calls = calls(&pod);
    assert_eq!(calls.iter().filter(|call| call.starts_with("bad")).count(), 6);
    calls.dedup();
    assert_eq!(calls, ["bad1", "v1", "bad2", "v1", "v3"]);
}

#[test]
fn process_killed_after_a_refusal_restarts_on_the_old_files() {
    let ns = Namespace::new("hook-kill");
    let set = ns.create_set("web", hooked(json!({"updateStrategy": {"autoRollback": false}})));
    let pod = deploy(&set, &app(1, "true")).remove(0);
    edit(&set, "bad");
    let status = set.wait_reason(Reason::Refused);
    let pod = ns.pod(pod.name());
    assert!(pod.is_ready() && pod.revision("web") == status.failed_revision);

    kill(&pod, "main");
    let pod = ns.wait_pod(pod.name(), "it has restarted", |pod| pod.restarts() == 1 && pod.is_ready());
    assert_eq!(
        eventually("it has read its file", || pod.read("/tmp/started-on").filter(|file| !file.is_empty())),
        "v1"
    );
}

#[test]
fn answer_is_not_quoted_for_a_set_with_secret_files() {
    let ns = Namespace::new("hook-secret");
    ns.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": "k"}}));
    let set = ns.create_set("web", hooked(json!({"dataFrom": [{"secretRef": {"name": "key"}}]})));
    let pod = deploy(&set, &app(1, "true")).remove(0);
    edit(&set, "bad");
    let status = set.wait_reason(Reason::Refused);
    wait_undone(&set, 1);
    let said =
        [message(&status), &ns.wait_event("Refused"), &set.reports()[0].message, &pod.logs("sluice-agent")];
    assert!(
        said.iter().all(|text| text.contains("answered 500") && !text.contains("cannot load")),
        "{said:#?}"
    );
}

#[test]
fn https_hook_reaches_a_loopback_port_with_a_self_signed_certificate() {
    let ns = Namespace::new("hook-https");
    let identity = rcgen::generate_simple_self_signed(["other.example".into()]).unwrap();
    let config = "pid /tmp/pid; events {} http { access_log /tmp/calls; server { listen 127.0.0.1:8443 ssl;
        ssl_certificate cert; ssl_certificate_key key; return 204; } }";
    let set = ns.create_set(
        "web",
        json!({
            "data": {"config": config, "cert": identity.cert.pem(), "key": identity.signing_key.serialize_pem()},
            "effectPolicy": {"type": "PostHook", "postHook": {"httpGet": {"port": 8443, "path": "/hook", "scheme": "HTTPS"}}},
        }),
    );
    let command = ["nginx", "-c", "/etc/app/config", "-g", "daemon off;"];
    let pod = deploy(
        &set,
        &App::new("web", 1).container(json!({"image": "localhost/nginx:1", "command": command})),
    );
    set.patch(json!({"customVersion": "2"}));
    set.wait_ready(1);
    until("nginx has logged the call", || {
        pod[0].read("/tmp/calls").unwrap().contains("GET /hook HTTP/1.1\" 204")
    });
}
