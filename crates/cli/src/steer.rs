//! The commands that steer a rollout. Each is decided from the set's status and written as annotations
//! that name its revision, so it can only ever hit the revision and step that it was decided for.

mod rotation;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::wait::await_condition;
use serde_json::json;
use sluice_api::author::Command;
use sluice_api::command::{self, Commands, OVERRIDE, Override, Promote};
use sluice_api::condition::{Kind, Reason};
use sluice_api::revision::{Id, Stored};
use sluice_api::{ConfigMapSet, ConfigMapSetStatus};
use sluice_rollout::History;

use crate::cluster::Cluster;
use crate::revision::{self, describe};
use crate::screen;

/// How often to decide again when another writer gets there first.
const ATTEMPTS: usize = 5;
const ANNOTATIONS: &str = "/metadata/annotations";
const SPEC_PAUSED: &str = "spec.updateStrategy.paused is true, and only an edit of the spec undoes that";
pub const UNRECORDED: &str =
    "warning: the webhook did not answer, so there is no record of who gave this command";

pub enum Order {
    Pause,
    Resume,
    Promote { full: bool },
    PromoteRotation,
    RetryRotation,
    Abort,
    Retry,
    Rollback { to: Option<String> },
}

pub async fn run(cluster: &Cluster, name: &str, order: &Order) -> Result<bool> {
    let mut set = observed(cluster, name).await?;
    if rotation::is_meant(&set, order) {
        return rotation::run(cluster, &set, order).await;
    }
    let history = match order {
        Order::Rollback { .. } => cluster.history(name).await?,
        _ => History::default(),
    };
    let (aim, mut attempts) = (target(&set, order), 1..ATTEMPTS);
    loop {
        let (line, commands, outcome) = decide(&set, &history, order)?;
        match cluster
            .api::<ConfigMapSet>()
            .patch_metadata(name, &params(), &patch(&set, line, commands, overriding(&set, order))?)
            .await
        {
            // The API server calls a failed test invalid.
            Err(kube::Error::Api(status))
                if matches!(status.code, 409 | 422) && attempts.next().is_some() => {}
            written => {
                tell(&set, &written?.metadata, &outcome)?;
                return Ok(!(matches!(order, Order::Resume) && set.spec.update_strategy.paused));
            }
        }
        set = observed(cluster, name).await?;
        ensure!(
            target(&set, order) == aim,
            "the rollout has just moved on: look at kubectl sluice status {name} first"
        );
    }
}

fn tell(set: &ConfigMapSet, written: &ObjectMeta, outcome: &str) -> Result<()> {
    let is_given =
        !command::given(set.annotations(), &written.annotations.clone().unwrap_or_default()).is_empty();
    if is_given && Command::all(&set.metadata) == Command::all(written) {
        eprintln!("{UNRECORDED}");
    }
    Ok(screen::print(&format!("{}: {}\n", set.name_any(), screen::text(outcome)))?)
}

/// A `promote` passes a freeze only if that is what the set waits for.
fn overriding(set: &ConfigMapSet, order: &Order) -> Option<Override> {
    let wait = set.status.as_ref()?.wait()?;
    matches!(order, Order::Promote { full: false }).then(|| Override::past(wait))
}

pub fn params() -> PatchParams {
    PatchParams { field_manager: Some("sluice-plugin".into()), ..PatchParams::default() }
}

/// Tests what the decision rests on, and not the `resourceVersion`: a large rollout's status changes
/// faster than a distant client can read and write, and that is when an abort must get through.
fn patch(
    set: &ConfigMapSet,
    line: Id,
    commands: Commands,
    overriding: Option<Override>,
) -> Result<Patch<()>> {
    let old = set.annotations();
    // A retry starts over, and waits like any rollout.
    let is_retry = commands.attempt != Commands::read(old, |id| id == line).attempt;
    let kept = old.get(OVERRIDE).filter(|_| !is_retry).cloned();
    let overriding = (OVERRIDE, overriding.map(|it| it.annotation(line)).or(kept));
    let object = json!(set);
    let test = |path: &str| json!({"op": "test", "path": path, "value": object.pointer(path)});
    let mut operations =
        Vec::from(["/metadata/uid", "/status/rollout/line", "/status/currentRevision"].map(test));
    if old.is_empty() {
        operations.extend([test(ANNOTATIONS), json!({"op": "add", "path": ANNOTATIONS, "value": {}})]);
    }
    // The API server compares text as it is encoded, so a test of an annotation with `<` or `&` in it would never pass.
    for (key, value) in commands.annotations(line).into_iter().chain([overriding]) {
        let path = format!("{ANNOTATIONS}/{}", key.replace('/', "~1"));
        operations.push(test(&path));
        match value {
            Some(value) => operations.push(json!({"op": "add", "path": path, "value": value})),
            None if old.contains_key(key) => operations.push(json!({"op": "remove", "path": path})),
            None => {}
        }
    }
    Ok(Patch::Json(serde_json::from_value(operations.into())?))
}

/// The set, once its status describes its spec: an older status would name the wrong revision.
async fn observed(cluster: &Cluster, name: &str) -> Result<ConfigMapSet> {
    let set = cluster.set(name).await?;
    if crate::status::is_observed(&set) {
        return Ok(set);
    }
    let wait = await_condition(cluster.api(), name, |set: Option<&ConfigMapSet>| {
        set.is_none_or(crate::status::is_observed)
    });
    let waited = tokio::time::timeout(Duration::from_secs(15), wait).await;
    waited
        .ok()
        .context("the reconciler has not seen the set's last edit: run kubectl sluice doctor")??
        .context("the set was deleted")
}

/// What must not change between the first look at the set and the write.
fn target(set: &ConfigMapSet, order: &Order) -> Option<(Id, u32, Option<u32>, Option<Override>)> {
    let status = set.status.as_ref()?;
    let rollout = status.rollout.as_ref()?;
    let step = if matches!(order, Order::Promote { full: false }) { status.step.as_ref() } else { None };
    Some((rollout.line, rollout.attempt, step.map(|step| step.number), overriding(set, order)))
}

/// The commands to leave on the set, the line that they are about, and what they will do.
fn decide(set: &ConfigMapSet, history: &History, order: &Order) -> Result<(Id, Commands, String)> {
    let status = set.status.as_ref().context("the set has no status yet")?;
    let (rollout, id) = (status.rollout.as_ref().zip(status.update_revision))
        .context("the set has no revision yet: kubectl sluice status says why")?;
    let update = describe(id, &status.update_custom_version);
    let mut commands = Commands::read(set.annotations(), |id| id == rollout.line);
    let is_current = status.current_revision == Some(id) && commands.rollback.is_none();
    let failed = status.failure.is_some() && commands.attempt <= rollout.attempt;
    let has_failed = failed || commands.abort || commands.rollback.is_some();
    let under_way = |otherwise: &str| {
        ensure!(!is_current, "no rollout is under way, as {update} is current{otherwise}");
        ensure!(!has_failed, "{update} has failed: kubectl sluice retry starts it again");
        Ok(())
    };
    let outcome = match order {
        Order::Pause => {
            under_way(": to hold the next change, set spec.updateStrategy.paused")?;
            commands.pause = true;
            format!("paused the rollout of {update}; pods that are moving will finish")
        }
        Order::Resume => match (std::mem::take(&mut commands.pause), set.spec.update_strategy.paused) {
            (_, true) => format!("still paused: {SPEC_PAUSED}"),
            (true, _) => format!("resumed the rollout of {update}"),
            (false, _) => "was not paused".into(),
        },
        Order::Promote { full } => {
            under_way("")?;
            ensure!(
                commands.attempt <= rollout.attempt || *full,
                "the retry has not started yet: try again in a moment"
            );
            format!("promoted {update} {}", promote(set, status, *full, &mut commands)?)
        }
        Order::PromoteRotation | Order::RetryRotation => bail!("a rotation is not steered through its line"),
        Order::Abort => {
            ensure!(
                !is_current,
                "{update} is already current: kubectl sluice rollback goes back to an earlier revision"
            );
            commands.abort = true;
            let current = describe(status.current_revision.unwrap_or(id), &status.current_custom_version);
            format!("aborted {update}; its pods go back to {current}")
        }
        Order::Retry => {
            let timed_out =
                !is_current && status.reason(Kind::Ready) == Some(Reason::ProgressDeadlineExceeded);
            // A failure or an invalid spec may be the reason shown instead.
            let lost_a_pod = status.is(Kind::Stalled) && !status.replacements.is_empty();
            let is_braked =
                !is_current && status.brake.as_ref().is_some_and(|it| it.until > jiff::Timestamp::now());

            let cannot_move = status.reason(Kind::Ready) == Some(Reason::PodCannotMove);
            ensure!(
                has_failed || timed_out || lost_a_pod || cannot_move || is_braked,
                "{update} has not failed, so there is nothing to retry"
            );
            let last = status.failure.as_ref().map_or(0, |failure| failure.attempt);
            commands = Commands {
                attempt: last.max(rollout.attempt).max(commands.attempt) + 1,
                ..Commands::default()
            };
            format!("rolling {update} out again")
        }
        Order::Rollback { to } => {
            let to = rollback_target(to.as_deref(), status, rollout.line, history)?;
            commands.rollback = Some(to.id);
            let to = describe(to.id, &to.manifest.custom_version);
            format!("rolling back to {to}; {update} stays failed until the content changes or you retry")
        }
    };
    Ok((rollout.line, commands, outcome))
}

fn promote(
    set: &ConfigMapSet,
    status: &ConfigMapSetStatus,
    full: bool,
    commands: &mut Commands,
) -> Result<String> {
    let strategy = &set.spec.update_strategy;
    let steps = strategy.steps.len();
    let is_oversized = status.rollout.as_ref().is_some_and(|it| it.oversized);
    let mut outcome = match &status.step {
        _ if !full && status.wait().is_some_and(|it| it.reason == Reason::CanaryFailed) => {
            "although the same change has failed in another set; its steps still hold, and abort takes it back".into()
        }
        _ if let Some(wait) = status.wait().filter(|_| !full) => {
            format!("past its wait ({}); its steps still hold", wait.reason)
        }
        _ if is_oversized && !full => {
            commands.promote = commands.promote.or(Some(Promote::Through(0)));
            "past the check of its sizes".into()
        }
        None if !(full && (status.replicas == 0 || is_oversized || status.wait().is_some())) => bail!(
            "promote passes steps, and this rollout has none: a partition or podNames is lifted by editing the spec"
        ),
        Some(step) if !full && commands.promote != Some(Promote::Full) => {
            ensure!(
                step.number as usize <= steps,
                "no step is left: promote --full also passes the last analysis"
            );
            commands.promote = Some(Promote::Through(step.number));
            format!("past step {} of {steps}", step.number)
        }
        _ => {
            commands.promote = Some(Promote::Full);
            if status.wait().is_some() { "past its wait and every step" } else { "past every step" }.into()
        }
    };
    if strategy.partition.of(100) != Some(0) || !strategy.pod_names.is_empty() {
        outcome += "; the spec's partition or podNames still holds pods back";
    }
    if strategy.paused {
        outcome += &format!("; no pod moves yet: {SPEC_PAUSED}");
    } else if commands.pause {
        outcome += "; no pod moves until kubectl sluice resume";
    }
    Ok(outcome)
}

/// A rollback goes to every pod with no steps, so only a revision that has been current will do.
fn rollback_target<'a>(
    to: Option<&str>,
    status: &ConfigMapSetStatus,
    line: Id,
    history: &'a History,
) -> Result<&'a Stored> {
    let current =
        status.current_revision.and_then(|id| history.head(id)).filter(|head| head.manifest.line != line);
    let Some(to) = to else {
        let good = |head: &&Stored| head.manifest.line != line && head.fate.failure.is_none();
        let proven = history.heads().filter(good).filter_map(|head| Some((head.fate.promotion?.count, head)));
        let previous = proven.max_by_key(|(count, _)| *count).map(|(_, head)| head);
        // The revisions since the last good one may have the fault too.
        let last_good = status
            .failure
            .as_ref()
            .and(status.last_good_revision)
            .and_then(|id| history.head(id))
            .filter(good);
        return current
            .or(last_good)
            .or(previous)
            .context("no earlier good revision is stored: restore the content itself");
    };
    let named = revision::find(to, status, history)?;
    let head = history.head(named.id).unwrap_or(named);
    let name = describe(head.id, &head.manifest.custom_version);
    if current.is_some_and(|current| current.id == head.id) {
        return Ok(head);
    }
    ensure!(
        head.manifest.line != line,
        "{name} is what the set's content asks for: name an earlier revision, or use retry"
    );
    if let Some(failure) = &head.fate.failure {
        bail!("{name} failed ({}): choose another, or restore its content to try it again", failure.message);
    }
    ensure!(
        head.fate.promotion.is_some(),
        "{name} never reached every pod: restore its content to roll it out by steps"
    );
    Ok(head)
}
