//! Renaming the ConfigMaps and Secrets that a pod refers to.

use k8s_openapi::api::core::v1::PodSpec;
pub use sluice_api::references::{Holder, Reference, all};

use super::patch::Patch;

/// Gives each reference the name that `renamed` has for it, if any, and changes nothing else.
pub fn rename(spec: &mut PodSpec, patch: &mut Patch, renamed: impl Fn(&Reference) -> Option<String>) {
    let changes =
        all(spec).into_iter().filter_map(|it| Some((it.site, renamed(&it).filter(|new| new != it.name)?)));
    for (site, name) in changes.collect::<Vec<_>>() {
        if let Some(field) = site.name_in(spec) {
            patch.replace(site, field, name);
        }
    }
}
