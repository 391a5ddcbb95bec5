//! Who made an edit, and who gave a command.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::revision::{Id, annotation};

/// Kubernetes' own annotation for why an object was changed.
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
/// Annotation on a set or a policy: its latest [`Command`]s, oldest first. The webhook writes it, and undoes other writes.
pub const COMMANDS: &str = "sluice.dev/commands";
/// How many commands are kept there.
pub const COMMANDS_KEPT: usize = 20;

/// The edit that asked for a revision.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Edit {
    /// What was edited: a source, or the set itself.
    pub of: String,
    /// The field manager that wrote it. Clients name themselves, as in `helm` or `kubectl-edit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// When.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The object's `kubernetes.io/change-cause`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manager = self.manager.as_deref().unwrap_or("an unknown client");
        write!(f, "{manager} edited {} at {}", self.of, self.at.strftime("%FT%TZ"))?;
        self.cause.iter().try_for_each(|cause| write!(f, " ({cause})"))
    }
}

/// A command, as the webhook saw it.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Command {
    pub verb: Verb,
    /// The name that the API server authenticated.
    pub user: String,
    /// Later than that of the command before it.
    pub at: Timestamp,
    /// The revision, or line of revisions, that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Id>,
    /// Why a policy was frozen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    Pause,
    Resume,
    Promote,
    PromoteFull,
    /// A `promote` past a wait for a policy or another set.
    Override,
    Abort,
    Retry,
    Rollback,
    /// A command's annotation was removed by hand.
    Withdraw,
    Freeze,
    Unfreeze,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PromoteFull => f.write_str("promote --full"),
            Self::Override => f.write_str("promote past a wait"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl Command {
    /// Those that an object records.
    pub fn all(meta: &ObjectMeta) -> Vec<Self> {
        annotation(meta, COMMANDS).unwrap_or_default()
    }

    /// The latest with this verb.
    pub fn last(meta: &ObjectMeta, verb: Verb) -> Option<Self> {
        Self::all(meta).into_iter().rfind(|it| it.verb == verb)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ran {}", crate::words::excerpt(&self.user, 200), self.verb)?;
        self.revision.iter().try_for_each(|id| write!(f, " on revision {id}"))?;
        write!(f, " at {}", self.at.strftime("%FT%TZ"))?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {}", crate::words::excerpt(cause, 200)))
    }
}
