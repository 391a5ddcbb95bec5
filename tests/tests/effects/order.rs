//! Which pods move, and in what order.

use super::*;

#[test]
fn named_pods_move_alone_then_ordinals_descend_and_the_leader_is_last() {
    let ns = Namespace::new("order");
    let strategy = json!({"podNames": ["web-1"], "last": {"matchLabels": {"role": "leader"}}});
    let set = ns.create_set("web", json!({"updateStrategy": strategy}));
    ns.apply(App::new("web", 4).workload("StatefulSet"));
    set.wait_ready(4);
    ns.patch::<Pod>("web-3", json!({"metadata": {"labels": {"role": "leader"}}}));
    let recorder = ns.record();

    edit(&set, "v2");
    let update = set.wait_ready(1).update_revision;
    assert_eq!(reached(&recorder, "web", update), ["web-1".to_owned()].into());
    set.patch(json!({"updateStrategy": {"podNames": null}}));
    set.wait_ready(4);

    let mut order = Vec::new();
    for moment in recorder.moments() {
        for pod in moment.live_pods().filter(|pod| pod.revision("web") == update) {
            if !order.contains(&pod.name().to_owned()) {
                order.push(pod.name().to_owned());
            }
        }
    }
    assert_eq!(order, ["web-1", "web-2", "web-0", "web-3"]);
}

#[test]
fn pinned_pod_moves_only_among_revisions_of_its_version() {
    let ns = Namespace::new("pinned");
    let set = ns.create_set("web", json!({"customVersion": "1.0"}));
    let pinned =
        |version: &str| App::new("web", 1).annotation("sluice.dev/require", &format!("web@{version}"));
    let content =
        |name: &str| ns.wait_pod(name, "it is Ready", Pod::is_ready).read("/etc/app/config").unwrap();
    ns.apply(pinned("1.0").pod("old"));
    set.wait_ready(1);
    edit(&set, "1.0 mended");
    set.wait_ready(1);
    assert_eq!(content("old"), "1.0 mended");

    set.patch(json!({"customVersion": "2.0", "data": {"config": "2.0"}}));
    set.wait_ready(0);
    ns.apply(pinned("2.0").pod("new"));
    set.wait_ready(1);
    edit(&set, "2.0 mended");
    set.wait_ready(1);
    assert_eq!([content("old"), content("new")], ["1.0 mended", "2.0 mended"]);
}
