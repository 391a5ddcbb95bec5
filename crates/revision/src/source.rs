//! The content of a ConfigMap or Secret that a set refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use sluice_api::condition::Reason;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{Origin, Source};
use sluice_api::{Labels, selector};

use sluice_api::{Stall, words};

use crate::author::Writers;

pub(crate) const ONE_ORIGIN: &str =
    "give exactly one of configMapRef, secretRef and configMapSelector in each entry";

/// It has no `Debug`, so that it cannot end up in a log.
pub struct Content {
    pub source: SourceRef,
    pub resource_version: String,
    pub entries: BTreeMap<String, Bytes>,
    /// The keys of a ConfigMap's `binaryData`.
    pub binary: BTreeSet<String>,
    pub writers: Writers,
}

/// What one entry of `dataFrom` led to.
pub type Found = Result<Arc<Content>, Stall>;

impl From<ConfigMap> for Content {
    fn from(object: ConfigMap) -> Self {
        let text = object.data.into_iter().flatten().map(|(key, text)| (key, text.into()));
        Self {
            writers: Writers::read(&object.metadata),
            source: SourceRef { kind: SourceKind::ConfigMap, name: object.metadata.name.unwrap_or_default() },
            resource_version: object.metadata.resource_version.unwrap_or_default(),
            binary: object.binary_data.iter().flatten().map(|(key, _)| key.clone()).collect(),
            entries: text.chain(binary(object.binary_data)).collect(),
        }
    }
}

impl From<Secret> for Content {
    fn from(object: Secret) -> Self {
        Self {
            writers: Writers::read(&object.metadata),
            source: SourceRef { kind: SourceKind::Secret, name: object.metadata.name.unwrap_or_default() },
            resource_version: object.metadata.resource_version.unwrap_or_default(),
            entries: binary(object.data).collect(),
            binary: BTreeSet::new(),
        }
    }
}

fn binary(data: Option<BTreeMap<String, ByteString>>) -> impl Iterator<Item = (String, Bytes)> {
    data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0.into()))
}

/// The object that `dataFrom[index]` means, given the names and labels of the namespace's ConfigMaps.
pub fn resolve<'a>(
    index: usize,
    source: &Source,
    config_maps: impl Iterator<Item = (&'a str, &'a Labels)>,
) -> Result<SourceRef, Stall> {
    let config_map = |name: &str| SourceRef { kind: SourceKind::ConfigMap, name: name.into() };
    let wanted = match source.origin() {
        Some(Origin::ConfigMap(by)) => return Ok(config_map(&by.name)),
        Some(Origin::Secret(by)) => return Ok(SourceRef { kind: SourceKind::Secret, name: by.name.clone() }),
        Some(Origin::Selector(by)) => by.selector(),
        None => return Err(Stall::new(Reason::InvalidSpec, format!("spec.dataFrom[{index}]: {ONE_ORIGIN}"))),
    };
    let field = format!("spec.dataFrom[{index}].configMapSelector");
    let matching = config_maps.filter(|(_, labels)| selector::matches(&wanted, labels));
    match matching.map(|(name, _)| name).collect::<Vec<_>>()[..] {
        [name] => Ok(config_map(name)),
        [] => {
            let labels =
                kube::core::Selector::try_from(wanted).map(|text| text.to_string()).unwrap_or_default();
            let message = format!("{field}: no ConfigMap matches {labels}; label one, or set optional");
            Err(Stall::new(Reason::SourceMissing, message))
        }
        ref names => {
            let names = words::list(names.iter().copied());
            let message = format!("{field}: it must match one ConfigMap, but matches {names}");
            Err(Stall::new(Reason::SourceAmbiguous, message))
        }
    }
}

/// The error for a source that does not exist.
pub fn missing(index: usize, source: &SourceRef) -> Stall {
    let message = format!("spec.dataFrom[{index}]: {source} does not exist; create it, or set optional");
    Stall::new(Reason::SourceMissing, message)
}
