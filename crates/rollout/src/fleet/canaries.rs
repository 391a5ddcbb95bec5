//! What is known of each change, and which set is trying it.

use std::collections::HashMap;

use jiff::Timestamp;
use sluice_api::condition::Reason;
use sluice_api::turn::Wait;

use super::change::{Part, digest};
use super::standing::{Finding, Standing};

/// One name of a change, and the policy under which it holds if that is not within one namespace.
type Alias<'a> = (u64, Option<&'a str>);

#[derive(Default)]
pub(super) struct Canaries<'a>(HashMap<u64, Known<'a>>);

#[derive(Default)]
struct Known<'a> {
    /// That outweighs another set's failure, which may have a cause of its own.
    has_passed: bool,
    /// The set with the fewest changed sources that has failed on it, and how many those are.
    failed: Option<(usize, &'a str)>,
    trying: Option<(&'a str, Option<Timestamp>)>,
}

fn of_content<'a>(set: &'a Standing, part: &'a Part) -> impl Iterator<Item = Alias<'a>> {
    let abroad = set.policies.iter().map(|(name, _)| (digest(("policy", name, part.abroad)), Some(&**name)));
    [(digest((&set.namespace, part.content)), None)].into_iter().chain(abroad)
}

fn of_keys<'a>(set: &'a Standing, part: &'a Part) -> impl Iterator<Item = Alias<'a>> {
    part.keys.iter().map(|key| (digest((&set.namespace, key)), None))
}

impl<'a> Canaries<'a> {
    pub fn add(&mut self, name: &'a str, set: &Standing, finding: Finding) {
        if matches!(finding, Finding::Unread | Finding::Nothing) {
            return;
        }
        let parts = &set.change.parts;
        for (alias, _) in parts.iter().flat_map(|part| of_content(set, part).chain(of_keys(set, part))) {
            let known = self.0.entry(alias).or_default();
            match finding {
                Finding::Passed => known.has_passed = true,
                Finding::Failed => known.failed = known.failed.into_iter().chain([(parts.len(), name)]).min(),
                Finding::Trying(until) => known.trying = known.trying.or(Some((name, until))),
                Finding::Unread | Finding::Nothing => {}
            }
        }
    }

    fn has_passed(&self, (alias, _): Alias) -> bool {
        self.0.get(&alias).is_some_and(|it| it.has_passed)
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

    /// The other set that it has to wait for. One that failed with more changed sources may have failed on the others.
    pub fn wait(&self, name: &str, set: &Standing) -> Option<Wait> {
        let aliases = self.unproven(set).flat_map(|part| of_content(set, part).chain(of_keys(set, part)));
        let known = aliases
            .filter_map(|(alias, policy)| Some((self.0.get(&alias).filter(|it| !it.has_passed)?, policy)));
        let waits = known.filter_map(|(known, policy)| {
            let failed = known.failed.filter(|(sources, _)| *sources <= set.change.parts.len());
            let failed = failed.map(|(_, canary)| (Reason::CanaryFailed, canary, None));
            let trying = known.trying.map(|(canary, until)| (Reason::WaitingForCanary, canary, until));
            failed.into_iter().chain(trying).find(|(_, canary, _)| *canary != name).map(|it| (it, policy))
        });
        let ((reason, canary, until), policy) =
            waits.min_by_key(|((reason, ..), _)| *reason != Reason::CanaryFailed)?;
        Some(Wait { reason, policy: policy.map(Into::into), canary: Some(canary.into()), until })
    }
}

#[cfg(test)]
mod tests {
    use sluice_api::{ConfigMapSet, ConfigMapSetSpec};

    use super::super::Change;
    use super::*;

    /// Each source is its content, and the keys that have changed.
    fn set(sources: &[(u64, &[u64])]) -> Standing {
        let part = |&(content, keys): &(u64, &[u64])| Part {
            is_secret: false,
            content,
            abroad: content,
            keys: keys.into(),
        };
        let bare =
            Standing::unread(&ConfigMapSet::new("", ConfigMapSetSpec::selecting(Default::default())), &[]);
        Standing { change: Change { parts: sources.iter().map(part).collect() }.into(), ..bare }
    }

    #[test]
    fn finding_holds_for_the_sets_that_have_the_same_sources_or_keys() {
        type Sources = &'static [(u64, &'static [u64])];
        let (whole, one_key, with_own): (Sources, Sources, Sources) =
            (&[(1, &[10, 11])], &[(2, &[10])], &[(1, &[10, 11]), (3, &[30])]);
        let cases = [
            // what the other set has and has found, what this one has; its wait, and whether it would be the first
            (whole, Finding::Failed, one_key, Some(Reason::CanaryFailed), true),
            (whole, Finding::Failed, with_own, Some(Reason::CanaryFailed), true),
            (with_own, Finding::Failed, whole, None, true),
            (with_own, Finding::Trying(None), whole, Some(Reason::WaitingForCanary), true),
            (with_own, Finding::Passed, whole, None, false),
            (whole, Finding::Passed, one_key, None, false),
            (one_key, Finding::Passed, whole, None, true),
            (&[(4, &[40])], Finding::Failed, whole, None, true),
        ];
        for (other, finding, own, wait, is_first) in cases {
            let mut canaries = Canaries::default();
            canaries.add("other", &set(other), finding);
            let got = (canaries.wait("own", &set(own)).map(|it| it.reason), canaries.is_untried(&set(own)));
            assert_eq!(got, (wait, is_first), "{other:?} {finding:?} {own:?}");
        }
    }
}
