//! The ConfigMaps and Secrets among the linted files, and the revision that a set would make of them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::Deserialize;
use sluice_api::condition::Reason;
use sluice_api::{ConfigMapSetSpec, Labels};
use sluice_rollout::revision::{Key, assemble};
use sluice_rollout::source::{self, Content};

use super::input::Object;

pub struct Source<'a> {
    object: &'a Object,
    labels: Labels,
    content: Arc<Content>,
}

impl<'a> Source<'a> {
    /// `None` for any other object, and for one that is encrypted or malformed.
    pub fn read(object: &'a Object) -> Option<Self> {
        let value = &object.value;
        let content = match (value["apiVersion"].as_str()?, value["kind"].as_str()?) {
            _ if value.get("sops").is_some() => return None,
            ("v1", "ConfigMap") => Content::from(ConfigMap::deserialize(value).ok()?),
            ("v1", "Secret") => {
                let mut secret = Secret::deserialize(value).ok()?;
                let text = secret.string_data.take().into_iter().flatten();
                let mut content = Content::from(secret);
                content.entries.extend(text.map(|(key, text)| (key, text.into())));
                content
            }
            _ => return None,
        };
        let labels = Labels::deserialize(&value["metadata"]["labels"]).unwrap_or_default();
        Some(Self { object, labels, content: Arc::new(content) })
    }

    pub fn object(&self) -> &Object {
        self.object
    }
}

/// What the reconciler would stall on, and the entries of `dataFrom` that could not be checked. Of two
/// sources with one name, the one in the set's own `file` counts, or else the last.
pub fn check(spec: &ConfigMapSetSpec, file: &str, sources: &[&Source]) -> (Option<String>, Vec<usize>) {
    let mut sources = sources.to_vec();
    sources.sort_by_key(|source| source.object.file == file);
    let by_name: std::collections::BTreeMap<_, _> = sources.iter().map(|s| (&s.content.source, *s)).collect();
    let config_maps =
        by_name.iter().filter(|(name, _)| name.kind == sluice_api::revision::SourceKind::ConfigMap);
    let labelled = config_maps.map(|(name, source)| (name.name.as_str(), &source.labels));

    let (mut spec, mut found, mut absent) = (spec.clone(), Vec::new(), Vec::new());
    for (index, from) in spec.data_from.iter_mut().enumerate() {
        let content = source::resolve(index, from, labelled.clone()).and_then(|name| {
            by_name
                .get(&name)
                .map(|source| source.content.clone())
                .ok_or_else(|| source::missing(index, &name))
        });
        if content.as_ref().is_err_and(|stall| stall.reason == Reason::SourceMissing) {
            from.optional = true;
            absent.push(index);
        }
        found.push(content);
    }
    if !absent.is_empty() {
        // A file that a mount names may be in a source that is not here.
        spec.containers.clear();
    }
    (assemble(&spec, &found, &Key([0; 32])).err().map(|stall| stall.message), absent)
}
