//! One set among many: whether its rollout may go on now.
//!
//! The set is first decided as if it were alone. If that decision takes the update further, the policies' calendars
//! and then the [`Ledger`] are asked. If either says to wait, the set is decided again with the update held. So a
//! rollback needs nobody's leave, and a set with nothing to do takes no place in a queue.

mod arbiter;
mod canaries;
mod change;
mod ledger;
mod standing;
mod turn;
mod words;

use std::sync::Arc;

use sluice_api::condition::Reason;
use sluice_api::turn::Stage;
use sluice_api::{ConfigMapSetStatus, RolloutPolicy, workload};

pub use self::change::Change;
pub use self::ledger::{Answer, Ledger};
pub use self::standing::Standing;
use self::standing::Survey;
pub(crate) use self::turn::freezer;
pub(crate) use self::words::frozen_rotation;
use crate::history::Line;
use crate::notes::Notes;
use crate::{Clock, Decision, Input};

/// Why the update is held for the sake of a policy or of another set.
#[derive(Clone, Debug)]
pub struct Hold {
    pub(crate) reason: Reason,
    pub(crate) message: String,
    /// Another set is trying the update.
    pub(crate) follows: bool,
}

/// Decides like [`crate::decide`], within `input.policies`. `ask` is [`Ledger::ask`]. Once the status has been written,
/// the standing goes to [`Ledger::record`].
pub fn decide(
    input: &Input,
    notes: &mut Notes,
    clock: &Clock,
    ask: impl FnOnce(Standing) -> Answer,
) -> (Decision, Option<Standing>) {
    if !is_governed(input.set, input.policies) {
        let mut decision = crate::decide(input, notes, clock);
        decision.status.turn = None;
        return (decision, None);
    }
    let mut unheld_notes = notes.clone();
    let mut decision = crate::decide(input, &mut unheld_notes, clock);
    let change = change(input, &decision.status, notes);
    unheld_notes.change.clone_from(&notes.change);
    let survey = Survey { input, status: &decision.status, outlook: decision.outlook, clock };
    let mut standing = Standing::of(&survey, change);
    let turn = survey.is_advancing().then(|| turn::take(&survey, &mut standing, ask));
    match turn.as_ref().and_then(|it| it.wait.as_ref()) {
        Some(wait) => {
            let hold = words::hold(input, &decision.status, wait);
            decision = crate::decide(&Input { hold: Some(&hold), ..*input }, notes, clock);
        }
        None => *notes = unheld_notes,
    }
    // A revision that needed no pod is current already.
    decision.status.turn =
        turn.filter(|_| decision.status.current_revision != decision.status.update_revision);
    standing.has_place = decision.status.turn.as_ref().is_some_and(|it| it.stage == Stage::Going);
    (decision, Some(standing))
}

/// A written set is on its own, unless a policy selects its namespace.
pub fn is_governed(set: &sluice_api::ConfigMapSet, policies: &[Arc<RolloutPolicy>]) -> bool {
    workload::is_adopted(&set.metadata) || !policies.is_empty()
}

/// The update's change. It is remembered after the update has become current, as proof for the sets that follow.
fn change(input: &Input, status: &ConfigMapSetStatus, notes: &mut Notes) -> Arc<Change> {
    let history = input.history;
    let Some(update) = status.update_revision.and_then(|id| history.get(id)) else { return Arc::default() };
    let before = input.set.status.as_ref().and_then(|it| it.current_revision);
    let mut bases = [status.current_revision, before, status.last_good_revision].into_iter().flatten();
    let base = bases.find_map(|id| history.head(id).filter(|it| Line::from(*it) != update.into()));
    let is_current = status.current_revision == Some(update.id);
    let from = base.map(Line::from);
    notes.change.take_if(|(old, new, _)| *new != update.into() || (!is_current && Some(*old) != from));
    if notes.change.is_none()
        && let Some(base) = base
    {
        notes.change =
            Change::between(base, update, input.contents).map(|it| (base.into(), update.into(), it.into()));
    }
    notes.change.as_ref().map(|(.., change)| change.clone()).unwrap_or_default()
}
