//! Evicted pods' places.
//!
//! Before a pod is evicted, status records the revision that it was due. A hub hands that to one new
//! pod of the same controller. Until that pod is seen, the record holds the place in the quota and the budget.

use sluice_api::revision::Id;
use sluice_api::spec::UpdateStrategy;
use sluice_api::status::Replacement;

use crate::member::Observed;
use crate::{Clock, clock, plan};

/// How long a controller is given to create the new pod, once the old one is gone.
const PATIENCE_SECONDS: u32 = 60;

pub struct Evictions<'a> {
    pub strategy: &'a UpdateStrategy,
    pub serving: &'a [Observed<'a>],
    /// UIDs of pods that are about to be evicted.
    pub due: &'a [String],
    /// UIDs of the set's terminating pods. A StatefulSet replaces a pod only after it is gone.
    pub terminating: &'a [&'a str],
}

impl Evictions<'_> {
    /// The records that are still needed, with one for each pod that is due.
    pub fn carry(&self, before: &[Replacement], clock: &Clock) -> Vec<Replacement> {
        let open = before.iter().filter(|record| !self.is_serving(record)).filter_map(|record| {
            let arrived = |seen: &Observed| seen.membership.assignment.replaces.as_ref() == Some(&record.uid);
            let gone = !self.terminating.contains(&record.uid.as_str());
            let expires_at = record.expires_at.or(gone.then(|| clock::after(clock.now, PATIENCE_SECONDS)));
            let done = self.serving.iter().any(arrived) || expires_at.is_some_and(|at| clock.passed(at));
            (!done).then(|| Replacement { expires_at, ..record.clone() })
        });
        // A pod that still seems to be serving may have been evicted, and its place claimed, a moment ago.
        let pending = self.serving.iter().filter_map(|seen| {
            let record = before.iter().find(|record| record.uid == seen.pod.uid);
            if let Some(record) = record.filter(|record| record.claimed) {
                return Some(record.clone());
            }
            Some(Replacement {
                owner: seen.pod.owner.as_ref().filter(|_| self.due.contains(&seen.pod.uid))?.uid.clone(),
                pod: seen.pod.name.clone(),
                uid: seen.pod.uid.clone(),
                group: plan::group_key(self.strategy, &seen.pod.labels).into_iter().map(Into::into).collect(),
                revision: seen.membership.revision,
                claimed: false,
                expires_at: None,
            })
        });
        let mut records: Vec<_> = open.chain(pending).collect();
        records.sort_by(|a, b| a.uid.cmp(&b.uid));
        records
    }

    pub fn is_serving(&self, record: &Replacement) -> bool {
        self.serving.iter().any(|seen| seen.pod.uid == record.uid)
    }
}

/// Points unclaimed records at `current` unless they are for `wanted`, so that no new pod starts on a
/// revision that has failed or been superseded.
pub fn redirect(records: &[Replacement], wanted: Option<Id>, current: Id) -> Vec<Replacement> {
    let redirected =
        records.iter().cloned().map(|record| match record.claimed || Some(record.revision) == wanted {
            true => record,
            false => Replacement { revision: current, ..record },
        });
    redirected.collect()
}
