//! Pod admission. This module gathers what injection needs from the cache, the hub and the API: the sets,
//! the revision that each starts on, and the agent's container. [`crate::inject`] then decides.

mod adopted;
pub mod model;
pub mod origin;
mod release;
mod start;
pub mod template;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use kube::Api;
use kube::core::DeserializeGuard;
use sluice_api::pod::requirements;
use sluice_api::spec::Activation;
use sluice_api::{ConfigMapSet, limits, names};
use sluice_revision::check;

use self::model::Pod;
use self::release::Cued;
use crate::Webhook;
use crate::inject::{self, Choice, Inputs};
use crate::review::{Allowed, Operation, Refusal, Request, Ruling};
use crate::sets::Set;

const RESOLVE_TIMEOUT: Duration = Duration::from_millis(500);

impl Webhook {
    pub(crate) async fn admit_pod(&self, request: Request<Pod>) -> Ruling {
        let pod = match (request.operation, request.object, &request.old_object) {
            (Operation::Create, Some(pod), _) => pod,
            (Operation::Update, Some(new), Some(old)) => {
                return Ok(Allowed { patch: inject::reapply::keep(new, old), warnings: Vec::new() });
            }
            _ => return Ok(Allowed::default()),
        };
        let namespace = &request.namespace;
        let mut warnings = Vec::new();
        if pod.is_exempt() {
            return Ok(Allowed { patch: inject::disown(pod), warnings });
        }
        let sets = self.sets_for(namespace, &pod, &mut warnings).await?;
        let mut allowed = if sets.is_empty() {
            Box::pin(self.admit_if_adopted(namespace, pod, request.dry_run)).await?
        } else {
            let cued =
                join_all(sets.into_iter().map(|set| self.cue(namespace, &pod, set, request.dry_run))).await;
            self.inject(namespace, pod, cued, request.dry_run).await?
        };
        allowed.warnings.append(&mut warnings);
        Ok(allowed)
    }

    async fn inject(&self, namespace: &str, pod: Pod, sets: Vec<Cued>, dry_run: bool) -> Ruling {
        let with_agent: Vec<&Set> =
            sets.iter().map(|cued| &*cued.set).filter(|set| inject::needs_agent(&pod, set)).collect();
        let template = self.template(namespace, &with_agent).await?;
        let hub_alias = match &self.hub {
            Some(hub) if !with_agent.is_empty() && !pod.uses_cluster_dns() => {
                hub.resolve(RESOLVE_TIMEOUT).await
            }
            _ => None,
        };
        // Last, since the hub may hand out an evicted pod's revision, which it does only once.
        let starts = sets.into_iter().map(|cued| self.start(namespace, &pod, cued, dry_run));
        let choices: Vec<Choice> = try_join_all(starts).await?;

        let limit_ranges = &self.limit_ranges.of(namespace);
        let inputs = Inputs {
            choices: &choices,
            template: &template,
            settings: &self.settings,
            limit_ranges,
            hub_alias,
        };
        inject::inject(pod, &inputs).map_err(Refusal::forbidden)
    }

    /// The written sets that select the pod and can give it anything, by name. A pod that `kubectl debug` has copied lacks its
    /// labels, and has the sets of the original.
    async fn sets_for(
        &self,
        namespace: &str,
        pod: &Pod,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Arc<Set>>, Refusal> {
        let labels = pod.metadata.labels.as_ref();
        let lists_a_container = |set: &Set| {
            set.activation() == Activation::Replacement
                || set.spec.finds_its_mounts()
                || set.spec.containers.iter().any(|mount| pod.listed(mount).is_some())
        };
        let mut sets = self.sets.selecting(namespace, labels);
        sets.retain(|set| set.adopter.is_none());
        if sets.is_empty() && inject::is_injected(pod) && pod.controller_uid().is_none() {
            sets.extend(
                self.sets
                    .all(namespace)
                    .into_iter()
                    .filter(|set| set.adopter.is_none() && inject::has_traces_of(pod, set)),
            );
        }
        for required in requirements(&pod.metadata).map(|requirement| requirement.set) {
            let unmet = |why| {
                Refusal::forbidden(format!(
                    "the pod's {} names ConfigMapSet {required:?}, {why}",
                    names::REQUIRE
                ))
            };
            let cached = sets.iter().find(|set| set.name == required).cloned();
            let set = match &cached {
                Some(set) => set.clone(),
                None => Box::pin(self.fetch_set(namespace, required))
                    .await?
                    .ok_or_else(|| unmet("which does not exist in this namespace yet"))?,
            };
            if set.adopter.is_some() {
                return Err(unmet(
                    "which is an adopted workload's, and never makes a pod wait: remove the annotation",
                ));
            }
            if !set.selects(labels) {
                return Err(unmet("whose selector does not match the pod's labels"));
            }
            if !lists_a_container(&set) {
                return Err(unmet("which lists none of the pod's containers"));
            }
            if cached.is_none() {
                sets.insert(sets.partition_point(|other| other.name < set.name), set);
            }
        }
        sets.retain(|set| {
            let listed = lists_a_container(set);
            if !listed {
                warnings.push(format!(
                    "ConfigMapSet {} lists none of this pod's containers, so it gives no files",
                    set.name
                ));
            }
            listed
        });
        if sets.len() > limits::SETS_PER_POD {
            let names: Vec<_> = sets.iter().map(|set| set.name.as_str()).collect();
            return Err(Refusal::forbidden(format!(
                "{} ConfigMapSets select this pod and the limit is {}: merge some of {}",
                names.len(),
                limits::SETS_PER_POD,
                names.join(", ")
            )));
        }
        Ok(sets)
    }

    /// A set that may be too new for the cache.
    async fn fetch_set(&self, namespace: &str, name: &str) -> Result<Option<Arc<Set>>, Refusal> {
        // The name is a user's text, and goes into a URL's path.
        if check::object_name(name).is_err() {
            return Ok(None);
        }
        let api = Api::<DeserializeGuard<ConfigMapSet>>::namespaced(self.client.clone(), namespace);
        let unreadable = |error: &dyn std::fmt::Display| format!("cannot read ConfigMapSet {name}: {error}");
        let found = api.get_opt(name).await.map_err(|error| Refusal::failed(unreadable(&error)))?;
        let set =
            found.map(|set| set.0.map_err(|error| Refusal::forbidden(unreadable(&error)))).transpose()?;
        Ok(set.filter(|set| set.metadata.deletion_timestamp.is_none()).map(|set| Arc::new(set.into())))
    }
}
