//! Gives each adopted workload a set, and removes the sets of workloads that no longer are. It looks at a whole
//! namespace whenever something there bears on that. The set's own pass keeps its spec in step with the workload.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, Preconditions};
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use sluice_adoption::{NotAdopted, Plan};
use sluice_api::condition::{Kind, Reason};
use sluice_api::workload::{controller, is_adopted};
use sluice_api::{ConfigMapSet, RolloutPolicy, words};
use sluice_rollout::events::Event;
use sluice_rollout::workload::Workload;
use sluice_runtime::client::{is_namespace_terminating, is_status};
use tokio::time::{Instant, sleep_until};

use crate::catalog::Present;
use crate::catalog::workloads::Entry;
use crate::context::{Deposed, Term};
use crate::events;

const AT_ONCE: usize = 8;
/// Requests for one namespace before the others have their turn.
const BATCH: usize = 64;
const RETRY: Duration = Duration::from_secs(10);

/// Why a workload has no set of its own.
pub enum Unwanted {
    Workload(NotAdopted),
    Written(String),
    Excluded,
}

impl std::fmt::Display for Unwanted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Workload(why) => why.fmt(f),
            Self::Written(set) => write!(f, "the ConfigMapSet {set} selects its pods"),
            Self::Excluded => f.write_str("its namespace is kept from the webhook: see the syncer's adoptKubeSystem and excludedNamespaces"),
        }
    }
}

/// The workload's set, given the sets that users have `written` in its namespace.
pub fn plan(
    term: &Term,
    namespace: &str,
    entry: &Entry,
    written: &[Arc<ConfigMapSet>],
) -> Result<Plan, Unwanted> {
    let candidate = entry.candidate.as_ref().ok_or(Unwanted::Workload(NotAdopted::NotAsked))?;
    let said = term.catalog.namespaces.get(namespace);
    let wish = said.as_ref().and_then(|said| said.wish);
    let mut plan = candidate
        .plan(wish, term.flags.adoption(), &Present(&term.catalog, namespace))
        .map_err(Unwanted::Workload)?;
    let policies = term.catalog.policies.all();
    let governs = |policy: &RolloutPolicy| said.as_ref().is_some_and(|said| policy.selects(&said.labels));
    let strategy = candidate.wishes.choose(policies.iter().map(Arc::as_ref), governs);
    plan.spec.update_strategy = candidate.wishes.strategy(strategy);
    match written.iter().find(|set| entry.workload.template_for(set).is_some()) {
        Some(set) => Err(Unwanted::Written(set.name_any())),
        None if term.catalog.namespaces.is_served(namespace) == Some(false) => Err(Unwanted::Excluded),
        None => Ok(plan),
    }
}

enum Action {
    Create(Arc<Workload>, Box<ConfigMapSet>, Vec<String>),
    /// With what to tell its workload, if that is still there.
    Delete(Arc<ConfigMapSet>, Option<(Arc<Workload>, Unwanted)>),
    Warn(Box<ObjectReference>, Reason, String),
}

/// What the leader remembers of one namespace.
#[derive(Default)]
struct Memo {
    /// The warnings that stand and have been sent, each with its object's UID.
    warned: HashSet<(String, String)>,
    /// By the UID of a workload, or of a set that is to go: when a request failed, and why.
    failures: HashMap<String, (Instant, String)>,
}

pub async fn run(term: &Term) {
    let mut memos = HashMap::<String, Memo>::new();
    let mut due = term.index.namespaces_with_sets();
    loop {
        let mut actions = Vec::new();
        for namespace in due {
            let memo = memos.entry(namespace.clone()).or_default();
            actions
                .extend(survey(term, &namespace, memo).into_iter().map(|action| (namespace.clone(), action)));
        }
        let requests = actions.into_iter().map(|(namespace, action)| async move {
            let failure = carry_out(term, &namespace, action).await;
            (namespace, failure)
        });
        let mut answers = stream::iter(requests).buffer_unordered(AT_ONCE);
        while let Some((namespace, failure)) = answers.next().await {
            let Ok(failure) = failure else { return };
            let failures = &mut memos.entry(namespace.clone()).or_default().failures;
            failures.extend(failure.map(|(uid, why)| (uid, (Instant::now(), why))));
            term.index.edited.add(namespace);
        }
        memos.retain(|_, memo| !memo.warned.is_empty() || !memo.failures.is_empty());
        let retry = memos.values().flat_map(|memo| memo.failures.values()).map(|(at, _)| *at + RETRY).min();
        due = tokio::select! {
            edited = term.index.edited.take() => edited,
            () = sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => memos.keys().cloned().collect(),
        };
    }
}

/// The next batch of what the namespace needs.
fn survey(term: &Term, namespace: &str, memo: &mut Memo) -> Vec<Action> {
    let Some(said) = term.catalog.namespaces.get(namespace) else {
        *memo = Memo::default();
        return Vec::new();
    };
    let sets = term.index.sets(namespace);
    let name = |set: &sluice_index::SetEntry| {
        set.as_ref().map_or_else(|bad| bad.metadata.name.clone(), |it| it.metadata.name.clone())
    };
    let mut taken: HashSet<_> = sets.iter().filter_map(name).collect();
    let sets = sets.into_iter().flatten().filter(|set| set.metadata.deletion_timestamp.is_none());
    let (adopted, written): (Vec<_>, Vec<_>) = sets.partition(|set| is_adopted(&set.metadata));
    let mut by_owner = HashMap::<_, Vec<_>>::new();
    for set in adopted {
        by_owner.entry(controller(&set.metadata).map(|owner| owner.uid.clone())).or_default().push(set);
    }

    let about = ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Namespace".into()),
        name: Some(namespace.into()),
        namespace: Some(namespace.into()),
        uid: Some(said.uid),
        ..ObjectReference::default()
    };
    let mut warnings: Vec<_> =
        said.faults.into_iter().map(|it| (about.clone(), Reason::InvalidAnnotation, it)).collect();
    let (mut creations, mut deletions) = (Vec::new(), Vec::new());
    let policies = term.catalog.policies.all();
    memo.failures.retain(|_, (at, _)| at.elapsed() < RETRY);
    for entry in term.catalog.workloads.matching(namespace, |entry| entry.candidate.is_some()) {
        let (workload, Some(candidate)) = (&entry.workload, &entry.candidate) else { continue };
        let mut warn =
            |reason, message| warnings.push((events::reference(namespace, workload), reason, message));
        candidate
            .faults(term.flags.adoption())
            .into_iter()
            .chain(candidate.wishes.policy_fault(policies.iter().map(Arc::as_ref)))
            .for_each(|fault| warn(Reason::InvalidAnnotation, fault));
        let owner = Some(workload.uid.clone());
        match (plan(term, namespace, &entry, &written), by_owner.get_mut(&owner).and_then(Vec::pop)) {
            (Ok(plan), Some(set)) if plan.spec != set.spec || is_unsaid(&plan, &set) => {
                term.index.changes.mark(namespace, &set.name_any())
            }
            (Ok(_), Some(_)) => {}
            (Ok(_), None) if term.catalog.namespaces.is_served(namespace).is_none() => {}
            (Ok(plan), None) => {
                // A set that has lost its owner, as in a restore, gives up its name first.
                let is_freed = by_owner.values().flatten().any(|set| {
                    let has_owner = |it: &_| term.catalog.workloads.get(namespace, it).is_some();
                    set.name_any() == candidate.name
                        && !controller(&set.metadata).is_some_and(|it| has_owner(&it.uid))
                });
                match (
                    memo.failures.get(&workload.uid),
                    candidate.set_names(workload.kind).find(|name| !taken.contains(name)),
                ) {
                    (Some((_, why)), _) => {
                        warn(Reason::AdoptionFailed, format!("its ConfigMapSet cannot be created: {why}"))
                    }
                    _ if is_freed => {}
                    (None, None) => warn(
                        Reason::AdoptionFailed,
                        "other sets have every name that its ConfigMapSet could have: rename one".into(),
                    ),
                    (None, Some(name)) => {
                        let catches = plan.catches.clone();
                        creations.push(Action::Create(
                            workload.clone(),
                            candidate.set(workload.kind, &name, plan).into(),
                            catches,
                        ));
                        taken.insert(name);
                    }
                }
            }
            (Err(why), Some(set)) => deletions.push((set, Some((workload.clone(), why)))),
            (Err(why @ Unwanted::Excluded), None) => warn(Reason::AdoptionFailed, why.to_string()),
            (Err(_), None) => {}
        }
    }
    deletions.extend(by_owner.into_values().flatten().map(|set| (set, None)));
    deletions.retain(|(set, _)| !memo.failures.contains_key(&set.uid().unwrap_or_default()));

    let mut actions: Vec<_> = deletions
        .into_iter()
        .map(|(set, why)| Action::Delete(set, why))
        .chain(creations)
        .take(BATCH)
        .collect();
    let key =
        |about: &ObjectReference, message: &str| (about.uid.clone().unwrap_or_default(), message.to_owned());
    let is_retried = |uid: &str| {
        actions.iter().any(|it| matches!(it, Action::Create(workload, ..) if workload.uid == uid))
    };
    let standing: HashSet<_> = warnings.iter().map(|(about, _, message)| key(about, message)).collect();
    memo.warned.retain(|warned| standing.contains(warned) || is_retried(&warned.0));
    let fresh = warnings.into_iter().filter(|(about, _, message)| memo.warned.insert(key(about, message)));
    actions.extend(
        fresh.take(BATCH).map(|(about, reason, message)| Action::Warn(about.into(), reason, message)),
    );
    actions
}

/// Whether the set's status has yet to say why it lacks the effect that was asked for, or says so no longer rightly.
fn is_unsaid(plan: &Plan, set: &ConfigMapSet) -> bool {
    let condition = set.status.as_ref().and_then(|status| status.condition(Kind::PodsInjected));
    let said = condition.filter(|it| it.reason == Reason::EffectUnsuited.as_str()).map(|it| &it.message);
    said != plan.unsuited.as_ref()
}

/// If the request fails, returns the UID that it is remembered by, and why.
async fn carry_out(
    term: &Term,
    namespace: &str,
    action: Action,
) -> Result<Option<(String, String)>, Deposed> {
    let sets = Api::<ConfigMapSet>::namespaced(term.writer()?, namespace);
    let tell = |workload: &Workload, reason, message| {
        let about = events::reference(namespace, workload);
        async move { events::send(term, about, &Event { warning: false, reason, message }).await }
    };
    let (uid, error) = match action {
        Action::Warn(about, reason, message) => {
            return events::send(term, *about, &Event { warning: true, reason, message })
                .await
                .map(|()| None);
        }
        Action::Create(workload, set, catches) => match sets.create(&Default::default(), &set).await {
            Ok(created) => {
                term.index.wrote(DeserializeGuard(Ok(created)));
                let sources = words::counted(set.spec.data_from.len(), "source");
                let message =
                    format!("ConfigMapSet {} rolls out every edit of its {sources}", set.name_any());
                return tell(&workload, Reason::Adopted, [vec![message], catches].concat().join("; "))
                    .await
                    .map(|()| None);
            }
            Err(error) => (workload.uid.clone(), error),
        },
        Action::Delete(set, why) => {
            let preconditions = Some(Preconditions { uid: set.uid(), resource_version: None });
            match sets.delete(&set.name_any(), &DeleteParams { preconditions, ..Default::default() }).await {
                Err(error) if !is_status(&error, 404) => (set.uid().unwrap_or_default(), error),
                _ => {
                    term.index.deleted_set(namespace, &set.name_any());
                    if let Some((workload, why)) = why {
                        tell(
                            &workload,
                            Reason::Unadopted,
                            format!("ConfigMapSet {} is removed, as {why}", set.name_any()),
                        )
                        .await?;
                    }
                    return Ok(None);
                }
            }
        }
    };
    let why = match &error {
        kube::Error::Api(status) => words::excerpt(&status.message, 512),
        other => other.to_string(),
    };
    if !is_namespace_terminating(&error) {
        tracing::warn!(namespace, error = why, "an adopted workload's set was not created or removed");
    }
    Ok(Some((uid, why)))
}
