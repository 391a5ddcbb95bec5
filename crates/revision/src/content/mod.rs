//! A revision with its content: how it is assembled from a spec and its sources, named, and stored.

mod assemble;
mod copies;
mod id;
mod objects;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use assemble::{assemble, check_without_missing, rotate};
use bytes::Bytes;
pub use copies::CopyObject;
pub use id::Key;
use sluice_api::copy::SourceCopy;
use sluice_api::revision::{File, Id, Manifest, SourceRef, Tracked};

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

    /// The set's key, if this revision holds it.
    pub fn key(&self) -> Option<Key> {
        self.key
    }
}
