//! Which revisions a set needs stored: the one that it describes, and the successors that a rotated Secret
//! calls for.

use std::sync::Arc;

use anyhow::anyhow;
use jiff::Timestamp;
use sluice_api::author::Edit;
use sluice_api::command::Commands;
use sluice_api::condition::Reason;
use sluice_api::revision::Id;
use sluice_api::{ConfigMapSet, ConfigMapSetStatus, Stall, words};
use sluice_revision::{Key, Revision, author};
use sluice_rollout::history::{self, Line};
use sluice_rollout::pod::{Life, Pod};
use sluice_rollout::{History, mounts, release};
use sluice_runtime::client::is_namespace_terminating;

use super::adopted;
use super::cues::Cues;
use super::desired::Desired;
use super::rotation::{Rotations, Sources};
use super::scope::Scope;
use super::storage::{RETRY_SECONDS, Storage};
use crate::context::Deposed;

/// How long the API server may fail before the set says so. A pipeline gives up on a set that is `Stalled`.
const FAULT_SECONDS: u32 = 3;

#[derive(Default)]
pub struct Revisions {
    pub desired: Desired,
    pub storage: Storage,
    /// The key of a set that has no revision with Secret files yet.
    new_key: Option<Key>,
    pub rotations: Rotations,
    failing_since: Option<Timestamp>,
}

impl Revisions {
    /// Returns the update revision, which is stored and is the head of its line. An API server that keeps
    /// failing is a stall like any other, so that status is written and commands work.
    pub async fn store(
        &mut self,
        scope: &Scope<'_>,
        set: &Arc<ConfigMapSet>,
        cues: &Cues,
    ) -> anyhow::Result<Result<Id, Stall>> {
        let error = match self.try_to_store(scope, set, cues).await {
            Ok(update) => {
                self.failing_since = None;
                return Ok(update);
            }
            Err(error) => error,
        };
        let since = *self.failing_since.get_or_insert(scope.clock.now);
        if error.is::<Deposed>()
            || error.downcast_ref().is_some_and(is_namespace_terminating)
            || !scope.clock.elapsed(since, FAULT_SECONDS)
        {
            return Err(error);
        }
        scope.again_in(RETRY_SECONDS);
        let why = match error.downcast_ref() {
            Some(kube::Error::Api(status)) => status.message.clone(),
            _ => format!("{error:#}"),
        };
        let message = format!("the revision cannot be stored: {}", words::excerpt(&why, 512));
        Ok(Err(Stall::new(Reason::RevisionNotStored, message)))
    }

    async fn try_to_store(
        &mut self,
        scope: &Scope<'_>,
        set: &Arc<ConfigMapSet>,
        cues: &Cues,
    ) -> anyhow::Result<Result<Id, Stall>> {
        self.storage.put_back_deleted(scope).await?;
        let (no_status, history) = (ConfigMapSetStatus::default(), scope.history());
        let status = set.status.as_ref().unwrap_or(&no_status);
        // To tell what a move changes for a pod, and which sets have the same change, the decision needs the files at both its ends.
        let commands = set.metadata.annotations.as_ref().map(|all| Commands::read(all, |_| true));
        let rollback = commands.and_then(|it| Some(history.head(it.rollback?)?.id));
        self.storage.keep(scope, &history::named_in(status).chain(rollback).collect()).await?;
        let key = self.id_key(scope, set, status, &history).await?;
        let is_first = history.iter().next().is_none();
        let (revision, is_new) = self.desired.refresh(scope, set, cues, key, is_first).await?;
        if is_new {
            self.rotations.forget();
        }
        // If the pods cannot take this revision, they could not take it as a rotation of its own line either.
        let line = revision.as_ref().ok().map(|revision| Line(revision.manifest.line));
        let revision = revision.and_then(|revision| {
            if status.update_revision != Some(revision.id) {
                let pods = scope.term.index.snapshot(scope.key).pods;
                let is_outgoing = |pod: &Pod| {
                    let workloads = &scope.term.catalog.workloads;
                    let workload =
                        pod.owner.as_ref().and_then(|it| workloads.topmost(&scope.key.namespace, &it.uid));
                    workload.is_some_and(|workload| release::is_outgoing(pod, set, &workload))
                };
                let staying = pods.iter().map(|seen| &*seen.pod).filter(|pod| !is_outgoing(pod));
                mounts::check(&scope.key.name, staying, &revision.manifest)?;
                if let Some(current) = status.current_revision.and_then(|id| history.get(id)) {
                    if pods.iter().all(|seen| seen.pod.life != Life::Serving) {
                        mounts::check_untried(&set.spec, &current.manifest, &revision.manifest)?;
                    }
                    // A new template may name a source that is still to come.
                    if !cues.are_urgent(set) {
                        adopted::check_needs(scope, set, &current.manifest, &revision.manifest)?;
                    }
                }
            }
            Ok(revision)
        });
        // A line that is new, or is asked for again, comes with the present values. They may belong with its files.
        let current = history.current(status).map(|(id, _)| history.line(id));
        let anew = line.is_some_and(|line| history::is_anew(set, &history, line));
        let mut update = revision.clone().map(|revision| revision.id);
        if let Ok(revision) = &revision {
            let other = history
                .head(revision.manifest.line)
                .filter(|head| head.id != revision.id && (!anew || line == current));
            let stays = match other {
                Some(head) => self.storage.load(scope, head).await?.is_some(),
                None => false,
            };
            if !stays {
                let edit = self.edit(scope, set, &history, revision, anew).await?;
                update = self.storage.store(scope, revision, anew, edit).await?.and(update);
            }
        }
        let sources =
            Sources { set, found: &self.desired.taken, key, desired: line.map(|line| (line, &revision)) };
        self.rotations.store(scope, &sources, &mut self.storage).await?;
        let head = line
            .and_then(|line| self.rotations.head(line).or_else(|| Some(scope.history().head(line.0)?.id)));
        Ok(update.map(|id| head.unwrap_or(id)))
    }

    /// The edit that asks for the revision, unless what is stored with it still holds.
    async fn edit(
        &self,
        scope: &Scope<'_>,
        set: &ConfigMapSet,
        history: &History,
        revision: &Revision,
        anew: bool,
    ) -> kube::Result<Option<Edit>> {
        let last = set.status.as_ref().and_then(|it| it.queued_revision.or(it.update_revision));
        let last =
            last.and_then(|id| history.get(id)).filter(|it| it.manifest.line != revision.manifest.line);
        if let Some(stored) = history.get(revision.id).filter(|_| !anew || last.is_none()) {
            let edit = stored.fate.edit.as_ref().filter(|it| it.cause.is_none());
            let cause = edit.and_then(|it| author::late_cause(set, &self.desired.latest, it));
            return Ok(edit.filter(|_| cause.is_some()).map(|it| Edit { cause, ..it.clone() }));
        }
        let content = match last {
            Some(stored) => self.storage.load(scope, stored).await?,
            None => None,
        };
        let previous = content.as_deref().zip(last.map(|it| &it.fate));
        Ok(Some(author::edit(set, &self.desired.taken, previous, revision, scope.clock.now)))
    }

    /// The set's key: the current revision's, else the oldest one's, so that a restore keeps the ids.
    async fn id_key(
        &mut self,
        scope: &Scope<'_>,
        set: &ConfigMapSet,
        status: &ConfigMapSetStatus,
        history: &History,
    ) -> anyhow::Result<Key> {
        if !set.spec.has_secrets() {
            return Ok(Key::default());
        }
        let current = history.current(status).map(|(id, _)| id);
        let mut keyed: Vec<_> = history.iter().filter(|stored| stored.manifest.has_secrets()).collect();
        keyed.sort_by_key(|stored| (Some(stored.id) != current, stored.fate.targeted_at));
        for stored in keyed {
            if let Some(key) = self.storage.load(scope, stored).await?.and_then(|revision| revision.key()) {
                return Ok(key);
            }
        }
        let mut random = Key::default();
        aws_lc_rs::rand::fill(&mut random.0)
            .map_err(|_| anyhow!("the system has no randomness for a key"))?;
        Ok(*self.new_key.get_or_insert(random))
    }
}
