//! A copy is an immutable ConfigMap or Secret with the keys that a source had in some revision. A pod whose
//! reference is pointed at one sees what it would have seen of the source, and no later edit.

use serde::{Deserialize, Serialize};

use crate::revision::{Id, Manifest, SourceRef};

const INFIX: &str = "-sluice-";
/// What is left for the source's name, of an object name's 253 characters.
const STEM: usize = 253 - INFIX.len() - 16;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct SourceCopy {
    #[serde(flatten)]
    pub source: SourceRef,
    /// The copy's name. It is of the same kind as the source.
    pub object: String,
    /// The source did not exist. Nor does the copy, so a reference to it fails or is skipped alike.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub absent: bool,
}

/// The name of the copy whose content has this digest.
pub fn name(source: &str, digest: Id) -> String {
    format!("{}{INFIX}{digest}", stem(source))
}

/// Whether `name` is that of some copy of `source`.
pub fn is_of(name: &str, source: &str) -> bool {
    stem_of(name) == Some(stem(source))
}

/// Whether `name` has the form of a copy's.
pub fn is_one(name: &str) -> bool {
    stem_of(name).is_some()
}

fn stem(source: &str) -> &str {
    source[..source.floor_char_boundary(STEM)].trim_end_matches('.')
}

fn stem_of(name: &str) -> Option<&str> {
    let (stem, digest) = name.rsplit_once(INFIX)?;
    digest.parse::<Id>().is_ok().then_some(stem)
}

/// All that one pod takes from one source through a copy.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Use {
    #[serde(flatten)]
    pub source: SourceRef,
    /// The copy's name.
    pub object: String,
    /// The keys that it reads. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// What it cannot start without.
    #[serde(default)]
    pub needs: Needs,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Needs {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub source: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
}

impl Use {
    pub fn reads(&self, key: &str) -> bool {
        self.keys.is_empty() || self.keys.iter().any(|own| own == key)
    }

    /// What the pod could not start without, and the revision lacks.
    pub fn missing(&self, manifest: &Manifest) -> Option<String> {
        let has = |key: &&String| manifest.files_of(&self.source).any(|file| file.source_key() == *key);
        // A source that the set no longer has is read live.
        if manifest.copy_of(&self.source).is_none() && manifest.files_of(&self.source).next().is_none() {
            return None;
        }
        if self.needs.source && manifest.copy_of(&self.source).is_some_and(|copy| copy.absent) {
            return Some(self.source.to_string());
        }
        self.needs.keys.iter().find(|key| !has(key)).map(|key| format!("the key {key:?} of {}", self.source))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_tells_its_source_and_stays_valid_however_long_that_is() {
        assert_eq!(name("web", 1.into()), "web-sluice-0000000000000001");
        let long = format!("{}.{}", "a".repeat(STEM - 1), "b".repeat(24));
        for source in ["web", "web-sluice-0000000000000002", &long] {
            let copy = name(source, 1.into());
            assert!(copy.len() <= 253 && !copy.contains(".-") && is_of(&copy, source), "{copy}");
            assert!(!is_of(&copy, "we") && !is_of(source, source));
        }
        assert!(!is_one("web-sluice-config"));
    }
}
