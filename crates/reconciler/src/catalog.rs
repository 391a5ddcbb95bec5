//! What the leader alone watches: the metadata of ConfigMaps and Secrets, and PodDisruptionBudgets.
//!
//! Of a source only the version is kept, with a ConfigMap's labels. Content is fetched for the sets that
//! refer to it, and shared among them for as long as one holds it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::core::PartialObjectMeta;
use parking_lot::{Mutex, RwLock};
use sluice_api::condition::Reason;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{Effect, Source};
use sluice_api::{ConfigMapSet, Labels, names, selector};
use sluice_hub::contents::without_body;
use sluice_hub::index::feed::{self, Feed};
use sluice_hub::index::table::{Table, Via};
use sluice_rollout::Stall;
use sluice_rollout::plan::DisruptionBudget;
use sluice_rollout::source::{self, Content, Found};
use sluice_runtime::watch::Config;
use tokio::sync::watch;

use crate::context::Context;

pub struct Catalog {
    context: Arc<Context>,
    state: RwLock<State>,
    contents: Mutex<HashMap<(String, SourceRef), Weak<Content>>>,
    listed: watch::Sender<Listed>,
}

/// Which kinds have been listed, or need not be.
struct Listed {
    config_maps: bool,
    secrets: bool,
    disruption_budgets: bool,
}

struct State {
    context: Arc<Context>,
    config_maps: Table<Labels>,
    /// For a revision's Secret, its set.
    secrets: Table<Option<String>>,
    disruption_budgets: Table<DisruptionBudget>,
}

impl Catalog {
    pub fn new(context: Arc<Context>) -> Self {
        let listed = watch::Sender::new(Listed {
            config_maps: !context.flags.watch_configmap,
            secrets: !context.flags.watch_secrets,
            disruption_budgets: false,
        });
        let state = State {
            context: context.clone(),
            config_maps: Table::default(),
            secrets: Table::default(),
            disruption_budgets: Table::default(),
        };
        Self { context, state: state.into(), contents: Mutex::default(), listed }
    }

    pub async fn follow(&self) {
        let Context { client, flags, .. } = &*self.context;
        let listed = |kind: fn(&mut Listed)| move || self.listed.send_modify(kind);
        let config_maps = async {
            if flags.watch_configmap {
                let api = Api::<PartialObjectMeta<ConfigMap>>::all(client.clone());
                feed::follow(&self.state, api, Config::default(), listed(|listed| listed.config_maps = true))
                    .await;
            }
        };
        let secrets = async {
            if flags.watch_secrets {
                let api = Api::<PartialObjectMeta<Secret>>::all(client.clone());
                feed::follow(&self.state, api, Config::default(), listed(|listed| listed.secrets = true))
                    .await;
            }
        };
        let budgets = Api::<PodDisruptionBudget>::all(client.clone());
        tokio::join!(
            config_maps,
            secrets,
            feed::follow(
                &self.state,
                budgets,
                Config::default(),
                listed(|listed| listed.disruption_budgets = true)
            )
        );
    }

    pub async fn listed(&self) {
        self.listed
            .subscribe()
            .wait_for(|it| it.config_maps && it.secrets && it.disruption_budgets)
            .await
            .ok();
    }

    pub fn disruption_budgets(&self, namespace: &str) -> Vec<DisruptionBudget> {
        self.state.read().disruption_budgets.rows(namespace, "").map(|(_, row)| row.value.clone()).collect()
    }

    /// The version of a ConfigMap or Secret, if it is known to exist.
    pub fn version(&self, namespace: &str, kind: SourceKind, name: &str) -> Option<u64> {
        let state = self.state.read();
        match kind {
            SourceKind::ConfigMap => state.config_maps.row(namespace, name).map(|row| row.version),
            SourceKind::Secret => state.secrets.row(namespace, name).map(|row| row.version),
        }
    }

    /// Whether a Secret exists and has Sluice's label. No other is ever deleted.
    pub fn is_revision_secret(&self, namespace: &str, name: &str) -> bool {
        self.state.read().secrets.get(namespace, name).is_some_and(Option::is_some)
    }

    pub fn wrote_secret(&self, secret: Secret) {
        let written = PartialObjectMeta::<Secret> { metadata: secret.metadata, ..Default::default() };
        feed::apply(&self.state, written, true, Via::Write);
    }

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
            let candidates = state.config_maps.rows(namespace, "").map(|(name, row)| (name, &row.value));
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
        let (client, name) = (self.context.client.clone(), &source.name);
        let fetched = match source.kind {
            SourceKind::ConfigMap => {
                Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(Content::from)
            }
            SourceKind::Secret => Api::<Secret>::namespaced(client, namespace)
                .get_opt(name)
                .await
                .map_err(without_body)?
                .map(Content::from),
        };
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

/// A selector never finds Sluice's own ConfigMaps, or a set could feed on itself.
fn is_source(labels: &Labels) -> bool {
    !labels.contains_key(names::SET) && !labels.contains_key(names::EXCLUDE_LIST)
}

impl Feed<PartialObjectMeta<ConfigMap>> for State {
    type Value = Labels;

    fn table(&mut self) -> &mut Table<Labels> {
        &mut self.config_maps
    }

    fn shrink(object: PartialObjectMeta<ConfigMap>) -> Option<Labels> {
        Some(object.metadata.labels.unwrap_or_default())
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Labels>) {
        let labels = || before.iter().chain(self.config_maps.get(namespace, name));
        let refers = |source: &Source| {
            source.config_map_ref.as_ref().is_some_and(|by| by.name == name)
                || (source.config_map_selector.as_ref())
                    .is_some_and(|by| labels().any(|labels| selector::matches(&by.selector(), labels)))
        };
        self.context.index.mark_where(namespace, |ConfigMapSet { spec, .. }| {
            let list =
                spec.deletion_guard.as_ref().and_then(|guard| guard.exclude_list_config_map.as_deref());
            list == Some(name) || spec.data_from.iter().any(refers)
        });
    }
}

impl Feed<PartialObjectMeta<Secret>> for State {
    type Value = Option<String>;

    fn table(&mut self) -> &mut Table<Option<String>> {
        &mut self.secrets
    }

    fn shrink(object: PartialObjectMeta<Secret>) -> Option<Option<String>> {
        Some(object.metadata.labels.and_then(|mut labels| labels.remove(names::SET)))
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Option<String>>) {
        let index = &self.context.index;
        before
            .iter()
            .chain(self.secrets.get(namespace, name))
            .flatten()
            .for_each(|set| index.changes.mark(namespace, set));
        let refers = |source: &Source| source.secret_ref.as_ref().is_some_and(|by| by.name == name);
        index.mark_where(namespace, |set| set.spec.data_from.iter().any(refers));
    }
}

impl Feed<PodDisruptionBudget> for State {
    type Value = DisruptionBudget;

    fn table(&mut self) -> &mut Table<DisruptionBudget> {
        &mut self.disruption_budgets
    }

    fn shrink(object: PodDisruptionBudget) -> Option<DisruptionBudget> {
        DisruptionBudget::read(object)
    }

    fn changed(&mut self, namespace: &str, _: &str, _: Option<DisruptionBudget>) {
        self.context.index.mark_where(namespace, |set| set.spec.effect_policy.kind == Effect::ReStart);
    }
}
