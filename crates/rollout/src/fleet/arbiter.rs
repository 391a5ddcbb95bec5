//! Which of the sets that ask may go: first a canary is chosen for each change, and then the places are given out.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use sluice_api::condition::Reason;
use sluice_api::turn::Wait;

use super::Answer;
use super::canaries::Canaries;
use super::standing::{Ask, Finding, Standing};

pub(super) struct Seat<'a> {
    pub name: &'a str,
    pub set: &'a Standing,
    /// What it has been granted and has yet to store.
    pub grant: Option<&'a Ask>,
}

type Asker<'a> = (&'a str, &'a Standing, &'a Ask);

pub(super) fn answers(seats: &[Seat]) -> Vec<(String, Answer)> {
    let open = seats.iter().filter(|it| it.grant.is_none());
    let mut askers: Vec<_> = open.filter_map(|it| Some((it.name, it.set, it.set.ask.as_ref()?))).collect();
    if askers.is_empty() {
        return Vec::new();
    }
    let mut answers = choose_canaries(seats, &mut askers);
    answers.extend(give_places(seats, askers));
    answers
}

/// Answers those that wait for another set's canary, and leaves the rest in `askers`.
fn choose_canaries<'a>(seats: &[Seat<'a>], askers: &mut Vec<Asker<'a>>) -> Vec<(String, Answer)> {
    let mut canaries = Canaries::default();
    for Seat { name, set, grant } in seats {
        canaries.add(name, set, set.finding);
        if grant.is_some_and(|ask| ask.spare.runs) {
            canaries.add(name, set, Finding::Trying(None));
        }
    }
    let those = |test: fn(&Standing) -> bool| -> Vec<_> { seats.iter().filter(|it| test(it.set)).collect() };
    let (unread, coming) = (those(|it| it.finding == Finding::Unread), those(|it| it.asks_soon));
    // The fewer sources a canary's change has, the more its failure says.
    askers.sort_by_key(|(_, set, it)| {
        let is_unfit = !(it.spare.runs && it.spare.can_move);
        (
            it.is_stuck,
            it.yields,
            !it.has_begun,
            is_unfit,
            set.change.parts.len(),
            Reverse(it.spare),
            it.asked_at,
        )
    });
    let mut answers = Vec::new();
    askers.retain(|&(name, set, ask)| {
        let is_near = |other: &&Seat| other.name != name && other.set.is_near(set);
        let is_first = ask.follows && canaries.is_untried(set);
        let is_limited = ask.counts && set.policies.iter().any(|(_, limit)| limit.is_some());
        let answer = match canaries.wait(name, set).filter(|_| ask.follows) {
            _ if (is_first || is_limited) && unread.iter().any(is_near) => Some(Answer::Undecided),
            Some(wait) => Some(Answer::Wait(wait)),
            None if is_first && ask.known_failure.is_some() => ask.known_failure.clone().map(Answer::Wait),
            // Its newer edit may be the fix that the last canary has taken already. So may one that is settling.
            None if is_first && ask.is_overtaken => Some(Answer::Wait(Wait::UNDECIDED)),
            None => {
                if ask.spare.runs {
                    canaries.add(name, set, Finding::Trying(None));
                }
                let is_early =
                    (set.asks_soon && !ask.has_begun) || (ask.gathers && coming.iter().any(is_near));
                (is_first && is_early).then_some(Answer::Undecided)
            }
        };
        let is_cleared = answer.is_none();
        answers.extend(answer.map(|answer| (name.into(), answer)));
        is_cleared
    });
    answers
}

fn limits(set: &Standing) -> impl Iterator<Item = (&str, u32)> {
    set.policies.iter().filter_map(|(name, limit)| Some((&**name, (*limit)?)))
}

/// First come, first served. The first in a full policy's queue has a place kept under its other policies, or sets that
/// need only one of them could pass it for ever.
fn give_places(seats: &[Seat], mut askers: Vec<Asker>) -> Vec<(String, Answer)> {
    let (mut taken, mut wanted) = (HashMap::<_, u32>::new(), HashSet::new());
    for seat in seats.iter().filter(|it| it.set.has_place || it.grant.is_some_and(|ask| ask.counts)) {
        limits(seat.set).for_each(|(policy, _)| *taken.entry(policy).or_default() += 1);
    }
    askers.sort_by_key(|(.., ask)| (ask.is_stuck, ask.asked_at));
    let answers = askers.into_iter().map(|(name, set, ask)| {
        let full = match (ask.counts, set.has_place) {
            (false, _) => None,
            (true, true) => limits(set).find(|(policy, _)| ask.is_stuck && wanted.contains(policy)),
            (true, false) => {
                let full =
                    limits(set).find(|(policy, limit)| taken.get(policy).is_some_and(|it| it >= limit));
                if full.is_none_or(|(policy, _)| wanted.insert(policy)) {
                    limits(set).for_each(|(policy, _)| *taken.entry(policy).or_default() += 1);
                }
                full
            }
        };
        (
            name.into(),
            full.map_or(Answer::Go, |(policy, _)| Answer::Wait(Wait::by_policy(Reason::Queued, policy))),
        )
    });
    answers.collect()
}
