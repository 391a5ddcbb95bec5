//! The revision that a set describes now. Edits to the spec count at once; edits to sources, once they
//! have settled or a new pod is waiting for them. The result is kept until one of them changes.

use std::sync::Arc;

use sluice_api::ConfigMapSet;
use sluice_api::Stall;
use sluice_api::condition::Reason;
use sluice_api::status::SeenSource;
use sluice_revision::check;
use sluice_revision::source::Found;
use sluice_revision::{Key, Revision};
use sluice_rollout::settle::Edits;

use super::cues::Cues;
use super::scope::Scope;

pub type Assembled = Result<Arc<Revision>, Stall>;

#[derive(Default)]
pub struct Desired {
    /// The spec's generation and the key that `assembled` was made with.
    made_of: Option<(Option<i64>, Key)>,
    assembled: Option<Assembled>,
    /// The sources as they were taken, and as they were last seen.
    pub taken: Vec<Found>,
    pub latest: Vec<Found>,
    /// The same for the held checksums.
    taken_checksum: String,
    latest_checksum: String,
    pub edits: Edits,
}

impl Desired {
    pub fn seen_sources(&self) -> Vec<SeenSource> {
        let seen = self.taken.iter().flatten().map(|content| SeenSource {
            kind: content.source.kind,
            name: content.source.name.clone(),
            resource_version: content.resource_version.clone(),
        });
        seen.collect()
    }

    /// The revision, and whether it was made anew in this pass. A set with no revision yet has no pod to
    /// spare, so it does not wait for edits to settle.
    pub async fn refresh(
        &mut self,
        scope: &Scope<'_>,
        set: &Arc<ConfigMapSet>,
        cues: &Cues,
        key: Key,
        is_first: bool,
    ) -> anyhow::Result<(Assembled, bool)> {
        let made_of = Some((set.metadata.generation, key));
        let edited = self.made_of != made_of || cues.are_urgent(set);
        let mut latest = Vec::new();
        for (index, source) in set.spec.data_from.iter().enumerate() {
            latest.push(scope.term.catalog.find(&scope.key.namespace, index, source, edited).await?);
        }
        let before = std::mem::replace(&mut self.latest, latest);
        for (index, (now, before)) in self.latest.iter().zip(&before).enumerate() {
            if !edited && !same(now, before) {
                let name = now
                    .as_ref()
                    .map_or_else(|_| format!("spec.dataFrom[{index}]"), |it| it.source.to_string());
                self.edits.add(name, scope.clock.now);
            }
        }
        if std::mem::replace(&mut self.latest_checksum, cues.checksum.clone()) != cues.checksum && !edited {
            self.edits.add("a held checksum".into(), scope.clock.now);
        }
        let has_settled = self.edits.take(edited || is_first, set.spec.settle_seconds, &scope.clock);
        let differs = || {
            self.taken_checksum != cues.checksum
                || self.latest.iter().zip(&self.taken).any(|(now, taken)| !same(now, taken))
        };
        let is_due = edited || (has_settled && differs());
        if !is_due && let Some(assembled) = &self.assembled {
            return Ok((assembled.clone(), false));
        }
        let (set, found, checksum) = (set.clone(), self.latest.clone(), cues.checksum.clone());
        let assembled = tokio::task::spawn_blocking(move || assemble(set, &found, &key, checksum)).await?;
        self.taken_checksum.clone_from(&cues.checksum);
        (self.made_of, self.assembled, self.taken) = (made_of, Some(assembled.clone()), self.latest.clone());
        Ok((assembled, true))
    }
}

/// The webhook has checked the spec, unless it was not installed at the time.
fn assemble(set: Arc<ConfigMapSet>, found: &[Found], key: &Key, checksum: String) -> Assembled {
    let name = set.metadata.name.clone().unwrap_or_default();
    let checked = check::set(set).checked.map_err(|errors| {
        let errors: Vec<_> = errors.iter().take(5).map(ToString::to_string).collect();
        Stall::new(Reason::InvalidSpec, errors.join("; "))
    })?;
    sluice_revision::assemble(&checked, found, key)
        .map(|revision| revision.with_checksum(&name, checksum).into())
}

/// Whether two looks at a source found the same content, whatever happened to its metadata.
fn same(a: &Found, b: &Found) -> bool {
    match (a, b) {
        (Ok(a), Ok(b)) => Arc::ptr_eq(a, b) || (a.source == b.source && a.entries == b.entries),
        (Err(a), Err(b)) => a == b,
        _ => false,
    }
}
