//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::ResourceRequirements;

use crate::Settings;

/// Checks ConfigMapSets, injects their files into pods and guards deletions.
#[derive(clap::Parser, Debug)]
#[command(name = "sluice-webhook", version)]
pub struct Flags {
    #[command(flatten)]
    pub runtime: sluice_runtime::Args,
    /// Where to serve admission reviews.
    #[arg(long, default_value = "0.0.0.0:8443")]
    pub address: SocketAddr,
    /// The Secret, in Sluice's namespace, with the serving certificate.
    #[arg(long, default_value = sluice_api::names::WEBHOOK_TLS)]
    pub tls_secret: String,
    /// The hub, for the webhook and for agents [default: sluice-hub.NAMESPACE.svc:8443].
    #[arg(long, value_name = "HOST:PORT")]
    pub hub: Option<String>,
    /// A service account token with the hub's audience.
    #[arg(long, default_value = "/var/run/secrets/sluice/token")]
    pub hub_token_file: PathBuf,
    /// The image of the injected containers.
    #[arg(long)]
    pub agent_image: String,
    /// Its pull policy.
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub agent_pull_policy: String,
    /// A pull secret to add to pods with an agent. May be repeated.
    #[arg(long, value_name = "NAME")]
    pub agent_pull_secret: Vec<String>,
    /// Requests and limits of the injected containers. The memory limit grows with each mounted directory.
    #[arg(long, value_name = "JSON", value_parser = resources, default_value = DEFAULT_RESOURCES)]
    pub agent_resources: ResourceRequirements,
    /// How long no reconciler may have led before adopted workloads' new pods read their sources live.
    #[arg(long, default_value_t = 300)]
    pub leaderless_seconds: u32,
}

const DEFAULT_RESOURCES: &str =
    r#"{"requests":{"cpu":"5m","memory":"8Mi"},"limits":{"cpu":"500m","memory":"64Mi"}}"#;

fn resources(text: &str) -> serde_json::Result<ResourceRequirements> {
    serde_json::from_str(text)
}

impl Flags {
    pub fn settings(&self, namespace: &str) -> Settings {
        Settings {
            hub: self.hub.clone().unwrap_or_else(|| format!("sluice-hub.{namespace}.svc:8443")),
            image: self.agent_image.clone(),
            pull_policy: self.agent_pull_policy.clone(),
            pull_secrets: self.agent_pull_secret.clone(),
            resources: self.agent_resources.clone(),
            leaderless_seconds: self.leaderless_seconds,
        }
    }
}
