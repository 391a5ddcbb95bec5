//! From a spec and its sources to a checked revision.

use bytes::Bytes;
use sluice_api::condition::Reason;
use sluice_api::revision::{File, Manifest, SourceKind, SourceRef, Tracked};
use sluice_api::spec::{Activation, Origin, Take, Track};
use sluice_api::view::is_within;
use sluice_api::{ConfigMapSet, ConfigMapSetSpec, Stall, limits};

use super::{Copied, Files, Key, Parts, Revision, copied, entry};
use crate::check::Checked;
use crate::source::{Content, Found};
use crate::syntax;

/// The revision that the set describes. `found` has one entry for each of `spec.dataFrom`.
pub fn assemble(set: &Checked, found: &[Found], key: &Key) -> Result<Revision, Stall> {
    let spec = set.spec();
    let files = gather(set, found, |take| take.optional)?;
    check_named_files(spec, &files)?;
    check_content(spec, &files, |_, _| true)?;
    let tracked = set
        .sources()
        .filter_map(|(origin, take)| Some(Tracked { name: tracked_secret(origin)?.into(), take }));
    let has_copies = set.activation() == Activation::Replacement || has_clash(&files);
    let copied = if has_copies { sources(set, found) } else { Copied::new() };
    let custom_version = spec.custom_version.clone();
    seal(
        set.set(),
        Parts { custom_version, checksum: String::new(), tracked: tracked.collect(), files, copied },
        key,
    )
}

/// What [`assemble`] would stall on, whatever the missing sources hold.
pub fn check_without_missing(set: &Checked, found: &[Found]) -> Result<(), Stall> {
    check_content(set.spec(), &gather(set, found, |_| true)?, |_, _| true)
}

fn gather(set: &Checked, found: &[Found], may_be_missing: impl Fn(&Take) -> bool) -> Result<Files, Stall> {
    let spec = set.spec();
    let mut files = Files::new();
    let text = spec.data.iter().map(|(path, text)| (path, text.as_bytes()));
    for (path, content) in text.chain(spec.binary_data.iter().map(|(path, bytes)| (path, &bytes.0[..]))) {
        let file = File { path: path.clone(), source: None, key: None, latest: false, binary: false };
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

/// Every source that can be named.
fn sources(set: &Checked, found: &[Found]) -> Copied {
    let absent = |kind, name: &String| Some((SourceRef { kind, name: name.clone() }, false));
    let sources = set.sources().zip(found).filter_map(|((origin, _), found)| match (found, origin) {
        (Ok(content), _) => Some((content.source.clone(), true)),
        (Err(_), Origin::ConfigMap(by)) => absent(SourceKind::ConfigMap, &by.name),
        (Err(_), Origin::Secret(by)) => absent(SourceKind::Secret, &by.name),
        (Err(_), Origin::Selector(_)) => None,
    });
    sources.collect()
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
pub fn rotate(base: &Revision, set: &ConfigMapSet, found: &[Found], key: &Key) -> Result<Revision, Stall> {
    let spec = &set.spec;
    let present = |name: &str| {
        spec.data_from.iter().zip(found).find_map(|(source, found)| {
            if tracked_secret(source.origin()?)? == name { found.as_ref().ok() } else { None }
        })
    };
    let is_replaced =
        |file: &File| file.latest && file.source.as_ref().is_some_and(|s| present(&s.name).is_some());
    let kept = base.files().filter(|(file, _)| !is_replaced(file));
    let mut files = kept.map(|(file, content)| entry(file.clone(), content.clone())).collect();
    let mut copied = copied(&base.manifest);
    for Tracked { name, take } in &base.manifest.tracked {
        if let Some(content) = present(name) {
            add_source(&mut files, content, take, true)?;
            copied.entry(content.source.clone()).and_modify(|exists| *exists = true);
        }
    }
    reseal(base, set, files, copied, key)
}

/// `base` with the values that `other` has, of the Secrets that both track alike.
pub fn with_values_of(
    base: &Revision,
    other: &Revision,
    set: &ConfigMapSet,
    key: &Key,
) -> Result<Revision, Stall> {
    if base.has_values_of(other) {
        return Ok(base.clone());
    }
    let is_shared =
        |file: &File| file.latest && file.source.as_ref().is_some_and(|it| base.shares(other, it));
    let own = base.files().filter(|(file, _)| !is_shared(file));
    let mut files = own.map(|(file, content)| entry(file.clone(), content.clone())).collect();
    for (file, content) in other.files().filter(|(file, _)| is_shared(file)) {
        add(&mut files, file.clone(), content.clone())?;
    }
    let mut copied = copied(&base.manifest);
    for (source, exists) in copied.iter_mut().filter(|(source, _)| base.shares(other, source)) {
        *exists = other.has_source(source);
    }
    reseal(base, set, files, copied, key)
}

fn reseal(
    base: &Revision,
    set: &ConfigMapSet,
    files: Files,
    copied: Copied,
    key: &Key,
) -> Result<Revision, Stall> {
    if copied.is_empty() && has_clash(&files) {
        return Err(Stall::new(Reason::DuplicateFile, "a Secret has gained a key that another source has"));
    }
    let is_new = |file: &File, content: &Bytes| base.content(file) != Some(content);
    check_content(&set.spec, &files, is_new)?;
    let Manifest { custom_version, checksum, tracked, .. } = base.manifest.clone();
    seal(set, Parts { custom_version, checksum, tracked, files, copied }, &base.key.unwrap_or(*key))
}

fn add_source(files: &mut Files, content: &Content, take: &Take, latest: bool) -> Result<(), Stall> {
    let taken: Vec<_> = match &take.items[..] {
        [] => content.entries.keys().map(|key| (key, key)).collect(),
        items => items.iter().map(|item| (&item.key, &item.path)).collect(),
    };
    for (key, path) in taken {
        match content.entries.get(key) {
            Some(bytes) => {
                let (binary, key) = (content.binary.contains(key), (key != path).then(|| key.clone()));
                let file =
                    File { path: path.clone(), source: Some(content.source.clone()), key, latest, binary };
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

/// Two sources may give the same path, as a pod may mount them apart. Inline files and one source's own may not.
fn add(files: &mut Files, file: File, content: Bytes) -> Result<(), Stall> {
    let is_apart = |other: &&File| other.source.is_some() && other.source != file.source;
    if let Some(other) = overlapping(files, &file.path).find(|other| !is_apart(other)) {
        return Err(Stall::new(Reason::DuplicateFile, file.describe_clash(other)));
    }
    files.extend([entry(file, content)]);
    Ok(())
}

/// The files at this path, or at one above or below it.
fn overlapping<'a>(files: &'a Files, path: &'a str) -> impl Iterator<Item = &'a File> {
    let above = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
    let below = files.range((format!("{path}/"), None)..).map(|(_, (file, _))| file);
    let above = above.flat_map(|path| at(files, path)).map(|(file, _)| file);
    above.chain(below.take_while(move |file| is_within(&file.path, path)))
}

fn at<'a>(files: &'a Files, path: &'a str) -> impl Iterator<Item = &'a (File, Bytes)> {
    files.range((path.into(), None)..).map(|(_, entry)| entry).take_while(move |(file, _)| file.path == path)
}

/// Whether one directory could not hold all the files.
fn has_clash(files: &Files) -> bool {
    files.values().any(|(file, _)| overlapping(files, &file.path).nth(1).is_some())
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
            mount.sub_path.as_ref().filter(|path| !files.keys().any(|(file, _)| is_within(file, path)))
        {
            return missing(format!("spec.containers[{index}].subPath"), path);
        }
        if let Some(path) = mount.files.iter().find(|path| all_required && at(files, path).next().is_none()) {
            return missing(format!("spec.containers[{index}].files"), path);
        }
    }
    match spec
        .validation
        .iter()
        .enumerate()
        .find(|(_, rule)| all_required && !rule.file.is_empty() && at(files, &rule.file).next().is_none())
    {
        Some((index, rule)) => missing(format!("spec.validation[{index}].file"), &rule.file),
        None => Ok(()),
    }
}

fn check_content(
    spec: &ConfigMapSetSpec,
    files: &Files,
    is_new: impl Fn(&File, &Bytes) -> bool,
) -> Result<(), Stall> {
    check_size(spec, files)?;
    for rule in &spec.validation {
        for (file, content) in at(files, &rule.file).filter(|(file, content)| is_new(file, content)) {
            syntax::validate(rule, content, file.is_secret()).map_err(|invalid| {
                Stall::new(Reason::InvalidFile, format!("{}: {invalid}", file.origin()))
            })?;
        }
    }
    Ok(())
}

fn check_size(spec: &ConfigMapSetSpec, files: &Files) -> Result<(), Stall> {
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
                    file.origin()
                ),
            )),
            _ => Ok(()),
        }
    };
    check("files", limits::FILES, &|_, _| 1)?;
    // Each source then has an object of its own, and no agent has to hold them all.
    if spec.effect_policy.kind.activation() == Activation::Replacement {
        return Ok(());
    }
    check("bytes of plain files", limits::PLAIN_BYTES, &|file, bytes| {
        if file.is_secret() { 0 } else { bytes.len() }
    })?;
    check("bytes of Secret files", limits::SECRET_BYTES, &|file, bytes| {
        if file.is_secret() { bytes.len() } else { 0 }
    })
}

fn seal(set: &ConfigMapSet, parts: Parts, key: &Key) -> Result<Revision, Stall> {
    let revision = Revision::new(set.metadata.name.as_deref().unwrap_or_default(), parts, key);
    let (size, limit) = (sluice_api::json(&revision.manifest).len(), limits::MANIFEST_BYTES);
    if size > limit {
        let message =
            format!("the list of files takes {size} bytes and the limit is {limit}; use shorter names");
        return Err(Stall::new(Reason::TooLarge, message));
    }
    Ok(revision)
}
