//! The policies. A cluster need not have their CRD.

use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use parking_lot::RwLock;
use sluice_api::RolloutPolicy;
use sluice_api::author::Command;
use sluice_revision::check::{self, Problem};
use sluice_runtime::cache::feed::{self, Feed};
use sluice_runtime::cache::table::{Table, Via};
use sluice_runtime::client::is_status;
use sluice_runtime::watch::Config;

use crate::context::Context;

/// How often a cluster without the CRD is asked for it.
const PROBE: Duration = Duration::from_secs(10);

pub struct Policies(RwLock<Cache>);

/// A policy with what is wrong with it, which the webhook would have refused had it been asked. It keeps no strategy
/// that is invalid.
#[derive(Clone)]
pub struct Known {
    pub policy: Arc<RolloutPolicy>,
    pub errors: Vec<Problem>,
}

struct Cache {
    context: Arc<Context>,
    table: Table<Known>,
    /// Those that have yet to get an Event.
    commands: Vec<(Arc<RolloutPolicy>, Command)>,
}

impl Policies {
    pub fn new(context: &Arc<Context>) -> Self {
        Self(Cache { context: context.clone(), table: Table::default(), commands: Vec::new() }.into())
    }

    pub async fn follow(&self, client: &kube::Client, listed: impl Fn()) {
        let api = Api::<DeserializeGuard<RolloutPolicy>>::all(client.clone());
        while let Err(error) = api.list_metadata(&ListParams::default().limit(1)).await {
            if is_status(&error, 404) {
                listed();
                tokio::time::sleep(PROBE).await;
            } else {
                tracing::warn!(%error, "the policies cannot be listed");
                tokio::time::sleep(PROBE / 10).await;
            }
        }
        feed::follow(&self.0, api, Config::default(), listed).await;
    }

    /// In the order of their names.
    pub fn known(&self) -> Vec<Known> {
        self.0.read().table.all().map(|(.., it)| it.clone()).collect()
    }

    pub fn all(&self) -> Vec<Arc<RolloutPolicy>> {
        self.0.read().table.all().map(|(.., it)| it.policy.clone()).collect()
    }

    pub fn take_commands(&self) -> Vec<(Arc<RolloutPolicy>, Command)> {
        std::mem::take(&mut self.0.write().commands)
    }

    pub fn wrote(&self, policy: RolloutPolicy) {
        feed::apply(&self.0, DeserializeGuard(Ok(policy)), true, Via::Write);
    }
}

impl Feed<DeserializeGuard<RolloutPolicy>> for Cache {
    type Value = Known;

    fn table(&mut self) -> &mut Table<Known> {
        &mut self.table
    }

    fn shrink(object: DeserializeGuard<RolloutPolicy>) -> Option<Known> {
        let unreadable = |bad: &kube::core::error_boundary::InvalidObject| {
            tracing::warn!(
                policy = bad.metadata.name,
                error = bad.error,
                "a policy cannot be read, and is ignored"
            )
        };
        let mut policy = object.0.inspect_err(unreadable).ok()?;
        let errors = check::policy::stored(&policy, jiff::Timestamp::now()).errors;
        policy.metadata.managed_fields = None;
        policy
            .spec
            .update_strategy
            .take_if(|_| errors.iter().any(|it| it.field.starts_with("spec.updateStrategy")));
        Some(Known { policy: policy.into(), errors })
    }

    fn changed(&mut self, _: &str, name: &str, before: Option<Known>) {
        let (before, after) =
            (before.map(|it| it.policy), self.table.get("", name).map(|it| it.policy.clone()));
        self.context.policy_news.send_replace(());
        let terms = |it: &Option<Arc<RolloutPolicy>>| {
            it.as_ref().map(|it| (it.spec.clone(), it.annotations().clone()))
        };
        if terms(&before) == terms(&after) {
            return;
        }
        let index = &self.context.index;
        for namespace in index.namespaces_with_sets() {
            index.mark_where(&namespace, |_| true);
            index.edited.add(namespace);
        }
        // The commands of a policy that has a status and is new to this leader have had their Events.
        let seen = before
            .or(after.clone().filter(|it| it.status.as_ref().is_some_and(|it| it.observed_generation > 0)));
        let seen = seen.and_then(|it| Command::all(&it.metadata).pop()).map(|it| it.at);
        if let Some(policy) = after {
            let new = Command::all(&policy.metadata).into_iter().filter(|it| Some(it.at) > seen);
            self.commands.extend(new.map(|it| (policy.clone(), it)));
        }
    }
}
