//! From a workload to its set.

use anyhow::{Context, Result, bail};
use kube::{Api, ResourceExt};
use sluice_api::workload::{self, Kind, Templated};
use sluice_api::{ConfigMapSet, Labels, selector, words};

use crate::args::Target;
use crate::cluster::Cluster;

impl Target {
    /// The name of the one set that is meant.
    pub async fn set(&self, cluster: &Cluster) -> Result<String> {
        let (kind, name) = match self {
            Self::Named(name) => return Ok(name.clone()),
            Self::Workload(kind, name) => (*kind, name),
        };
        let names: Vec<_> = sets_of(cluster, kind, name).await?.iter().map(ResourceExt::name_any).collect();
        match &names[..] {
            [only] => Ok(only.clone()),
            _ => bail!(
                "{kind} {name} has the sets {}: name one of them",
                words::list(names.iter().map(String::as_str))
            ),
        }
    }
}

/// At least one.
pub async fn sets_of(cluster: &Cluster, kind: Kind, name: &str) -> Result<Vec<ConfigMapSet>> {
    let namespace = &cluster.namespace;
    let found = Api::<Templated>::namespaced_with(cluster.client.clone(), namespace, &kind.resource())
        .get_opt(name)
        .await?;
    let found = found.with_context(|| format!("the namespace {namespace} has no {kind} {name}"))?;
    let mut sets = cluster.sets(false).await?;
    sets.retain(|set| serves(set, &found));
    if sets.is_empty() {
        bail!(
            "{kind} {name} has no set: kubectl sluice scan {}/{name} -n {namespace} says why",
            kind.short_name()
        );
    }
    Ok(sets)
}

/// Whether the workload's pods get the set, which is of its namespace.
pub fn serves(set: &ConfigMapSet, workload: &Templated) -> bool {
    if workload::is_adopted(&set.metadata) {
        return workload::controller(&set.metadata)
            .is_some_and(|owner| Some(&owner.uid) == workload.metadata.uid.as_ref());
    }
    let labels = workload.spec.template.metadata.as_ref().and_then(|it| it.labels.as_ref());
    selector::matches(&set.spec.selector, labels.unwrap_or(&Labels::new()))
}
