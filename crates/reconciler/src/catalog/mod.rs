//! What the leader alone watches: the metadata of ConfigMaps and Secrets, and PodDisruptionBudgets.
//! Of a source only the version is kept, with a ConfigMap's labels.

mod sources;
mod state;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::core::PartialObjectMeta;
use parking_lot::{Mutex, RwLock};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_hub::index::feed;
use sluice_hub::index::table::{Table, Via};
use sluice_rollout::plan::DisruptionBudget;
use sluice_rollout::source::Content;
use sluice_runtime::watch::Config;
use tokio::sync::watch;

use self::state::State;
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
}
