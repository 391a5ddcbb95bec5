//! The content of sources. It is fetched for the sets that refer to it, and shared among them for as long as
//! one holds it.

use std::sync::{Arc, Weak};

use sluice_adoption::Marks;
use sluice_api::Stall;
use sluice_api::condition::Reason;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::Source;
use sluice_api::{Labels, names};
use sluice_revision::source::{self, Content, Found};

use super::Catalog;

impl Catalog {
    /// The content of `dataFrom[index]`. With `live` the API server is asked whatever the watch says,
    /// as a source and its set are often applied together.
    pub async fn find(
        &self,
        namespace: &str,
        index: usize,
        source: &Source,
        live: bool,
    ) -> kube::Result<Found> {
        let flags = &self.context.flags;
        let (watched, flag) = match source.secret_ref {
            Some(_) => (flags.watch_secrets, "--watch-secrets"),
            None => (flags.watch_configmap, "--watch-configmap"),
        };
        if !watched {
            let message = format!(
                "spec.dataFrom[{index}]: the reconciler runs with {flag}=false; turn it on, or remove this source"
            );
            return Ok(Err(Stall::new(Reason::SourceNotWatched, message)));
        }
        let resolved = {
            let state = self.state.read();
            let candidates = state.config_maps.rows(namespace, "").map(|(name, row)| (name, &row.value.kept));
            source::resolve(index, source, candidates.filter(|(_, labels)| is_source(labels)))
        };
        Ok(match resolved {
            Ok(source) => {
                self.content(namespace, &source, live).await?.ok_or_else(|| source::missing(index, &source))
            }
            Err(stall) => Err(stall),
        })
    }

    async fn content(
        &self,
        namespace: &str,
        source: &SourceRef,
        live: bool,
    ) -> kube::Result<Option<Arc<Content>>> {
        let key = (namespace.to_owned(), source.clone());
        let held = || self.contents.lock().get(&key).and_then(Weak::upgrade);
        if !live {
            let is_fresh = |content: &Content, version| {
                content.resource_version.parse().is_ok_and(|held: u64| held >= version)
            };
            match (self.version(namespace, source.kind, &source.name), held()) {
                (None, None) => return Ok(None),
                (Some(version), Some(content)) if is_fresh(&content, version) => return Ok(Some(content)),
                _ => {}
            }
        }
        let fetched = self.context.contents.read(namespace, source.kind, &source.name).await?;
        let Some(fetched) = fetched else { return Ok(None) };
        let content = held()
            .filter(|held| held.resource_version == fetched.resource_version)
            .unwrap_or_else(|| fetched.into());
        let mut contents = self.contents.lock();
        if contents.len() == contents.capacity() {
            contents.retain(|_, content| content.strong_count() > 0);
        }
        contents.insert(key, Arc::downgrade(&content));
        Ok(Some(content))
    }
}

/// The sources of one namespace.
pub struct Present<'a>(pub &'a Catalog, pub &'a str);

impl sluice_adoption::Sources for Present<'_> {
    fn marks(&self, SourceRef { kind, name }: &SourceRef) -> Marks {
        let state = self.0.state.read();
        let marks = match kind {
            SourceKind::ConfigMap => state.config_maps.get(self.1, name).map(|it| it.marks),
            SourceKind::Secret => state.secrets.get(self.1, name).map(|it| it.marks),
        };
        marks.unwrap_or_default()
    }

    fn all(&self) -> Vec<SourceRef> {
        let state = self.0.state.read();
        let plain = state.config_maps.rows(self.1, "").map(|(name, _)| (SourceKind::ConfigMap, name));
        let secret = state.secrets.rows(self.1, "").map(|(name, _)| (SourceKind::Secret, name));
        plain.chain(secret).map(|(kind, name)| SourceRef { kind, name: name.into() }).collect()
    }
}

/// A selector never finds Sluice's own ConfigMaps, or a set could feed on itself.
pub(super) fn is_source(labels: &Labels) -> bool {
    [names::SET, names::COPY, names::EXCLUDE_LIST].iter().all(|key| !labels.contains_key(*key))
}
