//! What the catalog keeps of each kind of object, and which sets a change marks.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::PartialObjectMeta;
use sluice_adoption::Marks;
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::{Origin, Source};
use sluice_api::{ConfigMapSet, ConfigMapSetSpec, Labels, names, selector};
use sluice_index::SetKey;
use sluice_rollout::budget::DisruptionBudget;
use sluice_runtime::cache::feed::Feed;
use sluice_runtime::cache::table::Table;

use super::sources::is_source;
use crate::context::Context;

pub struct State {
    pub context: Arc<Context>,
    pub config_maps: Table<Marked<Labels>>,
    pub secrets: Table<Marked<Option<Kept>>>,
    pub disruption_budgets: Table<DisruptionBudget>,
    pub copies: Copies,
}

/// The ConfigMaps and Secrets that are labelled as each set's copies. Every pass asks for them.
#[derive(Default)]
pub struct Copies(HashMap<SetKey, Vec<SourceRef>>);

impl Copies {
    pub fn of(&self, namespace: &str, set: &str) -> Vec<SourceRef> {
        self.0.get(&SetKey { namespace: namespace.into(), name: set.into() }).cloned().unwrap_or_default()
    }

    /// Takes in which set an object was a copy for, and which it is for now.
    fn refile(&mut self, namespace: &str, kind: SourceKind, name: &str, [before, after]: [Option<&str>; 2]) {
        let key = |set: &str| SetKey { namespace: namespace.into(), name: set.into() };
        if let Some(key) = before.map(key)
            && let Some(copies) = self.0.get_mut(&key)
        {
            copies.retain(|copy| (copy.kind, &*copy.name) != (kind, name));
            if copies.is_empty() {
                self.0.remove(&key);
            }
        }
        if let Some(key) = after.map(key) {
            self.0.entry(key).or_default().push(SourceRef { kind, name: name.into() });
        }
    }
}

pub struct Marked<T> {
    pub kept: T,
    pub marks: Marks,
}

impl State {
    /// Has the namespace's adoptions looked at, if a source with these marks bears on them.
    fn mark_adoptions(&self, namespace: &str, before: Option<Marks>, after: Option<Marks>) {
        // Reloader's patterns can name a source that no workload refers to.
        let has_come_or_gone =
            before.is_some() != after.is_some() && self.context.flags.honor_reloader_annotations;
        if has_come_or_gone || before.unwrap_or_default() != after.unwrap_or_default() {
            self.context.index.edited.add(namespace.into());
        }
    }
}

/// What one of Sluice's own Secrets is, and of which set.
#[derive(PartialEq)]
pub enum Kept {
    Revision(Box<str>),
    Copy(Box<str>),
}

impl Feed<PartialObjectMeta<ConfigMap>> for State {
    type Value = Marked<Labels>;

    fn table(&mut self) -> &mut Table<Self::Value> {
        &mut self.config_maps
    }

    fn shrink(object: PartialObjectMeta<ConfigMap>) -> Option<Self::Value> {
        Some(Marked {
            marks: Marks::read(&object.metadata),
            kept: object.metadata.labels.unwrap_or_default(),
        })
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Self::Value>) {
        let (before, after) = (before.as_ref(), self.config_maps.get(namespace, name));
        let [old, new] = [before, after].map(|it| Some(it.filter(|it| is_source(&it.kept))?.marks));
        self.mark_adoptions(namespace, old, new);
        let copied_for = [before, after].map(|it| it?.kept.get(names::COPY).map(String::as_str));
        self.copies.refile(namespace, SourceKind::ConfigMap, name, copied_for);
        let labels = || before.into_iter().chain(after).map(|it| &it.kept);
        labels()
            .filter_map(|it| it.get(names::COPY))
            .for_each(|set| self.context.index.changes.mark(namespace, set));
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
    type Value = Marked<Option<Kept>>;

    fn table(&mut self) -> &mut Table<Self::Value> {
        &mut self.secrets
    }

    fn shrink(object: PartialObjectMeta<Secret>) -> Option<Self::Value> {
        let label = |key: &str| Some(object.metadata.labels.as_ref()?.get(key)?.as_str().into());
        let kept = label(names::SET).map(Kept::Revision).or_else(|| label(names::COPY).map(Kept::Copy));
        Some(Marked { kept, marks: Marks::read(&object.metadata) })
    }

    fn changed(&mut self, namespace: &str, name: &str, before: Option<Self::Value>) {
        let (index, before, after) =
            (&self.context.index, before.as_ref(), self.secrets.get(namespace, name));
        let [old, new] = [before, after].map(|it| Some(it.filter(|it| it.kept.is_none())?.marks));
        if namespace == self.context.namespace {
            self.context.policy_news.send_replace(());
        }
        self.mark_adoptions(namespace, old, new);
        let copied_for = [before, after].map(|it| match it?.kept.as_ref()? {
            Kept::Copy(set) => Some(&**set),
            Kept::Revision(_) => None,
        });
        self.copies.refile(namespace, SourceKind::Secret, name, copied_for);
        before
            .into_iter()
            .chain(after)
            .flat_map(|it| &it.kept)
            .for_each(|(Kept::Revision(set) | Kept::Copy(set))| index.changes.mark(namespace, set));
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
        // With any effect, a changed variable takes an eviction.
        let may_disrupt = |spec: &ConfigMapSetSpec| {
            spec.effect_policy.kind.activation().restarts() || !spec.data_from.is_empty()
        };
        self.context.index.mark_where(namespace, |set| may_disrupt(&set.spec));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copy_follows_its_label_and_leaves_nothing_behind() {
        let (mut copies, kinds) = (Copies::default(), [SourceKind::ConfigMap, SourceKind::Secret]);
        let [plain, secret] = kinds.map(|kind| SourceRef { kind, name: "copy".into() });
        kinds.into_iter().for_each(|kind| copies.refile("shop", kind, "copy", [None, Some("web")]));
        copies.refile("shop", secret.kind, "copy", [Some("web"), Some("web")]);
        assert_eq!(copies.of("shop", "web"), [plain.clone(), secret.clone()]);
        copies.refile("shop", plain.kind, "copy", [Some("web"), Some("db")]);
        copies.refile("shop", secret.kind, "copy", [Some("web"), None]);
        assert_eq!((copies.of("shop", "db"), copies.0.len()), (vec![plain], 1));
    }
}
