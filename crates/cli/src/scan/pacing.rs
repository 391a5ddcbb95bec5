//! How a workload's pods would move. A manifest lacks the API server's defaults, so those are filled in here.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use sluice_api::spec::{Activation, Effect};
use sluice_api::workload::Kind;

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Pacing {
    replicas: Option<u32>,
    paused: bool,
    strategy: Strategy,
    update_strategy: Strategy,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: Rolling,
}

#[derive(Deserialize, Clone, Debug, Default)]
#[serde(default, rename_all = "camelCase")]
struct Rolling {
    max_surge: Option<IntOrString>,
    partition: u32,
}

#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
pub enum Moves {
    Surge,
    Eviction,
    ByHand,
    RestartInPlace,
    ReloadInPlace,
    WorkloadRollout,
}

impl Moves {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Surge => "a new pod starts, and the old one serves until it is Ready",
            Self::Eviction => "a pod is evicted, and a new one takes its place",
            Self::ByHand => "status names each pod for you to delete",
            Self::RestartInPlace => "containers restart in their pod",
            Self::ReloadInPlace => "files change in the running pod",
            Self::WorkloadRollout => "the workload rolls its pods",
        }
    }
}

impl Pacing {
    pub fn has_one_pod(&self, kind: Kind) -> bool {
        kind != Kind::DaemonSet && self.replicas.unwrap_or(1) == 1
    }

    /// Whether its own rollout never runs two versions at once.
    pub fn recreates_several(&self, kind: Kind) -> bool {
        self.strategy.r#type == "Recreate" && !self.has_one_pod(kind)
    }

    pub fn moves(&self, kind: Kind, effect: Effect) -> Moves {
        let Strategy { r#type, rolling_update } =
            if kind == Kind::Deployment { &self.strategy } else { &self.update_strategy };
        let surges = match &rolling_update.max_surge {
            None => kind == Kind::Deployment,
            Some(IntOrString::Int(pods)) => *pods > 0,
            Some(IntOrString::String(share)) => share != "0%",
        };
        match effect.activation() {
            Activation::None | Activation::Calls | Activation::Signal => Moves::ReloadInPlace,
            Activation::Restart => Moves::RestartInPlace,
            Activation::WorkloadRollout => Moves::WorkloadRollout,
            Activation::Replacement
                if self.paused || r#type == "OnDelete" || rolling_update.partition > 0 =>
            {
                Moves::ByHand
            }
            Activation::Replacement if surges && r#type != "Recreate" => Moves::Surge,
            Activation::Replacement => Moves::Eviction,
        }
    }
}
