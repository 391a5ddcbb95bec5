//! The end of a run: with its workloads and sets deleted, no pod, copy, revision or pod status may stay.

use std::thread::sleep;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names};
use sluice_tests::{Namespace, wait};

use crate::run::Run;

/// Returns how many such objects there were, and those that stayed.
pub fn after_deleting_everything(run: &Run) -> (usize, Vec<String>) {
    let namespaces = || run.places.all().into_iter().chain([run.namespace]);
    let all = || namespaces().flat_map(objects).collect::<Vec<_>>();
    let before = all().len();
    for namespace in namespaces() {
        namespace.kubectl(&["delete", "deployments,statefulsets", "--all"]).succeeds();
        let written = format!("--selector=!{}", names::ADOPTED);
        namespace.kubectl(&["delete", "configmapsets", &written]).succeeds();
    }
    let started = Instant::now();
    loop {
        let left = all();
        if left.is_empty() || started.elapsed() > wait::LIMIT {
            return (before, left);
        }
        sleep(Duration::from_secs(1));
    }
}

fn objects(namespace: &Namespace) -> Vec<String> {
    fn named<K: sluice_tests::ObjectKind>(namespace: &Namespace, selector: &str) -> Vec<String> {
        namespace.list::<K>(selector).iter().map(|it| format!("{} {}", K::kind(&()), it.name_any())).collect()
    }
    let mut all = named::<Pod>(namespace, "");
    all.extend(named::<ConfigMapSet>(namespace, ""));
    all.extend(named::<ConfigMapSetPodStatus>(namespace, ""));
    for label in [names::SET, names::COPY] {
        all.extend(named::<ConfigMap>(namespace, label));
        all.extend(named::<Secret>(namespace, label));
    }
    all.sort();
    all.dedup();
    all
}
