//! A revision with its content: how it is assembled from a spec and its sources, named, and stored.

mod assemble;
mod copies;
mod id;
mod objects;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use assemble::{assemble, check_without_missing, rotate, with_values_of};
use bytes::Bytes;
pub use copies::CopyObject;
pub use id::Key;
use sluice_api::copy::SourceCopy;
use sluice_api::revision::{File, Id, Manifest, SourceKind, SourceRef, Tracked};

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq)]
pub struct Revision {
    pub id: Id,
    pub manifest: Manifest,
    /// In the order of the manifest's files.
    contents: Vec<Bytes>,
    /// Present if there are Secret files.
    key: Option<Key>,
}

/// Files by path and source.
type Files = BTreeMap<(String, Option<SourceRef>), (File, Bytes)>;

/// The sources that are stored as copies, each with whether it exists. It is empty if the revision's own objects
/// hold all files.
type Copied = BTreeMap<SourceRef, bool>;

fn entry(file: File, content: Bytes) -> ((String, Option<SourceRef>), (File, Bytes)) {
    ((file.path.clone(), file.source.clone()), (file, content))
}

fn copied(manifest: &Manifest) -> Copied {
    manifest.copies.iter().map(|copy| (copy.source.clone(), !copy.absent)).collect()
}

/// What a revision is made of.
struct Parts {
    custom_version: String,
    checksum: String,
    tracked: Vec<Tracked>,
    files: Files,
    copied: Copied,
}

impl Revision {
    fn new(set: &str, mut parts: Parts, key: &Key) -> Self {
        if parts.copied.is_empty() {
            parts.files.values_mut().for_each(|(file, _)| file.binary = false);
        }
        let (id, line) = id::of(&parts, key);
        let Parts { custom_version, checksum, tracked, files, copied } = parts;
        let copy = |(source, exists): (SourceRef, bool)| {
            let own = files.values().map(|(file, content)| (file, content));
            SourceCopy { object: id::copy_name(set, &source, exists, own, key), source, absent: !exists }
        };
        let copies = copied.into_iter().map(copy).collect();
        let (files, contents) = files.into_values().unzip();
        let manifest = Manifest { custom_version, checksum, line, tracked, files, copies };
        Self { id, key: manifest.has_secrets().then_some(*key), manifest, contents }
    }

    /// The same files as another revision of `set`, with this [`Manifest::checksum`].
    pub fn with_checksum(self, set: &str, checksum: String) -> Self {
        if checksum == self.manifest.checksum {
            return self;
        }
        let files = self.files().map(|(file, content)| entry(file.clone(), content.clone())).collect();
        let (copied, Manifest { custom_version, tracked, .. }) = (copied(&self.manifest), self.manifest);
        Self::new(
            set,
            Parts { custom_version, checksum, tracked, files, copied },
            &self.key.unwrap_or_default(),
        )
    }

    pub fn files(&self) -> impl Iterator<Item = (&File, &Bytes)> {
        self.manifest.files.iter().zip(&self.contents)
    }

    pub fn content(&self, file: &File) -> Option<&Bytes> {
        let wanted = (&file.path, &file.source);
        self.contents
            .get(self.manifest.files.binary_search_by_key(&wanted, |it| (&it.path, &it.source)).ok()?)
    }

    /// Whether the two agree on every Secret that both track `Latest` alike.
    pub fn has_values_of(&self, other: &Self) -> bool {
        let sources = self
            .manifest
            .tracked
            .iter()
            .map(|it| SourceRef { kind: SourceKind::Secret, name: it.name.clone() });
        sources
            .filter(|source| self.shares(other, source))
            .all(|source| self.values(&source).eq(other.values(&source)))
    }

    fn values<'a>(&'a self, source: &'a SourceRef) -> impl Iterator<Item = (&'a String, &'a Bytes)> {
        let own = self.files().filter(move |(file, _)| file.latest && file.source.as_ref() == Some(source));
        own.map(|(file, content)| (&file.path, content))
    }

    /// Whether both track the source `Latest`, and take the same of it.
    fn shares(&self, other: &Self, source: &SourceRef) -> bool {
        let [own, others] = [self, other].map(|it| {
            let named = it.manifest.tracked.iter().filter(|tracked| tracked.name == source.name);
            named.map(|tracked| &tracked.take.items).collect::<Vec<_>>()
        });
        source.kind == SourceKind::Secret && !own.is_empty() && own == others
    }

    fn has_source(&self, source: &SourceRef) -> bool {
        self.manifest
            .copy_of(source)
            .map_or_else(|| self.values(source).next().is_some(), |copy| !copy.absent)
    }

    /// The set's key, if this revision holds it.
    pub fn key(&self) -> Option<Key> {
        self.key
    }
}
