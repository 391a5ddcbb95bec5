//! An adopted workload's strategy: the default, a policy's over that, and the workload's annotations over both.

use sluice_api::policy::Strategy;
use sluice_api::spec::{Amount, Step, UpdateStrategy};
use sluice_api::{RolloutPolicy, names};

use crate::{Wishes, quoted};

const BAKE_SECONDS: u32 = 60;

fn usual() -> UpdateStrategy {
    UpdateStrategy {
        steps: vec![Step { pods: Amount::Count(1), bake_seconds: BAKE_SECONDS, manual: false }],
        max_unavailable: Amount::Percent("25%".into()),
        ..UpdateStrategy::default()
    }
}

/// The greatest is the strictest.
fn caution(strategy: &Strategy) -> (usize, usize, u32, usize) {
    let UpdateStrategy { steps, analysis, .. } = strategy.over(usual());
    let bake = steps.iter().map(|it| it.bake_seconds).fold(0, u32::saturating_add);
    (steps.iter().filter(|it| it.manual).count(), analysis.len(), bake, steps.len())
}

impl Wishes {
    pub fn strategy(&self, policy: Option<&Strategy>) -> UpdateStrategy {
        let mut strategy = policy.map_or_else(usual, |it| it.over(usual()));
        if let Some(seconds) = self.bake_seconds {
            if strategy.steps.is_empty() {
                strategy.steps = usual().steps;
            }
            strategy.steps[0].bake_seconds = seconds;
        }
        UpdateStrategy {
            probation_seconds: self.probation_seconds.unwrap_or(strategy.probation_seconds),
            unhealthy_seconds: self.unhealthy_seconds.unwrap_or(strategy.unhealthy_seconds),
            ..strategy
        }
    }

    /// The strategy of the policy that the workload names, or else the strictest of those that `govern` it.
    pub fn choose<'a>(
        &self,
        policies: impl Iterator<Item = &'a RolloutPolicy> + Clone,
        govern: impl Fn(&RolloutPolicy) -> bool,
    ) -> Option<&'a Strategy> {
        let strictest = || {
            let all =
                policies.clone().filter(|it| govern(it)).filter_map(|it| it.spec.update_strategy.as_ref());
            all.max_by_key(|it| caution(it))
        };
        self.named(policies.clone()).or_else(strictest)
    }

    fn named<'a>(&self, mut policies: impl Iterator<Item = &'a RolloutPolicy>) -> Option<&'a Strategy> {
        policies.find(|it| Some(it.name()) == self.policy.as_deref())?.spec.update_strategy.as_ref()
    }

    /// What to say if the policy that it names gives no strategy.
    pub fn policy_fault<'a>(&self, policies: impl Iterator<Item = &'a RolloutPolicy>) -> Option<String> {
        let name = quoted(self.policy.as_ref().filter(|_| self.named(policies).is_none())?);
        Some(format!(
            "{}: {name} is ignored: name a valid RolloutPolicy that has an updateStrategy",
            names::POLICY
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn named_policy_or_else_the_strictest_gives_what_the_annotations_leave_open() {
        let policy = |name, strategy| {
            RolloutPolicy::new(name, serde_json::from_value(json!({"updateStrategy": strategy})).unwrap())
        };
        let policies = [
            policy("slow", json!({"steps": [{"pods": 1, "bakeSeconds": 300}]})),
            policy("quick", json!({"steps": [], "maxUnavailable": 3})),
            policy("plain", json!({"probationSeconds": 0})),
            policy("limits", json!(null)),
        ];
        let cases = [
            // those that govern it, the one that it names, its bake-seconds; the bake, maxUnavailable, a fault
            (&[][..], None, None, (Some(60), "25%", false)),
            (&["limits"], None, None, (Some(60), "25%", false)),
            (&["quick"], None, None, (None, "3", false)),
            (&["quick", "plain"], None, None, (Some(60), "25%", false)),
            (&["quick", "slow", "plain"], None, None, (Some(300), "25%", false)),
            (&["slow"], None, Some(5), (Some(5), "25%", false)),
            (&["slow"], Some("quick"), Some(5), (Some(5), "3", false)),
            (&["slow"], Some("limits"), None, (Some(300), "25%", true)),
            (&["slow"], Some("absent"), None, (Some(300), "25%", true)),
        ];
        for (governing, named, bake_seconds, expected) in cases {
            let wishes = Wishes { policy: named.map(Into::into), bake_seconds, ..Wishes::default() };
            let strategy =
                wishes.strategy(wishes.choose(policies.iter(), |it| governing.contains(&it.name())));
            let bake = strategy.steps.first().map(|it| it.bake_seconds);
            let got = (
                bake,
                &*strategy.max_unavailable.to_string(),
                wishes.policy_fault(policies.iter()).is_some(),
            );
            assert_eq!(got, expected, "{governing:?} {named:?}");
        }
    }
}
