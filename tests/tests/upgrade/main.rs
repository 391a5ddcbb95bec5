//! An upgrade from the last release, under running pods. `cargo xtask upgrade` has installed that release, and
//! left the values for the checkout's charts in the cluster's state directory.

mod sets;
mod stored;
mod undisturbed;

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use sluice_api::condition::Reason;
use sluice_api::names::AGENT_CONTAINER;
use sluice_tests::*;

use crate::sets::{Sets, loaded, version, wait_loaded};
use crate::undisturbed::undisturbed;

#[test]
fn upgrade_disturbs_no_pod_and_old_agents_go_on_working() {
    let ns = Namespace::new("upgrade");
    eprintln!("Making sets with the release");
    let sets = Sets::create(&ns);
    sets.all().for_each(stored::save);
    let old_pods = ns.pods("");
    let old_ids: Vec<_> = sets.effects.iter().map(|set| set.status().current_revision.unwrap()).collect();

    eprintln!("Upgrading");
    undisturbed(&ns, &sets, || charts::upgrade(&[]));
    for (canary, reason) in
        [(&sets.gated, Reason::AwaitingPromotion), (&sets.partitioned, Reason::PartitionHeld)]
    {
        canary.wait_reason(reason);
        assert_eq!(loaded(canary), ["v1", "v2"], "{}", canary.name);
    }

    eprintln!("Rolling out new revisions");
    ns.plugin(&["promote", &sets.gated.name]).succeeds();
    sets.partitioned.patch(json!({"updateStrategy": {"partition": 0}}));
    sets.effects.iter().chain([&sets.failed]).for_each(|set| set.patch(version("v3")));
    for canary in [&sets.gated, &sets.partitioned] {
        wait_loaded(canary, &["v2", "v2"]);
        canary.wait_ready(2);
    }
    for set in sets.effects.iter().chain([&sets.failed]) {
        wait_loaded(set, &["v3"]);
        set.wait("v3 is current", |status| status.current_custom_version == "v3");
    }

    eprintln!("Rolling back to revisions that the release stored");
    for set in &sets.effects {
        ns.plugin(&["rollback", &set.name]).succeeds();
    }
    for (set, id) in sets.effects.iter().zip(old_ids) {
        wait_loaded(set, &["v2"]);
        set.wait("the old revision is current", |status| status.current_revision == Some(id));
        assert_eq!(sets::pods(set)[0].revision(&set.name), Some(id), "{}", set.name);
    }

    eprintln!("Sending the largest files");
    largest_files_arrive(&ns.set(sets::HOT));
    assert_agents_never_restarted(&ns, &old_pods);

    eprintln!("Going back to the release");
    sets.effects.iter().for_each(|set| set.patch(version("v4")));
    for set in &sets.effects {
        wait_loaded(set, &["v4"]);
        set.wait_ready(1);
    }
    undisturbed(&ns, &sets, charts::roll_back);
    sets.effects.iter().for_each(|set| set.patch(version("v5")));
    sets.effects.iter().for_each(|set| wait_loaded(set, &["v5"]));
}

/// Nearly the 1 MiB that a revision may have of plain files, and as much again from a Secret.
fn largest_files_arrive(set: &Set) {
    let text = || -> String { std::iter::repeat_with(fastrand::alphanumeric).take(1_040_000).collect() };
    let (plain, secret) = (text(), text());
    set.namespace.patch::<ConfigMap>(&set.name, json!({"data": {"site": plain}}));
    let pod = sets::pods(set).remove(0);
    until("the pod has the plain file", || pod.read("/etc/app/conf.d/site").as_ref() == Some(&plain));
    let superseded = set.wait_ready(1).current_config_map;
    set.namespace.patch::<Secret>(&set.name, json!({"stringData": {"password": secret}}));
    until("the pod has both files", || {
        pod.read("/etc/app/conf.d/site").as_ref() == Some(&plain)
            && pod.read("/etc/app/password").as_ref() == Some(&secret)
    });
    set.wait_ready(1);
    // After its probation a rotation leaves no history. Later steps check that the stored revisions stay as they are.
    set.patch(json!({"updateStrategy": {"probationSeconds": 0}}));
    until("the superseded revision is removed", || set.namespace.get::<ConfigMap>(&superseded).is_none());
    set.patch(json!({"updateStrategy": {"probationSeconds": null}}));
}

/// Shows that it was the release's agents that did all this, in every pod that no effect replaces.
fn assert_agents_never_restarted(ns: &Namespace, old_pods: &[Pod]) {
    let agent = |pod: &Pod| pod.container(AGENT_CONTAINER).unwrap().container_id.clone();
    for old in old_pods.iter().filter(|pod| sets::REPLACING.iter().all(|set| pod.revision(set).is_none())) {
        assert_eq!(agent(&ns.pod(old.name())), agent(old), "{}", old.name());
    }
}
