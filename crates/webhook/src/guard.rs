//! The deletion guard, for DELETE and for eviction. It asks the hub about the pod and lets
//! [`sluice_rollout::guard`] decide. Whatever cannot be found out in time lets the pod go.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::api::policy::v1::Eviction;
use kube::{Api, ResourceExt};
use sluice_api::names;
use sluice_api::pod::Injection;
use sluice_proto::v1::probe_response::Answer;
use sluice_proto::v1::{MarkDrainingRequest, ProbeRequest};
use sluice_rollout::guard::{self, Subject, Work};
use sluice_rollout::pod::Life;
use tokio::time::timeout;
use tonic::Code;

use crate::Webhook;
use crate::hub::Hub;
use crate::review::{Allowed, Refusal, Request, Ruling};
use crate::sets::Set;

/// The hub gives up on an agent after 3 s. The API server waits 5 s in all, and then lets the pod go.
const PROBE_TIMEOUT: Duration = Duration::from_millis(3400);
const STEP_TIMEOUT: Duration = Duration::from_millis(700);

/// One set's objection.
struct Objection {
    set: String,
    reason: guard::Hold,
    marked: bool,
}

impl Webhook {
    pub(crate) async fn guard_delete(&self, request: Request<Box<Pod>>) -> Ruling {
        let Some(pod) = request.old_object else { return Ok(Allowed::default()) };
        self.guard(&request.namespace, &pod, request.dry_run).await.map_err(Refusal::forbidden)
    }

    pub(crate) async fn guard_evict(&self, request: Request<Box<Eviction>>) -> Ruling {
        let namespace = &request.namespace;
        if !self.sets.all(namespace).iter().any(|set| set.spec.deletion_guard.is_some()) {
            return Ok(Allowed::default());
        }
        let pod = match Api::<Pod>::namespaced(self.client.clone(), namespace).get_opt(&request.name).await {
            Ok(Some(pod)) => pod,
            Ok(None) => return Ok(Allowed::default()),
            Err(error) => {
                return Ok(Allowed::warning(vec![format!(
                    "the deletion guard cannot read the pod: {error}"
                )]));
            }
        };
        // `kubectl drain --dry-run=server` says so in the Eviction, and not in the request.
        let options = request.object.and_then(|eviction| eviction.delete_options?.dry_run);
        let dry_run = request.dry_run || options.is_some_and(|stages| !stages.is_empty());
        self.guard(namespace, &pod, dry_run).await.map_err(Refusal::later)
    }

    async fn guard(&self, namespace: &str, pod: &Pod, dry_run: bool) -> Result<Allowed, String> {
        let (Some(hub), Some(injection), true) =
            (&self.hub, Injection::read(&pod.metadata), Life::of(pod) == Life::Serving)
        else {
            return Ok(Allowed::default());
        };
        let sets: Vec<_> =
            injection.sets.iter().filter_map(|set| self.sets.get(namespace, &set.name)).collect();
        let guarding =
            sets.iter().filter(|set| set.spec.deletion_guard.is_some() && set.selects(Some(pod.labels())));
        let has_agent = injection.agent.is_some();
        let (mut objections, mut warnings) = (Vec::new(), Vec::new());
        for answer in join_all(guarding.map(|set| self.object(hub, namespace, pod, set, has_agent))).await {
            match answer {
                Ok(objection) => objections.extend(objection),
                Err(warning) => warnings.push(warning),
            }
        }
        if objections.is_empty() || self.is_terminating(namespace).await {
            return Ok(Allowed::warning(warnings));
        }
        let unmarked = objections.iter().filter(|objection| !objection.marked && !dry_run);
        join_all(unmarked.map(|objection| self.mark(hub, namespace, pod, &objection.set))).await;
        let reasons: Vec<_> = objections
            .iter()
            .map(|it| format!("ConfigMapSet {} holds pod {}: {}", it.set, pod.name_any(), it.reason))
            .collect();
        Err(reasons.join("; "))
    }

    /// The error is a warning that the set's guard was passed over.
    async fn object(
        &self,
        hub: &Hub,
        namespace: &str,
        pod: &Pod,
        set: &Set,
        has_agent: bool,
    ) -> Result<Option<Objection>, String> {
        let uid = pod.uid().unwrap_or_default();
        let probe =
            ProbeRequest { namespace: namespace.to_owned(), pod_uid: uid.clone(), set: set.name.clone() };
        let response = match hub.probe(probe, PROBE_TIMEOUT).await {
            Ok(response) => response,
            // The pod is too new for the hub's cache, or the set is gone.
            Err(status) if status.code() == Code::NotFound => return Ok(None),
            Err(status) => {
                tracing::warn!(
                    set = set.name,
                    error = status.message(),
                    "no answer from the hub; letting the pod go"
                );
                self.metrics.hub_was_silent("probe");
                return Err(format!(
                    "the deletion guard of ConfigMapSet {} was passed over, as the hub did not answer",
                    set.name
                ));
            }
        };
        let work = match response.answer {
            _ if !has_agent => Work::Jobs(0),
            Some(Answer::Jobs(jobs)) => Work::Jobs(jobs),
            Some(Answer::Error(error)) => Work::Unknown(error),
            Some(Answer::Redirect(_)) | None => Work::Unknown("its agent is moving between hubs".into()),
        };
        let since = Some(response.draining_since_ms)
            .filter(|ms| *ms != 0)
            .and_then(|ms| Timestamp::from_millisecond(ms).ok());
        let subject = Subject {
            name: pod.metadata.name.as_deref().unwrap_or_default(),
            uid: &uid,
            revision: pod.labels().get(&names::revision(&set.name)).and_then(|id| id.parse().ok()),
            ready: is_ready(pod),
            work,
            draining_since: since,
        };
        let hold = guard::decide(&set.spec, &set.status, &subject, Timestamp::now());
        Ok(hold.map(|reason| Objection { set: set.name.clone(), reason, marked: since.is_some() }))
    }

    async fn mark(&self, hub: &Hub, namespace: &str, pod: &Pod, set: &str) {
        let mark = MarkDrainingRequest {
            namespace: namespace.to_owned(),
            pod_uid: pod.uid().unwrap_or_default(),
            set: set.to_owned(),
        };
        if let Err(status) = hub.mark_draining(mark, STEP_TIMEOUT).await {
            tracing::warn!(
                set,
                error = status.message(),
                "cannot mark the pod as draining; the next refusal tries again"
            );
            self.metrics.hub_was_silent("mark");
        }
    }

    async fn is_terminating(&self, namespace: &str) -> bool {
        let found =
            timeout(STEP_TIMEOUT, Api::<Namespace>::all(self.client.clone()).get_metadata(namespace)).await;
        matches!(found, Ok(Ok(namespace)) if namespace.metadata.deletion_timestamp.is_some())
    }
}

/// The condition, and not the containers' statuses, which stay as they were when a node is lost.
fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
