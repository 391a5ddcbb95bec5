//! Admission of sets. The schema is checked between the mutating and the validating call and would hide
//! every other error, so the first call refuses an invalid spec with all of them. The second has the last
//! word, and adds conflicts, the author's rights and advice.

mod advice;
mod retries;
mod rights;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, ResourceExt};
use retries::Edit;
pub(crate) use retries::Retries;
use serde_json::Value;
use sluice_api::spec::Effect;
use sluice_api::{ConfigMapSet, names, workload};
use sluice_revision::check::{self, Outcome, Problem};

use crate::Webhook;
use crate::inject::patch::Patch;
use crate::review::{Allowed, Refusal, Request, Ruling};

/// Up to this many sets in a namespace are listed afresh, which catches two that are applied together.
/// Among more, such a pair is caught when a pod is admitted.
const LISTED_AFRESH: usize = 32;
const KIND: &str = "ConfigMapSet";

impl Webhook {
    pub(crate) async fn precheck_set(&self, mut request: Request<Value>) -> Ruling {
        let allowed = Allowed { patch: request.object.as_ref().and_then(default_type), warnings: Vec::new() };
        if Edit::of(&request).is_some_and(|edit| self.retries.allowed(&edit, Instant::now()).is_some()) {
            return Ok(allowed);
        }
        let Some((set, Outcome { checked: Err(mut errors), .. })) = self.check(&mut request).await? else {
            return Ok(allowed);
        };
        errors.extend(self.conflicts(&request.namespace, &set, false).await);
        Err(invalid(&set.name_any(), errors))
    }

    pub(crate) async fn validate_set(&self, mut request: Request<Value>) -> Ruling {
        let edit = Edit::of(&request);
        if let Some(warnings) = edit.as_ref().and_then(|edit| self.retries.allowed(edit, Instant::now())) {
            return Ok(Allowed::warning(warnings));
        }
        let only_files = changes_only_files(&request);
        let Some((set, outcome)) = self.check(&mut request).await? else {
            return Ok(Allowed::default());
        };
        let namespace = &request.namespace;
        let conflicts = self.conflicts(namespace, &set, only_files);
        let checked = match outcome.checked {
            Ok(checked) => checked,
            Err(errors) => return Err(invalid(&set.name_any(), [errors, conflicts.await].concat())),
        };
        let (conflicts, lacking) =
            tokio::join!(conflicts, rights::lacking(&self.client, &request.user_info, namespace, &checked));
        if !conflicts.is_empty() {
            return Err(invalid(&set.name_any(), conflicts));
        }
        let lacking =
            lacking.map_err(|error| Refusal::failed(format!("cannot check the author's rights: {error}")))?;
        if !lacking.is_empty() {
            return Err(Refusal::forbidden_object(KIND, &set.name_any(), lacking));
        }
        let mut warnings: Vec<_> = outcome.warnings.iter().map(Problem::to_string).collect();
        drop(checked);
        if !only_files {
            warnings.extend(self.advise(namespace, Arc::unwrap_or_clone(set)).await);
        }
        if let Some(edit) = edit {
            self.retries.allow(edit, warnings.clone(), Instant::now());
        }
        Ok(Allowed::warning(warnings))
    }

    /// The checks that need no cluster. `None` if the spec is as it was, as when a command is given.
    async fn check(
        &self,
        request: &mut Request<Value>,
    ) -> Result<Option<(Arc<ConfigMapSet>, Outcome)>, Refusal> {
        let old = request.old_object.take();
        let changed = |new: &Value| old.as_ref().is_none_or(|old| old["spec"] != new["spec"]);
        let Some(object) = request.object.take().filter(changed) else { return Ok(None) };
        if let Some(old) = old.filter(|old| old["metadata"]["labels"].get(names::ADOPTED).is_some()) {
            let (name, owner) = (&old["metadata"]["name"], &old["metadata"]["ownerReferences"][0]);
            return Err(Refusal::forbidden(format!(
                "Sluice keeps the ConfigMapSet {name} for the {} {}: change that workload's annotations, or give your own \
                 set another name, and it will take this one's place",
                owner["kind"].as_str().unwrap_or("workload"),
                owner["name"]
            )));
        }
        let namespace = request.namespace.clone();
        let slot = self.checks.clone().acquire_owned().await;
        let checks = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            let mut set = check::decode(&object).map_err(|problems| invalid(name, problems))?;
            set.metadata.namespace = Some(namespace);
            let set = Arc::new(set);
            Ok(Some((set.clone(), check::admit(set))))
        });
        checks.await.map_err(|error| Refusal::failed(format!("the checks did not finish: {error}")))?
    }

    async fn conflicts(&self, namespace: &str, set: &ConfigMapSet, only_files: bool) -> Vec<Problem> {
        let cached = self.sets.all(namespace);
        let api = Api::<DeserializeGuard<ConfigMapSet>>::namespaced(self.client.clone(), namespace);
        let listed = if !only_files && cached.len() <= LISTED_AFRESH {
            api.list(&ListParams::default()).await.ok()
        } else {
            None
        };
        let others: Vec<_> = match listed {
            Some(list) => list
                .items
                .into_iter()
                .filter_map(|other| other.0.ok())
                .filter(|other| !workload::is_adopted(&other.metadata))
                .collect(),
            None => cached
                .iter()
                .filter(|other| other.adopter.is_none())
                .map(|other| other.resource(namespace))
                .collect(),
        };
        check::conflicts(set, &others)
    }
}

/// Whether an edit leaves alone how the set fits other sets and its workloads, so that those need not be read. A dry run
/// is how a user asks about that, and never counts as such an edit.
fn changes_only_files(request: &Request<Value>) -> bool {
    fn rest(set: &Option<Value>) -> Option<BTreeMap<&String, &Value>> {
        let fields = set.as_ref()?["spec"].as_object()?.iter();
        Some(
            fields
                .filter(|(name, _)| !matches!(name.as_str(), "data" | "binaryData" | "customVersion"))
                .collect(),
        )
    }
    !request.dry_run && rest(&request.old_object).is_some_and(|old| Some(old) == rest(&request.object))
}

/// The schema cannot have this default, as a set with a profile leaves its type to that.
fn default_type(set: &Value) -> Option<Vec<u8>> {
    let (policy, mut patch) = (&set["spec"]["effectPolicy"], Patch::default());
    if policy.is_object() && policy["type"].is_null() && policy["profile"].is_null() {
        patch.set("/spec/effectPolicy/type", &mut None, Effect::default());
    }
    patch.finish()
}

fn invalid(name: &str, problems: Vec<Problem>) -> Refusal {
    Refusal::invalid_object(KIND, name, problems)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_real_edit_of_files_and_version_is_spared_the_comparisons() {
        let old = json!({"spec": {"selector": {}, "data": {"config": "old"}}});
        for (old, spec, dry_run, expected) in [
            (&old, json!({"selector": {}, "binaryData": {"key": ""}, "customVersion": "2"}), false, true),
            (&old, json!({"selector": {}, "data": {"config": "new"}}), true, false),
            (&old, json!({"selector": {}, "data": {"config": "new"}, "containers": []}), false, false),
            (&old, json!({"selector": {"matchLabels": {}}, "data": {"config": "old"}}), false, false),
            (&Value::Null, json!({"data": {"config": "new"}}), false, false),
        ] {
            let request = json!({
                "uid": "r", "operation": "UPDATE", "userInfo": {}, "dryRun": dry_run,
                "object": {"spec": spec}, "oldObject": old,
            });
            assert_eq!(changes_only_files(&serde_json::from_value(request).unwrap()), expected, "{spec}");
        }
    }
}
