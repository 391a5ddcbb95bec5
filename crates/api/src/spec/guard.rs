//! The deletion guard's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Http, default};

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct DeletionGuard {
    /// `WhileBusy` refuses while the pod has work. `OnlyDuringRollout` allows a deletion only during a
    /// rollout, and only of an idle pod (one in `podNames`, if that is set).
    #[serde(default)]
    pub mode: GuardMode,
    /// Asks the pod how much work it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy_probe: Option<BusyProbe>,
    /// A ConfigMap that Sluice creates, with one key for each draining pod, for whoever hands out work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exclude_list_config_map: Option<String>,
    /// How long after the first refusal the pod is let go, busy or not.
    #[serde(default = "default::<600>")]
    #[schemars(range(min = 1, max = 604800))]
    pub max_hold_seconds: u32,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GuardMode {
    #[default]
    WhileBusy,
    OnlyDuringRollout,
}

#[derive(JsonSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct BusyProbe {
    /// The request. The body of its answer is the number of jobs still running.
    pub http_get: Http,
}
