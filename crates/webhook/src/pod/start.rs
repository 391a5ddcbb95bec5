//! Which revision a new pod starts on. The hub is asked, because it knows the history and the evicted pods
//! that are due a replacement; the set's cached status answers when the hub does not.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use sluice_api::condition::Kind;
use sluice_api::copy::SourceCopy;
use sluice_api::pod::{Assignment, pin};
use sluice_api::revision::{Id, Manifest, SourceKind};
use sluice_api::spec::Activation;
use sluice_api::{ConfigMapSetStatus, names};
use sluice_proto::v1::{CopyRequest, LookupRequest, Source};
use sluice_rollout::release::Start;
use sluice_rollout::replacement::{Claim, claim_trial};
use tokio::time::{Instant, timeout};
use tonic::Code;

use super::model::Pod;
use super::release::Cued;
use crate::Webhook;
use crate::inject::{self, Choice};
use crate::review::Refusal;
use crate::sets::Set;

const LOOKUP_TIMEOUT: Duration = Duration::from_millis(500);
/// When the cache's answer could stall the rollout, the hub is worth waiting for. It may itself wait for
/// another pod's claim to lapse.
const REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(4);
const COPY_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a pod waits for a set that was applied with it. In a namespace's first moments with a set,
/// the API server admits the pod unchanged after 2 s.
const PATIENCE: Duration = Duration::from_millis(1500);
/// The hub's cache may lag behind the webhook's, and no change here says when it has caught up.
const RECHECK: Duration = Duration::from_millis(250);
/// An assignment this new was written by an earlier call in the same admission.
const SAME_ADMISSION: SignedDuration = SignedDuration::from_secs(30);

/// One pod asking one set.
struct Question<'a> {
    namespace: &'a str,
    pod: &'a Pod,
    set: &'a Arc<Set>,
    version: Option<&'a str>,
    start: &'a Start,
    dry_run: bool,
}

impl Webhook {
    pub(super) async fn start(
        &self,
        namespace: &str,
        pod: &Pod,
        Cued { mut set, template, start }: Cued,
        dry_run: bool,
    ) -> Result<Choice, Refusal> {
        let deadline = Instant::now() + PATIENCE;
        let pinned = pin(&pod.metadata, &set.name);
        let start = if pinned.is_some() { Start::AsUsual } else { start };
        loop {
            let fitted = inject::fitted(&set, pod).map_or_else(|| set.clone(), Arc::new);
            let question = Question { namespace, pod, set: &fitted, version: pinned, start: &start, dry_run };
            if let Some(choice) = self.choose(&question).await? {
                let choice = self.for_template(&question, Choice { template, ..choice }).await?;
                let choice = self.unless_unfit(&question, choice).await?;
                return Ok(Choice { made: self.make_copies(&question, &choice).await, ..choice });
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(Refusal::forbidden(no_revision(&set, pinned)));
            }
            let latest = || self.sets.get(namespace, &set.name).filter(|latest| latest.status != set.status);
            set = timeout(left.min(RECHECK), self.sets.until(latest)).await.unwrap_or(set.clone());
        }
    }

    async fn choose(&self, question: &Question<'_>) -> Result<Option<Choice>, Refusal> {
        let &Question { pod, set, version, .. } = question;
        let choice = |id, manifest, assignment| Choice {
            set: set.clone(),
            id,
            manifest,
            assignment,
            template: None,
            made: Ok(Vec::new()),
        };
        if let Some((id, assignment)) = named(pod, set)
            && let Some(manifest) = self.manifest(question, id).await?
        {
            return Ok(Some(choice(id, manifest, assignment)));
        }
        let cached = from_status(&set.status, version, inject::moves(pod, set));
        let (id, assignment) = match self.ask_hub(question, cached).await {
            Answer::Start(id, replaces) => (Some(id), replaces),
            Answer::NoSuchVersion => (None, None),
            Answer::Silence if self.may_be_due_as_canary(question) => {
                return Err(Refusal::failed("no hub has said whether it is its template's canary"));
            }
            Answer::Unknown | Answer::Silence => (cached, None),
            Answer::NotYet(why) => {
                return Err(Refusal::not_yet(format!("ConfigMapSet {}: {why}", set.name)));
            }
        };
        let Some(id) = id else { return Ok(None) };
        Ok(self.manifest(question, id).await?.map(|manifest| choice(id, manifest, assignment)))
    }

    /// On the current revision, such a pod would let its workload's rollout pass a broken config (P10). An adopted
    /// workload's pod can read its sources live instead. That of a written set has to start on a revision (P5).
    fn may_be_due_as_canary(&self, &Question { namespace, set, start, .. }: &Question<'_>) -> bool {
        let (Start::Canary(place), Some(_)) = (start, &set.adopter) else { return false };
        self.sets.get(namespace, &set.name).is_some_and(|latest| {
            matches!(claim_trial(&latest.status, place, Timestamp::now()), Some((.., Claim::Open(_))))
        })
    }

    /// The revision that belongs with the pod's template, if that is another.
    async fn for_template(&self, question: &Question<'_>, choice: Choice) -> Result<Choice, Refusal> {
        let id = match *question.start {
            Start::Kept(id) => id,
            Start::Released(id) if question.set.status.update_revision != Some(choice.id) => id,
            Start::Released(_) | Start::Canary(_) | Start::AsUsual => return Ok(choice),
        };
        Ok(match self.manifest(question, id).await? {
            Some(manifest) => Choice { id, manifest, ..choice },
            None => choice,
        })
    }

    /// The update in place of a revision that lacks what the pod needs. After a source is renamed, or a template comes
    /// to need a new key, no running pod can try the update, and it alone fits this one.
    async fn unless_unfit(&self, question: &Question<'_>, choice: Choice) -> Result<Choice, Refusal> {
        let &Question { pod, set, .. } = question;
        let ConfigMapSetStatus { update_revision, failed_revision, .. } = set.status;
        let Some(id) = update_revision.filter(|update| *update != choice.id && failed_revision.is_none())
        else {
            return Ok(choice);
        };
        let mut sources = choice.manifest.files.iter().filter_map(|file| file.source.as_ref());
        let is_renamed = sources.any(|source| !set.reads(source));
        let is_stuck = inject::cannot_start(pod, set, &choice.manifest);
        if (is_renamed || is_stuck)
            && let Some(manifest) = self.manifest(question, id).await?
            && ((is_renamed && inject::mounts_new_source(pod, set, &choice.manifest, &manifest))
                || (is_stuck && !inject::cannot_start(pod, set, &manifest)))
        {
            return Ok(Choice { id, manifest, ..choice });
        }
        Ok(choice)
    }

    /// Has a hub make the copies that the pod needs. Without them it still starts (P5), on the sources themselves.
    async fn make_copies(&self, question: &Question<'_>, choice: &Choice) -> Result<Vec<SourceCopy>, String> {
        let &Question { namespace, pod, set, dry_run, .. } = question;
        let sources = inject::lacking_copies(pod, choice);
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let request = CopyRequest {
            namespace: namespace.to_owned(),
            set: set.name.clone(),
            revision: choice.id.to_string(),
            sources: sources
                .iter()
                .map(|it| Source { secret: it.kind == SourceKind::Secret, name: it.name.clone() })
                .collect(),
            dry_run,
        };
        let hub = self.hub.as_ref().ok_or("there is no hub to copy it")?;
        let made = Box::pin(hub.copy(request, COPY_TIMEOUT)).await.map_err(|status| {
            self.metrics.hub_was_silent("copy");
            format!("the hub has made no copy of it: {}", status.message())
        })?;
        Ok(sources
            .into_iter()
            .zip(made.names)
            .map(|(source, object)| SourceCopy { source, object, absent: false })
            .collect())
    }

    async fn ask_hub(&self, question: &Question<'_>, cached: Option<Id>) -> Answer {
        let &Question { namespace, pod, set, version, start, dry_run } = question;
        let moves = inject::moves(pod, set);
        // A pod that never moves needs the hub only to find its version in the history.
        let useful = moves || (version.is_some() && cached.is_none());
        let (Some(hub), true) = (&self.hub, useful) else { return Answer::Unknown };
        let keys = &set.spec.update_strategy.match_label_keys;
        let lookup = LookupRequest {
            namespace: namespace.to_owned(),
            set: set.name.clone(),
            version: version.map(str::to_owned),
            owner_uid: if moves {
                pod.controller_uid().unwrap_or_default().to_owned()
            } else {
                String::new()
            },
            group: keys.iter().map(|key| pod.label(key).unwrap_or_default().to_owned()).collect(),
            dry_run,
            pod_name: pod.metadata.name.clone().unwrap_or_default(),
            canary_place: if let Start::Canary(place) = start { place.clone() } else { String::new() },
        };
        // With `Replace` the record may be newer than the cache, but then a rollout is under way.
        let due = !lookup.canary_place.is_empty()
            || set.status.replacements.iter().any(|due| due.owner == lookup.owner_uid)
            || (set.activation() == Activation::Replacement
                && set.status.update_revision != set.status.current_revision);
        match Box::pin(hub.lookup(lookup, if due { REPLACEMENT_TIMEOUT } else { LOOKUP_TIMEOUT })).await {
            Ok(found) => match found.revision.parse() {
                Ok(id) => Answer::Start(
                    id,
                    (!found.replaces.is_empty()).then(|| Assignment {
                        carried_over: found.carried_over,
                        healthy: !found.was_down,
                        ..Assignment::replacing(found.replaces, Timestamp::now())
                    }),
                ),
                Err(_) => Answer::Unknown,
            },
            Err(status) if status.code() == Code::FailedPrecondition => Answer::NoSuchVersion,
            Err(status) if status.code() == Code::Aborted => Answer::NotYet(status.message().into()),
            Err(status) if status.code() == Code::NotFound => Answer::Unknown,
            Err(status) => {
                tracing::warn!(set = set.name, error = status.message(), "no answer from the hub");
                self.metrics.hub_was_silent("lookup");
                Answer::Silence
            }
        }
    }

    /// The revision's list of files, if it exists and has the version that the pod is pinned to.
    async fn manifest(&self, question: &Question<'_>, id: Id) -> Result<Option<Arc<Manifest>>, Refusal> {
        let &Question { namespace, set, version, .. } = question;
        let manifest = self.revisions.get(&self.client, namespace, set, id).await.map_err(|error| {
            Refusal::failed(format!("cannot read ConfigMap {}: {error}", id.object_name(&set.name)))
        })?;
        Ok(manifest.filter(|manifest| version.is_none_or(|version| manifest.custom_version == version)))
    }
}

enum Answer {
    /// The revision, and the assignment if an evicted pod was due it.
    Start(Id, Option<Assignment>),
    NoSuchVersion,
    /// Why the pod may not be created now.
    NotYet(String),
    /// No hub was asked, or it knows no better than the cache.
    Unknown,
    Silence,
}

/// The revision that the pod itself names: through its workload's template, or because this admission has
/// already given it an evicted pod's place.
fn named(pod: &Pod, set: &Set) -> Option<(Id, Option<Assignment>)> {
    if pod.metadata.annotations.is_none() || pod.runs_to_completion() {
        return None;
    }
    if set.activation() == Activation::WorkloadRollout {
        return Some((pod.annotation(&names::revision(&set.name))?.parse().ok()?, None));
    }
    let assignment = Assignment::read(&pod.metadata, &set.name).filter(|it| {
        it.replaces.is_some() && Timestamp::now().duration_since(it.at).abs() < SAME_ADMISSION
    })?;
    Some((pod.label(&names::revision(&set.name))?.parse().ok()?, Some(assignment)))
}

fn from_status(status: &ConfigMapSetStatus, version: Option<&str>, moves: bool) -> Option<Id> {
    let start =
        if moves { status.start_revision.or(status.current_revision) } else { status.current_revision };
    let Some(version) = version else { return start };
    let suits = |id: &Id| {
        let id = Some(*id);
        (id == status.current_revision && status.current_custom_version == version)
            || (id == status.update_revision
                && status.update_custom_version == version
                && id != status.failed_revision)
    };
    [start, status.current_revision, status.update_revision].into_iter().flatten().find(suits)
}

fn no_revision(set: &Set, version: Option<&str>) -> String {
    let Set { name, status, .. } = set;
    let stalled = status.condition(Kind::Stalled).filter(|stalled| stalled.status == "True");
    let why = stalled.map(|stalled| format!("{}: {}", stalled.reason, stalled.message));
    match (version, status.current_revision) {
        (Some(version), Some(_)) => format!(
            "the pod requires version {version:?} of ConfigMapSet {name}, and no usable revision has that \
             customVersion (the current one has {:?}){}",
            status.current_custom_version,
            why.map(|why| format!("; {why}")).unwrap_or_default()
        ),
        (None, Some(id)) => format!(
            "ConfigMapSet {name} selects this pod, but the revision to start on is not stored (the current \
             one is ConfigMap {}); the reconciler restores it if it can",
            id.object_name(name)
        ),
        (_, None) => format!(
            "ConfigMapSet {name} selects this pod but has no revision yet ({})",
            why.as_deref().unwrap_or("is sluice-reconciler running?")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cached_status_gives_the_start_or_a_sound_revision_of_the_pinned_version() {
        let (old, new) = (Some(Id::from(1)), Some(Id::from(2)));
        let cases = [
            // start, failed, the update's version, pinned to, moves, expected
            (old, None, "2", None, true, old),
            (new, None, "2", None, true, new),
            (new, None, "2", None, false, old),
            (old, None, "2", Some("2"), true, new),
            (new, None, "2", Some("1"), true, old),
            (old, None, "1", Some("1"), true, old),
            (new, None, "1", Some("1"), true, new),
            (old, new, "2", Some("2"), true, None),
            (old, None, "2", Some("3"), true, None),
        ];
        for case @ (start_revision, failed_revision, update, pinned, moves, expected) in cases {
            let status = ConfigMapSetStatus {
                current_revision: old,
                update_revision: new,
                start_revision,
                failed_revision,
                current_custom_version: "1".into(),
                update_custom_version: update.into(),
                ..ConfigMapSetStatus::default()
            };
            assert_eq!(from_status(&status, pinned, moves), expected, "{case:?}");
        }
    }
}
