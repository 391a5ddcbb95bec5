//! A Bloom filter of a pod's labels, sets and controller, in one word.
//!
//! A namespace can have thousands of pods and a set for every few, and each pass looks for its own among them all.
//! The sketch rules most of them out without reading the pod. It may let a wrong one through, and never loses a right one.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use sluice_api::Labels;
use sluice_rollout::pod::Pod;

#[derive(Clone, Copy, Default)]
pub struct Sketch(u64);

impl Sketch {
    pub fn of_pod(pod: &Pod) -> Self {
        let known = pod.sets.iter().map(|membership| &membership.injected.name);
        let sets = known.chain(pod.unknown_sets.iter().map(|set| &set.name));
        let owner = pod.owner.iter().map(|owner| Self::of_owner(&owner.uid));
        sets.map(|set| Self::of_set(set)).chain(owner).fold(Self::of_labels(Some(&pod.labels)), Self::with)
    }

    pub fn of_labels(labels: Option<&Labels>) -> Self {
        labels.into_iter().flatten().map(Self::of).fold(Self::default(), Self::with)
    }

    /// What every pod that the selector matches has.
    pub fn of_selector(selector: &LabelSelector) -> Self {
        Self::of_labels(selector.match_labels.as_ref())
    }

    /// What every pod that was injected with the set has.
    pub fn of_set(name: &str) -> Self {
        Self::of(name)
    }

    /// What every injected pod of the controller has.
    pub fn of_owner(uid: &str) -> Self {
        Self::of(uid)
    }

    pub fn may_have(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    fn of(item: impl Hash) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(item);
        Self([0, 6, 12].into_iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
    }

    fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pod_passes_for_its_own_set_and_selector_and_for_few_others() {
        let labels =
            |app: usize| Labels::from([("app".into(), app.to_string()), ("tier".into(), "web".into())]);
        let selector = |app| LabelSelector { match_labels: Some(labels(app)), match_expressions: None };
        let mut pod = Pod { labels: labels(0), ..Pod::default() };
        pod.labels.insert("pod-template-hash".into(), "7d9c6b5f48".into());
        pod.unknown_sets.push(sluice_api::pod::Unknown { name: "0".into(), start: 1.into() });
        let sketch = Sketch::of_pod(&pod);
        let by_selector = |app: &usize| sketch.may_have(Sketch::of_selector(&selector(*app)));
        let by_set = |app: &usize| sketch.may_have(Sketch::of_set(&app.to_string()));
        assert!(by_selector(&0) && by_set(&0));
        assert!(sketch.may_have(Sketch::of_selector(&LabelSelector::default())));
        assert!((1..1000).filter(by_selector).count() + (1..1000).filter(by_set).count() < 60);
    }
}
