//! What a release really stored must open whole and keep its ids. Each directory here is named for a
//! release's commit, was written by `cargo xtask upgrade --save-stored`, and is never edited.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_str, from_value, json};
use sluice_api::pod::{Assignment, Injection, Restart, original_images};
use sluice_api::revision::Stored;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus, names};
use sluice_revision::source::Content;
use sluice_revision::{Revision, assemble, check};

/// One set, and all that belongs to it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Saved {
    set: Value,
    /// In the order of `dataFrom`.
    sources: (ConfigMap, Secret),
    revision_config_maps: Vec<ConfigMap>,
    revision_secrets: Vec<Secret>,
    pod_statuses: Vec<Value>,
    pod_metadata: Vec<ObjectMeta>,
}

impl Saved {
    fn all() -> Vec<Self> {
        let list = |directory: PathBuf| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        let releases = list(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released"));
        let files = releases.filter(|path| path.is_dir()).flat_map(list);
        let all: Vec<_> = files.map(|file| from_str(&fs::read_to_string(file).unwrap()).unwrap()).collect();
        assert!(!all.is_empty());
        all
    }

    fn set(&self) -> ConfigMapSet {
        from_value(self.set.clone()).unwrap()
    }

    fn revisions(&self) -> impl Iterator<Item = (Revision, &ConfigMap, &Secret)> {
        assert_eq!(self.revision_config_maps.len(), self.revision_secrets.len());
        self.revision_config_maps.iter().zip(&self.revision_secrets).map(|(config_map, secret)| {
            let revision = Revision::from_objects(config_map.clone(), Some(secret.clone()), Vec::new());
            (revision.unwrap_or_else(|| panic!("{:?} opens", config_map.metadata.name)), config_map, secret)
        })
    }
}

fn assert_opens_whole<T: DeserializeOwned + Serialize>(stored: &Value) {
    assert_eq!(&json!(from_value::<T>(stored.clone()).unwrap()), stored);
}

#[test]
fn sets_and_pod_statuses_lose_no_field() {
    for mut saved in Saved::all() {
        // A hook that was written as one call opens as a list, with the default that no schema filled in.
        if let Some(call) = saved.set.pointer_mut("/spec/effectPolicy/postHook/httpGet") {
            call["scheme"] = "HTTP".into();
            *call = json!([call]);
        }
        assert_opens_whole::<ConfigMapSet>(&saved.set);
        saved.pod_statuses.iter().for_each(assert_opens_whole::<ConfigMapSetPodStatus>);
    }
}

#[test]
fn revisions_open_under_their_ids_and_would_be_stored_the_same() {
    let written = |meta: &ObjectMeta| (meta.name.clone(), meta.labels.clone(), meta.annotations.clone());
    for saved in Saved::all() {
        for (revision, config_map, secret) in saved.revisions() {
            let stored = Stored::read(&config_map.metadata).unwrap();
            let (again, secret_again) = revision.to_objects(&stored.set, &stored.fate);
            let secret_again = secret_again.unwrap();
            assert_eq!(written(&again.metadata), written(&config_map.metadata));
            assert_eq!((&again.data, &again.binary_data), (&config_map.data, &config_map.binary_data));
            assert_eq!(written(&secret_again.metadata), written(&secret.metadata));
            assert_eq!(secret_again.data, secret.data);
        }
    }
}

#[test]
fn spec_and_sources_still_describe_the_update_revision() {
    for saved in Saved::all() {
        let set = saved.set();
        let checked = check::set(set.clone().into()).checked.unwrap();
        let update = set.status.unwrap().update_revision.unwrap();
        let (stored, ..) = saved.revisions().find(|(revision, ..)| revision.id == update).unwrap();
        let (config_map, secret) = saved.sources;
        let found = [Content::from(config_map), secret.into()].map(|content| Ok(Arc::new(content)));
        let again = assemble(&checked, &found, &stored.key().unwrap()).unwrap();
        assert_eq!((again.id, again.manifest), (update, stored.manifest));
    }
}

#[test]
fn records_on_pods_lose_no_field_and_no_pod_is_outdated() {
    for saved in Saved::all() {
        let set = saved.set();
        let name = set.metadata.name.as_deref().unwrap();
        for meta in &saved.pod_metadata {
            for (key, stored) in
                meta.annotations.iter().flatten().filter(|(key, _)| key.contains("sluice.dev/"))
            {
                let read = match key.as_str() {
                    names::INJECTION => json!(Injection::read(meta)),
                    names::ORIGINAL_IMAGES => json!(original_images(meta)),
                    key if key == names::assignment(name) => json!(Assignment::read(meta, name)),
                    key if key == names::restart(name) => json!(Restart::read(meta, name)),
                    // A workload's template gave the pod this one, which is an id and no record.
                    key if key == names::revision(name) => continue,
                    key => panic!("nothing reads {key}"),
                };
                assert_eq!(read, from_str::<Value>(stored).unwrap(), "{key}");
            }
            assert_eq!(Injection::read(meta).unwrap().set(name).unwrap().shape, set.spec.shape(), "{name}");
        }
    }
}
