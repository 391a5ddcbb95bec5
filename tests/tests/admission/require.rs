//! Pods that insist on a set, or on a version of it.

use super::*;

fn requiring(value: &str) -> App {
    App::new("web", 1).annotation("sluice.dev/require", value)
}

#[test]
fn deployment_applied_before_its_set_waits_for_it() {
    let ns = Namespace::new("require");
    ns.dry_run(&requiring("web").pod("early")).unwrap_err().assert_mentions(&["\"web\"", "does not exist"]);
    ns.apply(requiring("web"));
    assert!(ns.wait_event("FailedCreate").contains("sluice.dev/require"));

    ns.apply(Set::manifest("web", json!({})));
    assert_eq!(ns.ready_pods("app=web", 1)[0].read("/etc/app/config").unwrap(), "v1");
    let stranger = requiring("web").label("app", "db").pod("db");
    ns.dry_run(&stranger).unwrap_err().assert_mentions(&["selector does not match"]);
}

#[test]
fn pinned_pod_starts_on_its_version_whatever_the_partition() {
    let ns = Namespace::new("require-version");
    let set = ns.create_set("web", json!({"customVersion": "1", "updateStrategy": {"partition": "100%"}}));
    let old = start(&ns, &requiring("web@1").pod("old"));
    ns.dry_run(&requiring("web@2").pod("new")).unwrap_err().assert_mentions(&["version \"2\"", "\"1\""]);

    set.patch(json!({"customVersion": "2", "data": {"config": "v2"}}));
    let status = set.wait("version 2 is the update", |status| status.update_custom_version == "2");
    assert_eq!(start(&ns, &requiring("web@2").pod("new")).read("/etc/app/config").unwrap(), "v2");
    assert_eq!(old.read("/etc/app/config").unwrap(), "v1");

    let starts_on = |app: App| ns.dry_run(&app.pod("more")).unwrap().decode::<Pod>().revision("web");
    let job = |app: App| app.spec(json!({"restartPolicy": "Never"}));
    assert_eq!(starts_on(App::new("web", 1)), status.current_revision);
    assert_eq!(starts_on(requiring("web@1")), status.current_revision);
    assert_eq!(starts_on(job(App::new("web", 1))), status.current_revision);
    assert_eq!(starts_on(job(requiring("web@2"))), status.update_revision);
}
