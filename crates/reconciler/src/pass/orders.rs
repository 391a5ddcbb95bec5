//! Carrying out the orders to restart, evict, detach or delete a pod. Nothing is decided here: each answer is noted for
//! the next decision.

use futures::FutureExt;
use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, Preconditions};
use serde_json::json;
use sluice_api::condition::Reason;
use sluice_api::pod::Restart;
use sluice_api::{ConfigMapSet, json, names};
use sluice_index::SeenPod;
use sluice_rollout::disruption::{Action, Order};
use sluice_rollout::events::Event;
use sluice_rollout::image::{self, Edit};
use sluice_rollout::notes::{Answer, Notes};
use sluice_runtime::cache::table;

use super::scope::{PODS_AT_ONCE, Scope, refusal};
use super::{assignments, events, surge};

pub async fn carry_out(
    scope: &Scope<'_>,
    set: Option<&ConfigMapSet>,
    orders: &[Order],
    pods: &[SeenPod],
    notes: &mut Notes,
) -> anyhow::Result<()> {
    let requests = orders.iter().filter_map(|order| {
        let seen = pods.iter().find(|seen| seen.pod.uid == order.uid)?;
        Some(Box::pin(act(scope, set, seen, pods, &order.action)).map(move |answer| (order, answer)))
    });
    let answers = stream::iter(requests.collect::<Vec<_>>()).buffer_unordered(PODS_AT_ONCE);
    let mut result = Ok(());
    for (Order { uid, action }, answer) in answers.collect::<Vec<_>>().await {
        match answer {
            Ok(answer) => {
                if notes.answered(uid, action, answer, scope.clock.now) {
                    scope.again();
                }
            }
            Err(error) => result = Err(error),
        }
    }
    result
}

async fn act(
    scope: &Scope<'_>,
    set: Option<&ConfigMapSet>,
    seen: &SeenPod,
    pods: &[SeenPod],
    action: &Action,
) -> anyhow::Result<Answer> {
    let name = &seen.pod.name;
    let (answer, method, event) = match action {
        Action::Rehearse { containers } => {
            return edit_images(scope, seen, true, |pod| {
                image::in_place(pod, containers, "rehearsal", false)
            })
            .await;
        }
        Action::Restore { error } => {
            let done = |pod: &Pod| Restart::read(&pod.metadata, &scope.key.name).unwrap_or_default();
            return edit_images(scope, seen, false, |pod| Ok(image::restore(pod, &done(pod), error))).await;
        }
        Action::Suspend(assignment) => {
            let Some(membership) = seen.pod.membership(&scope.key.name) else { return Ok(Answer::Stale) };
            let patched = assignments::patch(scope, seen, membership.revision, assignment).await?;
            return Ok(patched.map_or_else(refusal, |()| Ok(Answer::Done))?);
        }
        Action::Restart { containers, request, may_restart_again } => {
            let edit = |pod: &Pod| image::in_place(pod, containers, request, *may_restart_again);
            (edit_images(scope, seen, false, edit).await?, Some("InPlace"), None)
        }
        Action::Evict { why } => {
            let message = format!("evicted pod {} to restart it: {why}", seen.pod.name);
            (remove(scope, seen, Removal::Eviction).await?, Some("Evict"), Some((Reason::Evicted, message)))
        }
        Action::Delete { why } => {
            let message = format!(
                "deleted pod {} to restart it, as it was down and a PodDisruptionBudget refused its eviction: {why}",
                seen.pod.name
            );
            (remove(scope, seen, Removal::Deletion).await?, Some("Evict"), Some((Reason::Evicted, message)))
        }
        Action::Detach(record) => {
            let Some(set) = set else { return Ok(Answer::Stale) };
            let message = format!("pod {name} serves until a new one has taken its place");
            (surge::detach(scope, set, seen, record).await?, None, Some((Reason::Detached, message)))
        }
        Action::Reattach { revision, assignment } => {
            let message = format!("pod {name} stays, on revision {revision}");
            (
                surge::reattach(scope, seen, pods, *revision, assignment).await?,
                None,
                Some((Reason::Reattached, message)),
            )
        }
        Action::Withdraw => return surge::withdraw(scope, seen).await,
        Action::Retire => (remove(scope, seen, Removal::Deletion).await?, Some("Surge"), None),
    };
    if answer == Answer::Done {
        if let Some(method) = method {
            scope.term.metrics.restarts.get_or_create(&[("method", method)]).inc();
        }
        if let (Some(set), Some((reason, message))) = (set, event) {
            events::publish(scope, set, Event { warning: false, reason, message }).await?;
        }
    }
    Ok(answer)
}

/// The caches do not hold images, so the edit is made from the whole pod, if that is still as it was seen.
async fn edit_images(
    scope: &Scope<'_>,
    seen: &SeenPod,
    dry_run: bool,
    edit: impl FnOnce(&Pod) -> Result<Edit, String>,
) -> anyhow::Result<Answer> {
    let pod = scope.reader::<Pod>().get_opt(&seen.pod.name).await?;
    let Some(pod) = pod.filter(|pod| table::version(&pod.metadata) == seen.version) else {
        return Ok(Answer::Stale);
    };
    let Edit { images, originals, record } = match edit(&pod) {
        Ok(edit) => edit,
        Err(why) => return Ok(Answer::Impossible(why)),
    };
    let containers: Vec<_> =
        images.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
    let patch = Patch::Strategic(json!({
        "metadata": {
            "resourceVersion": pod.metadata.resource_version,
            "annotations": {names::restart(&scope.key.name): json(&record), names::ORIGINAL_IMAGES: json(&originals)},
        },
        "spec": {"containers": containers},
    }));
    let params = PatchParams { dry_run, ..Default::default() };
    Ok(match scope.writer::<Pod>()?.patch(&seen.pod.name, &params, &patch).await {
        Ok(pod) => {
            let is_undone = pod.spec.as_ref().is_some_and(|spec| image::is_undone(spec, &record));
            if !dry_run {
                scope.term.index.wrote(pod);
            }
            if is_undone { Answer::Impossible(image::UNDONE.into()) } else { Answer::Done }
        }
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
            Answer::Impossible(image::refused(&status.message))
        }
        Err(error) => refusal(error)?,
    })
}

enum Removal {
    Eviction,
    Deletion,
}

async fn remove(scope: &Scope<'_>, seen: &SeenPod, removal: Removal) -> anyhow::Result<Answer> {
    scope.term.writer()?;
    let (pods, name) =
        (Api::<Pod>::namespaced(scope.term.unretried.clone(), &scope.key.namespace), &seen.pod.name);
    // A deletion passes the PodDisruptionBudget by, so the pod must still be as it was seen: down, or detached.
    let resource_version = matches!(removal, Removal::Deletion).then(|| seen.version.to_string());
    let preconditions = Some(Preconditions { uid: Some(seen.pod.uid.clone()), resource_version });
    let params = DeleteParams { preconditions, ..Default::default() };
    let removed = match removal {
        Removal::Eviction => pods
            .evict(name, &EvictParams { delete_options: Some(params), ..Default::default() })
            .await
            .map(drop),
        Removal::Deletion => pods.delete(name, &params).await.map(drop),
    };
    if let Err(error) = removed {
        return Ok(refusal(error)?);
    }
    // Another pass may come before the watch shows the pod as terminating.
    if let Some(pod) = scope.reader::<Pod>().get_opt(name).await? {
        scope.term.index.wrote(pod);
    }
    Ok(Answer::Done)
}
