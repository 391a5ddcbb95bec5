//! What is known of each change, and which set is trying it.

use std::collections::HashMap;

use sluice_api::condition::Reason;
use sluice_api::turn::Wait;

use super::change::{Part, digest};
use super::standing::{Finding, Standing};

/// One name of a change, and the policy under which it holds if that is not within one namespace.
type Alias<'a> = (u64, Option<&'a str>);

#[derive(Default)]
pub(super) struct Canaries<'a>(HashMap<u64, (Finding, &'a str)>);

fn of_content<'a>(set: &'a Standing, part: &'a Part) -> impl Iterator<Item = Alias<'a>> {
    let abroad = set.policies.iter().map(|(name, _)| (digest(("policy", name, part.abroad)), Some(&**name)));
    [(digest((&set.namespace, part.content)), None)].into_iter().chain(abroad)
}

fn of_keys<'a>(set: &'a Standing, part: &'a Part) -> impl Iterator<Item = Alias<'a>> {
    part.keys.iter().map(|key| (digest((&set.namespace, key)), None))
}

/// One set that runs a change outweighs another's failure, which may have a cause of its own.
fn weight(finding: Finding) -> u8 {
    match finding {
        Finding::Unread | Finding::Nothing => 0,
        Finding::Trying(_) => 1,
        Finding::Failed => 2,
        Finding::Passed => 3,
    }
}

impl<'a> Canaries<'a> {
    pub fn add(&mut self, name: &'a str, set: &Standing, finding: Finding) {
        for part in set.change.parts.iter().filter(|_| weight(finding) > 0) {
            for (alias, _) in of_content(set, part).chain(of_keys(set, part)) {
                let known = self.0.entry(alias).or_insert((finding, name));
                if weight(finding) > weight(known.0) {
                    *known = (finding, name);
                }
            }
        }
    }

    fn has_passed(&self, (alias, _): Alias) -> bool {
        self.0.get(&alias).is_some_and(|(finding, _)| *finding == Finding::Passed)
    }

    fn unproven<'b>(&'b self, set: &'b Standing) -> impl Iterator<Item = &'b Part> {
        set.change.parts.iter().filter(|part| {
            let has_every_key = !part.keys.is_empty() && of_keys(set, part).all(|it| self.has_passed(it));
            !has_every_key && !of_content(set, part).any(|it| self.has_passed(it))
        })
    }

    /// Whether the set would be the first to run some part of its change.
    pub fn is_untried(&self, set: &Standing) -> bool {
        self.unproven(set).next().is_some()
    }

    /// The other set that it has to wait for.
    pub fn wait(&self, name: &str, set: &Standing) -> Option<Wait> {
        let aliases = self.unproven(set).flat_map(|part| of_content(set, part).chain(of_keys(set, part)));
        let others = aliases.filter_map(|(alias, policy)| Some((*self.0.get(&alias)?, policy)));
        let ((finding, canary), policy) = others
            .filter(|((finding, other), _)| *other != name && *finding != Finding::Passed)
            .min_by_key(|((finding, _), _)| *finding != Finding::Failed)?;
        let (reason, until) = match finding {
            Finding::Trying(until) => (Reason::WaitingForCanary, until),
            _ => (Reason::CanaryFailed, None),
        };
        Some(Wait { reason, policy: policy.map(Into::into), canary: Some(canary.into()), until })
    }
}
