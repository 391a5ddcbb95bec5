//! From a spec and its sources to a checked revision.

use bytes::Bytes;
use sluice_api::condition::Reason;
use sluice_api::revision::{File, Tracked};
use sluice_api::spec::{Origin, Take, Track};
use sluice_api::view::is_within;
use sluice_api::{ConfigMapSetSpec, limits};

use super::{Files, Key, Revision};
use crate::check::Checked;
use crate::source::{Content, Found};
use crate::syntax;
use sluice_api::Stall;

/// The revision that the set describes. `found` has one entry for each of `spec.dataFrom`.
pub fn assemble(set: &Checked, found: &[Found], key: &Key) -> Result<Revision, Stall> {
    let spec = set.spec();
    let files = gather(set, found, |take| take.optional)?;
    check_named_files(spec, &files)?;
    check_content(spec, &files, |_| true)?;
    let tracked = set
        .sources()
        .filter_map(|(origin, take)| Some(Tracked { name: tracked_secret(origin)?.into(), take }));
    seal(spec.custom_version.clone(), tracked.collect(), files, key)
}

/// What [`assemble`] would stall on, whatever the missing sources hold.
pub fn check_without_missing(set: &Checked, found: &[Found]) -> Result<(), Stall> {
    check_content(set.spec(), &gather(set, found, |_| true)?, |_| true)
}

fn gather(set: &Checked, found: &[Found], may_be_missing: impl Fn(&Take) -> bool) -> Result<Files, Stall> {
    let spec = set.spec();
    let mut files = Files::new();
    let text = spec.data.iter().map(|(path, text)| (path, text.as_bytes()));
    for (path, content) in text.chain(spec.binary_data.iter().map(|(path, bytes)| (path, &bytes.0[..]))) {
        let file = File { path: path.clone(), source: None, key: None, latest: false };
        add(&mut files, file, Bytes::copy_from_slice(content))?;
    }
    for ((origin, take), found) in set.sources().zip(found) {
        match found {
            Ok(content) => add_source(&mut files, content, &take, tracked_secret(origin).is_some())?,
            Err(stall) if stall.reason == Reason::SourceMissing && may_be_missing(&take) => {}
            Err(stall) => return Err(stall.clone()),
        }
    }
    Ok(files)
}

/// The name of a Secret that is tracked `Latest`.
fn tracked_secret(origin: Origin<'_>) -> Option<&str> {
    match origin {
        Origin::Secret(secret) if secret.track == Track::Latest => Some(&secret.name),
        Origin::Secret(_) | Origin::ConfigMap(_) | Origin::Selector(_) => None,
    }
}

/// `base` with the present values of the Secrets that it tracks. It keeps its own values of a Secret
/// that is gone, or that the spec no longer tracks: nobody has vouched for reading that one.
pub fn rotate(
    base: &Revision,
    spec: &ConfigMapSetSpec,
    found: &[Found],
    key: &Key,
) -> Result<Revision, Stall> {
    let present = |name: &str| {
        spec.data_from.iter().zip(found).find_map(|(source, found)| {
            if tracked_secret(source.origin()?)? == name { found.as_ref().ok() } else { None }
        })
    };
    let is_replaced =
        |file: &File| file.latest && file.source.as_ref().is_some_and(|s| present(&s.name).is_some());
    let kept = base.files().filter(|(file, _)| !is_replaced(file));
    let mut files =
        kept.map(|(file, content)| (file.path.clone(), (file.clone(), content.clone()))).collect();
    for Tracked { name, take } in &base.manifest.tracked {
        if let Some(content) = present(name) {
            add_source(&mut files, content, take, true)?;
        }
    }
    check_content(spec, &files, is_replaced)?;
    seal(
        base.manifest.custom_version.clone(),
        base.manifest.tracked.clone(),
        files,
        &base.key.unwrap_or(*key),
    )
}

fn add_source(files: &mut Files, content: &Content, take: &Take, latest: bool) -> Result<(), Stall> {
    let taken: Vec<_> = match &take.items[..] {
        [] => content.entries.keys().map(|key| (key, key)).collect(),
        items => items.iter().map(|item| (&item.key, &item.path)).collect(),
    };
    for (key, path) in taken {
        match content.entries.get(key) {
            Some(bytes) => {
                let key = (key != path).then(|| key.clone());
                let file = File { path: path.clone(), source: Some(content.source.clone()), key, latest };
                add(files, file, bytes.clone())?;
            }
            None if take.optional => {}
            None => {
                let message = format!("{} has no key {key:?}; add it, or set optional", content.source);
                return Err(Stall::new(Reason::SourceMissing, message));
            }
        }
    }
    Ok(())
}

fn add(files: &mut Files, file: File, content: Bytes) -> Result<(), Stall> {
    let path = &file.path.clone();
    let mut above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path.as_str()]);
    let below = files.range(format!("{path}/")..).next().filter(|(other, _)| is_within(other, path));
    if let Some((other, _)) = above.find_map(|other| files.get(other)).or(below.map(|(_, entry)| entry)) {
        let message = format!(
            "{:?} from {} clashes with {:?} from {}; remove one, or rename it with items",
            file.path,
            origin(&file),
            other.path,
            origin(other)
        );
        return Err(Stall::new(Reason::DuplicateFile, message));
    }
    files.insert(path.clone(), (file, content));
    Ok(())
}

fn origin(file: &File) -> String {
    file.source.as_ref().map_or_else(|| "the set's own data".into(), ToString::to_string)
}

/// A `subPath` must always exist, or the kubelet makes a directory of it. Other names may belong to
/// an optional source.
fn check_named_files(spec: &ConfigMapSetSpec, files: &Files) -> Result<(), Stall> {
    let missing = |field: String, path: &str| {
        let message = format!("{field}: the revision has no file {path:?}; add it, or correct the name");
        Err(Stall::new(Reason::FileMissing, message))
    };
    let all_required = spec.data_from.iter().all(|source| !source.take().optional);
    for (index, mount) in spec.containers.iter().enumerate() {
        if let Some(path) =
            mount.sub_path.as_ref().filter(|path| !files.keys().any(|file| is_within(file, path)))
        {
            return missing(format!("spec.containers[{index}].subPath"), path);
        }
        if let Some(path) = mount.files.iter().find(|path| all_required && !files.contains_key(*path)) {
            return missing(format!("spec.containers[{index}].files"), path);
        }
    }
    match spec.validation.iter().enumerate().find(|(_, rule)| all_required && !files.contains_key(&rule.file))
    {
        Some((index, rule)) => missing(format!("spec.validation[{index}].file"), &rule.file),
        None => Ok(()),
    }
}

fn check_content(
    spec: &ConfigMapSetSpec,
    files: &Files,
    is_new: impl Fn(&File) -> bool,
) -> Result<(), Stall> {
    check_size(files)?;
    for rule in &spec.validation {
        if let Some((file, content)) = files.get(&rule.file).filter(|(file, _)| is_new(file)) {
            syntax::validate(rule, content, file.is_secret())
                .map_err(|invalid| Stall::new(Reason::InvalidFile, format!("{}: {invalid}", origin(file))))?;
        }
    }
    Ok(())
}

fn check_size(files: &Files) -> Result<(), Stall> {
    let check = |what: &str, limit: usize, size: &dyn Fn(&File, &Bytes) -> usize| {
        let mut by_origin = std::collections::BTreeMap::<_, (usize, &File)>::new();
        for (file, content) in files.values() {
            by_origin.entry(&file.source).or_insert((0, file)).0 += size(file, content);
        }
        let total: usize = by_origin.values().map(|(size, _)| size).sum();
        match by_origin.into_values().max_by_key(|(size, _)| *size) {
            Some((most, file)) if total > limit => Err(Stall::new(
                Reason::TooLarge,
                format!(
                    "the revision has {total} {what} and the limit is {limit}; {} gives {most} of them. \
                     Take fewer keys with items, or split the set",
                    origin(file)
                ),
            )),
            _ => Ok(()),
        }
    };
    check("files", limits::FILES, &|_, _| 1)?;
    check("bytes of plain files", limits::PLAIN_BYTES, &|file, bytes| {
        if file.is_secret() { 0 } else { bytes.len() }
    })?;
    check("bytes of Secret files", limits::SECRET_BYTES, &|file, bytes| {
        if file.is_secret() { bytes.len() } else { 0 }
    })
}

fn seal(custom_version: String, tracked: Vec<Tracked>, files: Files, key: &Key) -> Result<Revision, Stall> {
    let revision = Revision::new(custom_version, tracked, files, key);
    let (size, limit) = (sluice_api::json(&revision.manifest).len(), limits::MANIFEST_BYTES);
    if size > limit {
        let message =
            format!("the list of files takes {size} bytes and the limit is {limit}; use shorter names");
        return Err(Stall::new(Reason::TooLarge, message));
    }
    Ok(revision)
}
