//! Revisions in workloads' pod templates: naming them there, and finding those that are named.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::Api;
use kube::api::{ListParams, Patch};
use serde::Deserialize;
use serde_json::json;
use sluice_api::names;
use sluice_api::revision::Id;
use sluice_api::workload::Kind;
use sluice_rollout::notes::{Answer, Notes};
use sluice_rollout::template::Edit;
use sluice_rollout::workload::Workload;

use super::scope::{Scope, refusal};
use crate::catalog::workload::{Object, Spec};

/// The data of a StatefulSet's or DaemonSet's ControllerRevision.
#[derive(Deserialize)]
struct Retained {
    spec: Spec,
}

pub async fn edit(
    scope: &Scope<'_>,
    edits: &[(Arc<Workload>, Edit)],
    notes: &mut Notes,
) -> anyhow::Result<()> {
    for (workload, edit) in edits {
        let value = match edit {
            Edit::Name(id) => Some(id),
            Edit::Clear => None,
        };
        let annotations = json!({names::revision(&scope.key.name): value});
        let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
        let api = Api::<Object>::namespaced_with(
            scope.term.writer()?,
            &scope.key.namespace,
            &workload.kind.resource(),
        );
        let answer = match api.patch(&workload.name, &Default::default(), &patch).await {
            Ok(patched) => {
                scope.term.catalog.workloads.wrote(workload.kind, patched);
                Answer::Done
            }
            Err(error) => refusal(error)?,
        };
        if notes.note(&workload.uid, answer, scope.clock.now) {
            scope.again();
        }
    }
    Ok(())
}

/// The revisions that any pod template names, retained ones included: `kubectl rollout undo` may bring those
/// back. No cache holds them.
pub async fn revisions_named(scope: &Scope<'_>) -> anyhow::Result<BTreeSet<Id>> {
    let mut specs = Vec::new();
    for kind in Kind::ALL {
        let api =
            Api::<Object>::namespaced_with(scope.term.client.clone(), &scope.key.namespace, &kind.resource());
        specs.extend(list(api).await?.into_iter().map(|workload| workload.spec));
    }
    let retained = list(scope.reader::<ControllerRevision>()).await?.into_iter();
    specs.extend(
        retained.filter_map(|old| serde_json::from_value::<Retained>(old.data?.0).ok()).map(|old| old.spec),
    );
    let key = names::revision(&scope.key.name);
    Ok(specs
        .iter()
        .filter_map(|spec| spec.template.metadata.as_ref()?.annotations.as_ref()?.get(&key)?.parse().ok())
        .collect())
}

async fn list<K: kube::Resource + Clone + Debug + serde::de::DeserializeOwned>(
    api: Api<K>,
) -> kube::Result<Vec<K>> {
    let (mut all, mut params) = (Vec::new(), ListParams::default().limit(200));
    loop {
        let page = api.list(&params).await?;
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}
