//! Copying promotions and failures from the status to the revisions, where a backup keeps them.

use std::collections::BTreeSet;

use sluice_api::ConfigMapSetStatus;
use sluice_api::revision::{Fate, Id};
use sluice_api::status::Failure;
use sluice_api::trial::RotationStage;

use crate::{History, attempt};

/// The fates that differ from what is stored.
pub(crate) fn changed(history: &History, status: &ConfigMapSetStatus) -> Vec<(Id, Fate)> {
    let undone = status.rotation.as_ref().filter(|it| it.stage == RotationStage::Undone);
    let demoted = status.demotion.as_ref().and_then(|it| Some((history.head(it.revision)?.id, &it.failure)));
    let named = [
        status.current_revision,
        status.update_revision,
        undone.map(|it| it.revision),
        demoted.map(|it| it.0),
    ];
    let changed = named.into_iter().flatten().collect::<BTreeSet<_>>().into_iter().filter_map(|id| {
        let stored = history.get(id)?;
        let (mut fate, is_current) = (stored.fate.clone(), status.current_revision == Some(id));
        if is_current {
            fate.promotion = status.promotion;
        }
        if status.update_revision == Some(id) {
            // A release makes a revision current that may have failed on the old template.
            let is_released =
                status.templates.iter().any(|seen| seen.release.is_some_and(|it| it.revision == id));
            // One that has stayed current through a failure has outlived it.
            let is_over = |it: &Failure| {
                is_current && (is_released || status.promotion.is_some_and(|since| since.at < it.at))
            };
            let number = status.rollout.as_ref().map_or(0, |rollout| rollout.attempt);
            let standing = fate.failure.filter(|it| attempt::stands(it, id, number) && !is_over(it));
            fate.failure = status.failure.clone().or(standing);
        } else if let Some((_, failure)) = demoted.filter(|it| it.0 == id) {
            fate.failure = Some(failure.clone());
        } else if let Some(rotation) = undone.filter(|it| it.revision == id && fate.untried) {
            fate.failure.clone_from(&rotation.failure);
        }
        (fate != stored.fate).then_some((id, fate))
    });
    changed.collect()
}
