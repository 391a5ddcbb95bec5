//! Sending one pod to a revision apart from the rollout.

use std::collections::HashSet;

use sluice_api::revision::Stored;
use sluice_api::spec::Delivery;

use super::{Move, Plan, Planner, is_free_to_return, may_run};
use crate::budget::Group;
use crate::member::Member;
use crate::pod::Life;
use crate::way::Way;

/// A revision that one pod is to have apart from the rollout, as a rotation's canary or a probation's control.
pub struct Errand<'a> {
    pub to: &'a Stored,
    /// The pods that have it, and keep it.
    pub holders: Vec<&'a Member<'a>>,
    /// If one has yet to be given it, those that could be, best first.
    pub volunteers: Vec<&'a Member<'a>>,
    /// P4: its pods prove nothing where they are, so the rollout may take them.
    pub yields: bool,
}

impl<'a> Planner<'a> {
    /// Puts the moves of the control and of a rotation's canary first in their groups. The canary is a pod that stays on its line.
    pub(super) fn add_errands(
        &self,
        control: Option<Move<'a>>,
        groups: &[Group<'a>],
        wanted: &mut [Vec<Move<'a>>],
        plan: &mut Plan<'a>,
    ) {
        let canary = self.canary.filter(|errand| !errand.volunteers.is_empty()).and_then(|errand| {
            let line = |id| self.input.history.line(id);
            let leaving = wanted.iter().flatten().filter(|it| line(it.to) != line(it.member.revision));
            let taken: HashSet<_> = leaving.chain(&control).map(|it| it.member.uid()).collect();
            // To replace the successor of another set's stand-in now would bring that one back, and so on for ever.
            let stand_ins: HashSet<_> = self
                .input
                .pods
                .iter()
                .map(|(seen, _)| seen.pod)
                .filter(|pod| pod.life == Life::Detached)
                .map(|pod| &pod.uid)
                .collect();
            let is_arriving = |member: &Member| {
                let others = member
                    .seen
                    .pod
                    .sets
                    .iter()
                    .filter(|it| it.injected.name != member.seen.membership.injected.name);
                let mut own = others
                    .filter(|it| !it.assignment.carried_over)
                    .filter_map(|it| it.assignment.replaces.as_ref());
                member.siblings.trial_ends.is_none() && own.any(|uid| stand_ins.contains(uid))
            };
            self.volunteer(errand, |it| !taken.contains(it.uid()) && !is_arriving(it), plan)
        });
        for sent in control.into_iter().chain(canary) {
            let is_it = |member: &Member| member.uid() == sent.member.uid();
            if let Some(at) = groups.iter().position(|group| group.members.iter().any(|it| is_it(it))) {
                wanted[at].retain(|it| !is_it(it.member));
                wanted[at].insert(0, sent);
            }
        }
    }

    /// The move of the first volunteer that can go. One that would not notice the revision, or has to wait for a person, comes last.
    pub(super) fn volunteer(
        &self,
        errand: &Errand<'a>,
        is_free: impl Fn(&Member) -> bool,
        plan: &mut Plan<'a>,
    ) -> Option<Move<'a>> {
        let able = errand
            .volunteers
            .iter()
            .filter(|it| is_free(it) && may_run(it, errand.to) && self.can_take(it, errand.to, plan));
        let member = able.min_by_key(|it| match self.way(it, errand.to.id) {
            None if it.seen.membership.delivery() == Delivery::Kubelet => 2,
            Some(Way::Manual(_)) => 1,
            _ => 0,
        })?;
        Some(Move { member, to: errand.to.id, free: is_free_to_return(member) })
    }

    pub(super) fn errand_of(&self, member: &Member) -> Option<&'a Errand<'a>> {
        let mut errands = self.control.into_iter().chain(self.canary);
        errands.find(|errand| errand.holders.iter().any(|it| it.uid() == member.uid()))
    }
}
