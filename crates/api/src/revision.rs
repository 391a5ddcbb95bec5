//! How a revision is stored: an immutable ConfigMap `<set>-<id>`, and a Secret of the same name if it
//! has Secret files. The ConfigMap's annotations list the files and record the revision's fate, so that
//! a backup without status keeps both.
//!
//! A revision that lists [copies](crate::copy) keeps its sources' files in those, and only inline files and the
//! set's key in its own objects.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::author::Edit;
use crate::copy::SourceCopy;
use crate::names;
use crate::spec::Take;
use crate::status::{Failure, Promotion};

/// Annotation holding the [`Manifest`].
pub const MANIFEST: &str = "sluice.dev/manifest";
/// Annotation holding the [`Fate`].
pub const FATE: &str = "sluice.dev/fate";
/// The entry of a revision's Secret that holds the set's HMAC key. It is not one of the files.
pub const ID_KEY: &str = "sluice.dev.id-key";

/// A revision's id: 16 hex digits.
#[derive(Serialize, Deserialize, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(try_from = "String", into = "String")]
pub struct Id(u64);

#[derive(Debug, thiserror::Error)]
#[error("a revision id is 16 lower-case hex digits")]
pub struct InvalidId;

impl Id {
    /// Stands for a revision that cannot be named.
    pub const UNKNOWN: Self = Self(0);

    /// The name of the revision's ConfigMap and Secret.
    pub fn object_name(self, set: &str) -> String {
        format!("{set}-{self}")
    }

    /// The reverse of [`Self::object_name`].
    pub fn from_object_name(name: &str, set: &str) -> Option<Self> {
        name.strip_prefix(set)?.strip_prefix('-')?.parse().ok()
    }
}

impl From<u64> for Id {
    fn from(value: u64) -> Self {
        Self(value)
    }
}

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let valid = text.len() == 16 && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        if valid { u64::from_str_radix(text, 16).map(Self).map_err(|_| InvalidId) } else { Err(InvalidId) }
    }
}

impl TryFrom<String> for Id {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        text.parse()
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl JsonSchema for Id {
    fn schema_name() -> Cow<'static, str> {
        "RevisionId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[0-9a-f]{16}$"})
    }
}

/// Everything about a revision but the files' content.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub custom_version: String,
    /// A digest of the checksums that were [held](names::CHECKSUMS) out of pod templates. Like `custom_version`, a
    /// change of it alone restarts the pods.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub checksum: String,
    /// Shared by revisions that differ only in Secrets tracked `Latest`. Without those it is the id.
    pub line: Id,
    /// The Secrets tracked `Latest`, from which the line's next revision is derived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracked: Vec<Tracked>,
    /// In the order of their paths. With copies, several sources may have the same path.
    pub files: Vec<File>,
    /// One for each source, or none at all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<SourceCopy>,
}

impl Manifest {
    /// Whether pods have to load `other` even if none of their files differ.
    pub fn is_renamed_in(&self, other: &Self) -> bool {
        (&self.custom_version, &self.checksum) != (&other.custom_version, &other.checksum)
    }

    pub fn has_secrets(&self) -> bool {
        self.files.iter().any(File::is_secret)
    }

    pub fn files_of<'a>(&'a self, source: &SourceRef) -> impl Iterator<Item = &'a File> {
        self.files.iter().filter(move |file| file.source.as_ref() == Some(source))
    }

    pub fn copy_of(&self, source: &SourceRef) -> Option<&SourceCopy> {
        self.copies.iter().find(|copy| copy.source == *source)
    }

    /// The copy that holds a file, or `None` for the revision's own object, and the file's key there.
    pub fn place<'a>(&'a self, file: &'a File) -> (Option<&'a str>, Cow<'a, str>) {
        match file.source.as_ref().and_then(|source| self.copy_of(source)) {
            Some(copy) => (Some(&copy.object), file.source_key().into()),
            None => (None, file.stored_key()),
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Tracked {
    pub name: String,
    #[serde(flatten)]
    pub take: Take,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct File {
    pub path: String,
    /// Absent for inline data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceRef>,
    /// The key in the source, where it differs from the path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Whether the source is tracked `Latest`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub latest: bool,
    /// Whether it is in a ConfigMap's `binaryData`, and so no variable. Only a revision with copies says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
}

impl File {
    /// Whether the content is in the revision's Secret, and not in its ConfigMap.
    pub fn is_secret(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.kind == SourceKind::Secret)
    }

    /// Where it comes from, for a message.
    pub fn origin(&self) -> String {
        self.source.as_ref().map_or_else(|| "the set's own data".into(), ToString::to_string)
    }

    /// The key in the source.
    pub fn source_key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.path)
    }

    /// The key in the revision's ConfigMap or Secret: the path, unless that cannot be a key.
    pub fn stored_key(&self) -> Cow<'_, str> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        if self.path.len() <= 253 && self.path.bytes().all(allowed) && self.path != ID_KEY {
            Cow::Borrowed(&self.path)
        } else {
            Cow::Owned(format!("path-{}", names::short_hash(&self.path, 32)))
        }
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceRef {
    /// The source's kind.
    pub kind: SourceKind,
    /// The source's name.
    pub name: String,
}

impl fmt::Display for SourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

/// What has become of a revision.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Fate {
    /// When the revision was last the target of a rollout or derived by a rotation. It orders history.
    pub targeted_at: Timestamp,
    /// Present if the revision is or was current. The highest count is the one that is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promotion: Option<Promotion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// A rotation has derived it, and its values are not in force. It does not stand for its line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untried: bool,
    /// The edit that last asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
}

/// A stored revision, as its ConfigMap's metadata describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub set: String,
    pub id: Id,
    pub manifest: Manifest,
    pub fate: Fate,
    /// When the ConfigMap was created. A copy from a backup is younger than its fate.
    pub created: Timestamp,
}

impl Stored {
    /// `None` if the object is not a revision.
    pub fn read(meta: &ObjectMeta) -> Option<Self> {
        let set = meta.labels.as_ref()?.get(names::SET)?;
        let id = Id::from_object_name(meta.name.as_ref()?, set)?;
        Some(Self {
            set: set.clone(),
            id,
            manifest: annotation(meta, MANIFEST)?,
            fate: annotation(meta, FATE)?,
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        })
    }
}

/// The JSON value of an annotation, if it is there and well-formed.
pub(crate) fn annotation<T: DeserializeOwned>(meta: &ObjectMeta, key: &str) -> Option<T> {
    serde_json::from_str(meta.annotations.as_ref()?.get(key)?).ok()
}
