//! The ConfigMaps and Secrets among the linted files, and the revision that a set would make of them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde::Deserialize;
use sluice_api::Labels;
use sluice_api::condition::Reason;
use sluice_revision::check::Checked;
use sluice_revision::source::{self, Content, Found};
use sluice_revision::{Key, assemble, check_without_missing};

use crate::input::Object;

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
pub fn check(set: &Checked, file: &str, sources: &[&Source]) -> (Option<String>, Vec<usize>) {
    let mut sources = sources.to_vec();
    sources.sort_by_key(|source| source.object.file == file);
    let by_name: std::collections::BTreeMap<_, _> = sources.iter().map(|s| (&s.content.source, *s)).collect();
    let config_maps =
        by_name.iter().filter(|(name, _)| name.kind == sluice_api::revision::SourceKind::ConfigMap);
    let labelled = config_maps.map(|(name, source)| (name.name.as_str(), &source.labels));

    let find = |(index, from)| {
        let name = source::resolve(index, from, labelled.clone())?;
        by_name.get(&name).map(|source| source.content.clone()).ok_or_else(|| source::missing(index, &name))
    };
    let found: Vec<Found> = set.spec().data_from.iter().enumerate().map(find).collect();
    let is_absent =
        |index: &usize| matches!(&found[*index], Err(stall) if stall.reason == Reason::SourceMissing);
    let absent: Vec<_> = (0..found.len()).filter(is_absent).collect();
    let stall = match absent[..] {
        [] => assemble(set, &found, &Key::default()).err(),
        _ => check_without_missing(set, &found).err(),
    };
    (stall.map(|stall| stall.message), absent)
}
