//! A rollout's place among those of other sets. The leader learns from these records alone which sets count against a
//! policy's limit, so a new leader knows what its predecessor allowed.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Reason;
use crate::status::is_zero;

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// `Going` counts against `maxConcurrentRollouts`, and `Beside` goes on without counting. `Exempt` is a rollback, a repair or a release.
    pub stage: Stage,
    /// When it joined the queue.
    #[schemars(with = "String")]
    pub asked_at: Timestamp,
    /// When it stopped waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub taken_at: Option<Timestamp>,
    /// How often it was stuck, and let another set go.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub yields: u32,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Going,
    Beside,
    Exempt,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Wait {
    /// `Frozen`, `OutsideWindow`, `Queued`, `WaitingForCanary` or `CanaryFailed`.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The policy that has it wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// The set that tries the change first, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<String>,
    /// When the window opens, or the canary's bake ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
}

impl Wait {
    pub const REASONS: [Reason; 5] = [
        Reason::Frozen,
        Reason::OutsideWindow,
        Reason::Queued,
        Reason::WaitingForCanary,
        Reason::CanaryFailed,
    ];

    /// For a moment, while it is not known which set goes first.
    pub const UNDECIDED: Self =
        Self { reason: Reason::WaitingForCanary, policy: None, canary: None, until: None };

    pub fn is_undecided(&self) -> bool {
        self.policy.is_none() && self.canary.is_none()
    }

    pub fn by_policy(reason: Reason, policy: &str) -> Self {
        Self { reason, policy: Some(policy.into()), canary: None, until: None }
    }
}
