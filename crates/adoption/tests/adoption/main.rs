//! Tables of workloads, and what follows from their annotations.

mod hold;
mod plan;
mod reloader;

use std::collections::BTreeMap;

use serde_json::{Value, from_value, json};
use sluice_adoption::{Candidate, Marks, NotAdopted, Plan, Settings};
use sluice_api::revision::{SourceKind, SourceRef};

const DEFAULT: Settings =
    Settings { honors_reloader: false, watches_config_maps: true, watches_secrets: true };

/// It mounts the ConfigMaps `app` and `logs`, and takes a variable from the Secret `login`.
fn pod() -> Value {
    json!({
        "containers": [{
            "name": "main",
            "volumeMounts": [{"name": "app", "mountPath": "/etc/app"}, {"name": "logs", "mountPath": "/etc/logs"}],
            "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}],
        }],
        "volumes": [
            {"name": "app", "configMap": {"name": "app"}},
            {"name": "logs", "projected": {"sources": [{"configMap": {"name": "logs"}}, {"configMap": {"name": "kube-root-ca.crt"}}]}},
            {"name": "unmounted", "secret": {"secretName": "unmounted"}},
        ],
    })
}

fn candidate_of(metadata: Value, template_metadata: Value, spec: Value) -> Candidate {
    let selector = from_value(json!({"matchLabels": {"app": "web"}})).unwrap();
    let template = from_value(json!({"metadata": template_metadata, "spec": spec})).unwrap();
    Candidate::read(&from_value(metadata).unwrap(), &selector, &template)
}

/// With these annotations on the workload and on its template.
fn candidate(own: Value, template: Value) -> Candidate {
    candidate_of(json!({"name": "web", "annotations": own}), json!({"annotations": template}), pod())
}

/// Sources with their annotations. One whose name starts with `login` is a Secret.
fn present(sources: Value) -> BTreeMap<SourceRef, Marks> {
    let all = sources.as_object().unwrap().iter().map(|(name, annotations)| {
        let kind = if name.starts_with("login") { SourceKind::Secret } else { SourceKind::ConfigMap };
        (
            SourceRef { kind, name: name.clone() },
            Marks::read(&from_value(json!({"annotations": annotations})).unwrap()),
        )
    });
    all.collect()
}

fn names(plan: Result<Plan, NotAdopted>) -> Result<String, NotAdopted> {
    Ok(plan?.sources.into_iter().map(|source| source.name).collect::<Vec<_>>().join(" "))
}
