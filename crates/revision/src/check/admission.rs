//! What is asked of a set only as it is written: the API server's own rules, and that the set and its pods'
//! record of it can be stored. A set that is stored already is not stalled by these.

use std::collections::BTreeSet;

use sluice_api::{ConfigMapSet, ConfigMapSetSpec, json, limits, words};

use super::{Findings, entry, names};

pub fn check(set: &ConfigMapSet, found: &mut Findings) {
    metadata(set, found);
    stored_size(&set.spec, found);
    listed_files(&set.spec, found);
    // `kubectl get` prints it as it is.
    let version = &set.spec.custom_version;
    if let Some(hidden) = version.chars().find(|c| words::is_hidden(*c) && !c.is_control()) {
        let message = format!("has the invisible character U+{:04X}: remove it", u32::from(hidden));
        found.error("spec.customVersion", message);
    }
}

fn metadata(set: &ConfigMapSet, found: &mut Findings) {
    let metadata = &set.metadata;
    if let Some(namespace) = &metadata.namespace {
        found.require("metadata.namespace", names::dns_label(namespace));
    }
    for (key, value) in metadata.labels.iter().flatten() {
        found.require(entry("metadata.labels", key), names::label_key(key).and(names::label_value(value)));
    }
    let mut bytes = 0;
    for (key, value) in metadata.annotations.iter().flatten() {
        found.require(entry("metadata.annotations", key), names::label_key(&key.to_ascii_lowercase()));
        bytes += key.len() + value.len();
    }
    if bytes > limits::ANNOTATION_BYTES {
        let limit = limits::ANNOTATION_BYTES;
        found.error(
            "metadata.annotations",
            format!("have {bytes} bytes, and the limit is {limit}. kubectl apply keeps a copy of the set there: use --server-side"),
        );
    }
    for (index, owner) in metadata.owner_references.iter().flatten().enumerate() {
        if [&owner.api_version, &owner.kind, &owner.name, &owner.uid].into_iter().any(String::is_empty) {
            found.error(format!("metadata.ownerReferences[{index}]"), "needs apiVersion, kind, name and uid");
        }
    }
    for (index, finalizer) in metadata.finalizers.iter().flatten().enumerate() {
        found.require(format!("metadata.finalizers[{index}]"), names::label_key(finalizer));
    }
}

/// The API server stores a set as Go writes JSON, and names each inline file again in `managedFields`.
fn stored_size(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let text = json(spec);
    let escaped = text.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).map(|c| r"\u003c".len() - c.len());
    let keys = spec.data.keys().chain(spec.binary_data.keys()).map(|key| key.len() + r#""f:":{},"#.len());
    let (bytes, limit) = (text.len() + escaped.chain(keys).sum::<usize>(), limits::SPEC_BYTES);
    if bytes > limit {
        found.error(
            "spec",
            format!("takes {bytes} bytes as the API server stores it, with 6 for each <, > and &, and the limit is {limit}: move files to a ConfigMap, and name it in dataFrom"),
        );
    }
}

/// A pod holds each distinct list of files in an annotation, and again in a volume.
fn listed_files(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let lists: BTreeSet<_> = spec.containers.iter().map(|mount| &mount.files).collect();
    let sizes = [
        (lists.iter().map(|list| list.len()).sum::<usize>(), limits::LISTED_FILES, "entries"),
        (lists.iter().map(|list| json(list).len()).sum(), limits::LISTED_BYTES, "bytes"),
    ];
    if let Some((size, limit, unit)) = sizes.into_iter().find(|(size, limit, _)| size > limit) {
        found.error(
            "spec.containers",
            format!("the lists in files come to {size} {unit}, and the limit is {limit}: list fewer, or leave files out to show all"),
        );
    }
}
