//! Keeping each line's head on the values that are in force, and a candidate beside it with the Secrets' present ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_api::revision::{Id, Stored};
use sluice_api::{ConfigMapSet, Stall};
use sluice_revision::source::Found;
use sluice_revision::{Key, Revision, author};
use sluice_rollout::History;
use sluice_rollout::history::Line;
use sluice_rollout::rotation::{self, Stock};

use super::desired::Assembled;
use super::scope::Scope;
use super::storage::Storage;

#[derive(Default)]
pub struct Rotations {
    pub stock: Stock,
    /// The current head and the wanted revision that `done` was worked out for.
    basis: (Option<Id>, Option<Id>),
    done: BTreeMap<Line, Outcome>,
}

#[derive(Clone)]
struct Outcome {
    head: Id,
    candidate: Option<Id>,
    fault: Option<Stall>,
}

/// What one pass works from.
pub struct Sources<'a> {
    pub set: &'a Arc<ConfigMapSet>,
    pub found: &'a [Found],
    pub key: Key,
    /// The line that the spec describes, and its revision with the present values if the pods can take that.
    pub desired: Option<(Line, &'a Assembled)>,
}

/// A line's revisions with the values in force, and with the present ones.
struct Derived {
    head: Arc<Revision>,
    present: Assembled,
}

impl Rotations {
    /// The sources have changed.
    pub fn forget(&mut self) {
        self.done.clear();
    }

    pub fn head(&self, line: Line) -> Option<Id> {
        Some(self.done.get(&line)?.head)
    }

    pub async fn store(
        &mut self,
        scope: &Scope<'_>,
        sources: &Sources<'_>,
        storage: &mut Storage,
    ) -> anyhow::Result<()> {
        let (history, status) = (scope.history(), sources.set.status.clone().unwrap_or_default());
        let current = history.current(&status).and_then(|(id, _)| history.head(id));
        let basis = (current.map(|head| head.id), rotation::wanted(&status));
        if std::mem::replace(&mut self.basis, basis) != basis {
            self.forget();
        }
        self.done.retain(|line, it| {
            history.head(line.0).is_some_and(|head| head.id == it.head)
                && it.candidate.is_none_or(|id| history.get(id).is_some())
        });
        // The current line comes last: until it has changed, it tells a later pass which values are being left.
        let mut due: Vec<_> = history
            .heads()
            .filter(|it| !it.manifest.tracked.is_empty() && !self.done.contains_key(&Line::from(*it)))
            .collect();
        due.sort_by_key(|head| Some(head.id) == basis.0);
        let (mut unstored, mut in_force) = (Vec::new(), Vec::new());
        for stored in [basis.1.and_then(|id| history.get(id)), current]
            .into_iter()
            .flatten()
            .filter(|_| !due.is_empty())
        {
            in_force.extend(storage.load(scope, stored).await?);
        }
        for head in due {
            let Some(base) = storage.load(scope, head).await? else { continue };
            let derived = derive(base, sources, in_force.clone()).await?;
            match keep(scope, sources, &history, head, derived, storage).await? {
                Ok(outcome) => drop(self.done.insert(head.into(), outcome)),
                Err(stall) => unstored.push((head.id, stall)),
            }
        }

        let faults = self.done.values().filter_map(|it| Some((it.head, it.fault.clone()?)));
        self.stock = Stock {
            candidates: self.done.values().filter_map(|it| it.candidate).collect(),
            applied: basis.1.filter(|_| unstored.iter().all(|(id, _)| Some(*id) != basis.0)),
            faults: faults.chain(unstored).collect(),
        };
        Ok(())
    }
}

/// A line that has the values of either of `in_force` gets those of the first. Any other came with values of its own,
/// and is on trial with them.
async fn derive(
    base: Arc<Revision>,
    sources: &Sources<'_>,
    in_force: Vec<Arc<Revision>>,
) -> anyhow::Result<Derived> {
    let (set, found, key) = (sources.set.clone(), sources.found.to_vec(), sources.key);
    let desired = sources.desired.filter(|(line, _)| line.0 == base.manifest.line).map(|(_, it)| it.clone());
    // Checking a file can take long, and waits for other sets' checks.
    let derive = move || {
        let present =
            desired.unwrap_or_else(|| sluice_revision::rotate(&base, &set, &found, &key).map(Arc::new));
        let newest = present.clone().unwrap_or(base.clone());
        match in_force.first().filter(|_| in_force.iter().any(|it| base.has_values_of(it))) {
            None => Derived { head: newest, present },
            Some(values) => match sluice_revision::with_values_of(&newest, values, &set, &key) {
                Ok(head) => Derived { head: head.into(), present },
                Err(_) if base.has_values_of(values) => Derived { head: base, present },
                Err(stall) => Derived { head: base, present: Err(stall) },
            },
        }
    };
    Ok(tokio::task::spawn_blocking(derive).await?)
}

async fn keep(
    scope: &Scope<'_>,
    sources: &Sources<'_>,
    history: &History,
    before: &Stored,
    Derived { head, present }: Derived,
    storage: &mut Storage,
) -> anyhow::Result<Result<Outcome, Stall>> {
    // With the same id in another line, the stored one keeps its place.
    let is_free = |it: &&Arc<Revision>| {
        history.get(it.id).is_none_or(|stored| Line::from(stored) == Line::from(before))
    };
    let mut outcome = Outcome { head: before.id, candidate: None, fault: present.as_ref().err().cloned() };
    if let Some(head) = Some(&head).filter(is_free).filter(|head| head.id != before.id || before.fate.untried)
    {
        if let Err(stall) = storage.store(scope, head, false, None).await? {
            return Ok(Err(stall));
        }
        outcome.head = head.id;
    }
    if let Some(candidate) = present.as_ref().ok().filter(is_free).filter(|it| it.id != outcome.head) {
        let edit =
            author::edit(sources.set, sources.found, Some((&head, &before.fate)), candidate, scope.clock.now);
        if let Err(stall) = storage.store_candidate(scope, candidate, edit).await? {
            return Ok(Err(stall));
        }
        outcome.candidate = Some(candidate.id);
    }
    Ok(Ok(outcome))
}
