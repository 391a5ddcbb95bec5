//! Putting notices into a set's status, and handing those that have been stored to the outbox.

use std::sync::Arc;

use sluice_api::{ConfigMapSet, ConfigMapSetStatus, RolloutPolicy};
use sluice_revision::author;
use sluice_revision::source::Found;
use sluice_rollout::History;
use sluice_rollout::notices::{Herald, Told};

use super::scope::Scope;

#[derive(Default)]
pub struct Notices {
    told: Told,
    /// The outbox has some of this set's.
    are_posted: bool,
}

impl Notices {
    /// `unmade` has the sources, if they and the spec describe no revision.
    pub fn add(
        &self,
        scope: &Scope,
        set: &ConfigMapSet,
        policies: &[Arc<RolloutPolicy>],
        history: &History,
        unmade: Option<&[Found]>,
        status: &mut ConfigMapSetStatus,
    ) {
        let is_delivered =
            &|notice: &_, receiver: &_| scope.term.outbox.is_delivered(scope.key, set, notice, receiver);
        let unmade = unmade.map(|found| author::latest(set, found));
        let herald =
            Herald { policies, history, told: &self.told, unmade, is_delivered, clock: &scope.clock };
        status.notices = herald.notices(set.status.as_ref().unwrap_or(&Default::default()), status);
    }

    pub fn post(&mut self, scope: &Scope, set: &ConfigMapSet, stored: &ConfigMapSetStatus) {
        self.told.remember(stored, scope.clock.now);
        if std::mem::replace(&mut self.are_posted, !stored.notices.is_empty()) || self.are_posted {
            scope.term.outbox.offer(scope.term, scope.key, set, &stored.notices);
        }
    }
}
