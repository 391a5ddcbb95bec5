//! What the leader alone watches: the metadata of ConfigMaps and Secrets, PodDisruptionBudgets, namespaces, policies and
//! workloads. Of a source only the version and its marks are kept, with a ConfigMap's labels.

pub mod namespaces;
pub mod policies;
mod sources;
mod state;
pub mod workload;
pub mod workloads;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::core::{ObjectMeta, PartialObjectMeta};
use parking_lot::{Mutex, RwLock};
use sluice_api::revision::{Id, SourceKind, SourceRef};
use sluice_api::{RolloutPolicy, names};
use sluice_revision::source::Content;
use sluice_rollout::budget::DisruptionBudget;
use sluice_runtime::cache::feed;
use sluice_runtime::cache::table::{Table, Via};
use sluice_runtime::watch::Config;
use tokio::sync::watch;

pub use self::sources::Present;
use self::state::{Kept, State};
use crate::context::Context;

pub struct Catalog {
    context: Arc<Context>,
    state: RwLock<State>,
    pub workloads: workloads::Workloads,
    pub namespaces: namespaces::Namespaces,
    pub policies: policies::Policies,
    contents: Mutex<HashMap<(String, SourceRef), Weak<Content>>>,
    listed: watch::Sender<Listed>,
}

/// Which kinds have been listed, or need not be.
struct Listed {
    config_maps: bool,
    secrets: bool,
    disruption_budgets: bool,
    namespaces: bool,
    policies: bool,
}

impl Catalog {
    pub fn new(context: Arc<Context>) -> Self {
        let listed = watch::Sender::new(Listed {
            config_maps: !context.flags.watch_configmap,
            secrets: !context.flags.watch_secrets,
            disruption_budgets: false,
            namespaces: false,
            policies: false,
        });
        let state = State {
            context: context.clone(),
            config_maps: Table::default(),
            secrets: Table::default(),
            disruption_budgets: Table::default(),
            copies: Default::default(),
        };
        Self {
            workloads: workloads::Workloads::new(&context.index),
            namespaces: namespaces::Namespaces::new(&context),
            policies: policies::Policies::new(&context),
            context,
            state: state.into(),
            contents: Mutex::default(),
            listed,
        }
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
            self.workloads.follow(client),
            self.namespaces.follow(client, listed(|listed| listed.namespaces = true)),
            self.policies.follow(client, listed(|listed| listed.policies = true)),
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
            .wait_for(|it| {
                it.config_maps && it.secrets && it.disruption_budgets && it.namespaces && it.policies
            })
            .await
            .ok();
        self.workloads.listed().await;
    }

    /// The policies that select a namespace, in the order of their names.
    pub fn policies_of(&self, namespace: &str) -> Vec<Arc<RolloutPolicy>> {
        let (mut all, said) = (self.policies.all(), self.namespaces.get(namespace));
        all.retain(|policy| said.as_ref().is_some_and(|it| policy.selects(&it.labels)));
        all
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

    /// The ConfigMaps that are labelled as a set's exclude list.
    pub fn exclude_lists(&self, namespace: &str, set: &str) -> Vec<String> {
        let state = self.state.read();
        let all = state.config_maps.rows(namespace, "");
        let lists =
            all.filter(|(_, row)| row.value.kept.get(names::EXCLUDE_LIST).is_some_and(|it| it == set));
        lists.map(|(name, _)| name.into()).collect()
    }

    /// Whether a Secret exists and has Sluice's label. No other is ever deleted.
    pub fn is_revision_secret(&self, namespace: &str, name: &str) -> bool {
        self.state
            .read()
            .secrets
            .get(namespace, name)
            .is_some_and(|it| matches!(it.kept, Some(Kept::Revision(_))))
    }

    /// The revisions of a set that have a Secret.
    pub fn revision_secrets(&self, namespace: &str, set: &str) -> Vec<Id> {
        let (state, prefix) = (self.state.read(), format!("{set}-"));
        let labelled = state
            .secrets
            .rows(namespace, &prefix)
            .filter(|(_, row)| matches!(&row.value.kept, Some(Kept::Revision(of)) if **of == *set));
        labelled.filter_map(|(name, _)| Id::from_object_name(name, set)).collect()
    }

    /// The ConfigMaps and Secrets that are labelled as a set's copies.
    pub fn copies(&self, namespace: &str, set: &str) -> Vec<SourceRef> {
        self.state.read().copies.of(namespace, set)
    }

    /// Takes in an object that this process has created or, if it no longer `exists`, deleted.
    pub fn wrote(&self, kind: SourceKind, metadata: ObjectMeta, exists: bool) {
        match kind {
            SourceKind::ConfigMap => {
                feed::apply(
                    &self.state,
                    PartialObjectMeta::<ConfigMap> { metadata, ..Default::default() },
                    exists,
                    Via::Write,
                );
            }
            SourceKind::Secret => {
                feed::apply(
                    &self.state,
                    PartialObjectMeta::<Secret> { metadata, ..Default::default() },
                    exists,
                    Via::Write,
                );
            }
        }
    }
}
