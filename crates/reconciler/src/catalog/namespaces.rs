//! Namespaces' labels, what they say about adoption, and which of them the syncer keeps from the webhook.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use sluice_adoption::{namespace_faults, namespace_wish};
use sluice_api::{Labels, names};
use sluice_runtime::cache::feed::{self, Feed};
use sluice_runtime::cache::table::Table;
use sluice_runtime::watch::{self, Config};

use crate::context::Context;

#[derive(Clone, Default, PartialEq)]
pub struct Said {
    pub uid: String,
    pub wish: Option<bool>,
    pub faults: Vec<String>,
    pub labels: Arc<Labels>,
}

pub struct Namespaces {
    cache: RwLock<Cache>,
    /// Absent while no webhook is registered.
    excluded: RwLock<Option<BTreeSet<String>>>,
}

struct Cache {
    context: Arc<Context>,
    table: Table<Said>,
}

impl Namespaces {
    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            cache: Cache { context: context.clone(), table: Table::default() }.into(),
            excluded: RwLock::default(),
        }
    }

    pub async fn follow(&self, client: &Client, listed: impl Fn()) {
        let api = Api::<PartialObjectMeta<MutatingWebhookConfiguration>>::all(client.clone());
        let registration = watch::object(api, names::WEBHOOK_CONFIGURATION).for_each(|found| async move {
            let list = found.as_ref().and_then(|found| found.annotations().get(names::EXCLUDED));
            let excluded = list.map(|list| list.split(',').map(Into::into).collect());
            if std::mem::replace(&mut *self.excluded.write(), excluded.clone()) != excluded {
                let cache = self.cache.read();
                cache.table.all().for_each(|(_, name, _)| cache.context.index.edited.add(name.into()));
            }
        });
        let api = Api::<PartialObjectMeta<Namespace>>::all(client.clone());
        tokio::join!(registration, feed::follow(&self.cache, api, Config::default(), listed));
    }

    /// `None` for one that is being deleted.
    pub fn get(&self, name: &str) -> Option<Said> {
        self.cache.read().table.get("", name).cloned()
    }

    /// The names of those whose labels pass a test.
    pub fn matching(&self, test: impl Fn(&Labels) -> bool) -> BTreeSet<String> {
        self.cache
            .read()
            .table
            .all()
            .filter(|(.., it)| test(&it.labels))
            .map(|(_, name, _)| name.into())
            .collect()
    }

    /// Whether its pods reach the webhook, if there is one.
    pub fn is_served(&self, name: &str) -> Option<bool> {
        Some(!self.excluded.read().as_ref()?.contains(name))
    }
}

impl Feed<PartialObjectMeta<Namespace>> for Cache {
    type Value = Said;

    fn table(&mut self) -> &mut Table<Said> {
        &mut self.table
    }

    fn shrink(namespace: PartialObjectMeta<Namespace>) -> Option<Said> {
        let (wish, faults) = (namespace_wish(namespace.labels()), namespace_faults(&namespace.metadata));
        namespace.metadata.deletion_timestamp.is_none().then_some(Said {
            uid: namespace.metadata.uid?,
            wish,
            faults,
            labels: namespace.metadata.labels.unwrap_or_default().into(),
        })
    }

    fn changed(&mut self, _: &str, name: &str, before: Option<Said>) {
        if before.as_ref() != self.table.get("", name) {
            self.context.index.edited.add(name.into());
            self.context.index.mark_where(name, |_| true);
            self.context.policy_news.send_replace(());
        }
    }
}
