//! A revision with its content: how it is assembled from a spec and its sources, named, and stored.

mod assemble;
mod id;
mod objects;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use assemble::{assemble, check_without_missing, rotate};
use bytes::Bytes;
pub use id::Key;
use sluice_api::revision::{File, Id, Manifest, Tracked};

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

/// Files by path.
type Files = BTreeMap<String, (File, Bytes)>;

impl Revision {
    fn new(custom_version: String, tracked: Vec<Tracked>, files: Files, key: &Key) -> Self {
        let (id, line) = id::of(&custom_version, &tracked, &files, key);
        let (files, contents) = files.into_values().unzip();
        let manifest = Manifest { custom_version, line, tracked, files };
        Self { id, key: manifest.has_secrets().then_some(*key), manifest, contents }
    }

    pub fn files(&self) -> impl Iterator<Item = (&File, &Bytes)> {
        self.manifest.files.iter().zip(&self.contents)
    }

    pub fn content(&self, path: &str) -> Option<&Bytes> {
        let index = self.manifest.files.binary_search_by_key(&path, |file| &file.path).ok()?;
        self.contents.get(index)
    }

    /// The set's key, if this revision holds it.
    pub fn key(&self) -> Option<Key> {
        self.key
    }
}
