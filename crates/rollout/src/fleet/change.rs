//! What makes two sets' updates the same change. The digests cover Secrets' values, so they stay in the leader's memory.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use sluice_api::revision::{SourceKind, SourceRef, Stored};

use crate::mounts::Contents;

/// How many of a source's changed keys are told apart.
const KEYS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub(super) parts: Vec<Part>,
}

/// The change of one source, or of the set's own data.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Part {
    pub is_secret: bool,
    /// All that the set takes of it. Any source of the namespace may have the same.
    pub content: u64,
    /// What stands for that in other namespaces. A Secret's covers the old values too, so that whoever never had them
    /// cannot test a guess at the new ones.
    pub abroad: u64,
    /// Each key that has changed, with its source's name, for sets that take different `items`.
    pub keys: Vec<u64>,
}

pub(super) fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

type Entries<'a> = BTreeMap<Option<&'a SourceRef>, BTreeMap<&'a str, u64>>;

fn entries<'a>(stored: &'a Stored, contents: &dyn Contents) -> Option<Entries<'a>> {
    let mut all = Entries::new();
    for file in stored.manifest.files.iter().filter(|file| !file.latest) {
        let content = digest(contents.file(stored.id, file)?);
        all.entry(file.source.as_ref()).or_default().insert(file.source_key(), content);
    }
    Some(all)
}

impl Change {
    /// `None` if the content of either is not at hand.
    pub(super) fn between(old: &Stored, new: &Stored, contents: &dyn Contents) -> Option<Self> {
        let (old, mut new) = (entries(old, contents)?, entries(new, contents)?);
        for source in old.keys() {
            new.entry(*source).or_default();
        }
        let nothing = BTreeMap::new();
        let parts = new.iter().filter_map(|(source, new)| {
            let old = old.get(source).unwrap_or(&nothing);
            let is_secret = source.is_some_and(|it| it.kind == SourceKind::Secret);
            let removed = old.keys().filter(|key| !new.contains_key(*key));
            let changed = new.keys().filter(|key| old.get(*key) != new.get(*key)).chain(removed);
            let keys = changed.take(if source.is_some() { KEYS } else { 0 });
            // Sources that were emptied have nothing in common but what they lost.
            let content = digest((is_secret, new, new.is_empty().then_some(old)));
            (old != new).then(|| Part {
                is_secret,
                content,
                abroad: digest((content, is_secret.then_some(old))),
                keys: keys.map(|key| digest((source, key, new.get(key)))).collect(),
            })
        });
        Some(Self { parts: parts.collect() })
    }

    pub(super) fn is_of_secrets_only(&self) -> bool {
        !self.parts.is_empty() && self.parts.iter().all(|it| it.is_secret)
    }
}
