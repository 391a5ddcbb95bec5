//! Edits that keep coming. Good ones cannot starve a rollout, and bad ones are tried less and less often.

use jiff::Timestamp;
use sluice_api::ConfigMapSetStatus;
use sluice_api::revision::Id;
use sluice_api::trial::Brake;

use crate::clock::after;
use crate::history::Line;
use crate::{Clock, Input, release};

/// After so many overtakings in a row, the revision in hand is finished first.
pub(crate) const OVERTAKINGS: u32 = 3;
/// After so many different revisions have failed in a row, the next one waits.
const FAILURES: usize = 3;
const LONGEST_WAIT_SECONDS: u32 = 3600;
/// More than it takes to reach the longest wait.
const REMEMBERED: usize = 16;

/// Whether the status records a rollout that has neither finished nor failed.
pub(crate) fn is_under_way(input: &Input, status: &ConfigMapSetStatus) -> bool {
    let current = status.current_revision.map(|id| input.history.line(id));
    status.failure.is_none() && status.rollout.as_ref().is_some_and(|it| Some(Line(it.line)) != current)
}

/// The revision to finish before `newest` is begun. A return to good content does not wait, and nor does an edit that
/// new pods need.
pub(crate) fn in_hand(input: &Input, before: &ConfigMapSetStatus, newest: Id, clock: &Clock) -> Option<Id> {
    let (rollout, line) = (before.rollout.as_ref()?, input.history.line(newest));
    let is_known = [before.update_revision, before.current_revision, before.last_good_revision]
        .into_iter()
        .flatten()
        .any(|id| input.history.line(id) == line);
    let goes_first = rollout.overtakings >= OVERTAKINGS
        && is_under_way(input, before)
        && !is_known
        && !release::is_held(input.set, rollout.line)
        && !release::asks_for_the_newest(input, before, clock);
    Some(input.history.head(rollout.line).filter(|_| goes_first)?.id)
}

/// The brake after `failed` has failed and left `current` in place. The first wait is twice `unhealthy_seconds`.
pub(crate) fn brake(
    before: Option<&Brake>,
    failed: Line,
    current: Line,
    unhealthy_seconds: u32,
    now: Timestamp,
) -> Brake {
    let mut lines =
        before.filter(|it| Line(it.current) == current).map(|it| it.failed.clone()).unwrap_or_default();
    lines.retain(|line| *line != failed.0);
    lines.insert(0, failed.0);
    lines.truncate(REMEMBERED);
    let seconds =
        lines.len().checked_sub(FAILURES).map_or(0, |more| unhealthy_seconds.saturating_mul(2 << more));
    Brake { current: current.0, failed: lines, until: after(now, seconds.min(LONGEST_WAIT_SECONDS)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wait_doubles_with_each_different_failure_from_the_third_until_another_revision_is_current() {
        let cases = [
            // the line that fails, the current one, the wait
            (1, 0, 0),
            (2, 0, 0),
            (2, 0, 0),
            (3, 0, 60),
            (4, 0, 120),
            (1, 0, 120),
            (5, 0, 240),
            (6, 0, 480),
            (7, 0, 960),
            (8, 0, 1920),
            (9, 0, 3600),
            (10, 0, 3600),
            (11, 99, 0),
        ];
        let mut last = None;
        for (failed, current, seconds) in cases {
            let next =
                brake(last.as_ref(), Line(failed.into()), Line(current.into()), 30, Timestamp::UNIX_EPOCH);
            assert_eq!(next.until.as_second(), seconds, "{failed}");
            last = Some(next);
        }
    }
}
