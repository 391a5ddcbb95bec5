//! Writing pod status objects.
//!
//! Every write is conditional on `resourceVersion`. A session first claims the object by naming its
//! replica in it, and gives up when another replica does, so two replicas cannot write out of order.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::DeserializeGuard;
use kube::{Api, Client};
use sluice_api::pod_status::{ConfigMapSetPodStatusSpec, Phase, PodReport};
use sluice_api::spec::DeletionGuard;
use sluice_api::words::excerpt;
use sluice_api::{ConfigMapSetPodStatus, names};
use sluice_index::Index;
use sluice_proto::v1;
use sluice_rollout::pod::Pod;
use sluice_rollout::{guard, stage};
use sluice_runtime::client::is_status;
use tokio::sync::Semaphore;

const ATTEMPTS: u32 = 4;

/// One pod's status object for one set.
pub struct Object<'a> {
    pub client: &'a Client,
    pub index: &'a Index,
    /// A write waits here before it is built, so that a crowd of them holds little memory.
    pub writers: &'a Semaphore,
    pub namespace: &'a str,
    pub pod: &'a Pod,
    pub set: &'a str,
}

impl Object<'_> {
    /// Writes what `change` makes of the report, creating the object if need be, and returns what
    /// stands then. Nothing is written if nothing differs.
    pub async fn update(&self, change: impl Fn(&PodReport) -> PodReport) -> kube::Result<PodReport> {
        let cached = self.index.pod_status(self.namespace, &self.pod.uid, self.set);
        if let Some(report) = cached.as_ref().and_then(|cached| cached.status.as_ref())
            && change(report) == *report
        {
            return Ok(report.clone());
        }
        drop(cached);
        let _turn = self.writers.acquire().await;
        Box::pin(self.update_at_once(change)).await
    }

    /// The same, ahead of the agents' reports, for a caller that is being waited for.
    pub async fn update_at_once(&self, change: impl Fn(&PodReport) -> PodReport) -> kube::Result<PodReport> {
        let api = Api::<ConfigMapSetPodStatus>::namespaced(self.client.clone(), self.namespace);
        let mut known =
            self.index.pod_status(self.namespace, &self.pod.uid, self.set).map(|known| (*known).clone());
        let mut attempts = 0;
        loop {
            let before = known.as_ref().and_then(|known| known.status.clone()).unwrap_or_default();
            let after = change(&before);
            if after == before {
                return Ok(after);
            }
            let after = PodReport { pod_name: self.pod.name.clone(), ..after };
            attempts += 1;
            match self.write(&api, known, after.clone()).await {
                Err(error) if attempts < ATTEMPTS && (is_status(&error, 409) || is_status(&error, 404)) => {
                    known = api.get_opt(&self.name()).await?;
                }
                result => return result.map(|()| after),
            }
        }
    }

    async fn write(
        &self,
        api: &Api<ConfigMapSetPodStatus>,
        known: Option<ConfigMapSetPodStatus>,
        report: PodReport,
    ) -> kube::Result<()> {
        let mut object = match known {
            Some(known) => known,
            None => api.create(&Default::default(), &empty_status(self.set, self.pod)).await?,
        };
        object.status = Some(report);
        self.index.wrote(DeserializeGuard(Ok(api
            .replace_status(&self.name(), &Default::default(), &object)
            .await?)));
        Ok(())
    }

    fn name(&self) -> String {
        names::pod_status(self.set, &self.pod.name, &self.pod.uid)
    }
}

/// A pod's status object, as it is created.
pub fn empty_status(set: &str, pod: &Pod) -> ConfigMapSetPodStatus {
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "Pod".into(),
        name: pod.name.clone(),
        uid: pod.uid.clone(),
        ..OwnerReference::default()
    };
    ConfigMapSetPodStatus {
        metadata: ObjectMeta {
            name: Some(names::pod_status(set, &pod.name, &pod.uid)),
            labels: Some([(names::SET.into(), set.into())].into()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        },
        spec: ConfigMapSetPodStatusSpec { set_name: set.into(), pod_uid: pod.uid.clone() },
        status: None,
    }
}

/// The stored report after an agent's.
pub fn merge(
    before: &PodReport,
    said: &v1::Report,
    hub: &str,
    guard: Option<&DeletionGuard>,
    now: Timestamp,
) -> PodReport {
    let phase = match said.phase() {
        v1::Phase::Unspecified | v1::Phase::Applying => Phase::Applying,
        v1::Phase::Draining => Phase::Draining,
        v1::Phase::Restarting => Phase::Restarting,
        v1::Phase::Accepted => Phase::Accepted,
        v1::Phase::Refused => Phase::Refused,
    };
    let (draining_since, deletion_refused) = guard::mark(before, phase, guard, now);
    let assignment = said.assignment.min(i32::MAX.unsigned_abs());
    let unchanged = (before.assignment, before.phase) == (said.assignment, phase);
    PodReport {
        pod_name: before.pod_name.clone(),
        assignment,
        assigned_revision: said.assigned_revision.parse().ok(),
        delivered_revision: said.delivered_revision.parse().ok(),
        accepted_revision: said.accepted_revision.parse().ok(),
        phase,
        since: if unchanged { before.since.or(Some(now)) } else { Some(now) },
        verified: said.verified,
        refused_revision: said.refused_revision.parse().ok(),
        reason: excerpt(&said.reason, 64),
        message: excerpt(&said.message, 1024),
        restart_request: excerpt(&said.restart_request, 128),
        hub: Some(hub.into()),
        draining_since,
        deletion_refused,
        lost_assignment: stage::lost_assignment(before, assignment, phase),
    }
}
