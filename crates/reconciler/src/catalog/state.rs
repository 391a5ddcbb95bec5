//! What the catalog keeps of each kind of object, and which sets a change marks.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::PartialObjectMeta;
use sluice_api::spec::{Activation, Origin, Source};
use sluice_api::{ConfigMapSet, Labels, names, selector};
use sluice_rollout::budget::DisruptionBudget;
use sluice_runtime::cache::feed::Feed;
use sluice_runtime::cache::table::Table;

use crate::context::Context;

pub struct State {
    pub context: Arc<Context>,
    pub config_maps: Table<Labels>,
    /// For a revision's Secret, its set.
    pub secrets: Table<Option<String>>,
    pub disruption_budgets: Table<DisruptionBudget>,
}

impl Feed<PartialObjectMeta<ConfigMap>> for State {
    type Value = Labels;

    fn table(&mut self) -> &mut Table<Labels> {
        &mut self.config_maps
    }

    fn shrink(object: PartialObjectMeta<ConfigMap>) -> Option<Labels> {
        Some(object.metadata.labels.unwrap_or_default())
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Labels>) {
        let labels = || before.iter().chain(self.config_maps.get(namespace, name));
        let refers = |source: &Source| match source.origin() {
            Some(Origin::ConfigMap(by)) => by.name == name,
            Some(Origin::Selector(by)) => labels().any(|labels| selector::matches(&by.selector(), labels)),
            Some(Origin::Secret(_)) | None => false,
        };
        self.context.index.mark_where(namespace, |ConfigMapSet { spec, .. }| {
            let list =
                spec.deletion_guard.as_ref().and_then(|guard| guard.exclude_list_config_map.as_deref());
            list == Some(name) || spec.data_from.iter().any(refers)
        });
    }
}

impl Feed<PartialObjectMeta<Secret>> for State {
    type Value = Option<String>;

    fn table(&mut self) -> &mut Table<Option<String>> {
        &mut self.secrets
    }

    fn shrink(object: PartialObjectMeta<Secret>) -> Option<Option<String>> {
        Some(object.metadata.labels.and_then(|mut labels| labels.remove(names::SET)))
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Option<String>>) {
        let index = &self.context.index;
        before
            .iter()
            .chain(self.secrets.get(namespace, name))
            .flatten()
            .for_each(|set| index.changes.mark(namespace, set));
        let refers = |source: &Source| matches!(source.origin(), Some(Origin::Secret(by)) if by.name == name);
        index.mark_where(namespace, |set| set.spec.data_from.iter().any(refers));
    }
}

impl Feed<PodDisruptionBudget> for State {
    type Value = DisruptionBudget;

    fn table(&mut self) -> &mut Table<DisruptionBudget> {
        &mut self.disruption_budgets
    }

    fn shrink(object: PodDisruptionBudget) -> Option<DisruptionBudget> {
        DisruptionBudget::read(object)
    }

    fn changed(&mut self, namespace: &str, _: &str, _: Option<DisruptionBudget>) {
        self.context
            .index
            .mark_where(namespace, |set| set.spec.effect_policy.kind.activation() == Activation::Restart);
    }
}
