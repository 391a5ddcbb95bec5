//! The command line.

use std::net::SocketAddr;

use clap::ArgAction;

/// Carries out rollouts and serves the revision hub.
#[derive(clap::Parser, Debug)]
#[command(name = "sluice-reconciler", version)]
pub struct Flags {
    #[command(flatten)]
    pub runtime: sluice_runtime::Args,
    /// Where to serve the hub.
    #[arg(long, default_value = "0.0.0.0:8443")]
    pub hub_address: SocketAddr,
    /// The Secret with the hub's certificate.
    #[arg(long, default_value = sluice_api::names::HUB_TLS)]
    pub tls_secret: String,
    /// Watch ConfigMaps, so that sets can take files from them.
    #[arg(long, default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub watch_configmap: bool,
    /// Watch Secrets, so that sets can take files from them.
    #[arg(long, default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub watch_secrets: bool,
    /// Adopt the workloads that have Reloader's annotations, with the sources that Reloader would watch.
    #[arg(long, default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub honor_reloader_annotations: bool,
    /// Export metrics for each set, with its namespace and name.
    #[arg(long, default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub set_metrics: bool,
    /// The Prometheus that answers the queries of `analysis`, such as http://prometheus.monitoring:9090.
    #[arg(long)]
    pub prometheus_url: Option<http::Uri>,
    /// A Secret in Sluice's namespace with the credentials, headers or CAs for that Prometheus.
    #[arg(long, requires = "prometheus_url")]
    pub prometheus_secret: Option<String>,
    /// How long a revision outlives its last use, for the sake of pods that are being admitted.
    #[arg(long, default_value_t = 60)]
    pub revision_grace_seconds: u32,
}

impl Flags {
    pub(crate) fn adoption(&self) -> sluice_adoption::Settings {
        sluice_adoption::Settings {
            honors_reloader: self.honor_reloader_annotations,
            watches_config_maps: self.watch_configmap,
            watches_secrets: self.watch_secrets,
        }
    }
}
