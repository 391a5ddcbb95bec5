//! The namespaces that hold a set, followed from a watch of the sets' metadata. Sets change often and the
//! answer seldom, so it is published only when it differs.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use kube::{Api, Client, ResourceExt, core::PartialObjectMeta};
use sluice_api::ConfigMapSet;
use sluice_runtime::watch::{self, Config, Event};
use tokio::sync::watch::Sender;

/// `None` until the sets have been listed, which they cannot be before their CRD is installed.
pub type Holding = Option<BTreeSet<String>>;

pub async fn follow(client: Client, holding: Sender<Holding>) {
    let mut events = watch::events(Api::<PartialObjectMeta<ConfigMapSet>>::all(client), Config::default());
    let mut index = Index::default();
    while let Some(event) = events.next().await {
        if index.apply(event) {
            let namespaces = Some(index.0.keys().cloned().collect());
            holding.send_if_modified(|told| std::mem::replace(told, namespaces) != *told);
        }
    }
}

/// Names of sets, by namespace.
#[derive(Default)]
struct Index(BTreeMap<String, BTreeSet<String>>);

impl Index {
    /// Says whether the index is complete and its namespaces may have changed.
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
                let names = self.0.entry(namespace.clone()).or_default();
                names.remove(&set.name_any());
                names.is_empty() && self.0.remove(&namespace).is_some()
            }
        }
    }

    /// Says whether `set` is the first in its namespace.
    fn insert(&mut self, set: &impl ResourceExt) -> bool {
        let names = self.0.entry(set.namespace().unwrap_or_default()).or_default();
        names.insert(set.name_any()) && names.len() == 1
    }
}

#[cfg(test)]
mod tests {
    use kube::core::{ObjectMeta, PartialObjectMetaExt};

    use super::*;

    #[test]
    fn namespace_is_held_from_its_first_set_to_its_last_and_never_by_half_a_list() {
        let set = |namespace: &str, name: &str| {
            ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..ObjectMeta::default() }
                .into_response_partial::<ConfigMapSet>()
        };
        let mut index = Index::default();
        for (event, published) in [
            (Event::Apply(set("a", "x")), Some("a")),
            (Event::Apply(set("a", "x")), None),
            (Event::Apply(set("a", "y")), None),
            (Event::Apply(set("b", "x")), Some("ab")),
            (Event::Delete(set("a", "x")), None),
            (Event::Delete(set("a", "y")), Some("b")),
            (Event::Init, None),
            (Event::InitApply(set("c", "x")), None),
            (Event::InitDone, Some("c")),
        ] {
            let told = index.apply(event).then(|| index.0.keys().cloned().collect::<String>());
            assert_eq!(told.as_deref(), published);
        }
    }
}
