//! The namespaces that hold a set, followed from a watch of the sets' metadata. Sets change often and the
//! answer seldom, so it is published only when it differs.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};
use sluice_api::ConfigMapSet;
use sluice_api::workload::{self, Kind};
use sluice_runtime::watch::{self, Config, Event};
use tokio::sync::watch::Sender;

/// An adopted workload's kind and name.
pub type Adopted = (Kind, String);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holders {
    /// With any set.
    pub all: BTreeSet<String>,
    /// With a set that a user wrote, each with the workloads that are adopted there.
    pub written: BTreeMap<String, BTreeSet<Adopted>>,
}

/// `None` until the sets have been listed, which they cannot be before their CRD is installed.
pub type Holding = Option<Holders>;

pub async fn follow(client: Client, holding: Sender<Holding>) {
    let mut events = watch::events(Api::<PartialObjectMeta<ConfigMapSet>>::all(client), Config::default());
    let mut index = Index::default();
    while let Some(event) = events.next().await {
        if index.apply(event) {
            let holders = Some(index.holders());
            holding.send_if_modified(|told| std::mem::replace(told, holders) != *told);
        }
    }
}

/// By namespace and name, each set's workload if it is an adopted one's.
#[derive(Default)]
struct Index(BTreeMap<String, BTreeMap<String, Option<Adopted>>>);

impl Index {
    /// Says whether the index is complete and may have changed.
    fn apply(&mut self, event: Event<impl ResourceExt>) -> bool {
        match event {
            Event::Init => {
                self.0.clear();
                false
            }
            Event::InitApply(set) => {
                self.insert(&set);
                false
            }
            Event::InitDone => true,
            Event::Apply(set) => self.insert(&set),
            Event::Delete(set) => {
                let namespace = set.namespace().unwrap_or_default();
                let sets = self.0.entry(namespace.clone()).or_default();
                sets.remove(&set.name_any());
                if sets.is_empty() {
                    self.0.remove(&namespace);
                }
                true
            }
        }
    }

    /// Says whether that is news.
    fn insert(&mut self, set: &impl ResourceExt) -> bool {
        let owner = workload::controller(set.meta()).filter(|_| workload::is_adopted(set.meta()));
        let adopted = owner.and_then(|owner| Some((Kind::of(owner)?, owner.name.clone())));
        let sets = self.0.entry(set.namespace().unwrap_or_default()).or_default();
        sets.insert(set.name_any(), adopted.clone()) != Some(adopted)
    }

    fn holders(&self) -> Holders {
        let written = self.0.iter().filter(|(_, sets)| sets.values().any(Option::is_none));
        let adopted =
            written.map(|(namespace, sets)| (namespace.clone(), sets.values().flatten().cloned().collect()));
        Holders { all: self.0.keys().cloned().collect(), written: adopted.collect() }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::serde_json::{from_value, json};
    use kube::core::{ObjectMeta, PartialObjectMetaExt};

    use super::*;

    fn set(namespace: &str, name: &str) -> PartialObjectMeta<ConfigMapSet> {
        ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..ObjectMeta::default() }
            .into_response_partial()
    }

    #[test]
    fn namespace_is_held_from_its_first_set_to_its_last_and_never_by_half_a_list() {
        let mut index = Index::default();
        for (event, published) in [
            (Event::Apply(set("a", "x")), Some("a")),
            (Event::Apply(set("a", "x")), None),
            (Event::Apply(set("a", "y")), Some("a")),
            (Event::Apply(set("b", "x")), Some("ab")),
            (Event::Delete(set("a", "x")), Some("ab")),
            (Event::Delete(set("a", "y")), Some("b")),
            (Event::Init, None),
            (Event::InitApply(set("c", "x")), None),
            (Event::InitDone, Some("c")),
        ] {
            let told = index.apply(event).then(|| String::from_iter(index.holders().all));
            assert_eq!(told.as_deref(), published);
        }
    }

    #[test]
    fn adopted_workloads_are_named_only_beside_a_written_set() {
        let (mut index, mut adopted) = (Index::default(), set("a", "web"));
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1", "controller": true});
        adopted.metadata.owner_references = Some(vec![from_value(owner).unwrap()]);
        adopted.labels_mut().insert(sluice_api::names::ADOPTED.into(), "true".into());
        index.apply(Event::Apply(adopted));
        assert_eq!(index.holders(), Holders { all: ["a".into()].into(), written: BTreeMap::new() });
        index.apply(Event::Apply(set("a", "written")));
        assert_eq!(index.holders().written["a"], [(Kind::DaemonSet, "logs".into())].into());
    }
}
