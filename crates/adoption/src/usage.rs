//! The ConfigMaps and Secrets that a pod template uses, and where it mounts them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodSpec;
use sluice_api::copy::{self, Needs, Use};
use sluice_api::program::Place;
use sluice_api::references::{self, Holder};
use sluice_api::revision::{Manifest, SourceKind, SourceRef};

/// The cluster publishes these in every namespace, and its clients expect to see them change in place.
const CLUSTER_BUNDLES: [&str; 2] = ["kube-root-ca.crt", "openshift-service-ca.crt"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// In order, each once.
    pub sources: Vec<SourceRef>,
    pub(crate) mounts: Vec<Mounted>,
    /// The sources that a pod cannot start without, each with the keys that it needs.
    needs: BTreeMap<SourceRef, BTreeSet<String>>,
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
        let (mut sources, mut usage) = (BTreeSet::new(), Self::default());
        for reference in references::all(spec) {
            let source = reference.source();
            let mounts = match reference.holder {
                _ if !can_be_copied(&source) => continue,
                Holder::Container(_) => Vec::new(),
                Holder::Volume(volume) => match mounts_of(spec, &volume.name, &source) {
                    mounts if mounts.is_empty() => continue,
                    mounts => mounts,
                },
            };
            usage.mounts.extend(mounts);
            if !reference.optional {
                usage
                    .needs
                    .entry(source.clone())
                    .or_default()
                    .extend(reference.keys.into_iter().map(Into::into));
            }
            sources.insert(source);
        }
        usage.mounts.shrink_to_fit();
        Self { sources: sources.into_iter().collect(), ..usage }
    }

    /// Where containers mount any of `sources`.
    pub fn places(&self, sources: &[SourceRef]) -> Vec<Place<'_>> {
        let covered = self.mounts.iter().filter(|mounted| sources.contains(&mounted.source));
        let places = covered.map(|it| Place {
            container: &it.container,
            path: &it.path,
            by_sub_path: it.by_sub_path,
            is_secret: it.source.kind == SourceKind::Secret,
        });
        places.collect()
    }

    /// What a new pod could not start without, and the revision lacks.
    pub fn missing(&self, manifest: &Manifest) -> Option<String> {
        self.needs.iter().find_map(|(source, keys)| {
            let needs = Needs { source: true, keys: keys.iter().cloned().collect() };
            Use { source: source.clone(), object: String::new(), keys: Vec::new(), needs }.missing(manifest)
        })
    }
}

fn mounts_of(spec: &PodSpec, volume: &str, source: &SourceRef) -> Vec<Mounted> {
    let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
    let mounts = containers.flat_map(|container| {
        container.volume_mounts.iter().flatten().filter(|mount| mount.name == volume).map(|mount| Mounted {
            source: source.clone(),
            container: container.name.clone(),
            path: format!("/{}", mount.mount_path.trim_start_matches('/')),
            by_sub_path: [&mount.sub_path, &mount.sub_path_expr]
                .into_iter()
                .flatten()
                .any(|it| !it.is_empty()),
        })
    });
    mounts.collect()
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
