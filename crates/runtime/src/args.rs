//! The flags that all services share. Each service flattens [`Args`] into its own parser.

use std::net::SocketAddr;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "runtime")]
pub struct Args {
    /// The namespace that Sluice is installed in
    #[arg(long, env = "POD_NAMESPACE", default_value = "sluice-system")]
    pub namespace: String,

    /// This replica's name in leases and traces; no two replicas may share one [default: random]
    #[arg(long, env = "POD_NAME", default_value_t = random_name(), hide_default_value = true)]
    pub pod_name: String,

    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, default_value = "0.0.0.0:8080")]
    pub admin_address: SocketAddr,

    /// A level, or a filter such as `info,sluice=debug`
    #[arg(long, default_value = "info", value_parser = log_filter)]
    pub log_level: String,

    /// How log lines are written
    #[arg(long, value_enum, default_value_t = LogFormat::Json)]
    pub log_format: LogFormat,

    /// How long to keep serving after SIGTERM, while Services stop routing to this replica
    #[arg(long, default_value_t = 5)]
    pub shutdown_delay_seconds: u16,

    /// How long requests in flight then have to finish
    #[arg(long, default_value_t = 10)]
    pub drain_seconds: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

fn random_name() -> String {
    format!("local-{:08x}", fastrand::u32(..))
}

/// `EnvFilter` reads any bare word as a module name, so a misspelt level would silence every log.
fn log_filter(text: &str) -> Result<String, String> {
    const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];
    let is_level = |word: &str| LEVELS.iter().any(|level| word.eq_ignore_ascii_case(level));
    if let Some(word) = text.split(',').find(|word| !word.contains('=') && !is_level(word)) {
        return Err(format!("{word:?} is not a level: use one of {}, or MODULE=LEVEL", LEVELS.join(", ")));
    }
    EnvFilter::try_new(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::log_filter;

    #[test]
    fn misspelt_level_is_refused() {
        for good in ["info", "WARN", "info,sluice=debug"] {
            assert!(log_filter(good).is_ok(), "{good}");
        }
        for bad in ["inf", "", "info,sluice=loud"] {
            assert!(log_filter(bad).is_err(), "{bad}");
        }
    }
}
