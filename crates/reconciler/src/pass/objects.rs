//! A revision's ConfigMap and Secret. The ConfigMap is what makes it a revision, so it is created last, after the
//! [copies](super::copies) too: a revision exists only once all its objects do.

use std::sync::Arc;

use anyhow::bail;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::Patch;
use kube::core::{ObjectMeta, PartialObjectMeta};
use serde_json::json;
use sluice_api::Stall;
use sluice_api::condition::Reason;
use sluice_api::revision::{Fate, Id, SourceKind, Stored};
use sluice_index::contents::{self, without_body};
use sluice_revision::Revision;
use sluice_runtime::client::{is_namespace_terminating, is_status};

use super::copies;
use super::scope::{Scope, unless_stale};
use crate::context::Deposed;

/// Where an object came from. One that was found has to be checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    Created,
    Found,
}

pub fn stored(scope: &Scope, id: Id) -> Option<Arc<Stored>> {
    scope.term.index.revision(&scope.key.namespace, &scope.key.name, id)
}

pub fn has_secret(scope: &Scope, id: Id) -> bool {
    scope
        .term
        .catalog
        .version(&scope.key.namespace, SourceKind::Secret, &id.object_name(&scope.key.name))
        .is_some()
}

pub fn exist(scope: &Scope, revision: &Revision) -> bool {
    stored(scope, revision.id).is_some()
        && (!revision.manifest.has_secrets() || has_secret(scope, revision.id))
        && revision.manifest.copies.iter().all(|copy| copies::is_stored(scope, copy))
}

/// Creates whichever of the revision's objects is missing, and checks those that were there.
pub async fn create(
    scope: &Scope<'_>,
    revision: &Revision,
    fate: &Fate,
) -> anyhow::Result<Result<(), Stall>> {
    let (config_map, secret) = revision.to_objects(&scope.key.name, fate);
    let mut provenance = Ok(Provenance::Created);
    for copy in revision.manifest.copies.iter().filter(|copy| !copy.absent) {
        if let Ok(first) = provenance {
            provenance = copies::create(scope, revision, copy).await?.map(|next| next.max(first));
        }
    }
    if let (Ok(first), Some(secret)) = (&provenance, &secret) {
        provenance = create_secret(scope, revision.id, secret).await?.map(|next| next.max(*first));
    }
    if let Ok(first) = provenance {
        provenance =
            create_config_map(scope, revision.id, &config_map).await?.map(|second| second.max(first));
    }
    let why = match provenance {
        Ok(Provenance::Created) => return Ok(Ok(())),
        Ok(Provenance::Found) => {
            match scope.term.contents.fetch(&scope.key.namespace, &scope.key.name, revision.id).await {
                Ok(_) => return Ok(Ok(())),
                Err(contents::Error::Api(error)) => return Err(error.into()),
                Err(error) => error.to_string(),
            }
        }
        Err(error) if is_namespace_terminating(&error) => return Err(error.into()),
        Err(kube::Error::Api(status)) => {
            let why = contents::why_refused(&status, secret.is_some());
            if !(400..500).contains(&status.code) {
                bail!(why);
            }
            why
        }
        Err(error) => return Err(error.into()),
    };
    let message = format!("revision {} cannot be stored: {why}", revision.id);
    Ok(Err(Stall::new(Reason::RevisionNotStored, message)))
}

async fn create_config_map(
    scope: &Scope<'_>,
    id: Id,
    object: &ConfigMap,
) -> Result<kube::Result<Provenance>, Deposed> {
    if stored(scope, id).is_some() {
        return Ok(Ok(Provenance::Found));
    }
    let api = scope.writer::<ConfigMap>()?;
    let seen = |metadata: ObjectMeta, provenance| {
        scope.term.index.wrote(PartialObjectMeta::<ConfigMap> { metadata, ..Default::default() });
        provenance
    };
    Ok(match api.create(&Default::default(), object).await {
        Err(error) if is_status(&error, 409) => {
            let found = api.get_metadata_opt(&id.object_name(&scope.key.name)).await;
            found
                .map(|found| found.map_or(Provenance::Found, |found| seen(found.metadata, Provenance::Found)))
        }
        created => created.map(|created| seen(created.metadata, Provenance::Created)),
    })
}

async fn create_secret(
    scope: &Scope<'_>,
    id: Id,
    object: &Secret,
) -> Result<kube::Result<Provenance>, Deposed> {
    if has_secret(scope, id) {
        return Ok(Ok(Provenance::Found));
    }
    Ok(match scope.writer::<Secret>()?.create(&Default::default(), object).await {
        Ok(created) => {
            scope.term.catalog.wrote(SourceKind::Secret, created.metadata, true);
            Ok(Provenance::Created)
        }
        Err(error) if is_status(&error, 409) => Ok(Provenance::Found),
        Err(error) => Err(without_body(error)),
    })
}

pub async fn annotate(scope: &Scope<'_>, id: Id, annotations: serde_json::Value) -> anyhow::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let api = scope.writer::<PartialObjectMeta<ConfigMap>>()?;
    if let Some(patched) =
        unless_stale(api.patch(&id.object_name(&scope.key.name), &Default::default(), &patch).await)?
    {
        scope.term.index.wrote(patched);
    }
    Ok(())
}

/// The revisions of which only the Secret is to be seen, as when their ConfigMap was refused.
pub fn lone_secrets(scope: &Scope) -> Vec<Id> {
    let mut ids = scope.term.catalog.revision_secrets(&scope.key.namespace, &scope.key.name);
    ids.retain(|id| stored(scope, *id).is_none());
    ids
}

/// Asks the API server, as the index leaves out a ConfigMap that it cannot read.
pub async fn has_config_map(scope: &Scope<'_>, id: Id) -> kube::Result<bool> {
    Ok(scope.reader::<ConfigMap>().get_metadata_opt(&id.object_name(&scope.key.name)).await?.is_some())
}

pub async fn delete(scope: &Scope<'_>, id: Id) -> anyhow::Result<()> {
    if stored(scope, id).is_some_and(|stored| stored.manifest.has_secrets()) {
        delete_secret(scope, id).await?;
    }
    unless_stale(
        scope.writer::<ConfigMap>()?.delete(&id.object_name(&scope.key.name), &Default::default()).await,
    )?;
    scope.term.index.deleted_revision(scope.key, id);
    Ok(())
}

pub async fn delete_secret(scope: &Scope<'_>, id: Id) -> anyhow::Result<()> {
    let name = id.object_name(&scope.key.name);
    if scope.term.catalog.is_revision_secret(&scope.key.namespace, &name) {
        unless_stale(scope.writer::<Secret>()?.delete(&name, &Default::default()).await)
            .map_err(without_body)?;
    }
    Ok(())
}
