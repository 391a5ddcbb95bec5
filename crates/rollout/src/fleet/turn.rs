//! Taking a turn: what a rollout has to wait for, and whether it still does.

use std::sync::Arc;

use jiff::Timestamp;
use sluice_api::command::Override;
use sluice_api::condition::Reason;
use sluice_api::policy::Opening;
use sluice_api::turn::{Stage, Turn, Wait};
use sluice_api::{RolloutPolicy, workload};

use super::standing::{Ask, Finding, Survey};
use super::{Answer, Change, Standing};
use crate::Clock;
use crate::clock::after;

/// How long a set that is no ideal canary waits for a better one to see the same edit.
const GATHER_SECONDS: u32 = 5;

/// What a rollout has to wait for.
#[derive(Clone, Copy)]
struct Gates {
    freeze: bool,
    /// Windows, and `maxConcurrentRollouts`.
    limits: bool,
    canary: bool,
}

/// The turn of a rollout that would go on if it were alone.
pub(super) fn take(survey: &Survey, standing: &mut Standing, ask: impl FnOnce(Standing) -> Answer) -> Turn {
    let Survey { input, clock, outlook, .. } = *survey;
    let before = input.set.status.as_ref().and_then(|it| it.turn.clone());
    // The canary of an edit that was overtaken tries the next one too, or several sets would keep pods on unproven edits.
    let was_going = before.as_ref().is_some_and(|it| matches!(it.stage, Stage::Going | Stage::Beside))
        && outlook.spare.runs;
    let fresh = Turn { stage: Stage::Waiting, asked_at: clock.now, taken_at: None, yields: 0, wait: None };
    // A newer edit keeps the place in the queue, and has to ask again.
    let turn = match before {
        Some(turn) if survey.is_same_attempt() => turn,
        Some(Turn { asked_at, .. }) => Turn { asked_at, ..fresh },
        None => fresh,
    };
    let go = |stage| Turn { stage, taken_at: turn.taken_at.or(Some(clock.now)), wait: None, ..turn.clone() };
    let wait = |wait| Turn { stage: Stage::Waiting, taken_at: None, wait: Some(wait), ..turn.clone() };
    let gates = gates(survey, &standing.change);
    let follows = gates.canary && standing.finding != Finding::Passed;
    // The set that failed may be mended or deleted first, and the change is no better for that.
    let holds_here = |it: &Wait| it.policy.as_ref().is_none_or(|name| standing.is_under(name));
    let known_failure =
        turn.wait.clone().filter(|it| it.reason == Reason::CanaryFailed && follows && holds_here(it));
    let is_repair = (outlook.is_repair && known_failure.is_none())
        || (turn.stage == Stage::Exempt && !survey.was_not_needed());
    if is_repair || survey.is_exempt() {
        return go(Stage::Exempt);
    }
    let has_turn = turn.stage == Stage::Going || (turn.stage == Stage::Beside && !gates.limits);
    let closed = closure(input.policies, gates, has_turn || outlook.has_begun, clock);
    if let Some(closed) = closed.clone().filter(|_| known_failure.is_none()) {
        standing.asks_soon = true;
        return wait(closed);
    }
    let is_stuck = has_turn && (gates.limits || outlook.spare.runs) && survey.is_stuck(&turn);
    let gathers_until =
        if has_turn || was_going { None } else { gathers_until(survey, &standing.change, &turn) };
    let mut answer = Answer::Go;
    if !has_turn || is_stuck {
        standing.ask = Some(Ask {
            goal: survey.goal(),
            asked_at: turn.asked_at,
            yields: turn.yields,
            is_stuck,
            counts: gates.limits && closed.is_none(),
            follows,
            gathers: gathers_until.is_some(),
            known_failure,
            is_overtaken: survey.status.queued_revision.is_some() && !outlook.has_begun,
            has_begun: outlook.has_begun || was_going,
            spare: outlook.spare,
        });
        answer = ask(standing.clone());
    }
    match (answer, closed) {
        (Answer::Wait(why), _) if is_stuck => {
            let turn = Turn { asked_at: clock.now, yields: turn.yields + 1, ..wait(why) };
            if let Some(ask) = &mut standing.ask {
                (ask.asked_at, ask.yields, ask.is_stuck) = (turn.asked_at, turn.yields, false);
            }
            turn
        }
        (Answer::Wait(why), _) => wait(why),
        (Answer::Undecided, _) if !is_stuck => {
            let known = turn.wait.clone().filter(|it| it.reason == Reason::Queued || it.canary.is_some());
            wait(known.unwrap_or(Wait { until: gathers_until, ..Wait::UNDECIDED }))
        }
        (_, Some(closed)) => {
            standing.ask = None;
            wait(closed)
        }
        (Answer::Go | Answer::Undecided, None) => {
            standing.ask.take_if(|_| !is_stuck);
            if standing.finding == Finding::Nothing && outlook.spare.runs && !is_stuck {
                standing.finding = Finding::Trying(survey.bake_ends());
            }
            go(if gates.limits { Stage::Going } else { Stage::Beside })
        }
    }
}

/// Until when a set that is no ideal canary waits for a better one to ask too, if it still does.
fn gathers_until(Survey { outlook, clock, .. }: &Survey, change: &Change, turn: &Turn) -> Option<Timestamp> {
    let is_ideal =
        outlook.has_begun || (outlook.spare.can_move && outlook.spare.has_others && change.parts.len() < 2);
    let end = match &turn.wait {
        _ if is_ideal => None,
        None | Some(Wait { reason: Reason::Frozen | Reason::OutsideWindow, .. }) => {
            Some(after(clock.now, GATHER_SECONDS))
        }
        Some(wait) if wait.is_undecided() => wait.until,
        Some(_) => None,
    };
    end.filter(|end| !clock.passed(*end))
}

fn gates(survey: &Survey, change: &Change) -> Gates {
    let (set, status) = (survey.input.set, survey.status);
    let given = set.metadata.annotations.as_ref().and_then(|all| Override::read(all, survey.goal().0));
    // An adopted workload has no other way to rotate a credential.
    let is_rotation = workload::is_adopted(&set.metadata) && change.is_of_secrets_only();
    // P10: the workload is replacing its pods already, and Helm has to see a broken config fail.
    let has_trial = status.templates.iter().any(|it| it.trial.is_some());
    Gates {
        freeze: given != Some(Override::Freeze),
        limits: given.is_none()
            && !is_rotation
            && (status.replicas > 0 || !status.replacements.is_empty() || survey.outlook.has_begun),
        canary: given.is_none() && !has_trial && survey.goal().1 == 0,
    }
}

/// The policy that is frozen, if any is.
pub(crate) fn freezer(policies: &[Arc<RolloutPolicy>]) -> Option<&RolloutPolicy> {
    policies.iter().map(Arc::as_ref).find(|it| it.spec.frozen)
}

/// A freeze stops a rollout where it is. A window only says when one may begin.
fn closure(policies: &[Arc<RolloutPolicy>], gates: Gates, has_begun: bool, clock: &Clock) -> Option<Wait> {
    if let Some(policy) = freezer(policies).filter(|_| gates.freeze) {
        return Some(Wait::by_policy(Reason::Frozen, policy.name()));
    }
    if has_begun || !gates.limits {
        return None;
    }
    let openings: Vec<_> = policies.iter().filter_map(|it| Some((it.opening(clock.now)?, it))).collect();
    let (opening, policy) = *openings.iter().max_by_key(|it| it.0)?;
    let until = match opening {
        Opening::Until(_) => {
            if let Some(Opening::Until(end)) = openings.iter().map(|it| it.0).min() {
                clock.passed(end);
            }
            return None;
        }
        Opening::From(start) => Some(start).filter(|start| !clock.passed(*start)),
        Opening::Never => None,
    };
    Some(Wait { until, ..Wait::by_policy(Reason::OutsideWindow, policy.name()) })
}
