//! What a change of Sluice's version must leave alone: pods at every moment, and revisions.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::Kind;
use sluice_api::pod::Assignment;
use sluice_api::revision::Id;
use sluice_tests::*;

use crate::sets::{self, Sets};

#[derive(Debug, PartialEq)]
struct PodState {
    uid: String,
    serves: bool,
    /// Each container's id and restart count, init containers included.
    containers: Vec<(Option<String>, i32)>,
    /// The revision and the assignment's number, by set.
    assigned: BTreeMap<String, (Id, u32)>,
}

impl PodState {
    fn of(pod: &Pod, sets: &Sets) -> Self {
        let status = pod.status.as_ref().unwrap();
        let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let assigned = sets.all().map(|set| &set.name).filter_map(|set| {
            let number = Assignment::read(&pod.metadata, set).unwrap_or_default().number;
            Some((set.clone(), (pod.revision(set)?, number)))
        });
        Self {
            uid: pod.uid().to_owned(),
            serves: pod.is_ready() && !pod.is_terminating(),
            containers: containers
                .map(|status| (status.container_id.clone(), status.restart_count))
                .collect(),
            assigned: assigned.collect(),
        }
    }
}

fn revisions(status: &ConfigMapSetStatus) -> [Option<Id>; 4] {
    [status.current_revision, status.update_revision, status.start_revision, status.failed_revision]
}

/// Runs `change`, waits until the services that it leaves have taken over, and checks that no pod and no
/// revision changed meanwhile.
pub fn undisturbed(ns: &Namespace, sets: &Sets, change: impl FnOnce()) {
    until("replaced pods are gone", || !ns.list::<Pod>("").iter().any(Pod::is_terminating));
    let stored = || -> BTreeSet<_> {
        sets.all().flat_map(Set::revisions).map(|revision| revision.metadata.name).collect()
    };
    let (statuses, stored_before): (Vec<_>, _) = (sets.all().map(Set::status).collect(), stored());
    let recorder = ns.record_pods();
    change();
    for (set, before) in sets.all().zip(&statuses) {
        wait_taken_over(set, before);
        assert_eq!(revisions(&set.status()), revisions(before), "{}", set.name);
    }

    // An id that had changed only for a while would have left its revision in the history.
    assert_eq!(stored(), stored_before);
    let moments = recorder.moments();
    let first = &moments[0];
    for moment in &moments {
        assert_eq!(Vec::from_iter(moment.pods.keys()), Vec::from_iter(first.pods.keys()));
        for (name, pod) in &moment.pods {
            assert_eq!(PodState::of(pod, sets), PodState::of(&first.pods[name], sets), "{name}");
        }
    }
}

/// Waits until the agents are connected to the present reconciler, and it has judged the set as before.
fn wait_taken_over(set: &Set, before: &ConfigMapSetStatus) {
    let hub = Service::Reconciler.pods().remove(0);
    for pod in
        sets::pods(set).iter().filter(|pod| pod.container(sluice_api::names::AGENT_CONTAINER).is_some())
    {
        set.wait_report(pod.name(), "the agent has reconnected", |report| {
            report.hub.as_deref() == Some(hub.name())
        });
    }
    // A status that is the same is not written, so only a new generation shows that there was a pass.
    set.patch(json!({"revisionHistoryLimit": set.get().spec.revision_history_limit + 1}));
    let summary = |status: &ConfigMapSetStatus| {
        let conditions = [Kind::Ready, Kind::PodsInjected].map(|kind| (status.is(kind), status.reason(kind)));
        (conditions, status.replicas, status.updated_replicas)
    };
    set.wait(&format!("{} is {:?} again", set.name, summary(before)), |status| {
        summary(status) == summary(before)
    });
}
