//! What bears on a set's revision beside its spec and sources: its workloads' templates, and a Job's request. They are
//! looked at before the sources are, so a status that shows a template also shows every edit that came before it.

use jiff::Timestamp;
use sluice_api::template::Fingerprint;
use sluice_api::{ConfigMapSet, names};
use sluice_rollout::release;

use super::scope::Scope;

#[derive(PartialEq)]
pub struct Cues {
    /// By their workloads' UIDs.
    templates: Vec<(String, Fingerprint)>,
    wanted_at: Option<Timestamp>,
    /// A digest of the checksums that were held out of those templates. Empty if there are none.
    pub checksum: String,
}

impl Cues {
    pub fn read(scope: &Scope, set: &ConfigMapSet) -> Self {
        let workloads = match set.spec.data_from.is_empty() {
            true => Vec::new(),
            false => scope.term.catalog.workloads.selected(&scope.key.namespace, set),
        };
        let followed = || release::followed(set, &workloads);
        let mut held: Vec<_> =
            followed().filter_map(|(it, _)| it.template.as_ref()?.held_checksum.as_deref()).collect();
        held.sort_unstable();
        Self {
            templates: followed().map(|(workload, template)| (workload.uid.clone(), template)).collect(),
            wanted_at: set.status.as_ref().and_then(|status| status.sources_wanted_at),
            checksum: if held.is_empty() { String::new() } else { names::short_hash(&held.concat(), 16) },
        }
    }

    /// Whether a new pod may be waiting in admission, so that edits cannot be left to settle.
    pub fn are_urgent(&self, set: &ConfigMapSet) -> bool {
        let seen = |uid: &str| Some(set.status.as_ref()?.template_of(uid)?.template);
        self.wanted_at.is_some() || self.templates.iter().any(|(uid, template)| seen(uid) != Some(*template))
    }
}
