//! `promote` and `retry` for a rotation. Each annotation names what it is about, so it cannot hit later values.

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::Patch;
use serde_json::json;
use sluice_api::ConfigMapSet;
use sluice_api::command::{PROMOTE_ROTATION, RETRY_ROTATION};
use sluice_api::condition::{Kind, Reason};
use sluice_api::trial::{Rotation, RotationStage};

use super::Order;
use crate::cluster::Cluster;

/// The rotation that is not in force.
fn waiting(set: &ConfigMapSet) -> Option<&Rotation> {
    let rotation = set.status.as_ref()?.rotation.as_ref();
    rotation.filter(|it| matches!(it.stage, RotationStage::Canary | RotationStage::Undone))
}

/// A plain `promote` that could be meant for a rollout never forces a credential that has broken a pod.
pub fn is_meant(set: &ConfigMapSet, order: &Order) -> bool {
    let alone =
        set.status.as_ref().filter(|it| waiting(set).is_some() && it.current_revision == it.update_revision);
    match order {
        Order::PromoteRotation | Order::RetryRotation => true,
        Order::Promote { .. } => alone.is_some(),
        Order::Retry => alone.is_some_and(|it| it.reason(Kind::Ready) == Some(Reason::RotationFailed)),
        Order::Pause | Order::Resume | Order::Abort | Order::Rollback { .. } => false,
    }
}

pub async fn run(cluster: &Cluster, set: &ConfigMapSet, order: &Order) -> Result<bool> {
    let (annotation, outcome) = if matches!(order, Order::Retry | Order::RetryRotation) {
        let undone = waiting(set).filter(|it| it.stage == RotationStage::Undone);
        let Rotation { revision, since, .. } = undone.context("no rotation has been undone")?;
        (json!({RETRY_ROTATION: since}), format!("trying the rotation to {revision} again"))
    } else {
        let revision = waiting(set).context("no rotation is being tried, or has been undone")?.revision;
        (
            json!({PROMOTE_ROTATION: revision}),
            format!("promoted the rotation to {revision}; every pod gets its values"),
        )
    };
    let (name, patch) = (set.name_any(), Patch::Merge(json!({"metadata": {"annotations": annotation}})));
    let written = cluster.api::<ConfigMapSet>().patch_metadata(&name, &super::params(), &patch).await?;
    super::tell(set, &written.metadata, &outcome)?;
    Ok(true)
}
