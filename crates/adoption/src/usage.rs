//! The ConfigMaps and Secrets that a pod template uses, and where it mounts them.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;
use sluice_api::copy;
use sluice_api::references::{self, Holder};
use sluice_api::revision::{SourceKind, SourceRef};

/// The cluster publishes these in every namespace, and its clients expect to see them change in place.
const CLUSTER_BUNDLES: [&str; 2] = ["kube-root-ca.crt", "openshift-service-ca.crt"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// In order, each once.
    pub sources: Vec<SourceRef>,
    pub(crate) mounts: Vec<Mounted>,
}

/// One source in one container's mount.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mounted {
    pub source: SourceRef,
    pub container: String,
    pub path: String,
    pub by_sub_path: bool,
}

impl Usage {
    /// A volume that no container mounts does not count, as the kubelet ignores it.
    pub fn of(spec: &PodSpec) -> Self {
        let (mut sources, mut mounts) = (BTreeSet::new(), Vec::new());
        for reference in references::all(spec) {
            let source = reference.source();
            if !can_be_copied(&source) {
                continue;
            }
            let Holder::Volume(volume) = reference.holder else {
                sources.insert(source);
                continue;
            };
            for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
                for mount in container.volume_mounts.iter().flatten().filter(|it| it.name == volume.name) {
                    sources.insert(source.clone());
                    mounts.push(Mounted {
                        source: source.clone(),
                        container: container.name.clone(),
                        path: mount.mount_path.clone(),
                        by_sub_path: [&mount.sub_path, &mount.sub_path_expr]
                            .into_iter()
                            .flatten()
                            .any(|it| !it.is_empty()),
                    });
                }
            }
        }
        mounts.shrink_to_fit();
        Self { sources: sources.into_iter().collect(), mounts }
    }
}

/// The API server lets a template name an object that cannot exist, and a set may not.
pub(crate) fn can_be_copied(SourceRef { kind, name }: &SourceRef) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |it: &str| {
        it.starts_with(is_plain) && it.ends_with(is_plain) && it.chars().all(|c| is_plain(c) || c == '-')
    };
    name.len() <= 253
        && name.split('.').all(is_label)
        && !copy::is_one(name)
        && !(*kind == SourceKind::ConfigMap && CLUSTER_BUNDLES.contains(&name.as_str()))
}
