//! Who made the edit that a revision comes of, as far as its objects' managed fields tell.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::json;
use sluice_api::author::{CHANGE_CAUSE, Edit};
use sluice_api::revision::{Fate, SourceKind, SourceRef};
use sluice_api::{ConfigMapSet, words, workload};

use crate::Revision;
use crate::source::Found;

/// The fields that hold a source's keys.
const DATA: [&str; 3] = ["f:data", "f:binaryData", "f:stringData"];
/// Writes that are this far apart can still belong to one edit.
const LAG: SignedDuration = SignedDuration::from_secs(60);
const THE_SET: &str = "the set";

/// What an object's metadata says of its writers.
#[derive(Clone, Default)]
pub struct Writers {
    all: Vec<Writer>,
    cause: Option<String>,
}

#[derive(Clone)]
struct Writer {
    manager: String,
    at: Timestamp,
    /// The keys that it wrote last. Of a set, `spec`.
    keys: Vec<Box<str>>,
    has_cause: bool,
}

impl Writers {
    pub fn read(meta: &ObjectMeta) -> Self {
        let writer = |entry: &ManagedFieldsEntry| {
            let fields = &entry.fields_v1.as_ref()?.0;
            let keys = DATA.iter().filter_map(|field| fields[field].as_object()).flat_map(|all| all.keys());
            let keys =
                keys.filter_map(|key| key.strip_prefix("f:")).chain(fields.get("f:spec").map(|_| "spec"));
            Some(Writer {
                manager: words::excerpt(entry.manager.as_ref()?, 128),
                at: entry.time.as_ref()?.0,
                keys: keys.map(Into::into).collect(),
                has_cause: has_cause(fields),
            })
        };
        let cause = meta.annotations.as_ref().and_then(|all| all.get(CHANGE_CAUSE)).map(|it| it.trim());
        Self {
            all: meta.managed_fields.iter().flatten().filter_map(writer).collect(),
            cause: cause.filter(|it| !it.is_empty()).map(Into::into),
        }
    }
}

fn has_cause(fields: &serde_json::Value) -> bool {
    fields["f:metadata"]["f:annotations"].get(format!("f:{CHANGE_CAUSE}")).is_some()
}

/// Cuts a set's managed fields down to what [`Writers::read`] looks at, for a cache.
pub fn thin(meta: &mut ObjectMeta) {
    // Nobody edits an adopted workload's set.
    if workload::is_adopted(meta) {
        meta.managed_fields = None;
    }
    meta.managed_fields.iter_mut().for_each(|all| {
        all.retain_mut(|entry| {
            let Some(fields) = entry.fields_v1.as_mut().map(|it| &mut it.0) else { return false };
            let kept = [
                fields.get("f:spec").map(|_| ("f:spec", json!(null))),
                has_cause(fields)
                    .then(|| ("f:metadata", json!({"f:annotations": {format!("f:{CHANGE_CAUSE}"): null}}))),
            ];
            *fields = kept.into_iter().flatten().collect();
            fields != &json!({})
        });
    });
}

/// One object that a revision is made of.
struct Origin {
    name: String,
    writers: Writers,
    is_secret: bool,
}

impl Origin {
    /// P9: a Secret's may quote its values, as `kubectl --record` does.
    fn cause(&self) -> Option<(String, Option<&Writer>)> {
        let cause = self.writers.cause.as_ref().filter(|_| !self.is_secret)?;
        Some((
            words::excerpt(cause, 256),
            self.writers.all.iter().filter(|it| it.has_cause).max_by_key(|it| it.at),
        ))
    }
}

fn origin(set: &ConfigMapSet, found: &[Found], source: Option<&SourceRef>) -> Origin {
    let Some(source) = source else {
        return Origin { name: THE_SET.into(), writers: Writers::read(&set.metadata), is_secret: false };
    };
    let writers = found.iter().flatten().find(|it| it.source == *source).map(|it| it.writers.clone());
    Origin {
        name: source.to_string(),
        writers: writers.unwrap_or_default(),
        is_secret: source.kind == SourceKind::Secret,
    }
}

/// The latest edit of a set's spec and sources, for when they describe no revision. A source that is gone does not say who deleted it.
pub fn latest(set: &ConfigMapSet, found: &[Found]) -> Option<Edit> {
    let sources: Vec<_> =
        found.iter().map(|it| Some(Some(&it.as_ref().ok()?.source))).collect::<Option<_>>()?;
    let edits = sources.into_iter().chain([None]).filter_map(|source| {
        let origin = origin(set, found, source);
        let writer = origin.writers.all.iter().filter(|it| !it.keys.is_empty()).max_by_key(|it| it.at)?;
        let cause = origin.cause().filter(|(_, by)| by.is_some_and(|by| by.manager == writer.manager));
        Some(Edit {
            of: origin.name.clone(),
            manager: Some(writer.manager.clone()),
            at: writer.at,
            cause: cause.map(|it| it.0),
        })
    });
    edits.max_by_key(|it| it.at)
}

/// The latest edit of those that lead from the `previous` revision to `revision`.
pub fn edit(
    set: &ConfigMapSet,
    found: &[Found],
    previous: Option<(&Revision, &Fate)>,
    revision: &Revision,
    now: Timestamp,
) -> Edit {
    let old = previous.map(|it| it.0);
    let written =
        revision.files().filter(|(file, content)| old.and_then(|it| it.content(file)) != Some(content));
    let removed =
        old.into_iter().flat_map(Revision::files).filter(|(file, _)| revision.content(file).is_none());
    let files: Vec<_> = written.chain(removed).map(|(file, _)| file).collect();
    let mut sources: BTreeSet<_> = files.iter().map(|file| file.source.as_ref()).collect();
    // The spec says which files are taken, so a file that comes or goes may be its doing.
    if old.is_none_or(|it| {
        it.manifest.files != revision.manifest.files || it.manifest.is_renamed_in(&revision.manifest)
    }) {
        sources.insert(None);
    }
    // Managed fields have whole seconds only.
    let since = previous
        .map_or(i64::MIN, |(_, fate)| fate.edit.as_ref().map_or(fate.targeted_at, |it| it.at).as_second());
    let edits = sources.into_iter().map(|source| {
        let origin = origin(set, found, source);
        let own = || files.iter().filter(|it| it.source.as_ref() == source);
        let is_changed = |key: &str| match source {
            Some(_) => own().any(|it| it.source_key() == key),
            None => {
                own().next().is_some()
                    || old.is_some_and(|it| it.manifest.custom_version != revision.manifest.custom_version)
            }
        };
        // A client that only removes a key leaves no trace.
        let could = |it: &&Writer| {
            let is_owner = it.keys.iter().any(|key| is_changed(key));
            is_owner || (!it.keys.is_empty() && it.at.as_second() > since && now.duration_since(it.at) <= LAG)
        };
        let rank = |it: &&Writer| (it.keys.iter().any(|key| is_changed(key)), it.at);
        let writer = origin.writers.all.iter().filter(could).max_by_key(rank);
        let earlier = previous.and_then(|(_, fate)| fate.edit.as_ref()?.cause.as_ref());
        // An annotation that another client wrote for an earlier edit says nothing about this one.
        let is_fresh = |(cause, by): &(String, Option<&Writer>)| {
            by.is_none_or(|by| {
                writer.is_some_and(|it| it.manager == by.manager)
                    || (by.at.as_second() >= since && earlier != Some(cause))
            })
        };
        let edit = Edit {
            manager: writer.map(|it| it.manager.clone()),
            at: writer.map_or(now, |it| it.at),
            cause: origin.cause().filter(is_fresh).map(|it| it.0),
            of: origin.name.clone(),
        };
        (
            (
                writer.is_some_and(|it| it.at.as_second() >= since),
                source.is_some() && writer.is_none(),
                edit.at,
            ),
            edit,
        )
    });
    let unknown = || Edit { of: THE_SET.into(), manager: None, at: now, cause: None };
    edits.max_by_key(|it| it.0).map_or_else(unknown, |it| it.1)
}

/// The cause of an edit that had none, if its object was annotated just afterwards.
pub fn late_cause(set: &ConfigMapSet, found: &[Found], edit: &Edit) -> Option<String> {
    let source = found.iter().flatten().map(|it| &it.source).find(|it| it.to_string() == edit.of);
    let origin = origin(set, found, source);
    let (cause, by) = origin.cause().filter(|_| origin.name == edit.of)?;
    let by = by.filter(|it| it.keys.is_empty())?;
    (SignedDuration::ZERO..=LAG).contains(&by.at.duration_since(edit.at)).then_some(cause)
}
