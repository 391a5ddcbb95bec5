//! What earlier releases have stored must open whole. The JSON files here are never edited: a new
//! format gets a new file beside them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_str, json};
use sluice_api::pod::{Assignment, Injection, Restart, original_images};
use sluice_api::revision::Stored;
use sluice_api::{ConfigMapSet, ConfigMapSetPodStatus};
use sluice_revision::source::Content;
use sluice_revision::{Revision, assemble, check};

fn opens_whole<T: DeserializeOwned + Serialize>(text: &str) -> T {
    let object = from_str(text).unwrap();
    assert_eq!(json!(object), from_str::<Value>(text).unwrap());
    object
}

#[test]
fn set_and_pod_status_lose_no_field() {
    opens_whole::<ConfigMapSet>(include_str!("set.json"));
    opens_whole::<ConfigMapSetPodStatus>(include_str!("pod-status.json"));
}

#[test]
fn stored_revision_opens_and_its_set_still_describes_it() {
    let objects: (ConfigMap, Option<Secret>) = from_str(include_str!("revision.json")).unwrap();
    let stored = Stored::read(&objects.0.metadata).unwrap();
    let revision = Revision::from_objects(objects.0.clone(), objects.1.clone(), Vec::new()).unwrap();
    assert_eq!(revision.files().find(|(file, _)| file.path == "conf.d/site").unwrap().1, "one");

    let sites: ConfigMap = from_str(r#"{"metadata": {"name": "sites"}, "data": {"site": "one"}}"#).unwrap();
    let login: Secret = from_str(r#"{"metadata": {"name": "login"}, "data": {"password": "cDE="}}"#).unwrap();
    let found = [Content::from(sites), login.into()].map(|content| Ok(Arc::new(content)));
    let set: ConfigMapSet = from_str(include_str!("set.json")).unwrap();
    let again = assemble(&check::set(set.into()).checked.unwrap(), &found, &revision.key().unwrap()).unwrap();
    assert_eq!(again.to_objects("web", &stored.fate), objects);
}

#[test]
fn records_on_a_running_pod_lose_no_field_and_it_is_not_outdated() {
    let meta: ObjectMeta = from_str(include_str!("pod.json")).unwrap();
    let records = [
        ("sluice.dev/injection", json!(Injection::read(&meta))),
        ("assignment.sluice.dev/web", json!(Assignment::read(&meta, "web"))),
        ("restart.sluice.dev/web", json!(Restart::read(&meta, "web"))),
        ("sluice.dev/original-images", json!(original_images(&meta))),
    ];
    for (key, read) in records {
        assert_eq!(read, from_str::<Value>(&meta.annotations.as_ref().unwrap()[key]).unwrap(), "{key}");
    }
    let set: ConfigMapSet = from_str(include_str!("set.json")).unwrap();
    assert_eq!(Injection::read(&meta).unwrap().sets[0].shape, set.spec.shape());
}
