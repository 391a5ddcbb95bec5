//! Everything that bears on one set, at one moment.

use std::sync::Arc;

use sluice_api::ConfigMapSetPodStatus;
use sluice_api::pod_status::PodReport;
use sluice_rollout::History;
use sluice_rollout::pod::{Pod, Uninjected};
use sluice_rollout::siblings::Siblings;
use sluice_rollout::stage::Observed;
use sluice_rollout::workload::Census;

use crate::SetKey;
use crate::sketch::Sketch;
use crate::state::{PodEntry, SetEntry, State, report_key};

pub struct Snapshot {
    pub set: Option<SetEntry>,
    pub history: History,
    /// Every pod that was injected with the set, whatever has become of it.
    pub pods: Vec<SeenPod>,
    /// Matching pods that were not.
    pub uninjected: Vec<Uninjected>,
    pub census: Arc<Census>,
}

pub struct SeenPod {
    pub pod: Arc<Pod>,
    pub version: u64,
    pub siblings: Siblings,
    status: Option<Arc<ConfigMapSetPodStatus>>,
    connected: bool,
}

impl SeenPod {
    pub fn report(&self) -> Option<&PodReport> {
        self.status.as_ref()?.status.as_ref()
    }

    /// `None` if a later release has written the pod's record of the set.
    pub fn observed(&self, set: &str) -> Option<Observed<'_>> {
        let membership = self.pod.membership(set)?;
        Some(Observed { pod: &self.pod, membership, report: self.report(), connected: self.connected })
    }
}

impl Snapshot {
    pub(crate) fn take(state: &State, SetKey { namespace, name }: &SetKey) -> Self {
        let set = state.sets.get(namespace, name).cloned();
        let selector = set.as_ref().and_then(|set| set.as_ref().ok()).map(|set| &set.spec.selector);
        let has_it =
            |pod: &Pod| pod.membership(name).is_some() || pod.unknown_sets.iter().any(|it| it.name == *name);
        let (mut pods, mut uninjected) = (Vec::new(), Vec::new());
        let (member, selected) = (Sketch::of_set(name), selector.map(Sketch::of_selector));
        let may_bear = |pod: &PodEntry| pod.may_have(member) || selected.is_some_and(|it| pod.may_have(it));
        for (pod_name, row) in state.pods.rows(namespace, "").filter(|(_, row)| may_bear(&row.value)) {
            match &row.value {
                PodEntry::Injected(pod, _) if has_it(pod) => {
                    let status = state.reports.get(namespace, &report_key(&pod.uid, name)).cloned();
                    let connected =
                        is_connected(state, pod, status.as_ref().and_then(|it| it.status.as_ref()));
                    let siblings = siblings(state, namespace, name, pod);
                    pods.push(SeenPod {
                        pod: pod.clone(),
                        version: row.version,
                        siblings,
                        status,
                        connected,
                    });
                }
                entry if selector.is_some_and(|selector| entry.matches(selector)) => {
                    uninjected.push(Uninjected {
                        name: pod_name.into(),
                        created: entry.created(),
                        owner: entry.owner(),
                    })
                }
                _ => {}
            }
        }
        let census = state.censuses.get(namespace).cloned().unwrap_or_default();
        Self { history: state.history(namespace, name), pods, uninjected, set, census }
    }
}

fn is_connected(state: &State, pod: &Pod, report: Option<&PodReport>) -> bool {
    match report.and_then(|report| report.hub.as_ref()) {
        Some(hub) if *hub == state.me => state.sessions.contains_key(&pod.uid),
        Some(hub) => state.replica_address(hub).is_some(),
        None => false,
    }
}

fn siblings(state: &State, namespace: &str, set: &str, pod: &Pod) -> Siblings {
    Siblings::of(pod.sets.iter().filter(|other| other.injected.name != set).filter_map(|membership| {
        let name = &membership.injected.name;
        let other = state.sets.get(namespace, name)?.as_deref().ok()?;
        let report =
            state.reports.get(namespace, &report_key(&pod.uid, name)).and_then(|it| it.status.as_ref());
        Some((other, Observed { pod, membership, report, connected: is_connected(state, pod, report) }))
    }))
}
