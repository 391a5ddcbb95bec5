//! A notification that has yet to be delivered. It is written with the status that it tells of, and leaves that when
//! every receiver has accepted it, so no leader can lose one.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::author::Edit;
use crate::condition::Reason;
use crate::revision::Id;

/// How long a notification is tried.
pub const LIFETIME_SECONDS: u32 = 86_400;

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    Failed,
    Stalled,
    AwaitingPromotion,
    RolledOut,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Notice {
    /// What kind of thing has happened.
    pub event: Occasion,
    /// When.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The revision that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Id>,
    /// The reason, as in a condition.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The cause, in words.
    pub message: String,
    /// The edit that asked for the revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
    /// The receivers that have yet to accept it, as `POLICY/SECRET`.
    pub to: Vec<String>,
}
