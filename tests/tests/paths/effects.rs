//! A written set of each effect, over two pods.

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::fixture::*;
use sluice_tests::*;

const CONTENT: &str = "/etc/app/config";

/// What became of the pods, once a bad change had been undone and a good one had reached them.
#[derive(Debug, PartialEq)]
enum Fate {
    Untouched,
    Restarted,
    Replaced,
}

fn bad_then_good(effect: Value, app: App) -> Fate {
    let ns = Namespace::new("path-effect");
    ns.apply(config_map("web", json!({"config": "v1"})));
    let mut spec = json!({"data": null, "dataFrom": [{"configMapRef": {"name": "web"}}]});
    api::merge(&mut spec, effect);
    let set = ns.create_set("web", spec);
    let before = deploy(&set, &app);

    ns.apply(config_map("web", json!({"config": "crash"})));
    set.wait("the change has failed", |status| status.failure.is_some());
    until("the files are back", || ns.pods("").iter().all(|pod| pod.read(CONTENT).as_deref() == Some("v1")));
    wait_running(&ns, &["v1", "v1"]);
    ns.apply(config_map("web", json!({"config": "v2"})));
    let after = wait_running(&ns, &["v2", "v2"]);
    match after.iter().map(Pod::restarts).sum() {
        _ if identities(&after) != identities(&before) => Fate::Replaced,
        0 => Fate::Untouched,
        _ => Fate::Restarted,
    }
}

/// It serves `/loaded` from `/tmp`, and does not start on a bad file.
fn reloading(prepare: &str) -> App {
    let script = format!(
        "trap exit TERM; cp {CONTENT} /tmp/loaded; {prepare}\nhttpd -f -p 8080 -h /tmp & while :; do wait; done"
    );
    reads_at_start("web", 2).container(json!({"command": ["sh", "-c", script]}))
}

/// It is Ready for as long as it has the file `/tmp/healthy`.
fn probed(app: App) -> App {
    app.container(
        json!({"readinessProbe": {"tcpSocket": null, "httpGet": {"port": 8080, "path": "/healthy"}}}),
    )
}

#[test]
fn hot_update_swaps_the_files() {
    let follows = format!(
        "while :; do cp {CONTENT} /tmp/loaded; grep -q crash /tmp/loaded && rm -f /tmp/healthy || touch /tmp/healthy; sleep 0.2; done &"
    );
    let app = probed(reloading(&follows));
    assert_eq!(bad_then_good(json!({}), app), Fate::Untouched);
}

#[test]
fn signal_has_the_process_reload() {
    let trap = format!(
        "touch /tmp/healthy; trap 'cp {CONTENT} /tmp/loaded; grep -q crash /tmp/loaded && rm /tmp/healthy || touch /tmp/healthy' HUP"
    );
    let app = probed(reloading(&trap)).spec(json!({"securityContext": {"runAsUser": 65534}}));
    let effect = json!({"type": "Signal", "signal": {"name": "SIGHUP", "process": "sh"}});
    assert_eq!(bad_then_good(json!({"effectPolicy": effect}), app), Fate::Untouched);
}

#[test]
fn hook_has_the_application_reload() {
    let hook = format!(
        r#"mkdir /tmp/cgi-bin; cat >/tmp/cgi-bin/reload <<'END'
#!/bin/sh
grep -q crash {CONTENT} && status=500 || cp {CONTENT} /tmp/loaded
printf 'Status: %s Done\r\n\r\n' ${{status:-200}}
END
chmod +x /tmp/cgi-bin/reload"#
    );
    let effect =
        json!({"type": "PostHook", "postHook": {"httpGet": {"port": 8080, "path": "/cgi-bin/reload"}}});
    assert_eq!(bad_then_good(json!({"effectPolicy": effect}), reloading(&hook)), Fate::Untouched);
}

#[test]
fn restart_keeps_the_pods() {
    let spec = json!({"effectPolicy": {"type": "ReStart"}});
    assert_eq!(bad_then_good(spec, reads_at_start("web", 2)), Fate::Restarted);
}

#[test]
fn eviction_replaces_the_pods() {
    let spec = json!({"effectPolicy": {"type": "ReStart", "restart": {"method": "Evict"}}});
    assert_eq!(bad_then_good(spec, reads_at_start("web", 2)), Fate::Replaced);
}

#[test]
fn rolling_update_has_the_workload_replace_them() {
    let spec = json!({"effectPolicy": {"type": "RollingUpdate"}});
    assert_eq!(bad_then_good(spec, reads_at_start("web", 2)), Fate::Replaced);
}

#[test]
fn replace_surges() {
    let spec = json!({"effectPolicy": {"type": "Replace"}, "containers": null});
    assert_eq!(bad_then_good(spec, mounts_its_source("web", 2)), Fate::Replaced);
}
