//! Keeps the two webhook configurations in the API. They fail closed, so they must not outlive either chart:
//! the syncer's ClusterRole owns them, and the syncer deletes them when the webhook's Service is gone. A
//! webhook behind a URL need never have had one, so there the configurations remember it, and are emptied.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::Service,
    rbac::v1::ClusterRole,
};
use kube::{Api, Client, Resource, ResourceExt, core::ObjectMeta};

use crate::{
    namespaces::Adopted,
    webhooks::{Plan, SERVICE},
    writer::{Error, Object, Writer},
};

pub const NAME: &str = sluice_api::names::WEBHOOK_CONFIGURATION;
const OWNER: &str = "sluice-syncer";
const HAD_SERVICE: &str = "sluice.dev/had-service";

pub struct Registration {
    pub client: Client,
    pub writer: Writer,
    pub namespace: String,
    pub url: Option<String>,
    pub excluded: BTreeSet<String>,
}

impl Registration {
    /// Deletes the configurations if there is no webhook to call, and says whether there is none.
    pub async fn withdraw_if_uninstalled(&self) -> Result<bool, Error> {
        if self.url.is_some() || self.has_service().await? {
            return Ok(false);
        }
        self.withdraw::<MutatingWebhookConfiguration>().await?;
        self.withdraw::<ValidatingWebhookConfiguration>().await?;
        Ok(true)
    }

    pub async fn sync(
        &self,
        bundle: &str,
        holding: &BTreeMap<String, BTreeSet<Adopted>>,
    ) -> Result<(), Error> {
        let owner = Api::<ClusterRole>::all(self.client.clone()).get(OWNER).await?;
        let (namespace, url, excluded) = (&self.namespace, self.url.as_deref(), &self.excluded);
        let plan = Plan { namespace, url, bundle, excluded, holding };
        let url_has_service = url.is_some() && self.has_service().await?;
        let is_wanted = |meta: &mut ObjectMeta| {
            let annotations = meta.annotations.get_or_insert_default();
            annotations.insert(
                sluice_api::names::EXCLUDED.into(),
                Vec::from_iter(excluded.iter().cloned()).join(","),
            );
            if url_has_service {
                annotations.insert(HAD_SERVICE.into(), "true".into());
            }
            url.is_none() || url_has_service || !annotations.contains_key(HAD_SERVICE)
        };
        let (mutating, validating) = tokio::join!(
            self.keep(&owner, |found: &mut MutatingWebhookConfiguration| {
                found.webhooks = is_wanted(&mut found.metadata).then(|| plan.mutating());
            }),
            self.keep(&owner, |found: &mut ValidatingWebhookConfiguration| {
                found.webhooks = is_wanted(&mut found.metadata).then(|| plan.validating());
            }),
        );
        mutating.and(validating)
    }

    async fn has_service(&self) -> Result<bool, Error> {
        let services = Api::<Service>::namespaced(self.client.clone(), &self.namespace);
        Ok(services.get_metadata_opt(SERVICE).await?.is_some())
    }

    async fn keep<K: Object>(&self, owner: &ClusterRole, fill: impl FnOnce(&mut K)) -> Result<(), Error> {
        let api = Api::<K>::all(self.client.clone());
        let edit = |configuration: &mut K| {
            fill(configuration);
            *configuration.owner_references_mut() = owner.owner_ref(&()).into_iter().collect();
            // AKS otherwise edits the namespace selectors, and the two would undo each other for ever.
            configuration.annotations_mut().insert("admissions.enforcer/disabled".into(), "true".into());
        };
        self.writer.ensure(&api, NAME, api.get_opt(NAME).await?, edit).await.map(drop)
    }

    async fn withdraw<K: Object>(&self) -> Result<(), Error> {
        let api = Api::<K>::all(self.client.clone());
        match api.get_metadata_opt(NAME).await? {
            Some(_) => self.writer.delete(&api, NAME).await,
            None => Ok(()),
        }
    }
}
