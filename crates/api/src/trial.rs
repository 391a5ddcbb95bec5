//! What a set's status remembers about changes that have yet to prove themselves.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::revision::Id;
use crate::status::Failure;
use crate::words;

/// What a pod showed. It has no log and no termination message, as those may hold secrets.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// The container that crashed or was unready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The code that it exited with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The container runtime's word for that exit, such as `Error` or `OOMKilled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Evidence {
    /// The command that shows what the container said. It works only while the pod exists.
    pub fn logs(&self, namespace: &str) -> String {
        let container = self.container.as_ref().map(|name| format!(" -c {name}")).unwrap_or_default();
        let previous = if self.exit_code.is_some() { " --previous" } else { "" };
        words::excerpt(&format!("kubectl logs -n {namespace} {}{container}{previous}", self.pod), 500)
    }
}

/// What has been seen of a change's canaries.
#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Watch {
    /// Crashes and spells of unreadiness in this bake. The first starts it again, and the second is a failure.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setbacks: Vec<Failure>,
    /// How many pods kept crashing before the change, if they were at most half. They are no sign of an outage.
    #[serde(skip_serializing_if = "crate::status::is_zero")]
    pub crashing_before: u32,
    /// While pods without the change are failing too, the time from which their troubles count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub outage_since: Option<Timestamp>,
    /// When those pods had recovered. The canaries are not blamed for anything earlier.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub outage_ended_at: Option<Timestamp>,
}

impl Watch {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    /// A revision with the new values.
    pub revision: Id,
    /// The same revision with the values from before.
    pub previous: Id,
    /// How far it is.
    #[schemars(with = "String")]
    pub stage: RotationStage,
    /// When it got there.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// When its canary had the new values and was available, which starts the bake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reached_at: Option<Timestamp>,
    /// How many rotations in a row were overtaken by newer values.
    #[serde(default, skip_serializing_if = "crate::status::is_zero")]
    pub overtakings: u32,
    /// How often it was tried again after it was undone, as the pods were failing on the old values.
    #[serde(default, skip_serializing_if = "crate::status::is_zero")]
    pub retries: u32,
    /// What has been seen of its canary.
    #[serde(default, skip_serializing_if = "Watch::is_empty")]
    pub watch: Watch,
    /// A rotation before this one that is still on probation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierRotation>,
    /// Why it was undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct EarlierRotation {
    /// A revision with the values from before it.
    pub previous: Id,
    /// When its probation began.
    #[schemars(with = "String")]
    pub since: Timestamp,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotationStage {
    /// One pod tries the new values.
    Canary,
    /// Every revision is about to get them.
    Passed,
    /// They are in force, and can still be undone.
    Probation,
    /// Every revision is about to get the old values back.
    Undoing,
    /// The old values are in force, though the Secrets hold the new ones.
    Undone,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// The earlier revision that is compared with the current one.
    pub revision: Id,
    /// How far it is.
    #[schemars(with = "String")]
    pub stage: ComparisonStage,
    /// When it got there.
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// How long the failing pods ran before they crashed.
    #[serde(default)]
    pub run_seconds: u32,
    /// How the pods failed in their retrial. It stands if they recover on the earlier revision once more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relapse: Option<Failure>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComparisonStage {
    /// One failing pod goes back to the earlier revision.
    Control,
    /// It recovered, but no pod stayed behind to compare it with. So it has the current revision once more.
    Retrial,
    /// It did not recover, so the cause is elsewhere.
    Cleared,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Demotion {
    /// The revision that was current.
    pub revision: Id,
    /// Why it no longer is.
    pub failure: Failure,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Brake {
    /// The line that was current after each of the failures.
    pub current: Id,
    /// The latest lines that failed, each named once.
    pub failed: Vec<Id>,
    /// When the next revision may be tried.
    #[schemars(with = "String")]
    pub until: Timestamp,
}
