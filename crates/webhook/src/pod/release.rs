//! What a new pod's template, or its Job, means for the revision that it starts on. The pod comes within milliseconds
//! of the edit that may belong with it, so it waits until the set's status shows that the leader has looked.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::Api;
use sluice_api::limits;
use sluice_api::template::Fingerprint;
use sluice_api::workload::controller;
use sluice_proto::v1::ReadSourcesRequest;
use sluice_revision::check::object_name;
use sluice_rollout::release::{self, Start};
use tokio::time::{Instant, timeout_at};

use super::model::Pod;
use super::origin::{self, Maker, Origin};
use crate::Webhook;
use crate::sets::Set;

/// With a lookup's own time, this is within what the API server gives the webhook.
const PATIENCE: Duration = Duration::from_secs(5);

/// A set, as it stands for one pod.
pub struct Cued {
    pub set: Arc<Set>,
    pub template: Option<Fingerprint>,
    pub start: Start,
}

impl Cued {
    fn plain(set: Arc<Set>) -> Self {
        Self { set, template: None, start: Start::AsUsual }
    }

    pub fn new(set: Arc<Set>, origin: &Origin) -> Self {
        Self {
            start: release::start(&set.status, &origin.uid, origin.template),
            template: Some(origin.template),
            set,
        }
    }
}

/// One pod of a workload, in admission.
pub struct Arrival<'a> {
    pub namespace: &'a str,
    pub maker: &'a Maker,
    /// Absent if it is not to wait at all.
    pub deadline: Option<Instant>,
}

impl Webhook {
    pub(super) fn arrival<'a>(
        &self,
        namespace: &'a str,
        maker: &'a Maker,
        patience: Duration,
        dry_run: bool,
    ) -> Arrival<'a> {
        let may_wait = !dry_run && self.leadership.is_led() && !self.origins.is_paused(namespace, maker);
        Arrival { namespace, maker, deadline: may_wait.then(|| Instant::now() + patience) }
    }

    /// For a set that a user wrote. If the leader is silent, the pod starts as the status has it.
    pub(super) async fn cue(&self, namespace: &str, pod: &Pod, set: Arc<Set>, dry_run: bool) -> Cued {
        if set.spec.data_from.is_empty() {
            return Cued::plain(set);
        }
        let Some(maker) = Maker::of(pod) else {
            return Box::pin(self.cue_job(namespace, pod, &set, dry_run))
                .await
                .unwrap_or_else(|| Cued::plain(set));
        };
        let Some(origin) = self.origins.get(&self.client, namespace, &maker).await else {
            return Cued::plain(set);
        };
        let arrival = self.arrival(namespace, &maker, PATIENCE, dry_run);
        Cued::new(self.once_seen(&arrival, &origin, &set).await.unwrap_or(set), &origin)
    }

    /// The set, once its status shows the newest template of the pod's workload.
    pub(super) async fn once_seen(
        &self,
        arrival: &Arrival<'_>,
        origin: &Origin,
        set: &Arc<Set>,
    ) -> Option<Arc<Set>> {
        let seen = |set: &Set| Some(set.status.template_of(&origin.uid)?.template);
        if seen(set) == Some(origin.template) {
            return Some(set.clone());
        }
        if arrival.deadline.is_none()
            || (seen(set).is_none() && set.status.templates.len() >= limits::TEMPLATES)
        {
            return None;
        }
        let workload =
            Box::pin(origin::templated(&self.client, arrival.namespace, origin.kind, &origin.name)).await;
        let newest = workload.ok()?.filter(|it| it.metadata.uid.as_ref() == Some(&origin.uid))?.spec.template;
        if !set.selects(newest.metadata.as_ref()?.labels.as_ref()) {
            return None;
        }
        let newest = Some(Fingerprint::of(&newest));
        let latest = || {
            self.sets
                .get(arrival.namespace, &set.name)
                .filter(|it| seen(it) == newest || it.has_no_revision())
        };
        self.wait(arrival, latest).await
    }

    pub(super) async fn wait<T>(&self, arrival: &Arrival<'_>, probe: impl FnMut() -> Option<T>) -> Option<T> {
        let found = timeout_at(arrival.deadline?, self.sets.until(probe)).await.ok();
        if found.is_none() {
            tracing::warn!(
                workload = arrival.maker.name,
                "the leader has not seen a new pod's template in time"
            );
            self.origins.pause(arrival.namespace, arrival.maker);
        }
        found
    }

    async fn cue_job(&self, namespace: &str, pod: &Pod, set: &Arc<Set>, dry_run: bool) -> Option<Cued> {
        let owner =
            controller(&pod.metadata).filter(|it| (&*it.api_version, &*it.kind) == ("batch/v1", "Job"))?;
        object_name(&owner.name).ok()?;
        let job = Api::<Job>::namespaced(self.client.clone(), namespace)
            .get_metadata(&owner.name)
            .await
            .ok()?
            .metadata;
        if controller(&job).is_some_and(|it| it.kind == "CronJob") {
            return None;
        }
        let (created, mut set) = (job.creation_timestamp?.0, set.clone());
        if !dry_run && self.leadership.is_led() && release::is_new_job(created, jiff::Timestamp::now()) {
            let (request, deadline) = (
                ReadSourcesRequest { namespace: namespace.into(), set: set.name.clone() },
                Instant::now() + PATIENCE,
            );
            match self.hub.as_ref()?.read_sources(request, PATIENCE).await {
                Ok(read) => {
                    let latest = || {
                        self.sets.get(namespace, &set.name).filter(|it| it.version >= read.resource_version)
                    };
                    set = timeout_at(deadline, self.sets.until(latest)).await.unwrap_or(set.clone());
                }
                Err(_) => self.metrics.hub_was_silent("read_sources"),
            }
        }
        let start = release::for_job(&set.status, created)
            .filter(|_| !set.is_held)
            .map_or(Start::AsUsual, Start::Kept);
        Some(Cued { set, template: None, start })
    }
}
