//! Admission of a pod that no written set selects. If its workload is adopted it gets that workload's set, and if
//! anything stands in the way of that it is admitted as it is, to read its sources live (P10, P11).

use std::time::Duration;

use sluice_proto::v1::AdoptsRequest;
use sluice_rollout::release::Start;

use super::model::Pod;
use super::origin::Maker;
use super::release::{Arrival, Cued};
use crate::Webhook;
use crate::inject;
use crate::review::{Allowed, Ruling};

/// For the set to be created and to store its first revision. The API server gives the webhook 10 s.
const PATIENCE: Duration = Duration::from_secs(8);
const ASK_TIMEOUT: Duration = Duration::from_secs(3);

impl Webhook {
    pub(super) async fn admit_if_adopted(&self, namespace: &str, pod: Pod, dry_run: bool) -> Ruling {
        let maker =
            Maker::of(&pod).filter(|_| !self.leadership.has_lapsed_for(self.settings.leaderless_seconds));
        let mut warnings = Vec::new();
        if let Some(maker) = maker
            && let Some(cued) =
                self.adopted_set(&self.arrival(namespace, &maker, PATIENCE, dry_run), &pod).await
        {
            let name = cued.set.name.clone();
            match self.inject(namespace, pod.clone(), vec![cued], dry_run).await {
                Err(refusal) if !refusal.is_passing => {
                    tracing::warn!(set = name, %refusal, "a pod is not covered");
                    warnings.push(format!("ConfigMapSet {name}: the pod reads its sources live: {refusal}"));
                }
                ruling => return ruling,
            }
        }
        Ok(Allowed { patch: inject::disown(pod), warnings })
    }

    /// The set of the pod's workload, if it has what the sources held when the pod's template was written.
    async fn adopted_set(&self, arrival: &Arrival<'_>, pod: &Pod) -> Option<Cued> {
        let selecting = || self.sets.selecting(arrival.namespace, pod.metadata.labels.as_ref());
        if selecting().iter().any(|set| set.adopter.is_none()) {
            return None;
        }
        let may_have_one = selecting().iter().any(|set| set.adopter.is_some());
        if !may_have_one && !self.is_adopted(arrival).await {
            return None;
        }
        let origin = self.origins.get(&self.client, arrival.namespace, arrival.maker).await?;
        let own = || selecting().into_iter().find(|set| set.adopter.as_ref() == Some(&origin.uid));
        let set = match own() {
            Some(set) => set,
            None if may_have_one && !self.is_adopted(arrival).await => return None,
            None => self.wait(arrival, own).await?,
        };
        let cued = match self.once_seen(arrival, &origin, &set).await {
            Some(set) => Cued::new(set, &origin),
            None => Some(Cued::new(set, &origin)).filter(|it| matches!(it.start, Start::Kept(_)))?,
        };
        (!cued.set.has_no_revision()).then_some(cued)
    }

    async fn is_adopted(&self, &Arrival { namespace, maker, deadline }: &Arrival<'_>) -> bool {
        let (Some(hub), Some(_)) = (&self.hub, deadline) else { return false };
        let request = AdoptsRequest {
            namespace: namespace.into(),
            kind: maker.kind.to_string(),
            name: maker.name.clone(),
        };
        let answer = Box::pin(hub.adopts(request, ASK_TIMEOUT)).await;
        let is_adopted =
            answer.inspect_err(|_| self.metrics.hub_was_silent("adopts")).is_ok_and(|it| it.adopted);
        if !is_adopted {
            self.origins.pause(namespace, maker);
        }
        is_adopted
    }
}
