//! Copies of what the release has stored, for `cargo xtask upgrade --save-stored`. They stay JSON all the
//! way, since the checkout's types would drop the very fields that a test of them should miss.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names};
use sluice_tests::*;

pub fn save(set: &Set) {
    let (ns, name) = (set.namespace, &set.name);
    let owned = format!("{}%3D{name}", names::SET);
    let pods = list(ns.path::<Pod>(""), &format!("app%3D{name}"));
    let stored = json!({
        "set": get(ns.path::<ConfigMapSet>(name)),
        "sources": [get(ns.path::<ConfigMap>(name)), get(ns.path::<Secret>(name))],
        "revisionConfigMaps": list(ns.path::<ConfigMap>(""), &owned),
        "revisionSecrets": list(ns.path::<Secret>(""), &owned),
        "podStatuses": list(ns.path::<ConfigMapSetPodStatus>(""), &owned),
        "podMetadata": Vec::from_iter(pods.iter().map(|pod| &pod["metadata"])),
    });
    std::fs::write(cluster_state().join(format!("stored/{name}.json")), format!("{stored:#}\n")).unwrap();
}

fn get(path: String) -> Value {
    without_managed_fields(api::get(&path).unwrap().body)
}

fn list(path: String, selector: &str) -> Vec<Value> {
    let list = api::get(&format!("{path}?labelSelector={selector}")).unwrap().body;
    list["items"].as_array().unwrap().iter().cloned().map(without_managed_fields).collect()
}

fn without_managed_fields(mut object: Value) -> Value {
    api::merge(&mut object, json!({"metadata": {"managedFields": null}}));
    object
}
