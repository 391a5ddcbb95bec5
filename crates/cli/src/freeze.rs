//! `freeze` and `unfreeze`. Without a policy's name they keep one that says nothing else. Unfrozen, it selects no
//! namespace, and stays for its record of who froze.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ListParams, Patch, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_api::author::{CHANGE_CAUSE, Command};
use sluice_api::policy::RolloutPolicySpec;
use sluice_api::{RolloutPolicy, names, words};

use crate::args::Reach;
use crate::cluster::{Cluster, allowed};
use crate::{screen, steer};

const CAVEAT: &str =
    "Rollbacks, repairs and releases go on, and pods that are not covered still read their sources live.";

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Of the policy that freezes one namespace, or all.
pub fn name(namespace: Option<&str>) -> String {
    namespace.map_or("freeze".into(), |it| format!("freeze-{it}"))
}

struct Scene {
    api: Api<RolloutPolicy>,
    policies: Vec<RolloutPolicy>,
    name: String,
    /// The one namespace that is meant.
    namespace: Option<String>,
}

impl Scene {
    async fn read(cluster: &Cluster, reach: &Reach) -> Result<Self> {
        let api = Api::<RolloutPolicy>::all(cluster.client.clone());
        let policies = match api.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                bail!("the cluster does not know RolloutPolicies: install or upgrade the chart sluice-crds")
            }
            listed => listed?.items,
        };
        let namespace = (reach.policy.is_none() && !reach.all_namespaces).then(|| cluster.namespace.clone());
        let own = || name(namespace.as_deref());
        let scene = Self { api, policies, name: reach.policy.clone().unwrap_or_else(own), namespace };
        match (scene.policy(), &scene.name) {
            (None, name) if reach.policy.is_some() => {
                bail!("there is no RolloutPolicy {name}: kubectl get rop lists them")
            }
            (Some(it), name) if reach.policy.is_none() && !is_ours(it) => {
                bail!(
                    "somebody has written a RolloutPolicy {name}: name it if you mean it, or else rename it"
                )
            }
            _ => Ok(scene),
        }
    }

    fn policy(&self) -> Option<&RolloutPolicy> {
        self.policies.iter().find(|it| it.name() == self.name)
    }

    async fn set(&self, frozen: bool, cause: Option<String>) -> Result<RolloutPolicy> {
        let mut patch = json!({"spec": {"frozen": frozen}});
        if self.policy().is_some_and(is_ours) {
            let namespace = self.name.strip_prefix("freeze-");
            patch["spec"]["namespaceSelector"] =
                json!({"matchLabels": {NAMESPACE_NAME: if frozen { namespace } else { Some("") }}});
        }
        // The reason for an earlier freeze must not pass for this one's.
        if cause.is_some() || self.policy().is_some_and(|it| it.spec.frozen != frozen) {
            patch["metadata"] = json!({"annotations": {CHANGE_CAUSE: cause}});
        }
        Ok(self.api.patch(&self.name, &steer::params(), &Patch::Merge(patch)).await?)
    }

    fn tell(&self, written: &RolloutPolicy, what: &str) -> Result<()> {
        let before = self.policy().map(|it| (it.spec.frozen, Command::all(&it.metadata))).unwrap_or_default();
        if before.0 != written.spec.frozen && before.1 == Command::all(&written.metadata) {
            eprintln!("{}", steer::UNRECORDED);
        }
        Ok(screen::print(&format!("{what}\n"))?)
    }
}

pub fn is_ours(policy: &RolloutPolicy) -> bool {
    policy.labels().contains_key(names::FREEZE)
}

pub async fn freeze(cluster: &Cluster, reach: &Reach, reason: Option<String>) -> Result<bool> {
    let scene = Scene::read(cluster, reach).await?;
    let namespaces = Api::<Namespace>::all(cluster.client.clone());
    if let Some(name) = &scene.namespace {
        let found = allowed(namespaces.get_metadata_opt(name).await)?;
        ensure!(!matches!(found, Some(None)), "there is no namespace {name}");
    }
    let written = if scene.policy().is_some() {
        scene.set(true, reason).await?
    } else {
        let labels = scene.namespace.clone().map(|it| [(NAMESPACE_NAME.into(), it)].into());
        let namespace_selector = Some(LabelSelector { match_labels: labels, ..Default::default() });
        let mut policy = RolloutPolicy::new(
            &scene.name,
            RolloutPolicySpec { namespace_selector, frozen: true, ..Default::default() },
        );
        policy.labels_mut().insert(names::FREEZE.into(), "true".into());
        policy.annotations_mut().extend(reason.map(|it| (CHANGE_CAUSE.into(), it)));
        let params = PostParams { field_manager: steer::params().field_manager, ..Default::default() };
        scene.api.create(&params, &policy).await?
    };
    let listed = allowed(namespaces.list_metadata(&ListParams::default()).await)?;
    let selected = listed
        .iter()
        .flatten()
        .filter(|it| written.selects(it.labels()))
        .filter_map(|it| it.metadata.name.as_deref());
    let reach = match words::list(selected) {
        _ if reach.all_namespaces => ", in every namespace".into(),
        none if none.is_empty() && listed.is_some() => ", and selects no namespace".into(),
        unknown if unknown.is_empty() => unknown,
        names => format!(", in {names}"),
    };
    scene.tell(&written, &format!("RolloutPolicy {} is frozen{reach}.\n{CAVEAT}", scene.name))?;
    Ok(true)
}

pub async fn unfreeze(cluster: &Cluster, reach: &Reach) -> Result<bool> {
    let scene = Scene::read(cluster, reach).await?;
    if let Some(policy) = scene.policy() {
        let written = scene.set(false, None).await?;
        let what = if policy.spec.frozen { "is unfrozen" } else { "was not frozen" };
        scene.tell(&written, &format!("RolloutPolicy {} {what}.", scene.name))?;
    }
    let mut labels = None;
    if let Some(name) = &scene.namespace {
        let found = allowed(Api::<Namespace>::all(cluster.client.clone()).get_metadata_opt(name).await)?;
        labels = found
            .map(|it| it.with_context(|| format!("there is no namespace {name}")))
            .transpose()?
            .map(|it| it.labels().clone());
    }
    let others = scene.policies.iter().filter(|it| it.spec.frozen && it.name() != scene.name);
    let others = words::list(
        others.filter(|it| labels.as_ref().is_none_or(|labels| it.selects(labels))).map(|it| it.name()),
    );
    match (others.is_empty(), scene.policy()) {
        (true, Some(_)) => {}
        (true, None) => screen::print("Nothing was frozen.\n")?,
        (false, _) => {
            screen::print(&format!("Still frozen: {others}. kubectl sluice unfreeze NAME undoes each.\n"))?
        }
    }
    Ok(others.is_empty() || reach.policy.is_some())
}
