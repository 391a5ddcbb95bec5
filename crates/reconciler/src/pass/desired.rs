//! The revision that a set describes now. Edits to the spec count at once; edits to sources, once they
//! have settled. The result is kept until one of them changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_api::ConfigMapSet;
use sluice_api::condition::Reason;
use sluice_api::status::SeenSource;
use sluice_rollout::revision::{self, Key, Revision};
use sluice_rollout::settle::{Burst, Verdict};
use sluice_rollout::source::Found;
use sluice_rollout::{Stall, check, words};

use super::Pass;

pub type Desired = Result<Arc<Revision>, Stall>;

#[derive(Default)]
pub struct Memory {
    /// The spec's generation and the key that `desired` was made with.
    made_of: Option<(Option<i64>, Key)>,
    desired: Option<Desired>,
    /// The sources as they were taken, and as they were last seen.
    pub taken: Vec<Found>,
    latest: Vec<Found>,
    burst: Option<Burst>,
    /// How often each source has changed since the last quiet spell, which began at `last_edit`.
    edits: BTreeMap<String, u32>,
    last_edit: jiff::Timestamp,
    pub flapping: Option<String>,
}

impl Memory {
    pub fn seen_sources(&self) -> Vec<SeenSource> {
        let seen = self.taken.iter().flatten().map(|content| SeenSource {
            kind: content.source.kind,
            name: content.source.name.clone(),
            resource_version: content.resource_version.clone(),
        });
        seen.collect()
    }
}

impl Pass<'_> {
    /// The revision, and whether it was made anew in this pass. A set with no revision yet has no pod to
    /// spare, so it does not wait for edits to settle.
    pub(super) async fn desired(
        &self,
        set: &Arc<ConfigMapSet>,
        key: Key,
        is_first: bool,
        memory: &mut Memory,
    ) -> anyhow::Result<(Desired, bool)> {
        let made_of = Some((set.metadata.generation, key));
        let edited = memory.made_of != made_of;
        let mut latest = Vec::new();
        for (index, source) in set.spec.data_from.iter().enumerate() {
            latest.push(self.term.catalog.find(&self.key.namespace, index, source, edited).await?);
        }
        for (index, (now, _)) in latest
            .iter()
            .zip(&memory.latest)
            .enumerate()
            .filter(|(_, (now, before))| !edited && !same(now, before))
        {
            let name = now
                .as_ref()
                .map_or_else(|_| format!("spec.dataFrom[{index}]"), |content| content.source.to_string());
            *memory.edits.entry(name).or_default() += 1;
            memory.last_edit = self.clock.now;
            memory.burst = Some(Burst {
                first: memory.burst.map_or(self.clock.now, |burst| burst.first),
                last: self.clock.now,
            });
        }
        memory.latest = latest;

        let settle_seconds = set.spec.settle_seconds;
        let verdict = memory.burst.map(|burst| burst.judge(settle_seconds, &self.clock));
        if verdict == Some(Verdict::Flapping) {
            let most = memory.edits.values().copied().max().unwrap_or(0);
            let restless = memory.edits.iter().filter(|(_, edits)| **edits * 2 > most);
            memory.flapping = Some(words::list(restless.map(|(name, _)| name.as_str())));
        } else if !memory.edits.is_empty() && self.clock.elapsed(memory.last_edit, settle_seconds) {
            (memory.edits, memory.flapping) = Default::default();
        }
        let take = edited || verdict.is_some_and(|verdict| is_first || verdict != Verdict::Wait);
        if take {
            memory.burst = None;
        }
        let unchanged =
            !edited && memory.latest.iter().zip(&memory.taken).all(|(now, taken)| same(now, taken));
        if let Some(desired) = memory.desired.clone().filter(|_| !take || unchanged) {
            return Ok((desired, false));
        }
        let (set, found) = (set.clone(), memory.latest.clone());
        let desired = tokio::task::spawn_blocking(move || assemble(&set, &found, &key)).await?;
        (memory.made_of, memory.desired, memory.taken) =
            (made_of, Some(desired.clone()), memory.latest.clone());
        Ok((desired, true))
    }
}

/// The webhook has checked the spec, unless it was not installed at the time.
fn assemble(set: &ConfigMapSet, found: &[Found], key: &Key) -> Desired {
    let errors: Vec<_> = check::set(set).errors.iter().take(5).map(ToString::to_string).collect();
    if !errors.is_empty() {
        return Err(Stall::new(Reason::InvalidSpec, errors.join("; ")));
    }
    revision::assemble(&set.spec, found, key).map(Arc::new)
}

/// Whether two looks at a source found the same content, whatever happened to its metadata.
fn same(a: &Found, b: &Found) -> bool {
    match (a, b) {
        (Ok(a), Ok(b)) => Arc::ptr_eq(a, b) || (a.source == b.source && a.entries == b.entries),
        (Err(a), Err(b)) => a == b,
        _ => false,
    }
}
